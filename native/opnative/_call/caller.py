"""Runs an operator of the C ABI on arrays, planning once for each layout."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from opnative._call.arrays import as_const, as_inputs, as_outputs, describable
from opnative._call.flat import Flat, list_length
from opnative._call.prepared import Prepared, check_writable, targets_of
from opnative._call.schema import NullType, OpDescription, _Null, sent_parameters
from opnative.abi._attrs import convert_attr, parse_attr
from opnative.abi._errors import InputError
from opnative.abi._info import Array, AttrType, OpInfo
from opnative.abi._library import NativeLibrary

MAX_LAYOUTS = 128  # kept for each operator

# Types whose equal values mean the same. Not float, because 0.0 == -0.0.
_EXACT = frozenset({NullType, type(None), bool, int, str, type})

# A plan, with the pool that it goes back to after its run.
Borrowed = tuple[list[Prepared], Prepared]


def fresh_seed() -> int:
    return int(np.random.default_rng().integers(2**63))


class Caller:
    """Calls one operator. A plan is kept for each layout of its arrays and value of its parameters.

    `call` costs a few microseconds, most of them in this file; benchmarks/call_cost.py times it.
    """

    def __init__(self, library: NativeLibrary, info: OpInfo, op: OpDescription) -> None:
        self.library, self.info, self.op = library, info, op
        self.flat = functools.lru_cache(32)(functools.partial(Flat, info))
        self.returns_list = op.returns_list
        self.has_lists = op.variadic is not None
        self.has_consts = any(tensor.const for tensor in info.inputs)
        self.has_updates = any(tensor.updates for tensor in info.outputs)
        seeds = [i for i, a in enumerate(info.attrs) if (a.name, a.type) == ("seed", AttrType.INT)]
        self.seed_position = seeds[0] if seeds else None
        self.positions = {argument.python_name: i for i, argument in enumerate(op.parameters)}
        self.positions |= {argument.name: i for i, argument in enumerate(op.parameters)}
        # A thread takes a plan out of its pool while it runs it, so no lock is needed.
        self.pools: dict[Hashable, list[Prepared]] = {}

    def call(
        self,
        inputs: Sequence[Any],
        values: Sequence[Any],
        out: Any,
        name: object,
        keywords: Mapping[str, Any],
    ) -> Any:
        if keywords or (self.positions and not values) or self.seed_position is not None:
            values = self._all_values(values, keywords)
        for x in inputs:
            if type(x) is not np.ndarray and x is not None:
                inputs = self._as_arrays(inputs)
                break
        if out is None and not self.has_updates:
            results = self._run_into_new(inputs, values)
        else:
            results = self._run_into_given(inputs, values, out)
        if out is not None:
            return out
        return results if self.returns_list or len(results) != 1 else results[0]

    def _run_into_new(self, inputs: Sequence[Any], values: Sequence[Any]) -> list[Array]:
        borrowed = self._take(self._key(inputs, (), values))
        if borrowed is None:
            inputs = [describable(x) for x in inputs]
            borrowed = self._take_or_plan(inputs, (), values)
        pool, prepared = borrowed
        outputs = []
        for shape, dtype in prepared.specs:
            outputs.append(np.empty(shape, dtype))
        prepared.run(inputs, outputs)
        pool.append(prepared)
        return outputs

    def _run_into_given(
        self, inputs: Sequence[Any], values: Sequence[Any], out: Any
    ) -> list[Array]:
        """A call that writes to the caller's arrays: `out`, or inputs that it updates."""
        flat = self._flat(inputs)
        given = None if out is None else as_outputs(out, self.info.name)
        written = targets = targets_of(self.info, flat, inputs, given)
        borrowed = self._take(self._key(inputs, targets, values))
        if borrowed is None:
            check_writable(self.info, flat, targets)
            inputs, written = [describable(x) for x in inputs], [describable(x) for x in targets]
            borrowed = self._take_or_plan(inputs, written, values)
        pool, prepared = borrowed
        if endangered := prepared.endangered(inputs, written):
            pool.append(prepared)
            inputs = [x.copy() if i in endangered else x for i, x in enumerate(inputs)]
            pool, prepared = self._take_or_plan(inputs, written, values)
        outputs = prepared.allocate(written)
        prepared.run(inputs, outputs)
        pool.append(prepared)
        for i, target in enumerate(targets):
            if target is not None and target is not outputs[i]:  # a copy was written in its place
                target[...] = outputs[i]
                outputs[i] = target
        return [outputs[i] for i in flat.returned]

    def _key(
        self, inputs: Sequence[Any], targets: Sequence[Any], values: Sequence[Any]
    ) -> Hashable:
        """Equal for two calls that one plan can serve.

        It includes each array's flags, so arrays that find a plan are as aligned and as writable
        as those that it was made for, and need no check.
        """
        key: list[Any] = [len(inputs)]
        for x in (*inputs, *targets) if targets else inputs:
            key += (None,) if x is None else (x.shape, x.strides, x.dtype, x.flags.num)
        for i, value in enumerate(values):
            kind = type(value)
            exact = kind in _EXACT or (kind is float and value != 0)
            key += kind, value if exact else self._value_key(i, value)
        if self.has_consts:
            key += self._const_values(inputs)
        return tuple(key)

    def _take(self, key: Hashable) -> Borrowed | None:
        try:
            pool = self.pools[key]
            return pool, pool.pop()
        except LookupError:
            return None

    def _take_or_plan(
        self, inputs: Sequence[Any], targets: Sequence[Any], values: Sequence[Any]
    ) -> Borrowed:
        """Without `targets`, every output is to be allocated."""
        key = self._key(inputs, targets, values)
        if borrowed := self._take(key):
            return borrowed
        flat = self._flat(inputs)
        given = {attr.name: value for attr, value in zip(self.info.attrs, values, strict=True)}
        attrs = self.attributes(given, list_length(self.info, len(inputs)))
        targets = targets or [None] * len(flat.updates)
        prepared = Prepared(self.library, self.info, flat, inputs, targets, attrs)
        if len(self.pools) >= MAX_LAYOUTS:
            self.pools.clear()
        return self.pools.setdefault(key, []), prepared

    def attributes(self, given: Mapping[str, Any], length: int) -> dict[str, Any]:
        """The given parameters as the library takes them, with the count filled in."""
        declared = {attr.name: attr for attr in self.info.attrs}
        attrs = {
            name: parse_attr(self.info.name, declared[name], value) if name in declared else value
            for name, value in sent_parameters(self.op, given).items()
            if value is not None or name not in declared
        }
        if self.info.count_attr:
            attrs.setdefault(self.info.count_attr, length)
        return attrs

    def _flat(self, inputs: Sequence[Any]) -> Flat:
        return self.flat(list_length(self.info, len(inputs)) if self.has_lists else 1)

    def _all_values(self, values: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """One value for each parameter. A seed of None is drawn afresh."""
        merged = list(values) or [_Null] * len(self.info.attrs)
        for name, value in keywords.items():
            if name not in self.positions:
                takes = ", ".join(argument.python_name for argument in self.op.parameters) or "none"
                raise TypeError(f"{self.info.name} has no parameter {name!r}; it takes {takes}")
            merged[self.positions[name]] = value
        if self.seed_position is not None and merged[self.seed_position] is None:
            merged[self.seed_position] = fresh_seed()
        return merged

    def _value_key(self, position: int, value: Any) -> Hashable:
        """A key for a value that is mutable, or equal to others that mean something else."""
        if type(value) is float:
            return value.hex()
        if type(value) in (tuple, list) and all(type(item) is int for item in value):
            return tuple(value)
        return repr(convert_attr(self.info.name, self.info.attrs[position], value))

    def _const_values(self, inputs: Sequence[Any]) -> list[bytes]:
        slots = self._flat(inputs).slots
        return [x.tobytes() for i, x in enumerate(inputs) if slots[i].const and x is not None]

    def _as_arrays(self, inputs: Sequence[Any]) -> list[Array | None]:
        name, flat = self.info.name, self._flat(inputs)
        slots = flat.slots
        for i in flat.updates:
            if i is not None and np.isscalar(inputs[i]):
                raise InputError(f"{name}: {slots[i].name} is updated in place; a scalar cannot be")
        plain = [None if slot.const else x for x, slot in zip(inputs, slots, strict=True)]
        arrays = as_inputs(plain, [slot.name for slot in slots], name)
        for i, slot in enumerate(slots):
            if slot.const and inputs[i] is not None:
                arrays[i] = as_const(inputs[i], f"{name}: input {slot.name}")
        return arrays

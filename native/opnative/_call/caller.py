"""Runs an operator of the C ABI on arrays, planning once for each layout."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy import empty, ndarray

from opnative._call.arrays import as_const, as_inputs, as_outputs
from opnative._call.flat import Flat, list_length
from opnative._call.prepared import Prepared, check_writable, describable, targets_of
from opnative._call.schema import NullType, OpDescription, _Null, sent_parameters
from opnative.abi._attrs import convert_attr, parse_attr
from opnative.abi._errors import InputError
from opnative.abi._info import Array, AttrType, OpInfo
from opnative.abi._library import NativeLibrary

MAX_LAYOUTS = 128  # kept for each operator

# Types whose equal values mean the same. Not float, because 0.0 == -0.0.
_EXACT = frozenset({NullType, type(None), bool, int, str, type})


def fresh_seed() -> int:
    return int(np.random.default_rng().integers(2**63))


class Caller:
    def __init__(self, library: NativeLibrary, info: OpInfo, op: OpDescription) -> None:
        self.library, self.info, self.op = library, info, op
        self.flat = functools.lru_cache(32)(functools.partial(Flat, info))
        self.returns_list = op.returns_list
        self.has_consts = any(tensor.const for tensor in info.inputs)
        self.has_updates = any(tensor.updates for tensor in info.outputs)
        seeds = [i for i, a in enumerate(info.attrs) if (a.name, a.type) == ("seed", AttrType.INT)]
        self.seed = seeds[0] if seeds else None
        self.unusual = bool(seeds or op.variadic)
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
        """Every small call pays for each line here; see benchmarks/call_cost.py."""
        if keywords or self.unusual or not values:
            values = self._merge(values, keywords) if self.positions or keywords else values
        key: list[Any] = []
        for x in inputs:
            if type(x) is ndarray:
                key += x.shape, x.strides, x.dtype, x.flags.num
            elif x is None:
                key.append(None)
            else:
                return self.call(self._as_arrays(inputs), values, out, name, {})
        for i, value in enumerate(values):
            kind = type(value)
            key += (
                kind,
                value if kind in _EXACT or (kind is float and value) else self._key(i, value),
            )
        if self.has_consts:
            key += self._const_values(inputs)
        if out is not None or self.has_updates:
            return self._write(key, inputs, values, out)
        return self._allocate(tuple(key), inputs, values)

    def _allocate(self, key: Hashable, inputs: Sequence[Any], values: Sequence[Any]) -> Any:
        try:
            pool = self.pools[key]
            prepared = pool.pop()
        except LookupError:
            pool = None
        if pool is None:
            if not all(x is None or describable(x) for x in inputs):
                return self.call([_tidy(x) for x in inputs], values, None, None, {})
            flat = self._flat(inputs)
            pool, prepared = self._prepare(key, flat, inputs, [None] * len(flat.updates), values)
        outputs = []
        for shape, dtype in prepared.specs:
            outputs.append(empty(shape, dtype))
        prepared.run(inputs, outputs)
        pool.append(prepared)
        return outputs if self.returns_list or len(outputs) != 1 else outputs[0]

    def _write(self, key: list[Any], inputs: Sequence[Any], values: Sequence[Any], out: Any) -> Any:
        """A call that writes to arrays of the caller's: `out`, or inputs that it updates."""
        flat = self._flat(inputs)
        arrays = None if out is None else as_outputs(out, self.info.name)
        key += [(x.shape, x.strides, x.dtype, x.flags.num) for x in arrays or ()]
        targets = targets_of(self.info, flat, inputs, arrays)
        outputs = self._run_into((*key, "written"), flat, inputs, targets, values)
        if out is not None:
            return out
        results = [outputs[i] for i in flat.returned]
        return results if self.returns_list or len(results) != 1 else results[0]

    def _run_into(
        self,
        key: Hashable | None,
        flat: Flat,
        inputs: Sequence[Any],
        targets: Sequence[Any],
        values: Sequence[Any],
    ) -> list[Array]:
        try:
            pool = self.pools[key]
            prepared = pool.pop()
        except LookupError:
            pool = None
        if pool is None:
            check_writable(self.info, flat, targets)
            if not all(x is None or describable(x) for x in (*inputs, *targets)):
                stand_ins = [_tidy(x) for x in targets]
                outputs = self._run_into(None, flat, [_tidy(x) for x in inputs], stand_ins, values)
                return [_copy_back(x, target) for x, target in zip(outputs, targets, strict=True)]
            pool, prepared = self._prepare(key, flat, inputs, targets, values)
        try:
            if endangered := prepared.endangered(inputs, targets):
                safe = [x.copy() if i in endangered else x for i, x in enumerate(inputs)]
                return self._run_into(
                    key and (key, *sorted(endangered)), flat, safe, targets, values
                )
            outputs = prepared.allocate(targets)
            prepared.run(inputs, outputs)
            return outputs
        finally:
            pool.append(prepared)

    def _prepare(
        self,
        key: Hashable | None,
        flat: Flat,
        inputs: Sequence[Any],
        targets: Sequence[Any],
        values: Sequence[Any],
    ) -> tuple[list[Prepared], Prepared]:
        given = {attr.name: value for attr, value in zip(self.info.attrs, values, strict=True)}
        attrs = self.attributes(given, list_length(self.info, len(inputs)))
        prepared = Prepared(self.library, self.info, flat, inputs, targets, attrs)
        if len(self.pools) >= MAX_LAYOUTS:
            self.pools.clear()
        return [] if key is None else self.pools.setdefault(key, []), prepared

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
        return self.flat(list_length(self.info, len(inputs)) if self.unusual else 1)

    def _merge(self, values: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        merged = list(values) or [_Null] * len(self.info.attrs)
        for name, value in keywords.items():
            if name not in self.positions:
                takes = ", ".join(argument.python_name for argument in self.op.parameters) or "none"
                raise TypeError(f"{self.info.name} has no parameter {name!r}; it takes {takes}")
            merged[self.positions[name]] = value
        if self.seed is not None and merged[self.seed] is None:
            merged[self.seed] = fresh_seed()
        return merged

    def _key(self, position: int, value: Any) -> Hashable:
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


def _tidy(array: Array | None) -> Array | None:
    """A misaligned or byte-swapped array is the one kind that has to be copied."""
    if array is None or describable(array):
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def _copy_back(result: Array, target: Array | None) -> Array:
    if target is None or target is result:
        return result
    target[...] = result
    return target

"""What the names in a binding stand for in one call, and whether its `where` holds."""

import math
import re
from typing import Any

from opconform._backends.base import Invocation, Unsupported
from opconform._backends.cfunc.binding import COUNTS, CBinding, implied_attrs
from opconform._backends.cfunc.expressions import CExpression, evaluate, single
from opconform._backends.cfunc.geometry import CGeometry, by_name, folded_strides, strides_of
from opconform._backends.cfunc.prototypes import CParameter
from opconform._memory.buffers import Buffer
from opconform._model.defaults import defaults
from opref import Refused

_AXES = re.compile(r"(^|_)(axis|axes|dim|dims|dimension)$")


class CallScope:
    """Raises `Unsupported` unless the function can make the call.

    Attributes:
        buffers: By the contract's names. An input that is worked on in place has its output's.
        arguments: For each parameter its value, or None if it is a tensor or a workspace.
        copies: The inputs that are worked on in place, with their outputs, if the two lie apart.
    """

    def __init__(self, binding: CBinding, call: Invocation) -> None:
        self._binding, self._call = binding, call
        self.buffers: dict[str, list[Buffer]] = by_name(call.inputs, call.outputs)
        self._tensors = {name: [b.tensor for b in each] for name, each in self.buffers.items()}
        geometry = CGeometry(binding, self._tensors)
        self._sizes, self._constants = geometry.sizes, dict(call.attrs)
        self._constants |= {
            part.name: self._held(part.name) for part in call.op.inputs if part.const
        }
        lists = [part.name for part in call.op.inputs if part.many]
        if lists and "N" in self._constants:  # CANN's name for the length, which a row may omit
            self._constants["N"] = len(self.buffers[lists[0]])
        self.copies = self._moved_in_place()
        self._values: dict[str, Any] = {}
        # In order, so that `int n = n / 2` has the count on its right.
        self.arguments = [self._argument(each) for each in binding.parameters]
        for expression, parameter, size in geometry.due:
            if self.evaluate(expression) != size:
                raise self.refusal(f"takes another shape of {parameter.name}")
        self._check_settings()
        for condition in binding.prototype.conditions:
            if not self.evaluate(condition):
                raise self.refusal(f"has a condition that fails here ({condition.token.place})")

    def refusal(self, reason: str) -> Unsupported:
        return Unsupported(f"{self._binding.symbol} {reason}")

    def evaluate(self, expression: CExpression) -> Any:
        try:
            return evaluate(expression, self)
        except (TypeError, LookupError, ArithmeticError) as error:
            place = expression.token.place
            raise self.refusal(f"has an expression with no value here ({place}: {error})") from None

    def value(self, name: str) -> Any:
        if name in self._constants:
            return self._constants[name]
        if name in self._sizes or name in self._binding.dimensions:
            return self._sizes.get(name, 0)  # 0 if only an absent tensor has it
        if name in self._values:
            return self._values[name]
        call = self._call
        data = (b for part, b in zip(call.inputs.parts, call.inputs, strict=True) if not part.const)
        first = None if call.op.elementwise else next(filter(None, data), None)
        shape = (first or call.outputs[0]).tensor.shape
        return math.prod(shape if name in COUNTS else shape[:-1] if name == "rows" else shape[-1:])

    def query(self, what: str, name: str, index: int | None) -> Any:
        if name in self._constants:
            held = self._constants[name]
            return len(held) if isinstance(held, tuple) else int(held is not None)
        tensors = self._tensors[name]
        if what == "len":
            return len(tensors)
        if what == "size":
            return tuple(x.size for x in tensors) if tensors[1:] else sum(x.size for x in tensors)
        if not tensors:
            return () if what in ("shape", "strides") else 0
        if what == "address":
            return self.buffers[name][0].array.ctypes.data
        tensor = tensors[0]
        if what == "stride":
            count = max(len(self._binding.tensors[name].dimensions), 1)
            return folded_strides(tensor, count)[index or 0]
        if what == "dim":
            return tensor.shape[index or 0]
        return {"rank": len(tensor.shape), "shape": tensor.shape, "strides": strides_of(tensor)}[
            what
        ]

    def _argument(self, parameter: CParameter) -> Any:
        value = parameter.value and self.evaluate(parameter.value)
        if parameter.name in self._binding.values:
            self._values[parameter.name] = value
        return value

    def _held(self, name: str) -> Any:
        found = self.buffers[name]
        return tuple(found[0].array.ravel().tolist()) if found else None

    def _moved_in_place(self) -> list[tuple[Buffer, Buffer]]:
        copies = []
        for output, name in self._binding.in_place.items():
            if len(self.buffers[output]) != len(self.buffers[name]):
                raise self.refusal(f"works in place, so it needs {output}")
            pairs = zip(self.buffers[name], self.buffers[output], strict=True)
            apart = [(x, y) for x, y in pairs if x is not y]
            if any(y in self._call.inputs or x in self._call.outputs for x, y in apart):
                raise self.refusal(f"works in place, and only on {name}")
            copies += apart
            self.buffers[name] = self.buffers[output]
        return copies

    def _check_settings(self) -> None:
        """An attribute that is not passed must have the value that the function is written for."""
        binding, call = self._binding, self._call
        unpassed = call.changed_attrs() - binding.mentioned - implied_attrs(call.op)
        wanted = {name: defaults(call.op)[name] for name in unpassed - binding.settings.keys()}
        wanted |= {name: self.evaluate(x) for name, x in binding.settings.items() if x}
        attrs = {attr.name: attr for attr in call.op.attrs}
        for name, value in sorted(wanted.items()):
            try:
                value = attrs[name].coerce(value) if name in attrs else value
            except Refused as error:
                raise self.refusal(f"has a `where` that no call meets: {error}") from None
            given = self._constants[name] if name in self._constants else self._held(name)
            if self._plain(name, given) != self._plain(name, value):
                raise self.refusal(f"is bound for {name} = {single(value)!r} only")

    def _plain(self, name: str, value: Any) -> Any:
        """Axis -1 is axis 1 of a matrix. If an output has more axes, it may be one of those."""
        items = value if isinstance(value, tuple) else (value,)
        first = next(filter(None, self._call.inputs), None)
        rank = len(first.tensor.shape) if first else 0
        grows = any(len(output.tensor.shape) > rank for output in self._call.outputs)
        if _AXES.search(name) and rank and not grows and all(type(x) is int for x in items):
            return tuple(x + rank if x < 0 else x for x in items)
        return items

"""Turns one call into a function's C arguments, and makes it."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform._backends import blindness
from opconform._backends.base import Inapplicable, Invocation, Rejected, Unsupported
from opconform._backends.cfunc import c_types
from opconform._backends.cfunc.binding import CBinding
from opconform._backends.cfunc.expressions import single
from opconform._backends.cfunc.loops import compiled_loop
from opconform._backends.cfunc.prototypes import CParameter
from opconform._backends.cfunc.scope import CallScope
from opconform._model.call_facts import Blindness
from opnative.abi import ERR_NO_KERNEL
from opref.dtypes import DTYPES, Array


class CFunction:
    def __init__(self, binding: CBinding, address: int) -> None:
        self.binding, self._address = binding, address
        result = binding.prototype.result
        is_value = not result.depth and result.dtype != c_types.VOID
        kinds = (
            ctypes.c_void_p if p.depth else c_types.by_value(p.dtype) for p in binding.parameters
        )
        returns = c_types.by_value(result.dtype) if is_value else None
        self._function = ctypes.CFUNCTYPE(returns, *kinds)(address)

    def prepared(self, call: Invocation) -> tuple[Callable[[], None], Callable[[], None]]:
        """What fills the outputs that are worked on in place, and what then makes the call."""
        scope = CallScope(self.binding, call)

        def fill() -> None:
            for x, y in scope.copies:
                y.array[...] = x.array

        if self.binding.by_value:
            return fill, self._each_element(scope, call)
        self._check_restrict(scope)
        arguments = [self._argument(each, scope, call) for each in self.binding.parameters]
        return fill, lambda: self._conclude(self._function(*arguments), scope)

    def _check_restrict(self, scope: CallScope) -> None:
        pointers = [p for p in self.binding.tensors.values() if p.depth]
        buffers = [buffer for each in pointers for buffer in scope.buffers[each.name]]
        for each in pointers:
            if each.restrict and any(buffers.count(b) > 1 for b in scope.buffers[each.name]):
                raise scope.refusal(f"has {each.name} as restrict, so it cannot work in place")

    def _argument(self, each: CParameter, scope: CallScope, call: Invocation) -> Any:
        if each.value:
            return _converted(each, scope.arguments[self.binding.parameters.index(each)], scope)
        if each.name not in self.binding.tensors:
            sizes = [scope.evaluate(dimension) for dimension in each.dimensions]
            if not all(isinstance(size, int) and size >= 0 for size in sizes):
                raise scope.refusal(f"cannot have {each.name} in the size {sizes}")
            element = 1 if each.dtype == c_types.VOID else DTYPES[each.dtype].size_of(1)
            return call.workspace(math.prod(sizes) * element).array.ctypes.data
        arrays = [buffer.array for buffer in scope.buffers[each.name]]
        if not each.depth:
            return _raw(arrays[0], each).flat[0].item()
        addresses = [array.ctypes.data for array in arrays]
        if each.depth == 2 and addresses:
            return (ctypes.c_void_p * len(addresses))(*addresses)
        return addresses[0] if addresses else None

    def _conclude(self, result: Any, scope: CallScope) -> None:
        binding = self.binding
        if binding.returned:
            blindness.note(Blindness.RETURNED)
            self._store([result], scope)
        elif result == ERR_NO_KERNEL:
            raise Unsupported(f"{binding.symbol} answered {result}")
        elif result:
            raise Rejected(f"{binding.symbol} returned the status {result}", result)

    def _store(self, results: Any, scope: CallScope) -> None:
        output = scope.buffers[str(self.binding.returned)][0].array
        values = np.asarray(results, DTYPES[self.binding.prototype.result.dtype].numpy)
        holds_bits = values.dtype.kind == "u" and output.dtype.kind not in "iub"
        output[...] = (values.view(output.dtype) if holds_bits else values).reshape(output.shape)

    def _each_element(self, scope: CallScope, call: Invocation) -> Callable[[], None]:
        binding = self.binding
        if call.in_place:
            raise Inapplicable(f"{binding.symbol} takes values, and sees no layout")
        blindness.note(Blindness.COPIED)
        blindness.note(Blindness.RETURNED)
        size, scalars = call.outputs[0].array.size, {p.name for p in call.op.inputs if p.scalar}
        columns = [
            _raw(scope.buffers[each.name][0].array, each).ravel()
            if each.name in binding.tensors and each.name not in scalars
            else self._argument(each, scope, call)
            for each in binding.parameters
        ]
        if loop := compiled_loop(self._address, columns, binding.prototype.result.dtype):
            return lambda: self._store(loop(), scope)

        def one_by_one() -> None:
            lists = (x.tolist() if isinstance(x, np.ndarray) else [x] * size for x in columns)
            self._store(list(map(self._function, *lists)), scope)

        return one_by_one


def _raw(values: Array, parameter: CParameter) -> Array:
    """In the parameter's C type, which for a 16-bit float holds its bits."""
    return values.view(DTYPES[parameter.dtype].numpy)


def _converted(parameter: CParameter, value: Any, scope: CallScope) -> Any:
    """ctypes would wrap a number that its type cannot hold."""
    name = parameter.name or "a parameter"
    if value is None and parameter.depth:
        stated = parameter.value and parameter.value.kind == "literal"
        if stated or parameter.optional:
            return None
    if value is None:
        raise scope.refusal(f"needs {name}")
    if isinstance(value, str) and parameter.depth:
        return ctypes.create_string_buffer(value.encode())
    if isinstance(value, str) and len(value) == 1 and parameter.dtype == "int8":
        return ord(value)
    items = value if isinstance(value, tuple) and parameter.depth else (single(value),)
    kind = None if parameter.dtype == c_types.VOID else c_types.by_value(parameter.dtype)
    if kind is None or not all(_fits(item, parameter.dtype) for item in items):
        raise scope.refusal(f"cannot take this value in {name}, whose type is {parameter.dtype}")
    numbers = [int(x) for x in items] if c_types.is_integer(parameter.dtype) else items
    return (kind * len(numbers))(*numbers) if parameter.depth else numbers[0]


def _fits(value: Any, dtype: str) -> bool:
    if not isinstance(value, int | float):
        return False
    if dtype in ("float32", "float64"):
        return isinstance(value, float) or abs(value) < 1 << 64
    least, most = (0, 1) if dtype == "bool" else DTYPES[dtype].limits
    return bool(least <= value <= most and value == int(value))

"""Whether a function's parameters can describe a call's tensors as they lie. Nothing is moved."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

from opconform._backends.base import Inapplicable, Unsupported
from opconform._backends.cfunc.binding import CBinding
from opconform._backends.cfunc.prototypes import CParameter
from opconform._model.layouts import dense_strides, is_contiguous
from opconform._model.tensor import Memory, Tensor
from opref.spec import Slots


class OtherDtypes(Unsupported):
    """The least telling reason, where an operator has a function for each dtype."""


def by_name(*sides: Slots[Any, Any]) -> dict[str, list[Any]]:
    """For each parameter of the contract, its items: one, none if it is absent, or a list's."""
    return {
        part.name: slot if isinstance(slot, list) else [] if slot is None else [slot]
        for side in sides
        for part, slot in zip(side.parameters, side.nested, strict=True)
    }


def strides_of(tensor: Tensor) -> tuple[int, ...]:
    return tensor.view.strides if tensor.view and tensor.size else dense_strides(tensor.shape)


def folded_strides(tensor: Tensor, count: int) -> list[int | None]:
    """Those of so many dimensions. None if one stands for axes that no single stride walks."""
    groups, strides = _groups(tensor, count), strides_of(tensor)
    found: list[int | None] = list(dense_strides(_sizes(tensor, count)))
    for k, axes in enumerate(groups):
        if tensor.size and axes:
            pairs = itertools.pairwise(axes)
            even = all(strides[a] == strides[b] * tensor.shape[b] for a, b in pairs)
            found[k] = strides[axes[-1]] if even else None
    return found


def _groups(tensor: Tensor, count: int) -> list[list[int]]:
    """The axes of each dimension, counted from the end, without those of size 1.

    The first dimension takes all the axes that the others leave.
    """
    axes = [axis for axis in range(-len(tensor.shape), 0) if tensor.shape[axis] != 1]
    return [[axis for axis in axes if max(axis, -count) == k] for k in range(-count, 0)]


def _sizes(tensor: Tensor, count: int) -> tuple[int, ...]:
    return tuple(math.prod(tensor.shape[a] for a in axes) for axes in _groups(tensor, count))


class CGeometry:
    """Raises `Unsupported` with the reason why the function cannot be given these tensors.

    Attributes:
        sizes: Of the dimensions that the binding names.
        due: Each dimension that is written as an expression, with its tensor and its size.
    """

    def __init__(self, binding: CBinding, tensors: Mapping[str, list[Tensor]]) -> None:
        self._binding, self._tensors, self._symbol = binding, tensors, binding.symbol
        self.sizes: dict[str, int] = {}
        self.due: list[tuple[Any, CParameter, int]] = []
        self._axes: dict[str, list[int]] = {}
        self._check_dtypes()
        self._check_presence()
        if binding.by_value:
            self._check_elements()
            return
        for name, parameter in binding.tensors.items():
            for tensor in tensors[name]:
                self._check_shape(parameter, tensor)
                if parameter.depth:
                    self._check_layout(parameter, tensor)
        for output, name in binding.in_place.items():
            for x, y in zip(tensors[name], tensors[output], strict=False):
                if x.shape != y.shape or not _lie_alike(x, y):
                    raise self._refusal(f"works in place, so {output} must lie as {name} does")
        if binding.returned and [x.size for x in tensors[binding.returned]] != [1]:
            raise self._refusal(f"returns one number, and {binding.returned} is not one")

    def _refusal(self, reason: str) -> Unsupported:
        return Unsupported(f"{self._symbol} {reason}")

    def _check_dtypes(self) -> None:
        for name, dtype in self._binding.dtypes.items():
            if other := next((x.dtype for x in self._tensors[name] if x.dtype != dtype), None):
                raise OtherDtypes(f"no function for {self._binding.op.name} has {other} as {name}")

    def _check_presence(self) -> None:
        binding = self._binding
        known = {*binding.dtypes, *binding.settings, *binding.mentioned}
        for name, tensors in self._tensors.items():
            if tensors and name not in known:
                raise self._refusal(f"has no parameter {name}")
            parameter = binding.tensors.get(name)
            if not tensors and parameter and not (parameter.optional and parameter.depth):
                advice = "; if it takes NULL, write `optional` before that parameter"
                raise self._refusal(f"needs {name}{advice if parameter.depth else ''}")

    def _check_elements(self) -> None:
        """The harness walks the tensors for such a function, so a pass would say nothing."""
        scalars = {part.name for part in self._binding.op.inputs if part.scalar}
        tensors = [x for name, each in self._tensors.items() if name not in scalars for x in each]
        if any(x.view or x.memory is not Memory.GUARDED for x in tensors):
            raise Inapplicable(f"{self._symbol} takes values, and sees no layout")
        if len({x.size for x in tensors}) > 1:
            raise Inapplicable(f"{self._symbol} takes values, and does not broadcast them")

    def _check_shape(self, parameter: CParameter, tensor: Tensor) -> None:
        binding, name, op = self._binding, parameter.name, self._binding.op
        if any(part.scalar and part.name == name for part in op.inputs):
            return
        if not parameter.depth:
            if tensor.size != 1:
                raise self._refusal(f"takes {name} as one number")
        elif parameter.dimensions:
            self._match(parameter, tensor)
        elif parameter.depth == 2 and binding.is_told(name, "size"):
            return
        elif op.elementwise and not self._is_told_every_shape():
            if any(tensor.size != y.size for y in self._tensors[op.outputs[0].name][:1]):
                raise self._refusal(f"does not broadcast {name}")
        elif tensor.shape != self._tensors[name][0].shape:
            raise self._refusal(f"takes one size for all of {name}")

    def _is_told_every_shape(self) -> bool:
        binding = self._binding
        names = (p.name for p in binding.op.inputs if p.name in binding.tensors and not p.scalar)
        return all(binding.is_told(name, "shape") for name in names)

    def _match(self, parameter: CParameter, tensor: Tensor) -> None:
        count = len(parameter.dimensions)
        each = zip(parameter.dimensions, _sizes(tensor, count), _groups(tensor, count), strict=True)
        for expression, size, axes in each:
            name = expression.token.text
            if expression.kind != "name" or name not in self._binding.dimensions:
                self.due.append((expression, parameter, size))
                continue
            # A column of 3 and a row of 3 have one size, and are broadcast in different ways.
            moved = self._binding.op.elementwise and self._axes.setdefault(name, axes) != axes
            if self.sizes.setdefault(name, size) != size or moved:
                raise self._refusal(
                    f"needs one {name} in all tensors, and {parameter.name} differs"
                )

    def _check_layout(self, parameter: CParameter, tensor: Tensor) -> None:
        binding, name = self._binding, parameter.name
        if not (tensor.view and tensor.size) or is_contiguous(tensor.shape, tensor.view):
            return
        if parameter.depth == 1 and binding.is_told(name, "strides"):
            return
        count = max(len(parameter.dimensions), 1)
        asked = {
            (i or 0) % count for what, x, i in binding.queries if (what, x) == ("stride", name)
        }
        if not asked or parameter.depth == 2:
            raise self._refusal("takes no strides for a tensor that has them")
        dense = dense_strides(_sizes(tensor, count))
        for k, stride in enumerate(folded_strides(tensor, count)):
            if stride is None or (k not in asked and stride != dense[k]):
                raise self._refusal(f"takes too few strides for this layout of {name}")


def _lie_alike(one: Tensor, other: Tensor) -> bool:
    axes = zip(one.shape, strides_of(one), strides_of(other), strict=True)
    return all(size < 2 or a == b for size, a, b in axes)

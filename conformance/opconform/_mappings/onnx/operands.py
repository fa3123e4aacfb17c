"""What a record takes and gives: tensors that may have no values yet, nodes and calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from opconform._mappings.conversions import Inexpressible
from opref.dtypes import DTYPES, Array, Shape, cast_to, dtype_name


@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor of a node or of a call. Its methods give views, as numpy's do.

    Attributes:
        array: It has the shape and the dtype, and if `known` the values.
        name: What a message calls it.
        place: Its position among the inputs or the outputs of a node that was read.
        rearranged: It is more than that tensor in another shape.
    """

    array: Array
    known: bool = True
    name: str = ""
    place: int | None = None
    rearranged: bool = False

    @classmethod
    def unknown(cls, shape: Shape, dtype: str, name: str = "") -> Self:
        return cls(np.broadcast_to(np.zeros((), DTYPES[dtype].numpy), shape), False, name)

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def size(self) -> int:
        return self.array.size

    @property
    def dtype(self) -> str:
        return dtype_name(self.array.dtype)

    @property
    def value(self) -> Array:
        if not self.known:
            raise Inexpressible(f"the values of {self.name or 'an input'} are not known")
        return self.array

    def reshape(self, *shape: int) -> Self:
        try:
            return replace(self, array=self.array.reshape(shape))
        except ValueError:
            raise Inexpressible(f"{self.name} of {self.shape} is not {shape}") from None

    def transpose(self, *axes: int) -> Self:
        return replace(self, array=self.array.transpose(*axes), rearranged=True)

    def broadcast_to(self, shape: Sequence[int]) -> Self:
        try:
            return self._resized(np.broadcast_to(self.array, tuple(shape)))
        except ValueError:
            raise Inexpressible(f"{self.name} does not broadcast to {tuple(shape)}") from None

    def astype(self, dtype: str) -> Self:
        """For indices and the like, where the other side takes one dtype alone."""
        if dtype == self.dtype:
            return self
        array = cast_to(self.array, dtype) if self.known else self.unknown(self.shape, dtype).array
        return replace(self, array=array, rearranged=True)

    def __getitem__(self, index: Any) -> Self:
        parts = index if isinstance(index, tuple) else (index,)
        view = self._resized(self.array[parts if ... in parts else (*parts, ...)])
        stepped = any(isinstance(part, slice) and part.step for part in parts)
        return replace(view, rearranged=True) if stepped else view

    def _resized(self, array: Array) -> Self:
        return replace(self, array=array, rearranged=self.rearranged or array.size != self.size)


def constant(values: ArrayLike, dtype: str = "int64") -> Operand:
    return Operand(cast_to(np.asarray(values), dtype))


class Arguments:
    """What a record's own function returns: one side's inputs, outputs and attributes.

    An absent tensor is None, and may be left off the end. An input may be a Python number or a
    list of them: integers become int64, and floats take the first input's dtype. An attribute may
    be an operand, or None to leave it out.
    """

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any], /, **attrs: Any) -> None:
        self.inputs, self.outputs, self.attrs = inputs, outputs, attrs


# In place of an output that a node must have and the contract lacks.
DISCARDED = Operand(np.empty(0, np.uint8), known=False)


@dataclass(frozen=True)
class Node:
    """A node, with the inputs and attributes of its operator's newest version.

    Attributes:
        name: The operator's, after its domain and a dot unless that is the standard one.
        attrs: Strings are decoded, dtypes named, lists are tuples and tensors are arrays.
        opset: For a node that was read, the version of its operator, since meanings change too.
        stated: For such a node, those of `attrs` that are away from their defaults.
    """

    name: str
    inputs: Sequence[Operand | None]
    outputs: Sequence[Operand | None]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    opset: int | None = None
    stated: frozenset[str] = frozenset()

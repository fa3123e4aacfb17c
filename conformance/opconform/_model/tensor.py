"""A tensor as a case describes it: its shape and dtype, where it lies and what it holds."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol

import numpy as np

from opconform._model.storage import PLAIN, decode, encode, is_encoded, stored_as
from opref.dtypes import DTYPES, Array, Shape
from opref.spec import Slots, Spec

ALIGNMENT = 64  # of every storage, in bytes: a cache line, and the widest vector


class Source(Protocol):
    """Where an input's values come from. It must pickle, since workers do the drawing."""

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array: ...


@dataclass(frozen=True)
class View:
    """Where a tensor lies in its storage. All three count elements."""

    strides: tuple[int, ...]
    offset: int
    storage: int


class Memory(Enum):
    """What surrounds a tensor's storage."""

    GUARDED = auto()  # poisoned bytes on both sides
    FENCE_AFTER = auto()  # an inaccessible page in place of the second guard
    FENCE_BEFORE = auto()  # or of the first
    SPARSE = auto()  # a mapping of which only the pages near the elements are ever touched


@dataclass(frozen=True)
class Tensor:
    """An input or output. A `view` of None is dense; outputs have no `source`.

    `fixed` marks values that the case dictates, which no input generator may replace. The shape
    and the dtype are the logical ones, whatever the `format`.
    """

    shape: Shape
    dtype: str
    view: View | None = None
    source: Source | None = None
    fixed: bool = False
    memory: Memory = Memory.GUARDED
    format: str = field(default=PLAIN, repr=False)  # the repr names a fuzzed case

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def storage(self) -> int:
        return self.view.storage if self.view else self.size

    @property
    def is_encoded(self) -> bool:
        """Whether it is packed or blocked in memory. Then it has no view."""
        return is_encoded(self.dtype, self.format)

    @property
    def stored(self) -> "Tensor":
        """What lies in memory, in elements that have addresses."""
        if not self.is_encoded:
            return self
        return Tensor(*stored_as(self.shape, self.dtype, self.format), memory=self.memory)

    @property
    def nbytes(self) -> int:
        """The size of the storage."""
        stored = self.stored
        return DTYPES[stored.dtype].size_of(stored.storage)

    def encode(self, values: Array) -> Array:
        return encode(values, self.dtype, self.format)

    def decode(self, stored: Array) -> Array:
        return decode(stored, self.shape, self.dtype, self.format)


def spec_of(tensor: Tensor | None, value: Array | None = None) -> Spec | None:
    return None if tensor is None else Spec(tensor.shape, tensor.dtype, value)


def first_dtypes(tensors: Slots[Any, Tensor | None]) -> list[str | None]:
    """For each parameter, the dtype of its tensor or of its list's first. None if it is absent."""
    firsts = (slot[0] if isinstance(slot, list) else slot for slot in tensors.nested)
    return [tensor and tensor.dtype for tensor in firsts]

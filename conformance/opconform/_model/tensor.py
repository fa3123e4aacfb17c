"""A tensor as a case describes it: its shape and dtype, where it lies and what it holds."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol

import numpy as np

from opconform._model import storage
from opconform._model.formats import USUAL, Blocking
from opconform._model.storage import PLAIN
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
    blocking: Blocking = field(default=USUAL, repr=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def storage(self) -> int:
        return self.view.storage if self.view else self.size

    @property
    def is_encoded(self) -> bool:
        """Whether it is packed or blocked in memory. Then it has no view."""
        return storage.is_encoded(self.dtype, self.format)

    @property
    def stored_shape(self) -> Shape:
        """In elements of the dtype, packed or not."""
        return storage.stored_shape(*self._form)

    @property
    def has_padding(self) -> bool:
        return self.format != PLAIN and math.prod(self.stored_shape) > self.size

    @property
    def stored(self) -> "Tensor":
        """What lies in memory, in elements that have addresses."""
        if not self.is_encoded:
            return self
        return Tensor(*storage.stored_as(*self._form), memory=self.memory)

    @property
    def nbytes(self) -> int:
        """The size of the storage."""
        stored = self.stored
        return DTYPES[stored.dtype].size_of(stored.storage)

    def encode(self, values: Array) -> Array:
        return storage.encode(values, self.dtype, self.format, self.blocking)

    def decode(self, stored: Array) -> Array:
        return storage.decode(stored, *self._form)

    def padding(self, stored: Array) -> Array:
        return storage.padding(stored, *self._form)

    def fill_padding(self, stored: Array, byte: int) -> None:
        storage.fill_padding(stored, byte, *self._form)

    @property
    def _form(self) -> tuple[Shape, str, str, Blocking]:
        return self.shape, self.dtype, self.format, self.blocking


def spec_of(tensor: Tensor | None, value: Array | None = None) -> Spec | None:
    return None if tensor is None else Spec(tensor.shape, tensor.dtype, value)


def first_dtypes(tensors: Slots[Any, Tensor | None]) -> list[str | None]:
    """For each parameter, the dtype of its tensor or of its list's first. None if it is absent."""
    firsts = (slot[0] if isinstance(slot, list) else slot for slot in tensors.nested)
    return [tensor and tensor.dtype for tensor in firsts]

"""Tensor memory with guards on both sides, filled with a known byte wherever no data lies."""

import ctypes
import mmap
import os

import numpy as np

from opconform._case import Memory, Tensor
from opref._dtypes import DTYPES, Array, bits

# Wider than a usual tile, so that a stray store lands here rather than in the heap.
GUARD = 4096
ALIGNMENT = 64

# The first is NaN in every float type and the second is finite in all of them, so no expected
# value can equal both.
POISONS = (0xFF, 0x5A)

_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)  # Python names it from 3.13 on
_PROT_NONE = 0
_NONE = np.empty(0, np.int64)
_PIECE = 1 << 16


class NoRoom(Exception):
    """The system refused a mapping."""


class Buffer:
    """One allocation: a guard, the tensor's storage, a guard. A fence replaces one guard.

    Attributes:
        raw: All of it, as bytes. A device backend uploads and downloads the whole of this.
        start: Where the storage starts in `raw`.
        storage: The storage, as a flat array of the tensor's dtype.
        offset: Where the view starts in `storage`, in elements.
        array: The view that the operator is given.
    """

    def __init__(self, tensor: Tensor, label: str) -> None:
        self.tensor, self.label = tensor, label
        dtype = DTYPES[tensor.dtype]
        size = tensor.storage * dtype.itemsize
        self.raw, self.start = _allocate(size, tensor.memory)
        # Through a memoryview, so that to numpy the allocation starts where the storage does. A
        # library is then told an offset only if the view has one.
        stored = np.frombuffer(self.raw.data[self.start : self.start + size], np.uint8)
        self.storage: Array = stored.view(dtype)
        view = tensor.view if tensor.size else None
        self.offset = view.offset if view else 0
        strides = tuple(stride * dtype.itemsize for stride in view.strides) if view else None
        self.array: Array = np.ndarray(
            tensor.shape, dtype, stored, self.offset * dtype.itemsize, strides
        )
        self.poison = POISONS[0]
        self._watched = self._near_elements() if tensor.memory is Memory.SPARSE else None

    def reset(self, poison: int, values: Array | None = None) -> None:
        self.poison = poison
        self.raw[... if self._watched is None else self._watched] = poison
        if values is not None:
            bits(self.array)[...] = bits(values)

    def take(self, likely: Array | None = None) -> tuple[Array, Array]:
        """Returns the view's contents, which may be destroyed, and the changed bytes outside it.

        The positions count from the start of the storage, so those in the first guard are negative.
        If the contents equal `likely`, that very array is returned, and no copy is made.
        """
        values = likely if likely is not None and _equal(self.array, likely) else self.array.copy()
        if self.tensor.view is None and self._watched is None:
            guards = (
                self.raw[: self.start].tobytes() + self.raw[self.start + values.nbytes :].tobytes()
            )
            if guards == bytes([self.poison]) * len(guards):
                return values, _NONE
        bits(self.array)[...] = poison_bits(self.poison, self.array.itemsize)
        if self._watched is not None:
            return values, self._watched[self.raw[self._watched] != self.poison] - self.start
        if self.raw.min() == self.poison == self.raw.max():
            return values, _NONE
        return values, np.flatnonzero(self.raw != self.poison) - self.start

    def _near_elements(self) -> Array:
        """The positions in `raw` of each block that holds an element, and of its neighbours."""
        steps = np.tensordot(self.array.strides, np.indices(self.array.shape), 1)
        blocks = np.unique((self.start + self.offset * self.array.itemsize + steps) // GUARD)
        positions = np.unique([blocks - 1, blocks, blocks + 1])[:, None] * GUARD + np.arange(GUARD)
        return np.asarray(positions[positions < self.raw.size])


def poison_bits(poison: int, itemsize: int) -> int:
    return int.from_bytes(bytes([poison]) * itemsize)


def _equal(one: Array, other: Array) -> bool:
    """Byte for byte, and in pieces, since a whole mask of a large tensor is large too."""
    if one.size <= _PIECE:
        return one.tobytes() == other.tobytes()
    pieces = np.nditer([bits(one), bits(other)], ["external_loop", "buffered"], buffersize=_PIECE)
    return all(np.array_equal(pair[0], pair[1]) for pair in pieces)


def _allocate(size: int, memory: Memory) -> tuple[Array, int]:
    """The accessible bytes, and where the storage starts among them."""
    if memory is Memory.GUARDED:
        block = np.empty(size + 2 * GUARD + ALIGNMENT, np.uint8)
        skip = -block.ctypes.data % ALIGNMENT
        return block[skip : skip + size + 2 * GUARD], GUARD
    if memory is Memory.SPARSE:
        return _map(size + 2 * GUARD), GUARD
    page, usable = mmap.PAGESIZE, size + GUARD
    block = _map(-(-usable // page) * page + page)
    if memory is Memory.FENCE_BEFORE:
        _forbid(block[:page])
        return block[page : page + usable], 0
    _forbid(block[-page:])
    return block[-page - usable : -page], GUARD


def _map(size: int) -> Array:
    try:
        mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    except OSError as error:
        raise NoRoom(f"cannot map {size:,} bytes: {error.strerror}") from None
    return np.frombuffer(mapping, np.uint8)


def _forbid(pages: Array) -> None:
    address, size = ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(pages.size)
    if _libc.mprotect(address, size, _PROT_NONE):
        raise NoRoom(f"cannot protect a page: {os.strerror(ctypes.get_errno())}")


_libc = ctypes.CDLL(None, use_errno=True)

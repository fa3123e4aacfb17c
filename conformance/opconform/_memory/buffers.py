"""Tensor memory with guards on both sides, poisoned wherever no data lies."""

import ctypes
import functools
import itertools
import mmap
import os
import sys
from collections.abc import Callable

import numpy as np

from opconform._memory.poison import LEADING_BYTES, NAN, poison_element
from opconform._model.tensor import ALIGNMENT, Memory, Tensor
from opref.dtypes import DTYPES, Array, Kind, bits, components, holds_complex

# Wider than a usual tile, so that a stray store lands here rather than in the heap.
GUARD = 4096

_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)  # Python names it from 3.13 on
_PROT_NONE = 0
_NONE = np.empty(0, np.int64)
_MOST_OVERHANG = 1 << 20
_PIECE = 1 << 16
_GUARDS, _GAPS, _CONTENTS = range(3)
_MOST_FOR_AN_IMAGE = 1 << 17
_serials = itertools.count()


class NoRoom(Exception):
    """The system refused a mapping."""


class Buffer:
    """One allocation: a guard, the tensor's storage, a guard. A fence replaces one guard.

    Attributes:
        raw: All of it, as bytes. A device backend uploads and downloads the whole of this.
        start: Where the storage starts in `raw`.
        storage: The storage, as a flat array of the tensor's dtype.
        offset: Where the view starts in `storage`, in elements.
        array: The view that the operator is given. For a packed or blocked tensor it has the
            stored form, while `reset` and `take` deal in logical values.
        serial: No other buffer of this process has the same, unlike an address or an `id`.
    """

    def __init__(
        self,
        tensor: Tensor,
        label: str,
        number: int | None = None,
        readable_after: Callable[[int], int] | None = None,
    ) -> None:
        """`number` tells the buffers of one call apart, and gives each a poison of its own.

        From the storage's size, `readable_after` gives the bytes between it and a fence after it.
        """
        self.tensor, self.label, self._number = tensor, label, number
        self.serial, self._is_encoded = next(_serials), tensor.is_encoded
        tensor = tensor.stored if self._is_encoded else tensor
        record = DTYPES[tensor.dtype]
        dtype, size = record.numpy, record.size_of(tensor.storage)
        slack = readable_after(size) if readable_after else 0
        slack += -slack % dtype.itemsize
        self.raw, self.start = _allocate(size, tensor.memory, _dense_overhang(tensor), slack)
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
        self.poison = NAN
        # Poison is laid in words: an element each, or a part of a complex one.
        self._word = record.component if record.kind is Kind.COMPLEX else record
        self._bits = bits(self.array)
        self._own_words = self._bits if self._word is record else _words_of(self.array)
        self._words = self.raw.view(self._own_words.dtype)
        self._surroundings = self._surrounding_words()
        # The values that a small buffer was last given, and all its bytes just after that.
        self._given: Array | None = None
        self._image = b""

    def reset(self, poison: int, values: Array | None = None) -> None:
        self.poison = poison
        elements = self._elements(poison)
        for region, where in self._surroundings:
            self._words[where] = elements[region]
        if values is None:
            self._own_words[...] = elements[_CONTENTS]
        else:
            self._bits[...] = bits(self.tensor.encode(values) if self._is_encoded else values)
        self._given = values if self.raw.size <= _MOST_FOR_AN_IMAGE else None
        self._image = b"" if self._given is None else self.raw.tobytes()

    def take(self, likely: Array | None = None) -> tuple[Array, Array]:
        """Returns the view's contents, which may be destroyed, and the changed bytes outside it.

        The positions count from the start of the storage, so those in the first guard are negative.
        If the contents equal `likely`, that very array is returned, and no copy is made.
        """
        # Nearly every input comes back as it was, which one comparison shows.
        if likely is not None and likely is self._given and self._image == self.raw.tobytes():
            return likely, _NONE
        held = self.tensor.decode(self.array) if self._is_encoded else self.array
        values = likely if likely is not None and _equal(held, likely) else held.copy()
        elements = self._elements(self.poison)
        if self._surroundings[-1][0] == _GAPS:
            self._own_words[...] = elements[_GAPS]
        changed = [self._changed(elements[region], where) for region, where in self._surroundings]
        if not any(map(len, changed)):
            return values, _NONE
        return values, np.sort(np.concatenate(changed)) - self.start

    def _elements(self, poison: int) -> tuple[int, ...]:
        dtype = self._word.name if self._word.bits > 8 else self.tensor.dtype  # perhaps packed
        return _poison_by_region(poison, dtype, self._number)

    def _changed(self, element: int, where: slice | Array) -> Array:
        """The positions in `raw` of the bytes that have lost their poison, `element`."""
        words = self._words[where]
        size = words.itemsize
        if words.size <= _PIECE:
            intact = words.tobytes() == _repeated(element, size, words.size)
        else:
            intact = words.min() == element == words.max()
        if intact:
            return _NONE
        differs = (words ^ words.dtype.type(element)).view(np.uint8).reshape(-1, size) != 0
        # An element copied from another region differs in all but its leading bytes.
        differs[differs[:, : size - LEADING_BYTES[size]].all(axis=1)] = True
        flipped = np.flatnonzero(differs)
        if isinstance(where, slice):
            return np.asarray(where.start * size + flipped)
        return np.asarray(where[flipped // size] * size + flipped % size)

    def _surrounding_words(self) -> list[tuple[int, slice | Array]]:
        """The regions that hold poison, each with its place among the words.

        A tensor with a view has gaps. They come last, and their place is the whole storage.
        """
        first = self.start // self._words.itemsize
        end = first + self.storage.nbytes // self._words.itemsize
        if self.tensor.memory is Memory.SPARSE:
            near = self._near_elements()
            inside = (first <= near) & (near < end)
            return [(_GUARDS, near[~inside]), (_GAPS, near[inside])]
        guards: list[tuple[int, slice | Array]]
        guards = [(_GUARDS, slice(0, first)), (_GUARDS, slice(end, None))]
        return [*guards, (_GAPS, slice(first, end))] if self.tensor.view else guards

    def _near_elements(self) -> Array:
        """The words of each block that holds an element, and of its neighbours."""
        steps = np.tensordot(self.array.strides, np.indices(self.array.shape), 1)
        blocks = np.unique((self.start + self.offset * self.array.itemsize + steps) // GUARD)
        length = GUARD // self._words.itemsize
        words = np.unique([blocks - 1, blocks, blocks + 1])[:, None] * length + np.arange(length)
        return np.asarray(words[words < self._words.size])


def untouched(buffer: Buffer, poison: int, contents: Array) -> Array:
    """A mask of the elements of `contents` that hold what `buffer.reset(poison)` puts there."""
    element = buffer._elements(poison)[_CONTENTS]
    if not (buffer.tensor.is_encoded or holds_complex(contents)):
        return np.asarray(bits(contents) == element)
    poisoned = np.empty(buffer.array.shape, buffer.array.dtype)
    _words_of(poisoned)[...] = element
    return np.asarray(bits(contents) == bits(buffer.tensor.decode(poisoned)))


@functools.cache
def _poison_by_region(poison: int, dtype: str, number: int | None) -> tuple[int, ...]:
    """The word that fills the guards, the gaps and the contents of the buffer with this number."""
    regions = [None if number is None else 3 * number + each for each in range(3)]
    return tuple(poison_element(poison, dtype, region) for region in regions)


def _words_of(values: Array) -> Array:
    return bits(components(values) if holds_complex(values) else values)


@functools.lru_cache(32)
def _repeated(word: int, size: int, count: int) -> bytes:
    return word.to_bytes(size, sys.byteorder) * count


def _equal(one: Array, other: Array) -> bool:
    """Whether two arrays have the same bytes. Large ones are compared in pieces, to save memory."""
    if one.size <= _PIECE:
        return one.tobytes() == other.tobytes()
    pieces = np.nditer([bits(one), bits(other)], ["external_loop", "buffered"], buffersize=_PIECE)
    return all(np.array_equal(pair[0], pair[1]) for pair in pieces)


def _dense_overhang(tensor: Tensor) -> int:
    """How far past the storage, in bytes, a kernel reaches if it mistakes the view for dense.

    The guard covers them, since the heap beyond it changes from run to run like a race.
    """
    if not tensor.view:
        return 0
    elements = tensor.view.offset + tensor.size - tensor.storage
    return min(DTYPES[tensor.dtype].size_of(max(elements, 0)), _MOST_OVERHANG)


def _allocate(size: int, memory: Memory, overhang: int, slack: int) -> tuple[Array, int]:
    """The accessible bytes, and where the storage starts among them."""
    if memory is Memory.GUARDED:
        total = size + overhang + 2 * GUARD
        block = np.empty(total + ALIGNMENT, np.uint8)
        skip = -ctypes.addressof(ctypes.c_char.from_buffer(block.data)) % ALIGNMENT
        return block[skip : skip + total], GUARD
    if memory is Memory.SPARSE:
        return _map(size + 2 * GUARD), GUARD
    page, usable = mmap.PAGESIZE, size + slack + GUARD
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

"""Tensor memory with guards on both sides, filled with a known byte wherever no data lies."""

import numpy as np

from opconform._case import Tensor
from opref._dtypes import DTYPES, Array, bits

# Wider than a usual tile, so that a stray store lands here rather than in the heap.
GUARD = 4096
ALIGNMENT = 64

# The first is NaN in every float type and the second is finite in all of them, so no expected
# value can equal both.
POISONS = (0xFF, 0x5A)


class Buffer:
    """One allocation: a guard, the tensor's storage, a guard.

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
        block = np.empty(size + 2 * GUARD + ALIGNMENT, np.uint8)
        skip = -block.ctypes.data % ALIGNMENT
        self.raw: Array = block[skip : skip + size + 2 * GUARD]
        self.start = GUARD
        self.storage: Array = self.raw[GUARD : GUARD + size].view(dtype)
        view = tensor.view if tensor.size else None
        self.offset = view.offset if view else 0
        strides = tuple(stride * dtype.itemsize for stride in view.strides) if view else None
        self.array: Array = np.ndarray(
            tensor.shape, dtype, self.raw, GUARD + self.offset * dtype.itemsize, strides
        )
        self.poison = POISONS[0]

    def reset(self, poison: int, values: Array | None = None) -> None:
        self.poison = poison
        self.raw.fill(poison)
        if values is not None:
            bits(self.array)[...] = bits(values)

    def take(self) -> tuple[Array, Array]:
        """Remove the view's contents. Returns them, and the bytes that changed outside the view.

        The positions count from the start of the storage, so those in the first guard are negative.
        """
        values = self.array.copy()
        bits(self.array)[...] = poison_bits(self.poison, self.array.itemsize)
        if self.raw.min() == self.poison == self.raw.max():
            return values, np.empty(0, np.int64)
        return values, np.flatnonzero(self.raw != self.poison) - self.start


def poison_bits(poison: int, itemsize: int) -> int:
    return int.from_bytes(bytes([poison]) * itemsize)

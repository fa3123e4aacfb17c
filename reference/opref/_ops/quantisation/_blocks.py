"""Blocks of elements that share a scale."""

from typing import Any

import numpy as np

from opref.declare import Refused, Shape

BLOCK_RULE = (
    "Along each axis a scale has one entry, one for each element, or one for each block of "
    "block_size elements, of which the last may be short. If block_size is 0, the blocks divide "
    "the axis evenly."
)


def count_of(length: int, block: int) -> int:
    return -(-length // block)


def block_lengths(name: str, entries: Shape, shape: Shape, block_size: int) -> Shape:
    """By `BLOCK_RULE`, for the input `name`, which has so many entries for a tensor of `shape`."""
    if len(entries) != len(shape):
        raise Refused(f"{name} is {entries}, but must have rank {len(shape)} to cover {shape}")
    lengths = []
    for count, length in zip(entries, shape, strict=True):
        if count == 1:
            lengths.append(max(length, 1))
        elif count == length:
            lengths.append(1)
        elif block_size and count == count_of(length, block_size):
            lengths.append(block_size)
        elif not block_size and 0 < count < length and length % count == 0:
            lengths.append(length // count)
        else:
            blocks = f"blocks of {block_size}" if block_size else "equal blocks"
            raise Refused(f"{name} is {entries}, but {length} elements are not {count} {blocks}")
    return tuple(lengths)


def spread(entries: Any, shape: Shape, block: Shape) -> Any:
    """Each block's entry at each of its elements, as far as broadcasting would not put it there."""
    for axis, (length, size) in enumerate(zip(shape, block, strict=True)):
        if entries.shape[axis] not in (1, length):
            entries = np.repeat(entries, size, axis)[(*[slice(None)] * axis, slice(length))]
    return entries


def covering(entries: Any, shape: Shape, block_size: int) -> Any:
    """`spread`, with the blocks that the two shapes imply."""
    return spread(entries, shape, block_lengths("a scale", entries.shape, shape, block_size))


def in_blocks(x: Any, axis: int, size: int) -> Any:
    """With that axis as two, the blocks and then their elements. Zeros fill the last block."""
    length = x.shape[axis]
    if spare := -length % size:
        x = np.pad(x, [(0, spare if i == axis else 0) for i in range(x.ndim)])
    return x.reshape(*x.shape[:axis], count_of(length, size), size, *x.shape[axis + 1 :])


def largest_sizes(x: Any, block: tuple[int | None, ...]) -> Any:
    """The greatest absolute value of each block. None stands for a whole axis."""
    sizes = np.abs(x)
    if block and not any(block):  # at once, since an empty tensor may have a huge axis
        return sizes.max(tuple(range(x.ndim)), keepdims=True, initial=0)
    for axis, size in reversed(list(enumerate(block))):
        if size is None or size > x.shape[axis] > 0:
            sizes = sizes.max(axis, keepdims=True, initial=0)
        elif size > 1:
            sizes = in_blocks(sizes, axis, size).max(axis + 1, initial=0)
    return sizes

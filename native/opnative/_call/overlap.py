"""Finds the tensors of a call that share memory in a way that the C ABI forbids."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from opnative.abi._address import address_of
from opnative.abi._info import Array

# Past this effort numpy answers "maybe", which costs an input a copy.
_MAX_WORK = 10_000


def reach(array: Array) -> tuple[int, int]:
    """The bytes that `array` spans, relative to its first element."""
    if not array.size:
        return 0, 0
    steps = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    return sum(min(step, 0) for step in steps), sum(max(step, 0) for step in steps) + array.itemsize


def overlaps_itself(array: Array) -> bool:
    """True for broadcast views and sliding windows; never for slices and transposes."""
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return array.size > 0
        span += stride * (size - 1)
    return False


def same_view(a: Array, b: Array) -> bool:
    return a is b or (
        (address_of(a), a.shape, a.strides, a.dtype) == (address_of(b), b.shape, b.strides, b.dtype)
    )


def overlapping(
    arrays: Sequence[Array], reaches: Sequence[tuple[int, int]], first_output: int
) -> Iterator[tuple[int, int]]:
    """The pairs of indices i < j that may share memory, where j is an output.

    A sweep over addresses, since an optimizer step can have thousands of tensors.
    """
    spans = []
    for i, (low, high) in enumerate(reaches):
        address = address_of(arrays[i])
        spans.append((address + low, address + high, i))
    spans.sort()
    for position, (_, end, i) in enumerate(spans, 1):
        while position < len(spans) and spans[position][0] < end:
            j = spans[position][2]
            position += 1
            a, b = arrays[i], arrays[j]
            if max(i, j) >= first_output and (a is b or np.may_share_memory(a, b, _MAX_WORK)):  # type: ignore[arg-type]
                yield min(i, j), max(i, j)

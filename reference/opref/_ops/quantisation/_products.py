"""The product of two matrices of codes, with its scales."""

import contextlib
from typing import Any

import numpy as np

from opref._families.marks import unspecified
from opref._families.steps import short_sums
from opref._ops._math import holds_floats
from opref._ops.quantisation._blocks import block_lengths, covering, in_blocks
from opref._ops.quantisation._codes import centred
from opref.declare import Array, Refused, Shape, Spec

EXACT_SUMS = "A sum of integer products is exact, and unspecified if int32 cannot hold it."

_SHORT_BITS = 13


def summed(a: Any, b: Any, errors: Array | None = None) -> Any:
    """The product of centred codes plus a variant's `errors`, by `EXACT_SUMS` for integers."""
    sums = a @ b if errors is None else a @ b + errors
    return sums if holds_floats(sums) else unspecified(sums, (sums < -(2**31)) | (sums >= 2**31))


def as_matrix(entries: Shape, axis: int) -> Shape:
    """The shape of a scale or a zero point. One of rank 1 runs along `axis`."""
    if len(entries) > 1:
        return entries
    count = entries[0] if entries else 1
    return (1, count) if axis else (count, 1)


def check_entries(
    a: Shape, b: Shape, block_size: int, rows: dict[str, Any], columns: dict[str, Any]
) -> None:
    """`rows` has the shapes of a's scale and zero point by name, and `columns` those of b's."""
    for shape, axis, given in ((a, 0, rows), (b, 1, columns)):
        for name, entries in given.items():
            if entries is not None:
                block_lengths(name, as_matrix(entries, axis), shape, block_size)
    (first, left), (second, right) = (next(iter(given.items())) for given in (rows, columns))
    counts = as_matrix(left or (), 0)[1], as_matrix(right or (), 1)[0]
    if counts[0] != counts[1] and 1 not in counts:
        raise Refused(f"{first} has {counts[0]} blocks in a sum, but {second} has {counts[1]}")


def shape_of(spec: Spec | None) -> Shape | None:
    return spec.shape if spec else None


def less_zero(codes: Any, zero: Any, axis: int, block_size: int) -> Any:
    """`centred`, for a matrix and a zero point in the shape that the call has it."""
    if zero is not None:
        zero = covering(zero.reshape(as_matrix(zero.shape, axis)), codes.shape, block_size)
    return centred(codes, zero)


def scaled_product(
    a: Any,
    b: Any,
    scale_a: Any,
    scale_b: Any,
    bias: Any,
    block_size: int,
    short: int | None = None,
    errors: Array | None = None,
) -> Any:
    """Of centred codes. An integer bias joins the sum, and a float one the result.

    With `short`, runs of so many float products are added in a short accumulator; 0 is all.
    `errors` are added to sums that have one block.
    """
    depth = a.shape[1]
    left, right = (
        None if scale is None else scale.reshape(as_matrix(scale.shape, axis))
        for axis, scale in enumerate((scale_a, scale_b))
    )
    blocks = {s.shape[axis] for s, axis in ((left, 1), (right, 0)) if s is not None} - {1}
    if blocks and holds_floats(a):  # a kernel may as well scale the elements, and add them all
        a = a if left is None else a * covering(left, a.shape, block_size)
        b = b if right is None else b * covering(right, b.shape, block_size)
        left, right, blocks = None, None, set()
    (length,) = block_lengths("a scale", (*blocks,), (depth,), block_size) if blocks else (0,)
    is_short = short is not None and holds_floats(a)
    length = short or 0 if is_short else length
    if length:
        a, b = in_blocks(a, 1, length).swapaxes(0, 1), in_blocks(b, 0, length)
    with short_sums(_SHORT_BITS) if is_short else contextlib.nullcontext():
        y = summed(a, b, None if length else errors)
    if bias is not None and not holds_floats(bias):
        y, bias = y + bias, None
    if left is not None:
        left = covering(left, (y.shape[-2], left.shape[1]), block_size)
        y = y * (left.T[:, :, None] if length else left)
    if right is not None:
        right = covering(right, (right.shape[0], y.shape[-1]), block_size)
        y = y * (right[:, None, :] if length else right)
    y = np.sum(y, 0) if length else y
    return y if bias is None else y + bias

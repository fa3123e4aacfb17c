"""Padding and cropping, in numpy's modes, for the operators that spell them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opref._ops.indexing._moving import first, listed, result_shape
from opref.declare import Array, Attr, Input, Refused, Shape, Spec

PADDINGS = Input("paddings", "How much is added before and after each axis.", const=True)
CONTIGUOUS = Attr(
    "paddings_contiguous",
    "bool",
    True,
    "paddings has a pair for each axis, as in numpy. If False, it has all the amounts "
    "before, then all those after, as in ONNX.",
)
RULES = (
    "paddings holds two values for each axis, which leave it no negative size.",
    "Unless the mode is constant, an axis that grows keeps an element of x.",
)


def amounts_of(paddings: Spec | Array, rank: int, contiguous: bool) -> list[tuple[int, int]]:
    """What is added before and after each axis."""
    values = listed(paddings, most_rank=2)
    if len(values) != 2 * rank:
        raise Refused(f"paddings must hold {2 * rank} values, two an axis, but holds {len(values)}")
    sides = (values[::2], values[1::2]) if contiguous else (values[:rank], values[rank:])
    return list(zip(*sides, strict=True))


def padded_shapes(
    x: Spec, paddings: Spec, _: Spec | None, *, mode: str, paddings_contiguous: bool
) -> list[Shape]:
    amounts = amounts_of(paddings, len(x.shape), paddings_contiguous)
    for axis, (size, (before, after)) in enumerate(zip(x.shape, amounts, strict=True)):
        kept = size + min(before, 0) + min(after, 0)
        if size + before + after < 0:
            raise Refused(f"paddings would leave axis {axis} {size + before + after} elements")
        if kept <= 0 < max(before, after) and mode != "constant":
            raise Refused(f"paddings leaves axis {axis} no element for the mode {mode} to repeat")
    return [result_shape(size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True))]


def _cropped(x: Array, amounts: Sequence[tuple[int, int]]) -> Array:
    kept = (slice(-min(a, 0), n + min(b, 0)) for n, (a, b) in zip(x.shape, amounts, strict=True))
    index: tuple[Any, ...] = (*kept, ...)
    return np.asarray(x[index])


def _grown(x: Array, amounts: Sequence[tuple[int, int]], fill: Array | None, mode: Any) -> Array:
    widths = [(max(before, 0), max(after, 0)) for before, after in amounts]
    if mode != "constant":
        return np.pad(x, widths, mode) if x.ndim else x
    shape = [n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)]
    y = np.full(shape, 0 if fill is None else first(fill), x.dtype)
    _cropped(y, [(-before, -after) for before, after in widths])[...] = x
    return y


def padded(
    crops_last: Sequence[str],
    x: Array,
    paddings: Array,
    fill: Array | None,
    *,
    mode: str,
    paddings_contiguous: bool,
) -> Array:
    amounts = amounts_of(paddings, x.ndim, paddings_contiguous)
    if mode in crops_last:
        return _cropped(_grown(x, amounts, fill, mode), amounts)
    return _grown(_cropped(x, amounts), amounts, fill, mode)

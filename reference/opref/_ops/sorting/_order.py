"""The order of elements, in which NaN is highest and -0 ties with +0."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opref._families.axes import resolve_axes
from opref._families.forms import along_axes
from opref.declare import Array, Attr, Axes, Call, Shape, Signature, Spec

AXIS = Attr("axis", "int", -1, "The axis that a slice lies along.", aliases=("dim",))
INDEX_DTYPE = Attr(
    "index_dtype", "dtype", "int64", "That of indices.", ("int64", "int32"), aliases=("y2_dtype",)
)
AXIS_FORMS = along_axes(lambda x, axes: {"shapes": x, "attrs": {"axis": axes[0]}}, several=False)


def index_signatures(dtypes: Sequence[str]) -> list[Signature]:
    """Of an operator that gives some elements of its input, and their positions."""
    return [
        Signature((dtype,), (dtype, index), {INDEX_DTYPE.name: index})
        for dtype in dtypes
        for index in INDEX_DTYPE.choices
    ]


def indexed_shapes(x: Spec, *, axis: int, **_: Any) -> list[Shape]:
    """Those of an element and a position for each element of x."""
    resolve_axes(axis, len(x.shape))
    return [x.shape, x.shape]


def slice_axes(call: Call) -> dict[str, Axes]:
    return {"x": resolve_axes(call.attrs["axis"], len(call.outputs[0].shape))}


def same(a: Array, b: Array) -> Array:
    return np.asarray((a == b) | ((a != a) & (b != b)))


def stable_order(x: Array, *, descending: bool) -> Array:
    """The positions that sort the last axis. Of a tie, the lower comes first."""
    if not descending:
        return np.argsort(x, -1, kind="stable")
    return np.asarray(x.shape[-1] - 1 - np.argsort(x[..., ::-1], -1, kind="stable")[..., ::-1])


def are_positions(indices: Array, length: int) -> Array:
    """For each row, as a column: whether its indices are distinct, and from 0 to below `length`."""
    rising = np.sort(indices, -1)
    inside = ((rising >= 0) & (rising < length)).all(-1, keepdims=True)
    return np.asarray(inside & (rising[..., 1:] != rising[..., :-1]).all(-1, keepdims=True))

"""The two halves of a norm by which gradients are clipped."""

from collections.abc import Iterator, Sequence
from math import nan
from typing import Any

import numpy as np

from opref._families.axes import AXES_RULE, axis_lists, resolve_axes
from opref._families.forms import along_axes
from opref._families.reduction import reduced_shape, reshaped
from opref._ops._math import holds_floats
from opref.bounds._precision import precision
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Axes,
    Call,
    Estimate,
    Example,
    Input,
    Output,
    Sample,
    Shape,
    Spec,
    Special,
    elementwise,
    operator,
    signatures,
    total,
)


def _axes(rank: int, *, axis: Sequence[int], noop_with_empty_axes: bool, **_: Any) -> Axes:
    return resolve_axes(axis, rank) if axis or noop_with_empty_axes else tuple(range(rank))


def _summed_shapes(x: Spec, **attrs: Any) -> list[Shape]:
    return [reduced_shape(x.shape, _axes(len(x.shape), **attrs), keep=attrs["keep_dims"])]


def _summed_axes(call: Call) -> dict[str, Axes]:
    assert call.inputs[0] is not None
    return {"x": _axes(len(call.inputs[0].shape), **call.attrs)}


def _summed_calls(shape: Shape) -> Iterator[Sample]:
    for i, axes in enumerate(axis_lists(len(shape))):
        yield Sample((shape,), {"axis": list(axes), "keep_dims": i % 2 == 1})
    for noop in (False, True):
        yield Sample((shape,), {"axis": [], "noop_with_empty_axes": noop})


@operator(
    Input("x"),
    outputs=(Output("y"),),
    signatures=signatures("T -> T", T=(*FLOATS, "int32")),
    shapes=_summed_shapes,
    arrange=_summed_calls,
    forms=along_axes(lambda x, axes: {"shapes": x, "attrs": {"axis": list(axes)}}, several=True),
    reduces=_summed_axes,
    attrs=(
        Attr("axis", "ints", None, "The axes to reduce. Negative ones count from the end."),
        Attr("keep_dims", "bool", False, "Keep the reduced axes, with length 1."),
        Attr(
            "noop_with_empty_axes",
            "bool",
            False,
            "An empty list of axes reduces nothing if true, and everything if false.",
        ),
    ),
    family="reduction",
    formula="y = sum(x * x) over axis",
    bound="That of reduce_sum, with one more rounding for the squares.",
    sums_apart=True,
    constraints=(AXES_RULE,),
    example=Example(([[1, 2, 3], [4, 5, 6]],), {"axis": [1]}),
)
def square_sum_v1(x: Array, *, call: Call, **attrs: Any) -> Estimate | Array:
    """Add up the squares along the given axes. Integers wrap. No elements give 0."""
    axes = _axes(x.ndim, **attrs)
    squares = np.asarray(x * x)
    summed = total(squares, axes, 1) if holds_floats(x) else np.sum(squares, axes, x.dtype)
    return reshaped(summed, call.outputs[0].shape)


@elementwise(
    Input("x", "The sum of squares.", domain=(-1, 9)),
    Input("greater_zeros", "The root is taken above this, which is usually 0.", domain=(0, 1)),
    Input("select_ones", "Stands in for x where the comparison meets a NaN.", domain=(0.5, 2)),
    Input("maximum_ones", "The least result: the norm to clip to.", domain=(-1, 1.5)),
    dtypes=("float32", "float16"),
    broadcast=True,
    family="arithmetic",
    formula=(
        "safe = x if x > greater_zeros, else select_ones\n"
        "norm = x if x <= greater_zeros, else sqrt(safe)\n"
        "y = max(norm, maximum_ones)"
    ),
    bound="6u relatively where a root may be the result, as for sqrt. Any other result is exact.",
    boundaries={"x": (0,)},
    specials=(Special((nan, 0, 4, 1), 2), Special((4, 4, 1, 0), 4), Special((4, 0, 1, nan), nan)),
    example=Example(([0, 0.25, 9], [0], [1], [1])),
)
def clip_by_norm_no_div_sum(x: Array, limit: Array, spare: Array, least: Array) -> Estimate:
    """Turn a sum of squares into the divisor of TensorFlow's clip_by_norm."""
    kept = x <= limit
    norm = np.where(kept, x, np.sqrt(np.where(x > limit, x, spare)))
    exact = kept | (norm * (1 + 8 * precision().u) < least)
    value = np.maximum(norm, least)
    return Estimate(value, np.where(exact, 0, 6 * np.abs(value)), underflow=0, signed_zero=False)

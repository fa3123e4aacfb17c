"""Reductions that select: the largest and smallest elements, their positions, all and any."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.axes import AXES_RULE, held_axis, resolve_axes, single_axes
from opref._families.forms import along_axes
from opref._families.general import Declarer
from opref._families.reduction import INDEX_DTYPES, NONEMPTY_RULE, lacks_elements, reduced_shape
from opref.bounds._sums import foldable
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
    Refused,
    Sample,
    Shape,
    Signature,
    Spec,
    operator,
    reduction,
)

_TABLE = [[1, 5, 5], [4, 2, 2]]


def _extreme(name: str) -> Declarer:
    return reduction(
        dtypes=(*FLOATS, "int8", "uint8", "int32", "int64"),
        needs_elements=True,
        formula=f"y = {name}(x) over axes",
        bound="The result is one of the elements, exactly. Of -0 and +0, either may win.",
        streams=True,
        example=Example((_TABLE, [1])),
    )


def extreme_of(choose: np.ufunc, x: Array, axes: Axes) -> Estimate | Array:
    if x.size == 0:
        return np.empty(0, x.dtype)
    value = np.asarray(choose.reduce(x, axes, keepdims=True))
    if x.dtype != np.float64 or value.all():
        return value
    opposite = (x == 0) & (np.signbit(x) != np.signbit(value))
    other_zero = np.any(foldable(opposite, axes), axes, keepdims=True)
    return Estimate(value, signed_zero=np.asarray(~other_zero))


@_extreme("max")
def reduce_max(x: Array, axes: Axes) -> Estimate | Array:
    """Take the largest element along the given axes. A NaN among them gives NaN."""
    return extreme_of(np.maximum, x, axes)


@_extreme("min")
def reduce_min(x: Array, axes: Axes) -> Estimate | Array:
    """Take the smallest element along the given axes. A NaN among them gives NaN."""
    return extreme_of(np.minimum, x, axes)


def _quantifier(name: str, *dtypes: str) -> Declarer:
    return reduction(
        dtypes=(*dtypes, "bool"),
        result="bool",
        noop_with_empty_axes=None,
        formula=f"y = {name}(x != 0) over axes",
        streams=True,
        example=Example(([[1, 1], [1, 0], [0, 0]], [1])),
    )


@_quantifier("all", *FLOATS)
def reduce_all(x: Array, axes: Axes) -> Array:
    """Tell whether every element along the given axes is nonzero.

    NaN is nonzero. No elements give true. An empty list of axes reduces everything.
    """
    return np.asarray(np.all(foldable(x != 0, axes), axes))


@_quantifier("any", "float32")
def reduce_any(x: Array, axes: Axes) -> Array:
    """Tell whether some element along the given axes is nonzero.

    NaN is nonzero. No elements give false. An empty list of axes reduces everything.
    """
    return np.asarray(np.any(foldable(x != 0, axes), axes))


def _position_shapes(x: Spec, dimension: Spec, *, dtype: str) -> list[Shape]:
    axes = held_axis(x, dimension)
    if dtype == "int32" and axes and x.shape[axes[0]] > 2**31:
        raise Refused(f"an axis of {x.shape[axes[0]]} elements needs the dtype int64")
    return [reduced_shape(x.shape, axes, keep=False, needs_elements=True)]


def _searches(shape: Shape) -> Iterator[Sample]:
    for axis in single_axes(len(shape)):
        if not lacks_elements(shape, resolve_axes(axis, len(shape))):
            yield Sample((shape, ()), values={"dimension": axis})


def _position(name: str) -> Declarer:
    return operator(
        Input("x"),
        Input("dimension", "The axis to search. A negative one counts from the end.", const=True),
        outputs=(Output("y"),),
        signatures=[
            Signature((dtype, index), (result,), {"dtype": result})
            for dtype in (*FLOATS, "int32", "int64")
            for index in INDEX_DTYPES
            for result in INDEX_DTYPES
        ],
        shapes=_position_shapes,
        arrange=_searches,
        forms=along_axes(
            lambda x, axes: {"shapes": f"{x}, ()", "values": {"dimension": axes[0]}},
            several=False,
            needs_elements=True,
        ),
        family="reduction",
        attrs=(Attr("dtype", "dtype", "int32", "The dtype of y.", INDEX_DTYPES, ("int64",)),),
        formula=f"y = the lowest i with x[i] = {name}(x) along dimension",
        constraints=(
            "dimension holds one element, and dtype can hold every index along it.",
            AXES_RULE,
            NONEMPTY_RULE,
        ),
        reduces=lambda call: {"x": held_axis(*call.inputs)},
        streams=True,
        example=Example((_TABLE, 1)),
    )


def _find(search: Any, x: Array, call: Call) -> Array:
    (y,) = call.outputs
    if x.size == 0:
        return np.empty(y.shape, y.dtype)
    return np.asarray(search(x, *held_axis(*call.inputs)), y.dtype)


@_position("max")
def arg_max_v2(x: Array, _: Array, *, dtype: str, call: Call) -> Array:
    """Find the position of the largest element along one axis.

    The lowest index wins a tie, and -0 ties with +0. NaN beats every number; the first NaN wins.
    """
    return _find(np.argmax, x, call)


@_position("min")
def arg_min(x: Array, _: Array, *, dtype: str, call: Call) -> Array:
    """Find the position of the smallest element along one axis.

    The lowest index wins a tie, and -0 ties with +0. NaN beats every number; the first NaN wins.
    """
    return _find(np.argmin, x, call)

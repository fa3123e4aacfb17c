"""Operators that write or accumulate updates at the places that indices name."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opref._families.general import Declarer
from opref._families.naming import named
from opref._operator import Operator
from opref._ops.indexing import _positions as positions
from opref._ops.indexing._combining import REDUCTIONS, scattered
from opref._ops.indexing._moving import (
    NEGATIVE_INDICES,
    listed,
    moving,
    result_shape,
    with_axis,
)
from opref._ops.indexing._scattering import (
    IN_PLACE,
    STRAY,
    SUMS,
    check_updates,
    scattering,
)
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Form,
    Indices,
    Input,
    Refused,
    Sample,
    Shape,
    Spec,
)
from opref.spec import MAX_RANK

_NUMBERS = (*FLOATS, "int32", "int64")
_REDUCTION = Attr(
    "reduction", "str", "none", "How updates combine with what is there.", choices=REDUCTIONS
)
_BOUND = (
    "Without a reduction, each element is exactly one of the updates that reach it, whichever. "
    "The maximum and the minimum are exact, and a product has the bound of reduce_prod. "
    "A mean has that of reduce_mean, but its sum may overflow. For integers it is rounded down, "
    f"and unspecified if the sum or the count does not fit the dtype. {SUMS}"
)
_COMBINED = "f is the reduction, or without one the second value"


def _check_reduction(data: Spec, reduction: str) -> None:
    if reduction == "mean" and data.dtype == "bool":
        raise Refused("the reduction mean takes no bools")


def _elements_shapes(
    data: Spec, indices: Spec, updates: Spec, *, axis: int, reduction: str, **_: Any
) -> list[Shape]:
    _check_reduction(data, reduction)
    positions.check_elementwise(data.shape, indices.shape, "axis", axis)
    sizes = zip(indices.shape, updates.shape, strict=False)
    if len(updates.shape) != len(indices.shape) or any(k > n for k, n in sizes):
        raise Refused(f"updates is {updates.shape}, but the indices need {indices.shape}")
    return [data.shape]


def _elements_calls(shape: Shape) -> Iterator[Sample]:
    for turn, (axis, indices, negatives) in enumerate(positions.elementwise_shapes(shape)):
        attrs = {"axis": axis, "reduction": REDUCTIONS[turn % len(REDUCTIONS)]}
        yield Sample((shape, indices, indices), attrs | {"negative_index_support": negatives})


def _covered(updates: Array, indices: Array) -> Array:
    return updates[tuple(map(slice, indices.shape))]


def _along_axis(target: str, **keywords: Any) -> Declarer:
    return scattering(
        Input(target),
        Input("indices", "Positions along axis.", holds=Indices("V")),
        Input("updates", "One value for each index."),
        dtypes="T I T -> T",
        shapes=_elements_shapes,
        formula=(
            f"y = {target}\n"
            "for each i and j, if axis == 1:\n"
            "k = indices[i, j], y[i, k] = f(y[i, k], updates[i, j])\n" + _COMBINED
        ),
        bound=_BOUND,
        constraints=(
            f"indices has the rank of {target}, and is no longer than {target} along any axis "
            "but axis.",
            "updates is no shorter than indices along any axis. What lies beyond them is not read.",
        ),
        prepare=positions.drawing_indices(
            1, lambda call, given: given[0].shape[call.attrs["axis"]]
        ),
        joint=True,
        example=Example(([1, 2, 3], [2, 0, 2], [10, 20, 30]), {"reduction": "add"}),
        **keywords,
    )


@_along_axis(
    "data",
    taken=(*_NUMBERS, "int8", "uint8", "bool"),
    also=("int16",),
    arrange=_elements_calls,
    forms=(
        Form("M V, M K, M K", "V >= 1", name="last", attrs={"axis": -1, "reduction": "none"}),
        Form("V N, K N, K N", "V >= 1", name="add", attrs={"axis": 0, "reduction": "add"}),
    ),
    attrs=(
        Attr("axis", "int", 0, "The axis that is indexed; -1 is the last."),
        _REDUCTION,
        NEGATIVE_INDICES,
    ),
)
def scatter_elements(
    data: Array,
    indices: Array,
    updates: Array,
    *,
    axis: int,
    reduction: str,
    negative_index_support: bool,
    call: Call,
    narrow: bool = False,
) -> Estimate:
    """Copy data, and bring each update to the place that its index names along an axis.

    A NaN makes a maximum or a minimum NaN. For bools, add and max are OR, and mul and min are AND.
    A mean counts the element of data too. Where the reference must choose among updates, it takes
    the last.
    """
    at = positions.elementwise_positions(data.shape, indices, axis, negative_index_support)
    return scattered(data, at, _covered(updates, indices), reduction, call, narrow=narrow)


def _in_place_calls(shape: Shape) -> Iterator[Sample]:
    for turn, (axis, indices, longer) in enumerate(positions.elementwise_shapes(shape)):
        attrs = {"axis": axis, "reduction": REDUCTIONS[turn % len(REDUCTIONS)]}
        updates = with_axis(indices, -1, indices[-1] + longer)
        yield Sample((shape, indices, updates), attrs | {"include_self": turn % 4 != 1})


@_along_axis(
    "var",
    output=IN_PLACE,
    taken=(*_NUMBERS, "int8", "uint8", "int16", "bool"),
    arrange=_in_place_calls,
    forms=(
        Form("M V, M K, M K", "V >= 1", name="last", attrs={"axis": -1, "reduction": "add"}),
        Form("V N, K N, K N", "V >= 1", name="first", attrs={"axis": 0, "reduction": "none"}),
    ),
    attrs=(
        Attr("axis", "int", 0, "The axis that is indexed; -1 is the last."),
        _REDUCTION,
        Attr("include_self", "bool", True, "A reduction counts the element of var too."),
    ),
)
def scatter_elements_v2(
    var: Array,
    indices: Array,
    updates: Array,
    *,
    axis: int,
    reduction: str,
    include_self: bool,
    call: Call,
    narrow: bool = False,
) -> Estimate:
    """Do as scatter_elements does, in place.

    Without include_self, an element that updates reach is the reduction of those alone.
    """
    at = positions.elementwise_positions(var.shape, indices, axis, negatives=False)
    terms = _covered(updates, indices)
    return scattered(var, at, terms, reduction, call, narrow=narrow, with_data=include_self)


def _update_shapes(
    var: Spec, indices: Spec, updates: Spec, *, reduction: str, **_: Any
) -> list[Shape]:
    _check_reduction(var, reduction)
    check_updates("updates", updates, positions.nd_shape(var.shape, indices.shape))
    return [var.shape]


def _nd_calls(shape: Shape) -> Iterator[tuple[Shape, Shape, bool]]:
    for indices, negatives in positions.nd_shapes(shape):
        if len(indices) - 1 + len(shape) - indices[-1] <= MAX_RANK:
            yield indices, positions.nd_shape(shape, indices), negatives


def _update_calls(shape: Shape) -> Iterator[Sample]:
    for turn, (indices, updates, negatives) in enumerate(_nd_calls(shape)):
        attrs = {"reduction": REDUCTIONS[turn % len(REDUCTIONS)]}
        yield Sample((shape, indices, updates), {**attrs, "negative_index_support": negatives})


@scattering(
    Input("var"),
    Input("indices", "Coordinates in var, along the last axis.", holds=Indices("V")),
    Input("updates", "An element or a slice for each list of coordinates."),
    dtypes="T I T -> T",
    taken=(*_NUMBERS, "int8", "uint8", "bool"),
    shapes=_update_shapes,
    arrange=_update_calls,
    forms=(
        Form("V N, K 1, K N", "V >= 1", name="rows", attrs={"reduction": "none"}),
        Form("V U+V, K 2, K", "V >= 1", name="add", attrs={"reduction": "add"}),
    ),
    attrs=(_REDUCTION, NEGATIVE_INDICES),
    formula=(
        "y = var\n"
        "for each j:\n"
        "k = (indices[j, 0], indices[j, 1], ...), y[k] = f(y[k], updates[j])\n" + _COMBINED
    ),
    bound=_BOUND,
    constraints=(
        "var has an axis for each of one or more coordinates.",
        "updates has the other axes of indices, then the axes of var that are not indexed.",
    ),
    prepare=positions.drawing_indices(1, lambda _, given: given[0].shape[: given[1].shape[-1]]),
    joint=True,
    ignored=("use_locking",),
    example=Example(([[1, 2], [3, 4], [5, 6]], [[2], [0]], [[50, 60], [10, 20]])),
)
def scatter_nd_update(
    var: Array,
    indices: Array,
    updates: Array,
    *,
    reduction: str,
    negative_index_support: bool,
    call: Call,
    narrow: bool = False,
) -> Estimate:
    """Copy var, and bring updates to the elements or slices that lists of coordinates name.

    This is ScatterND in ONNX, with the reductions of scatter_elements. Where two slices are written
    to one place, each element may come from either.
    """
    at = positions.nd_positions(var.shape, indices, negative_index_support)
    return scattered(var, at, updates, reduction, call, narrow=narrow)


def _reducing_calls(shape: Shape) -> Iterator[Sample]:
    return (Sample((shape, indices, updates)) for indices, updates, _ in _nd_calls(shape))


def _nd_reducing(name: str, reduction: str, summary: str, taken: tuple[str, ...]) -> Operator:
    adds = reduction == "add"
    combined = "y[k] + updates[j]" if adds else f"{reduction}(y[k], updates[j])"
    note = "For bools it is OR." if adds else "A NaN wins, and a zero may have either sign."

    @(scattering if adds else moving)(
        Input("var"),
        Input("indices", "Coordinates in var, along the last axis.", holds=Indices("V")),
        Input("updates", "An element or a slice for each list of coordinates."),
        output=IN_PLACE,
        dtypes="T I T -> T",
        taken=taken,
        shapes=partial(_update_shapes, reduction=reduction),
        arrange=_reducing_calls,
        forms=(
            Form("V N, K 1, K N", "V >= 1", name="rows"),
            Form("V U+V, K 2, K", "V >= 1", name="elements"),
        ),
        formula=(
            f"y = var\nfor each j:\nk = (indices[j, 0], indices[j, 1], ...), y[k] = {combined}"
        ),
        bound=SUMS if adds else f"Exact. {STRAY}",
        constraints=(
            "var has an axis for each of one or more coordinates.",
            "updates has the other axes of indices, then the axes of var that are not indexed.",
        ),
        prepare=positions.drawing_indices(1, lambda _, given: given[0].shape[: given[1].shape[-1]]),
        ignored=("use_locking",),
        example=Example(([1, 25, 3], [[1], [0], [1]], [10, 20, 30])),
    )
    @named(name, f"{summary}\n\nThis is scatter_nd_update with a reduction, in place. {note}")
    def reducing(
        var: Array, indices: Array, updates: Array, *, call: Call, narrow: bool = False
    ) -> Estimate:
        at = positions.nd_positions(var.shape, indices, negatives=False)
        return scattered(var, at, updates, reduction, call, narrow=narrow)

    return reducing


_ORDERED = (*_NUMBERS, "int8", "int16", "uint32", "uint64", "bool")
scatter_nd_add = _nd_reducing(
    "scatter_nd_add", "add", "Add updates at lists of coordinates.", (*_NUMBERS, "bool")
)
scatter_nd_max = _nd_reducing(
    "scatter_nd_max", "max", "Keep the largest value that reaches each place.", _ORDERED
)
scatter_nd_min = _nd_reducing(
    "scatter_nd_min", "min", "Keep the least value that reaches each place.", _ORDERED
)


def _sum_shapes(indices: Spec, x: Spec, shape: Spec) -> list[Shape]:
    wanted = result_shape(listed(shape))
    check_updates("x", x, positions.nd_shape(wanted, indices.shape))
    return [wanted]


def _sum_calls(shape: Shape) -> Iterator[Sample]:
    for indices, updates, _ in _nd_calls(shape):
        yield Sample((indices, updates, (len(shape),)), values={"shape": shape})


@scattering(
    Input("indices", "Coordinates in y, along the last axis."),
    Input("x", "An element or a slice for each list of coordinates."),
    Input("shape", "The shape of y.", const=True),
    dtypes="I T J -> T",
    taken=_NUMBERS,
    shapes=_sum_shapes,
    arrange=_sum_calls,
    forms=(
        Form("K 1, K 5, 2", name="rows", values={"shape": [67, 5]}),
        Form("M K 2, M K, 2", name="elements", values={"shape": [3, 7]}),
    ),
    formula="y[k] = sum(x[j]) over every j with indices[j] == k",
    bound=SUMS,
    constraints=(
        "y has an axis for each of one or more coordinates.",
        "x has the other axes of indices, then the axes of y that are not indexed.",
    ),
    prepare=positions.drawing_indices(0, lambda _, given: given[2].ravel()[: given[0].shape[-1]]),
    example=Example(([[2], [0], [2]], [10, 20, 30], [4])),
)
def scatter_nd(
    indices: Array, x: Array, shape: Array, *, call: Call, narrow: bool = False
) -> Estimate:
    """Add elements or slices into a tensor of zeros, at lists of coordinates.

    This is the operator of CANN and TensorFlow. For that of ONNX, see scatter_nd_update.
    """
    zeros = np.zeros(listed(shape), x.dtype)
    at = positions.nd_positions(zeros.shape, indices, negatives=False)
    return scattered(zeros, at, x, "add", call, narrow=narrow)

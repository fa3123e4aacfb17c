"""Operators that write or accumulate updates at the places that indices name."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opref._families.general import Declarer
from opref._ops._axes import axis_of
from opref._ops.indexing import _positions as positions
from opref._ops.indexing._combining import REDUCTIONS, scattered
from opref._ops.indexing._moving import (
    NEGATIVE_INDICES,
    listed,
    moving,
    result_shape,
    with_axis,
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
    Variant,
)
from opref.spec import MAX_RANK

_NUMBERS = (*FLOATS, "int32", "int64")
_REDUCTION = Attr(
    "reduction", "str", "none", "How updates combine with what is there.", choices=REDUCTIONS
)
_SUMS = (
    "A sum may add in any order, and has the bound of reduce_sum on its own terms. Integers wrap. "
    "With an index out of range the whole result is unspecified, but nothing may be written "
    "outside it."
)
_BOUND = (
    "Without a reduction, each element is exactly one of the updates that reach it, whichever. "
    "The maximum and the minimum are exact, and a product has the bound of reduce_prod. "
    "A mean has that of reduce_mean, but its sum may overflow. For integers it is rounded down, "
    f"and unspecified if the sum or the count does not fit the dtype. {_SUMS}"
)
_COMBINED = "f is the reduction, or without one the second value"


def _scatter(*inputs: Input, **fields: Any) -> Declarer:
    """The function takes the keyword `narrow`, which makes its variant."""

    def declare(function: Callable[..., Any]) -> Any:
        doc = (
            "A 16-bit sum or product is rounded to its dtype after each update, as by an atomic "
            "operation on the result itself."
        )
        variant = Variant("narrow_steps", doc, partial(function, narrow=True))
        return moving(*inputs, variants=(variant,), **fields)(function)

    return declare


def _check_updates(name: str, updates: Spec, shape: Shape) -> None:
    if updates.shape != shape:
        raise Refused(f"{name} is {updates.shape}, but the indices need {shape}")


def _check_reduction(data: Spec, reduction: str) -> None:
    if reduction == "mean" and data.dtype == "bool":
        raise Refused("the reduction mean takes no bools")


def _elements_shapes(
    data: Spec, indices: Spec, updates: Spec, *, axis: int, reduction: str, **_: Any
) -> list[Shape]:
    _check_reduction(data, reduction)
    positions.check_elementwise(data.shape, indices.shape, "axis", axis)
    _check_updates("updates", updates, indices.shape)
    return [data.shape]


def _elements_calls(shape: Shape) -> Iterator[Sample]:
    for turn, (axis, indices, negatives) in enumerate(positions.elementwise_shapes(shape)):
        attrs = {"axis": axis, "reduction": REDUCTIONS[turn % len(REDUCTIONS)]}
        yield Sample((shape, indices, indices), attrs | {"negative_index_support": negatives})


@_scatter(
    Input("data"),
    Input("indices", "Positions along axis.", holds=Indices("V")),
    Input("updates", "One value for each index."),
    dtypes="T I T -> T",
    taken=(*_NUMBERS, "int8", "uint8", "bool"),
    shapes=_elements_shapes,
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
    formula=(
        "y = data\n"
        "for each i and j, if axis == 1:\n"
        "k = indices[i, j], y[i, k] = f(y[i, k], updates[i, j])\n" + _COMBINED
    ),
    bound=_BOUND,
    constraints=(
        "indices has the rank of data, and is no longer than data along any axis but axis.",
        "updates has the shape of indices.",
    ),
    prepare=positions.drawing_indices(1, lambda call, given: given[0].shape[call.attrs["axis"]]),
    joint=True,
    example=Example(([1, 2, 3], [2, 0, 2], [10, 20, 30]), {"reduction": "add"}),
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
    return scattered(data, at, updates, reduction, call, narrow=narrow)


def _update_shapes(
    var: Spec, indices: Spec, updates: Spec, *, reduction: str, **_: Any
) -> list[Shape]:
    _check_reduction(var, reduction)
    _check_updates("updates", updates, positions.nd_shape(var.shape, indices.shape))
    return [var.shape]


def _nd_calls(shape: Shape) -> Iterator[tuple[Shape, Shape, bool]]:
    for indices, negatives in positions.nd_shapes(shape):
        if len(indices) - 1 + len(shape) - indices[-1] <= MAX_RANK:
            yield indices, positions.nd_shape(shape, indices), negatives


def _update_calls(shape: Shape) -> Iterator[Sample]:
    for turn, (indices, updates, negatives) in enumerate(_nd_calls(shape)):
        attrs = {"reduction": REDUCTIONS[turn % len(REDUCTIONS)]}
        yield Sample((shape, indices, updates), {**attrs, "negative_index_support": negatives})


@_scatter(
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


def _sum_shapes(indices: Spec, x: Spec, shape: Spec) -> list[Shape]:
    wanted = result_shape(listed(shape))
    _check_updates("x", x, positions.nd_shape(wanted, indices.shape))
    return [wanted]


def _sum_calls(shape: Shape) -> Iterator[Sample]:
    for indices, updates, _ in _nd_calls(shape):
        yield Sample((indices, updates, (len(shape),)), values={"shape": shape})


@_scatter(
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
    bound=_SUMS,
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


def _index_add_shapes(x: Spec, index: Spec, source: Spec, *, dim: int, **_: float) -> list[Shape]:
    axis = axis_of("dim", dim, len(x.shape))
    if len(index.shape) != 1:
        raise Refused(f"index must be a vector, but is {index.shape}")
    _check_updates("source", source, with_axis(x.shape, axis, index.size))
    positions.check_reachable(x.shape, [axis], index.shape)
    return [x.shape]


def _index_add_calls(shape: Shape) -> Iterator[Sample]:
    for axis, n in enumerate(shape):
        for dim, count in ((axis, n), (axis - len(shape), min(n, 3))):
            yield Sample((shape, (count,), with_axis(shape, axis, count)), {"dim": dim})


@_scatter(
    Input("x"),
    Input("index", "A position along dim for each slice of source.", holds=Indices("V")),
    Input("source", "The slices to add."),
    dtypes="T I T -> T",
    taken=FLOATS,
    shapes=_index_add_shapes,
    arrange=_index_add_calls,
    forms=(
        Form("V N, K, K N", "V >= 1", name="rows", attrs={"dim": 0}),
        Form("M V, K, M K", "V >= 1", name="columns", attrs={"dim": -1}),
    ),
    attrs=(
        Attr("dim", "int", 0, "The axis that is indexed; -1 is the last."),
        Attr("alpha", "float", 1.0, "Multiplies source.", samples=(0.7, -2.0)),
    ),
    formula="y[k] = x[k] + sum(alpha * source[j]) over every j with index[j] == k, along dim",
    bound=(
        "The bound of reduce_sum on the terms of each element, in any order. Unless alpha is 1, "
        "a term has two more roundings: of alpha, and of the product. With an index out of range "
        "the whole result is unspecified, but nothing may be written outside it."
    ),
    constraints=("source has the shape of x, but for one slice along dim for each index.",),
    prepare=positions.drawing_indices(1, lambda call, given: given[0].shape[call.attrs["dim"]]),
    example=Example(([[1, 2], [3, 4]], [1, 1], [[10, 20], [30, 40]])),
)
def index_add(
    x: Array,
    index: Array,
    source: Array,
    *,
    dim: int,
    alpha: float,
    call: Call,
    narrow: bool = False,
) -> Estimate:
    """Copy x, and add each slice of source to the slice that its index names."""
    spread = np.broadcast_to(index.reshape(with_axis((1,) * x.ndim, dim, -1)), source.shape)
    at = positions.elementwise_positions(x.shape, spread, dim, negatives=False)
    roundings = 0 if alpha == 1 else 2
    return scattered(x, at, alpha * source, "add", call, roundings=roundings, narrow=narrow)

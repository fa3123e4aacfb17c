"""Operators that write or add whole slices along any one axis."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._ops._axes import axis_of
from opref._ops.indexing import _positions as positions
from opref._ops.indexing._combining import scattered
from opref._ops.indexing._moving import EXACT, MOVED, first, moving, with_axis
from opref._ops.indexing._scattering import (
    ANY_WINS,
    IN_PLACE,
    STRAY,
    SUMS,
    check_updates,
    check_vector,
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
    elementwise,
)
from opref.dtypes import FLOAT8S


def _index_add_shapes(x: Spec, index: Spec, source: Spec, *, dim: int, **_: float) -> list[Shape]:
    axis = axis_of("dim", dim, len(x.shape))
    if len(index.shape) != 1:
        raise Refused(f"index must be a vector, but is {index.shape}")
    check_updates("source", source, with_axis(x.shape, axis, index.size))
    positions.check_reachable(x.shape, [axis], index.shape)
    return [x.shape]


def _index_add_calls(shape: Shape) -> Iterator[Sample]:
    for axis, n in enumerate(shape):
        for dim, count in ((axis, n), (axis - len(shape), min(n, 3))):
            yield Sample((shape, (count,), with_axis(shape, axis, count)), {"dim": dim})


@scattering(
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
    at = positions.slice_positions(x.shape, index, dim)
    roundings = 0 if alpha == 1 else 2
    return scattered(x, at, alpha * source, "add", call, roundings=roundings, narrow=narrow)


def _in_place_shapes(x: Spec, index: Spec, source: Spec, _: Any, *, axis: int) -> list[Shape]:
    return _index_add_shapes(x, index, source, dim=axis_of("axis", axis, len(x.shape)))


def _in_place_calls(shape: Shape) -> Iterator[Sample]:
    for turn, call in enumerate(_index_add_calls(shape)):
        yield Sample((*call.shapes, None if turn % 2 else (1,)), {"axis": call.attrs["dim"]})


@scattering(
    Input("var"),
    Input("indices", "A position along axis for each slice of updates.", holds=Indices("V")),
    Input("updates", "The slices to add."),
    Input("alpha", "Multiplies updates. Left out, it is 1.", optional=True, scalar=True),
    output=IN_PLACE,
    dtypes="T I T T -> T",
    taken=(*FLOATS, "int8", "uint8", "int16", "int32", "int64", "bool"),
    shapes=_in_place_shapes,
    arrange=_in_place_calls,
    forms=(
        Form("V N, K, K N, 1", "V >= 1", name="rows", attrs={"axis": 0}),
        Form("M V, K, M K, None", "V >= 1", name="columns", attrs={"axis": -1}),
    ),
    attrs=(Attr("axis", "int", None, "The axis that is indexed; -1 is the last.", samples=(0,)),),
    formula="y[k] = var[k] + sum(alpha * updates[j]) over every j with indices[j] == k, along axis",
    bound=f"{SUMS} Unless alpha is 1, a term has one more rounding.",
    constraints=("updates has the shape of var, but for one slice along axis for each index.",),
    prepare=positions.drawing_indices(1, lambda call, given: given[0].shape[call.attrs["axis"]]),
    example=Example(([[1, 2], [3, 4]], [1, 1], [[10, 20], [30, 40]], 2), {"axis": 0}),
)
def inplace_index_add(
    var: Array,
    indices: Array,
    updates: Array,
    alpha: Array | None,
    *,
    axis: int,
    call: Call,
    narrow: bool = False,
) -> Estimate:
    """Do as index_add does, in place, with the factor as a tensor.

    For bools, the product is AND and the sum is OR.
    """
    at = positions.slice_positions(var.shape, indices, axis)
    if alpha is None or first(alpha) == 1:
        return scattered(var, at, updates, "add", call, narrow=narrow)
    return scattered(var, at, first(alpha) * updates, "add", call, roundings=1, narrow=narrow)


def _fill_shapes(x: Spec, indices: Spec, _: Spec, *, dim: int) -> list[Shape]:
    if indices.shape:
        check_vector("indices", indices)
    positions.check_reachable(x.shape, [axis_of("dim", dim, len(x.shape))], indices.shape)
    return [x.shape]


def _fill_calls(shape: Shape) -> Iterator[Sample]:
    for call in _index_add_calls(shape):
        yield Sample((*call.shapes[:2], (1,)), call.attrs)


@moving(
    Input("x"),
    Input("indices", "Positions along dim; -1 is the last.", holds=Indices("V")),
    Input("value", "What those slices get.", scalar=True),
    dtypes="T I T -> T",
    taken=(*MOVED, "int16"),
    shapes=_fill_shapes,
    arrange=_fill_calls,
    forms=(
        Form("V N, K, 1", "V >= 1", name="rows", attrs={"dim": 0}),
        Form("M V, K, 1", "V >= 1", name="columns", attrs={"dim": -1}),
    ),
    attrs=(Attr("dim", "int", None, "The axis that is indexed; -1 is the last.", samples=(0,)),),
    formula="y = x\ny[indices[j]] = value for each j, along dim",
    bound=f"Exact. {STRAY}",
    constraints=("indices is a vector or a scalar.",),
    prepare=positions.drawing_indices(
        1, lambda call, given: given[0].shape[call.attrs["dim"]], negatives=True
    ),
    example=Example(([[1, 2, 3], [4, 5, 6]], [0, -1], 9), {"dim": 1}),
)
def index_fill(x: Array, indices: Array, value: Array, *, dim: int) -> Estimate:
    """Replace the slices that indices name with one value."""
    at = positions.slice_positions(x.shape[dim:][:1], indices, 0, negatives=True)
    marked = np.isin(np.arange(x.shape[dim]), at.flat).reshape(with_axis((1,) * x.ndim, dim, -1))
    return Estimate(np.where(marked, first(value), x), unspecified=bool(at.outside.any()))


@elementwise(
    "x",
    Input("assist1", "Positive where x is kept.", domain=(-1, 1)),
    Input("assist2", "What the other places get."),
    dtypes=(*FLOATS, "int32", "int64", "bool"),
    family="indexing",
    formula="y = x if assist1 > 0, else assist2",
    bound=EXACT,
    boundaries={"assist1": (0,)},
    ignored=("dim",),
    example=Example(([1, 2, 3], [0, 1, 1], [9, 0, 0])),
)
def index_fill_d(x: Array, assist1: Array, assist2: Array) -> Array:
    """Do as index_fill does, given its indices and its value spread out as whole tensors."""
    return np.where(assist1 > 0, x, assist2)


def _runs_shapes(var: Spec, indices: Spec, updates: Spec, *, axis: int, **_: str) -> list[Shape]:
    along = axis_of("axis", axis, len(var.shape))
    if along == 0:
        raise Refused(f"axis is {axis}, which is the axis of the batch")
    if not indices.shape or indices.shape[1:] not in ((), (2,)):
        raise Refused(f"indices is {indices.shape}, but must be a vector or a list of pairs")
    length = updates.shape[along] if len(updates.shape) == len(var.shape) else 1
    wanted = indices.shape[0], *with_axis(var.shape, along, length)[1:]
    check_updates("updates", updates, wanted)
    if length > var.shape[along] or (len(indices.shape) == 1 and indices.size > var.shape[0]):
        raise Refused(f"updates is {updates.shape}, which does not fit into var {var.shape}")
    positions.check_reachable(var.shape, [0], indices.shape)
    return [var.shape]


def _runs_calls(shape: Shape) -> Iterator[Sample]:
    for axis in range(1, len(shape)):
        run = with_axis(shape, axis, -(-shape[axis] // 3))
        yield Sample((shape, shape[:1], run), {"axis": axis - len(shape)})
        if count := min(shape[0], 3):
            yield Sample((shape, (count, 2), (count, *run[1:])), {"axis": axis})


def _run_starts(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    var, indices, updates = inputs
    count, axis = len(indices), call.attrs["axis"]
    starts = rng.integers(0, var.shape[axis] - updates.shape[axis] + 1, count)
    if indices.ndim == 2:
        samples = len(var) if var.size else min(len(var), count)  # an empty batch may be immense
        starts = np.column_stack([np.resize(rng.permutation(samples), count), starts])
    return [var, starts, updates]


@moving(
    Input("var", "A cache, whose first axis is the batch."),
    Input("indices", "Where each run starts, or its sample and its start.", distinct=True),
    Input("updates", "A run along axis for each index."),
    output=IN_PLACE,
    dtypes="T I T -> T",
    also=(
        *FLOAT8S,
        "hifloat8",
    ),
    shapes=_runs_shapes,
    arrange=_runs_calls,
    forms=(
        Form("B L+U D, B, B L D", name="tokens", attrs={"axis": -2}),
        Form("B L+U, K 2, K L", "B >= 1", name="pairs", attrs={"axis": -1}),
    ),
    attrs=(
        Attr("reduce", "str", "update", "Both mean to overwrite.", choices=("update", "none")),
        Attr("axis", "int", None, "The axis of the runs, which is not the first.", samples=(-1,)),
    ),
    formula=(
        "n = indices[i, 0], s = indices[i, 1], or for one axis of indices n = i, s = indices[i]\n"
        "y = var\n"
        "y[n, s + j] = updates[i, j] for each i and j, if axis == 1"
    ),
    bound=f"{ANY_WINS} {STRAY}",
    constraints=(
        "indices is a vector that is no longer than the batch, or a list of pairs.",
        "updates has a sample for each index, and is no longer than var along axis.",
    ),
    prepare=_run_starts,
    joint=True,
    example=Example(([[0, 0, 0], [0, 0, 0]], [1, 0], [[1, 2], [3, 4]]), {"axis": 1}),
)
def scatter(
    var: Array, indices: Array, updates: Array, *, axis: int, call: Call, **_: str
) -> Estimate:
    """Write a run of slices into each sample of a cache.

    This is CANN's operator. For that of PyTorch, see scatter_elements. A negative axis counts from
    the end.
    """
    samples, starts = indices.T if indices.ndim == 2 else (np.arange(len(indices)), indices)
    steps = starts.astype(np.int64)[:, None] + np.arange(updates.shape[axis])
    axes = [0, axis % var.ndim]
    at = positions.marked_positions(var.shape, axes, [samples[:, None], steps])
    at = at._replace(outside=at.outside | (indices < 0).any())
    return scattered(var, at, np.moveaxis(updates, axis, 1), "none", call)

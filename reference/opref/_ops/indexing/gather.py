"""Operators that pick elements by their coordinates, or by a condition."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._ops._axes import axis_of
from opref._ops.indexing import _positions as positions
from opref._ops.indexing._moving import NEGATIVE_INDICES, moving, with_axis
from opref.declare import (
    Array,
    Attr,
    Estimate,
    Example,
    Form,
    Indices,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
)
from opref.dtypes import FLOAT8S

_BOUND = "Exact: elements are copied. The result for an index out of range is unspecified."
_TABLE = [[1, 2, 3], [4, 5, 6]]


def gathered(x: Array, at: positions.Positions) -> Estimate:
    y = np.asarray(x.take(at.flat))
    if not at.outside.any():
        return Estimate(y)
    return Estimate(np.where(at.outside, x.dtype.type(0), y), unspecified=at.outside)


def _elements_shapes(x: Spec, index: Spec, *, dim: int, **_: bool) -> list[Shape]:
    positions.check_elementwise(x.shape, index.shape, "dim", dim)
    return [index.shape]


def _elements_calls(shape: Shape) -> Iterator[Sample]:
    for dim, index, negatives in positions.elementwise_shapes(shape):
        yield Sample((shape, index), {"dim": dim, "negative_index_support": negatives})


@moving(
    Input("x"),
    Input("index", "Positions along dim.", holds=Indices("V")),
    output=Output("y", "Of the shape of index."),
    dtypes="T I -> T",
    also=(
        "int16",
        "uint16",
        "uint32",
        "uint64",
        *FLOAT8S,
        "float8_e8m0",
    ),
    shapes=_elements_shapes,
    arrange=_elements_calls,
    forms=(
        Form("M V, M K", "V >= 1", name="last", attrs={"dim": -1}),
        Form("V N, K N", "V >= 1", name="first", attrs={"dim": 0}),
    ),
    attrs=(Attr("dim", "int", 0, "The axis that is indexed; -1 is the last."), NEGATIVE_INDICES),
    formula="y[i, j, k] = x[i, index[i, j, k], k] if dim == 1",
    bound=_BOUND,
    constraints=("index has the rank of x, and is no longer than x along any axis but dim.",),
    prepare=positions.drawing_indices(1, lambda call, given: given[0].shape[call.attrs["dim"]]),
    example=Example((_TABLE, [[2, 0], [1, 1]]), {"dim": 1}),
)
def gather_elements(x: Array, index: Array, *, dim: int, negative_index_support: bool) -> Estimate:
    """Pick one element of x for each element of index, along an axis.

    An index out of range must not make a kernel read outside x. The reference gives 0 for it.
    """
    at = positions.elementwise_positions(x.shape, index, dim, negative_index_support)
    return gathered(x, at)


def _nd_calls(shape: Shape) -> Iterator[Sample]:
    for indices, negatives in positions.nd_shapes(shape):
        yield Sample((shape, indices), {"negative_index_support": negatives})
    for batch in range(1, min(len(shape), 3)):
        yield Sample((shape, (*shape[:batch], min(shape[batch], 3), 1)), {"batch_dims": batch})


def _nd_lengths(call: Any, given: list[Any]) -> Any:
    return given[0].shape[call.attrs["batch_dims"] :][: given[1].shape[-1]]


@moving(
    Input("x"),
    Input("indices", "Coordinates in x, along the last axis.", holds=Indices("V")),
    output=Output("y", "The other axes of indices, then the axes of x that are not indexed."),
    dtypes="T I -> T",
    shapes=lambda x, indices, *, batch_dims, **_: [
        positions.nd_shape(x.shape, indices.shape, batch_dims)
    ],
    arrange=_nd_calls,
    forms=(
        Form("V N, K 1", "V >= 1", name="rows", attrs={"batch_dims": 0}),
        Form("V U+V, K 2", "V >= 1", name="elements", attrs={"batch_dims": 0}),
        Form("B V N, B K 1", "V >= 1", name="batched", attrs={"batch_dims": 1}),
    ),
    attrs=(
        NEGATIVE_INDICES,
        Attr("batch_dims", "int", 0, "How many leading axes x and indices share, as in ONNX."),
    ),
    formula=(
        "y[p, j] = x[p, indices[p, j, 0], indices[p, j, 1], ...]\n"
        "p spans the first batch_dims axes, and j spans the other axes of indices"
    ),
    bound=_BOUND,
    constraints=("After the batch axes, x has an axis for each of one or more coordinates.",),
    prepare=positions.drawing_indices(1, _nd_lengths),
    example=Example((_TABLE, [[1, 2], [0, 1]])),
)
def gather_nd(
    x: Array, indices: Array, *, negative_index_support: bool, batch_dims: int
) -> Estimate:
    """Pick the elements or slices of x that lists of coordinates name.

    An index out of range must not make a kernel read outside x. The reference gives 0 for it.
    """
    at = positions.nd_positions(x.shape, indices, negative_index_support, batch_dims)
    return gathered(x, at)


def _with_zeros(_: Any, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    """Random floats are never zero, which would leave a kernel nothing to skip."""
    (x,) = inputs
    return [np.where(rng.random(x.shape) < 0.4, np.zeros((), x.dtype), x)]


@moving(
    Input("x"),
    output=Output("y", "A row of coordinates for each element found.", data_dependent=True),
    dtypes="T -> int64",
    shapes=lambda x, *, transpose: [(x.size, len(x.shape))[:: -1 if transpose else 1]],
    arrange=lambda shape: [Sample((shape,))] if shape else [],
    forms=(Form("M N"),),
    attrs=(Attr("transpose", "bool", False, "y has a column for each element, as in ONNX."),),
    formula="y[i] = the place of element i of those with x != 0",
    bound="Exact.",
    prepare=_with_zeros,
    example=Example(([[0, 2, 0], [4, 0, 6]],)),
)
def non_zero(x: Array, *, transpose: bool) -> Array:
    """List the coordinates of the elements that are not zero, row by row.

    -0 is zero. NaN and subnormal numbers are not.
    """
    found = np.argwhere(x)
    return found.T if transpose else found


def _compress_shapes(x: Spec, condition: Spec, *, axis: int | None) -> list[Shape]:
    shape = (x.size,) if axis is None else x.shape
    along = axis_of("axis", axis or 0, len(shape))
    if len(condition.shape) != 1 or condition.size > shape[along]:
        raise Refused(
            f"condition is {condition.shape}, but must be a vector of {shape[along]} at most"
        )
    return [with_axis(shape, along, condition.size)]


def _compress_calls(shape: Shape) -> Iterator[Sample]:
    yield Sample((shape, (int(np.prod(shape)),)))
    for axis, n in enumerate(shape):
        yield Sample((shape, (n,)), {"axis": axis})
        yield Sample((shape, (n // 2,)), {"axis": axis - len(shape)})


@moving(
    Input("x"),
    Input("condition", "Which slices are kept. Those past its end are not."),
    output=Output("y", data_dependent=True),
    dtypes="T bool -> T",
    shapes=_compress_shapes,
    arrange=_compress_calls,
    forms=(Form("M N, M", name="rows", attrs={"axis": 0}), Form("M N, M*N", name="flat")),
    attrs=(
        Attr("axis", "int", None, "-1 is the last. Left out, x is one long row.", optional=True),
    ),
    formula="y = those slices x[i] along axis with condition[i], one after another",
    constraints=("condition is a vector, no longer than the axis.",),
    example=Example((_TABLE, [1, 0, 1]), {"axis": 1}),
)
def compress(x: Array, condition: Array, *, axis: int | None) -> Array:
    """Keep the slices of x that a condition marks, in their order."""
    return np.compress(condition, x, axis)

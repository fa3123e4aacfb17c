"""Operators on a sparse tensor, which is a list of coordinates and a list of values."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.complex import also_complex
from opref._ops._complex import from_parts
from opref._ops.indexing import _positions as positions
from opref._ops.indexing._combining import scattered
from opref._ops.indexing._moving import MOVED, first, listed, moving, result_shape, with_lists
from opref._ops.indexing._scattering import (
    ANY_WINS,
    STRAY,
    SUMS,
    check_updates,
    check_vector,
    scattering,
)
from opref.declare import (
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    operator,
    signatures,
)

_TAKEN = (*MOVED, "int16", "uint16")
_COORDINATES = Input("indices", "The coordinates of each value.", distinct=True)


def _drawn(shape: Sequence[int], count: int, rng: "np.random.Generator") -> Array:
    """Rows of coordinates, rising, and distinct as far as the tensor has room."""
    size = math.prod(shape)
    if not size:
        return np.zeros((count, len(shape)), np.int64)
    if size >= 2**63:  # so large that two are never alike
        found = rng.integers(0, shape, (count, len(shape)))
        return found[np.lexsort(found.T[::-1])]
    places = np.sort(rng.choice(size, count, replace=count > size))
    return np.column_stack(np.unravel_index(places, shape))


def _dense_shapes(indices: Spec, output_shape: Spec, values: Spec, _: Spec) -> list[Shape]:
    shape = result_shape(listed(output_shape))
    count, rank = (*indices.shape, 1, 1)[:2]
    if len(indices.shape) > 2 or rank != len(shape) or not rank:
        raise Refused(f"indices is {indices.shape}, but must list coordinates in {shape}")
    if values.shape not in ((), (1,)):
        check_updates("values", values, (count,))
    positions.check_reachable(shape, range(rank), indices.shape)
    return [shape]


def _dense_calls(shape: Shape) -> Iterator[Sample]:
    if shape and max(shape) < 2**31:  # output_shape may be int32
        count, given = -(-math.prod(shape) // 3), {"output_shape": shape}
        yield Sample(((count, len(shape)), (len(shape),), (count,), ()), values=given)
        indices = (count,) if len(shape) == 1 else (count, len(shape))
        yield Sample((indices, (len(shape),), (), ()), values=given)


def _inside_the_result(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    shape = call.outputs[0].shape
    return [_drawn(shape, inputs[0].size // len(shape), rng).reshape(inputs[0].shape), *inputs[1:]]


@moving(
    _COORDINATES,
    Input("output_shape", "The shape of y.", const=True),
    Input("values", "A value for each list of coordinates, or one for all."),
    Input("default_value", "What the other places hold.", scalar=True),
    dtypes="I I T T -> T",
    taken=_TAKEN,
    shapes=_dense_shapes,
    arrange=_dense_calls,
    forms=(Form("K 2, 2, K, ()", values={"output_shape": [67, 35]}),),
    formula="y = default_value\ny[indices[j, 0], indices[j, 1], ...] = values[j] for each j",
    bound=f"{ANY_WINS} {STRAY}",
    constraints=("indices has a row for each value. If y is a vector, it may be one too.",),
    prepare=_inside_the_result,
    joint=True,
    ignored=("validate_indices",),
    example=Example(([[0, 2], [1, 0]], [2, 3], [10, 20], -1)),
)
def sparse_to_dense(
    indices: Array, output_shape: Array, values: Array, default_value: Array, *, call: Call
) -> Estimate:
    """Write out a sparse tensor in full."""
    y = np.broadcast_to(first(default_value), listed(output_shape))
    at = positions.nd_positions(y.shape, indices.reshape(-1, y.ndim), negatives=False)
    return scattered(y, at, np.broadcast_to(values, at.flat.shape), "none", call)


def _slice_shapes(indices: Spec, values: Spec, *lists: Spec) -> list[Shape]:
    check_vector("values", values)
    shape, start, size = map(listed, lists)
    if indices.shape != (values.size, len(shape)) or not shape:
        raise Refused(f"indices is {indices.shape}, for {values.size} values in {tuple(shape)}")
    if not len(shape) == len(start) == len(size) or min(*shape, *start, *size) < 0:
        raise Refused("shape, start and size must be of one length, and hold no negative number")
    positions.check_reachable(tuple(shape), range(len(shape)), indices.shape)
    return [indices.shape, values.shape, (len(shape),)]


def _slice_calls(shape: Shape) -> Iterator[Sample]:
    count, start = -(-math.prod(shape) // 2), [n // 4 for n in shape]
    for size in ([n - n // 2 for n in shape], shape) if shape else ():
        yield with_lists((count, len(shape)), (count,), shape=shape, start=start, size=size)


@operator(
    _COORDINATES,
    Input("values"),
    Input("shape", "The shape of the sparse tensor.", const=True),
    Input("start", "Where the slice starts along each axis.", const=True),
    Input("size", "Its lengths, which are cut short at the tensor's end.", const=True),
    outputs=(
        Output("y_indices", "The coordinates in the slice.", data_dependent=True),
        Output("y_values", "Their values.", data_dependent=True),
        Output("y_shape", "The shape of the slice."),
    ),
    signatures=signatures("int64 T int64 int64 int64 -> int64 T int64", T=_TAKEN),
    shapes=_slice_shapes,
    arrange=_slice_calls,
    forms=(
        Form("K 2, K, 2, 2, 2", values={"shape": [700, 500], "start": [90, 0], "size": [800, 400]}),
    ),
    family="indexing",
    formula=(
        "for each j with start <= indices[j] < start + size along every axis:\n"
        "y_indices = indices[j] - start, y_values = values[j]\n"
        "y_shape = max(min(size, shape - start), 0)"
    ),
    bound="Exact. With coordinates outside of shape, the first two results are unspecified.",
    constraints=("indices has a row for each value, and a column for each axis.",),
    prepare=lambda _, given, rng: [_drawn(listed(given[2]), len(given[0]), rng), *given[1:]],
    example=Example(([[0, 0], [0, 2], [1, 1]], [10, 20, 30], [2, 3], [0, 1], [2, 5])),
)
def sparse_slice(
    indices: Array, values: Array, shape: Array, start: Array, size: Array
) -> tuple[Estimate, Estimate, Array]:
    """Cut a box out of a sparse tensor. The values that lie in it keep their order."""
    moved, stray = indices - start, bool(((indices < 0) | (indices >= shape)).any())
    kept = ((moved >= 0) & (moved < size)).all(1)
    found, picked = (Estimate(each[kept], unspecified=stray) for each in (moved, values))
    return found, picked, np.maximum(np.minimum(size, shape - start), 0).ravel()


def _product_shapes(
    indices: Spec, values: Spec, x1_shape: Spec, x2: Spec, *, adjoint_a: bool, adjoint_b: bool
) -> list[Shape]:
    shape = result_shape(listed(x1_shape))
    check_vector("x1_values", values)
    if indices.shape != (values.size, 2):
        raise Refused(f"x1_indices is {indices.shape}, but must be {(values.size, 2)}")
    left, right = shape[:: -1 if adjoint_a else 1], x2.shape[:: -1 if adjoint_b else 1]
    if len(left) != 2 or len(right) != 2 or left[1] != right[0]:
        raise Refused(f"x1_shape and x2 give the matrices {left} and {right}, which do not fit")
    positions.check_reachable(shape, range(2), indices.shape)
    return [(left[0], right[1])]


def _product_calls(shape: Shape) -> Iterator[Sample]:
    for a, b in ((False, False), (True, False), (False, True), (True, True)):
        if len(shape) == 2:
            inner = shape[b]
            shapes = (2 * inner, 2), (2 * inner,), (2,), shape
            attrs = {"adjoint_a": a, "adjoint_b": b}
            yield Sample(shapes, attrs, {"x1_shape": (inner, 5) if a else (5, inner)})


def _shuffled(_: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    return [rng.permutation(_drawn(listed(inputs[2]), len(inputs[0]), rng)), *inputs[1:]]


def _row_sums(rows: Array, terms: Array, call: Call, *, narrow: bool) -> Estimate:
    zeros = np.zeros(call.outputs[0].shape, terms.dtype)
    at = positions.slice_positions(zeros.shape, rows, 0)
    y = scattered(zeros, at, terms, "add", call, roundings=1, narrow=narrow, with_data=False)
    return replace(y, signed_zero=False)


def _complex_sums(rows: Array, a: Array, b: Array, call: Call) -> Estimate:
    """Each part adds two real products for each value."""
    if call.outputs[0].dtype == "complex128":
        a, b = a.astype(np.clongdouble), b.astype(np.clongdouble)
    real, imag = (
        _row_sums(np.tile(rows, 2), np.concatenate(terms), call, narrow=False)
        for terms in ((a.real * b.real, -a.imag * b.imag), (a.real * b.imag, a.imag * b.real))
    )
    value = from_parts(real.value, imag.value)
    error = np.maximum(np.asarray(real.error), np.asarray(imag.error))
    unknown = ~np.isfinite(value) | real.unspecified
    for part in (real, imag):
        for other in part.alternatives:
            unknown |= other != part.value
    return Estimate(value, error, 4 * len(rows), signed_zero=False, unspecified=unknown)


@also_complex(
    "Both parts of a complex result have the larger of their bounds. It is unspecified where a "
    "part may overflow or is not finite."
)
@scattering(
    Input("x1_indices", "The row and the column of each value."),
    Input("x1_values", "The values of the sparse matrix. Two at one place add up."),
    Input("x1_shape", "Its shape.", const=True),
    Input("x2", "The dense matrix."),
    dtypes="I T int64 T -> T",
    taken=("float32", "float16", "int32", "int64"),
    shapes=_product_shapes,
    arrange=_product_calls,
    forms=(Form("K 2, K, 2, 37 N", values={"x1_shape": [19, 37]}),),
    attrs=(
        Attr("adjoint_a", "bool", False, "Take the conjugate transpose of the sparse matrix."),
        Attr("adjoint_b", "bool", False, "Take the conjugate transpose of x2."),
    ),
    formula=(
        "y[i] = sum(x1_values[j] * x2[x1_indices[j, 1]]) over every j with x1_indices[j, 0] == i"
    ),
    bound=f"{SUMS} Each term has one rounding of its own.",
    constraints=("The two matrices have one inner length, after any transposing.",),
    prepare=_shuffled,
    example=Example(([[0, 1], [2, 0]], [10, 100], [3, 2], [[1, 2], [3, 4]])),
)
def sparse_tensor_dense_mat_mul(
    x1_indices: Array,
    x1_values: Array,
    _: Array,
    x2: Array,
    *,
    adjoint_a: bool,
    adjoint_b: bool,
    call: Call,
    narrow: bool = False,
) -> Estimate:
    """Multiply a sparse matrix by a dense one.

    A place without a value adds nothing, even where x2 is infinite or NaN.
    """
    rows, columns = x1_indices.T[:: -1 if adjoint_a else 1]
    a, dense = x1_values.conj() if adjoint_a else x1_values, x2.conj().T if adjoint_b else x2
    a, b = a[:, None], dense.take(columns, 0, mode="clip")
    if np.iscomplexobj(b):
        y = _complex_sums(rows, a, b, call)
    else:
        y = _row_sums(rows, a * b, call, narrow=narrow)
    return replace(y, unspecified=True) if ((columns < 0) | (columns >= len(dense))).any() else y

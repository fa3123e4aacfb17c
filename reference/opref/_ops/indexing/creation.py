"""Operators that make a tensor from a few numbers, or from the shape of another."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from opref._ops._math import holds_floats
from opref._ops.indexing._moving import (
    MOVED,
    first,
    listed,
    moving,
    result_shape,
)
from opref._ops.indexing.masks import diagonals
from opref.bounds._precision import precision
from opref.bounds._sums import overflows
from opref.declare import (
    FLOATS,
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
    Signature,
    Spec,
    Variant,
    operator,
)
from opref.dtypes import round_to, widen
from opref.spec import MAX_RANK

_BY_VALUE = "its shape is given by values, and has no named dimension"
_TABLE = [[1, 2, 3], [4, 5, 6]]


def _fill_calls(shape: Shape) -> Iterator[Sample]:
    if max(shape, default=0) < 2**31:  # dims may be int32
        yield Sample(((len(shape),), ()), values={"dims": shape})


@moving(
    Input("dims", "The shape of y.", const=True),
    Input("value", "Every element of y.", scalar=True, domain=(1, 9)),
    dtypes="I T -> T",
    shapes=lambda dims, value: [result_shape(listed(dims))],
    arrange=_fill_calls,
    forms=(Form("2, ()", values={"dims": [19, 70]}),),
    unprobed=dict.fromkeys(("axis", "model"), _BY_VALUE),
    formula="y[i] = value for every i",
    constraints=("No size is negative. An empty list gives a scalar.",),
    example=Example(([2, 3], 1.5)),
)
def fill(dims: Array, value: Array) -> Array:
    """Make a tensor of the given shape, with one value throughout."""
    return np.broadcast_to(first(value), listed(dims))


def _range_shapes(start: Spec, limit: Spec, delta: Spec, *, is_closed: bool) -> list[Shape]:
    given = [first(widen(np.asarray(each.value))).item() for each in (start, limit, delta)]
    if not all(map(math.isfinite, given)) or given[2] == 0:
        raise Refused(f"start, limit and delta must be finite and delta not 0, but are {given}")
    low, high, step = map(Fraction, given) if isinstance(given[0], int) else given
    steps = min(max((high - low) / step, -1), 2**63)
    return [result_shape([max(math.floor(steps) + 1 if is_closed else math.ceil(steps), 0)])]


def _range_call(start: float, limit: float, delta: float, **attrs: bool) -> Sample:
    return Sample(((), (), ()), attrs, {"start": start, "limit": limit, "delta": delta})


def _counted(start: Array, delta: Array, call: Call, roundings: Array | int) -> Array | Estimate:
    start, delta = first(start), first(delta)
    moved = np.arange(call.outputs[0].size).astype(start.dtype) * delta
    if not holds_floats(start):
        return np.asarray(start + moved)
    size = np.abs(start) + np.abs(moved)
    exact = (start % 1 == 0) & (delta % 1 == 0) & (size <= 1 / precision().u)
    error = np.where(exact, 0, roundings * size)
    return Estimate(start + moved, error, 0, signed_zero=False, unspecified=overflows(moved))


def _running_sum(start: Array, _: Array, delta: Array, *, call: Call, **__: bool) -> Any:
    return _counted(start, delta, call, np.maximum(np.arange(call.outputs[0].size), 4))


def _range_calls(shape: Shape) -> Iterator[Sample]:
    half = min(math.prod(shape) / 2, 60_000)  # float16 must hold the ends
    start = 1 if half < 30_000 else -half
    yield _range_call(start, start + 2 * half, 1)
    yield _range_call(7, 7 - half, -3)
    yield _range_call(-2.5, half, 1.1)
    yield _range_call(1, 0, 1)


@moving(
    Input("start", "The first value.", const=True, scalar=True),
    Input("limit", "The value to stop before.", const=True, scalar=True),
    Input("delta", "The step, of either sign.", const=True, scalar=True),
    dtypes="T T T -> T",
    taken=(*FLOATS, "int32", "int64"),
    shapes=_range_shapes,
    arrange=_range_calls,
    forms=(Form("(), (), ()", values={"start": 0, "limit": 70, "delta": 1}),),
    attrs=(Attr("is_closed", "bool", False, "limit itself is included, if a step lands on it."),),
    unprobed=dict.fromkeys(("model", "view"), _BY_VALUE),
    formula="y[i] = start + i * delta for every i before limit",
    bound=(
        "Integers are exact, and so are floats if start and delta are whole and float32 holds "
        "every step. Otherwise the error is at most 4u * (abs(start) + abs(i * delta)), which "
        "admits stepping once from the first element of a vector. Adding delta again and again "
        "drifts, and fails. Where i * delta overflows float32, the result is unspecified."
    ),
    constraints=("The three values are finite, and delta is not 0.",),
    variants=(
        Variant(
            "running_sum",
            "Each element is the one before plus delta, as in ONNX Runtime. So it has i roundings.",
            _running_sum,
        ),
    ),
    example=Example((1, 10, 4)),
)
def range_(start: Array, limit: Array, delta: Array, *, call: Call, **_: bool) -> Array | Estimate:
    """Count from start towards limit in steps of delta.

    The length is (limit - start) / delta, rounded up, and 0 if delta leads away from limit. For
    floats that quotient is taken in float64, as ONNX Runtime and PyTorch do.
    """
    return _counted(start, delta, call, 4)


def _eye_shapes(x: Spec, **_: Any) -> list[Shape]:
    if len(x.shape) != 2:
        raise Refused(f"x must be a matrix, but is {x.shape}")
    return [x.shape]


@operator(
    Input("x", "A matrix, of which only the shape counts."),
    outputs=(Output("y"),),
    signatures=[
        Signature((source,), (target,), {"dtype": target})
        for target in MOVED
        for source in dict.fromkeys([target, "float32", "int32"])
    ],
    shapes=_eye_shapes,
    arrange=lambda shape: [Sample((shape,))] if len(shape) == 2 else [],
    forms=(Form("M N"),),
    attrs=(
        Attr("k", "int", 0, "How far above the main diagonal the ones lie.", samples=(1, -2, 999)),
        Attr("dtype", "dtype", "float32", "The dtype of y."),
    ),
    family="indexing",
    formula="y[i, j] = 1 if j - i == k, else 0",
    bound="Exact.",
    constraints=("x has rank 2.",),
    example=Example((_TABLE,), {"k": 1}),
)
def eye_like(x: Array, *, k: int, dtype: str) -> Array:
    """Make a matrix of the shape of x, with ones on one diagonal and zeros elsewhere."""
    return widen(round_to(diagonals(*x.shape) == k, dtype))


@moving(
    Input("x", "A tensor, whose elements do not count."),
    dtypes="T -> int64",
    shapes=lambda x, *, start, end: [(len(x.shape[start:end]),)],
    arrange=lambda shape: [Sample((shape,))],
    forms=(Form("M N"),),
    attrs=(
        Attr("start", "int", 0, "The first axis; -1 is the last.", samples=(1, -10)),
        Attr("end", "int", MAX_RANK, "The axis to stop before.", samples=(10, 1)),
    ),
    formula="y[i] = the size of x along axis start + i, before axis end",
    bound="Exact.",
    example=Example((_TABLE,)),
)
def shape_(x: Array, *, start: int, end: int) -> Array:
    """List the sizes of the axes of x. start and end are clamped to the rank."""
    return np.array(x.shape[start:end], np.int64)


@moving(
    Input("x", "A tensor, whose elements do not count."),
    dtypes="T -> int64",
    shapes=lambda x: [()],
    arrange=lambda shape: [Sample((shape,))],
    forms=(Form("M N"),),
    formula="y = the number of elements of x",
    bound="Exact.",
    example=Example((_TABLE,)),
)
def size(x: Array) -> Array:
    """Count the elements of x."""
    return np.array(x.size, np.int64)

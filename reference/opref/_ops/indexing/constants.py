"""Operators whose result follows from shapes and attributes alone, and the plain copy."""

from collections.abc import Iterator, Sequence
from math import inf, nan
from typing import Any

import numpy as np

from opref._families.general import Declarer
from opref._ops._math import holds_floats
from opref._ops.indexing._moving import ALSO_MOVED, EXACT, MOVED, moving, result_shape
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
    Special,
    elementwise,
    operator,
)
from opref.dtypes import INTEGERS, round_to, widen
from opref.spec import MAX_RANK

_UNREAD = "Gives the shape and the dtype. Its values are not read."
_MOST_SIZES = 128


def _of_any_dtype(x: Input, formula: str, bound: str, result: float) -> Declarer:
    """`result` is what NaN gives."""
    return elementwise(
        x,
        dtypes=MOVED,
        signatures=[Signature((each,), (each,), optional=True) for each in ALSO_MOVED],
        family="indexing",
        formula=formula,
        bound=bound,
        specials=(Special((nan,), result),),
        example=Example(([-2, 0, nan],)),
    )


@_of_any_dtype(Input("x"), "y = x", EXACT, nan)
def tensor_move(x: Array) -> Array:
    """Copy a tensor."""
    return x


@_of_any_dtype(Input("x", _UNREAD), "y = 0", "Exact.", 0)
def zeros_like(x: Array) -> Array:
    """Make a tensor of zeros like x. They are +0, even where x is negative or NaN."""
    return np.zeros((), x.dtype)


@_of_any_dtype(Input("x", _UNREAD), "y = 1", "Exact.", 1)
def ones_like(x: Array) -> Array:
    """Make a tensor of ones like x."""
    return np.ones((), x.dtype)


@elementwise(
    Input("x", _UNREAD),
    dtypes=(*FLOATS, "int8", "uint8", "int32", "int64"),
    family="indexing",
    attrs=(Attr("value", "float", None, "Every element of y.", samples=(2.0, 0.7, -2.5, -inf)),),
    formula="y = value",
    bound="Correctly rounded.",
    example=Example(([-2, 0, nan],), {"value": 1.5}),
)
def fills(x: Array, *, value: float) -> Array | Estimate:
    """Make a tensor like x, with one value throughout.

    For integers the value is truncated toward zero. If it then does not fit, y is unspecified.
    """
    if holds_floats(x):
        return np.asarray(value, x.dtype)
    limits = np.iinfo(x.dtype)
    fits = limits.min - 1 < value < limits.max + 1
    return Estimate(np.asarray(int(value) if fits else 0, x.dtype), unspecified=not fits)


def _eye_shapes(
    *, num_rows: int, num_columns: int, batch_shape: Sequence[int], dtype: str
) -> list[Shape]:
    return [result_shape((*batch_shape, num_rows, num_columns if num_columns > 0 else num_rows))]


def _eye_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) == 1:
        yield Sample((), {"num_rows": min(shape[0], 67)})
    elif shape and shape[-1]:
        sizes = {"num_rows": shape[-2], "num_columns": shape[-1], "batch_shape": shape[:-2]}
        yield Sample((), sizes)


@operator(
    outputs=(Output("y"),),
    signatures=[
        Signature((), (each,), {"dtype": each})
        for each in (*FLOATS, "int8", "uint8", "int16", "int32", "int64", "bool")
    ],
    shapes=_eye_shapes,
    arrange=_eye_calls,
    family="indexing",
    attrs=(
        Attr("num_rows", "int", None, "The rows of each matrix.", samples=(5, 1, 0)),
        Attr("num_columns", "int", 0, "Its columns; num_rows unless above 0.", samples=(3, -1)),
        Attr("batch_shape", "ints", (), "The leading sizes of y.", samples=((2, 3),)),
        Attr("dtype", "dtype", "float32", "The dtype of y."),
    ),
    formula="y[..., i, j] = 1 if i == j, else 0",
    bound="Exact.",
    constraints=("Neither num_rows nor a leading size is negative.",),
    example=Example((), {"num_rows": 2, "num_columns": 3}),
)
def eye(*, dtype: str, call: Call, **_: Any) -> Array:
    """Make identity matrices, which need not be square."""
    return widen(round_to(np.eye(*call.outputs[0].shape[-2:], dtype=bool), dtype))


def _sizes_shapes(x: list[Spec]) -> list[Shape]:
    sizes = [size for member in x for size in member.shape]
    if len(sizes) > _MOST_SIZES:
        raise Refused(f"the tensors have {len(sizes)} axes in all; the most is {_MOST_SIZES}")
    if max(sizes, default=0) >= 2**31:
        raise Refused(f"int32 cannot hold the size {max(sizes)}")
    return [(len(sizes),)]


def _sizes_calls(shape: Shape) -> Iterator[Sample]:
    yield Sample((shape, (3, 1, 2)))
    yield Sample((shape,))
    yield Sample(((5,), (), shape, (1,) * MAX_RANK))


@moving(
    Input("x", "Tensors, whose elements do not count.", many=True),
    dtypes="T -> int32",
    taken=(*FLOATS, "float64", *INTEGERS, "bool"),
    shapes=_sizes_shapes,
    arrange=_sizes_calls,
    forms=(Form("[M N, K]"),),
    formula="y = the size of each axis of x[0], x[1], ... one after another",
    bound="Exact.",
    constraints=(f"There are at most {_MOST_SIZES} axes in all, and int32 holds each size.",),
    example=Example(([[[1, 2, 3], [4, 5, 6]], [7]],)),
)
def get_shape(x: list[Array]) -> Array:
    """List the sizes of the axes of several tensors. A scalar adds none."""
    return np.array([size for member in x for size in member.shape], np.int32)

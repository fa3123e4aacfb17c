"""Operators that join tensors along a new axis, or part them, or regroup their axes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opref._ops._axes import axis_of, check_count
from opref._ops.indexing._moving import ALSO_MOVED, moving, result_shape, with_axis
from opref.declare import Array, Attr, Example, Form, Input, Output, Refused, Sample, Shape, Spec
from opref.spec import MAX_RANK

_TABLE = [[1, 2, 3], [4, 5, 6]]
_MOST_PIECES = 1 << 16


def _pack_shapes(x: list[Spec], *, axis: int, N: int) -> list[Shape]:
    check_count(N, 1, x)
    shape = x[0].shape
    for i, member in enumerate(x):
        if member.shape != shape:
            raise Refused(f"x[0] is {shape} and x[{i}] is {member.shape}, but they must be equal")
    axis = axis_of("axis", axis, len(shape) + 1)
    return [result_shape((*shape[:axis], len(x), *shape[axis:]))]


def _pack_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) < MAX_RANK:
        for axis in range(len(shape) + 1):
            yield Sample((shape,) * 3, {"axis": axis, "N": 3})
        yield Sample((shape,), {"axis": -1})


@moving(
    Input("x", "The tensors to stack.", many=True),
    dtypes="T -> T",
    also=ALSO_MOVED,
    shapes=_pack_shapes,
    arrange=_pack_calls,
    forms=(
        Form("[M K, M K]", name="last", attrs={"axis": -1, "N": 2}),
        Form("[M K, M K, M K]", name="middle", attrs={"axis": 1, "N": 3}),
    ),
    attrs=(
        Attr("axis", "int", 0, "The place of the new axis in y; -1 is the last."),
        Attr("N", "int", 1, "The number of tensors. Left at 1, they are counted."),
    ),
    formula="slice i of y along axis is x[i]",
    constraints=("The tensors have one shape.",),
    example=Example((_TABLE,), {"axis": 1}),
)
def pack(x: list[Array], *, axis: int, **_: int) -> Array:
    """Stack a list of tensors along a new axis."""
    return np.stack(x, axis)


def _unpack_shapes(x: Spec, *, num: int, axis: int) -> list[list[Shape]]:
    size = x.shape[axis_of("axis", axis, len(x.shape))]
    if num != size or not 1 <= num <= _MOST_PIECES:
        raise Refused(f"num is {num}, but must be the size of the axis, {size}, from 1 to 65536")
    return [[with_axis(x.shape, axis)] * num]


def _unpack_calls(shape: Shape) -> Iterator[Sample]:
    for axis, size in enumerate(shape):
        num = min(max(size, 1), 5)
        attrs = {"num": num, "axis": axis - len(shape) * (axis % 2)}
        yield Sample((with_axis(shape, axis, num),), attrs)


@moving(
    Input("x"),
    output=Output("y", "The slices.", many=True),
    dtypes="T -> T",
    also=ALSO_MOVED,
    shapes=_unpack_shapes,
    arrange=_unpack_calls,
    forms=(
        Form("M N 2", name="last", attrs={"num": 2, "axis": -1}),
        Form("M 3 N", name="middle", attrs={"num": 3, "axis": 1}),
    ),
    attrs=(
        Attr("num", "int", None, "The number of slices.", samples=(1,)),
        Attr("axis", "int", 0, "The axis to remove; -1 is the last."),
    ),
    formula="y[i] = slice i of x along axis",
    constraints=("num is the size of x along axis, and at least 1.",),
    example=Example((_TABLE,), {"num": 3, "axis": 1}),
)
def unpack(x: Array, *, num: int, axis: int) -> list[Array]:
    """Part a tensor into its slices along an axis, which they lack. This undoes pack."""
    slices = np.moveaxis(x, axis, 0)
    return [slices[i, ...] for i in range(num)]


def _regrouped_shapes(
    x: Spec, *, perm: Sequence[int], shape: Sequence[int], transpose_first: bool
) -> list[Shape]:
    shape = result_shape(shape)
    if math.prod(shape) != x.size:
        raise Refused(
            f"shape is {list(shape)}, which the elements of {x.shape} do not fill exactly"
        )
    rank = len(x.shape if transpose_first else shape)
    if sorted(perm) != list(range(rank)):
        raise Refused(f"perm must list each of the {rank} axes once, but is {list(perm)}")
    return [shape if transpose_first else tuple(shape[axis] for axis in perm)]


def _regrouped_calls(shape: Shape) -> Iterator[Sample]:
    def call(perm: Sequence[int], new: Shape, transpose_first: bool) -> Sample:
        attrs = {"perm": tuple(perm), "shape": new, "transpose_first": transpose_first}
        return Sample((shape,), attrs)

    if shape:
        axes = range(len(shape))
        yield call([*axes[1:], 0], (math.prod(shape[1:]), shape[0]), True)
        yield call([*axes[1:], 0], shape[::-1], False)
        yield call(axes[::-1], (math.prod(shape),), True)
        yield call((1, 0), (math.prod(shape[:-1]), shape[-1]), False)


@moving(
    Input("x"),
    dtypes="T -> T",
    also=ALSO_MOVED,
    shapes=_regrouped_shapes,
    arrange=_regrouped_calls,
    attrs=(
        Attr("perm", "ints", None, "For each axis after transposing, the axis that it was."),
        Attr("shape", "ints", None, "The sizes after reshaping."),
        Attr("transpose_first", "bool", None, "Transpose and then reshape, not the other way."),
    ),
    formula=(
        "t(v) = v with axis perm[i] at place i\n"
        "r(v) = the elements of v, row by row, in shape\n"
        "y = r(t(x)) if transpose_first, else t(r(x))"
    ),
    constraints=(
        "shape has as many elements as x, and no negative size.",
        "perm lists each axis of what is transposed once, counted from the front.",
    ),
    example=Example((_TABLE,), {"perm": (1, 0), "shape": (6,), "transpose_first": True}),
)
def confusion_transpose_d(x: Array, *, perm: Any, shape: Any, transpose_first: bool) -> Array:
    """Reshape and transpose in one step, as attention does to part or to join its heads."""
    return x.transpose(perm).reshape(shape) if transpose_first else x.reshape(shape).transpose(perm)

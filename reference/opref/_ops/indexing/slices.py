"""Operators that take blocks out of a tensor."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opref._ops._axes import axis_of
from opref._ops.indexing._moving import (
    ALSO_MOVED,
    distinct_axes,
    listed,
    moving,
    one_value,
    with_axis,
    with_lists,
)
from opref.declare import Array, Attr, Example, Form, Input, Output, Refused, Sample, Shape, Spec

_FAR = 2**31 - 1  # what exporters write for "to the end", as far as int32 holds it
_MOST_PIECES = 1 << 16
_TABLE = [[1, 2, 3, 4], [5, 6, 7, 8]]


def _taken(x: Array, ranges: Sequence[range]) -> Array:
    # A Python slice would count a stop of -1 from the end.
    steps = (slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in ranges)
    return x[(*steps, ...)]


def _block(shape: Shape, offsets: Spec | Array, size: Spec | Array) -> list[range]:
    starts, sizes = listed(offsets), listed(size)
    if not len(starts) == len(sizes) == len(shape):
        raise Refused(f"offsets and size need one value for each of the {len(shape)} axes of x")
    stops = [n if k == -1 else i + k for n, i, k in zip(shape, starts, sizes, strict=True)]
    if not all(0 <= i <= j <= n for n, i, j in zip(shape, starts, stops, strict=True)):
        raise Refused(f"offsets {starts} and size {sizes} do not lie within x of shape {shape}")
    return list(map(range, starts, stops))


def _slice_calls(shape: Shape) -> Iterator[Sample]:
    inner = [n // 3 for n in shape]
    yield with_lists(shape, offsets=inner, size=[n - n // 3 - n // 4 for n in shape])
    for axis, n in enumerate(shape):
        offsets = with_axis((0,) * len(shape), axis, n // 2)
        yield with_lists(shape, offsets=offsets, size=with_axis(shape, axis, -1))


@moving(
    Input("x"),
    Input("offsets", "Where the block starts along each axis.", const=True),
    Input("size", "Its length along each axis; -1 for all that is left.", const=True),
    dtypes="T I I -> T",
    also=ALSO_MOVED,
    shapes=lambda x, offsets, size: [tuple(map(len, _block(x.shape, offsets, size)))],
    arrange=_slice_calls,
    forms=(
        Form("M N+1, 2, 2", name="columns", values={"offsets": [0, 1], "size": [-1, -1]}),
        Form("B M+2 N, 3, 3", name="rows", values={"offsets": [0, 2, 0], "size": [-1] * 3}),
    ),
    formula="y[i] = x[offsets + i] along each axis",
    constraints=("offsets and size have one value for each axis, and the block lies within x.",),
    example=Example((_TABLE, [0, 1], [-1, 2])),
)
def slice_(x: Array, offsets: Array, size: Array) -> Array:
    """Take a block of x.

    This is the operator of CANN and TensorFlow. For steps and clamping, see strided_slice_v3.
    """
    return _taken(x, _block(x.shape, offsets, size))


def _stepped(
    shape: Shape,
    begin: Spec | Array,
    end: Spec | Array,
    axes: Spec | Array | None,
    strides: Spec | Array | None,
) -> list[range]:
    starts, stops = listed(begin), listed(end)
    along = range(len(starts)) if axes is None else listed(axes)
    steps = [1] * len(starts) if strides is None else listed(strides)
    if not len(starts) == len(stops) == len(along) == len(steps):
        raise Refused("begin, end, axes and strides must hold equally many values")
    if 0 in steps:
        raise Refused(f"strides must not hold 0, but is {steps}")
    ranges = list(map(range, shape))
    along = distinct_axes("axes", along, len(shape))
    for axis, start, stop, step in zip(along, starts, stops, steps, strict=True):
        n, back = shape[axis], int(step < 0)
        start, stop = (i + n if i < 0 else i for i in (start, stop))
        ranges[axis] = range(min(max(start, 0), n - back), min(max(stop, -back), n - back), step)
    return ranges


def _strided_calls(shape: Shape) -> Iterator[Sample]:
    def call(begin: Any, end: Any, axes: Any = None, strides: Any = None) -> Sample:
        return with_lists(shape, begin=begin, end=end, axes=axes, strides=strides)

    rank = len(shape)
    yield call([n // 3 for n in shape], [_FAR] * rank)
    for axis, n in enumerate(shape):
        yield call([-n - 5], [n - n // 4], [axis], [2])
        yield call([_FAR], [-_FAR - 1], [axis - rank], [-1])
    if rank:
        yield call([-_FAR], [-_FAR], [-1], [-_FAR])
    if rank > 1:
        yield call([-2, 1], [0, _FAR], [-1, 0], [-3, 1])
        yield call([1], [0], [1])


def _strided_form(name: str, shape: str, begin: int, end: int, axis: int, step: int) -> Form:
    values = {"begin": [begin], "end": [end], "axes": [axis], "strides": [step]}
    return Form(f"{shape}, 1, 1, 1, 1", name=name, values=values)


@moving(
    Input("x"),
    Input("begin", "The first position along each of axes.", const=True),
    Input("end", "The position to stop before.", const=True),
    Input("axes", "The axes; -1 is the last. If absent, the first.", optional=True, const=True),
    Input("strides", "The steps, of either sign; 1 if absent.", optional=True, const=True),
    dtypes="T I I I I -> T",
    also=ALSO_MOVED,
    shapes=lambda x, *consts: [tuple(map(len, _stepped(x.shape, *consts)))],
    arrange=_strided_calls,
    forms=(
        _strided_form("odd", "M N+1", 1, _FAR, -1, 2),
        _strided_form("backwards", "B M N", -1, -_FAR, 1, -1),
    ),
    formula="y[i] = x[begin + i * strides] along each of axes, before end",
    constraints=("The four lists have one length. No axis is named twice, and no stride is 0.",),
    example=Example((_TABLE, [-1], [0], [1], [-2])),
)
def strided_slice_v3(
    x: Array, begin: Array, end: Array, axes: Array | None, strides: Array | None
) -> Array:
    """Take evenly spaced elements of x, forwards or backwards.

    This is Slice in ONNX. A negative position counts from the end, and any position is then
    clamped to the axis. Going backwards, a begin before the first element is clamped to that
    element, where Python would give nothing.
    """
    return _taken(x, _stepped(x.shape, begin, end, axes, strides))


def _even(shape: Shape, split_dim: Spec | Array, count: int) -> tuple[int, list[int]]:
    axis = axis_of("split_dim", one_value("split_dim", split_dim), len(shape))
    if not 1 <= count <= _MOST_PIECES or shape[axis] % count:
        raise Refused(f"num_split is {count}, but must divide {shape[axis]} into 1 to 65536 pieces")
    return axis, [shape[axis] // count] * count


def _uneven(
    shape: Shape, size_splits: Spec | Array, split_dim: Spec | Array, count: int
) -> tuple[int, list[int]]:
    axis = axis_of("split_dim", one_value("split_dim", split_dim), len(shape))
    sizes = listed(size_splits)
    if not sizes or count not in (0, len(sizes)):
        raise Refused(f"num_split is {count}, but size_splits holds {len(sizes)} sizes")
    if sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = shape[axis] - sum(sizes) - 1
    if min(sizes) < 0 or sum(sizes) != shape[axis]:
        raise Refused(f"size_splits is {listed(size_splits)}, but must add up to {shape[axis]}")
    return axis, sizes


def _piece_shapes(shape: Shape, axis: int, sizes: list[int]) -> list[list[Shape]]:
    return [[with_axis(shape, axis, size) for size in sizes]]


def _pieces(x: Array, axis: int, sizes: list[int]) -> list[Array]:
    return np.split(x, list(itertools.accumulate(sizes[:-1])), axis)


def _split_calls(shape: Shape) -> Iterator[Sample]:
    for axis, n in reversed(list(enumerate(shape))):
        count = next(k for k in (5, 3, 2, 1) if n % k == 0)
        values = {"split_dim": axis if axis % 2 else axis - len(shape)}
        yield Sample(((), shape), {"num_split": count}, values)


@moving(
    Input("split_dim", "The axis to cut; -1 is the last.", const=True),
    Input("x"),
    output=Output("y", "The pieces.", many=True),
    dtypes="I T -> T",
    shapes=lambda dim, x, *, num_split: _piece_shapes(x.shape, *_even(x.shape, dim, num_split)),
    arrange=_split_calls,
    forms=(
        Form("(), M 2*N", name="halves", attrs={"num_split": 2}, values={"split_dim": -1}),
        Form("(), B 3*M N", name="thirds", attrs={"num_split": 3}, values={"split_dim": 1}),
    ),
    attrs=(Attr("num_split", "int", None, "The number of pieces.", samples=(1,)),),
    formula="x = y[0], y[1], ... one after another along split_dim",
    constraints=("num_split divides the size of x along split_dim.",),
    example=Example((1, _TABLE), {"num_split": 2}),
)
def split(split_dim: Array, x: Array, *, num_split: int) -> list[Array]:
    """Cut x into pieces of one size.

    This is the operator of CANN and TensorFlow. For pieces of other sizes, see split_v.
    """
    return _pieces(x, *_even(x.shape, split_dim, num_split))


def _split_v_calls(shape: Shape) -> Iterator[Sample]:
    for axis, n in reversed(list(enumerate(shape))):
        yield with_lists(shape, size_splits=[n // 3, n - n // 3], split_dim=[axis])
        sizes = [min(n, 1), 0, -1, n // 2]
        attrs = {"num_split": len(sizes)}
        yield with_lists(shape, size_splits=sizes, split_dim=[axis - len(shape)], attrs=attrs)
    if shape:
        yield with_lists(shape, size_splits=[-1], split_dim=[0])


@moving(
    Input("x"),
    Input("size_splits", "The size of each piece. One may be -1, for the rest.", const=True),
    Input("split_dim", "The axis to cut; -1 is the last.", const=True),
    output=Output("y", "The pieces.", many=True),
    dtypes="T I J -> T",
    shapes=lambda x, sizes, dim, *, num_split: _piece_shapes(
        x.shape, *_uneven(x.shape, sizes, dim, num_split)
    ),
    arrange=_split_v_calls,
    forms=(
        Form("M N+3, 2, 1", name="last", values={"size_splits": [3, -1], "split_dim": [-1]}),
        Form("B M+1 N, 2, 1", name="middle", values={"size_splits": [-1, 1], "split_dim": [1]}),
    ),
    attrs=(Attr("num_split", "int", 0, "The number of pieces. Left at 0, they are counted."),),
    formula="x = y[0], y[1], ... one after another along split_dim",
    unprobed={"attribute": "num_split must fit size_splits, and other groups vary them together"},
    constraints=("The sizes add up to that of x along split_dim. A piece may be empty.",),
    example=Example((_TABLE, [1, -1], 1)),
)
def split_v(x: Array, size_splits: Array, split_dim: Array, *, num_split: int) -> list[Array]:
    """Cut x into pieces of the given sizes."""
    return _pieces(x, *_uneven(x.shape, size_splits, split_dim, num_split))

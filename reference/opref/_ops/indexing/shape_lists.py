"""Operators whose tensors hold the shapes of other tensors."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opref._ops._axes import axis_of, check_count
from opref._ops.indexing._moving import (
    INDEX,
    moving,
    one_value,
)
from opref._ops.indexing._scattering import check_vector
from opref.declare import (
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Refused,
    Sample,
    Shape,
    Spec,
    operator,
    signatures,
)


def _pair_shapes(x1: Spec, x2: Spec) -> list[Shape]:
    check_vector("x1", x1)
    check_vector("x2", x2)
    return [max(x1.shape, x2.shape)] * 2


def _pair_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) == 1:
        shorter = (shape[0] // 2,)
        yield from map(Sample, ((shape, shape), (shape, shorter), (shorter, shape)))


def _broadcastable(_: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    """One pair in eight agrees throughout, which has a rule of its own."""
    rank = max(map(len, inputs))
    sizes = np.resize(max(inputs, key=len), rank).clip(0)
    share = 0 if rng.random() < 1 / 8 else 0.35
    return [np.where(rng.random(len(x)) < share, 1, sizes[rank - len(x) :]) for x in inputs]


@operator(
    Input("x1", "A shape.", domain=(1, 9), distinct=True),
    Input("x2", "Another, which broadcasts with it.", domain=(1, 9), distinct=True),
    outputs=(
        Output("y1", "The axes to sum over for the gradient by the first.", data_dependent=True),
        Output("y2", "Those for the second.", data_dependent=True),
    ),
    signatures=signatures("I I -> I I", I=INDEX),
    shapes=_pair_shapes,
    arrange=_pair_calls,
    forms=(Form("N, N"), Form("M+N, N", name="longer")),
    family="indexing",
    formula=(
        "y1 = each i with x1[i] == 1, and y2 = each i with x2[i] == 1\ny1 = y2 = () if x1 == x2"
    ),
    bound="Exact. For shapes that do not broadcast, all is unspecified.",
    constraints=("x1 and x2 are vectors.",),
    prepare=_broadcastable,
    example=Example(([4, 1], [2, 1, 3])),
)
def broadcast_gradient_args(x1: Array, x2: Array) -> tuple[Estimate, ...]:
    """Find the axes along which each of two shapes is broadcast.

    The shorter shape gets ones in front. An axis where both are 1 is in both results, unless the
    shapes are equal.
    """
    rank = max(len(x1), len(x2))
    a, b = (np.pad(x, (rank - len(x), 0), constant_values=1) for x in (x1, x2))
    clash, differ = bool(((a != b) & (a != 1) & (b != 1)).any()), not np.array_equal(x1, x2)
    return tuple(Estimate(np.flatnonzero((x == 1) & differ), unspecified=clash) for x in (a, b))


def _offset_shapes(concat_dim: Spec, x: Sequence[Spec], *, N: int) -> list[Any]:
    check_count(N, 0, x)
    check_vector("x[0]", x[0])
    if any(each.shape != x[0].shape for each in x):
        raise Refused(f"the shapes in x must all have {x[0].size} axes")
    axis_of("concat_dim", one_value("concat_dim", concat_dim), x[0].size)
    return [[each.shape for each in x]]


def _offset_calls(shape: Shape) -> Iterator[Sample]:
    for count, axis in ((3, 0), (2, -1), (9, 0)) if len(shape) == 1 and shape[0] else ():
        yield Sample(((), [shape] * count), {"N": count}, {"concat_dim": axis})


def _joinable(_: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    axis, *shapes = inputs
    sizes = np.clip(shapes, 0, (2**31 - 1) // len(shapes))
    along = np.arange(sizes.shape[1]) == one_value("concat_dim", axis) % sizes.shape[1]
    return [axis, *np.where(along, sizes, sizes[0])]


@moving(
    Input("concat_dim", "The axis along which the tensors are joined; -1 is the last.", const=True),
    Input("x", "The shape of each tensor.", many=True, domain=(0, 99), distinct=True),
    output=Output("y", "The coordinates at which each starts.", many=True),
    dtypes="int32 T -> T",
    taken=("int32",),
    shapes=_offset_shapes,
    arrange=_offset_calls,
    forms=(Form("(), [R, R, R]", "R >= 1", values={"concat_dim": -1}),),
    attrs=(Attr("N", "int", 0, "The length of the list, if it is not 0."),),
    formula="y[i][k] = sum(x[j][k]) over every j < i if k == concat_dim, else 0",
    bound="Exact. If the shapes differ along another axis, all is unspecified.",
    constraints=("The members of x are vectors of one length.",),
    prepare=_joinable,
    example=Example((1, [[2, 3], [2, 5], [2, 1]])),
)
def concat_offset(concat_dim: Array, x: Sequence[Array], **_: int) -> list[Estimate]:
    """Find where each tensor starts in their concatenation."""
    sizes = np.stack(x)
    along = np.arange(sizes.shape[1]) == one_value("concat_dim", concat_dim) % sizes.shape[1]
    clash = bool(((sizes != sizes[0]) & ~along).any())
    starts = (np.cumsum(sizes, 0, sizes.dtype) - sizes) * along
    return [Estimate(each, unspecified=clash) for each in starts]


def _map_shapes(x: Spec, data_seq: Spec, level_index: Spec | None, **_: bool) -> list[Shape]:
    check_vector("x", x)
    check_vector("data_seq", data_seq)
    if not x.size or data_seq.size % x.size:
        raise Refused(f"data_seq has {data_seq.size} elements, which are no rows of {x.size}")
    if level_index and level_index.shape != (data_seq.size // x.size,):
        raise Refused(f"level_index is {level_index.shape}, for {data_seq.size // x.size} rows")
    return [(1,)]


def _map_calls(shape: Shape) -> Iterator[Sample]:
    """The shape is that of the table, or else of x beside a table of seven."""
    if len(shape) in (1, 2) and shape[-1]:
        rows, rank = (7, *shape)[-2:]
        for level_index in (None, (rows,)):
            yield Sample(((rank,), (rows * rank,), level_index))


def _near_misses(_: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    """Each row differs from x in one place, but mostly for one row that does not differ."""
    x, data_seq, level_index = inputs
    rows = np.tile(x, (data_seq.size // x.size, 1))
    rows[np.arange(len(rows)), rng.integers(0, x.size, len(rows))] ^= 1
    if len(rows) and rng.random() < 0.8:
        rows[rng.integers(len(rows))] = x
    return [x, rows.ravel(), level_index]


@moving(
    Input("x", "The shape to look for.", domain=(1, 999), distinct=True),
    Input("data_seq", "The table: shapes of that rank, one after another.", distinct=True),
    Input("level_index", "A number for each shape of the table. Not read.", optional=True),
    dtypes="T T T -> T",
    taken=("int32",),
    shapes=_map_shapes,
    arrange=_map_calls,
    forms=(Form("N, M*N, None", "N >= 1"),),
    attrs=(Attr("transpose", "bool", False, "The table has a column for each shape."),),
    refusals=(Refusal("transpose", lambda attrs: attrs["transpose"], {"transpose": True}),),
    formula="n = the size of x\ny = the least i with data_seq[i * n : (i + 1) * n] == x, else -1",
    bound="Exact.",
    constraints=("x is a vector that is not empty, and data_seq holds whole rows of its length.",),
    prepare=_near_misses,
    unprobed={"attribute": "its one attribute must keep its default"},
    example=Example(([3, 4], [1, 2, 3, 4, 5, 6], None)),
)
def map_index(x: Array, data_seq: Array, _: Array | None, **__: bool) -> Array:
    """Find a shape in a table of shapes."""
    found = np.flatnonzero((data_seq.reshape(-1, x.size) == x).all(1))
    return np.append(found, -1)[:1]

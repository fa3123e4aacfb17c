"""Operators that index several axes at once, with a tensor for each, as numpy and PyTorch do."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.complex import also_complex
from opref._ops.indexing import _positions as positions
from opref._ops.indexing._combining import scattered
from opref._ops.indexing._moving import listed, moving, result_shape
from opref._ops.indexing._scattering import ANY_WINS, SUMS, check_updates, scattering
from opref._ops.indexing.gather import gathered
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
    Spec,
)
from opref.spec import Slots

_NUMBERS = (*FLOATS, "int8", "uint8", "int32", "int64", "bool")
_MARKS = "1 for each axis that is indexed, and 0 for the others."
_SIZES = Input("indexed_sizes", _MARKS, const=True)
_STRIDES = Input("indexed_strides", "Not read.")
_INDICES = Input("indices", "Positions along each indexed axis; -1 is the last.", many=True)
_ACCUMULATE = Attr("accumulate", "bool", False, "Add to what is there, in place of replacing it.")
_PICKED = (
    "The tensors of indices broadcast together. Their axes take the place of the indexed axes if "
    "those are adjacent, and otherwise come first."
)
_BOUND = f"{ANY_WINS} That is without accumulate. {SUMS}"
_TABLE = [[1, 2, 3], [4, 5, 6]]


def _marked(marks: Sequence[int], rank: int) -> list[int]:
    if len(marks) > rank or not any(marks):
        raise Refused(f"indexed_sizes is {list(marks)}, but must mark some of {rank} axes")
    return [axis for axis, mark in enumerate(marks) if mark]


def _broadcast(name: str, *shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise Refused(f"{name} do not broadcast: {', '.join(map(str, shapes))}") from None


def _picked_shape(shape: Shape, marks: Sequence[int], indices: Sequence[Shape]) -> Shape:
    axes = _marked(marks, len(shape))
    if len(indices) != len(axes):
        raise Refused(f"indexed_sizes marks {len(axes)} axes, for {len(indices)} tensors")
    for axis, own in zip(axes, indices, strict=True):
        positions.check_reachable(shape, [axis], own)
    rest = [size for axis, size in enumerate(shape) if axis not in axes]
    place = axes[0] if positions.are_adjacent(axes) else 0
    return result_shape((*rest[:place], *_broadcast("the indices", *indices), *rest[place:]))


def _choices(shape: Shape) -> Iterator[tuple[list[int], list[Shape]]]:
    """Calls worth testing: the marks, and the shapes of the indices."""
    rank = len(shape)
    ends = [(0,), (rank - 1,), tuple(range(rank)), tuple(sorted({0, rank - 1}))]
    for axes in dict.fromkeys(ends) if shape else ():
        marks, sizes = [int(axis in axes) for axis in range(rank)], [shape[i] for i in axes]
        yield marks, [(max(sizes) if all(sizes) else 0,)] * len(axes)
        if len(axes) == 2 and all(sizes):
            yield marks, [(2, 1), (3,)]


def _within(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    x, *others, marks, strides, indices = call.inputs.like(inputs).nested
    sizes = [min(max(x.shape[axis], 1), 2**31) for axis in _marked(listed(marks), x.ndim)]
    drawn = [rng.integers(-n, n, own.shape) for n, own in zip(sizes, indices, strict=True)]
    return list(Slots(call.inputs.parameters, [x, *others, marks, strides, drawn]))


def _index_shapes(x: Spec, marks: Spec, _: Spec, indices: Sequence[Spec]) -> list[Shape]:
    return [_picked_shape(x.shape, listed(marks), [own.shape for own in indices])]


def _index_calls(shape: Shape) -> Iterator[Sample]:
    for marks, indices in _choices(shape):
        yield Sample((shape, (len(shape),), (1,), indices), values={"indexed_sizes": marks})


@also_complex()
@moving(
    Input("x"),
    _SIZES,
    _STRIDES,
    _INDICES,
    dtypes="T int64 int64 I -> T",
    shapes=_index_shapes,
    arrange=_index_calls,
    forms=(
        Form("V N, 2, 1, [K]", "V >= 1", name="rows", values={"indexed_sizes": [1, 0]}),
        Form("V U, 2, 1, [K, K]", "V >= 1 and U >= 1", values={"indexed_sizes": [1, 1]}),
    ),
    formula="y[j, i] = x[indices[0][j], i, indices[1][j]] if indexed_sizes == (1, 0, 1)",
    bound="Exact: elements are copied. The result for an index out of range is unspecified.",
    constraints=("indices has a tensor for each axis that is marked.", _PICKED),
    prepare=_within,
    example=Example((_TABLE, [1, 1], [0], [[1, 0], [2, -2]])),
)
def index(x: Array, indexed_sizes: Array, _: Array, indices: Sequence[Array]) -> Estimate:
    """Pick the elements or slices of x that a tensor of indices for each of some axes names."""
    axes = _marked(listed(indexed_sizes), x.ndim)
    return gathered(x, positions.marked_positions(x.shape, axes, indices))


def _check_values(name: str, values: Spec, shape: Shape) -> None:
    if _broadcast(f"{name} and the indexed elements", values.shape, shape) != shape:
        check_updates(name, values, shape)


def _put_shapes(x: Spec, value: Spec, *indexing: Any, **_: bool) -> list[Shape]:
    _check_values("value", value, _index_shapes(x, *indexing)[0])
    return [x.shape]


def _put_calls(shape: Shape) -> Iterator[Sample]:
    for turn, (marks, indices) in enumerate(_choices(shape)):
        value = () if turn == 3 else _picked_shape(shape, marks, indices)
        shapes = shape, value, (len(shape),), (1,), indices
        yield Sample(shapes, {"accumulate": turn % 2 == 0}, {"indexed_sizes": marks})


def _put(x: Array, at: positions.Positions, value: Array, call: Call, *, narrow: bool) -> Estimate:
    reduction = "add" if call.attrs["accumulate"] else "none"
    return scattered(x, at, np.broadcast_to(value, at.flat.shape), reduction, call, narrow=narrow)


@scattering(
    Input("x"),
    Input("value", "The updates, which broadcast to the shape that index would give."),
    _SIZES,
    _STRIDES,
    _INDICES,
    output=Output("y", "What x holds afterwards.", updates="x"),
    dtypes="T T int64 int64 I -> T",
    taken=_NUMBERS,
    shapes=_put_shapes,
    arrange=_put_calls,
    forms=(Form("V N, K N, 2, 1, [K]", "V >= 1", values={"indexed_sizes": [1, 0]}),),
    attrs=(_ACCUMULATE,),
    formula=(
        "y = x\n"
        "for each i and j, if indexed_sizes == (1, 0, 1):\n"
        "k = (indices[0][j], i, indices[1][j])\n"
        "y[k] = y[k] + value[j, i] if accumulate, else value[j, i]"
    ),
    bound=_BOUND,
    constraints=("indices has a tensor for each axis that is marked.", _PICKED),
    prepare=_within,
    joint=True,
    example=Example((_TABLE, [10, 20], [1, 1], [0], [[1, 0], [2, -2]])),
)
def index_put_v2(
    x: Array,
    value: Array,
    indexed_sizes: Array,
    _: Array,
    indices: Sequence[Array],
    *,
    call: Call,
    narrow: bool = False,
    **__: bool,
) -> Estimate:
    """Write or add to the elements or slices that the operator index would pick."""
    at = positions.marked_positions(x.shape, _marked(listed(indexed_sizes), x.ndim), indices)
    return _put(x, at, value, call, narrow=narrow)


def _sorted_shapes(
    x: Spec, linear_index: Spec, pos_idx: Spec, values: Spec, *, indexed_sizes: Shape, **_: bool
) -> list[Shape]:
    check_updates("pos_idx", pos_idx, linear_index.shape)
    indices = [(linear_index.size,)] * sum(map(bool, indexed_sizes))
    check_updates("values", values, _picked_shape(x.shape, indexed_sizes, indices))
    return [x.shape]


def _sorted_calls(shape: Shape) -> Iterator[Sample]:
    vectors = (each for each in _choices(shape) if len(each[1][0]) == 1)
    for turn, (marks, indices) in enumerate(vectors):
        attrs = {"indexed_sizes": marks, "accumulate": turn % 2 == 0}
        yield Sample((shape, indices[0], indices[0], _picked_shape(shape, marks, indices)), attrs)


def _sorted_offsets(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    x, linear_index, _, values = inputs
    offsets = np.zeros(linear_index.shape, np.int64)
    for axis in _marked(call.attrs["indexed_sizes"], x.ndim) if x.size else ():
        offsets += rng.integers(0, x.shape[axis], offsets.shape) * math.prod(x.shape[axis + 1 :])
    return [x, *positions.sorted_with_order(offsets), values]


@scattering(
    Input("self"),
    Input("linear_index", "Where each slice starts in self, row by row. They rise.", distinct=True),
    Input("pos_idx", "For each of those, its slice of values.", distinct=True),
    Input("values", "The updates, in the shape that index would give for a vector of indices."),
    output=Output("y", "What self holds afterwards.", updates="self"),
    dtypes="T I int32 T -> T",
    taken=_NUMBERS,
    shapes=_sorted_shapes,
    arrange=_sorted_calls,
    forms=(Form("V N, K, K, K N", "V >= 1", attrs={"indexed_sizes": (1, 0)}),),
    attrs=(Attr("indexed_sizes", "ints", None, _MARKS, samples=((1,),)), _ACCUMULATE),
    formula=(
        "y = self\n"
        "for each j:\n"
        "k = the slice of y at linear_index[j], v = values[pos_idx[j]]\n"
        "y[k] = y[k] + v if accumulate, else v"
    ),
    bound=(
        f"{_BOUND} So it is if an index is the start of no slice, if the indices do not rise, or "
        "if pos_idx is no permutation."
    ),
    constraints=("pos_idx has the shape of linear_index.",),
    prepare=_sorted_offsets,
    joint=True,
    example=Example((_TABLE, [1, 5], [1, 0], [10, 20]), {"indexed_sizes": (1, 1)}),
)
def index_put_with_sort_v2(
    x: Array,
    linear_index: Array,
    pos_idx: Array,
    values: Array,
    *,
    indexed_sizes: Shape,
    call: Call,
    narrow: bool = False,
    **_: bool,
) -> Estimate:
    """Do as index_put_v2 does, given the places as sorted offsets."""
    offsets, valid = positions.unsorted(linear_index, pos_idx)
    axes, coordinates = (
        _marked(indexed_sizes, x.ndim),
        np.unravel_index(offsets.astype(np.int64) % x.size, x.shape),
    )
    others = [own for axis, own in enumerate(coordinates) if axis not in axes]
    valid = valid and not np.any(others) and bool(((offsets >= 0) & (offsets < x.size)).all())
    at = positions.marked_positions(x.shape, axes, [coordinates[axis] for axis in axes])
    y = _put(x, at, values, call, narrow=narrow)
    return y if valid else replace(y, unspecified=True)

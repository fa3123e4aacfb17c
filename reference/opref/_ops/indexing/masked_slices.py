"""TensorFlow's strided slices, which follow Python's rules and have masks for its other indices."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from opref._ops.indexing._moving import (
    ALSO_MOVED,
    distinct_axes,
    listed,
    moving,
    result_shape,
    with_lists,
)
from opref.declare import Array, Attr, Example, Form, Input, Output, Refused, Sample, Shape, Spec

# One item of a numpy index. With none but these, the result is a view.
_Item: TypeAlias = slice | int | None
_Const: TypeAlias = Spec | Array

_FAR = 2**31 - 1
_TABLE = [[1, 2, 3, 4], [5, 6, 7, 8]]
_BEGIN = Input("begin", "The first position; a negative one counts from the end.", const=True)
_END = Input("end", "The position to stop before.", const=True)
_STRIDES = Input("strides", "The steps, of either sign.", const=True)
_AXES = Input("axes", "The axes; -1 is the last. If absent, the first.", optional=True, const=True)
_MASKS = (
    Attr("begin_mask", "int", 0, "Bit i starts entry i at its very start.", samples=(1, 6)),
    Attr("end_mask", "int", 0, "Bit i lets entry i run to its very end.", samples=(1, 6)),
    Attr(
        "ellipsis_mask", "int", 0, "Bit i makes entry i all the axes that no other takes.", (), (1,)
    ),
    Attr("new_axis_mask", "int", 0, "Bit i makes entry i a new axis of size 1.", samples=(1, 2)),
    Attr(
        "shrink_axis_mask", "int", 0, "Bit i takes begin[i] alone, and drops the axis.", (), (1, 2)
    ),
)
_LIST_RULE = "The lists have one length, and no stride is 0."
_MASK_RULE = "At most one entry is an ellipsis, and a position that is taken alone lies within x."


def _slices(begin: _Const, end: _Const, strides: _Const | None) -> list[slice]:
    starts, stops = listed(begin), listed(end)
    steps = [1] * len(starts) if strides is None else listed(strides)
    if not len(starts) == len(stops) == len(steps):
        raise Refused("begin, end and strides must hold equally many values")
    if 0 in steps:
        raise Refused(f"strides must not hold 0, but is {steps}")
    return list(map(slice, starts, stops, steps))


def _along(shape: Shape, slices: Sequence[slice], axes: _Const | None) -> list[slice]:
    """A slice for every axis."""
    named = range(len(slices)) if axes is None else listed(axes)
    if len(named) != len(slices):
        raise Refused(f"axes must hold as many values as begin, but is {list(named)}")
    given = dict(zip(distinct_axes("axes", named, len(shape)), slices, strict=True))
    return [given.get(axis, slice(0, size, 1)) for axis, size in enumerate(shape)]


def _masked(shape: Shape, slices: Sequence[slice], masks: dict[str, int]) -> list[_Item]:
    """An item for every axis of x, among those for new axes."""
    items: list[_Item] = []
    gaps = []
    for i, each in enumerate(slices):
        from_start, to_end, gap, new, single = (masks[mask.name] >> i & 1 for mask in _MASKS)
        if gap:
            gaps.append(len(items))
        elif new or single:
            items.append(None if new else each.start)
        else:
            items.append(
                slice(None if from_start else each.start, None if to_end else each.stop, each.step)
            )
    if len(gaps) > 1:
        raise Refused(f"ellipsis_mask is {masks['ellipsis_mask']}, which marks {len(gaps)} entries")
    if (rest := len(shape) - len(items) + items.count(None)) < 0:
        raise Refused(f"begin holds values for more axes than x of shape {shape} has")
    place = gaps[0] if gaps else len(items)
    items[place:place] = [slice(None)] * rest
    return items


def _shape_of(shape: Shape, items: Sequence[_Item]) -> Shape:
    sizes, found = iter(shape), []
    for item in items:
        size = 1 if item is None else next(sizes)
        if not isinstance(item, int):
            found.append(len(range(size)[item or slice(None)]))
        elif not -size <= item < size:
            raise Refused(f"begin holds {item}, which is no position along an axis of {size}")
    return result_shape(found)


def _view(x: Array, items: Sequence[_Item]) -> Array:
    index: tuple[Any, ...] = (*items, ...)
    return np.asarray(x[index])


def _whole(
    x: Spec | Array, begin: _Const, end: _Const, strides: _Const, **masks: int
) -> list[_Item]:
    return _masked(x.shape, _slices(begin, end, strides), masks)


def _whole_calls(shape: Shape) -> Iterator[Sample]:
    def call(begin: list[int], end: list[int], strides: list[int], **masks: int) -> Sample:
        return with_lists(shape, attrs=masks, begin=begin, end=end, strides=strides)

    if not (rank := len(shape)):
        return
    yield call([n // 3 for n in shape], [n - n // 4 for n in shape], [1] * rank)
    yield call([0, -1], [0, -_FAR], [1, -2], ellipsis_mask=1)
    yield call([1] * rank, [1] * rank, [2] * rank, begin_mask=0b01010101, end_mask=0b11111110)
    yield call([-_FAR], [0], [-1], end_mask=1)
    if shape[0]:
        yield call([0, -1], [0, 0], [1, 1], new_axis_mask=1, shrink_axis_mask=2)


@moving(
    Input("x"),
    _BEGIN,
    _END,
    _STRIDES,
    dtypes="T I I I -> T",
    also=ALSO_MOVED,
    shapes=lambda x, *consts, **masks: [_shape_of(x.shape, _whole(x, *consts, **masks))],
    arrange=_whole_calls,
    forms=(
        Form(
            "M N+1, 2, 2, 2",
            name="odd",
            values={"begin": [0, 1], "end": [_FAR, _FAR], "strides": [1, 2]},
        ),
        Form(
            "B M N, 2, 2, 2",
            name="backwards",
            values={"begin": [0, -1], "end": [_FAR, -_FAR], "strides": [1, -1]},
        ),
    ),
    attrs=_MASKS,
    formula="y[i] = x[begin + i * strides] along each axis, before end",
    constraints=(_LIST_RULE, _MASK_RULE),
    example=Example((_TABLE, [1, -1], [2, 0], [1, -2]), {"shrink_axis_mask": 1}),
)
def strided_slice(x: Array, begin: Array, end: Array, strides: Array, **masks: int) -> Array:
    """Index x as numpy does with slices, single positions, new axes and an ellipsis.

    Each entry of the lists is one item of the index, and the axes that are left are taken whole.
    Where masks mark the same entry, an ellipsis comes first, then a new axis, and then a single
    position. Bits past the last entry have no effect.
    """
    return _view(x, _whole(x, begin, end, strides, **masks))


def _chosen(
    x: Spec | Array,
    begin: _Const,
    end: _Const,
    axes: _Const | None,
    strides: _Const | None,
    **masks: int,
) -> list[_Item]:
    return _masked(x.shape, _along(x.shape, _slices(begin, end, strides), axes), masks)


def _chosen_lists(shape: Shape) -> Iterator[dict[str, Any]]:
    rank = len(shape)
    if rank:
        thirds = [n // 3 for n in shape]
        yield {"begin": thirds, "end": [_FAR] * rank, "axes": None, "strides": [1] * rank}
    for axis, n in enumerate(shape):
        yield {"begin": [-n - 5], "end": [n - n // 4], "axes": [axis], "strides": [2]}
    if rank > 1:
        yield {"begin": [1, 0], "end": [-1, _FAR], "axes": [-1, 0], "strides": [3, 1]}


def _chosen_calls(shape: Shape) -> Iterator[Sample]:
    for lists in _chosen_lists(shape):
        yield with_lists(shape, **lists)
    if shape:
        yield with_lists(shape, begin=[-1], end=[-_FAR], axes=[-1], strides=[-2])
        yield with_lists(shape, attrs={"end_mask": 1}, begin=[1], end=[0], axes=None, strides=None)


def _odd_columns(shapes: str) -> Form:
    return Form(
        f"{shapes}, 1, 1, 1, 1", values={"begin": [1], "end": [_FAR], "axes": [-1], "strides": [2]}
    )


@moving(
    Input("x"),
    _BEGIN,
    _END,
    _AXES,
    Input("strides", "The steps, of either sign; 1 if absent.", optional=True, const=True),
    dtypes="T I I I I -> T",
    also=ALSO_MOVED,
    shapes=lambda x, *consts, **masks: [_shape_of(x.shape, _chosen(x, *consts, **masks))],
    arrange=_chosen_calls,
    forms=(_odd_columns("M N+1"),),
    attrs=_MASKS,
    formula="y[i] = x[begin + i * strides] along each of axes, before end",
    constraints=(_LIST_RULE, "No axis is named twice.", _MASK_RULE),
    example=Example((_TABLE, [-1], [0], [1], [-2])),
)
def strided_slice_v2(
    x: Array, begin: Array, end: Array, axes: Array | None, strides: Array | None, **masks: int
) -> Array:
    """Take evenly spaced elements along some axes of x.

    The lists are first spread over all the axes of x, and the rest is strided_slice. So bit i of a
    mask belongs to axis i, wherever that stands in axes.
    """
    return _view(x, _chosen(x, begin, end, axes, strides, **masks))


def _target(
    var: Spec | Array, begin: _Const, end: _Const, strides: _Const, axes: _Const | None
) -> list[slice]:
    slices = _slices(begin, end, strides)
    if any(each.step < 0 for each in slices):
        raise Refused(f"strides must be positive, but is {listed(strides)}")
    return _along(var.shape, slices, axes)


def _assign_shapes(var: Spec, input_value: Spec, *consts: Any) -> list[Shape]:
    if input_value.shape != (wanted := _shape_of(var.shape, _target(var, *consts))):
        raise Refused(f"input_value is {input_value.shape}, but the slice is {wanted}")
    return [var.shape]


def _assign_calls(shape: Shape) -> Iterator[Sample]:
    for lists in _chosen_lists(shape):
        axes = lists.pop("axes")
        given = zip(axes or range(len(shape)), map(slice, *lists.values()), strict=True)
        slices = {axis % len(shape): each for axis, each in given}
        part = _shape_of(shape, [slices.get(axis, slice(None)) for axis in range(len(shape))])
        yield with_lists(shape, part, **lists, axes=axes)


@moving(
    Input("var", "The tensor to write to."),
    Input("input_value", "The new elements, in the shape of the slice."),
    _BEGIN,
    _END,
    Input("strides", "The steps.", const=True),
    _AXES,
    output=Output("var", updates="var"),
    dtypes="T T I I I I -> T",
    shapes=_assign_shapes,
    arrange=_assign_calls,
    forms=(_odd_columns("M 2*N+1, M N"),),
    formula="var[begin + i * strides] = input_value[i] along each of axes, before end",
    constraints=("The lists have one length. No axis is named twice, and strides are positive.",),
    example=Example((_TABLE, [[-1, -2], [-3, -4]], [1], [4], [2], [1])),
)
def strided_slice_assign_v2(var: Array, input_value: Array, *consts: Any) -> Array:
    """Overwrite evenly spaced elements of var, and keep the others."""
    result = var.copy()
    _view(result, _target(var, *consts))[...] = input_value
    return result

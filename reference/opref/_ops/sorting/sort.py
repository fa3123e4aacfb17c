"""Sorting, and the first k of a sort. Values and indices are judged together."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.axes import AXES_RULE, resolve_axes, single_axes
from opref._families.forms import folding
from opref._families.observed import observed
from opref._ops.sorting._order import (
    AXIS,
    AXIS_FORMS,
    INDEX_DTYPE,
    are_positions,
    index_signatures,
    indexed_shapes,
    same,
    slice_axes,
    stable_order,
)
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Example,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    operator,
)

_OUTPUTS = (Output("values"), Output("indices", "Where along the axis each value was found."))
_SIGNATURES = index_signatures((*FLOATS, "int32", "int64", "int8", "uint8", "uint64"))
_STABLE = Attr("stable", "bool", False, "Of equal elements, the lower position comes first.")
_BOUND = """\
Exact. Unless stable is set, the indices of a slice may be any distinct ones that give these \
values. Either way each value must be the element at the kernel's own index."""


def _ranked(
    x: Array, axis: int, call: Call, *, descending: bool, stable: bool, ordered: bool
) -> tuple[Array, Array]:
    """As many of each slice as the call asks for, by the kernel's indices where they are right."""
    shape = call.outputs[0].shape
    line = np.moveaxis(np.atleast_1d(x), axis, -1)
    indices = stable_order(line, descending=descending)[..., : shape[axis] if shape else 1]
    if (got := observed(call, 1)) is not None and not (stable and ordered):
        own = np.moveaxis(np.atleast_1d(got), axis, -1)
        own = np.where(are_positions(own, line.shape[-1]), own, indices)
        # What must agree: the positions themselves, or only the elements there.
        mine, due = (i if stable else np.take_along_axis(line, i, -1) for i in (own, indices))
        if not ordered:
            mine, due = np.sort(mine, -1), np.sort(due, -1)
        indices = np.where(same(mine, due).all(-1, keepdims=True), own, indices)
    values, indices = (
        np.moveaxis(each, -1, axis).reshape(shape)
        for each in (np.take_along_axis(line, indices, -1), indices)
    )
    return values, indices.astype(call.outputs[1].dtype)


def _sorts(shape: Shape) -> Iterator[Sample]:
    for i, axis in enumerate(single_axes(len(shape))):
        yield Sample((shape,), {"axis": axis, "descending": i % 2 == 1, "stable": i % 4 > 1})


@operator(
    Input("x"),
    outputs=_OUTPUTS,
    signatures=_SIGNATURES,
    shapes=indexed_shapes,
    arrange=_sorts,
    forms=AXIS_FORMS,
    family="sorting",
    attrs=(
        AXIS,
        Attr("descending", "bool", False, "The largest comes first."),
        _STABLE,
        INDEX_DTYPE,
    ),
    formula=(
        "values[i] = x[indices[i]] along axis\n"
        "values[i] >= values[i + 1] if descending, else values[i] <= values[i + 1]"
    ),
    bound=_BOUND,
    constraints=(AXES_RULE,),
    reduces=slice_axes,
    example=Example(([3, 1, 4, 1, 5],), {"stable": True}),
    joint=True,
)
def sort(
    x: Array, *, axis: int, descending: bool, stable: bool, call: Call, **_: str
) -> tuple[Array, Array]:
    """Sort each slice along one axis, and give the positions that the elements had.

    NaN is above every number, and -0 ties with +0. The default dtype of the indices is PyTorch's;
    CANN's is int32.
    """
    return _ranked(x, axis, call, descending=descending, stable=stable, ordered=True)


def _top_shapes(x: Spec, *, k: int, axis: int, **_: Any) -> list[Shape]:
    axes = resolve_axes(axis, len(x.shape))
    least, most = (0, x.shape[axis]) if axes else (1, 1)
    if not least <= k <= most:
        raise Refused(f"k is {k}, but must be from {least} to {most}")
    return [tuple(k if i in axes else n for i, n in enumerate(x.shape))] * 2


def _tops(shape: Shape) -> Iterator[Sample]:
    for i, axis in enumerate(single_axes(len(shape))):
        length = shape[axis] if shape else 1
        k = (min(length, 8), (length + 1) // 2, length)[i % 3]
        flags = {"largest": i % 2 == 0, "sorted": i % 5 != 3, "stable": i % 4 > 1}
        yield Sample((shape,), {"k": k, "axis": axis, **flags})


@operator(
    Input("x", "Logits, or any other scores."),
    outputs=_OUTPUTS,
    signatures=_SIGNATURES,
    shapes=_top_shapes,
    arrange=_tops,
    forms=tuple(
        folding(shape, name, "k <= R", attrs={"k": 2, "axis": axis}, given=("k",))
        for name, shape, axis in (("rows", "M R", -1), ("middle", "M R N", 1))
    ),
    family="sorting",
    attrs=(
        Attr("k", "int", None, "How many elements of each slice to take.", samples=(3, 1, 50)),
        AXIS,
        Attr("largest", "bool", True, "Take the largest, and otherwise the smallest."),
        Attr("sorted", "bool", True, "The best comes first. Otherwise any order passes."),
        _STABLE,
        INDEX_DTYPE,
    ),
    formula=(
        "values[i] = x[indices[i]] along axis, for i < k\n"
        "values is the k greatest elements if largest, else the k least"
    ),
    bound=_BOUND,
    constraints=(AXES_RULE, "k is from 0 to the length of the axis."),
    reduces=slice_axes,
    example=Example(([3, 1, 4, 1, 5],), {"k": 2}),
    joint=True,
)
def top_k(
    x: Array, *, axis: int, largest: bool, sorted: bool, stable: bool, call: Call, **_: Any
) -> tuple[Array, Array]:
    """Take the k largest elements of each slice, and their positions.

    NaN is above every number, and -0 ties with +0. ONNX breaks a tie toward the lower position,
    which is stable; PyTorch promises no order.
    """
    return _ranked(x, axis, call, descending=largest, stable=stable, ordered=sorted)

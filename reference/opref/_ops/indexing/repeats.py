"""Repeating each slice along an axis, and the gradient of that."""

from collections.abc import Iterator

import numpy as np

from opref._ops._axes import axis_of
from opref._ops.indexing import _positions as positions
from opref._ops.indexing._combining import scattered
from opref._ops.indexing._moving import listed, moving, result_shape, with_axis, with_lists
from opref._ops.indexing._scattering import ANY_ORDER, scattering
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

_FLAT = 1000  # CANN's value of axis for a tensor that is read as one long row
_REPEATS = Input("repeats", "A count for each slice, or one for all.", const=True)


def _counts(repeats: Spec | Array) -> list[int]:
    counts = listed(repeats)
    if min(counts, default=0) < 0:
        raise Refused(f"repeats holds the negative count {min(counts)}")
    return counts


def _shapes(x: Spec, repeats: Spec, *, axis: int) -> list[Shape]:
    shape, axis = ((x.size,), 0) if axis == _FLAT else (x.shape, axis)
    length, counts = shape[axis_of("axis", axis, len(shape))], _counts(repeats)
    if len(counts) not in (1, length):
        raise Refused(f"repeats holds {len(counts)} counts, for {length} slices")
    total = counts[0] * length if len(counts) == 1 else sum(counts)
    return [result_shape(with_axis(shape, axis, total))]


def _uneven(length: int) -> list[int]:
    return [(2, 0, 1, 3)[i % 4] for i in range(length)]


def _calls(shape: Shape) -> Iterator[Sample]:
    for axis, length in enumerate(shape):
        yield with_lists(shape, attrs={"axis": axis}, repeats=[2])
        if length <= 4096:
            yield with_lists(shape, attrs={"axis": axis - len(shape)}, repeats=_uneven(length))
    yield with_lists(shape, repeats=[3])


@moving(
    Input("x"),
    _REPEATS,
    dtypes="T I -> T",
    also=("int16", "uint16", "uint32", "uint64"),
    shapes=_shapes,
    arrange=_calls,
    forms=(
        Form("M N, 1", name="rows", attrs={"axis": 0}, values={"repeats": [3]}),
        Form("M N, 1", name="last", attrs={"axis": -1}, values={"repeats": [2]}),
    ),
    attrs=(Attr("axis", "int", _FLAT, "-1 is the last. With 1000, x is one long row."),),
    formula="s = sum(repeats[:i])\ny[s : s + repeats[i]] = x[i], along axis",
    constraints=("No count is negative.",),
    example=Example(([1, 2, 3], [2, 0, 1])),
)
def repeat_interleave(x: Array, repeats: Array, *, axis: int) -> Array:
    """Repeat each slice along an axis, with its copies side by side."""
    return np.repeat(x, np.array(listed(repeats), np.int64), None if axis == _FLAT else axis)


def _grad_shapes(y_grad: Spec, repeats: Spec, *, axis: int) -> list[Shape]:
    length, counts = y_grad.shape[axis_of("axis", axis, len(y_grad.shape))], _counts(repeats)
    if len(counts) == 1 and counts[0] and length % counts[0] == 0:
        return [with_axis(y_grad.shape, axis, length // counts[0])]
    if sum(counts) != length:
        raise Refused(f"repeats adds up to {sum(counts)}, for {length} slices of y_grad")
    return [with_axis(y_grad.shape, axis, len(counts))]


def _grad_calls(shape: Shape) -> Iterator[Sample]:
    for axis, length in enumerate(shape):
        uneven = [length // 3, 0, length - length // 3]
        yield with_lists(shape, attrs={"axis": axis - len(shape)}, repeats=uneven)
        yield with_lists(shape, attrs={"axis": axis}, repeats=[2 - length % 2])


@scattering(
    Input("y_grad", "The gradient by the forward result."),
    _REPEATS,
    output=Output("x_grad", "The gradient by the forward input."),
    dtypes="T I -> T",
    taken=FLOATS,
    shapes=_grad_shapes,
    arrange=_grad_calls,
    forms=(
        Form("3*M N, 1", name="rows", attrs={"axis": 0}, values={"repeats": [3]}),
        Form("M 2*N, 1", name="last", attrs={"axis": -1}, values={"repeats": [2]}),
    ),
    attrs=(Attr("axis", "int", -1, "The axis of the copies; -1 is the last."),),
    formula="s = sum(repeats[:i])\nx_grad[i] = sum(y_grad[s : s + repeats[i]]), along axis",
    bound=ANY_ORDER,
    constraints=("The counts add up to the length of the axis, or the only one divides it.",),
    example=Example(([1, 10, 100], [2, 0, 1])),
)
def repeat_interleave_grad(
    y_grad: Array, repeats: Array, *, axis: int, call: Call, narrow: bool = False
) -> Estimate:
    """Carry a gradient back through repeat_interleave: add up the copies of each slice."""
    zeros = np.zeros(call.outputs[0].shape, y_grad.dtype)
    sources = np.repeat(np.arange(zeros.shape[axis]), listed(repeats))
    at = positions.slice_positions(zeros.shape, sources, axis)
    return scattered(zeros, at, y_grad, "add", call, narrow=narrow, with_data=False)

"""Operators that keep the elements and change the shape, or repeat them into a larger one."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._ops.indexing._moving import ALSO_MOVED, listed, moving, result_shape, with_lists
from opref.declare import Array, Attr, Call, Example, Form, Input, Refused, Sample, Shape, Spec
from opref.spec import MAX_RANK


def _reshape_shapes(
    x: Spec, shape: Spec, *, axis: int, num_axes: int, allowzero: bool
) -> list[Shape]:
    rank, wanted = len(x.shape), listed(shape)
    start = axis + rank + 1 if axis < 0 else axis
    stop = rank if num_axes == -1 else start + num_axes
    if not 0 <= start <= stop <= rank:
        raise Refused(f"axis {axis} and num_axes {num_axes} do not fit x of rank {rank}")
    old = x.shape[start:stop]
    if not allowzero and 0 in wanted[len(old) :]:
        raise Refused(f"shape is {wanted}, but {old} has no axis for each 0 to copy")
    new = [old[i] if size == 0 and not allowzero else size for i, size in enumerate(wanted)]
    if new.count(-1) == 1 and (known := -math.prod(new)) > 0:
        new[new.index(-1)] = math.prod(old) // known
    if min(new, default=0) < 0 or math.prod(new) != math.prod(old):
        raise Refused(f"shape is {wanted}, which the elements of {old} do not fill exactly")
    return [result_shape((*x.shape[:start], *new, *x.shape[stop:]))]


def _reshape_calls(shape: Shape) -> Iterator[Sample]:
    yield with_lists(shape, shape=[-1])
    yield with_lists(shape, shape=shape[::-1], attrs={"allowzero": True})
    if shape and shape[0]:
        yield with_lists(shape, shape=[0, -1])
    if 0 < len(shape) < MAX_RANK:
        yield with_lists(shape, shape=[1, -1], attrs={"axis": -2, "num_axes": 1})


@moving(
    Input("x"),
    Input("shape", "The new sizes. One may be -1, for whatever is left.", const=True),
    dtypes="T I -> T",
    shapes=_reshape_shapes,
    arrange=_reshape_calls,
    forms=(
        Form("M N, 1", name="flat", values={"shape": [-1]}),
        Form("M H 4*N, 3", "M >= 1 and H >= 1", name="split", values={"shape": [0, 4, -1]}),
    ),
    attrs=(
        Attr("axis", "int", 0, "The first axis that is replaced; if negative, rank + 1 is added."),
        Attr("num_axes", "int", -1, "How many axes are replaced; -1 for all from axis on."),
        Attr("allowzero", "bool", False, "A size of 0 is 0, and does not copy that of x."),
    ),
    formula="y = the elements of x, row by row",
    constraints=("y has as many elements as x. A -1 needs the other sizes to be above 0.",),
    example=Example(([[1, 2, 3], [4, 5, 6]], [3, -1])),
)
def reshape(x: Array, shape: Array, *, call: Call, **_: Any) -> Array:
    """Give the elements of x another shape, in the same order.

    The order is that of the indices, wherever the elements lie in memory. As in ONNX and Caffe, a
    size of 0 copies the size that x has there. PyTorch and numpy behave as with allowzero.
    """
    return x.reshape(call.outputs[0].shape)


def _expand_shapes(x: Spec, shape: Spec) -> list[Shape]:
    wanted = listed(shape)
    rank = max(len(wanted), len(x.shape))
    old, new = ((1,) * (rank - len(sizes)) + tuple(sizes) for sizes in (x.shape, wanted))
    found = []
    for axis, (have, want) in enumerate(zip(old, new, strict=True)):
        keeps = want in (1, have) or (want == -1 and axis >= rank - len(x.shape))
        if not keeps and (have != 1 or want < 0):
            raise Refused(f"x is {x.shape}, which does not broadcast with the shape {wanted}")
        found.append(have if keeps else want)
    return [result_shape(found)]


def _expand_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) < MAX_RANK:
        yield with_lists(shape, shape=[2, *shape])
    for axis, size in enumerate(shape):
        narrow = (*shape[:axis], 1, *shape[axis + 1 :])
        others = 1 if axis % 2 else -1
        yield with_lists(narrow, shape=[size, *[others] * (len(shape) - axis - 1)])


@moving(
    Input("x"),
    Input("shape", "The sizes to broadcast with. -1 keeps a size of x.", const=True),
    dtypes="T I -> T",
    shapes=_expand_shapes,
    arrange=_expand_calls,
    forms=(
        Form("M 1 N, 3", name="middle", values={"shape": [1, 3, 1]}),
        Form("M 1, 2", name="last", values={"shape": [-1, 5]}),
    ),
    formula="y[i] = x[0] along each axis of x with size 1, else x[i]",
    constraints=("The shape of x and shape broadcast together as in numpy.",),
    example=Example(([[1], [2]], [2, 3])),
)
def expand(x: Array, shape: Array, *, call: Call) -> Array:
    """Broadcast x with a shape.

    As in ONNX, a size of 1 keeps that of x, and shape may be shorter than the shape of x.
    As in PyTorch, -1 keeps it too.
    """
    return np.broadcast_to(x, call.outputs[0].shape)


def _broadcast_shapes(x: Spec, shape: Spec) -> list[Shape]:
    wanted, (found,) = listed(shape), _expand_shapes(x, shape)
    if len(found) > len(wanted) or any(
        n not in (-1, m) for n, m in zip(wanted, found, strict=True)
    ):
        raise Refused(f"x is {x.shape}, which does not broadcast to the shape {wanted}")
    return [found]


def _broadcast_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) < MAX_RANK:
        yield with_lists(shape, shape=[2, *shape])
    for axis, size in enumerate(shape):
        narrow = (*shape[:axis], 1, *shape[axis + 1 :])
        yield with_lists(narrow, shape=[*shape[:axis], size, *[-1] * (len(shape) - axis - 1)])


@moving(
    Input("x"),
    Input("shape", "The shape of y. -1 keeps a size of x.", const=True),
    dtypes="T I -> T",
    also=ALSO_MOVED,
    shapes=_broadcast_shapes,
    arrange=_broadcast_calls,
    forms=(
        Form("M 1 N, 3", name="middle", values={"shape": [-1, 3, -1]}),
        Form("M 1, 2", name="last", values={"shape": [-1, 5]}),
    ),
    formula="y[i] = x[0] along each axis of x with size 1, else x[i]",
    constraints=("Counted from the last axis, each size of x is 1 or that in shape.",),
    example=Example(([[1], [2]], [2, 3])),
)
def broadcast_to(x: Array, shape: Array, *, call: Call) -> Array:
    """Broadcast x to a shape. Unlike in expand, the shape itself is not broadcast."""
    return np.broadcast_to(x, call.outputs[0].shape)


def _tile_shapes(x: Spec, multiples: Spec) -> list[Shape]:
    counts = listed(multiples)
    if min(counts, default=0) < 0:
        raise Refused(f"multiples must not be negative, but is {counts}")
    rank = max(len(counts), len(x.shape))
    sizes, times = ((1,) * (rank - len(each)) + tuple(each) for each in (x.shape, counts))
    return [result_shape(size * n for size, n in zip(sizes, times, strict=True))]


def _tile_calls(shape: Shape) -> Iterator[Sample]:
    rank = len(shape)
    yield with_lists(shape, multiples=[2])
    for axis in range(rank - 1):
        yield with_lists(shape, multiples=[{axis: 2, rank - 1: 3}.get(i, 1) for i in range(rank)])
    if rank < MAX_RANK:
        yield with_lists(shape, multiples=[2, *[1] * rank])
    if rank > 2:
        yield with_lists(shape, multiples=[0, 1])


@moving(
    Input("x"),
    Input("multiples", "How many times x is laid along each axis.", const=True),
    dtypes="T I -> T",
    shapes=_tile_shapes,
    arrange=_tile_calls,
    forms=(
        Form("M N, 2", name="last", values={"multiples": [1, 2]}),
        Form("B M N, 3", name="outer", values={"multiples": [2, 2, 1]}),
    ),
    formula="y[i] = x[i modulo the size of x] along each axis",
    constraints=("No multiple is negative.",),
    example=Example(([[1, 2], [3, 4]], [1, 2])),
)
def tile(x: Array, multiples: Array) -> Array:
    """Lay copies of x side by side.

    Whichever of multiples and the shape of x is shorter gets leading ones, as in numpy and PyTorch.
    """
    return np.tile(x, listed(multiples))

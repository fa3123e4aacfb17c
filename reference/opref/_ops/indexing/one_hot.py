"""Marking classes along a new axis."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opref._operator import Operator
from opref._ops.indexing._moving import (
    NEGATIVE_INDICES,
    first,
    moving,
    one_value,
    result_shape,
)
from opref.declare import (
    Array,
    Attr,
    Example,
    Form,
    Input,
    Refused,
    Sample,
    Shape,
    Signature,
    Spec,
)
from opref.spec import MAX_RANK


def _one_hot_shapes(x: Spec, depth: Spec, *_: Spec, axis: int, **__: bool) -> list[Shape]:
    rank = len(x.shape) + 1
    if not -rank <= axis < rank:
        raise Refused(f"axis is {axis}, which is no axis of a result of rank {rank}")
    axis %= rank
    return [result_shape((*x.shape[:axis], one_value("depth", depth), *x.shape[axis:]))]


def _one_hot_calls(shape: Shape) -> Iterator[Sample]:
    for axis in range(-1, len(shape)) if len(shape) < MAX_RANK else ():
        attrs = {"axis": axis, "negative_index_support": axis % 2 == 0}
        yield Sample((shape, (), (), ()), attrs, {"depth": 4 + axis})


def _also_from_bytes(op: Operator) -> Operator:
    """CANN's kernel takes uint8 classes too."""
    narrow = [each for each in op.signatures if each.inputs[:2] == ("int32", "int32")]
    twins = (Signature(("uint8", *each.inputs[1:]), each.outputs, optional=True) for each in narrow)
    return replace(op, signatures=(*op.signatures, *twins))


@_also_from_bytes
@moving(
    Input("x", "The classes.", domain=(-7, 7)),
    Input("depth", "The number of classes.", const=True),
    Input("on_value", "What marks the class.", scalar=True),
    Input("off_value", "What the other places hold.", scalar=True),
    dtypes="I J T T -> T",
    shapes=_one_hot_shapes,
    arrange=_one_hot_calls,
    forms=(
        Form("N, (), (), ()", name="last", attrs={"axis": -1}, values={"depth": 5}),
        Form("M N, (), (), ()", name="middle", attrs={"axis": 1}, values={"depth": 3}),
    ),
    attrs=(Attr("axis", "int", -1, "The place of the new axis in y."), NEGATIVE_INDICES),
    formula="y[..., j] = on_value if x == j, else off_value",
    constraints=("depth holds one value, which is not negative.",),
    example=Example(([0, 2, -1], 3, 1, 0)),
)
def one_hot(
    x: Array,
    depth: Array,
    on_value: Array,
    off_value: Array,
    *,
    axis: int,
    negative_index_support: bool,
) -> Array:
    """Mark the class of each element along a new axis.

    A class out of range is marked nowhere, as in TensorFlow and ONNX. PyTorch refuses it.
    """
    count, classes = one_value("depth", depth), x.astype(np.int64)[..., None]
    if negative_index_support:
        classes = np.where(classes < 0, classes + count, classes)
    y = np.where(classes == np.arange(count), first(on_value), first(off_value))
    return np.moveaxis(y, -1, axis)

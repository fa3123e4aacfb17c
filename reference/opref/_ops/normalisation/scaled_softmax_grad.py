"""The gradient of a softmax, fused with a product."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.axes import AXES_RULE, resolve_axes, single_axes
from opref._families.elementwise import broadcast_shape, common_shape
from opref._families.forms import along_axes
from opref._families.plain import plain
from opref.declare import (
    FLOATS,
    Attr,
    Axes,
    Call,
    Example,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    signatures,
)


def _shapes(grad: Spec, x1: Spec, x2: Spec, *, axes: int, **_: Any) -> list[Shape]:
    shape = common_shape({"grad": grad, "x1": x1})
    resolve_axes(axes, len(shape))
    if broadcast_shape({"x1": x1, "x2": x2}) != shape:
        raise Refused(f"x2 is {x2.shape}, which does not broadcast to {shape}")
    return [shape]


def _calls(shape: Shape) -> Iterator[Sample]:
    for axis in single_axes(len(shape)) if shape else ():
        for factor in (shape, (1,)):
            yield Sample((shape, shape, factor), {"axes": axis})


def _slices(call: Call) -> dict[str, Axes]:
    axes = resolve_axes(call.attrs["axes"], len(call.outputs[0].shape))
    return {"grad": axes, "x1": axes}


@plain(
    Input("grad", "The incoming gradient."),
    Input("x1", "The output of the softmax.", domain=(0, 1)),
    Input("x2", "A factor, such as the scale of attention's scores."),
    outputs=[Output("y")],
    signatures=signatures("T T T -> T", T=FLOATS),
    shapes=_shapes,
    arrange=_calls,
    forms=along_axes(
        lambda s, axes: {"shapes": f"{s}, {s}, {s}", "attrs": {"axes": axes[0]}}, several=False
    ),
    family="normalisation",
    attrs=(
        Attr("axes", "int", 1, "The one axis of a slice."),
        Attr("keep_dims", "bool", True, "The sum keeps its axis, as it must.", (True,)),
    ),
    formula="y = x2 * x1 * (grad - sum(grad * x1)) over each slice",
    constraints=("grad and x1 have one shape, to which x2 broadcasts.", AXES_RULE),
    reduces=_slices,
    unprobed={"attribute": "keep_dims has one value, and the axis has a group of its own"},
    example=Example(([[1, 0]], [[0.25, 0.75]], [2])),
    traits=(),
)
def softmax_grad_ext(grad: Any, x1: Any, x2: Any, *, axes: int, **_: Any) -> Any:
    """Apply softmax_grad, and multiply the result by x2. The incoming gradient comes first."""
    return x1 * (grad - np.sum(grad * x1, resolve_axes(axes, x1.ndim), keepdims=True)) * x2

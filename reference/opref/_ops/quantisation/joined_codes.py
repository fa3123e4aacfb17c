"""Concatenation in an int8 model, where each tensor has a scale of its own."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.plain import plain
from opref._ops._axes import axis_of
from opref._ops.quantisation._codes import CODES, centred, encoded
from opref.declare import (
    Attr,
    Call,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    signatures,
)


def _shapes(
    x: list[Spec], scales: list[Spec], zeros: list[Spec], *stored: Spec, axis: int
) -> list[Shape]:
    if any(spec.size != 1 for spec in (*scales, *zeros, *stored)):
        raise Refused("each scale and each zero point must have one element")
    along = axis_of("axis", axis, len(x[0].shape))
    if len({(len(each.shape), each.shape[:along], each.shape[along + 1 :]) for each in x}) > 1:
        raise Refused(f"the tensors must agree in every axis but {axis}")
    length = sum(each.shape[along] for each in x)
    return [(*x[0].shape[:along], length, *x[0].shape[along + 1 :])]


def _calls(shape: Shape) -> Iterator[Sample]:
    for axis in dict.fromkeys([len(shape) - 1, 0]) if shape else ():
        other = (*shape[:axis], 3, *shape[axis + 1 :])
        yield Sample(([shape, other], [(), ()], [(), ()], (), ()), {"axis": axis})


@plain(
    Input("x", "Codes.", many=True, domain=(-128, 255)),
    Input("x_scale", "For each tensor, the step between codes.", many=True, domain=(2**-6, 2**-4)),
    Input("x_zero_point", "For each tensor, the code of 0.", many=True, domain=(0, 64)),
    Input("y_scale", "The step between codes of y.", domain=(2**-4, 2**-3)),
    Input("y_zero_point", "The code of 0.", domain=(0, 64)),
    outputs=[Output("y", "Codes.")],
    signatures=signatures("Q float32 Q float32 Q -> Q", Q=("uint8", "int8")),
    shapes=_shapes,
    arrange=_calls,
    forms=(Form("[M A N, M B N], [(), ()], [(), ()], (), ()", attrs={"axis": 1}),),
    attrs=(Attr("axis", "int", 1, "The axis to join along."),),
    family="quantisation",
    quantises=True,
    formula=(
        "v = (x[i] - x_zero_point[i]) * x_scale[i] for each i, joined along axis\n"
        "y = saturate(rint(v / y_scale) + y_zero_point)\n"
        "saturate(t) = the nearest value to t in the range of y\n"
        "rint(t) = the nearest integer to t, with ties to even"
    ),
    bound=CODES,
    constraints=(
        "The tensors have rank 1 or more, and agree in every axis but axis.",
        "Each scale and each zero point has one element.",
    ),
    example=Example(([[10, 20], [7]], [0.5, 2], [10, 0], 1, 5), {"axis": 0}),
)
def quantized_concat(
    x: Any,
    x_scale: Any,
    x_zero_point: Any,
    y_scale: Any,
    y_zero_point: Any,
    *,
    axis: int,
    call: Call,
) -> Any:
    """Join tensors of codes along an axis, and bring them to one scale."""
    each = zip(x, x_scale, x_zero_point, strict=True)
    values = [centred(codes, zero.reshape(())) * scale.reshape(()) for codes, scale, zero in each]
    quotient = np.concatenate(values, axis) / y_scale.reshape(())
    return encoded(quotient, call.outputs[0].dtype, y_zero_point.reshape(()))

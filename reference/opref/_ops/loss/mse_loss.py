"""The squared-error loss and its gradient."""

import dataclasses
from typing import Any

import numpy as np

from opref._families.elementwise import common_shape
from opref._families.forms import folding
from opref._families.reduction import reshaped
from opref._ops.loss._reduction import MODES, REDUCTION
from opref.bounds._sums import overflows, sum_overflows, vanishes
from opref.declare import (
    FLOATS,
    Array,
    Axes,
    Call,
    Estimate,
    Example,
    Gradient,
    Input,
    Output,
    Sample,
    Shape,
    Spec,
    average,
    elementwise,
    operator,
    signatures,
    total,
)


def _shapes(predict: Spec, label: Spec, *, reduction: str) -> list[Shape]:
    shape = common_shape({"predict": predict, "label": label})
    return [shape if reduction == "none" else ()]


def _reduces(call: Call) -> dict[str, Axes]:
    assert call.inputs[0] is not None
    axes = tuple(range(len(call.inputs[0].shape)))
    return {} if call.attrs["reduction"] == "none" else {"predict": axes, "label": axes}


@operator(
    Input("predict"),
    Input("label"),
    outputs=(Output("y"),),
    signatures=signatures("T T -> T", T=FLOATS),
    shapes=_shapes,
    arrange=lambda shape: [Sample((shape, shape), {"reduction": mode}) for mode in MODES],
    forms=(folding("... R, ... R"),),
    family="loss",
    attrs=(REDUCTION,),
    formula=(
        "e = (predict - label) ** 2\n"
        "y = e if reduction is 'none', sum(e) if it is 'sum', else avg(e)"
    ),
    bound=(
        "e takes 3 roundings, since squaring doubles that of the difference. The sum and the mean "
        "add the bounds of reduce_sum and reduce_mean. Infinity passes where sum(e) overflows "
        "float32."
    ),
    constraints=("predict, label have one shape.",),
    reduces=_reduces,
    example=Example(([1, 2, 3], [1, 0, 0])),
    sums_apart=True,
)
def mse_loss(predict: Array, label: Array, *, reduction: str) -> Estimate | Array:
    """Square the differences, and return them, their sum or their mean.

    The sum and the mean are scalars. No elements give 0 and NaN.
    """
    e, axes = np.square(predict - label), tuple(range(predict.ndim))
    if reduction == "none":
        return Estimate(e, 4 * e, underflow=1)
    if reduction == "sum":
        return reshaped(total(e, axes, roundings=3), ())
    mean = average(e, axes, roundings=3)
    overflowed = np.where(sum_overflows(e, axes), mean.value + np.inf, mean.value)
    return reshaped(dataclasses.replace(mean, alternatives=(overflowed,)), ())


@elementwise(
    "predict",
    "label",
    Input("dout", "The incoming gradient."),
    broadcast=True,
    family="loss",
    attrs=(REDUCTION,),
    formula="y = 2 * (predict - label) * dout, divided by the size of predict for the mean",
    bound=(
        "6 roundings, for the difference, the count, its reciprocal and the products in any "
        "association. A result is unspecified where a partial product overflows float32, or "
        "underflows beside an infinity."
    ),
    gradient=Gradient("mse_loss", grad="dout", x="predict"),
    example=Example(([1, 2, 3], [1, 0, 0], 1), {"reduction": "sum"}),
)
def mse_loss_grad(predict: Array, label: Array, dout: Array, *, reduction: str) -> Any:
    """Carry a gradient back through mse_loss, to predict.

    The mean divides by the number of elements that predict has before broadcasting.
    """
    scale = 2 / max(predict.size, 1) if reduction == "mean" else 2.0
    gap = predict - label
    value = scale * gap * dout
    early = overflows(2 * gap) | overflows(2 * dout) | overflows(2 * gap * dout)
    faint = np.isinf(value) & (vanishes(scale * gap) | vanishes(scale * dout))
    floor = 2 + np.abs(gap) + np.abs(dout)
    return Estimate(value, 6 * np.abs(value), floor, unspecified=early | faint)

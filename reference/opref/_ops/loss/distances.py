"""Losses of the distance between a prediction and its label, and their gradients."""

from dataclasses import replace
from typing import Any

import numpy as np

from opref._ops.loss._pointwise import loss, loss_grad, weighted
from opref.declare import Attr, Example, Gradient, Input, Refusal

_PAIR = (Input("predict"), Input("label"))
_DOUT = Input("dout", "The incoming gradient; 1 if absent.", optional=True)
_BETA = Attr(
    "beta", "float", 1.0, "Where the parabola ends.", samples=(0.11, 0.0), aliases=("sigma",)
)
_SIGMA = replace(_BETA, name="sigma", aliases=("beta",))
_DELTA = Attr("delta", "float", 1.0, "Where the parabola ends.", samples=(0.3, 2.5))
_NEGATIVE_BETA = Refusal("beta < 0, or NaN", lambda a: not a["beta"] >= 0, {"beta": -1.0})
_NEGATIVE_SIGMA = Refusal("sigma < 0, or NaN", lambda a: not a["sigma"] >= 0, {"sigma": -1.0})
_NO_DELTA = Refusal("delta <= 0, or NaN", lambda a: not a["delta"] > 0, {"delta": 0.0})
_VALUES = [0.5, 2, -3], [0, 0, 0]
_EXAMPLE = Example(_VALUES, {"reduction": "none"})
_GRAD_EXAMPLE = Example((*_VALUES, 1), {"reduction": "sum"})


def _sign(predict: Any, label: Any) -> Any:
    return np.where(predict > label, 1.0, np.where(predict < label, -1.0, 0.0))


def _smoothed(predict: Any, label: Any, beta: float) -> Any:
    d = np.abs(predict - label)
    return np.where(d < beta, 0.5 * d * d / beta, d - 0.5 * beta) if beta else d


def _smoothed_slope(predict: Any, label: Any, beta: float) -> Any:
    return np.clip(predict - label, -beta, beta) / beta if beta else _sign(predict, label)


@loss(*_PAIR, formula="e = abs(predict - label)", example=_EXAMPLE)
def l1_loss(predict: Any, label: Any) -> Any:
    """Take the distances, and return them, their sum or their mean."""
    return np.abs(predict - label)


@loss(
    *_PAIR,
    attrs=(Attr("p", "int", 1, "The order. CANN has no other, and needs it stated.", (1,)),),
    formula="e = abs(predict - label)",
    example=_EXAMPLE,
)
def lp_loss(predict: Any, label: Any, **_: int) -> Any:
    """Apply l1_loss, under the name of CANN's kernel."""
    return _smoothed(predict, label, 0)


@loss_grad(
    Input("grads", "The incoming gradient."),
    *_PAIR,
    of=_PAIR,
    formula="dx = grads * (1 if predict > label, -1 if predict < label, else 0)",
    gradient=Gradient("l1_loss", grad="grads", x="predict"),
    example=Example((1, *_VALUES), {"reduction": "sum"}),
)
def l1_loss_grad(grads: Any, predict: Any, label: Any) -> Any:
    """Carry a gradient back through l1_loss, to predict. At a tie or a NaN the slope is 0."""
    return grads * _sign(predict, label)


@loss(
    *_PAIR,
    attrs=(_BETA,),
    formula="d = abs(predict - label)\ne = d * d / (2 * beta) if d < beta, else d - beta / 2",
    refusals=(_NEGATIVE_BETA,),
    example=_EXAMPLE,
)
def smooth_l1_loss(predict: Any, label: Any, *, beta: float) -> Any:
    """Take the distances, rounded off to a parabola below beta. With a beta of 0 it is l1_loss.

    The default reduction is PyTorch's. CANN's operator has none: its rows need 'none'.
    """
    return _smoothed(predict, label, beta)


@loss_grad(
    *_PAIR,
    _DOUT,
    of=_PAIR,
    attrs=(_BETA,),
    formula="dx = dout * min(max((predict - label) / beta, -1), 1)",
    refusals=(_NEGATIVE_BETA,),
    gradient=Gradient("smooth_l1_loss", grad="dout", x="predict"),
    example=_GRAD_EXAMPLE,
)
def smooth_l1_loss_grad(predict: Any, label: Any, dout: Any, *, beta: float) -> Any:
    """Carry a gradient back through smooth_l1_loss, to predict.

    With a beta of 0 it is l1_loss_grad. CANN's operator has no reduction: its rows need 'none'.
    """
    return weighted(_smoothed_slope(predict, label, beta), dout)


@loss(
    *_PAIR,
    attrs=(_SIGMA,),
    formula="d = abs(predict - label)\ne = d * d / (2 * sigma) if d < sigma, else d - sigma / 2",
    refusals=(_NEGATIVE_SIGMA,),
    example=_EXAMPLE,
)
def smooth_l1_loss_v2(predict: Any, label: Any, *, sigma: float) -> Any:
    """Apply smooth_l1_loss, whose beta is called sigma here."""
    return _smoothed(predict, label, sigma)


@loss_grad(
    *_PAIR,
    Input("dout", "The incoming gradient."),
    of=_PAIR,
    attrs=(_SIGMA,),
    formula="dx = dout * min(max((predict - label) / sigma, -1), 1)",
    refusals=(_NEGATIVE_SIGMA,),
    gradient=Gradient("smooth_l1_loss_v2", grad="dout", x="predict"),
    example=_GRAD_EXAMPLE,
)
def smooth_l1_loss_grad_v2(predict: Any, label: Any, dout: Any, *, sigma: float) -> Any:
    """Carry a gradient back through smooth_l1_loss_v2, to predict."""
    return _smoothed_slope(predict, label, sigma) * dout


@loss(
    *_PAIR,
    attrs=(_DELTA,),
    formula="d = abs(predict - label)\ne = d * d / 2 if d < delta, else delta * (d - delta / 2)",
    refusals=(_NO_DELTA,),
    example=_EXAMPLE,
)
def huber_loss(predict: Any, label: Any, *, delta: float) -> Any:
    """Take half the squared distances, which go on in a straight line from delta."""
    d = np.abs(predict - label)
    return np.where(d < delta, 0.5 * d * d, delta * (d - 0.5 * delta))


@loss_grad(
    *_PAIR,
    _DOUT,
    of=_PAIR,
    attrs=(_DELTA,),
    formula="dx = dout * min(max(predict - label, -delta), delta)",
    refusals=(_NO_DELTA,),
    gradient=Gradient("huber_loss", grad="dout", x="predict"),
    example=_GRAD_EXAMPLE,
)
def huber_loss_grad(predict: Any, label: Any, dout: Any, *, delta: float) -> Any:
    """Carry a gradient back through huber_loss, to predict."""
    return weighted(np.clip(predict - label, -delta, delta), dout)

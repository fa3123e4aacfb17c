"""Losses between two probabilities, and their gradients."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opref._families.elementwise import broadcast_shape
from opref._families.general import Declarer
from opref._families.marks import computed_as, only_where
from opref._families.plain import plain
from opref._ops._gates import sigmoid
from opref._ops.loss._pointwise import divisor, loss, loss_grad, weighted
from opref._ops.loss._reduction import MODES, REDUCTION
from opref.declare import (
    FLOATS,
    Attr,
    Example,
    Form,
    Gradient,
    Input,
    Output,
    Sample,
    Shape,
    Spec,
    Trait,
    Variant,
    signatures,
)

_LABEL = Input("y", "The true probability.", domain=(0, 1))
_PROBABILITIES = (Input("x", "The predicted probability.", domain=(0, 1)), _LABEL)
_LOGITS = (Input("x", "The logit of the predicted probability.", domain=(-8, 8)), _LABEL)
_DISTRIBUTIONS = (
    Input("x", "The logarithms of the predicted probabilities.", domain=(-8, 0)),
    Input("target", "The true probabilities, or their logarithms.", domain=(0, 1)),
)
_WEIGHT = Input("weight", "That of each element; 1 if absent.", optional=True, domain=(0.1, 2))
_POS_WEIGHT = Input(
    "pos_weight", "That of the positives; 1 if absent.", optional=True, domain=(0.1, 4)
)
_GRAD = Input("grad_output", "The incoming gradient.")
_LOG_TARGET = Attr("log_target", "bool", False, "target holds logarithms.")
_KL_MODES = (*MODES, "batchmean")
_EACH, _SUMMED = {"reduction": "none"}, {"reduction": "sum"}
_LOWEST_LOG = -100.0
_LEAST_VARIANCE = float(np.float32(1e-12))  # PyTorch has this number in float64 too


def _are_probabilities(x: Any, y: Any) -> Any:
    return (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)


@loss(
    *_PROBABILITIES,
    _WEIGHT,
    formula="e = -weight * (y * max(ln(x), -100) + (1 - y) * max(ln(1 - x), -100))",
    bound="It is also unspecified where x or y is not from 0 to 1.",
    boundaries={"x": (0, 1), "y": (0, 1)},
    example=Example(([0.5, 0, 1], [1, 1, 1], None), _EACH),
)
def binary_cross_entropy(x: Any, y: Any, weight: Any) -> Any:
    """Take the cross-entropy of two probabilities. Each logarithm stops at -100, as in PyTorch."""
    # 1 - x is exact from a half on.
    rest = np.where(x < 0.5, computed_as(np.log1p(-x), np.log(1 - x)), np.log1p(-x))
    logs = y * np.maximum(np.log(x), _LOWEST_LOG) + (1 - y) * np.maximum(rest, _LOWEST_LOG)
    return only_where(_are_probabilities(x, y), weighted(-logs, weight))


@loss_grad(
    *_PROBABILITIES,
    _GRAD,
    _WEIGHT,
    of=_PROBABILITIES,
    formula="dx = grad_output * weight * (x - y) / max(x * (1 - x), 1e-12)",
    bound="It is also unspecified where x or y is not from 0 to 1.",
    boundaries={"x": (0, 1)},
    gradient=Gradient("binary_cross_entropy", grad="grad_output", x="x"),
    example=Example(([0.5, 0.25], [1, 0], 1, None), _SUMMED),
)
def binary_cross_entropy_grad(x: Any, y: Any, grad_output: Any, weight: Any) -> Any:
    """Carry a gradient back through binary_cross_entropy, to x."""
    variance = np.where(x == 1, 0.0, x * (1 - x))
    slope = (x - y) / np.maximum(variance, _LEAST_VARIANCE)
    return only_where(_are_probabilities(x, y), weighted(slope, grad_output, weight))


def _softplus(x: Any) -> Any:
    small = np.exp(-np.abs(x))
    return np.maximum(x, 0) + computed_as(np.log1p(small), np.log(1 + small))


def _positive_share(y: Any, pos_weight: Any) -> Any:
    """The weight of a label's two terms together."""
    return 1.0 if pos_weight is None else 1 + (pos_weight - 1) * y


@loss(
    *_LOGITS,
    _WEIGHT,
    _POS_WEIGHT,
    formula="e = weight * (pos_weight * y * ln(1 + exp(-x)) + (1 - y) * ln(1 + exp(x)))",
    bound="It admits forms that add and subtract x, and ln(1 + exp(-abs(x))) as it is written.",
    example=Example(([0, -200, 200], [1, 1, 1], None, None), _EACH),
    traits=(Trait.EXPONENTIAL,),
)
def binary_cross_entropy_with_logits(x: Any, y: Any, weight: Any, pos_weight: Any) -> Any:
    """Take the cross-entropy of a probability with the sigmoid of a logit, without overflow."""
    below = _softplus(-x)
    exact = weighted(y, pos_weight) * below + (1 - y) * _softplus(x)
    usual = (1 - y) * x + _positive_share(y, pos_weight) * below
    return weighted(computed_as(exact, usual), weight)


@loss_grad(
    *_LOGITS,
    _GRAD,
    _WEIGHT,
    _POS_WEIGHT,
    of=_LOGITS,
    formula=(
        "s = 1 / (1 + exp(-x))\n"
        "dx = grad_output * weight * ((1 + (pos_weight - 1) * y) * s - pos_weight * y)"
    ),
    gradient=Gradient("binary_cross_entropy_with_logits", grad="grad_output", x="x"),
    example=Example(([0, -200, 200], [1, 1, 1], 1, None, None), _SUMMED),
    traits=(Trait.EXPONENTIAL,),
)
def binary_cross_entropy_with_logits_grad(
    x: Any, y: Any, grad_output: Any, weight: Any, pos_weight: Any
) -> Any:
    """Carry a gradient back through binary_cross_entropy_with_logits, to x."""
    slope = _positive_share(y, pos_weight) * sigmoid(x) - weighted(y, pos_weight)
    return weighted(slope, grad_output, weight)


def _divergence(x: Any, target: Any, *, log_target: bool, skips: bool) -> Any:
    if log_target:
        return np.exp(target) * (target - x)
    return np.where(target == 0, 0.0 if skips else 0.0 * x, target * (np.log(target) - x))


def _of_divergence() -> Declarer:
    return loss(
        *_DISTRIBUTIONS,
        modes=_KL_MODES,
        attrs=(_LOG_TARGET,),
        formula="t = exp(target) if log_target, else target\ne = t * (ln(t) - x), or 0 if t == 0",
        boundaries={"target": (0,)},
        variants=(
            Variant(
                "product",
                "A target of 0 is multiplied by x, so that an infinite x gives NaN, as in PyTorch.",
                partial(_divergence, skips=False),
            ),
        ),
        example=Example(([-1, -2, -np.inf], [0.5, 0.5, 0]), _EACH),
    )


@_of_divergence()
def kl_div(x: Any, target: Any, *, log_target: bool) -> Any:
    """Take the terms of the Kullback-Leibler divergence of a prediction from a target.

    The reduction 'batchmean' divides their sum by the length of the first axis, and so gives the
    mean divergence of the rows. The default, as in PyTorch, divides by the number of elements.
    """
    return _divergence(x, target, log_target=log_target, skips=True)


@_of_divergence()
def kl_div_v2(x: Any, target: Any, *, log_target: bool) -> Any:
    """Apply kl_div, under the name of CANN's kernel."""
    return _divergence(x, target, log_target=log_target, skips=True)


def _divergence_slope(grad: Any, target: Any, log_target: bool) -> Any:
    return -grad * (np.exp(target) if log_target else target)


@loss_grad(
    _GRAD,
    *_DISTRIBUTIONS,
    of=_DISTRIBUTIONS,
    modes=_KL_MODES,
    attrs=(_LOG_TARGET,),
    formula="dx = -grad_output * (exp(target) if log_target, else target)",
    gradient=Gradient("kl_div", grad="grad_output", x="x"),
    example=Example((1, [-1, -2], [0.25, 0.75]), _SUMMED),
)
def kl_div_grad(grad_output: Any, x: Any, target: Any, *, log_target: bool) -> Any:
    """Carry a gradient back through kl_div, to x. 'batchmean' divides by the number of rows."""
    return _divergence_slope(grad_output, target, log_target)


def _broadcast(grad: Spec, x: Spec, target: Spec, **_: Any) -> list[Shape]:
    return [broadcast_shape({"grad": grad, "input": x, "target": target})]


def _broadcast_calls(shape: Shape) -> Iterator[Sample]:
    yield Sample((shape, shape, shape), _EACH)
    for mode in _KL_MODES:
        yield Sample(((1,), shape, shape), {"reduction": mode})
    yield Sample(((1,), shape, shape[-1:]))
    yield Sample(((1,), shape[-1:], shape))


@plain(
    replace(_GRAD, name="grad"),
    replace(_DISTRIBUTIONS[0], name="input", doc="The forward input. Only its shape counts."),
    _DISTRIBUTIONS[1],
    outputs=[Output("y")],
    signatures=signatures("T T T -> T", T=FLOATS),
    shapes=_broadcast,
    arrange=_broadcast_calls,
    forms=(Form("1, ... N, ... N"),),
    family="loss",
    attrs=(replace(REDUCTION, choices=_KL_MODES, samples=_KL_MODES[1:]), _LOG_TARGET),
    formula=(
        "K = size of input if reduction is 'mean', its number of rows if 'batchmean', else 1\n"
        "y = -grad * (exp(target) if log_target, else target) / K"
    ),
    constraints=("grad, input and target broadcast together as in numpy.",),
    gradient=Gradient("kl_div_v2", grad="grad", x="input"),
    example=Example((1, [-1, -2], [0.25, 0.75]), _SUMMED),
    traits=(),
)
def kl_div_loss_grad(grad: Any, x: Any, target: Any, *, reduction: str, log_target: bool) -> Any:
    """Apply kl_div_grad to tensors that broadcast freely. A mean counts input as it is given."""
    y = _divergence_slope(grad, target, log_target) / divisor(x.shape, reduction)
    return np.broadcast_to(y, np.broadcast_shapes(y.shape, x.shape))

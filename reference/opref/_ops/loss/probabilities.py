"""Losses between two probabilities, and their gradients."""

from functools import partial
from typing import Any

import numpy as np

from opref._families.marks import computed_as, only_where
from opref._ops._gates import sigmoid
from opref._ops.loss._pointwise import loss, loss_grad, weighted
from opref._ops.loss._reduction import MODES
from opref.declare import Attr, Example, Gradient, Input, Trait, Variant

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


@loss(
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
def kl_div(x: Any, target: Any, *, log_target: bool) -> Any:
    """Take the terms of the Kullback-Leibler divergence of a prediction from a target.

    The reduction 'batchmean' divides their sum by the length of the first axis, and so gives the
    mean divergence of the rows. The default, as in PyTorch, divides by the number of elements.
    """
    return _divergence(x, target, log_target=log_target, skips=True)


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
    return -grad_output * (np.exp(target) if log_target else target)

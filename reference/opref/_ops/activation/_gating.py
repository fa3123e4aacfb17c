"""An activation of one tensor, times another."""

import dataclasses
from collections.abc import Callable

import numpy as np

from opref._ops import _math
from opref._ops._products import also_admitting, product
from opref.bounds._precision import Precision, precision
from opref.declare import Array, Estimate

ACTIVATIONS = ("silu", "gelu", "gelu_tanh", "relu")


def gated(a: Array, b: Array, activation: str = "silu", alpha: float = 1.0) -> Estimate:
    if activation == "relu":
        return product(np.maximum(a, 0), b)
    if activation == "gelu":
        return product(a, b, _math.normal_cdf(a), slack=_math.normal_cdf_error(a))
    if activation == "gelu_tanh":
        logit, roundings = _math.gelu_logit(a), 8
    else:
        logit, roundings = (a, 0) if alpha == 1 else (alpha * a, 2)
    return product(a, b, _math.sigmoid(logit), slack=_math.sigmoid_error(logit, roundings))


def with_bias(a: Array, b: Array, activation: str, alpha: float, bias: float) -> Estimate:
    """`gated` of b + bias, which a kernel may multiply out."""
    found = gated(a, b + bias, activation, alpha)
    if not bias:
        return found
    terms = gated(a, np.abs(b) + abs(bias), activation, alpha)
    assert terms.error is not None
    error = terms.error + 2 * np.abs(terms.value)
    return dataclasses.replace(found, error=error, underflow=terms.underflow)


def rounded_first(
    found: Estimate, b: Array, dtype: str, activated: Callable[[], Array]
) -> Estimate:
    """A kernel may round the activation to `dtype` before it multiplies by b."""
    narrow = Precision.of(dtype)
    if narrow.u <= 2.0**-24:
        return found
    assert found.error is not None
    lost = np.abs(found.value) * narrow.u + np.abs(b) * (narrow.tiny / 2)
    error = found.error * (1 + narrow.u) + lost / precision().u
    found = dataclasses.replace(found, error=error)
    if not np.isinf(b).any():
        return found
    return also_admitting(found, np.isinf(b) & (np.abs(activated()) < narrow.tiny), np.nan)

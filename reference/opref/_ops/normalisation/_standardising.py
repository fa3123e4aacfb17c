"""Normalising values that are themselves computed, as a step of a plain formula."""

from typing import Any

import numpy as np

from opref._families.marks import unspecified
from opref.declare import Axes


def inverse_root(variance: Any, epsilon: float) -> Any:
    return 1 / np.sqrt(variance + epsilon)


def standardised(x: Any, axes: Axes, epsilon: float) -> tuple[Any, Any, Any]:
    """Returns x with mean 0 and variance 1 in each slice, the mean and rstd."""
    mean = x.mean(axes, keepdims=True)
    rstd = inverse_root(x.var(axes, keepdims=True), epsilon)
    # An infinity turns a running mean, as Welford's is, into NaN.
    return (x - mean) * rstd, unspecified(mean, np.isinf(mean)), rstd


def affine(x: Any, scale: Any, offset: Any) -> Any:
    """Either may be absent."""
    x = x if scale is None else x * scale
    return x if offset is None else x + offset

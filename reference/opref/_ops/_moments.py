"""Normalising by a variance, carrying the error bound along."""

import dataclasses
from typing import NamedTuple

import numpy as np

from opref.bounds._precision import precision
from opref.bounds._sums import add_up, additions, count, headroom, overflows, sum_overflows
from opref.declare import Array, Axes, Estimate, average

SQUARES_RULE = """\
A slice is unspecified where sum(x * x) overflows float32, or where rounding decides whether the \
square root's argument is positive. So are the mean and rstd of an empty slice."""


class Moments(NamedTuple):
    """A kernel's variance may be too small by `below`, or too large by `above`."""

    mean: Estimate
    centred: Array
    variance: Estimate
    below: Array
    above: Array


def moments(x: Array, axes: Axes) -> Moments:
    u, tiny = precision().u, precision().tiny
    k = count(x.shape, axes)
    mean = average(x, axes)
    drift = _error_of(mean)
    centred = x - mean.value
    variance = add_up(centred * centred, axes) / k
    # A running mean that is off by `drift` moves Welford's sum in the first order. The two-pass
    # sum only grows by its square.
    steps = additions(k)
    below = (steps + 6) * u * variance + 2 * np.sqrt(variance) * drift + (steps + 2) * tiny
    above = below + drift * drift
    lost = overflows(add_up(x * x, axes), steps + 16) | (k == 0)
    return Moments(mean, centred, Estimate(variance, above / u, 0, False, lost), below, above)


def layer_norm(
    x: Array,
    gamma: Array | None,
    beta: Array | None,
    axes: Axes,
    epsilon: float,
    found: Moments | None = None,
) -> tuple[Estimate, Estimate, Estimate]:
    """Returns y, the mean and rstd. A caller that has the moments passes them as `found`."""
    found = found or moments(x, axes)
    u, k, mean, centred = precision().u, count(x.shape, axes), found.mean, found.centred
    drift, rstd = _error_of(mean), _inverse_root(found, epsilon)
    centring_error = (rstd.value + _error_of(rstd)) * (
        drift + 4 * u * (np.abs(x) + np.abs(mean.value))
    )
    y = _affine(
        centred * rstd.value, centring_error + np.abs(centred) * _error_of(rstd), gamma, beta, rstd
    )
    admitted_mean = dataclasses.replace(
        mean,
        unspecified=sum_overflows(x, axes) | (k == 0),
        alternatives=(np.where(np.isinf(mean.value), np.nan, mean.value),),  # a running mean's
    )
    return y, admitted_mean, rstd


def _error_of(estimate: Estimate) -> Array:
    """Its bound in absolute terms, rather than in units of u."""
    assert estimate.error is not None
    return np.asarray(precision().u * estimate.error + precision().tiny * estimate.underflow)


def _inverse_root(found: Moments, epsilon: float) -> Estimate:
    """(variance + epsilon) ** -0.5"""
    moment, below, above = found.variance.value, found.below, found.above
    low, high = np.maximum(moment - below, 0) + epsilon, moment + above + epsilon
    value = 1 / np.sqrt(moment + epsilon)
    spread = np.maximum(1 / np.sqrt(low) - value, value - 1 / np.sqrt(high))
    unsure = (low <= 0) & (high >= 0) & np.isfinite(moment)
    return Estimate(
        value,
        np.where(value == 0, 0, spread / precision().u + 12 * value),
        underflow=0,
        unspecified=unsure | found.variance.unspecified | overflows(high),
    )


def _affine(
    scaled: Array, slack: Array, gamma: Array | None, beta: Array | None, rstd: Estimate
) -> Estimate:
    """scaled * gamma + beta, where `scaled` may be off by `slack`."""
    gain, offset = 1.0 if gamma is None else gamma, 0.0 if beta is None else beta
    product, slack = scaled * gain, slack + precision().tiny
    error = np.abs(gain) * slack
    value = product if beta is None else product + beta
    outcomes: tuple[Array, ...] = ()
    if not np.all(np.abs(product) + error <= headroom(1)):
        outcomes = tuple(
            np.where(sign * product + error > headroom(1), sign * np.inf + offset, value)
            for sign in (1, -1)
        )
    return Estimate(
        value,
        error / precision().u + 2 * np.abs(offset),
        signed_zero=False,
        unspecified=rstd.unspecified | (np.isinf(gain) & (np.abs(scaled) <= slack)),
        alternatives=outcomes,
    )

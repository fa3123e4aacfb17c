"""Error bounds for products that a kernel may multiply out in any order."""

import dataclasses
import functools
import math

import numpy as np

from opref.bounds._precision import precision
from opref.bounds._sums import overflows
from opref.declare import Array, Estimate

VANISHING = """\
The result is unspecified where an infinite or overflowing factor meets one that may round to 0."""
ANY_ORDER = """\
The factors may be multiplied in any order. So a partial product may underflow before the other
factors scale it up, and where one can overflow float32, the infinity or NaN that follows passes."""


def product(
    *factors: Array | float, roundings: Array | float = 0, slack: Array | float = 0
) -> Estimate:
    """The product of `factors`, with one rounding for each and `roundings` more.

    The last factor may also be off by ``slack * u``, absolutely. A zero may have either sign.
    """
    sizes = [np.abs(factor) for factor in factors]
    value = np.asarray(math.prod(factors))
    # The largest and the smallest partial product, whatever the order.
    most = math.prod(np.where(np.isfinite(size), np.maximum(size, 1), 1) for size in sizes)
    least = math.prod(np.minimum(size, 1) for size in sizes)
    count = len(factors)
    estimate = Estimate(
        value,
        (count + roundings) * np.abs(value) + math.prod(sizes[:-1]) * slack,
        underflow=(count + 4) * most,
        signed_zero=False,
    )
    over = overflows(np.asarray(most))
    infinite = functools.reduce(np.logical_or, map(np.isinf, sizes), over)
    if not infinite.any():
        return estimate
    infinite = infinite & ~np.isnan(least)
    # An infinity times a factor that may come out as zero, or with either sign, can be anything.
    unsure = np.isfinite(sizes[-1]) & (sizes[-1] < slack * precision().u)
    return dataclasses.replace(
        estimate,
        unspecified=infinite & unsure,
        alternatives=(
            np.where(over & (value != 0), value * np.inf, value),
            np.where(infinite & (least < 8 * precision().tiny), np.nan, value),
        ),
    )


def plus(term: Array, estimate: Estimate) -> Estimate:
    """Add an exact term, with one more rounding."""
    assert estimate.error is not None
    return dataclasses.replace(
        estimate,
        value=term + estimate.value,
        error=estimate.error + np.abs(term) + np.abs(estimate.value),
        alternatives=tuple(term + other for other in estimate.alternatives),
    )


def exact_where(mask: Array, value: Array | float, elsewhere: Estimate) -> Estimate:
    """One branch that copies `value`, and one that computes."""
    assert elsewhere.error is not None
    return Estimate(
        np.where(mask, value, elsewhere.value),
        np.where(mask, 0, elsewhere.error),
        underflow=np.where(mask, 0, elsewhere.underflow),
        signed_zero=elsewhere.signed_zero,
        unspecified=~mask & elsewhere.unspecified,
        alternatives=tuple(np.where(mask, value, other) for other in elsewhere.alternatives),
    )


def also_admitting(estimate: Estimate, mask: Array, other: Array | float) -> Estimate:
    """Let `other` pass too, where `mask` holds."""
    if not np.any(mask):
        return estimate
    alternative = np.where(mask, other, estimate.value)
    return dataclasses.replace(estimate, alternatives=(*estimate.alternatives, alternative))


def unspecified_where(mask: Array, estimate: Estimate) -> Estimate:
    return dataclasses.replace(estimate, unspecified=mask | estimate.unspecified)

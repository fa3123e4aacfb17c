"""The bound for a sum of products that a kernel may add up in any order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opref.declare import Array, Estimate

_LARGEST = float(np.finfo(np.float32).max)


def finite_part(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 0.0)


def lowest_bit(x: Array) -> Array:
    """The largest power of two that divides each finite element; inf for 0, which all divide."""
    fraction, exponent = np.frexp(x)
    digits = (fraction * 2.0**53).astype(np.int64)
    return np.where(x == 0, np.inf, np.ldexp((digits & -digits).astype(np.float64), exponent - 53))


def any_order(
    total: Callable[..., Array],
    *operands: Array,
    roundings: int,
    whole: Callable[..., Any] | None = None,
) -> Estimate:
    """Judge ``total(*operands)``, a sum of products of the operands, as a float32 sum.

    `whole` gets the operands and says where every term is an integer.
    """
    value = total(*operands)
    finite = value
    if not all(np.isfinite(x).all() for x in operands):
        operands = tuple(map(finite_part, operands))
        finite = total(*operands)
    size = total(*map(np.abs, operands))
    count = np.where((size <= 2**24) & whole(*operands), 0, roundings) if whole else roundings

    # No partial sum exceeds the sum of the terms of one sign, so only those can overflow.
    limit = _LARGEST / (1 + roundings * 2.0**-24)
    overflowed: tuple[Array, ...] = ()
    if np.any(size > limit):
        up, down = (size + finite) / 2 > limit, (size - finite) / 2 > limit
        overflowed = (
            np.where(up & np.isfinite(value), np.inf, value),
            np.where(down & np.isfinite(value), -np.inf, value),
            np.where((up | (value == np.inf)) & (down | (value == -np.inf)), np.nan, value),
        )
    return Estimate(value, count * size, count, signed_zero=False, alternatives=overflowed)

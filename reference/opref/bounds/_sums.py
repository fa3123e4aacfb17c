"""What a sum may return, in any order. docs/reference/bounds.md has the derivations."""

import math
from typing import TypeAlias

import numpy as np

from opref.bounds._estimate import Estimate
from opref.bounds._precision import is_double, precision
from opref.dtypes import Array, Shape

Axes: TypeAlias = tuple[int, ...]

_MANY = 2048
_PAIRWISE_FROM = 8  # numpy adds fewer terms one after another


def count(shape: Shape, axes: Axes) -> int:
    return math.prod(shape[axis] for axis in axes)


def additions(k: int) -> float:
    """As how many roundings of the compute type `k` additions count.

    If sums add in a wider type, each counts for less, and the total is rounded once more.
    """
    share = precision().adding
    return k if share == 1 else k * share + 1


def foldable(values: Array, axes: Axes) -> Array:
    """The same values, laid out so that numpy reduces them over `axes` at full speed.

    Over many short slices it is dozens of times slower, unless their axes are outermost in memory.
    The order of the additions stays as it is, and so does every bit of a sum.
    """
    is_plain = isinstance(values, np.ndarray)
    if not is_plain or values.size < _MANY or not 1 < count(values.shape, axes) < _PAIRWISE_FROM:
        return values
    own, front = sorted(axis % values.ndim for axis in axes), range(len(axes))
    if own[-1] - own[0] >= len(own) or not values.flags.c_contiguous or np.iscomplexobj(values):
        return values
    return np.moveaxis(np.moveaxis(values, own, front).copy(), front, own)


def add_up(terms: Array, axes: Axes) -> Array:
    return np.asarray(np.add.reduce(foldable(terms, axes), axes, keepdims=True))


def total(terms: Array, axes: Axes, roundings: int = 0) -> Estimate:
    """The sum of `terms` over `axes`, which stay as dimensions of 1.

    Each term is a product that takes `roundings` roundings to form. The bound covers every order
    of additions, is zero where all of them are exact, and admits the infinity or NaN that
    a partial sum which overflows leads to.
    """
    k = count(terms.shape, axes)
    value, size = add_up(terms, axes), add_up(np.abs(terms), axes)
    # No wider type holds a product of float64 numbers, so such a term may only look exact.
    exact = False if roundings and is_double() else adds_exactly(terms, size, axes)
    steps = np.where(exact, 0, additions(k - 1) + roundings)
    outcomes: tuple[Array, ...] = ()
    if not np.all(size <= headroom(additions(k) + roundings)):
        gains, losses = (add_up(np.maximum(side, 0), axes) for side in (terms, -terms))
        outcomes = overflow_outcomes(value, gains, losses, additions(k) + roundings)
    return Estimate(
        value,
        steps * size,
        underflow=np.where(exact, 0, k - 1 + roundings) if roundings else 0,
        signed_zero=False,
        alternatives=outcomes,
    )


def average(terms: Array, axes: Axes, roundings: int = 0) -> Estimate:
    """The mean of `terms` over `axes`, which stay as dimensions of 1. It may not overflow.

    A kernel may scale each term before adding, or keep a running mean, so no case is exact.
    """
    k = count(terms.shape, axes)
    size = add_up(np.abs(terms), axes) / k
    steps = additions(k)
    return Estimate(
        add_up(terms, axes) / k, (steps + 4 + roundings) * size, steps + 2, signed_zero=False
    )


def adds_exactly(terms: Array, size: Array, axes: Axes) -> Array:
    """Where every partial sum is a number of the compute type, given the sum of magnitudes `size`.

    That holds when the terms are multiples of a power of two q, with size < q / u.
    """
    grain = np.maximum(np.ldexp(precision().u, np.frexp(size)[1]), precision().tiny)
    steps = terms / grain
    return np.asarray(np.all(foldable(steps == np.rint(steps), axes), axes, keepdims=True))


def headroom(roundings: Array | float) -> Array:
    """The largest magnitude that so many roundings cannot carry to infinity."""
    return np.asarray(precision().largest / (1 + precision().u * roundings))


def overflow_outcomes(
    value: Array, gains: Array, losses: Array, roundings: Array | float
) -> tuple[Array, ...]:
    """What a sum may be if its positive terms (`gains`) or its negative ones overflow."""
    up, down = gains > headroom(roundings), losses > headroom(roundings)
    return (
        np.where(up, value + np.inf, value),
        np.where(down, value - np.inf, value),
        np.where(up & down, np.nan, value),
    )


def overflows(size: Array, roundings: float = 16) -> Array:
    """Where a finite intermediate result may not fit the compute type."""
    return np.asarray(np.isfinite(size) & (np.abs(size) > headroom(roundings)))


def sum_overflows(terms: Array, axes: Axes) -> Array:
    """Where the finite terms alone can overflow a partial sum."""
    size = add_up(np.where(np.isfinite(terms), np.abs(terms), 0), axes)
    return overflows(size, additions(count(terms.shape, axes)) + 16)


def vanishes(factor: Array) -> Array:
    """Where a nonzero factor may underflow to zero, which turns an infinite product into NaN."""
    return np.asarray((factor != 0) & (np.abs(factor) < 4 * precision().tiny))

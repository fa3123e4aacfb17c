"""Comparisons, logic, extremes and steps: where a small error can change the answer."""

from collections.abc import Callable

import numpy as np

from opref._propagation.enclosure import Enclosure, Field, between, either, is_set, plus
from opref._propagation.rules.movement import spread_over
from opref._propagation.trace import current
from opref.dtypes import Array

Axes = tuple[int, ...]
_HOLDS_FOR_EQUALS = (np.equal, np.less_equal, np.greater_equal)


def compare(relation: np.ufunc, a: Enclosure, b: Enclosure) -> Enclosure:
    _note_branch(a, b)
    value, unsure = relation(a.value, b.value), either(a.open, b.open)
    if a is b or (a.is_given and b.is_given):
        return Enclosure(value, once=True, open=unsure)
    (a_low, a_high), (b_low, b_high) = a.limits(), b.limits()
    vague = (a_low < a_high) | (b_low < b_high)
    if relation in (np.equal, np.not_equal):
        close = (a_low <= b_high) & (b_low <= a_high) & vague
    else:
        close = relation(a_low, b_high) != relation(a_high, b_low)
    if np.any(close):
        close &= ~_is_itself(a, b, close & (a_low < a_high) & (b_low < b_high))
    return Enclosure(value, once=True, open=either(unsure, close))


def _is_itself(a: Enclosure, b: Enclosure, close: Array) -> Array:
    """Where one side is the very element that the other picked, as in ``x == x.max()``."""
    few = min(a.value.shape, b.value.shape, key=lambda shape: int(np.prod(shape)))
    few = (1,) * (close.ndim - len(few)) + few
    axes = tuple(i for i, n in enumerate(few) if n == 1)
    alone = np.count_nonzero(close, axes, keepdims=True) == 1
    return np.asarray(close & alone & (a.value == b.value) & bool(axes))


def _note_branch(a: Enclosure, b: Enclosure) -> None:
    noted = current().comparisons
    for array, number in ((a, b), (b, a)) if noted is not None else ():
        if array.value.dtype.kind != "b" and array.value.size > 1 and number.value.size == 1:
            noted.append((array.value, float(number.value.item())))  # type: ignore[union-attr]


def logical(relation: np.ufunc, *operands: Enclosure) -> Enclosure:
    """`and`, `or`, `xor` or `not`, of bools."""
    value = relation(*(x.value for x in operands))
    if relation not in (np.logical_and, np.logical_or) or not any(is_set(x.open) for x in operands):
        return Enclosure(value, once=True, open=either(*(x.open for x in operands)))
    return _monotone_bools(relation, *operands)


def _monotone_bools(function: Callable[..., Array], *operands: Enclosure) -> Enclosure:
    least = function(*(x.value & np.logical_not(x.open) for x in operands))
    most = function(*(x.value | x.open for x in operands))
    return Enclosure(function(*(x.value for x in operands)), once=True, open=either(least != most))


def extreme(function: Callable[..., Array], *operands: Enclosure) -> Enclosure:
    """A function whose results are some of its elements, and rise with each: max, clip or sort."""
    if all(x.value.dtype.kind == "b" for x in operands):
        return _monotone_bools(function, *operands)
    value = np.asarray(function(*(x.value for x in operands)))
    if len(operands) == 2:
        _note_branch(*operands)
    unsure = _opened(function, operands)
    if all(x.is_given for x in operands):
        result = Enclosure(value, once=True, open=unsure)
        is_mixed = result.is_float and not value.all() and any(map(_has_minus_zero, operands))
        return _unsigned_zeros(result) if is_mixed else result
    exact = all(x.is_given or x.grain for x in operands)
    grain = min(x.known_grain for x in operands) if exact else 0.0
    stepwise = any(x.is_skewed for x in operands)
    ends = [x.limits() if stepwise else _as_inexact(x).limits() for x in operands]
    low, high = (np.asarray(function(*side)) for side in zip(*ends, strict=True))
    if stepwise:
        return between(value, low, high, open=unsure, grain=grain)
    error = np.asarray(np.maximum(high - value, value - low))
    np.copyto(error, 0, where=~np.isfinite(value))
    once = bool(grain) and all(x.is_given or x.once is True for x in operands)
    is_positive = bool(low.min(initial=0) >= 0)
    return Enclosure(
        value, error=error, once=once, grain=grain, open=unsure, nonnegative=is_positive
    )


def largest(function: Callable[[Array], Array], x: Enclosure) -> Enclosure:
    """As `extreme`, for a maximum, which can fall by no more than it can rise."""
    if not x.relative or x.grain or x.is_skewed or is_set(x.open):
        return extreme(function, x)
    value, high = np.asarray(function(x.value)), x.spread
    high += x.value
    error = np.where(np.isfinite(value), function(high) - value, 0)
    return Enclosure(value, error=error, nonnegative=x.nonnegative)


def _as_inexact(x: Enclosure) -> Enclosure:
    """An exact sum has no error now, but must hand on the one that a later step would give it."""
    return x.but(grain=0.0, once=False) if x.grain or x.once is not False else x


def _opened(function: Callable[..., Array], operands: tuple[Enclosure, ...]) -> Field:
    """An open element may be NaN, which reaches every result that could have picked it."""
    if not any(is_set(x.open) for x in operands):
        return False
    marks = [np.where(spread_over(x.open, x.value), np.nan, 0) for x in operands]
    if len(operands) > 1:
        return either(*(x.open for x in operands))
    return either(np.isnan(function(*marks)))


def stepped(step: Callable[[Array], Array], x: Enclosure, *, whole: bool = True) -> Enclosure:
    """A rising step function. It admits a neighbour only where the argument may cross the step."""
    current().rounds_to_integers |= whole
    value, grain = np.asarray(step(x.value)), 1.0 if whole else 0.0
    if x.is_given:
        return Enclosure(value, once=True, open=x.open)
    low, high = x.limits()
    if isinstance(step, np.ufunc) and x.once is False:  # so the limits are new arrays
        ends = step(low, out=np.asarray(low)), step(high, out=np.asarray(high))
    else:
        ends = step(low), step(high)
    result = between(value, *ends, grain, x.open)
    return _unsigned_zeros(result) if result.is_given and not value.all() else result


def _has_minus_zero(x: Enclosure) -> bool:
    return bool(np.signbit(x.value[x.value == 0]).any())


def _unsigned_zeros(x: Enclosure) -> Enclosure:
    """Its zeros have no sure sign, so in a division it must not pass for an input."""
    return x.but(error=np.float64(0), grain=x.known_grain)


def classified(test: np.ufunc, x: Enclosure) -> Enclosure:
    """`isnan`, `isinf` or `isfinite`. A value that might overflow is open already."""
    return Enclosure(test(x.value), once=True, open=x.open)


def is_negative(x: Enclosure) -> Enclosure:
    """`signbit`. Only a given zero has a sure sign."""
    unsure = False if x.is_given else np.abs(plus(x.value, x.skew)) <= x.radius
    return Enclosure(np.signbit(x.value), once=True, open=either(x.open, unsure))

"""Addition, multiplication and division of floats."""

import math

import numpy as np

from opref._propagation.enclosure import (
    Enclosure,
    Field,
    about_centres,
    either,
    is_set,
    plus,
)
from opref._propagation.trace import current
from opref.bounds._precision import Precision
from opref.dtypes import Array

_DIVISION = 5  # roundings: OpenCL's 2.5 ULP, which admits a product with a rounded reciprocal
_MULTIPLIED_OUT = 16  # additions: a kernel may multiply out a sum this short, as in x - beta * x


def negate(x: Enclosure) -> Enclosure:
    skew = -x.skew if is_set(x.skew) else 0.0
    return x.but(value=-x.value, skew=skew, nonnegative=False)


@about_centres
def absolute(x: Enclosure) -> Enclosure:
    return x.but(value=np.abs(x.value), nonnegative=True)


@about_centres
def add(a: Enclosure, b: Enclosure) -> Enclosure:
    return _sum(a, b, a.value + b.value, alike=a.is_nonnegative and b.is_nonnegative)


@about_centres
def subtract(a: Enclosure, b: Enclosure) -> Enclosure:
    return _sum(a, b, a.value - b.value, alike=False)


def _sum(a: Enclosure, b: Enclosure, value: Array, *, alike: bool) -> Enclosure:
    """A chain of n terms gets n - 1 roundings of all their sizes, and so covers every order."""
    trace, direct = current(), a.is_given and b.is_given
    a, b = _finished(a, b), _finished(b, a)
    a, b = _without_gain(_beside(a, b)), _without_gain(_beside(b, a))
    result = Enclosure(
        value,
        None if alike and a.size is None and b.size is None else _sizes(a, b, value.shape),
        max(a.relative, b.relative) + trace.rounding,
        plus(a.error, a.shared, b.error, b.shared),
        gain=max(a.gain, b.gain),
        open=either(a.open, b.open),
        nonnegative=alike,
    )
    is_finite = a.is_finite and b.is_finite
    if a.peak + b.peak <= trace.compute.largest:
        if is_finite:
            result.is_finite = True
    else:
        # The lowest float as a mask absorbs a score, so the sum of the sizes may round down too.
        reach = np.abs(value) if direct else a.magnitude + b.magnitude
        finite = np.isfinite(a.value) & np.isfinite(b.value)
        limit = min(trace.compute.largest * (1 + trace.compute.u / 2), np.finfo(np.float64).max)
        result.open = either(result.open, (reach > limit) & (finite | (not direct)))
    if not (is_finite or trace.keeps_nan) and np.isnan(value).any():
        made = np.isinf(a.value) & np.isinf(b.value)
        # A kernel may skip what is masked.
        masked = (np.isneginf(a.value) | np.isneginf(b.value)) & (not direct)
        result.open = either(result.open, np.isnan(value) & (made | masked))
    if (grain := a.known_grain) and (grain := min(grain, b.known_grain)):
        return with_grain(result, grain, (a, b), trace.compute, once=direct)
    result.once = direct
    return result


def _finished(x: Enclosure, other: Enclosure) -> Enclosure:
    """After a long, exact sum that is broadcast, its value decides what is exact, not its terms."""
    is_long = x.relative > _MULTIPLIED_OUT * current().rounding
    is_exact = x.grain and x.once is True
    return x.folded() if is_long and is_exact and x.value.size < other.value.size else x


def _beside(x: Enclosure, other: Enclosure) -> Enclosure:
    """A sum that is broadcast, as a mean is, was finished first: its additions round no others."""
    if x.relative <= other.relative or x.value.size >= other.value.size:
        return x
    excess = x.but(relative=x.relative - other.relative).spread
    return x.but(relative=other.relative, error=excess, shared=0.0)


def _sizes(a: Enclosure, b: Enclosure, shape: tuple[int, ...]) -> Array:
    first, second = a.magnitude, b.magnitude
    is_spare = a.size is None and first is not a.value and first.shape == shape != ()
    return np.add(first, second, out=first) if is_spare else np.asarray(first + second)


def _without_gain(x: Enclosure) -> Enclosure:
    """A sum ends a product, so what underflow may have cost that is now settled."""
    if type(x.gain) is float and x.gain <= current().modest:
        return x
    return x.but(error=plus(x.error, x.floor * (x.magnitude != 0)), gain=1.0)


def with_grain(
    result: Enclosure,
    grain: float,
    operands: tuple[Enclosure, ...],
    precision: Precision,
    *,
    once: Field = False,
) -> Enclosure:
    """Marks a new result as exact, if its terms are multiples of `grain` and not too large."""
    reach = result.peak + (float(np.max(result.error, initial=0)) if is_set(result.error) else 0)
    result.once = once
    if grain >= precision.tiny and reach < min(grain / precision.u, precision.largest):
        result.grain = grain
        result.once = all(x.is_given or x.once is True for x in operands)
    return result


@about_centres
def multiply(a: Enclosure, b: Enclosure) -> Enclosure:
    direct = a.is_given and b.is_given
    a, b = _finished(a, b), _finished(b, a)
    result = _product(a, b, a.value * b.value, direct=direct)
    result.nonnegative = a is b or (a.is_nonnegative and b.is_nonnegative)
    if (grain := a.known_grain) and (grain := grain * b.known_grain):
        return with_grain(result, grain, (a, b), current().compute, once=direct)
    result.once = direct
    return result


def square(x: Enclosure) -> Enclosure:
    return multiply(x, x).but(nonnegative=True)


@about_centres
def divide(a: Enclosure, b: Enclosure) -> Enclosure:
    direct, inverse = a.is_given and b.is_given, _reciprocal(b)
    result = _product(a, inverse, a.value / b.value, direct=direct)
    result.nonnegative = a.is_nonnegative and b.is_nonnegative
    if not b.is_given:
        return result
    # Scaling by a power of two is exact, whether a kernel divides or multiplies.
    scales = np.abs(np.frexp(b.value)[0]) == 0.5
    once = direct and (True if scales.all() else either(scales))
    if scales.all() and scales.size and (grain := a.known_grain):
        return with_grain(result, grain / b.peak, (a,), current().compute, once=once)
    result.once = once
    return result


def _reciprocal(x: Enclosure) -> Enclosure:
    compute = current().compute
    value = np.asarray(1 / x.value)
    result = Enclosure(value, relative=(_DIVISION - 1) * compute.u, open=x.open)
    highest = np.abs(value)
    if not x.is_given:
        least = np.abs(x.value) - x.spread
        result.error = np.asarray(1 / least - highest)
        result.open = either(result.open, least <= 0)
        np.copyto(result.error, 0, where=~(least > 0))
        highest = highest + result.error
    if not highest.max(initial=0) <= compute.largest:
        result.open = either(result.open, (highest > compute.largest) & (x.value != 0))
    return result


def _product(a: Enclosure, b: Enclosure, value: Array, *, direct: bool) -> Enclosure:
    """`direct` says that it is one operation on given values, for which IEEE 754 has the answer."""
    trace = current()
    unsure = _order_matters(a, b, direct=direct)
    gain = gain_of(a) * gain_of(b)
    if a.size is not None and b.size is not None:
        # Multiplying two differences out is no honest rewrite: it is how a variance goes wrong.
        is_finite = a.is_finite and b.is_finite
        a, b = (a.folded(),) * 2 if a is b else (a.folded(), b.folded())
        if is_finite:
            a.is_finite = b.is_finite = True
    relative = a.relative + b.relative + a.relative * b.relative + trace.rounding
    sized = a.size is not None or b.size is not None
    result = Enclosure(
        value,
        np.asarray(a.magnitude * b.magnitude) if sized else None,
        relative,
        gain=gain,
        open=either(a.open, b.open, unsure),
    )
    if a.is_finite and b.is_finite and type(gain) is float and gain < trace.compute.largest:
        result.is_finite = True
    large, small = (a, b) if a.value.size >= b.value.size else (b, a)
    if not _carry_as_shares(result, large, small):
        result.error = _carried_into_square(a) if a is b else plus(_carried(a, b), _carried(b, a))
    if type(gain) is not float or gain * 2 > trace.compute.largest:
        finite = np.isfinite(a.value) & np.isfinite(b.value)
        reach = np.abs(value) if direct else np.maximum(gain, result.magnitude * (1 + relative))
        result.open = either(result.open, (reach > trace.compute.largest) & (finite | (not direct)))
    return result


def _carry_as_shares(result: Enclosure, large: Enclosure, small: Enclosure) -> bool:
    """A shortcut with half the passes over memory, for a factor such as each row's scale."""
    error = plus(small.error, small.shared)
    if not (is_set(error) and small.value.size * 4 <= large.value.size and result.is_finite):
        return False
    shares = error / np.abs(small.value)
    if not (most := float(np.max(shares, initial=0))) < 2.0**-6:
        return False
    result.error = np.abs(result.value)
    result.error *= shares
    result.relative += large.relative * most
    if is_set(own := plus(large.error, large.shared)):
        result.error += own * reach_of(small)
    return True


def _carried(source: Enclosure, factor: Enclosure) -> Field:
    """What the error of `source` becomes in a product."""
    error = plus(source.error, source.shared)
    return error * reach_of(factor) if is_set(error) else 0.0


def _carried_into_square(x: Enclosure) -> Field:
    if not is_set(error := plus(x.error, x.shared)):
        return 0.0
    carried = np.asarray(x.absolute * (2 + 2 * x.relative))
    carried += error
    carried *= error
    return carried


def reach_of(x: Enclosure) -> Array:
    """The largest size that a kernel's finite values may have, to first order."""
    if x.size is None and x.relative < 2.0**-12:
        return np.asarray(plus(x.absolute, x.error, x.shared))
    if not x.relative:
        return np.asarray(plus(x.absolute, x.spread))
    reach = x.spread
    reach += x.absolute
    return np.asarray(reach)


def gain_of(x: Enclosure) -> Field:
    """The most by which its factors can magnify another. One number serves while that is modest."""
    if type(x.gain) is float and max(x.gain, x.peak) <= current().modest:
        return max(x.gain, x.peak)
    return np.asarray(np.maximum(x.gain, x.magnitude))


def may_vanish(x: Enclosure) -> Array:
    """Where a kernel may meet a zero, or terms of both signs, in place of this factor."""
    sizes = np.abs(x.value)
    doubtful = sizes <= x.spread
    return np.asarray(doubtful if x.size is None else doubtful | (x.size > sizes * (1 + 1e-9)))


def _order_matters(a: Enclosure, b: Enclosure, *, direct: bool) -> Field:
    """Where an infinity may turn into NaN, or a NaN be skipped beside a zero."""
    masks = []
    for wild, other in ((a, b), (b, a)):
        if wild.is_finite:
            continue
        vanishing = may_vanish(other)
        if current().keeps_nan:
            vanishing = vanishing & (reach_of(other) != 0)
        elif not direct:  # it may meet another small factor first
            vanishing = vanishing | (np.abs(other.value) < math.sqrt(current().compute.tiny))
            masks.append(np.isnan(wild.value) & (other.value == 0))
        masks.append(np.isinf(wild.value) & vanishing)
    return either(*masks)


def compounded(roundings: float, u: float) -> float:
    """The relative error of so many roundings in a row."""
    return math.expm1(min(roundings * u, 600))

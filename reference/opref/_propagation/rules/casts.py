"""Conversions between dtypes, and the roundings that a reference marks."""

import numpy as np

from opref._propagation.enclosure import Enclosure, Stretch, between, constant, either, is_set, plus
from opref._propagation.rules.decisions import compare, stepped
from opref._propagation.trace import current, precision_named
from opref.bounds._precision import Precision
from opref.dtypes import DTYPES, Array, is_float, round_to, widen

# A kernel may also add up the rounded values and divide by that, which rounds a second time.
MARK = 2.0


def narrowed(x: Enclosure, precision: Precision, times: float) -> Enclosure:
    """A kernel may round it to that type, perhaps at another scale, or leave it as it is."""
    if precision.u <= current().compute.u and precision.largest >= current().compute.largest:
        return x
    if (x.is_given or (x.once is True and x.grain)) and _holds(precision, x.value):
        return x
    reach = plus(x.absolute, x.error, abs(x.skew))
    shared = np.asarray(reach * (times * precision.u))
    shared += precision.tiny * times / 2
    if not (terms := x.magnitude).all():
        shared *= (terms != 0) | (reach != 0)
    unsure = x.open
    if not np.max(reach, initial=0) < precision.largest / 2:
        unsure = either(unsure, reach + shared / times > precision.largest * (1 + precision.u))
    # A second mark of one value replaces the first, since rounding again changes nothing.
    shared = np.maximum(shared, x.shared) if is_set(x.shared) else shared
    return x.but(shared=shared, once=False, grain=0.0, open=unsure)


def _holds(precision: Precision, values: Array) -> bool:
    steps = np.maximum(np.ldexp(max(precision.u, 2.0**-53), np.frexp(values)[1]), precision.tiny)
    fits = (values % steps == 0) & (np.abs(values) <= precision.largest)
    return bool((fits | ~np.isfinite(values)).all())


def may_round(x: Enclosure, dtype: str) -> Enclosure:
    if not x.is_float:
        return x
    return narrowed(x, precision_named(dtype), MARK)


def rescaled(x: Enclosure) -> Enclosure:
    """After a product with a constant that a later step takes out again."""
    size = np.where(np.isfinite(x.value), x.magnitude, 0)
    return x.but(error=plus(x.error, size * current().rounding), once=False, grain=0.0)


def from_rounded_terms(x: Enclosure, dtype: str) -> Enclosure:
    """As a mark, but each term may be rounded, as when a kernel takes them from its own output."""
    precision = precision_named(dtype)
    if precision.u <= current().compute.u:
        return x
    inexact = x.but(error=plus(x.error, x.magnitude * precision.u), once=False, grain=0.0)
    return may_round(inexact, dtype)


def converted(x: Enclosure, dtype: str) -> Enclosure:
    """A cast. One to 16 bits or more is a mark, and one to eight bits or to integers quantises."""
    if dtype == "bool":
        return as_bool(x)
    if not is_float(dtype):
        return as_integers(stepped(np.trunc, x) if x.is_float else x, dtype)
    x = as_floats(x)
    if DTYPES[dtype].bits >= 16:
        return may_round(x, dtype)
    result = stepped(lambda values: widen(round_to(values, dtype)), x, whole=False)
    # Some casts saturate, and others give NaN or an infinity.
    unsure = ~np.isfinite(result.value) & ~np.isnan(x.value)
    if DTYPES[dtype].saturates:  # it has no NaN
        unsure = np.isnan(x.value)
    return result.but(open=either(result.open, unsure)) if unsure.any() else result


def still_exact(x: Enclosure, clamped: Enclosure) -> Enclosure:
    """What a clamp leaves alone stays exact if it was, so that the cast after it keeps its ties."""
    if x.once is False or x.is_given or x.grain or x.is_skewed or not x.is_float:
        return clamped
    return clamped.but(once=(x.radius == 0) & (clamped.value == x.value))


def as_bool(x: Enclosure) -> Enclosure:
    if x.value.dtype.kind == "b":
        return x
    return compare(np.not_equal, x, Enclosure(np.zeros((), x.value.dtype), once=True))


def as_floats(x: Enclosure) -> Enclosure:
    if x.is_float:
        return x
    value = x.value.astype(np.float64)
    if x.value.dtype.kind == "b":
        low, high = np.where(x.open, 0, value), np.where(x.open, 1, value)
        return between(value, low, high, grain=1.0) if is_set(x.open) else constant(value)
    held = constant(value)
    grain = 0.0 if held.relative else x.grain
    once = held.once if x.is_given else x.once
    return x.but(value=value, relative=held.relative, once=once, grain=grain, choices=())


def as_integers(x: Enclosure, dtype: str) -> Enclosure:
    """Of whole numbers. A float outside the dtype's range, or NaN, has no defined result."""
    record = DTYPES[dtype]
    if not record.in_numpy:  # it is held as int8, like an input of its dtype
        whole, (least, greatest) = as_integers(x, "int8"), record.limits
        low, high = whole.limits()
        outside = either((low < least) | (high > greatest))
        return whole.but(open=either(whole.open, outside)) if is_set(outside) else whole
    if x.value.dtype.kind == "b":
        x = as_floats(x)
    if not x.is_float and x.is_given:
        return x.but(value=x.value.astype(record.numpy))
    low, high = x.limits()
    least, greatest = record.limits
    fits = least <= x.extent[0] and x.extent[1] < greatest + 1
    if fits and isinstance(x, Stretch) and x.grain >= 1:
        return Stretch(x.value.astype(record.numpy), x.ends, 1.0, x.open)
    if fits and (x.grain >= 1 or x.is_given) and not x.choices:
        return between(x.value.astype(record.numpy), low, high, 1.0, x.open)
    outside = ~((low >= least) & (high <= greatest))
    value = round_to(x.value, dtype) if x.is_float else x.value.astype(record.numpy)
    low, high = (np.where(outside, value, f(y)) for f, y in ((np.ceil, low), (np.floor, high)))
    unsure = either(x.open, outside)
    return between(value, low, high, grain=1.0, open=unsure).but(
        choices=x.choices, rankings=x.rankings
    )

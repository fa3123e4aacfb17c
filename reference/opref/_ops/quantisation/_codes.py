"""Codes, which are values rounded to a few bits, and the scales that fit values to their range."""

from functools import partial
from typing import Any, Literal

import numpy as np

from opref._families.marks import as_returned, unspecified
from opref._families.steps import or_between, somewhere, stepped
from opref._ops._math import holds_floats
from opref._ops.quantisation._blocks import spread
from opref.declare import Array, Shape, round_to
from opref.dtypes import DTYPES, finfo, is_float, widen

Rounding = Literal["rint", "round", "floor", "ceil", "trunc"]  # round takes ties away from zero
ScaleRule = Literal["floor", "rceil", "ceil", "even"]

NEAR_CODES = (
    "A code passes if some value within the bound of the quotient rounds to it. That admits one "
    "step of difference near a tie, and a product with a rounded reciprocal. Where an exact value "
    "is divided by a power of two, the tie rule is enforced."
)
CODES = f"{NEAR_CODES} The code of a NaN is unspecified, unless its dtype has a NaN."
GIVEN_SCALE = "Codes are judged given the scale that the kernel returned, if that is right itself."
SATURATE = "saturate(v) = the value of the dtype nearest to v, with ties to even"

LEAST_NORMAL = 2.0**-126  # of float32
_MOST_EXPONENT = 127  # of float8_e8m0, on either side


def code_limits(dtype: str) -> tuple[float, float]:
    if is_float(dtype):
        return -float(finfo(dtype).max), float(finfo(dtype).max)
    return DTYPES[dtype].limits


def encoded(
    quotient: Any,
    dtype: str,
    zero: Any = None,
    *,
    rounding: Rounding = "rint",
    saturate: bool = True,
) -> Any:
    """The codes of values that have been divided by their scale.

    A zero point is added after the rounding if it and the codes are integers, and else before.
    """
    if zero is not None and (is_float(dtype) or holds_floats(zero)):
        quotient, zero = quotient + zero, None
    low, high = code_limits(dtype)
    if zero is not None:
        far = 2.0**33  # past what any zero point brings back, and finite
        whole = stepped(quotient, partial(_integers, rounding, -far, far), whole=True)
        return np.clip(whole + zero, low, high)
    if not is_float(dtype):
        return stepped(quotient, partial(_integers, rounding, low, high), whole=True)
    codes = stepped(quotient, partial(_floats, rounding, dtype, high if saturate else np.inf))
    return unspecified(codes, np.isnan(quotient)) if DTYPES[dtype].saturates else codes


def centred(codes: Any, zero: Any = None) -> Any:
    """Less their zero point. Integers stay exact, and do not wrap."""
    are_integers = not any(holds_floats(x) for x in (codes, zero) if x is not None)
    wide = np.int64 if are_integers else np.float64
    return codes.astype(wide) if zero is None else codes.astype(wide) - zero.astype(wide)


def fitted_scale(span: Any, steps: float, output: int, *, floor: float = 0.0) -> Any:
    """The scale at which `span` is so many steps. It is output number `output`.

    Gives it with its bound, and as the kernel returned it. No library agrees with another on a
    block that is all zeros, or that holds a NaN.
    """
    scale = span / steps
    scale = np.maximum(scale, floor) if floor else or_between(scale, 0, 1, scale < LEAST_NORMAL)
    scale = unspecified(scale, ~np.isfinite(span))
    return scale, as_returned(scale, output)


def power_scale(largest: Any, dtype: str, rule: ScaleRule, output: int) -> Any:
    """As `fitted_scale`, for the power of two that a microscaling format gives a block."""
    scale = unspecified(power_of(largest, dtype, rule), np.isinf(largest))
    return scale, as_returned(scale, output)


def power_of(largest: Any, dtype: str, rule: ScaleRule, top: float = 0) -> Any:
    """The scale of a block. A `top` other than 0 stands for the greatest code."""
    top = top or code_limits(dtype)[1]
    if rule == "rceil":
        return stepped(largest / top, partial(_power, "ceil", 0, 0))
    return stepped(largest, partial(_power, rule, int(np.log2(top)), int(finfo(dtype).nmant)))


def encoded_at(
    x: Any, scale: Any, block: Shape, dtype: str, zero: Any = None, rounding: Rounding = "rint"
) -> Any:
    """The codes of x, given a scale for each block that was worked out from x."""
    is_lost = ~np.isfinite(scale)
    is_zero, is_tiny = scale == 0, scale < LEAST_NORMAL
    divisor = spread(np.where(is_zero | is_lost, 1.0, scale), x.shape, block)
    codes = encoded(x / divisor, dtype, zero, rounding=rounding)
    # At a scale of 0 any finite code means 0, and a subnormal one may have been flushed.
    if somewhere(is_tiny):
        is_free = spread(is_zero, x.shape, block) | (spread(is_tiny, x.shape, block) & (x != 0))
        codes = or_between(codes, *code_limits(dtype), is_free)
    return unspecified(codes, spread(is_lost, x.shape, block)) if somewhere(is_lost) else codes


def _whole(rounding: Rounding, values: Array) -> Array:
    if rounding == "round":
        return np.asarray(np.copysign(np.floor(np.abs(values) + 0.5), values))
    return np.asarray(getattr(np, rounding)(values))


def _integers(rounding: Rounding, low: float, high: float, values: Array) -> Array:
    return np.asarray(np.clip(_whole(rounding, values), low, high))


def _floats(rounding: Rounding, dtype: str, most: float, values: Array) -> Array:
    """By hand, which is also several times faster than ml_dtypes."""
    info, values = finfo(dtype), np.clip(values, -most, most)
    if dtype == "hifloat8":  # it has one rounding, and a precision that tapers
        return widen(round_to(values, dtype))
    step = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant)
    rounded = _whole(rounding, values / step) * step
    return np.asarray(rounded) if np.isfinite(most) else widen(round_to(rounded, dtype))


def _power(rule: ScaleRule, emax: int, digits: int, largest: Array) -> Array:
    fraction, exponent = np.frexp(largest)  # from 0.5 to below 1
    carries = {"floor": False, "ceil": fraction > 0.5, "even": fraction >= 1 - 2.0 ** -(digits + 2)}
    exponent = np.where(largest > 0, exponent - 1 + carries[rule] - emax, -_MOST_EXPONENT)
    power = np.ldexp(1.0, np.clip(exponent, -_MOST_EXPONENT, _MOST_EXPONENT))
    return np.where(np.isfinite(largest), power, largest)

"""The share of its allowed error that each element of an output uses.

A result passes if it is the rounding of a number within the bound. So its error is the distance
from the true value to the nearest number that rounds to it: the last rounding costs nothing, and
the share passes 1 just where the verdict turns.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opconform._checks.modes import allowed_error, distance
from opconform._model.measures import UNBOUNDED
from opref.bounds import Estimate, margin, rejected
from opref.dtypes import Array, bits, dtype_name, finfo, holds_complex, is_float, round_to, widen

_LEAST_WRONG = 1.001  # still over 1 when cut to four digits
_EXPONENT = np.uint64(0x7FF << 52)
_JUST_BELOW_ONE = 1 - 2.0**-53
# A span this much wider than the rest of the bound joins two branches of a formula.
_BRANCHES_APART = 1024
_AT_THE_END = 0.99


@dataclass(frozen=True)
class Errors:
    """The elements of an output that are not the correctly rounded result, as flat arrays.

    Attributes:
        places: Where they are in the output, in C order.
        expected: The result that each is measured from, before rounding.
        by_choice: Which of them pass as another result than the first that the contract names.
    """

    places: Array
    got: Array
    expected: Array
    allowed: Array
    shares: Array
    wrong: Array
    by_choice: Array


@np.errstate(all="ignore")
def errors_of(estimate: Estimate, got: Array, *, admitted: bool) -> Errors | None:
    """None if there are none. If the output was `admitted`, no element is judged again."""
    dtype = dtype_name(got.dtype)
    if admitted and estimate.error is None and not estimate.others:
        return None
    off = np.asarray(bits(got) != bits(round_to(estimate.value, dtype)))
    if estimate.unspecified is not False:
        off &= ~np.asarray(estimate.unspecified)
    for other in estimate.alternatives:
        off &= bits(got) != bits(round_to(other, dtype))
    mask = None if admitted else rejected(estimate, got)
    # An index that a sort repeats is wrong even if it is among the alternatives.
    places = (off if mask is None else off | mask).ravel().nonzero()[0]
    if not places.size:
        return None
    wrong = np.zeros(places.size, bool) if mask is None else mask.take(places)
    got = got.take(places)
    shares, expected, allowed = _under(estimate, places, got)
    by_choice = ~wrong & (shares > _LEAST_WRONG)
    for reading in _other_readings(estimate):
        its = _under(reading, places, got)
        nearer = its[0] < shares
        shares, expected, allowed = (
            np.where(nearer, new, old)
            for new, old in zip(its, (shares, expected, allowed), strict=True)
        )
    # What passes although no bound reaches it, such as either zero, is a choice and no error.
    passing = np.where(shares > _LEAST_WRONG, 0, np.minimum(shares, 1))
    if not admitted:
        failing = np.where(shares > 0, np.clip(shares, _LEAST_WRONG, UNBOUNDED), UNBOUNDED)
        passing = np.where(wrong, failing, passing)
    return Errors(places, got, expected, allowed, passing, wrong, by_choice)


def spacing(sizes: Array, dtype: str) -> Array:
    """The ULP of `dtype` at each of the float64 `sizes`, which are not negative."""
    info = finfo(dtype)
    powers = np.maximum(sizes, float(info.tiny)).view(np.uint64) & _EXPONENT
    return np.asarray(powers.view(np.float64) * float(info.eps))


def _other_readings(estimate: Estimate) -> list[Estimate]:
    return [each for other in estimate.others for each in (other, *_other_readings(other))]


def _under(estimate: Estimate, places: Array, got: Array) -> tuple[Array, Array, Array]:
    """The shares, the true values and the allowed errors at some places, by one reading alone."""
    dtype, estimate = dtype_name(got.dtype), _at(estimate, places)
    value, allowed = estimate.value, allowed_error(estimate, got)
    if not is_float(dtype):
        shares = distance(got, round_to(value, dtype)) / allowed
        # A whole number in its span is as right as any other.
        is_choice = (shares <= 1) & (not holds_complex(got))
        return np.where(is_choice | np.isnan(shares), np.inf, shares), value, allowed
    wide = widen(got)
    gap, sizes = wide - value, np.abs(wide)
    # Below a power of two, the numbers lie twice as close.
    inward = np.signbit(gap) == np.signbit(wide)
    error = np.abs(gap) - spacing(np.where(inward, sizes * _JUST_BELOW_ONE, sizes), dtype) / 2
    shares = np.where(error <= 0, 0.0, error / allowed)
    shares[np.isnan(shares)] = np.inf
    # A bound may reach just to zero, so that a tiny result may vanish. That too is a choice.
    shares[(wide == 0) & (shares > 0) & (shares <= 1)] = np.inf
    if estimate.span:
        apart = allowed > _BRANCHES_APART * margin(estimate, dtype)
        shares[apart & (shares > _AT_THE_END) & (shares <= 1)] = np.inf
    return shares, value, allowed


def _at(estimate: Estimate, places: Array) -> Estimate:
    shape = estimate.value.shape

    def pick(field: Any) -> Any:
        if field is None or isinstance(field, int | float):
            return field
        field = np.asarray(field)
        return (field if field.shape == shape else np.broadcast_to(field, shape)).take(places)

    span = estimate.span and (pick(estimate.span[0]), pick(estimate.span[1]))
    return Estimate(pick(estimate.value), pick(estimate.error), pick(estimate.underflow), span=span)

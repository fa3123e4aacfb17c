"""What the reference knows about one output, and which results that admits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opref.dtypes import (
    DTYPES,
    Array,
    bits,
    components,
    dtype_name,
    is_complex,
    is_float,
    round_to,
    widen,
)


@dataclass(frozen=True)
class Estimate:
    """The float64 value of an output, with the error that a correct kernel may have.

    A result is accepted when it is the rounding of some number within
    ``E = error * u + underflow * tiny`` of `value`. `u` is the unit roundoff of the compute type
    and `tiny` its smallest subnormal; see `compute_type`. Every array here broadcasts to `value`.

    Attributes:
        value: The result before rounding. Integer and bool results keep their own type.
        error: The number of roundings times the size of the terms before they cancel.
            None means that the result must be `value`, correctly rounded.
        underflow: The absolute error that underflow can cause, in units of `tiny`.
        signed_zero: Where a result that is exactly zero must have the sign of `value`.
        unspecified: Where any result passes.
        alternatives: Other values that pass, such as either zero for the larger of -0 and +0.
        others: Other estimates, with bounds of their own, whose results pass too.
        test: For random draws: replaces the comparison, and returns a complaint or None.
        span: The ends of a range whose results pass too. It need not have `value` in its middle,
            and it holds for integers as well.
        rankings: For indices that a sort gave, a number for each sorted slice. Two places of one
            slice may not hold the same index, whichever ties there are.
    """

    value: Array
    error: Array | float | None = None
    underflow: Array | float = 2.0
    signed_zero: Array | bool = True
    unspecified: Array | bool = False
    alternatives: tuple[Array, ...] = ()
    test: Callable[[Array], str | None] | None = None
    others: tuple["Estimate", ...] = ()
    span: tuple[Array, Array] | None = None
    rankings: Array | None = None


def compute_type(dtype: str) -> np.finfo[np.floating]:
    """The precision that a kernel promises to work in when it writes `dtype`."""
    return np.finfo(np.float64 if dtype in ("float64", "complex128") else np.float32)


@np.errstate(all="ignore")
def margin(estimate: Estimate, dtype: str, where: Array | None = None) -> Array:
    """E for every element, or for those that the mask `where` picks."""
    if where is not None:
        return np.asarray(margin(estimate, dtype)[where])
    if is_complex(dtype):
        return margin(replace(estimate, value=np.abs(estimate.value)), DTYPES[dtype].component.name)
    if estimate.error is None or not is_float(dtype):
        return np.zeros(estimate.value.shape)
    compute = compute_type(dtype)
    total = np.asarray(estimate.error) * (float(compute.eps) / 2)
    total = total + np.asarray(estimate.underflow) * float(compute.smallest_subnormal)
    # A float64 reference errs as much as a float64 kernel, so the two budgets add up.
    total = np.asarray(2 * total if dtype == "float64" else total, np.float64)
    # An error of 0 * inf proves nothing, so it buys nothing.
    return np.where(np.isfinite(estimate.value) & (total == total), total, 0.0)


@np.errstate(all="ignore")
def limits(estimate: Estimate, dtype: str, where: Array | None = None) -> tuple[Array, Array]:
    """The lowest and the highest result that pass, as float64.

    A limit past the dtype's range is infinite, even if the dtype overflows to NaN.
    """
    value = estimate.value if where is None else estimate.value[where]
    slack = margin(estimate, dtype, where)
    return _limit(value - slack, dtype), _limit(value + slack, dtype)


def _limit(edge: Array, dtype: str) -> Array:
    rounded = widen(round_to(edge, dtype))
    if not DTYPES[dtype].overflows_to_nan:
        return rounded
    past = np.where(edge > 0, np.inf, -np.inf)  # zero is below the range of float8_e8m0
    return np.where(np.isnan(rounded) & ~np.isnan(edge), past, rounded)


def rejected(estimate: Estimate, got: Array) -> Array:
    """A mask of the elements of `got` that the contract does not admit."""
    dtype = dtype_name(got.dtype)
    if is_complex(dtype):
        return np.asarray(rejected(_by_component(estimate), components(got)).any(axis=-1))
    value = estimate.value
    # Widening is far cheaper than rounding, and settles an operator that only picks its results.
    is_picked = estimate.error is None and dtype == "float16" and value.dtype == np.float64
    if is_picked and np.array_equal(bits(widen(got)), bits(value)):
        return np.zeros(got.shape, bool)
    wrong = np.asarray(bits(got) != bits(round_to(estimate.value, dtype)), order="C")
    if not np.count_nonzero(wrong):
        return wrong
    for other in estimate.alternatives:
        other = round_to(other, dtype)
        with np.errstate(invalid="ignore"):
            zeros = (widen(got) == 0) & (widen(other) == 0)
        either_zero = zeros & np.logical_not(estimate.signed_zero)
        wrong &= ~(_same(got, other) | either_zero)
    if estimate.unspecified is not False:
        wrong &= ~np.asarray(estimate.unspecified)
    if estimate.span:
        wrong &= ~_within(estimate.span, got, dtype)
    if is_float(dtype):
        suspects = wrong.ravel().nonzero()[0]
        admitted = _admitted(_at(estimate, suspects), widen(got.take(suspects)), dtype)
        wrong.put(suspects, ~admitted)
    if estimate.rankings is not None:
        twice = _repeated(estimate.rankings, estimate.value, got)
        wrong |= twice & ~np.asarray(estimate.unspecified)
    for second in estimate.others:
        wrong &= rejected(second, got)
    return wrong


def _repeated(rankings: Array, value: Array, got: Array) -> Array:
    """The elements that differ from `value`, and hold what another rank of their slice holds."""
    keys = [np.broadcast_to(x, got.shape).ravel() for x in (value, got, rankings)]
    order = np.lexsort(keys)
    same_rank, same_index, same_slice = (key[order][1:] == key[order][:-1] for key in keys)
    twice, found = same_slice & same_index & ~same_rank, np.zeros(got.size, bool)
    found[order[1:][twice]] = found[order[:-1][twice]] = True
    return np.asarray(found.reshape(got.shape) & (got != value))


@np.errstate(all="ignore")
def _within(span: tuple[Array, Array], got: Array, dtype: str) -> Array:
    low, high = span
    # A span of one point adds nothing, and float64 cannot tell large integers apart.
    is_range = low < high
    if is_float(dtype):
        low, high = _limit(low, dtype), _limit(high, dtype)
    wide = widen(got)
    return np.asarray(is_range & (low <= wide) & (wide <= high))


def _by_component(estimate: Estimate) -> Estimate:
    """The real and the imaginary part of a complex result each have the whole of its bound."""

    def split(value: Array) -> Array:
        return components(np.asarray(value, np.complex128))

    return Estimate(
        split(estimate.value),
        None if estimate.error is None else np.expand_dims(estimate.error, -1),
        np.expand_dims(estimate.underflow, -1),
        np.expand_dims(estimate.signed_zero, -1),
        np.expand_dims(estimate.unspecified, -1),
        tuple(map(split, estimate.alternatives)),
        others=tuple(map(_by_component, estimate.others)),
    )


def _admitted(estimate: Estimate, got: Array, dtype: str) -> Array:
    low, high = limits(estimate, dtype)
    admitted: Array = (low <= got) & (got <= high)
    record = DTYPES[dtype]
    if record.saturates:  # it cannot say NaN, and no standard says what stands for it
        admitted |= np.isnan(estimate.value)
    has_signs = record.has_negative_zero and estimate.signed_zero is not False
    if has_signs and np.count_nonzero(got) < got.size:
        signed = estimate.signed_zero & (got == 0)
        if estimate.error is not None:  # a zero that comes from cancellation has no sure sign
            signed &= (estimate.value == 0) & (estimate.error == 0)
        signed &= ~np.isnan(estimate.value)
        admitted &= ~signed | (np.signbit(got) == np.signbit(estimate.value))
    is_nan = np.isnan(got)
    if not np.count_nonzero(is_nan):
        return admitted
    may_be_nan = np.isnan(low)
    if record.overflows_to_nan:
        may_be_nan |= np.isinf(low) | np.isinf(high)
    admitted |= is_nan & may_be_nan
    return admitted


def _same(got: Array, other: Array) -> Array:
    with np.errstate(invalid="ignore"):
        same: Array = (bits(got) == bits(other)) | ((got != got) & (other != other))
    return same


def _at(estimate: Estimate, places: Array) -> Estimate:
    """The value and the bound at some places in C order, which is far faster than by a mask."""
    shape = estimate.value.shape

    def pick(field: Any) -> Any:
        if field is None or isinstance(field, int | float):
            return field
        field = np.asarray(field)
        return (field if field.shape == shape else np.broadcast_to(field, shape)).take(places)

    error, underflow, signed_zero = estimate.error, estimate.underflow, estimate.signed_zero
    return Estimate(estimate.value.take(places), pick(error), pick(underflow), pick(signed_zero))

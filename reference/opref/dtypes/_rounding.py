"""Converts arrays between dtypes, with one rounding."""

import functools
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opref.dtypes._records import (
    DTYPES,
    DType,
    Kind,
    dtype_name,
    holds_complex,
    is_complex,
    is_float,
)

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

_MANY = 1 << 10
_BY_SIZE = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)} | {16: np.dtype("V16")}


def bits(values: Array) -> Array:
    """The same memory, seen as unsigned integers, or as opaque bytes where none is wide enough."""
    return values.view(_BY_SIZE[values.itemsize])


def from_bits(patterns: Array, dtype: str) -> Array:
    """The values of a real dtype that have these patterns, of which the excess bits are dropped."""
    record = DTYPES[dtype]
    patterns = patterns.astype(_BY_SIZE[record.size_of(1)])
    if record.bits < 8:
        patterns &= (1 << record.bits) - 1
    return patterns.view(record.numpy)


def components(values: Array) -> Array:
    """A view of a complex array with a last axis for the real and the imaginary part."""
    return values[..., None].view(DTYPES[dtype_name(values.dtype)].component.numpy)


def widen(values: Array) -> Array:
    """In the type that a reference computes in, exactly: float64, or complex128.

    Integers stay, since float64 cannot hold int64, but those that numpy lacks become int8.
    """
    if values.dtype == np.float64:
        return values
    name = dtype_name(values.dtype)
    if is_float(name):
        if table := DTYPES[name].table:
            return np.asarray(table.values[bits(values)])
        if name == "float16" and values.size >= _MANY and values.flags.c_contiguous:
            return _every_float16().take(bits(values), mode="wrap")
        return _quietly(values, np.float64)
    if is_complex(name):
        return _quietly(values, np.complex128)
    return values.astype(np.int8) if name in DTYPES and not DTYPES[name].in_numpy else values


@functools.cache
def _every_float16() -> Array:
    """numpy's own conversion branches, and takes six times as long among scattered zeros."""
    return _quietly(np.arange(1 << 16, dtype=np.uint16).view(np.float16), np.float64)


# Here and in the bounds, `errstate` is a decorator, which takes half the time of a `with`.
@np.errstate(invalid="ignore")  # a signalling NaN
def _quietly(values: Array, wide: type) -> Array:
    return values.astype(wide, copy=False)


def round_to(values: ArrayLike, dtype: str) -> Array:
    """Convert with a single rounding, to nearest with ties to even.

    For an integer dtype, a float past its range gives the nearer limit and NaN gives 0, while an
    integer wraps, as integer arithmetic does. The float4 types treat floats in the same way. A
    float8 type without infinities gives NaN in their place, and float8_e8m0 does for zero and below
    too. The ties of hifloat8 go away from zero. A complex number keeps its real part in a real
    dtype.
    """
    values, target = np.asarray(values), DTYPES[dtype]
    if target.is_integer and holds_complex(values):
        values = components(values)[..., 0]
    if target.is_integer and is_float(dtype_name(values.dtype)):
        return _nearest_integers(widen(values), target)
    return values if values.dtype == target.numpy else _converted(values, target)


def cast_to(values: ArrayLike, dtype: str) -> Array:
    """Like `round_to`, but a float is truncated to an integer, as C and numpy convert data."""
    values, target = np.asarray(values), DTYPES[dtype]
    return values if values.dtype == target.numpy else _converted(values, target)


@np.errstate(all="ignore")
def _converted(values: Array, target: DType) -> Array:
    source = DTYPES.get(dtype_name(values.dtype))
    if source and source.table:  # perhaps in another package's type of that name
        values, source = widen(values), None
    if target.kind is Kind.COMPLEX:
        return _as_complex(values, target)
    if source and source.kind is Kind.COMPLEX:
        values = widen(values) != 0 if target.kind is Kind.BOOL else components(values)[..., 0]
    elif source and source.bits <= 8 and not source.in_numpy:  # ml_dtypes lacks some direct casts
        values = values.astype(np.int8 if source.is_integer else np.float32)
    if target.table:
        return target.table.nearest(values.astype(np.float64, copy=False)).view(target.numpy)
    if target.only_powers:
        return _nearest_powers(_float64_rounded_to_odd(values), target)
    if not target.in_numpy and target.kind is Kind.FLOAT and values.dtype != np.float32:
        values = _float32_without_false_ties(_float64_rounded_to_odd(values))
    if target.saturates:
        values = np.where(np.isnan(values), np.float32(0), values)
    return np.asarray(values).astype(target.numpy, copy=False)


def _as_complex(values: Array, target: DType) -> Array:
    result = np.zeros(values.shape, target.numpy)
    if holds_complex(values):
        components(result)[...] = _converted(components(values), target.component)
    else:
        components(result)[..., 0] = _converted(values, target.component)
    return result


def _nearest_powers(values: Array, target: DType) -> Array:
    # The significand rounds to 1 or 2, so a tie goes up. ml_dtypes misrounds below 2**-126.
    fraction, exponent = np.frexp(values)
    codes = np.clip(exponent + 126 + (fraction >= 0.75), 0, 255)
    return from_bits(np.where((values > 0) & (values < np.inf), codes, 255), target.name)


def _nearest_integers(values: Array, dtype: DType) -> Array:
    least, greatest = dtype.limits
    with np.errstate(invalid="ignore"):  # a signalling NaN
        whole = np.maximum(np.rint(np.where(np.isnan(values), 0, values)), least)
    above = whole >= float(greatest + 1)  # a power of two, unlike the maximum itself
    below = np.where(above, 0, whole).astype(dtype.numpy)
    return np.where(above, dtype.numpy.type(greatest), below)


def _float64_rounded_to_odd(values: Array) -> Array:
    # Past 2**53, fold the 11 lowest bits into one sticky bit, which no later rounding can mistake
    # for a tie.
    if values.dtype.kind in "iu" and values.itemsize == 8:
        odd = values >> 11 << 11 | (values & 0x7FF != 0).astype(values.dtype) << 11
        values = np.where(np.abs(values.astype(np.float64)) < 2.0**53, values, odd)
    return values.astype(np.float64, copy=False)


def _float32_without_false_ties(values: Array) -> Array:
    # ml_dtypes converts through float32, where a value near a tie can land exactly on it and
    # then round the wrong way. Step such values back toward the side they came from.
    narrow = values.astype(np.float32)
    landed = (narrow != values) & (bits(narrow) & 0x7FFF == 0) & np.isfinite(narrow)
    if landed.any():
        toward = np.where(values[landed] > narrow[landed], np.inf, -np.inf).astype(np.float32)
        narrow[landed] = np.nextafter(narrow[landed], toward)
    return narrow

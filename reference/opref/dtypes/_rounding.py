"""Converts arrays between dtypes, with one rounding."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opref.dtypes._groups import FLOAT8S, INTEGERS
from opref.dtypes._records import DTYPES, dtype_name, is_float

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


def bits(values: Array) -> Array:
    """The same memory, seen as unsigned integers."""
    return values.view(f"u{values.itemsize}")


def widen(values: Array) -> Array:
    """Floats as float64, which is exact. Other types stay, since float64 cannot hold int64."""
    if not is_float(dtype_name(values.dtype)):
        return values
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return values.astype(np.float64, copy=False)


def round_to(values: ArrayLike, dtype: str) -> Array:
    """Convert with a single rounding, to nearest with ties to even.

    For an integer dtype, a float past its range gives the nearer limit and NaN gives 0, while an
    integer wraps, as integer arithmetic does.
    """
    values = np.asarray(values)
    if dtype in INTEGERS and is_float(dtype_name(values.dtype)):
        return _nearest_integers(widen(values), dtype)
    return cast_to(values, dtype)


def cast_to(values: ArrayLike, dtype: str) -> Array:
    """Like `round_to`, but a float is truncated to an integer, as C and numpy convert data."""
    values = np.asarray(values)
    with np.errstate(all="ignore"):
        if dtype in ("bfloat16", *FLOAT8S) and values.dtype not in (
            DTYPES[dtype].numpy,
            np.float32,
        ):
            values = _float32_without_false_ties(_float64_rounded_to_odd(values))
        elif dtype_name(values.dtype) in FLOAT8S and values.dtype != DTYPES[dtype].numpy:
            values = values.astype(np.float32)  # ml_dtypes lacks some direct casts
        return values.astype(DTYPES[dtype].numpy, copy=False)


def _nearest_integers(values: Array, dtype: str) -> Array:
    info = np.iinfo(dtype)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        whole = np.maximum(np.rint(np.where(np.isnan(values), 0, values)), info.min)
    above = whole >= float(info.max + 1)  # a power of two, unlike the maximum itself
    return np.where(
        above, DTYPES[dtype].numpy.type(info.max), np.where(above, 0, whole).astype(dtype)
    )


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

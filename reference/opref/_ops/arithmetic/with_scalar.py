"""Arithmetic between a tensor and a float attribute."""

from collections.abc import Callable
from functools import partial
from math import inf

import numpy as np

from opref._families.complex import also_complex
from opref._families.general import Declarer
from opref._families.unary import unary
from opref._ops import _complex
from opref._ops._math import ROUNDED_ONCE, rounded_once
from opref.declare import FLOATS, Array, Attr, Call, Estimate, Variant, round_to
from opref.dtypes import DTYPES, dtype_name, holds_complex, widen


def _to_integer(whole: Array, dtype: np.dtype[np.integer], *, saturates: bool) -> Estimate:
    limits = np.iinfo(dtype)
    fits = (whole >= limits.min) & (whole < limits.max + 1.0)
    end = np.where(whole > 0, dtype.type(limits.max), dtype.type(limits.min))
    value = np.where(fits, np.where(fits, whole, 0).astype(dtype), end)
    return Estimate(value, unspecified=np.isnan(whole) if saturates else ~fits)


def _apply(
    ufunc: np.ufunc, x: Array, *, value: float, whole: Callable[[Array], Array] = np.trunc
) -> Estimate:
    if x.dtype == np.float64:
        return rounded_once(ufunc(x, value))
    result = widen(np.asarray(ufunc(x.astype(np.float32), np.float32(value))))
    saturates = ufunc is np.add and DTYPES[dtype_name(x.dtype)].bits > 16
    return _to_integer(whole(result), x.dtype, saturates=saturates)


def _exact_integers(ufunc: np.ufunc, x: Array, *, value: float) -> Estimate:
    if x.dtype == np.float64 or not value.is_integer() or abs(value) >= 2**63:
        return _apply(ufunc, x, value=value)
    return Estimate(ufunc(x.astype(np.int64), int(value)).astype(x.dtype))


def _narrow_value(ufunc: np.ufunc, x: Array, *, value: float, call: Call) -> Estimate:
    if x.dtype == np.float64:
        value = float(round_to(value, call.outputs[0].dtype))
    return _apply(ufunc, x, value=value)


def _nearest(x: Array, *, value: float) -> Estimate:
    def away(y: Array) -> Array:
        return np.asarray(np.trunc(y + np.copysign(0.5, y)))

    return _apply(np.multiply, x, value=value, whole=away if x.dtype == np.int64 else np.trunc)


def _with_scalar(meaning: str, ufunc: np.ufunc, *variants: Variant) -> Declarer:
    return unary(
        meaning,
        {inf: inf, 1: float(ufunc(1, 2))},
        dtypes=(*FLOATS, "int16", "int32", "int64"),
        domain=(-99, 99),
        family="arithmetic",
        attrs=(Attr("value", "float", None, "The scalar.", samples=(2.0, 0.7, -0.3, -2.5, 0.0)),),
        bound=f"{ROUNDED_ONCE} Integer results are exact.",
        variants=(
            Variant(
                "exact_integers",
                "A whole value is applied to integers in integer arithmetic, which wraps.",
                partial(_exact_integers, ufunc),
            ),
            Variant(
                "narrow_value",
                "The value is first rounded to the dtype of a float x.",
                partial(_narrow_value, ufunc),
            ),
            *variants,
        ),
    )


@_with_scalar("x + value", np.add)
def adds(x: Array, *, value: float) -> Estimate:
    """Add a scalar to x.

    Integers are converted to float32, added and truncated toward zero, so those above 2**24 lose
    bits. int32 and int64 saturate. An int16 result that does not fit is unspecified.
    """
    return _apply(np.add, x, value=value)


@also_complex(
    "Each part of a complex result may err by 3 * u * abs(x * value), as in mul. The result is "
    "unspecified where that is not finite."
)
@_with_scalar(
    "x * value",
    np.multiply,
    Variant("nearest", "int64 rounds to nearest with ties away, as CANN's kernel does.", _nearest),
)
def muls(x: Array, *, value: float) -> Estimate:
    """Multiply x by a scalar.

    Integers are converted to float32, multiplied and truncated toward zero, so those above 2**24
    lose bits. An integer result that does not fit is unspecified.
    """
    if holds_complex(x):
        return _complex.product(x, np.asarray(value))
    return _apply(np.multiply, x, value=value)

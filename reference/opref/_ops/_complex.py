"""Complex arithmetic, with its error bounds.

Cancellation can leave one part of a result far smaller than the other, so a bound is relative to
the modulus, and each part has the whole of it. Libraries disagree on infinities and NaN: some
recover them as C's Annex G asks, and most multiply the parts out. Those results are unspecified.
"""

import numpy as np

from opref.bounds._precision import is_double, precision
from opref.bounds._sums import Axes, headroom, total
from opref.declare import Estimate
from opref.dtypes import Array

_OPEN = "A complex result is unspecified where an input is not finite, or"
PRODUCT_BOUND = f"""\
Each part of a complex product may err by 3 * u * abs(x1) * abs(x2), for two products and a sum. \
{_OPEN} abs(x1) * abs(x2) overflows."""
QUOTIENT_BOUND = f"""\
Each part of a complex quotient may err by 14 * u * abs(y): 10 for Smith's method or the scaled \
textbook one, and 4 for an inexact division. {_OPEN} x2 is zero or subnormal, or a modulus is \
above an eighth of the largest float32. Squaring x2 without scaling it fails."""
EXP_BOUND = f"""\
Each part of a complex result may err by 15 * u * abs(y), for exp, cos or sin, and their product. \
{_OPEN} the modulus overflows."""
MODULUS_BOUND = """\
A complex modulus may err by 8u relatively, OpenCL's 4 ULP for hypot, and must not overflow or \
vanish on the way. It is infinite if either part is."""
SUM_BOUND = """\
The parts of complex numbers add up separately, and both get the larger of their bounds. A complex \
sum that may overflow is unspecified."""
MATRIX_BOUND = f"""\
Each part of a complex result is a sum of 2K products, and may err by (2K + 2) * u * S. {_OPEN} S \
overflows."""


def product(x1: Array, x2: Array) -> Estimate:
    x1, x2 = _wide(x1), _wide(x2)
    size = np.abs(x1) * np.abs(x2)
    return _estimate(x1 * x2, 3 * size, 3, size <= headroom(3))


def quotient(x1: Array, x2: Array) -> Estimate:
    value = _wide(x1) / _wide(x2)
    above, below, size = np.abs(_wide(x1)), np.abs(_wide(x2)), np.abs(value)
    # A sum of two parts can overflow before a modulus does, and a reciprocal can underflow.
    fits = np.maximum(np.maximum(above, below), size) <= precision().largest / 8
    return _estimate(value, 14 * size, 4 + 4 / below, fits & (below >= precision().normal))


def exponential(x: Array, base: float, scale: float, shift: float) -> Estimate:
    x = _wide(x)
    ln_base = 1 if base == -1 else np.log(x.real.dtype.type(base))
    value = np.exp((scale * x + shift) * ln_base)
    size, reach = np.abs(value), np.abs(x) * abs(scale) + abs(shift)
    roundings, u = (scale != 1) + (shift != 0) + 4 * (base != -1), precision().u
    spread = 15 + np.expm1(roundings * u * abs(ln_base) * reach) / u
    fits = (size * (1 + spread * u) <= precision().largest) & np.isfinite(x)
    if roundings:
        fits &= reach * max(abs(ln_base), 1) <= headroom(roundings)
    return _estimate(value, spread * size, 15, fits)


def modulus(x: Array) -> Estimate:
    x = _wide(x)
    # Spelt out, because libm makes an exception of signalling NaNs.
    value = np.where(np.isinf(x), np.inf, np.hypot(x.real, x.imag))
    return Estimate(np.asarray(value, np.float64), 8 * value, underflow=4)


def argument(x: Array) -> Estimate:
    value = np.arctan2(_wide(x).imag, _wide(x).real)
    return Estimate(np.asarray(value, np.float64), 12 * np.abs(value), underflow=6)


def summed(x: Array, axes: Axes) -> Estimate:
    real, imag = total(_wide(x).real, axes), total(_wide(x).imag, axes)
    error = np.fmax(*(np.where(np.isfinite(p.value), np.asarray(p.error), 0) for p in (real, imag)))
    overflows = np.zeros(error.shape, bool)
    for part in (real, imag):
        for other in part.alternatives:
            overflows |= (other != part.value) & ~np.isnan(part.value)
    return _estimate(from_parts(real.value, imag.value), error, 0, ~overflows)


def matrix_product(a: Array, b: Array, bias: Array) -> Estimate:
    # No wider type has a fast product. A complex128 bound has room for the reference's error.
    size, roundings = np.abs(a) @ np.abs(b) + np.abs(bias), 2 * a.shape[-1] + 2
    fits = size <= headroom(2 * roundings)
    return _estimate(a @ b + bias, roundings * _wide(size).real, roundings, fits)


def from_parts(real: Array, imag: Array) -> Array:
    """Unlike ``real + 1j * imag``, it keeps infinities and the signs of zeros."""
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.complex128)
    result.real, result.imag = real, imag
    return result


def _wide(x: Array) -> Array:
    """With more digits and more range than the kernel has."""
    return np.asarray(x, np.clongdouble if is_double() else np.complex128)


def _estimate(value: Array, error: Array, underflow: Array | float, specified: Array) -> Estimate:
    value = np.asarray(value, np.complex128)
    return Estimate(value, error, underflow, signed_zero=False, unspecified=~np.asarray(specified))

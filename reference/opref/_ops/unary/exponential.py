"""Exponentials and logarithms."""

from math import inf, nan

import numpy as np

from opref._families.complex import also_complex
from opref._families.unary import unary
from opref._ops import _complex
from opref._ops._math import as_computed, multiply_add
from opref.bounds._precision import precision
from opref.declare import Array, Attr, Estimate, Refusal
from opref.dtypes import holds_complex

_ATTRS = (
    Attr("base", "float", -1.0, "The base; -1 stands for e.", samples=(2.0, 10.0, 0.3)),
    Attr("scale", "float", 1.0, "Multiplies x.", samples=(0.7, -2.0, 0.0)),
    Attr("shift", "float", 0.0, "Is added to scale * x.", samples=(0.3, 1.0, -1.5)),
)
# Where the result overflows float32 and float16, turns subnormal, and reaches zero.
_EXP_LIMITS = (88.72284, 11.09, -87.33655, -103.97208)


def _ln(base: float, x: Array) -> Array:
    """ln(base), with as many digits as x has."""
    return np.asarray(1 if base == -1 else np.log(x.dtype.type(base)), x.dtype)


@also_complex(_complex.EXP_BOUND)
@unary(
    "b ** (scale * x + shift), with b = e if base == -1, else base",
    {0: 1, -inf: 0, inf: inf},
    domain=(-9, 9),
    attrs=_ATTRS,
    refusals=(
        Refusal(
            "a base that is neither -1 nor above 1e-6",
            lambda a: a["base"] != -1 and not a["base"] > 1e-6,
            {"base": 0.0},
        ),
    ),
    boundaries={"x": _EXP_LIMITS},
    traits=(),  # the exponential is the result, so it cannot overflow sooner
    bound=(
        "6u relatively, OpenCL's 3 ULP. Each rounding of the exponent adds "
        "u * abs(ln(b)) * (abs(scale * x) + abs(shift)), relatively: one for a scale, one for "
        "a shift and four for a base other than e."
    ),
)
def exp(x: Array, *, base: float, scale: float, shift: float) -> Estimate:
    """Raise e, or another base, to the power scale * x + shift.

    The result is unspecified for base 1 with an exponent that is not finite, and where forming
    the exponent gives NaN in float32 alone, which takes an infinite attribute.
    """
    if holds_complex(x):
        return _complex.exponential(x, base, scale, shift)
    t, ln_base = scale * x + shift, _ln(base, x)
    value = np.exp(t * ln_base)
    roundings = (scale != 1) + (shift != 0) + 4 * (base != -1)
    if not roundings:
        return Estimate(value, 6 * value, underflow=6)
    u = precision().u
    moved = roundings * u * abs(ln_base) * (np.abs(scale * x) + abs(shift))
    lost = np.isnan((as_computed(scale * x) + shift) * ln_base)
    unsure = lost & (~np.isnan(value) | (base == 1))
    return Estimate(value, value * (6 + np.expm1(moved) / u), underflow=6, unspecified=unsure)


@unary(
    "exp(x) - 1",
    {-0.0: -0.0, -inf: -1, inf: inf},
    domain=(-5, 5),
    boundaries={"x": _EXP_LIMITS[:2]},
    ulps=3,
)
def expm1(x: Array) -> Array:
    """Compute exp(x) - 1, keeping the precision of small results."""
    return np.asarray(np.expm1(x))


@unary(
    "ln(scale * x + shift) / ln(b), with b = e if base == -1, else base",
    {-0.0: -inf, 1: 0, -1: nan, inf: inf},
    domain=(0.01, 9),
    shown=(0, 0.5, 1, 2),
    attrs=_ATTRS,
    refusals=(
        Refusal(
            "a base of 1, or one that is neither -1 nor positive",
            lambda a: a["base"] == 1 or (a["base"] != -1 and not a["base"] > 0),
            {"base": 1.0},
        ),
    ),
    boundaries={"x": (0, 1, lambda a: -a["shift"] / (a["scale"] or 1))},
    bound=(
        "6u relatively, OpenCL's 3 ULP, and 4u more for a base other than e. With a scale or a "
        "shift, the result may also move as far as forming the argument in float32, fused or "
        "not, moves it, and by u / abs(ln(b)) beyond that."
    ),
)
def log(x: Array, *, base: float, scale: float, shift: float) -> Estimate:
    """Take the logarithm of scale * x + shift.

    An argument of zero gives an infinity and a negative one gives NaN. Subnormal arguments are
    not zero.
    """
    roundings, ln_base = 6 if base == -1 else 10, _ln(base, x)
    if (scale, shift) == (1, 0):
        value = np.log(x) / ln_base
        return Estimate(value, roundings * np.abs(value), signed_zero=base == -1)
    t = multiply_add(scale, x, shift)
    # Near 1, even float64 drops digits of scale * x that the logarithm needs.
    near_one = np.log1p(multiply_add(scale, x, shift - 1))
    value = np.where(np.abs(t - 1) < 0.5, near_one, np.log(t)) / ln_base
    others = [np.log(as_computed(s)) / ln_base for s in (t, as_computed(scale * x) + shift)]
    moved = np.max([np.where(np.isfinite(y), np.abs(y - value), 0) for y in others], axis=0)
    error = roundings * (np.abs(value) + moved) + moved / precision().u + 1 / abs(ln_base)
    return Estimate(value, error, signed_zero=False, alternatives=tuple(others))


@unary(
    "ln(1 + x)",
    {-0.0: -0.0, -1: -inf, -2: nan, inf: inf},
    domain=(-0.99, 9),
    shown=(-1, 0, 1e-10, 1),
    boundaries={"x": (-1,)},
    ulps=2,
)
def log1p(x: Array) -> Array:
    """Compute ln(1 + x), keeping the precision of small results."""
    return np.asarray(np.log1p(x))

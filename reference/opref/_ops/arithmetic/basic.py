"""Sums, products, powers and extremes of two tensors."""

from math import inf, nan

import numpy as np

from opref._families.complex import also_complex
from opref._families.elementwise import binary
from opref._ops import _complex
from opref._ops._math import holds_floats
from opref.declare import FLOATS, Array, Estimate, Example, Signature, Special, Variant, signatures
from opref.dtypes import holds_complex

_INTEGERS = ("int8", "uint8", "int32", "int64")
_HALVES = ("float16", "bfloat16")
_MIXED = (
    *signatures("H float32 -> float32", H=_HALVES),
    *signatures("float32 H -> float32", H=_HALVES),
)
# The base and the exponent, as ONNX has them.
_OTHER_POWERS = (
    *(("float32", exponent) for exponent in ("int32", "int64", "uint32", "uint64")),
    *((base, "float32") for base in ("float16", "int32", "int64")),
    ("int64", "int64"),
)
_EXACT = 2**24  # float32 holds every integer up to it
_ROUNDED_ONCE = """\
Correctly rounded. Working in float32 and rounding again gives the same 16-bit result, because
float32 has more than twice the digits."""
_EXAMPLE = Example(([[1, 2, 3], [4, 5, 6]], [2, 0.5, -1]))


@also_complex()
@binary(
    "arithmetic",
    (*FLOATS, "float64", *_INTEGERS, "bool"),
    signatures=_MIXED,
    any_integer=True,
    formula="y = x1 + x2",
    bound=_ROUNDED_ONCE,
    specials=(Special((inf, -inf), nan), Special((-0.0, -0.0), -0.0), Special((1, -1), 0)),
    example=_EXAMPLE,
)
def add(x1: Array, x2: Array) -> Array:
    """Add two tensors. Integers wrap, and bools combine by OR."""
    return np.asarray(x1 + x2)


@also_complex()
@binary(
    "arithmetic",
    (*FLOATS, "float64", *_INTEGERS, "bool"),
    any_integer=True,
    formula="y = x1 - x2",
    bound=_ROUNDED_ONCE,
    specials=(Special((inf, inf), nan), Special((-0.0, 0), -0.0), Special((-1, -1), 0)),
    example=_EXAMPLE,
)
def sub(x1: Array, x2: Array) -> Array:
    """Subtract x2 from x1. Integers wrap, and bools combine by XOR."""
    return np.asarray(x1 ^ x2 if x1.dtype == bool else x1 - x2)


def _positive_zero(x1: Array, x2: Array) -> Array:
    product = x1 * x2
    return np.where(((x1 == 0) | (x2 == 0)) & (product == 0), np.zeros_like(product), product)


@also_complex(_complex.PRODUCT_BOUND)
@binary(
    "arithmetic",
    (*FLOATS, "float64", *_INTEGERS, "int16", "bool"),
    signatures=_MIXED,
    any_integer=True,
    formula="y = x1 * x2",
    bound=_ROUNDED_ONCE,
    specials=(Special((inf, 0), nan), Special((-2, 0), -0.0), Special((-inf, -2), inf)),
    variants=(
        Variant(
            "positive_zero",
            "Zero times a finite value is +0, as in CANN's float64 kernel.",
            _positive_zero,
        ),
    ),
    example=_EXAMPLE,
)
def mul(x1: Array, x2: Array) -> Array | Estimate:
    """Multiply two tensors. Integers wrap, and bools combine by AND."""
    return _complex.product(x1, x2) if holds_complex(x1) else np.asarray(x1 * x2)


@binary(
    "arithmetic",
    (*FLOATS, "int32", "int64"),
    formula="y = (x1 - x2) ** 2",
    roundings=3,
    bound="3u relatively: squaring doubles the rounding of the difference, and adds its own.",
    specials=(Special((inf, inf), nan), Special((1, inf), inf), Special((-0.0, 0), 0)),
    example=_EXAMPLE,
)
def squared_difference(x1: Array, x2: Array) -> Array:
    """Square the difference of two tensors. Integers wrap."""
    return np.asarray(np.square(x1 - x2))


def _float_power(x1: Array, x2: Array) -> Array:
    # Spelt out, because libm makes an exception of signalling NaNs, and numpy takes a square root
    # for a single exponent of 0.5, which is wrong at -0 and -inf.
    rootless = (x2 == 0.5) & ((x1 == 0) | (x1 == -inf))
    power = np.where(rootless, np.abs(x1), np.power(x1, x2))
    return np.where((x1 == 1) | (x2 == 0), 1.0, power)


@binary(
    "arithmetic",
    (*FLOATS, "int8", "uint8", "int16", "int32"),
    signatures=[Signature(pair, pair[:1], optional=True) for pair in _OTHER_POWERS],
    formula="y = x1 ** x2",
    roundings=32,
    bound=(
        "32u relatively, which is the 16 ULP that OpenCL allows. exp(x2 * log(x1)) in float32 "
        "fails it, since the logarithm's rounding grows with the size of the result's exponent."
    ),
    boundaries={"x1": (-1, 0, 1), "x2": (0, 1)},
    specials=(
        Special((0, 0), 1),
        Special((nan, 0), 1),
        Special((1, nan), 1),
        Special((-1, inf), 1),
        Special((-2, 0.5), nan),
        Special((-0.0, 3), -0.0),
        Special((-0.0, -3), -inf),
        Special((-inf, 0.5), inf),
        Special((0.5, inf), 0),
    ),
    example=Example(([2, 9, -2], [3, 0.5, -1])),
)
def pow_(x1: Array, x2: Array) -> Array | Estimate:
    """Raise x1 to the power x2.

    Floats follow C's pow. Integers wrap, and a negative exponent gives 0 unless the base is 1 or
    -1. That includes the base 0.

    The result has the dtype of x1. An integer to the power of a float is truncated, and is
    unspecified unless it is below 2**24 in size. So is a float to the power of a larger
    integer.
    """
    if holds_floats(x1) and holds_floats(x2):
        return _float_power(x1, x2)
    if holds_floats(x1):
        power = _float_power(x1, x2 := x2.astype(x1.dtype))
        return Estimate(power, 32 * np.abs(power), 32, unspecified=np.abs(x2) > _EXACT)
    if holds_floats(x2):
        power = _float_power(x1.astype(x2.dtype), x2)
        exact = (np.abs(power) < _EXACT) & (np.abs(x1.astype(x2.dtype)) <= _EXACT)
        return Estimate(np.where(exact, power, 0).astype(x1.dtype), unspecified=~exact)
    power = np.power(x1, np.where(x2 < 0, x2 & 1, x2))
    return np.where((x2 < 0) & (np.abs(x1) != 1), 0, power)


def _extreme(x1: Array, x2: Array, value: Array, *, negative: bool) -> Estimate:
    if not holds_floats(value):
        return Estimate(value)
    tie = (x1 == x2) & (np.signbit(x1) != np.signbit(x2))
    return Estimate(np.where(tie, -0.0 if negative else 0.0, value), signed_zero=~tie)


@binary(
    "arithmetic",
    (*FLOATS, *_INTEGERS),
    any_integer=True,
    formula="y = max(x1, x2)",
    specials=(Special((nan, 1), nan), Special((inf, nan), nan), Special((-1, -0.0), -0.0)),
    example=_EXAMPLE,
)
def maximum(x1: Array, x2: Array) -> Estimate:
    """Take the larger value, or NaN if either is NaN. Between -0 and +0, either passes."""
    return _extreme(x1, x2, np.maximum(x1, x2), negative=False)


@binary(
    "arithmetic",
    (*FLOATS, *_INTEGERS),
    any_integer=True,
    formula="y = min(x1, x2)",
    specials=(Special((nan, 1), nan), Special((-inf, nan), nan), Special((1, -0.0), -0.0)),
    example=_EXAMPLE,
)
def minimum(x1: Array, x2: Array) -> Estimate:
    """Take the smaller value, or NaN if either is NaN. Between -0 and +0, either passes."""
    return _extreme(x1, x2, np.minimum(x1, x2), negative=True)

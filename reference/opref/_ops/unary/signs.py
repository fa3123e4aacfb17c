"""Operators on the sign or the bits of a number. All are exact on real numbers."""

from math import inf, nan

import numpy as np

from opref._families.complex import also_complex
from opref._families.unary import unary
from opref._ops import _complex
from opref.declare import FLOATS, INTEGERS, SIGNED, Array, Estimate, Signature, Variant
from opref.dtypes import holds_complex


@also_complex(_complex.MODULUS_BOUND, real_result=True)
@unary("abs(x)", {-0.0: 0.0, -inf: inf}, dtypes=(*FLOATS, *SIGNED))
def abs_(x: Array) -> Array | Estimate:
    """Take the magnitude of x.

    The most negative integer maps to itself.
    """
    return _complex.modulus(x) if holds_complex(x) else np.asarray(np.abs(x))


@also_complex()
@unary("-x", {0.0: -0.0, inf: -inf}, dtypes=(*FLOATS, "int8", "int32", "int64"))
def neg(x: Array) -> Array:
    """Negate x.

    The most negative integer maps to itself.
    """
    return np.asarray(np.negative(x))


@unary(
    "1 if x > 0, -1 if x < 0, else 0",
    {nan: 0, -0.0: 0.0, -inf: -1},
    dtypes=(*FLOATS, *INTEGERS),
    boundaries={"x": (0,)},
    variants=(Variant("keeps_nan", "NaN gives NaN, as in numpy.", lambda x: np.sign(x)),),
)
def sign(x: Array) -> Array:
    """Give the sign of x as -1, 0 or 1.

    NaN and both zeros give +0. A subnormal number is not zero.
    """
    return np.asarray((x > 0).astype(x.dtype) - (x < 0).astype(x.dtype))


@unary(
    "the sign bit of x",
    {nan: False, -0.0: True, -inf: True, 1: False},
    dtypes=(*FLOATS, "float64", "int8", "uint8", "int32", "int64", "uint64", "bool"),
    result="bool",
    shown=(-2, -0.0, 0, 2),
)
def signbit(x: Array) -> Array:
    """Test whether the sign bit of x is set.

    It is set in -0, and a NaN reports its own. Unsigned integers and bools give False.
    """
    return np.asarray(np.signbit(x) if x.dtype == np.float64 else x < 0)


@unary(
    "not x",
    {0: True, 1: False},
    dtypes=("bool",),
    signatures=[Signature(("float64",), ("bool",), optional=True)],
    shown=(True, False),
    family="logical",
)
def logical_not(x: Array) -> Array:
    """Negate a truth value. A float is true unless it is zero."""
    return np.asarray(np.logical_not(x))


@unary("~x", dtypes=INTEGERS, shown=(0, 1, 5), family="logical")
def invert(x: Array) -> Array:
    """Flip every bit of an integer."""
    return np.asarray(np.invert(x))

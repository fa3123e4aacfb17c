"""Operators on two truth values or on the bits of two integers, and the greatest common divisor."""

from math import nan

import numpy as np

from opref._families.elementwise import binary
from opref.declare import FLOATS, INTEGERS, SIGNED, Array, Example, Signature, Special

_TRUTHS = Example(([0, 0, 1, 1], [0, 1, 0, 1]))
_BITS = Example(([12, -1, -8], [10, 5, 3]))


@binary(
    "logical",
    ("bool",),
    signatures=[Signature(("float64", "float64"), ("bool",), optional=True)],
    formula="y = x1 and x2",
    specials=(Special((1, 0), 0), Special((1, 1), 1)),
    example=_TRUTHS,
)
def logical_and(x1: Array, x2: Array) -> Array:
    """Mark where both inputs are true. A float is true unless it is zero."""
    return np.asarray(np.logical_and(x1, x2))


@binary(
    "logical",
    (*FLOATS, "bool", *SIGNED, "uint8"),
    result="bool",
    formula="y = (x1 != 0) or (x2 != 0)",
    specials=(Special((nan, 0), 1), Special((-0.0, 0), 0), Special((-1, 0), 1)),
    example=_TRUTHS,
)
def logical_or(x1: Array, x2: Array) -> Array:
    """Mark where either input is not zero. NaN counts as true."""
    return np.asarray((x1 != 0) | (x2 != 0))


@binary(
    "logical",
    ("bool",),
    signatures=[Signature(("float64", "float64"), ("bool",), optional=True)],
    formula="y = (x1 != 0) != (x2 != 0)",
    specials=(Special((1, 0), 1), Special((1, 1), 0)),
    example=_TRUTHS,
)
def logical_xor(x1: Array, x2: Array) -> Array:
    """Mark where exactly one input is true. A float is true unless it is zero."""
    return np.asarray((x1 != 0) != (x2 != 0))


@binary("logical", INTEGERS, formula="y = x1 & x2", specials=(Special((-1, 5), 5),), example=_BITS)
def bitwise_and(x1: Array, x2: Array) -> Array:
    """Keep the bits that are set in both inputs, in two's complement."""
    return np.asarray(x1 & x2)


@binary("logical", INTEGERS, formula="y = x1 | x2", specials=(Special((-1, 5), -1),), example=_BITS)
def bitwise_or(x1: Array, x2: Array) -> Array:
    """Keep the bits that are set in either input, in two's complement."""
    return np.asarray(x1 | x2)


@binary("logical", INTEGERS, formula="y = x1 ^ x2", specials=(Special((-1, 5), -6),), example=_BITS)
def bitwise_xor(x1: Array, x2: Array) -> Array:
    """Keep the bits that are set in exactly one input, in two's complement."""
    return np.asarray(x1 ^ x2)


@binary(
    "arithmetic",
    (*SIGNED, "uint8"),
    formula="y = gcd(abs(x1), abs(x2))",
    specials=(Special((0, 0), 0), Special((-6, 0), 6), Special((-4, -6), 2)),
    example=Example(([12, -12, 7, 0], [18, 18, 0, 0])),
)
def gcd(x1: Array, x2: Array) -> Array:
    """Take the greatest common divisor.

    It is never negative, except that the magnitude of the most negative integer wraps to that
    integer.
    """
    return np.asarray(np.gcd(x1, x2))

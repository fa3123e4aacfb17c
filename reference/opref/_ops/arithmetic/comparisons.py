"""The six comparisons."""

import operator
from collections.abc import Callable
from math import inf, nan

import numpy as np

from opref._families.complex import also_complex
from opref._families.elementwise import binary
from opref._families.general import Declarer
from opref.declare import FLOATS, Array, Example, Special

_DTYPES = (*FLOATS, "float64", "int8", "uint8", "int32", "int64", "uint64", "bool")
_PAIRS = ((nan, nan), (nan, 1.0), (1.0, nan), (-0.0, 0.0), (inf, inf))


def _comparison(symbol: str, answer: Callable[[float, float], bool]) -> Declarer:
    return binary(
        "comparison",
        _DTYPES,
        result="bool",
        any_integer=True,
        formula=f"y = x1 {symbol} x2",
        specials=tuple(Special(pair, answer(*pair)) for pair in _PAIRS),
        example=Example(([1, 2, 3, nan], [2])),
        ignored=("dynamic_shape",),
    )


@also_complex()
@_comparison("==", operator.eq)
def equal(x1: Array, x2: Array) -> Array:
    """Mark the elements that are exactly equal. NaN equals nothing, and -0 equals +0."""
    return np.asarray(x1 == x2)


@also_complex()
@_comparison("!=", operator.ne)
def not_equal(x1: Array, x2: Array) -> Array:
    """Mark the elements that differ. NaN differs from everything, and -0 equals +0."""
    return np.asarray(x1 != x2)


@_comparison("<", operator.lt)
def less(x1: Array, x2: Array) -> Array:
    """Mark where x1 is below x2. A NaN gives false."""
    return np.asarray(x1 < x2)


@_comparison("<=", operator.le)
def less_equal(x1: Array, x2: Array) -> Array:
    """Mark where x1 is at most x2. A NaN gives false."""
    return np.asarray(x1 <= x2)


@_comparison(">", operator.gt)
def greater(x1: Array, x2: Array) -> Array:
    """Mark where x1 is above x2. A NaN gives false."""
    return np.asarray(x1 > x2)


@_comparison(">=", operator.ge)
def greater_equal(x1: Array, x2: Array) -> Array:
    """Mark where x1 is at least x2. A NaN gives false."""
    return np.asarray(x1 >= x2)

"""Operators that find or replace infinities and NaNs."""

import math
from math import inf

import numpy as np

from opref._families.general import Declarer
from opref._families.unary import unary
from opref.declare import Array, Attr

_KINDS = (1.5, inf, -inf, math.nan)


def _test(meaning: str, *true_at: float) -> Declarer:
    return unary(meaning, {x: x in true_at for x in _KINDS}, result="bool", shown=_KINDS)


@_test("abs(x) < inf", 1.5)
def is_finite(x: Array) -> Array:
    """Test whether x is neither infinite nor NaN."""
    return np.asarray(np.isfinite(x))


@_test("abs(x) == inf", inf, -inf)
def is_inf(x: Array) -> Array:
    """Test whether x is infinite."""
    return np.asarray(np.isinf(x))


@_test("x != x", math.nan)
def is_nan(x: Array) -> Array:
    """Test whether x is NaN."""
    return np.asarray(np.isnan(x))


@_test("x == -inf", -inf)
def is_neg_inf(x: Array) -> Array:
    """Test whether x is negative infinity."""
    return np.asarray(x == -inf)


@_test("x == inf", inf)
def is_pos_inf(x: Array) -> Array:
    """Test whether x is positive infinity."""
    return np.asarray(x == inf)


@unary(
    "nan if x is NaN, posinf if x == inf, neginf if x == -inf, else x",
    {math.nan: 0, inf: 100, -inf: -100, -0.0: -0.0},
    shown=_KINDS,
    attrs=(
        Attr("nan", "float", None, "Replaces NaN.", samples=(0.0, 0.7, inf), aliases=("nan_in__",)),
        Attr("posinf", "float", None, "Replaces inf.", samples=(100.0, 0.3, 1e30, math.nan)),
        Attr("neginf", "float", None, "Replaces -inf.", samples=(-100.0, 0.0, inf)),
    ),
)
def nan_to_num(x: Array, *, nan: float, posinf: float, neginf: float) -> Array:
    """Replace NaNs and infinities with given numbers.

    A replacement is rounded to the dtype of x. It may itself be infinite or NaN, and is not
    replaced again.
    """
    return np.select([np.isnan(x), x == inf, x == -inf], [nan, posinf, neginf], x)

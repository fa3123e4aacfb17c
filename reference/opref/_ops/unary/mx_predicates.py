"""MXNet's predicates, which answer 0 or 1 in the dtype of their input."""

from math import inf, nan

import numpy as np

from opref._families.general import Declarer
from opref.declare import FLOATS, Array, Example, Special, elementwise


def _predicate(formula: str, *, at_inf: int, at_nan: int, at_zero: int) -> Declarer:
    answers = {inf: at_inf, -inf: at_inf, nan: at_nan, 0: at_zero}
    return elementwise(
        "data",
        outputs=("output",),
        dtypes=(*FLOATS, "float64", "int8", "uint8", "int32", "int64"),
        family="unary",
        formula=f"output = 1 if {formula}, else 0",
        specials=tuple(Special((x,), y) for x, y in answers.items()),
        example=Example(([inf, -inf, nan, -1],)),
    )


@_predicate("abs(data) = inf", at_inf=1, at_nan=0, at_zero=0)
def isinf(data: Array) -> Array:
    """Mark infinities with 1, in the dtype of the input. No integer is infinite."""
    return np.asarray(np.isinf(data), data.dtype)


@_predicate("abs(data) < inf", at_inf=0, at_nan=0, at_zero=1)
def isfinite(data: Array) -> Array:
    """Mark values that are neither infinite nor NaN with 1, in the dtype of the input."""
    return np.asarray(np.isfinite(data), data.dtype)


@_predicate("data is NaN", at_inf=0, at_nan=1, at_zero=0)
def isnan(data: Array) -> Array:
    """Mark NaNs with 1, in the dtype of the input."""
    return np.asarray(np.isnan(data), data.dtype)

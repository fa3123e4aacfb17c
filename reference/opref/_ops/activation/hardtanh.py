"""hardtanh and its gradient."""

from math import inf, nan

import numpy as np

from opref.declare import (
    Array,
    Attr,
    Call,
    Example,
    Gradient,
    Input,
    Refusal,
    Special,
    Variant,
    elementwise,
    round_to,
)
from opref.dtypes import widen

_BOUNDS = (
    Attr("min_val", "float", -1.0, "The lower bound.", samples=(-0.7, 0.0, 0.3, -inf)),
    Attr("max_val", "float", 1.0, "The upper bound.", samples=(0.7, 0.0, 2.4, inf)),
)


@elementwise(
    "x",
    attrs=_BOUNDS,
    family="activation",
    formula="y = min_val if x < min_val, max_val if x > max_val, else x",
    refusals=(
        Refusal(
            "min_val > max_val, or a NaN bound",
            lambda a: not a["min_val"] <= a["max_val"],
            {"min_val": 1.0, "max_val": -1.0},
        ),
    ),
    boundaries={"x": ("min_val", "max_val")},
    specials=(Special((nan,), nan), Special((-inf,), -1), Special((-0.0,), -0.0)),
    example=Example(([-2, -0.5, 0.5, 2],)),
)
def hardtanh(x: Array, *, min_val: float, max_val: float) -> Array:
    """Limit x to the range from min_val to max_val."""
    return np.where(x < min_val, min_val, np.where(x > max_val, max_val, x))


def _closed(result: Array, grad: Array, *, min_val: float, max_val: float) -> Array:
    return np.where((result < min_val) | (result > max_val), 0.0, grad)


def _narrow_bounds(
    result: Array, grad: Array, *, min_val: float, max_val: float, call: Call
) -> Array:
    low, high = widen(round_to([min_val, max_val], call.outputs[0].dtype))
    return np.where((result <= low) | (result >= high), 0.0, grad)


@elementwise(
    Input("result", "The forward input x, despite its name."),
    Input("grad", "The incoming gradient."),
    attrs=_BOUNDS,
    family="gradient",
    formula="x = result\ny = 0 if x <= min_val or x >= max_val, else grad",
    gradient=Gradient("hardtanh", grad="grad", x="result"),
    boundaries={"result": ("min_val", "max_val")},
    specials=(Special((1, 5), 0), Special((nan, 5), 5), Special((2, nan), 0)),
    variants=(
        Variant("closed", "The gradient also passes where x equals a bound.", _closed),
        Variant("narrow_bounds", "The bounds are first rounded to x's dtype.", _narrow_bounds),
    ),
    example=Example(
        ([1, 1, 1, 2, 1, 2, 3, 3], [0, 1, 2, 3, 4, 5, 6, 7]), {"min_val": 1.2, "max_val": 2.4}
    ),
)
def hardtanh_grad(result: Array, grad: Array, *, min_val: float, max_val: float) -> Array:
    """Pass the gradient where x lies strictly between min_val and max_val.

    The bounds are compared as float32, whatever the dtype of x. Outside them the result is a
    selected zero, even for an infinite or NaN gradient. A NaN x passes the gradient. Reversed
    bounds are accepted, and then only a NaN x passes.
    """
    return np.where((result <= min_val) | (result >= max_val), 0.0, grad)

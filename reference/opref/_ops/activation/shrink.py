"""Shrinking, with a gap and a step of their own."""

from math import inf, nan

import numpy as np

from opref._families.unary import unary
from opref.declare import Array, Attr, Refusal


@unary(
    "input_x + bias if input_x < -lambd, input_x - bias if input_x > lambd, else 0",
    {nan: 0, 0.5: 0, -0.5: 0, -inf: -inf},
    names=("input_x", "output_y"),
    family="activation",
    attrs=(
        Attr("lambd", "float", 0.5, "The half-width of the gap.", samples=(0.7, 0.0)),
        Attr("bias", "float", 0.0, "How far the other values move.", samples=(0.3, -1.5)),
    ),
    refusals=(Refusal("lambd < 0, or NaN", lambda a: not a["lambd"] >= 0, {"lambd": -1.0}),),
    boundaries={"input_x": ("lambd", lambda a: -a["lambd"])},
    roundings=1,
    bound="1u relatively, for the one addition in float32.",
)
def shrink(x: Array, *, lambd: float, bias: float) -> Array:
    """Replace values within lambd of zero with zero, and move the others towards zero by bias.

    NaN gives 0. On numbers, bias = 0 gives hard_shrink, and bias = lambd gives softshrink.
    """
    return np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0.0))

"""The contract of my_gate: what it must compute, and how closely."""

import numpy as np

from opref import declare


@declare.elementwise(
    declare.Input("x", "The values."),
    dtypes=("float32",),  # or declare.FLOATS, which adds float16 and bfloat16
    attrs=(declare.Attr("scale", "float", 1.0, "The factor.", samples=(0.7, 0.0, -3.0)),),
    formula="y = 0 if x <= 0, else scale * x",
    boundaries={"x": (0,)},  # the probes test each boundary and its neighbours
    # One product must be correctly rounded. For a longer formula, say how many float32
    # roundings it may be off by, and why: roundings=4, bound="...".
)
def my_gate_(x, *, scale):
    """Scale the positive elements, and zero the others. NaN stays NaN."""
    return np.where(x <= 0, 0.0, scale * x)  # x arrives as float64

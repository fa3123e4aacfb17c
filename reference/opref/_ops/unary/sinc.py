"""The normalised sinc function."""

from math import inf, nan

import numpy as np

from opref._families.unary import unary
from opref.bounds._sums import overflows
from opref.declare import Array, Estimate


@unary(
    "1 if x == 0, else sin(pi * x) / (pi * x)",
    {0: 1, inf: nan, -inf: nan},
    domain=(-4, 4),
    boundaries={"x": (0,)},
    bound=(
        "16u relatively, for the sine and the division. Rounding pi * x moves the result by a "
        "further 3u * min(1, (pi * x) ** 2). The result is unspecified where pi * x overflows."
    ),
    traits=(),
)
def sinc(x: Array) -> Estimate:
    """Take the normalised sinc function, whose zeros are the integers other than 0."""
    pi, whole = np.arccos(x.dtype.type(-1)), np.rint(x)
    sine = np.sin(pi * (x - whole)) * (1 - 2 * (whole % 2))  # the difference is exact
    value = np.where(x == 0, 1, sine / (pi * x))
    error = 16 * np.abs(value) + 3 * np.minimum(1, np.square(pi * x))
    return Estimate(value, error, signed_zero=False, unspecified=overflows(pi * x))

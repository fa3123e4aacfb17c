"""The gate that the recurrences share."""

import numpy as np

from opref.declare import Array


def silu(x: Array) -> Array:
    from scipy import special  # slow to import

    return np.asarray(x * special.expit(x))

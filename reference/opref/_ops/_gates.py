"""The gates of plain formulas. scipy's sigmoid is traced as one step, with its own bound."""

import numpy as np

from opref.declare import Array


def sigmoid(x: Array) -> Array:
    from scipy.special import expit  # slow to import

    return expit(x)


def silu(x: Array) -> Array:
    return np.asarray(x * sigmoid(x))

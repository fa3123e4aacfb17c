"""The last position of the largest or the smallest element."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opref._families.general import Declarer
from opref.declare import FLOATS, Array, Example, Input, Output, operator, signatures


def _position(name: str) -> Declarer:
    return operator(
        Input("x", "The axis to search is the middle one, so any axis of any tensor is a view."),
        outputs=(Output("y"),),
        signatures=signatures("T -> int64", T=(*FLOATS, "int32", "int64")),
        shapes="A N C -> A C",
        where="N >= 1",
        family="reduction",
        formula=f"y[j, k] = the greatest i with x[j, i, k] = {name}(x[j, :, k])",
        example=Example(([[[1, 4], [5, 2], [5, 2]]],)),
    )


def _last(search: Callable[..., Any], x: Array) -> Array:
    return np.asarray(x.shape[1] - 1 - search(x[:, ::-1], axis=1), np.int64)


@_position("max")
def last_arg_max(x: Array) -> Array:
    """Find the last position of the largest element along the middle axis.

    -0 ties with +0. NaN beats every number; the last NaN wins.
    """
    return _last(np.argmax, x)


@_position("min")
def last_arg_min(x: Array) -> Array:
    """Find the last position of the smallest element along the middle axis.

    -0 ties with +0. NaN beats every number; the last NaN wins.
    """
    return _last(np.argmin, x)

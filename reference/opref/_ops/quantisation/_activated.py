"""What CANN's activations that quantise their result in the same pass share."""

from typing import Any

import numpy as np

from opref._ops._axes import axis_of
from opref._ops.quantisation._ascend import (
    NO_NAN,
    SATURATE,
)
from opref._ops.quantisation._codes import (
    GIVEN_SCALE,
    NEAR_CODES,
    code_limits,
    encoded_at,
    fitted_scale,
)
from opref.declare import (
    Input,
    Refused,
    Shape,
    Spec,
)

MODES = ("dynamic", "static")
MODE_DOC = "Each token gets a scale of its own, or the given one is used."
DYNAMIC = f"q = the greatest value of dst_type\n{SATURATE}"
BOUND = (
    f"{GIVEN_SCALE} {NEAR_CODES} {NO_NAN} A token of zeros may have any scale from 0 to 1, and "
    "one with a NaN or an infinity is unspecified."
)
COUNTS = Input("group_index", "How many tokens each group has.", optional=True, distinct=True)
REACH = (
    "Tokens past the sum of group_index are unspecified, and need not be written. With a negative "
    "count, all are."
)


def by_token(values: Any, dtype: str, rounding: Any = "rint") -> tuple[Any, Any]:
    largest = np.abs(values).max(-1, keepdims=True, initial=0)
    scale, given = fitted_scale(largest, code_limits(dtype)[1], 1)
    return encoded_at(values, given, (1,) * values.ndim, dtype, rounding=rounding), scale[..., 0]


def halved(shape: Shape, axis: int = -1) -> Shape:
    along = axis_of("activate_dim", axis, len(shape))
    if shape[along] % 2:
        raise Refused(f"x is {shape}, but must have an even length along axis {axis}")
    return (*shape[:along], shape[along] // 2, *shape[along + 1 :])


def check_size(name: str, given: Spec | None, *sizes: int) -> None:
    if given and given.size not in sizes:
        raise Refused(f"{name} is {given.shape}, but must have {sizes[0]} elements")

"""What the declarations that write at indices share."""

from collections.abc import Callable
from functools import partial
from typing import Any

from opref._families.general import Declarer
from opref._ops.indexing._moving import moving
from opref.declare import FLOATS, INTEGERS, Input, Output, Refused, Shape, Spec, Variant

# Those of CANN's operators that only copy.
ANY_WIDTH = (*FLOATS, "float64", *INTEGERS, "bool")
IN_PLACE = Output("y", "What var holds afterwards.", updates="var")
STRAY = (
    "With an index out of range the whole result is unspecified, but nothing may be written "
    "outside it."
)
ANY_ORDER = "A sum may add in any order, and has the bound of reduce_sum on its own terms."
SUMS = f"{ANY_ORDER} Integers wrap. {STRAY}"
ANY_WINS = "Each element is exactly one of the updates that reach it, whichever."


def scattering(*inputs: Input, **fields: Any) -> Declarer:
    """`moving`, for a function whose keyword `narrow` makes its variant."""

    def declare(function: Callable[..., Any]) -> Any:
        doc = (
            "A 16-bit sum or product is rounded to its dtype after each update, as by an atomic "
            "operation on the result itself."
        )
        variant = Variant("narrow_steps", doc, partial(function, narrow=True))
        return moving(*inputs, variants=(variant,), **fields)(function)

    return declare


def check_updates(name: str, updates: Spec, shape: Shape) -> None:
    if updates.shape != shape:
        raise Refused(f"{name} is {updates.shape}, but the indices need {shape}")


def check_vector(name: str, x: Spec) -> None:
    if len(x.shape) != 1:
        raise Refused(f"{name} must be a vector, but is {x.shape}")


def row_of(name: str, x: Spec) -> Shape:
    """The shape of one slice along the first axis."""
    if not x.shape:
        raise Refused(f"{name} must have an axis, but is a scalar")
    return x.shape[1:]

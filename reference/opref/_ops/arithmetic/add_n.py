"""The sum of a list of tensors."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from opref._families.elementwise import common_shape
from opref._families.reduction import reshaped
from opref._ops._axes import check_count
from opref._ops._math import holds_floats
from opref.bounds._sums import total
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Sample,
    Shape,
    Spec,
    Variant,
    operator,
    round_to,
    signatures,
)
from opref.dtypes import widen


def _shapes(x: list[Spec], *, N: int) -> list[Shape]:
    check_count(N, 0, x)
    return [common_shape({f"x[{i}]": member for i, member in enumerate(x)})]


def _calls(shape: Shape) -> Iterator[Sample]:
    for count in (3, 1, 2, 10):
        yield Sample((shape,) * count, {"N": count})


def _stepwise(x: list[Array], *, call: Call, **_: Any) -> Array:
    return reduce(lambda a, b: widen(round_to(a + b, call.outputs[0].dtype)), x)


@operator(
    Input("x", "The tensors to add.", many=True),
    outputs=(Output("y"),),
    signatures=signatures("T -> T", T=(*FLOATS, "int32", "int64")),
    shapes=_shapes,
    arrange=_calls,
    forms=(
        Form("[... K, ... K, ... K]", attrs={"N": 3}),
        Form("[... K]", name="one", attrs={"N": 1}),
        Form("[... K, ... K]", name="two", attrs={"N": 2}),
    ),
    attrs=(Attr("N", "int", 0, "The number of tensors; 0 counts them."),),
    family="arithmetic",
    elementwise=True,
    formula="y = x[0] + x[1] + ... + x[N - 1]",
    bound=(
        "One or two tensors give a correctly rounded result. More, added in float32 in any order, "
        "err by at most (N - 1) * u * S, where S is the sum of their magnitudes, and by "
        "nothing where every partial sum is exact. Integer dtypes wrap."
    ),
    constraints=("The tensors have one shape.",),
    variants=(
        Variant("stepwise", "Each sum, from left to right, is rounded to x's dtype.", _stepwise),
    ),
    example=Example(([[1, 2], [10, 20], [100, 200]],)),
)
def add_n(x: list[Array], **_: Any) -> Array | Estimate:
    """Add a list of tensors, element by element."""
    if len(x) <= 2 or not holds_floats(x[0]):
        return np.asarray(reduce(np.add, x))
    return reshaped(total(np.stack(x), (0,)), x[0].shape)

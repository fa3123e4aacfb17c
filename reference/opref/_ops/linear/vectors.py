"""The inner and the outer product of two vectors."""

import math

import numpy as np

from opref._families.reduction import reshaped
from opref._ops._math import holds_floats
from opref.declare import (
    FLOATS,
    Array,
    Call,
    Estimate,
    Example,
    Input,
    Output,
    Sample,
    operator,
    signatures,
    total,
)


@operator(
    Input("input_x"),
    Input("input_y"),
    outputs=(Output("output"),),
    signatures=signatures("T T -> T", T=(*FLOATS, "int8", "uint8", "int32")),
    shapes="K, K -> ()",
    arrange=lambda shape: [Sample(((math.prod(shape),),) * 2)] if shape else [],
    family="reduction",
    formula="output = sum(input_x * input_y)",
    bound="That of reduce_sum, with one more rounding for the products.",
    example=Example(([1, 2, 3], [4, 5, 6])),
    sums_apart=True,
)
def dot(input_x: Array, input_y: Array, *, call: Call) -> Array | Estimate:
    """Take the inner product of two vectors. Integers wrap. No elements give 0."""
    if holds_floats(input_x):
        return reshaped(total(input_x * input_y, (0,), roundings=1), ())
    return np.asarray(np.sum(input_x.astype(np.int64) * input_y)).astype(call.outputs[0].dtype)


@operator(
    Input("x1", "A factor for each row."),
    Input("x2", "A factor for each column."),
    outputs=(Output("y"),),
    signatures=signatures("T T -> T", T=FLOATS),
    shapes="M, N -> M N",
    family="arithmetic",
    formula="y[i, j] = x1[i] * x2[j]",
    bound="Correctly rounded, as in mul.",
    ignored=("dynamic_shape",),
    example=Example(([1, 2], [3, 4, 5])),
)
def ger(x1: Array, x2: Array) -> Array:
    """Take the outer product of two vectors."""
    return np.multiply.outer(x1, x2)

"""Operators that need what no bundled one does yet."""

import numpy as np

from opref.declare import (
    Attr,
    Example,
    Input,
    Output,
    Sample,
    elementwise,
    operator,
    signatures,
)

FLOAT = ("float32", "float16")


@elementwise("x", attrs=(Attr("cap", "float", optional=True, samples=(0.5,)),), dtypes=FLOAT)
def capped(x, *, cap):
    """Limit x to cap, if there is one."""
    return x if cap is None else np.where(x > cap, cap, x)


@operator(
    Input("x"),
    outputs=(Output("y"), Output("negative", optional=True), Output("size", optional=True)),
    signatures=signatures("T -> T bool T", T=FLOAT),
    shapes=lambda x: [x.shape] * 3,
    arrange=lambda shape: [Sample((shape,))],
    family="own",
)
def parts(x):
    """The negation, the sign bit and the size of x."""
    return -x, np.signbit(x), np.abs(x)


@operator(
    Input("x"),
    outputs=(Output("y", data_dependent=True),),
    signatures=signatures("T -> T", T=FLOAT),
    shapes=lambda x: [(x.size,)],
    arrange=lambda shape: [Sample((shape,))],
    family="own",
    example=Example(([1, -2, 3],)),
)
def positives(x):
    """The positive elements of x."""
    return x[x > 0]


@operator(
    Input("a", many=True, length="A"),
    Input("b", many=True, length="B"),
    outputs=(Output("minus_a", many=True), Output("size_b", many=True)),
    signatures=signatures("T T -> T T", T=FLOAT),
    shapes=lambda a, b: [[x.shape for x in a], [x.shape for x in b]],
    arrange=lambda shape: [Sample(([shape, (3,), shape], [shape]))],
    family="own",
)
def two_lists(a, b):
    """The negations of one list, and the sizes of another."""
    return [-x for x in a], [np.abs(x) for x in b]

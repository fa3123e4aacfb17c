"""Dropout, as far as it is not random."""

import numpy as np

from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Example,
    Input,
    Output,
    Refusal,
    operator,
    signatures,
)


@operator(
    Input("x"),
    outputs=(Output("y"), Output("mask", "True for each element that is kept.", optional=True)),
    signatures=signatures("T -> T bool", T=FLOATS),
    shapes="... -> ..., ...",
    family="random",
    attrs=(
        Attr(
            "p", "float", 0.5, "The share that training drops.", samples=(0.1,), aliases=("ratio",)
        ),
        Attr("training", "bool", False, "Only with a p of 0: the draws have no contract."),
    ),
    formula="y = x\nmask = 1",
    refusals=(
        Refusal("a p outside [0, 1]", lambda a: not 0 <= a["p"] <= 1, {"p": 2.0}),
        Refusal("training with p > 0", lambda a: a["training"] and a["p"] > 0, {"training": True}),
    ),
    example=Example(([1, 2, 3],)),
)
def dropout(x: Array, **_: float) -> tuple[Array, Array]:
    """Pass a tensor through dropout in inference, which keeps every element and scales none."""
    return x, np.ones(x.shape, bool)

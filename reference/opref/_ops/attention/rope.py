"""Rotary position embeddings."""

import functools
from typing import Any

from opref._families.forms import trimmed_form
from opref._families.plain import plain
from opref._ops.attention._rotation import STYLE, rotated
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Example,
    Indices,
    Input,
    Output,
    Variant,
    signatures,
)
from opref.dimensions import Role

_TABLES = "P W, P W, T"
_WHERE = "R * (R - 2*W) == 0"
_ROLES: dict[str, Role] = {"T": "batch", "H": "batch"}
_LARGEST = {"H": 4099, "W": 4099, "C": 4099}


def _from_tables(
    x: Array,
    cos: Array,
    sin: Array,
    positions: Array,
    *,
    R: int,
    style: str,
    inverse: bool,
    across_head: bool = False,
    narrow: bool = False,
) -> Array:
    cos, sin = cos[positions][:, None], sin[positions][:, None]
    apart = x.shape[-1] // 2 if across_head else None
    return rotated(x, cos, -sin if inverse else sin, style, apart=apart, narrow=narrow)


@plain(
    Input("x", "The heads of each token, [T, H, D]."),
    Input("cos", "A row for each position, of R / 2 columns.", domain=(-1, 1)),
    Input("sin", "Likewise.", domain=(-1, 1)),
    Input("positions", "Each token's row in the tables.", holds=Indices("P")),
    outputs=[Output("y")],
    signatures=(
        *signatures("T T T I -> T", I=("int64", "int32"), T=FLOATS),
        *signatures("T float32 float32 I -> T", I=("int64", "int32"), T=FLOATS[1:]),
    ),
    shapes=f"T H 2*W+C, {_TABLES} -> T H 2*W+C",
    where=_WHERE,
    roles=_ROLES,
    forms=tuple(
        trimmed_form(
            f"T H {width}, {_TABLES}", name, _ROLES, _LARGEST, f"{_WHERE} and P >= 1", ("R",)
        )
        for name, width in (("", "2*W"), ("partial", "2*W+C"))
    ),
    family="attention",
    attrs=(
        Attr(
            "R",
            "int",
            0,
            "How many columns are rotated, which is twice the tables' width. 0 stands for that.",
            samples=(6,),
        ),
        STYLE,
        Attr("inverse", "bool", False, "Turn the other way, which gives the gradient."),
    ),
    variants=(
        Variant(
            "rounded_products",
            "Each product is rounded to the tensors' dtype, as in an eager PyTorch model.",
            functools.partial(_from_tables, narrow=True),
        ),
        Variant(
            "pairs_across_head",
            "Pairs lie half a head apart even if only some are rotated, as in Gemma 4.",
            functools.partial(_from_tables, across_head=True),
        ),
    ),
    formula="""\
m = 2 * i if style is interleaved, else i
n = 2 * i + 1 if style is interleaved, else i + R / 2
c = cos[positions, i], s = sin[positions, i]
s = -s if inverse
y[m] = x[m] * c - x[n] * s
y[n] = x[n] * c + x[m] * s
y[j] = x[j] if j >= R""",
    bound="The columns that are not rotated are exact.",
    example=Example(([[[1, 2, 3, 4, 5]]], [[1, 1], [0, 0.6]], [[0, 0], [1, 0.8]], [1])),
)
def rope(x: Array, cos: Array, sin: Array, positions: Array, **attrs: Any) -> Array:
    """Rotate pairs of columns in each head, by angles that tables give for the token's position.

    The columns from R on are copied. The rotation is linear in x, so its gradient is the same call
    on the incoming gradient, with inverse set.
    """
    return _from_tables(x, cos, sin, positions, **attrs)

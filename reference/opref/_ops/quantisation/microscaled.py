"""The formats in which a few elements share a scale of eight bits: MX and NVFP4."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opref._families.marks import as_returned, unspecified
from opref._families.plain import plain
from opref._families.steps import exact
from opref._ops._axes import axis_of
from opref._ops.quantisation._blocks import count_of, largest_sizes
from opref._ops.quantisation._calls import along_last_axis, arranged, blocked_axis, typed
from opref._ops.quantisation._codes import (
    CODES,
    GIVEN_SCALE,
    SATURATE,
    encoded,
    encoded_at,
    power_scale,
)
from opref.declare import (
    FLOATS,
    Attr,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Refused,
    Shape,
    Spec,
    Variant,
    signatures,
)
from opref.dimensions import Role

MX_ELEMENTS = ("float8_e4m3fn", "float8_e5m2", "float4_e2m1")
SCALE_RULES = ("floor", "rceil", "ceil", "even")

_ROLES: dict[str, Role] = {"N": "reduced"}
_MX_FORMS = (
    Form("... N", roles=_ROLES),
    Form("N M", roles=_ROLES, name="columns", attrs={"axis": 0}),
)


def _mx_shapes(x: Spec, *, axis: int, block_size: int, **_: Any) -> list[Shape]:
    along = axis_of("axis", axis, len(x.shape))
    counts = (count_of(n, block_size) if i == along else n for i, n in enumerate(x.shape))
    return [x.shape, tuple(counts)]


@plain(
    # Half of the blocks then have a maximum past 4, so that neighbours differ in their scales.
    Input("x", "The values.", domain=(-4.09, 4.09)),
    outputs=[
        Output("y", "The codes, with the shape of x."),
        Output("scale", "For each block 2**e, stored as e + 127, or NaN, stored as 255."),
    ],
    signatures=typed("dst_type", "T -> Q float8_e8m0", Q=MX_ELEMENTS, T=FLOATS),
    shapes=_mx_shapes,
    arrange=arranged(_MX_FORMS),
    forms=_MX_FORMS,
    reduces=blocked_axis,
    attrs=(
        Attr("dst_type", "dtype", MX_ELEMENTS[0], "The dtype of the codes."),
        Attr("axis", "int", -1, "The axis that is cut into blocks."),
        Attr("block_size", "int", 32, "The last block may be short.", samples=(64,)),
        Attr("scale_rule", "str", "floor", "How a block's exponent is found.", SCALE_RULES),
        Attr(
            "round_mode",
            "str",
            "rint",
            "To the nearest code with ties to even, or with ties away from zero; or down.",
            ("rint", "round", "floor"),
        ),
    ),
    refusals=(Refusal("block_size < 1", lambda a: a["block_size"] < 1, {"block_size": 0}),),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        "m = max(abs(x)) over each block\n"
        "q = the greatest value of dst_type\n"
        "lg(v) = ln(v) / ln(2), ceil(v) = -floor(-v)\n"
        "r = the value nearest to m with the fraction bits of dst_type\n"
        "n = floor(lg(m)) - floor(lg(q)) if scale_rule is 'floor'\n"
        "n = ceil(lg(m / q)) if scale_rule is 'rceil'\n"
        "n = ceil(lg(m)) - floor(lg(q)) if scale_rule is 'ceil'\n"
        "n = floor(lg(r)) - floor(lg(q)) if scale_rule is 'even'\n"
        f"{SATURATE}\n"
        "scale = 2**min(max(n, -127), 127)\n"
        "y = saturate(x / scale)"
    ),
    bound=(
        "The scale is exact, except that under rceil a rounded quotient admits either exponent at "
        f"a boundary. {GIVEN_SCALE} They are exact, ties included. A block with a NaN has the "
        "scale NaN and unspecified codes, and one with an infinity is unspecified. At the least "
        "scale, which is subnormal in float32, only the codes of zeros are fixed."
    ),
    constraints=("x has rank 1 or more. scale has its shape, with one entry for each block.",),
    example=Example(
        ([[5, 0.25, 1.25, -2.5], [7.5, 0.75, 1.75, -3.5]],), {"dst_type": MX_ELEMENTS[2]}
    ),
)
def mx_quant(x: Any, *, dst_type: str, axis: int, block_size: int, **attrs: Any) -> Any:
    """Quantise to a microscaling format, in which each block has a power of two as its scale.

    The rule floor is that of the OCP specification and of CANN's scale_alg 0. It may clip a block's
    largest values. rceil never does, and is that of cuBLAS and of CANN's scale_alg 1. torchao also
    has ceil and even. float4_e2m1 has the sizes 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
    """
    block = tuple(block_size if i == axis % x.ndim else 1 for i in range(x.ndim))
    scale, given = power_scale(largest_sizes(x, block), dst_type, attrs["scale_rule"], 1)
    return encoded_at(x, given, block, dst_type, rounding=attrs["round_mode"]), scale


_BLOCK, _TILE_ROWS, _TILE_COLUMNS = 16, 128, 4
_LINEAR = Form("T N, 1", "N % 16 == 0", {"T": "batch", **_ROLES}, largest={"T": 32_769})
_NV_FORMS = (
    _LINEAR,
    replace(_LINEAR, name="swizzled", attrs={"swizzled": True}, largest={"T": 4099, "N": 8192}),
)


def _padded(rows: int, columns: int) -> Shape:
    return rows + -rows % _TILE_ROWS, columns + -columns % _TILE_COLUMNS


def _nv_shapes(x: Spec, _: Spec, *, swizzled: bool, **__: Any) -> list[Shape]:
    if len(x.shape) != 2 or x.shape[1] % _BLOCK:
        raise Refused(f"x is {x.shape}, but must be a matrix with a multiple of 16 columns")
    counts = x.shape[0], x.shape[1] // _BLOCK
    return [x.shape, _padded(*counts) if swizzled else counts]


def _swizzled(scales: Any) -> Any:
    """Tiles of 128 by 4 follow each other, and in each, rows that are 32 apart lie together."""
    rows, columns = _padded(*scales.shape)
    whole = np.pad(scales, [(0, rows - scales.shape[0]), (0, columns - scales.shape[1])])
    tiles = whole.reshape(rows // _TILE_ROWS, 4, 32, columns // _TILE_COLUMNS, _TILE_COLUMNS)
    return tiles.transpose(0, 3, 2, 1, 4).reshape(rows, columns)


def _unswizzled(stored: Any, shape: Shape) -> Any:
    rows, columns = stored.shape
    tiles = stored.reshape(rows // _TILE_ROWS, columns // _TILE_COLUMNS, 32, 4, _TILE_COLUMNS)
    return tiles.transpose(0, 3, 2, 1, 4).reshape(rows, columns)[: shape[0], : shape[1]]


def _nvfp4(
    x: Any, global_scale: Any, *, swizzled: bool, min_scale: float, inverse: bool = False
) -> Any:
    g = global_scale.reshape(-1)[0]
    largest = largest_sizes(x, (1, _BLOCK))
    wanted = largest / 6 * g if inverse else largest / 6 / g
    scale = encoded(np.maximum(wanted, min_scale), "float8_e4m3fn")
    scale = unspecified(scale, ~(np.isfinite(largest) & np.isfinite(g) & (g > 0)))
    stored = _swizzled(scale) if swizzled else scale
    given = as_returned(stored, 1)
    given = _unswizzled(given, scale.shape) if swizzled else given
    # The bound of a quotient has room for this rounding, and a power of two then keeps ties exact.
    both = given / g if inverse else exact(given * g)
    return encoded_at(x, both, (1, _BLOCK), "float4_e2m1"), stored


@plain(
    Input("x", "The values, of shape (T, N).", domain=(-6, 6)),
    Input(
        "global_scale",
        "Usually the largest size in x over 448 * 6.",
        scalar=True,
        domain=(2**-8, 0.3),
    ),
    outputs=[
        Output("y", "The codes. Of two neighbours, the even one takes the low nibble."),
        Output("scale", "(T, N / 16), or swizzled and padded with zeros to multiples of (128, 4)."),
    ],
    signatures=signatures("T float32 -> float4_e2m1 float8_e4m3fn", T=FLOATS),
    shapes=_nv_shapes,
    arrange=arranged(_NV_FORMS),
    forms=_NV_FORMS,
    reduces=along_last_axis("x"),
    attrs=(
        Attr("swizzled", "bool", False, "Store the scales as tensor cores read them."),
        Attr("min_scale", "float", 0.0, "The least block scale.", samples=(2**-6,)),
    ),
    refusals=(
        Refusal("min_scale < 0, or NaN", lambda a: not a["min_scale"] >= 0, {"min_scale": -1}),
    ),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        "g = global_scale, m = max(abs(x)) over each block of 16 along a row\n"
        f"{SATURATE}\n"
        "scale = saturate(max(m / (6 * g), min_scale))\n"
        "y = saturate(x / (g * scale))"
    ),
    bound=(
        f"{GIVEN_SCALE} {CODES} At a scale of 0, any code passes. A block with a NaN or an "
        "infinity is unspecified, and so is all of y unless g is positive and finite."
    ),
    constraints=("x is a matrix with a multiple of 16 columns.",),
    variants=(
        Variant(
            "inverse_global_scale",
            "global_scale is 1 / g, as vLLM passes it.",
            partial(_nvfp4, inverse=True),
        ),
    ),
    example=Example(([[n / 4 for n in range(-4, 12)]], [0.01])),
)
def nvfp4_quant(x: Any, global_scale: Any, *, swizzled: bool, min_scale: float) -> Any:
    """Quantise to float4_e2m1, with a float8 scale for each 16 elements and one for the tensor.

    The codes use the block's scale as it was rounded. torchao has a min_scale of 2**-6.

    Swizzled scales come in tiles of 128 rows and 4 columns, one after another along the rows. In a
    tile, that of row i and column j has the place 16 * (i % 32) + 4 * (i // 32) + j. A product
    reads whole tiles, so the padding must be written.
    """
    return _nvfp4(x, global_scale, swizzled=swizzled, min_scale=min_scale)

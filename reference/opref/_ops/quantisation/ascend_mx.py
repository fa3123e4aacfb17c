"""CANN's microscaling quantisers, which store the scales of two neighbouring blocks together."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opref._families.marks import as_returned, may_round, unspecified
from opref._families.plain import plain
from opref._ops._axes import axis_of
from opref._ops.quantisation._ascend import (
    DST_TYPE_MAX,
    FLOAT4S,
    HALVES,
    NEGATIVE_MAX,
    ROWS,
    SATURATE,
    check_list,
    coded,
    drawing_groups,
    dst_type,
    grouped_blocks,
    largest_of_rows,
    round_mode,
    valid_ends,
)
from opref._ops.quantisation._blocks import count_of, largest_sizes, spread
from opref._ops.quantisation._calls import along_last_axis, arranged, blocked_axis, typed
from opref._ops.quantisation._codes import GIVEN_SCALE, code_limits, encoded_at, power_of
from opref._ops.quantisation._pairs import LEAST_SCALE, paired, paired_shape, unpaired
from opref._ops.quantisation.ascend_dynamic import rows_of_x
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
    Refusal,
    Refused,
    Shape,
    Spec,
    operator,
)
from opref.dtypes import FLOAT8S

_BLOCK = 32
_CODES = (*FLOAT4S, *FLOAT8S)
# Half of the blocks then have a maximum past 4, so that neighbours differ in their scales.
_X = Input("x", "The values.", domain=(-4.09, 4.09))
_Y = Output("y", "The codes, with the shape of x.")
_MODE = round_mode("floor")
_ALGORITHM = (
    Attr("scale_alg", "int", 0, "0 may clip. 1, for float8, and 2, for float4, do not.", (0, 1, 2)),
    DST_TYPE_MAX,
)
_REFUSALS = (NEGATIVE_MAX,)
_FORMULA = (
    "m = max(abs(x)) over each block\n"
    "q = dst_type_max under scale_alg 2 unless that is 0, else the greatest value of dst_type\n"
    "lg(v) = ln(v) / ln(2), ceil(v) = -floor(-v)\n"
    "n = floor(lg(m)) - floor(lg(q)) if scale_alg == 0, else ceil(lg(m / q))\n"
    f"{SATURATE}\n"
    "scale = 2**min(max(n, -127), 127)\n"
    "code = saturate(x / scale)"
)
_BOUND = (
    "A scale is exact under scale_alg 0. Otherwise a rounded quotient admits either exponent at a "
    f"boundary, and under 2 so does rounding m to bfloat16. {GIVEN_SCALE} They are exact, ties "
    "included. A block with a NaN or an infinity has the scale NaN and unspecified codes. At the "
    "least scale, which is subnormal in float32, only the codes of zeros are fixed."
)
_PAIRS = (
    "Along the axis that is cut into blocks, a scale tensor counts pairs of blocks, and a new last "
    "axis holds the two. The byte 0 completes an odd pair."
)
_EXAMPLE = [[5, 0.25, 1.25, -2.5], [15, 1.5, 3.5, -7]]


def _check(x: Spec, dst_type: str, scale_alg: int, ranks: range) -> None:
    if len(x.shape) not in ranks:
        raise Refused(f"x is {x.shape}, but must have a rank from {ranks[0]} to {ranks[-1]}")
    if scale_alg and (scale_alg == 2) != (dst_type in FLOAT4S):
        raise Refused(f"the attribute scale_alg cannot be {scale_alg} for {dst_type}")


def _scale(largest: Any, attrs: dict[str, Any]) -> Any:
    algorithm, dtype = attrs["scale_alg"], attrs["dst_type"]
    if algorithm == 2:
        scale = power_of(may_round(largest, "bfloat16"), dtype, "rceil", attrs["dst_type_max"])
    elif algorithm == 1:
        scale = power_of(np.maximum(largest, attrs.get("max_low_bound", 0)), dtype, "rceil")
    else:
        scale = power_of(largest, dtype, "floor")
    return np.where(np.isinf(largest), np.nan, scale)


def _codes(x: Any, scale: Any, block: Shape, attrs: dict[str, Any]) -> Any:
    return encoded_at(x, scale, block, attrs["dst_type"], rounding=attrs["round_mode"])


def _along(x: Any, axis: int, size: int, output: int, attrs: dict[str, Any]) -> tuple[Any, Any]:
    """The codes and the scales, which are output number `output`, for blocks along one axis."""
    block = tuple(size if i == axis else 1 for i in range(x.ndim))
    scale = _scale(largest_sizes(x, block), attrs)
    stored = paired(scale, axis)
    given = unpaired(as_returned(stored, output), axis, scale.shape[axis])
    return _codes(x, given, block, attrs), stored


def _shapes(
    x: Spec, *, axis: int, blocksize: int, dst_type: str, scale_alg: int, **_: Any
) -> list[Shape]:
    _check(x, dst_type, scale_alg, range(1, 8))
    return [x.shape, paired_shape(x.shape, axis_of("axis", axis, len(x.shape)), blocksize)]


# CANN packs float4 by rows.
_EVEN = "N % 2 == 0"
_FORMS = (
    Form("... N", _EVEN, ROWS),
    Form("M N", _EVEN, {"M": "reduced"}, "columns", {"axis": 0}),
)
_MATRICES = (Form("M N", _EVEN, ROWS), Form("B M N", _EVEN, ROWS, "batch"))

_microscaling = partial(plain, family="quantisation", quantises=True, joint=True, formula=_FORMULA)
_of_matrices = partial(
    _microscaling,
    arrange=arranged(_MATRICES),
    forms=_MATRICES,
    reduces=along_last_axis("x"),
    attrs=(_MODE, dst_type("float4_e2m1"), *_ALGORITHM),
    refusals=_REFUSALS,
)


@_microscaling(
    _X,
    outputs=[_Y, Output("mxscale", "The scales, in pairs.")],
    signatures=coded("T -> Q float8_e8m0", Q=_CODES, T=(*HALVES, FLOATS[0])),
    shapes=_shapes,
    arrange=lambda shape: arranged(_FORMS)(shape[-7:]),
    forms=_FORMS,
    reduces=blocked_axis,
    attrs=(
        Attr("axis", "int", -1, "The axis that is cut into blocks."),
        _MODE,
        dst_type("float4_e2m1"),
        Attr("blocksize", "int", _BLOCK, "The last block may be short.", samples=(64,)),
        *_ALGORITHM,
        Attr("max_low_bound", "float", 0.0, "Under scale_alg 1, the least that m counts as."),
    ),
    refusals=(
        *_REFUSALS,
        Refusal("blocksize < 1", lambda a: a["blocksize"] < 1, {"blocksize": 0}),
    ),
    bound=_BOUND,
    constraints=("x has a rank from 1 to 7.", _PAIRS),
    example=Example((_EXAMPLE,)),
)
def dynamic_mx_quant(x: Any, *, axis: int, blocksize: int, **attrs: Any) -> Any:
    """Quantise to a microscaling format, as mx_quant does, with the scales stored in pairs."""
    return _along(x, axis % x.ndim, blocksize, 1, attrs)


def _both_scales(shape: Shape) -> list[Shape]:
    return [paired_shape(shape, len(shape) - back, _BLOCK) for back in (1, 2)]


def _dual_shapes(x: Spec, *, dst_type: str, scale_alg: int, **_: Any) -> list[Shape]:
    _check(x, dst_type, scale_alg, range(2, 8))
    return [shape for scales in _both_scales(x.shape) for shape in (x.shape, scales)]


@_of_matrices(
    _X,
    outputs=[
        Output("y1", "The codes for blocks of 32 along the last axis."),
        Output("mxscale1", "Their scales, in pairs."),
        Output("y2", "The codes for blocks of 32 along the last axis but one."),
        Output("mxscale2", "Their scales, in pairs."),
    ],
    signatures=coded("T -> Q float8_e8m0 Q float8_e8m0", Q=_CODES, T=HALVES),
    shapes=_dual_shapes,
    bound=_BOUND,
    constraints=("x has a rank from 2 to 7.", _PAIRS),
    example=Example((_EXAMPLE,)),
)
def dynamic_mx_quant_with_dual_axis(x: Any, **attrs: Any) -> Any:
    """Apply dynamic_mx_quant along rows and along columns, for a product and its gradient."""
    return *_along(x, x.ndim - 1, _BLOCK, 1, attrs), *_along(x, x.ndim - 2, _BLOCK, 3, attrs)


_TILE_OUTPUTS = (
    _Y,
    Output("scale1", "Each tile's scale for each of its rows, in pairs along the last axis."),
    Output("scale2", "The same for each of its columns, in pairs along the last axis but one."),
)


def _tile_shapes(x: Spec, *, dst_type: str, scale_alg: int = 0, **_: Any) -> list[Shape]:
    _check(x, dst_type, scale_alg, range(2, 4))
    return [x.shape, *_both_scales(x.shape)]


def _by_rows_and_columns(scale: Any, shape: Shape) -> list[Any]:
    rows, columns = (np.arange(length) // _BLOCK for length in shape[-2:])
    return [
        paired(scale[..., rows, :], scale.ndim - 1),
        paired(scale[..., columns], scale.ndim - 2),
    ]


def _tile(rank: int) -> Shape:
    return (*[1] * (rank - 2), _BLOCK, _BLOCK)


@_of_matrices(
    Input("x", "The values.", domain=(-4.003, 4.003)),
    outputs=_TILE_OUTPUTS,
    signatures=coded("T -> Q float8_e8m0 float8_e8m0", Q=_CODES, T=HALVES),
    shapes=_tile_shapes,
    bound=f"{_BOUND} A tile has the scale that scale1 gives its first row, throughout.",
    constraints=("x has rank 2 or 3.", _PAIRS),
    example=Example((_EXAMPLE,)),
)
def dynamic_block_mx_quant(x: Any, **attrs: Any) -> Any:
    """Quantise tiles of 32 by 32 to a microscaling format, which serves the transpose as well."""
    scale = _scale(largest_sizes(x, _tile(x.ndim)), attrs)
    by_rows, _ = _by_rows_and_columns(scale, x.shape)
    given = unpaired(as_returned(by_rows, 1), x.ndim - 1, scale.shape[-1])[..., ::_BLOCK, :]
    return _codes(x, given, _tile(x.ndim), attrs), *_by_rows_and_columns(given, x.shape)


def _retiled_shapes(x: Spec, mxscale: Spec, *, dst_type: str) -> list[Shape]:
    shapes = _tile_shapes(x, dst_type=dst_type)
    if mxscale.shape != shapes[1]:
        raise Refused(f"mxscale is {mxscale.shape}, but x has the scales {shapes[1]}")
    return shapes


_RETILED = tuple(
    Form(f"{lead}M N, {lead}M (N+63)//64 2", _EVEN, name=name)
    for lead, name in (("", ""), ("B ", "batch"))
)


@operator(
    Input("x", "Codes, in blocks of 32 along the last axis.", domain=(-6, 6)),
    Input("mxscale", "Their scales, in pairs.", domain=(0.01, 8)),
    outputs=[_Y, replace(_TILE_OUTPUTS[1], partial=True), _TILE_OUTPUTS[2]],
    signatures=typed(
        "dst_type", "X float8_e8m0 -> Q float8_e8m0 float8_e8m0", Q=FLOAT8S, X=FLOAT4S
    ),
    shapes=_retiled_shapes,
    arrange=arranged(_RETILED),
    forms=_RETILED,
    attrs=(dst_type("float8_e4m3fn"),),
    family="quantisation",
    quantises=True,
    formula=(
        "r = the greatest power of two in the dtype of x, over that in dst_type\n"
        "scale = r * max(mxscale) over each tile of 32 by 32\n"
        "y = x * mxscale / scale"
    ),
    bound=(
        "The scales are exact, and y is correctly rounded. A tile with a NaN scale is unspecified. "
        "Where a scale is below 2**-127, that is stored and the codes are unspecified. So is what "
        "completes an odd pair of scale1."
    ),
    constraints=("x has rank 2 or 3, and mxscale the shape of scale1.", _PAIRS),
    example=Example(([[1, -6], [0.5, 3]], [[[1, 1]], [[4, 1]]])),
)
def mx_to_block_mx_quant(x: Array, mxscale: Array, *, call: Call, dst_type: str) -> Any:
    """Turn float4 with a scale for 32 columns into float8 with one for each tile of 32 by 32."""
    assert call.inputs[0]
    narrow, wide = (np.frexp(code_limits(t)[1])[1] for t in (call.inputs[0].dtype, dst_type))
    blocks = unpaired(mxscale, x.ndim - 1, count_of(x.shape[-1], _BLOCK))
    scale = np.ldexp(largest_sizes(blocks, (*[1] * (x.ndim - 2), _BLOCK, 1)), narrow - wide)
    each = spread(scale, x.shape, _tile(x.ndim))
    y = x * spread(blocks, x.shape, (*[1] * (x.ndim - 1), _BLOCK)) / each
    by_rows, by_columns = _by_rows_and_columns(np.maximum(scale, LEAST_SCALE), x.shape)
    is_spare = np.arange(2 * by_rows.shape[-2]).reshape(-1, 2) >= blocks.shape[-1]
    return (
        Estimate(y, unspecified=~(each >= LEAST_SCALE)),
        Estimate(by_rows, unspecified=np.isnan(by_rows) | is_spare),
        Estimate(by_columns, unspecified=np.isnan(by_columns)),
    )


def _grouped_shapes(
    x: Spec, groups: Spec, *, dst_type: str, scale_alg: int, **_: Any
) -> list[Shape]:
    _check(x, dst_type, scale_alg, range(2, 3))
    check_list("group_index", groups)
    return [x.shape, (x.shape[0] // (2 * _BLOCK) + groups.size, x.shape[1], 2)]


_GROUPED = (Form("M N, G", "1 <= G <= 1024", {"M": "reduced"}),)


@_microscaling(
    _X,
    Input("group_index", "The row at which each group ends.", distinct=True),
    outputs=[
        _Y,
        Output("mxscale", "The scales in pairs, with unused pairs between groups.", partial=True),
    ],
    signatures=coded("T int32 -> Q float8_e8m0", Q=_CODES[::-1], T=HALVES),
    shapes=_grouped_shapes,
    arrange=arranged(_GROUPED),
    forms=_GROUPED,
    reduces=lambda _: {"x": (0,)},
    attrs=(
        _MODE,
        dst_type("float8_e5m2"),
        Attr("blocksize", "int", _BLOCK, "The rows of a block.", (_BLOCK,)),
        *_ALGORITHM,
    ),
    refusals=_REFUSALS,
    prepare=drawing_groups(1, rows_of_x),
    bound=f"{_BOUND} Unused pairs are unspecified.",
    constraints=(
        "x is a matrix. For M rows and G groups, mxscale has M // 64 + G pairs of rows.",
        "Group g, which starts at row r, has the pairs from number r // 64 + g on.",
        _PAIRS,
        "Unless group_index rises to M, all results are unspecified.",
    ),
    example=Example(([[1, -2], [0.5, 7], [3, 28]], [1, 3])),
)
def grouped_dynamic_mx_quant(x: Any, group_index: Any, **attrs: Any) -> Any:
    """Apply dynamic_mx_quant along the columns of each group of rows.

    No elements make no blocks, so every scale is then unspecified.
    """
    ends, is_valid = valid_ends(group_index, len(x))
    owners, members = grouped_blocks(ends, _BLOCK, aligned=2)
    scale = _scale(largest_of_rows(np.abs(x), members), attrs)
    is_unused = ~np.isin(np.arange(len(members)) // 2, owners // 2)[:, None]
    stored = paired(unspecified(scale, is_unused | (not is_valid)), 0)
    given = unpaired(as_returned(stored, 1), 0, len(members))
    return _codes(x, given[owners], (1, 1), attrs), stored

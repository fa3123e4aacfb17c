"""CANN's quantisers that work out a float32 scale for each token, channel or block."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.marks import unspecified
from opref._families.plain import plain
from opref._ops.quantisation._ascend import (
    BYTE_FLOATS,
    DST_TYPE_MAX,
    HALVES,
    NEGATIVE_MAX,
    ROWS,
    SATURATE,
    anything,
    check_list,
    coded,
    drawing_groups,
    dst_type,
    greatest_code,
    grouped_blocks,
    largest_of_rows,
    round_mode,
    tokens,
    valid_ends,
)
from opref._ops.quantisation._blocks import count_of, largest_sizes
from opref._ops.quantisation._calls import along_last_axis, arranged, typed
from opref._ops.quantisation._codes import (
    CODES,
    GIVEN_SCALE,
    code_limits,
    encoded_at,
    fitted_scale,
)
from opref._ops.quantisation.dynamic import NEGATIVE_FLOOR, fitted_to_range
from opref.declare import (
    FLOATS,
    Attr,
    Call,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Refused,
    Shape,
    Spec,
)

_Y = Output("y", "The codes, with the shape of x.")
_GREATEST = "q = dst_type_max for hifloat8 unless that is 0, else the greatest value of dst_type"
_ZEROS = "A block of zeros may have any scale from 0 to 1, and must dequantise to zeros."

_V2_FORMS = (
    Form("... M N, None, None", "N >= 2", ROWS),
    Form("... M N, N, None", "N >= 2", ROWS, "smooth"),
    Form("M N, E N, E", "N >= 2 and 1 <= E <= 1024", ROWS, "experts"),
    Form("... M N, M, None", "M >= 2", name="channels", attrs={"quant_mode": "perchannel"}),
    Form("... M N, N, None", "N >= 2 and M >= 1", ROWS, "tensor", {"quant_mode": "pertensor"}),
)


def _shared_axes(mode: str, rank: int) -> tuple[int, ...]:
    return {"pertoken": (rank - 1,), "perchannel": (rank - 2,)}.get(mode, tuple(range(rank)))


def _v2_shapes(
    x: Spec, smooth: Spec | None, groups: Spec | None, *, quant_mode: str, **_: Any
) -> list[Shape]:
    if len(x.shape) < 2:
        raise Refused("x must have rank 2 or more")
    check_list("group_index", groups)
    axes = _shared_axes(quant_mode, len(x.shape))
    if not all(x.shape[axis] for axis in axes):
        raise Refused(f"x is {x.shape}, so a scale would have no values to fit")
    if groups and (not smooth or quant_mode == "perchannel"):
        raise Refused("group_index needs smooth_scales, and a quant_mode other than perchannel")
    due = (*(groups.shape if groups else ()), x.shape[-2 if quant_mode == "perchannel" else -1])
    if smooth and smooth.shape != due:
        raise Refused(f"smooth_scales is {smooth.shape}, not {due}")
    scales = tuple(n for axis, n in enumerate(x.shape) if axis not in axes) or (1,)
    return [x.shape, scales, scales]


def _smoothed(x: Any, smooth: Any, groups: Any, mode: str) -> Any:
    if smooth is None:
        return x
    if groups is None:
        return x * (smooth[:, None] if mode == "perchannel" else smooth)
    ends, is_valid = valid_ends(groups, math.prod(x.shape[:-1]))
    experts = np.searchsorted(ends, np.arange(ends[-1]), "right")
    return unspecified(x * smooth[experts].reshape(x.shape), not is_valid)


@plain(
    Input("x", "The values. Each row along the last axis is a token."),
    Input("smooth_scales", "Factors, by which x is multiplied.", optional=True, domain=(0.25, 2)),
    Input("group_index", "The token at which each expert ends.", optional=True, distinct=True),
    outputs=[
        _Y,
        Output("scale", "The shape of x without the axis that shares a scale, or (1,)."),
        Output("offset", "The code of 0, shaped like scale. Undefined if symmetric.", partial=True),
    ],
    signatures=typed(
        "dst_type", "T T int32 -> Q float32 float32", Q=("int8", "int4", *BYTE_FLOATS), T=HALVES
    ),
    shapes=_v2_shapes,
    arrange=arranged(_V2_FORMS),
    forms=_V2_FORMS,
    reduces=along_last_axis("x"),
    attrs=(
        dst_type("int8"),
        Attr("is_symmetrical", "bool", False, "0 has the code 0."),
        Attr(
            "quant_mode",
            "str",
            "pertoken",
            "A scale serves the last axis, all axes, or the last but one.",
            ("pertoken", "pertensor", "perchannel"),
        ),
        DST_TYPE_MAX,
    ),
    refusals=(NEGATIVE_MAX,),
    prepare=drawing_groups(2, tokens),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        f"v = x * smooth_scales\n{_GREATEST}\np = -q for a float, else -q - 1\n{SATURATE}\n"
        "scale = max(abs(v)) / q if is_symmetrical, else (max(v) - min(v)) / (q - p)\n"
        "offset = 0 if is_symmetrical, else q - max(v) / scale\n"
        "y = saturate(v / scale + offset)"
    ),
    bound="As in dynamic_quant if symmetric, and otherwise as in dynamic_quant_asymmetric.",
    constraints=(
        "x has rank 2 or more, and the axes that share a scale are not empty.",
        "smooth_scales is as long as the last axis, or under perchannel the last but one. With "
        "group_index it has a row for each expert.",
        "Unless group_index rises to the number of tokens, all results are unspecified.",
    ),
    example=Example(([[0, 1, 2, 5], [-1, -0.5, 0, 0.25]], None, None)),
)
def dynamic_quant_v2(
    x: Any, smooth_scales: Any, group_index: Any, *, call: Call, **attrs: Any
) -> Any:
    """Quantise each token, each channel or the tensor, symmetrically or with an offset."""
    dtype, mode, shape = attrs["dst_type"], attrs["quant_mode"], call.outputs[1].shape
    values, axes = _smoothed(x, smooth_scales, group_index, mode), _shared_axes(mode, x.ndim)
    top = greatest_code(dtype, attrs["dst_type_max"])
    if attrs["is_symmetrical"]:
        scale, given = fitted_scale(np.abs(values).max(axes, keepdims=True), top, 1)
        codes = encoded_at(values, given, (1,) * x.ndim, dtype)
        return codes, scale.reshape(shape), anything(shape, x)
    low = -top if dtype == "hifloat8" else code_limits(dtype)[0]
    codes, scale, offset = fitted_to_range(values, axes, dtype, (low, top))
    return codes, scale.reshape(shape), offset.reshape(shape)


_BLOCK_ATTRS = (
    Attr("min_scale", "float", 0.0, "Unless 0, no scale exceeds its reciprocal.", samples=(1e5,)),
    round_mode(),
    dst_type("float8_e5m2"),
    Attr("row_block_size", "int", 1, "The rows of a block.", samples=(128,)),
    Attr("col_block_size", "int", 128, "Its columns.", samples=(64, 192)),
)
_BLOCK_REFUSALS = (
    NEGATIVE_FLOOR,
    NEGATIVE_MAX,
    Refusal(
        "a block size below 1",
        lambda a: min(a["row_block_size"], a["col_block_size"]) < 1,
        {"col_block_size": 0},
    ),
)
_BLOCK_FORMULA = (
    f"m = max(abs(x)) over each block\n{_GREATEST}\n{SATURATE}\n"
    "scale = m / q if min_scale == 0, else min(m / q, 1 / min_scale)\n"
    "y = saturate(x / scale)"
)
_BLOCK_FORMS = (Form("M N", roles=ROWS), Form("B M N", roles=ROWS, name="batch"))


def _block_shapes(
    x: Spec, groups: Spec | None = None, *, row_block_size: int, col_block_size: int, **_: Any
) -> list[Shape]:
    if len(x.shape) not in (2, 3):
        raise Refused(f"x is {x.shape}, but must have rank 2 or 3")
    check_list("group_list", groups)
    *batch, rows, columns = x.shape
    down = rows // row_block_size + groups.size if groups else count_of(rows, row_block_size)
    return [x.shape, (*batch, down, count_of(columns, col_block_size))]


def _block_scale(largest: Any, attrs: dict[str, Any]) -> Any:
    top = greatest_code(attrs["dst_type"], attrs["dst_type_max"])
    if attrs["min_scale"]:
        largest = unspecified(np.minimum(largest, top / attrs["min_scale"]), np.isinf(largest))
    return fitted_scale(largest, top, 1)


@plain(
    Input("x", "A matrix, or a batch of them."),
    outputs=[_Y, Output("scale", "One for each block. The last blocks may be short.")],
    signatures=coded("T -> Q float32", Q=(*BYTE_FLOATS, "int8"), T=(*HALVES, FLOATS[0])),
    shapes=_block_shapes,
    arrange=arranged(_BLOCK_FORMS),
    forms=_BLOCK_FORMS,
    reduces=along_last_axis("x"),
    attrs=(*_BLOCK_ATTRS, DST_TYPE_MAX),
    refusals=_BLOCK_REFUSALS,
    family="quantisation",
    quantises=True,
    joint=True,
    formula=_BLOCK_FORMULA,
    bound=(
        f"{GIVEN_SCALE} {CODES} {_ZEROS} A NaN or an infinity counts as 0 in its block's maximum, "
        "and has an unspecified code."
    ),
    constraints=("x has rank 2 or 3.",),
    example=Example(([[1, -2, 0.5, 7], [0, 3, 28, -0.25]],), {"col_block_size": 2}),
)
def dynamic_block_quant(x: Any, **attrs: Any) -> Any:
    """Quantise each block of a matrix, taking its largest value to the largest code.

    Unlike in dynamic_quant, min_scale limits the scale from above.
    """
    block = (*[1] * (x.ndim - 2), attrs["row_block_size"], attrs["col_block_size"])
    finite = np.where(np.isfinite(x), x, 0)
    scale, given = _block_scale(largest_sizes(finite, block), attrs)
    return unspecified(encoded_at(finite, given, block, attrs["dst_type"]), ~np.isfinite(x)), scale


_GROUPED_FORMS = tuple(
    replace(form, shapes=f"{form.shapes}, G", where="1 <= G <= 1024") for form in _BLOCK_FORMS
)


def rows_of_x(call: Call) -> int:
    assert call.inputs[0]
    return call.inputs[0].shape[-2]


@plain(
    Input("x", "A matrix, or a batch of them."),
    Input("group_list", "The row at which each group ends.", distinct=True),
    outputs=[
        _Y,
        Output("scale", "One for each block, with unused rows between the groups.", partial=True),
    ],
    signatures=coded("T int32 -> Q float32", Q=BYTE_FLOATS, T=HALVES),
    shapes=_block_shapes,
    arrange=arranged(_GROUPED_FORMS),
    forms=_GROUPED_FORMS,
    reduces=along_last_axis("x"),
    attrs=(
        *_BLOCK_ATTRS,
        Attr("group_list_type", "int", 0, "0 says that the list is cumulative.", (0,)),
        DST_TYPE_MAX,
    ),
    refusals=_BLOCK_REFUSALS,
    prepare=drawing_groups(1, rows_of_x),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=_BLOCK_FORMULA,
    bound=(
        f"{GIVEN_SCALE} {CODES} {_ZEROS} A block with a NaN or an infinity is unspecified, and so "
        "are the unused rows of scale."
    ),
    constraints=(
        "x has rank 2 or 3. For M rows and G groups, scale has M // row_block_size + G rows.",
        "Group g, which starts at row r, has the scales from row r // row_block_size + g on.",
        "Unless group_list rises to M, all results are unspecified.",
    ),
    example=Example(([[1, -2], [0.5, 7], [3, 28]], [1, 3]), {"row_block_size": 2}),
)
def grouped_dynamic_block_quant(x: Any, group_list: Any, **attrs: Any) -> Any:
    """As dynamic_block_quant, but the rows come in groups, and no block spans two of them.

    No elements make no blocks, so every scale is then unspecified.
    """
    ends, is_valid = valid_ends(group_list, x.shape[-2])
    owners, members = grouped_blocks(ends, attrs["row_block_size"])
    block = (*[1] * (x.ndim - 1), attrs["col_block_size"])
    largest = largest_of_rows(largest_sizes(x, block), members)
    is_unused = ~np.isin(np.arange(len(members)), owners)[:, None]
    scale, given = _block_scale(unspecified(largest, is_unused | (not is_valid)), attrs)
    return encoded_at(x, given[..., owners, :], block, attrs["dst_type"]), scale

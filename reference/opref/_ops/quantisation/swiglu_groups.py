"""CANN's SwiGLU on the tokens of a mixture of experts, with or without quantising."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.marks import as_returned, may_round, unspecified
from opref._families.plain import plain
from opref._ops._gates import sigmoid
from opref._ops.quantisation._activated import (
    COUNTS,
    DYNAMIC,
    REACH,
    check_size,
    halved,
)
from opref._ops.quantisation._ascend import (
    FLOAT4S,
    HALVES,
    ROWS,
    anything,
    check_list,
    counted_groups,
    drawing_groups,
    dst_type,
    saturated,
    tokens,
)
from opref._ops.quantisation._blocks import count_of, largest_sizes
from opref._ops.quantisation._calls import along_last_axis, arranged
from opref._ops.quantisation._codes import (
    CODES,
    GIVEN_SCALE,
    code_limits,
    encoded_at,
    fitted_scale,
    power_of,
)
from opref._ops.quantisation._pairs import paired, paired_shape, unpaired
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
    Signature,
    Spec,
    signatures,
)
from opref.dtypes import FLOAT8S

_MOST_WORK = 1 << 21  # elements, each of which takes the reference a microsecond
_GROUP_INPUTS = (
    Input("x", "The gate, and then the linear part, along the last axis.", domain=(-6, 6)),
    Input("weight", "A factor for each token, in any shape.", optional=True),
    COUNTS,
)
_LIMIT = Attr("clamp_limit", "float", -1.0, "Clips both parts, unless it is -1.", samples=(1.5,))
_BAD_LIMIT = Refusal(
    "a clamp_limit that is neither positive nor -1",
    lambda a: not (a["clamp_limit"] > 0 or a["clamp_limit"] == -1),
    {"clamp_limit": 0.0},
)
_SWIGLU = (
    "a = the first half of x, at most clamp_limit\n"
    "b = the second half, from -clamp_limit to clamp_limit\n"
)


def _group_shapes(x: Spec, weight: Spec | None, groups: Spec | None, **_: Any) -> list[Shape]:
    shape = halved(x.shape)
    check_size("weight", weight, math.prod(shape[:-1]))
    check_list("group_index", groups)
    return [shape]


def _weighted(x: Any, weight: Any, counts: Any, limit: float) -> Any:
    gate, linear = np.split(x, 2, -1)
    if limit > 0:
        gate, linear = np.minimum(gate, limit), np.clip(linear, -limit, limit)
    values, column = gate * sigmoid(gate) * linear, (*x.shape[:-1], 1)
    values = values if weight is None else values * weight.reshape(column)
    return unspecified(values, counted_groups(counts, math.prod(column))[1].reshape(column))


def _group_forms(width: str, rest: str = "") -> tuple[Form, ...]:
    return (
        Form(f"... M N, None, None{rest}", width, most_work=_MOST_WORK),
        Form(
            f"M N, M 1, G{rest}",
            f"{width} and 1 <= G <= 1024",
            name="experts",
            most_work=_MOST_WORK,
        ),
    )


_GROUP_FORMS = _group_forms("N % 2 == 0")


@plain(
    *_GROUP_INPUTS,
    outputs=[Output("y", "With half as many columns.", partial=True)],
    signatures=signatures("T float32 int64 -> T", T=FLOATS),
    shapes=_group_shapes,
    arrange=arranged(_GROUP_FORMS),
    forms=_GROUP_FORMS,
    attrs=(_LIMIT,),
    refusals=(_BAD_LIMIT,),
    prepare=drawing_groups(2, tokens, counts=True),
    family="activation",
    formula=f"{_SWIGLU}y = a * sigmoid(a) * b * weight",
    bound=REACH,
    constraints=("The last axis of x has an even length.",),
    example=Example(([[-1, 1, 2, 2], [0, 3, 5, -1]], [1, 0.5], None)),
)
def swiglu_group(x: Any, weight: Any, group_index: Any, *, clamp_limit: float) -> Any:
    """Apply SwiGLU to the tokens that experts have been given, and weight each by its routing."""
    return _weighted(x, weight, group_index, clamp_limit)


_BLOCKS = {0: 128, 1: 32}
_LEAST_MAXIMUM = 1e-4


def _mode(mode: int, pattern: str, codes: tuple[str, ...], dtypes: tuple[str, ...]) -> Any:
    for each in signatures(f"T float32 int64 float32 -> {pattern} T", Q=codes, T=dtypes):
        own: dict[str, Any] = {"dst_type": each.outputs[0]} if mode in _BLOCKS else {}
        own |= {"round_scale": True} if mode == 1 else {}
        yield replace(each, attrs={"quant_mode": mode, **own})


_QUANT_SIGNATURES: tuple[Signature, ...] = (
    *_mode(0, "Q float32", FLOAT8S, HALVES),
    *_mode(1, "Q float8_e8m0", (*FLOAT8S, *FLOAT4S), HALVES),
    *_mode(3, "Q float32", ("hifloat8",), FLOATS),
    *_mode(2, "Q float32", ("hifloat8",), FLOATS),
)
_QUANT_FORMS = (
    *(replace(form, roles=ROWS) for form in _group_forms("N % 256 == 0 and N >= 256", ", None")),
    Form(
        "M N, None, G, G",
        "N % 256 == 0 and 1 <= G <= 1024",
        {},
        "static",
        {"quant_mode": 2},
        most_work=_MOST_WORK,
    ),
)


def _quant_shapes(
    x: Spec, weight: Spec | None, groups: Spec | None, scale: Spec | None, **attrs: Any
) -> list[Shape]:
    (shape,), mode = _group_shapes(x, weight, groups), attrs["quant_mode"]
    each = groups.shape if groups else (1,)
    if (scale and scale.shape) != (each if mode == 2 else None):
        raise Refused(f"scale has the shape {each} under quant_mode 2, and is otherwise absent")
    if mode not in _BLOCKS:
        return [shape, each, shape]
    if attrs["block_size"] not in (0, block := _BLOCKS[mode]):
        raise Refused(f"the attribute block_size must be 0 or {block} under quant_mode {mode}")
    if mode == 1 and len(shape) > 7:
        raise Refused("x has rank 7 at most under quant_mode 1")
    counts = (*shape[:-1], count_of(shape[-1], block))
    return [shape, paired_shape(shape, len(shape) - 1, block) if mode else counts, shape]


def _in_blocks(values: Any, dtype: str, mode: int, round_scale: bool) -> tuple[Any, Any]:
    block, last = (*[1] * (values.ndim - 1), _BLOCKS[mode]), values.ndim - 1
    largest = largest_sizes(values, block)
    if dtype in FLOAT4S:
        scale = power_of(may_round(largest, "bfloat16"), dtype, "floor")
    elif round_scale:
        scale = power_of(np.maximum(largest, _LEAST_MAXIMUM), dtype, "rceil")
    else:
        scale = np.maximum(largest, _LEAST_MAXIMUM) / code_limits(dtype)[1]
    scale = unspecified(scale, ~np.isfinite(largest))
    stored = paired(scale, last) if mode else scale
    given = as_returned(stored, 1)
    given = unpaired(given, last, scale.shape[-1]) if mode else given
    return encoded_at(values, given, block, dtype), stored


def _in_groups(values: Any, counts: Any, scale: Any, top: float) -> tuple[Any, Any]:
    column, count = (*values.shape[:-1], 1), 1 if counts is None else counts.size
    groups, is_past = counted_groups(counts, math.prod(column))
    if scale is not None:
        codes = saturated(values * scale[groups].reshape(column), "hifloat8")
        return codes, anything((count,), values)
    sizes = np.abs(values).max(-1, initial=0).reshape(-1)
    largest = np.stack([sizes[(groups == g) & ~is_past].max(initial=0) for g in range(count)])
    is_empty = np.bincount(groups[~is_past], minlength=count) == 0
    fitted, given = fitted_scale(unspecified(largest, is_empty), top, 1)
    return encoded_at(values, given[groups].reshape(column), (1,) * len(column), "hifloat8"), fitted


@plain(
    *_GROUP_INPUTS,
    Input("scale", "Under quant_mode 2, each group's factor.", optional=True, domain=(0.5, 4)),
    outputs=[
        Output("y", "The codes, with half as many columns as x.", partial=True),
        Output("y_scale", "For each block, or each group. Undefined under mode 2.", partial=True),
        Output("y_origin", "v if output_origin, and otherwise undefined.", partial=True),
    ],
    signatures=_QUANT_SIGNATURES,
    shapes=_quant_shapes,
    arrange=arranged(_QUANT_FORMS),
    forms=_QUANT_FORMS,
    reduces=along_last_axis("x"),
    attrs=(
        replace(dst_type("float8_e4m3fn"), doc="Of the codes, under quant_mode 0 or 1."),
        Attr(
            "quant_mode",
            "int",
            0,
            "Blocks of 128; microscaling, in blocks of 32; hifloat8 at a given scale; or hifloat8 "
            "at one that is worked out for each group.",
            (0, 1, 2, 3),
        ),
        Attr("block_size", "int", 0, "0, or the length that quant_mode implies."),
        Attr("round_scale", "bool", False, "A block's scale is a power of two."),
        _LIMIT,
        Attr("dst_type_max", "float", 15.0, "The greatest code under quant_mode 3."),
        Attr("output_origin", "bool", False, "y_origin is written."),
    ),
    refusals=(
        _BAD_LIMIT,
        Refusal(
            "dst_type_max <= 0 under quant_mode 3",
            lambda a: a["quant_mode"] == 3 and not a["dst_type_max"] > 0,
            {"quant_mode": 3, "dst_type_max": 0.0},
        ),
    ),
    prepare=drawing_groups(2, tokens, counts=True),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        f"{_SWIGLU}v = a * sigmoid(a) * b * weight\n"
        f"m = max(abs(v)) over each block, or each group\n{DYNAMIC}\n"
        "y_scale = max(m, 1e-4) / q for float8, rounded up to a power of two if round_scale\n"
        "y_scale = the greatest power of two up to m, over that up to q, for float4\n"
        "y_scale = m / dst_type_max if quant_mode == 3\n"
        "y = saturate(v * scale) if quant_mode == 2, else saturate(v / y_scale)"
    ),
    bound=(
        f"{GIVEN_SCALE} {CODES} For float4, m may be rounded to bfloat16. A block with a NaN or an "
        f"infinity is unspecified, and so is the scale of an empty group. {REACH}"
    ),
    constraints=(
        "The last axis of x has an even length.",
        "Under quant_mode 1, y_scale is stored in pairs, as in dynamic_mx_quant.",
    ),
    example=Example(([[-1, 1, 2, 2], [0, 3, 5, -1]], None, None, None), {"output_origin": True}),
)
def swiglu_group_quant(x: Any, weight: Any, group_index: Any, scale: Any, **attrs: Any) -> Any:
    """Apply swiglu_group, and quantise by blocks or by groups of tokens.

    No elements in a group leave its scale unspecified.
    """
    values, mode = _weighted(x, weight, group_index, attrs["clamp_limit"]), attrs["quant_mode"]
    if mode in _BLOCKS:
        codes, scales = _in_blocks(values, attrs["dst_type"], mode, attrs["round_scale"])
        is_past = counted_groups(group_index, math.prod(x.shape[:-1]))[1].reshape(x.shape[:-1])
        scales = unspecified(scales, is_past[(..., *[None] * (scales.ndim - is_past.ndim))])
    else:
        codes, scales = _in_groups(values, group_index, scale, attrs["dst_type_max"])
    return codes, scales, unspecified(values, not attrs["output_origin"])

"""CANN's activations that quantise their result in the same pass."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.marks import as_returned, may_round, unspecified
from opref._families.plain import plain
from opref._ops._axes import axis_of
from opref._ops._gates import sigmoid
from opref._ops._math import GELU_CUBIC, GELU_SLOPE, holds_floats
from opref._ops.quantisation._ascend import (
    BYTE_FLOATS,
    FLOAT4S,
    HALVES,
    NO_NAN,
    ROWS,
    SATURATE,
    anything,
    check_list,
    coded,
    counted_groups,
    drawing_groups,
    dst_type,
    round_mode,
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

_MODES = ("dynamic", "static")
_MODE_DOC = "Each token gets a scale of its own, or the given one is used."
_DYNAMIC = f"q = the greatest value of dst_type\n{SATURATE}"
_BOUND = (
    f"{GIVEN_SCALE} {CODES} {NO_NAN} A token of zeros may have any scale from 0 to 1, and one with "
    "a NaN or an infinity is unspecified."
)
_COUNTS = Input("group_index", "How many tokens each group has.", optional=True, distinct=True)
_REACH = (
    "Tokens past the sum of group_index are unspecified, and need not be written. With a negative "
    "count, all are."
)


def _by_token(values: Any, dtype: str, rounding: Any = "rint") -> tuple[Any, Any]:
    largest = np.abs(values).max(-1, keepdims=True, initial=0)
    scale, given = fitted_scale(largest, code_limits(dtype)[1], 1)
    return encoded_at(values, given, (1,) * values.ndim, dtype, rounding=rounding), scale[..., 0]


def _gelu_shapes(
    x: Spec, scale: Spec | None, offset: Spec | None, *, quant_mode: str, **_: Any
) -> list[Shape]:
    if len(x.shape) < (least := 2 if quant_mode == "dynamic" else 1):
        raise Refused(f"x must have rank {least} or more")
    if scale is None and (offset or quant_mode == "static"):
        raise Refused("input_offset and the static mode need input_scale")
    if scale and scale.shape not in ((1,), x.shape[-1:]):
        raise Refused(f"input_scale is {scale.shape}, not (1,) or {x.shape[-1:]}")
    if scale and offset and offset.shape != scale.shape:
        raise Refused(f"input_offset is {offset.shape}, but input_scale is {scale.shape}")
    return [x.shape, x.shape[:-1] if quant_mode == "dynamic" else (1,)]


_GELU_FORMS = (
    Form("... M N, N, None", roles=ROWS),
    Form("... M N, None, None", roles=ROWS, name="bare"),
    Form("... N, N, N", name="static", attrs={"quant_mode": "static"}),
    Form("... N, 1, None", name="tensor", attrs={"quant_mode": "static"}),
)


@plain(
    Input("x", "The values. Each row along the last axis is a token.", domain=(-4, 4)),
    Input("input_scale", "One factor, or one for each column.", optional=True, domain=(4, 30)),
    Input("input_offset", "Added in the static mode only.", optional=True, domain=(-5, 5)),
    outputs=[
        Output("y", "The codes, with the shape of x."),
        Output("out_scale", "For each token; if static, (1,) and undefined.", partial=True),
    ],
    signatures=(
        *coded("T float32 float32 -> Q float32", Q=("int8", *BYTE_FLOATS), T=FLOATS),
        *coded("T T T -> Q float32", Q=("int8", *BYTE_FLOATS), T=HALVES),
    ),
    shapes=_gelu_shapes,
    arrange=arranged(_GELU_FORMS),
    forms=_GELU_FORMS,
    reduces=along_last_axis("x"),
    attrs=(
        Attr("approximate", "str", "none", "As in gelu_v2.", ("none", "tanh")),
        Attr("quant_mode", "str", "dynamic", _MODE_DOC, _MODES),
        dst_type("int8"),
        round_mode(),
    ),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        "g = x * (1 + erf(x / sqrt(2))) / 2 if approximate is 'none', else gelu(x)\n"
        f"v = g * input_scale\n{_DYNAMIC}\n"
        "out_scale = max(abs(v)) / q, over each token\n"
        "y = saturate(v / out_scale) if quant_mode is 'dynamic', else saturate(v + input_offset)"
    ),
    bound=_BOUND,
    constraints=("The dynamic mode needs rank 2 or more, and the static one input_scale.",),
    example=Example(([[-1, 0, 1, 3]], None, None)),
)
def gelu_quant(x: Any, input_scale: Any, input_offset: Any, **attrs: Any) -> Any:
    """Apply gelu, and quantise. No elements in a token give it a dynamic scale of 0."""
    from scipy.special import ndtr  # slow to import

    if attrs["approximate"] == "tanh":
        values = x * ((1 + np.tanh(GELU_SLOPE / 2 * (x + GELU_CUBIC * x * x * x))) / 2)
    else:
        values = x * ndtr(x)
    values = values if input_scale is None else values * input_scale
    if attrs["quant_mode"] == "dynamic":
        return _by_token(values, attrs["dst_type"])
    values = values if input_offset is None else values + input_offset
    return saturated(values, attrs["dst_type"]), anything((1,), x)


def _halved(shape: Shape, axis: int = -1) -> Shape:
    along = axis_of("activate_dim", axis, len(shape))
    if shape[along] % 2:
        raise Refused(f"x is {shape}, but must have an even length along axis {axis}")
    return (*shape[:along], shape[along] // 2, *shape[along + 1 :])


def _check_size(name: str, given: Spec | None, *sizes: int) -> None:
    if given and given.size not in sizes:
        raise Refused(f"{name} is {given.shape}, but must have {sizes[0]} elements")


def _dequant_shapes(x: Spec, *others: Spec | None, **attrs: Any) -> list[Shape]:
    weight, activation, bias, scale, offset, groups = others
    if len(x.shape) < 2:
        raise Refused("x must have rank 2 or more")
    shape, count = _halved(x.shape, attrs["activate_dim"]), groups.size if groups else 1
    check_list("group_index", groups)
    if not weight if x.dtype == "int32" else weight or activation or bias:
        raise Refused("x in int32 needs weight_scale, and no other takes a scale or a bias")
    if groups and attrs["activate_dim"] % len(shape) != len(shape) - 1:
        raise Refused("group_index needs the attribute activate_dim to be the last axis")
    if not scale if attrs["quant_mode"] == "static" else offset:
        raise Refused("the static mode needs quant_scale, and only that takes quant_offset")
    _check_size("weight_scale", weight, count * x.shape[-1])
    _check_size("activation_scale", activation, math.prod(x.shape[:-1]))
    _check_size("bias", bias, count * x.shape[-1])
    _check_size("quant_scale", scale, count * shape[-1], count)
    _check_size("quant_offset", offset, scale.size if scale else 0)
    return [shape, shape[:-1]]


def _gated(x: Any, attrs: dict[str, Any]) -> Any:
    mode, limit = attrs["swiglu_mode"], attrs["clamp_limit"]
    rows = np.moveaxis(x, attrs["activate_dim"], -1)
    gate, linear = (rows[..., 0::2], rows[..., 1::2]) if mode == 1 else np.split(rows, 2, -1)
    if mode != 1 and not attrs["activate_left"]:
        gate, linear = linear, gate
    if mode == 0:
        values = gate * sigmoid(gate) * linear
    elif mode == 3:
        values = np.minimum(gate * sigmoid(gate), limit) * np.clip(linear, -limit, limit)
    else:
        gate, linear = np.minimum(gate, limit), np.clip(linear, -limit, limit)
        values = gate * sigmoid(attrs["glu_alpha"] * gate) * (linear + attrs["glu_bias"])
    return np.moveaxis(values, -1, attrs["activate_dim"])


_PER_TOKEN = {"quant_mode": "dynamic"}
_WHOLE = "N % 4 == 0"
_EXPERTS = f"{_WHOLE} and 1 <= G <= 1024"
_DEQUANT_FORMS = (
    Form("... M N, None, None, None, N//2, None, None", _WHOLE, ROWS, attrs=_PER_TOKEN),
    Form("M N, N, M, N, N//2, None, None", _WHOLE, ROWS, "sums", _PER_TOKEN),
    Form("M N, G N, M, None, G N//2, None, G", _EXPERTS, ROWS, "experts", _PER_TOKEN),
    Form("M N, N, None, None, 1, 1, None", _WHOLE, ROWS, "static"),
)
_DEQUANT_CODES = ("int8", *BYTE_FLOATS, *FLOAT4S)


@plain(
    Input("x", "The sums of an integer product, or floats.", domain=(-30, 30)),
    Input("weight_scale", "For each group and column.", optional=True, domain=(0.05, 0.2)),
    Input("activation_scale", "For each token.", optional=True, domain=(0.5, 2)),
    Input("bias", "For each group and column.", optional=True),
    Input("quant_scale", "For each group, and column of y.", optional=True, domain=(0.25, 2)),
    Input("quant_offset", "Shaped like quant_scale.", optional=True, domain=(-5, 5)),
    _COUNTS,
    outputs=[
        Output("y", "The codes, half as long as x along activate_dim.", partial=True),
        Output("scale", "For each token of y. Undefined in the static mode.", partial=True),
    ],
    signatures=(
        *coded(
            "int32 float32 float32 B float32 float32 int64 -> Q float32",
            Q=_DEQUANT_CODES,
            B=(*FLOATS, "int32"),
        ),
        *coded(
            "T float32 float32 float32 float32 float32 int64 -> Q float32",
            Q=_DEQUANT_CODES,
            T=HALVES,
        ),
    ),
    shapes=_dequant_shapes,
    arrange=arranged(_DEQUANT_FORMS),
    forms=_DEQUANT_FORMS,
    reduces=along_last_axis("x"),
    attrs=(
        Attr("activate_left", "bool", False, "The first half is the gate, and not the second."),
        Attr("quant_mode", "str", "static", _MODE_DOC, _MODES),
        dst_type("int8"),
        round_mode("floor", "ceil", "trunc"),
        Attr("activate_dim", "int", -1, "The axis that holds the gate and the linear part."),
        Attr("swiglu_mode", "int", 0, "Under 1, the gate has the even places.", (0, 1, 2, 3)),
        Attr("clamp_limit", "float", 7.0, "For a swiglu_mode other than 0."),
        Attr("glu_alpha", "float", 1.702, "For the swiglu_mode 1 or 2."),
        Attr("glu_bias", "float", 1.0, "Likewise."),
    ),
    refusals=(
        Refusal("clamp_limit < 0 or NaN", lambda a: not a["clamp_limit"] >= 0, {"clamp_limit": -1}),
    ),
    prepare=drawing_groups(6, tokens, counts=True),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        "s = weight_scale * activation_scale\n"
        "d = (x + bias) * s for a bias in int32, else x * s + bias\n"
        "a = the gate of d, b = its linear part\n"
        "c = min(a, clamp_limit), k = min(max(b, -clamp_limit), clamp_limit)\n"
        "v = a * sigmoid(a) * b if swiglu_mode == 0\n"
        "v = c * sigmoid(glu_alpha * c) * (k + glu_bias) if swiglu_mode is 1 or 2\n"
        "v = min(a * sigmoid(a), clamp_limit) * k if swiglu_mode == 3\n"
        f"{_DYNAMIC}\n"
        "scale = max(abs(v * quant_scale)) / q, over each token\n"
        "y = saturate(v * quant_scale / scale) if quant_mode is 'dynamic'\n"
        "y = saturate(v / quant_scale + quant_offset) if quant_mode is 'static'"
    ),
    bound=f"{_BOUND} {_REACH}",
    constraints=(
        "x has rank 2 or more. In int32 it needs weight_scale, and otherwise it takes neither "
        "that, activation_scale nor bias.",
        "The static mode needs quant_scale, and only that mode takes quant_offset.",
        "With group_index, activate_dim is the last axis.",
    ),
    example=Example(([[8, -4, 2, 6]], [0.5] * 4, None, None, None, None, None), _PER_TOKEN),
)
def dequant_swiglu_quant(x: Any, *others: Any, **attrs: Any) -> Any:
    """Scale the result of an integer product, apply SwiGLU, and quantise for the next product.

    No elements in a token give it a dynamic scale of 0.
    """
    weight, activation, bias, scale, offset, counts = others
    count = 1 if counts is None else counts.size
    groups, is_past = counted_groups(counts, math.prod(x.shape[:-1]))

    def of_tokens(table: Any) -> Any:
        rows = table.reshape(count, table.size // count)
        return rows[0] if counts is None else rows[groups.reshape(x.shape[:-1])]

    values = x
    if bias is not None and not holds_floats(bias):
        values, bias = values.astype(np.int64) + of_tokens(bias).astype(np.int64), None
    if weight is not None:
        values = values.astype(np.float64) * of_tokens(weight)
    if activation is not None:
        values = values * activation.reshape(*x.shape[:-1], 1)
    values = _gated(values if bias is None else values + of_tokens(bias), attrs)
    if counts is not None:
        values = unspecified(values, is_past.reshape(*x.shape[:-1], 1))
    dtype, rounding = attrs["dst_type"], attrs["round_mode"]
    if attrs["quant_mode"] == "dynamic":
        return _by_token(values if scale is None else values * of_tokens(scale), dtype, rounding)
    values = values / of_tokens(scale)
    values = values if offset is None else values + of_tokens(offset)
    return saturated(values, dtype, rounding), anything(values.shape[:-1], x)


_GROUP_INPUTS = (
    Input("x", "The gate, and then the linear part, along the last axis.", domain=(-6, 6)),
    Input("weight", "A factor for each token, in any shape.", optional=True),
    _COUNTS,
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
    shape = _halved(x.shape)
    _check_size("weight", weight, math.prod(shape[:-1]))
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
        Form(f"... M N, None, None{rest}", width),
        Form(f"M N, M 1, G{rest}", f"{width} and 1 <= G <= 1024", name="experts"),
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
    bound=_REACH,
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
    Form("M N, None, G, G", "N % 256 == 0 and 1 <= G <= 1024", {}, "static", {"quant_mode": 2}),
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
        f"m = max(abs(v)) over each block, or each group\n{_DYNAMIC}\n"
        "y_scale = max(m, 1e-4) / q for float8, rounded up to a power of two if round_scale\n"
        "y_scale = the greatest power of two up to m, over that up to q, for float4\n"
        "y_scale = m / dst_type_max if quant_mode == 3\n"
        "y = saturate(v * scale) if quant_mode == 2, else saturate(v / y_scale)"
    ),
    bound=(
        f"{GIVEN_SCALE} {CODES} For float4, m may be rounded to bfloat16. A block with a NaN or an "
        f"infinity is unspecified, and so is the scale of an empty group. {_REACH}"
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

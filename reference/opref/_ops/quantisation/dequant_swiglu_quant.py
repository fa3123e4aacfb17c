"""CANN's SwiGLU between two integer products."""

import math
from typing import Any

import numpy as np

from opref._families.marks import unspecified
from opref._families.plain import plain
from opref._ops._gates import sigmoid
from opref._ops._math import holds_floats
from opref._ops.quantisation._activated import (
    BOUND,
    COUNTS,
    DYNAMIC,
    MODE_DOC,
    MODES,
    REACH,
    by_token,
    check_size,
    halved,
)
from opref._ops.quantisation._ascend import (
    BYTE_FLOATS,
    FLOAT4S,
    HALVES,
    ROWS,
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
from opref._ops.quantisation._calls import along_last_axis, arranged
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
)


def _dequant_shapes(x: Spec, *others: Spec | None, **attrs: Any) -> list[Shape]:
    weight, activation, bias, scale, offset, groups = others
    if len(x.shape) < 2:
        raise Refused("x must have rank 2 or more")
    shape, count = halved(x.shape, attrs["activate_dim"]), groups.size if groups else 1
    check_list("group_index", groups)
    if not weight if x.dtype == "int32" else weight or activation or bias:
        raise Refused("x in int32 needs weight_scale, and no other takes a scale or a bias")
    if groups and attrs["activate_dim"] % len(shape) != len(shape) - 1:
        raise Refused("group_index needs the attribute activate_dim to be the last axis")
    if not scale if attrs["quant_mode"] == "static" else offset:
        raise Refused("the static mode needs quant_scale, and only that takes quant_offset")
    check_size("weight_scale", weight, count * x.shape[-1])
    check_size("activation_scale", activation, math.prod(x.shape[:-1]))
    check_size("bias", bias, count * x.shape[-1])
    check_size("quant_scale", scale, count * shape[-1], count)
    check_size("quant_offset", offset, scale.size if scale else 0)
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
    COUNTS,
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
        Attr("quant_mode", "str", "static", MODE_DOC, MODES),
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
        f"{DYNAMIC}\n"
        "scale = max(abs(v * quant_scale)) / q, over each token\n"
        "y = saturate(v * quant_scale / scale) if quant_mode is 'dynamic'\n"
        "y = saturate(v / quant_scale + quant_offset) if quant_mode is 'static'"
    ),
    bound=f"{BOUND} {REACH}",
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
        return by_token(values if scale is None else values * of_tokens(scale), dtype, rounding)
    values = values / of_tokens(scale)
    values = values if offset is None else values + of_tokens(offset)
    return saturated(values, dtype, rounding), anything(values.shape[:-1], x)

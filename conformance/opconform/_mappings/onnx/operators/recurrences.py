"""Operators that carry a state from token to token."""

import math
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import DISCARDED, Arguments, Operand
from opconform._mappings.onnx.operators.attention import split_heads
from opconform._mappings.onnx.record import OnnxOperator

# By whether there are a decay and a beta.
_RULES = {
    (False, False): "linear",
    (True, False): "gated",
    (False, True): "delta",
    (True, True): "gated_delta",
}


def _conv_call(
    x: Operand, w: Operand, *rest: Any, out: list[Any], activation: str, dilation: int
) -> Arguments:
    need(w.ndim == 3 and w.shape[1] == 1, "is depthwise")
    activation = "silu" if activation == "swish" else activation
    return Arguments([x, w[:, 0], *rest], out, activation=activation, dilation=dilation)


def _conv_node(x: Operand, w: Operand, *rest: Any, out: list[Any], **attrs: Any) -> Arguments:
    return Arguments([x, w[:, None], *rest], [out[0], out[1] or DISCARDED], **attrs)


def _linear_call(
    q: Operand,
    k: Operand,
    v: Operand,
    state: Operand | None,
    g: Operand | None,
    beta: Operand | None,
    *,
    out: list[Any],
    q_num_heads: int,
    kv_num_heads: int,
    update_rule: str,
    scale: float,
    v_num_heads: int = 0,
) -> Arguments:
    need(update_rule == _RULES[bool(g), bool(beta)], "lacks an input of its rule, or has another")
    heads = v_num_heads or kv_num_heads
    q, k, v = split_heads(q, q_num_heads), split_heads(k, kv_num_heads), split_heads(v, heads)
    return Arguments(
        [q, k, v, g and split_heads(g, heads), beta, state],
        [split_heads(out[0], max(heads, q_num_heads)), *out[1:]],
        scale=scale or None,
    )


def _packed(x: Operand) -> Operand:
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def _linear_node(
    q: Operand,
    k: Operand,
    v: Operand,
    g: Operand | None,
    beta: Operand | None,
    state: Operand | None,
    *,
    out: list[Any],
    scale: float | None,
) -> Arguments:
    need(scale != 0, "reads a scale of 0 as the default")
    need(v.shape[2] and v.shape[3], "needs heads and values")
    if g is not None:
        g = _packed(g.broadcast_to((*v.shape[:3], *(g.shape[-1:] or (1,)))))
    if beta is not None:
        beta = beta.broadcast_to((*v.shape[:2], *(beta.shape[-1:] or (1,))))
    return Arguments(
        [_packed(q), _packed(k), _packed(v), state, g, beta],
        [_packed(out[0]), out[1] or DISCARDED, *out[2:]],
        q_num_heads=q.shape[2],
        kv_num_heads=k.shape[2],
        v_num_heads=None if v.shape[2] == k.shape[2] else v.shape[2],
        update_rule=_RULES[bool(g), bool(beta)],
        scale=scale,
    )


# ONNX Runtime expands the standard operators into others, and has kernels in its own domain.
OPERATORS = [
    OnnxOperator("CausalConvWithState", "causal_conv1d", to_call=_conv_call, to_node=_conv_node),
    OnnxOperator(
        "com.microsoft.CausalConvWithState", "causal_conv1d", to_call=_conv_call, to_node=_conv_node
    ),
    OnnxOperator(
        "LinearAttention",
        "linear_attention",
        irrelevant=["chunk_size"],
        to_call=_linear_call,
        to_node=_linear_node,
        runs=False,
    ),
    OnnxOperator(
        "com.microsoft.LinearAttention",
        "linear_attention",
        outputs=["o", "new_state"],
        irrelevant=["chunk_size"],
        to_call=_linear_call,
        to_node=_linear_node,
    ),
]

"""Attention, its cache and its positions."""

import math
from typing import Any

import numpy as np

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand, constant
from opconform._mappings.onnx.record import OnnxOperator

_STAGES = ("scaled", "capped", "masked", "softmax")


def split_heads(x: Operand, heads: int | None) -> Operand:
    """[B, L, H * D] as [B, L, H, D]."""
    need(x.ndim == 3 and heads and x.shape[2] % heads == 0, "needs a number of heads that fits")
    assert heads
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads)


def _heads_first(x: Operand, heads: int | None) -> Operand:
    return x if x.ndim == 4 else split_heads(x, heads).transpose(0, 2, 1, 3)


def _attention_call(
    q: Operand,
    k: Operand,
    v: Operand,
    mask: Operand | None,
    past_k: Operand | None,
    past_v: Operand | None,
    lengths: Operand | None,
    *,
    out: list[Any],
    **attrs: Any,
) -> Arguments:
    own, shared = attrs["q_num_heads"], attrs["kv_num_heads"]
    q, k, v = _heads_first(q, own), _heads_first(k, shared), _heads_first(v, shared)
    precision = attrs["softmax_precision"]
    need(precision in (None, "float32", "float64", q.dtype), f"takes its softmax in {precision}")
    past = (
        earlier or constant(np.zeros((*x.shape[:2], 0, x.shape[3])), x.dtype)
        for x, earlier in ((k, past_k), (v, past_v))
    )
    return Arguments(
        [q, k, v, *past, mask, lengths],
        [_heads_first(out[0], own), *out[1:]],
        scale=attrs["scale"],
        is_causal=bool(attrs["is_causal"]),
        left=attrs["left_window_size"],
        right=attrs["right_window_size"],
        softcap=attrs["softcap"],
        stage=_STAGES[attrs["qk_matmul_output_mode"]],
    )


def _plain_call(*inputs: Any, out: list[Any], **attrs: Any) -> Arguments:
    need(not any([*inputs[4:], *out[1:]]), "has a cache, or shows its scores")
    call = _attention_call(*inputs, out=out, **attrs)
    q, k, v, _, _, mask, _ = call.inputs
    need(mask is None or mask.shape[-1:] == k.shape[2:3], "pads a short mask")
    kept = {name: call.attrs[name] for name in ("scale", "left", "right", "softcap")}
    causal = "top-left" if attrs["is_causal"] else "none"
    return Arguments([q, k, v, mask], call.outputs[:1], causal=causal, **kept)


def _node(inputs: list[Any], out: list[Any], left: int, right: int, **attrs: Any) -> Arguments:
    need(attrs["scale"] is None or attrs["scale"] > 0, "takes the root of its scale")
    return Arguments(inputs, out, left_window_size=left, right_window_size=right, **attrs)


def _plain_node(
    q: Operand,
    k: Operand,
    v: Operand,
    mask: Operand | None,
    sinks: Operand | None,
    *,
    out: list[Any],
    causal: str,
    **attrs: Any,
) -> Arguments:
    need(sinks is None, "has no sinks")
    batch, _, queries, _ = q.shape
    if mask is not None:  # a last axis of 1 would be padded
        mask = mask.broadcast_to((*mask.shape[:-2], queries, k.shape[2]))
    lengths = constant([k.shape[2]] * batch) if causal == "bottom-right" else None
    return _node([q, k, v, mask, None, None, lengths], out[:1], is_causal=causal != "none", **attrs)


def _past_node(
    q: Operand,
    k: Operand,
    v: Operand,
    past_k: Operand,
    past_v: Operand,
    mask: Operand | None,
    lengths: Operand | None,
    *,
    out: list[Any],
    stage: str,
    **attrs: Any,
) -> Arguments:
    need(lengths is None or not past_k.shape[2], "takes either a past or lengths")
    need(lengths is None or not any(out[1:3]), "gives no present beside lengths")
    need(not past_k.shape[2] or all(out[1:3]), "gives the present wherever it takes a past")
    if mask is not None and not mask.ndim:  # it has no last axis to pad
        mask = mask.broadcast_to((q.shape[2], past_k.shape[2] + k.shape[2]))
    past = [past_k, past_v] if past_k.shape[2] else [None, None]
    mode = _STAGES.index(stage)
    return _node([q, k, v, mask, *past, lengths], out, qk_matmul_output_mode=mode, **attrs)


def _rope_call(
    x: Operand,
    cos: Operand,
    sin: Operand,
    positions: Operand | None,
    *,
    out: list[Any],
    interleaved: int,
    num_heads: int | None,
    rotary_embedding_dim: int,
) -> Arguments:
    if positions is None:  # the tables have a row for each token
        positions = constant(np.arange(math.prod(cos.shape[:-1])).reshape(cos.shape[:-1]))
        cos, sin = (table.reshape(positions.size, table.shape[-1]) for table in (cos, sin))
    if x.ndim == 3:
        tokens = x.shape[:2]
        x, y = (split_heads(each, num_heads) for each in (x, out[0]))
        x, y = (each.reshape(math.prod(tokens), *each.shape[2:]) for each in (x, y))
    elif x.shape[0] == 1:
        tokens = (1, x.shape[2])
        x, y = (each[0].transpose(1, 0, 2) for each in (x, out[0]))
    else:  # no view has these tokens on one axis, so each head counts as a token
        tokens, positions = x.shape[:3], positions[:, None]
        x, y = (each.reshape(math.prod(tokens), 1, each.shape[3]) for each in (x, out[0]))
    return Arguments(
        [x, cos, sin, positions.broadcast_to(tokens).reshape(math.prod(tokens))],
        [y],
        R=rotary_embedding_dim or x.shape[2],
        style="interleaved" if interleaved else "half",
    )


def _rope_node(
    x: Operand,
    cos: Operand,
    sin: Operand,
    positions: Operand,
    *,
    out: list[Any],
    R: int,
    style: str,
) -> Arguments:
    tokens, heads, width = x.shape
    need(x.size and cos.shape[1] and width % 2 == 0, "needs heads of an even width, and a pair")
    x, y = (each.reshape(1, tokens, heads * width) for each in (x, out[0]))
    return Arguments(
        [x, cos, sin, positions.astype("int64")[None]],
        [y],
        interleaved=style == "interleaved",
        num_heads=heads,
        rotary_embedding_dim=R or 2 * cos.shape[1],
    )


def _scatter_call(
    cache: Operand, update: Operand, starts: Operand | None, *, out: list[Any], axis: int, mode: str
) -> Arguments:
    need(0 < abs(axis) < cache.ndim, "has its batch on the first axis")

    def folded(x: Operand) -> Operand:
        before, after = x.shape[1:axis], x.shape[axis:][1:]
        return x.reshape(x.shape[0], math.prod(before), x.shape[axis], math.prod(after))

    inputs = [folded(cache), folded(update), starts]
    return Arguments(inputs, [folded(out[0])], circular=mode == "circular")


def _scatter_node(*inputs: Any, out: list[Any], circular: bool) -> Arguments:
    return Arguments(inputs, out, mode="circular" if circular else "linear")


OPERATORS = [
    OnnxOperator("Attention", "attention", outputs=["o"], to_call=_plain_call, to_node=_plain_node),
    OnnxOperator("Attention", "attention_with_past", to_call=_attention_call, to_node=_past_node),
    OnnxOperator("RotaryEmbedding", "rope", to_call=_rope_call, to_node=_rope_node),
    OnnxOperator("TensorScatter", "tensor_scatter", to_call=_scatter_call, to_node=_scatter_node),
]

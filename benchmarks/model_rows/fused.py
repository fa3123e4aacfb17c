"""The memory-bound layers of a language model, beside eager compositions as models write them."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from model_rows import Goal, ModelRow, normal

FUSED = Goal("RoPE, gated activations and quantisation", 3, share_of_copy=0.7)
FP8 = "float8_e4m3fn"
_LARGEST = {"int8": 127, FP8: 448}


def _rope(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, *, style: str) -> Tensor:
    cos, sin = cos[positions, None], sin[positions, None]
    a, b = x.chunk(2, -1) if style == "half" else (x[..., ::2], x[..., 1::2])
    turned = a * cos - b * sin, b * cos + a * sin
    return torch.cat(turned, -1) if style == "half" else torch.stack(turned, -1).flatten(-2)


def _swiglu(a: Tensor, b: Tensor) -> Tensor:
    return functional.silu(a) * b


def _geglu(x: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return functional.gelu(a, approximate="tanh") * b


def _gpt_oss(x: Tensor) -> Tensor:
    a, b = x[..., ::2].clamp(max=7), x[..., 1::2].clamp(-7, 7)
    return a * torch.sigmoid(1.702 * a) * (b + 1)


def _quantize(x: Tensor, scale: Tensor, *, codes: str) -> Tensor:
    quotient, most = x.float() / scale, _LARGEST[codes]
    if codes == "int8":
        return quotient.round_().clamp_(-most - 1, most).to(torch.int8)
    return quotient.clamp_(-most, most).to(torch.float8_e4m3fn)


def _dynamic_quant(x: Tensor, *, codes: str, block: int = 0) -> tuple[Tensor, Tensor]:
    blocks = x.unflatten(-1, (-1, block)) if block else x
    scale = blocks.abs().amax(-1, keepdim=True).float() / _LARGEST[codes]
    return _quantize(blocks, scale, codes=codes).view(x.shape), scale.squeeze(-1)


def _add_rms_norm_quant(
    x: Tensor, residual: Tensor, gamma: Tensor, *, codes: str
) -> tuple[Tensor, ...]:
    total = x.float() + residual
    normalised = functional.rms_norm(total, gamma.shape, gamma.float(), 1e-6)
    return *_dynamic_quant(normalised, codes=codes), total.to(x.dtype)


def _rope_row(label: str, shape: tuple[int, int, int], style: str, dtype: str) -> ModelRow:
    def inputs() -> list[Tensor]:
        angles = normal(shape[0], shape[2] // 2, dtype=dtype)  # only the rows that are read
        return [normal(*shape, dtype=dtype), angles.cos(), angles.sin(), torch.arange(shape[0])]

    peer = partial(_rope, style=style)
    return ModelRow("rope", label, inputs, peer, FUSED, {"style": style}, dtype)


def _rows(dtype: str) -> list[ModelRow]:
    def row(
        op: str, label: str, shapes: list[tuple[int, ...]], peer: Any, **attrs: Any
    ) -> ModelRow:
        def inputs() -> list[Tensor]:
            return [normal(*shape, dtype=dtype) for shape in shapes]

        return ModelRow(op, label, inputs, peer, FUSED, attrs, dtype)

    tokens, llama = (512, 4096), "Llama 3 8B, 512 tokens"
    gpt_oss = {"interleaved": True, "alpha": 1.702, "limit": 7.0, "bias": 1.0}
    rows = [
        _rope_row(llama, (512, 32, 128), "half", dtype),
        _rope_row("DeepSeek-V3, 128 tokens", (128, 128, 64), "interleaved", dtype),
        row("gated_activation", llama, [(512, 28672)], lambda x: _swiglu(*x.chunk(2, -1))),
        row("gated_activation", "Gemma 2 2B, 128 tokens", [(128, 18432)], _geglu,
            activation="gelu_tanh"),
        row("gated_activation", "gpt-oss, 512 tokens", [(512, 5760)], _gpt_oss, **gpt_oss),
        row("gated_product", "Llama 3 8B, 128 tokens", [(128, 14336)] * 2, _swiglu),
        row("dynamic_quant", f"DeepSeek-V3, 256 tokens, groups of 128, to {FP8}", [(256, 7168)],
            partial(_dynamic_quant, codes=FP8, block=128), dst_type=FP8, block_shape=(1, 128)),
    ]  # fmt: skip
    for codes in _LARGEST:
        label = f"{llama}, to {codes}"
        rows += [
            ModelRow("quantize", label, lambda: [normal(*tokens, dtype=dtype), torch.tensor(0.03)],
                     partial(_quantize, codes=codes), FUSED, {"dtype": codes}, dtype),
            row("dynamic_quant", label, [tokens], partial(_dynamic_quant, codes=codes),
                dst_type=codes),
            row("add_rms_norm_quant", label, [tokens, tokens, tokens[1:]],
                partial(_add_rms_norm_quant, codes=codes), dst_type=codes),
        ]  # fmt: skip
    return rows


def _dequantize_row(codes: str, dtype: str) -> ModelRow:
    def inputs() -> list[Tensor]:
        return [_quantize(normal(1024, 4096), torch.tensor(0.03), codes=codes), torch.rand(1024, 1)]

    def peer(x: Tensor, scale: Tensor) -> Tensor:
        return x.float().mul_(scale).to(getattr(torch, dtype))

    label = f"Llama 3 8B key weights, to {dtype}"
    return ModelRow("dequantize", label, inputs, peer, None, {"dtype": dtype}, codes)


ROWS = [
    *_rows("bfloat16"),
    *_rows("float32"),
    _dequantize_row(FP8, "bfloat16"),
    _dequantize_row("int8", "float32"),
]

"""Gated activations, and the norm that quantises, in float32."""

import numpy as np
from scipy import special

from model_defects.kernels.quantisation import F32, fitted, making, microscaled, to_codes
from model_defects.planted import Defect, Planted


def activated(way, a, name, alpha):
    if name == "relu":
        return np.maximum(a, 0)
    if name == "gelu":
        return a * 0.5 * (1 + special.erf(a * 0.5**0.5))
    if name == "gelu_tanh":
        inner = (2 / np.pi) ** 0.5 * (a + 0.044715 * a * a * a)
        return 0.5 * a * (1 + np.tanh(inner))
    if way == "rounded-gate":
        return a / (1 + np.exp(-alpha * a))
    return a * special.expit(alpha * a)


def gated_activation(way, x, *, out, activation, alpha, activate_left, interleaved, limit, bias):
    width, wide = out.shape[-1], np.promote_types(x.dtype, F32)
    first, second = (slice(0, None, 2), slice(1, None, 2))
    if not interleaved:
        # A load of eight halves ignores the low bits of its address.
        is_misaligned = way == "second-half-misaligned" and x.dtype == np.float16 and width % 8 == 4
        start = width - 4 * is_misaligned
        first, second = slice(width), slice(start, start + width)
    a, b = (x[..., part].astype(wide) for part in (first, second)[:: 1 if activate_left else -1])
    gate = activated(way, np.minimum(a, limit), activation, alpha)
    if way == "rounded-gate":
        gate = gate.astype(x.dtype).astype(wide)
    y = (gate * (np.clip(b, -limit, limit) + bias)).astype(x.dtype)
    # A tuned path takes widths in steps of 256, but its loop takes 512 at a time.
    is_tuned = way == "tail-of-768-unwritten" and width > 512 and width % 256 == 0
    written = width // 512 * 512 if is_tuned else width
    out[..., :written] = y[..., :written]


def normalised(way, r, weight, beta, epsilon):
    width = max(r.shape[-1], 1)
    if way == "inverse":  # in 32 lanes, and with the weight first
        lanes = [np.square(r[..., lane::32]).sum(-1, keepdims=True) for lane in range(32)]
        values = r * weight * (1 / np.sqrt(sum(lanes) * F32(1 / width) + F32(epsilon)))
    else:
        values = r / np.sqrt(np.square(r).sum(-1, keepdims=True) / width + F32(epsilon)) * weight
    return values if beta is None else values + beta.astype(F32)


def add_rms_norm_static_quant(way, x, residual, gamma, *more, epsilon, div_mode, dst_type):
    r = x.astype(F32) + residual.astype(F32)
    values = normalised(way, r, gamma.astype(F32), more[-1], epsilon)

    def codes(scale, zero):
        scaled = values * (1 / scale if div_mode else scale)
        return to_codes(scaled if zero is None else scaled + zero.astype(F32), dst_type)

    second = None if more[1] is None else codes(more[1], more[3])
    return codes(more[0], more[2]), second, r.astype(x.dtype)


def add_rms_norm_quant(way, x, residual, gamma, beta, *, epsilon, dst_type, block_size, **attrs):
    r = x.astype(F32) + residual.astype(F32)
    values = normalised(way, r, gamma.astype(F32) + F32(attrs["gamma_offset"]), beta, epsilon)
    block = (*[1] * (x.ndim - 1), block_size)
    if attrs["scale_type"] == "float32":
        codes, scale = fitted(way, values, block, dst_type, attrs["min_scale"])
    else:
        codes, scale = microscaled("bits", values, block, dst_type, attrs["scale_rule"])
    if way == "residual-truncated" and x.dtype.name == "bfloat16":
        r = (np.ascontiguousarray(r).view(np.uint32) & 0xFFFF0000).view(F32)
    return codes, scale if block_size else scale[..., 0], r.astype(x.dtype)


PLANTED = [
    Planted(
        "gated_activation",
        making(gated_activation),
        ("fused", "rounded-gate"),
        (
            Defect(
                "second-half-misaligned",
                "https://github.com/flashinfer-ai/flashinfer/pull/5013",
                "In float16, a second half that starts inside a vector is read from before it.",
                "probe/gated_activation/size/float16/8",
            ),
            Defect(
                "tail-of-768-unwritten",
                "https://github.com/vllm-project/vllm-xpu-kernels/issues/454",
                "At a width of 768 the last 256 outputs stay unwritten, though 512 and 1,024 pass.",
                "probe/gated_activation/model/float16/lead1=4,D=768",
            ),
        ),
    ),
    Planted(
        "add_rms_norm_quant",
        making(add_rms_norm_quant),
        ("division", "inverse"),
        (
            Defect(
                "residual-truncated",
                "https://github.com/ROCm/aiter/issues/5151",
                "The new residual is cut off to bfloat16, and not rounded.",
                "add_rms_norm_quant_deepseek_v3",
            ),
        ),
    ),
    Planted("add_rms_norm_static_quant", making(add_rms_norm_static_quant), ("inverse",)),
]

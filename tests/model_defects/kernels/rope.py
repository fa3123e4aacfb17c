"""Rotary embeddings, from tables and from angles that the kernel works out."""

import ml_dtypes
import numpy as np

from model_defects.planted import Defect, Planted

F32 = np.float32


def _turned(x, cos, sin, style, way, apart=None):
    """By the two products of each pair, or with a swapped copy of x and tables of full width."""
    if x.dtype == np.float64:
        raise NotImplementedError("it computes in float32")
    count, y = cos.shape[-1], x.copy()
    first = np.arange(count) * (2 if style == "interleaved" else 1)
    second = first + (1 if style == "interleaved" else apart or count)
    a, b = x[..., first].astype(F32), x[..., second].astype(F32)
    if way == "swapped-copy":
        both = np.concatenate([a, b], -1) * np.tile(cos, 2)
        y[..., np.r_[first, second]] = np.concatenate([-b, a], -1) * np.tile(sin, 2) + both
    else:
        y[..., first], y[..., second] = a * cos - b * sin, a * sin + b * cos
    return y


def rope(way):
    def kernel(x, cos, sin, positions, R, style, inverse):
        cos, sin = (table[positions, None].astype(F32) for table in (cos, sin))
        y = _turned(x, cos, -sin if inverse else sin, style, way)
        if way == "whole-vectors":  # its stores are four columns wide
            width = 2 * cos.shape[-1]
            y[..., width : width + -width % 4] = 0
        return y

    return kernel


def _fast(wave, angles):
    """As a GPU's instruction does it, from the float32 fraction of a turn."""
    turns = angles * F32(1 / (2 * np.pi))
    return wave((turns - np.rint(turns)) * F32(2 * np.pi))


def rope_qk(way):
    def kernel(q, k, positions, base, R, style):
        count = (R or q.shape[-1]) // 2
        span = q.shape[-1] // 2 if way == "width-of-the-head" else count
        narrow = way == "bfloat16-positions" and q.dtype == ml_dtypes.bfloat16
        at = positions.astype(q.dtype if narrow else F32).astype(F32)[:, None, None]
        if way == "repeated-product":
            factors = np.full((len(at), 1, count), F32(base) ** F32(-1 / max(span, 1)), F32)
            factors[..., :1] = at
            angles = np.cumprod(factors, -1)
        else:
            angles = at / F32(base) ** (np.arange(count, dtype=F32) / F32(span))
        cos, sin = (_fast(f, angles) if way == "fast-sine" else f(angles) for f in (np.cos, np.sin))
        if way == "stride-of-the-query" and k.size:  # it stays within the tensor
            rows = np.arange(len(k))[:, None] * q.shape[1] + np.arange(k.shape[1])
            k = k.reshape(-1, k.shape[-1]).take(rows, 0, mode="wrap")
        return tuple(_turned(x, cos, sin, style, way, span) for x in (q, k))

    return kernel


_GITHUB = "https://github.com"
PLANTED = [
    Planted(
        "rope",
        rope,
        ("pairs", "swapped-copy"),
        (
            Defect(
                "whole-vectors",
                f"{_GITHUB}/sgl-project/sglang/issues/35096",
                "The last vector overwrites columns beyond the rotary width.",
                "probe/rope/dimension/float32-int64/partial,T=1,H=1,W=1,C=1,P=1",
            ),
        ),
    ),
    Planted(
        "rope_qk",
        rope_qk,
        ("powers", "repeated-product"),
        (
            Defect(
                "width-of-the-head",
                f"{_GITHUB}/pie-project/pie/pull/603",
                "A partial rotation takes its pairs and frequencies from the width of the head.",
                "probe/rope_qk/attribute/float32-int64/R=6",
            ),
            Defect(
                "stride-of-the-query",
                f"{_GITHUB}/hpcaitech/ColossalAI/pull/6444",
                "The keys are read with the queries' stride.",
                "probe/rope_qk/dtype/float32-int64/ordinary",
            ),
            Defect(
                "bfloat16-positions",
                f"{_GITHUB}/huggingface/candle/pull/3520",
                "Beside bfloat16 tensors, the positions are rounded to bfloat16.",
                "probe/rope_qk/dtype/bfloat16-int64/ordinary",
            ),
            Defect(
                "fast-sine",
                f"{_GITHUB}/kekzl/imp/issues/1316",
                "The fast sine drifts as the angle grows.",
                "probe/rope_qk/dtype/float32-int64/ordinary",
            ),
        ),
    ),
]

"""Three fused operators as plain references, and tiled kernels in which a defect can be planted."""

import ml_dtypes
import numpy as np

import opconform

F32 = np.float32


@opconform.reference(shapes="T H 2*R, T R, T R")
def rope(x, cos, sin):
    a, b = np.split(x, 2, axis=-1)
    c, s = cos[:, None], sin[:, None]
    return np.concatenate([a * c - b * s, b * c + a * s], axis=-1)


@opconform.reference(shapes="T H D, T J D, T", where="D >= 8", inputs={"positions": "int32"})
def partial_rope(q, k, positions, theta=10_000.0):
    angles = positions[:, None, None] * theta ** (-np.arange(0, 6, 2) / 6)
    c, s = np.cos(angles), np.sin(angles)

    def rotated(x):
        a, b, rest = np.split(x, [3, 6], axis=-1)
        return np.concatenate([a * c - b * s, b * c + a * s, rest], axis=-1)

    return rotated(q), rotated(k)


@opconform.reference(shapes="T N, T N, N", outputs=("int8", "float32", None))
def norm_quant(x, residual, weight, eps=1e-6):
    h = x + residual
    y = h / np.sqrt(np.mean(h * h, -1, keepdims=True) + eps) * weight
    scale = np.abs(y).max(-1, keepdims=True) / 127
    codes = np.rint(y / np.where(scale == 0, 1, scale))
    return np.clip(codes, -127, 127), scale[:, 0], h


@opconform.reference(shapes="B H*G Q D, B H K D, B H K D", where="Q <= K and D % 8 == 0")
def attention(q, k, v):
    k, v = (np.repeat(x, q.shape[1] // k.shape[1], axis=1) for x in (k, v))
    s = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    s = np.where(np.tri(*s.shape[-2:], k.shape[2] - q.shape[2], dtype=bool), s, -np.inf)
    p = np.exp(s - s.max(-1, keepdims=True))
    return opconform.may_round(p / p.sum(-1, keepdims=True)) @ v


@opconform.reference(shapes="H Q D, H K D, H K D, Q K", where="Q <= K")
def masked_attention(q, k, v, mask, window=10, softcap=3.0):
    s = softcap * np.tanh(q @ k.swapaxes(-1, -2) / softcap)
    behind = np.arange(q.shape[1])[:, None] + k.shape[1] - q.shape[1] - np.arange(k.shape[1])
    seen = mask & (behind >= 0) & (behind < window)
    p = np.where(seen, np.exp(s - softcap), 0)
    total = p.sum(-1, keepdims=True)
    return opconform.may_round(p / np.where(total == 0, 1, total)) @ v


def rope_kernel(fault=None):
    def kernel(x, cos, sin):
        half = cos.shape[-1]
        work = x.dtype if fault == "16-bit-products" else F32
        c, s = (np.tile(t.astype(work), 2)[:, None] for t in (cos, sin))
        wide = x.astype(work)
        turned = np.concatenate([-wide[..., half:], wide[..., :half]], -1)
        if fault == "interleaved":
            turned = np.stack([-wide[..., 1::2], wide[..., ::2]], -1).reshape(x.shape)
        if fault == "misaligned-half" and x.dtype == np.float16 and half % 8 == 4:
            turned[..., :half] = -wide[..., half - 4 : -4]
        y = (wide * c + turned * s).astype(x.dtype)
        if fault == "tail" and half % 64 and half > 64:
            y[..., -1] = x[..., -1]
        return y

    return kernel


def partial_rope_kernel(fault=None):
    def kernel(q, k, positions, theta=10_000.0):
        at = positions.astype(ml_dtypes.bfloat16 if fault == "bfloat16-positions" else F32)
        width = q.shape[-1] if fault == "frequencies-of-the-head" else 6
        steps = np.exp2(np.arange(3, dtype=F32) * F32(-2 / width) * np.log2(F32(theta)))
        angles = at.astype(F32)[:, None, None] * steps
        c, s = np.cos(angles), np.sin(angles)

        def rotated(x, heads):
            y, wide = x.copy(), x[:, :heads].astype(F32)
            y[:, :heads, :3] = wide[..., :3] * c - wide[..., 3:6] * s
            y[:, :heads, 3:6] = wide[..., :3] * s + wide[..., 3:6] * c
            if fault == "writes-past-the-rotary-width":
                y[..., 6:8] = 0
            return y

        return rotated(q, None), rotated(k, q.shape[1] if fault == "heads-of-the-query" else None)

    return kernel


def norm_quant_kernel(fault=None, tile=512):
    def kernel(x, residual, weight, eps=1e-6):
        h, width = x.astype(F32) + residual.astype(F32), x.shape[1]
        squares = np.zeros((len(x), 1), x.dtype if fault == "16-bit-sum" else F32)
        for start in range(0, width, tile):
            squares += np.square(h[:, start : start + tile]).sum(1, keepdims=True)
        mean = squares.astype(F32) * F32(1 / width)
        root = np.sqrt(mean) + F32(eps) if fault == "eps-outside" else np.sqrt(mean + F32(eps))
        y = (h * weight.astype(F32)) * (1 / root)
        peak = np.abs(y).max(1, keepdims=True)
        scaled = y * np.where(peak == 0, 0, 127 / peak)
        if fault == "zero-scale":
            peak = peak * peak / peak
        codes = np.trunc(scaled) if fault == "truncated-codes" else np.rint(scaled)
        codes = np.clip(codes, -127, 127).astype(np.int8)
        if fault == "unwritten" and width == 768:
            codes[:, tile:] = 0
        if fault == "truncated-residual" and x.dtype == ml_dtypes.bfloat16:
            h = (h.view(np.uint32) & 0xFFFF0000).view(F32)
        return codes, peak[:, 0] * F32(1 / 127), h.astype(x.dtype)

    return kernel


def _online_softmax(scores_of, q, v, fault, tile):
    """As flash attention does it: a running maximum, powers of two, and P in the tensors' dtype."""
    top = np.full((*q.shape[:-1], 1), -np.inf, F32)
    total = np.zeros_like(top)
    out = np.zeros(q.shape, q.dtype if fault == "16-bit-accumulator" else F32)
    for start in range(0, v.shape[-2], tile):
        s = scores_of(slice(start, start + tile)) * F32(np.log2(np.e))
        higher = np.maximum(top, s.max(-1, keepdims=True))
        base = higher if fault == "hidden-first-tile" else np.where(higher == -np.inf, 0, higher)
        p, shrink, top = np.exp2(s - base), np.exp2(top - base), higher
        if fault == "stale-accumulator":
            shrink = np.ones_like(shrink)
        total = total * shrink + p.sum(-1, keepdims=True)
        kept = p.astype(ml_dtypes.bfloat16 if fault == "bfloat16-weights" else q.dtype).astype(F32)
        out = (out * shrink + kept @ v[..., start : start + tile, :].astype(F32)).astype(out.dtype)
    if fault == "nan-query":
        return np.where(total > 0, out / total, 0).astype(q.dtype)
    return (out / (total if fault == "empty-row" else np.where(total == 0, 1, total))).astype(
        q.dtype
    )


def _behind(q, k, keys, fault):
    offset = 0 if fault == "top-left" else k.shape[-2] - q.shape[-2]
    return np.arange(q.shape[-2])[:, None] + offset - np.arange(k.shape[-2])[keys]


def attention_kernel(fault=None, tile=64):
    def kernel(q, k, v):
        heads = np.arange(q.shape[1])
        if heads.size:
            shared = k.shape[1]
            heads = heads % shared if fault == "tiled-heads" else heads // (heads.size // shared)
        scaled = q.astype(F32) * F32(q.shape[-1] ** -0.5 if q.shape[-1] else 1)

        def scores_of(keys):
            s = scaled @ k[:, heads, keys].astype(F32).swapaxes(-1, -2)
            return np.where(_behind(q, k, keys, fault) >= 0, s, F32(-np.inf))

        return _online_softmax(scores_of, q, v[:, heads], fault, max(tile, k.shape[2] // 64))

    return kernel


def masked_attention_kernel(fault=None, tile=64):
    def kernel(q, k, v, mask, window=10, softcap=3.0):
        def scores_of(keys):
            s = q.astype(F32) @ k[:, keys].astype(F32).swapaxes(-1, -2)
            behind = _behind(q, k, keys, fault)
            seen = mask[:, keys] & (behind >= 0) & (behind < window + (fault == "wide-window"))
            if fault == "cap-after-mask":
                return softcap * np.tanh(np.where(seen, s, F32(-np.inf)) / softcap)
            return np.where(seen, softcap * np.tanh(s * F32(1 / softcap)), F32(-np.inf))

        return _online_softmax(scores_of, q, v, fault, max(tile, k.shape[1] // 64))

    return kernel


# Each reference, its kernel's maker, and the defects that can be planted in it.
KERNELS = {
    rope: (rope_kernel, ("interleaved", "misaligned-half", "tail", "16-bit-products")),
    partial_rope: (
        partial_rope_kernel,
        (
            *("frequencies-of-the-head", "writes-past-the-rotary-width"),
            *("heads-of-the-query", "bfloat16-positions"),
        ),
    ),
    norm_quant: (
        norm_quant_kernel,
        (
            *("unwritten", "truncated-residual", "zero-scale"),
            *("16-bit-sum", "eps-outside", "truncated-codes"),
        ),
    ),
    attention: (
        attention_kernel,
        (
            *("nan-query", "tiled-heads", "top-left"),
            *("16-bit-accumulator", "stale-accumulator", "bfloat16-weights"),
        ),
    ),
    masked_attention: (
        masked_attention_kernel,
        ("empty-row", "hidden-first-tile", "cap-after-mask", "wide-window"),
    ),
}

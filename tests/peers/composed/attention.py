"""Attention in its forms, its caches, and rotary embeddings."""

import math

import torch

F = torch.nn.functional


def attention(q, k, v, mask, sinks, *, scale, causal, left, right, softcap):
    """A sink is one more key, whose value is zero."""
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    s = torch.einsum("bhid,bhjd->bhij", q, k)
    s = s / math.sqrt(q.shape[-1]) if scale is None else s * scale
    if softcap:
        s = torch.tanh(s / softcap) * softcap
    band = torch.ones(s.shape[-2:], dtype=torch.bool)
    diagonal = k.shape[2] - q.shape[2] if causal == "bottom-right" else 0
    band = band if causal == "none" else band.tril(diagonal)
    band = band if right < 0 else band.tril(diagonal + right)
    band = band if left < 0 else band.triu(diagonal - left)
    if mask is not None:
        band, s = (band & mask, s) if mask.dtype == torch.bool else (band, s + mask)
    s = s.masked_fill(~band, -math.inf)
    if sinks is not None:
        s = torch.cat([s, sinks[:, None, None].expand(*s.shape[:-1], 1)], -1)
        v = F.pad(v, (0, 0, 0, 1))
    return torch.ops.aten._safe_softmax(s, -1) @ v, s.logsumexp(-1)


def turned(x, turns, style):
    """Pairs as complex numbers, times `turns`."""
    count = turns.shape[-1]
    pairs, rest = x[..., : 2 * count], x[..., 2 * count :]
    shape, axis = ((count, 2), -1) if style == "interleaved" else ((2, count), -2)
    z = torch.complex(*pairs.unflatten(-1, shape).unbind(axis)) * turns
    return torch.cat([torch.stack([z.real, z.imag], axis).flatten(-2), rest], -1)


def rope(x, cos, sin, positions, *, R, style, inverse):
    turns = torch.complex(cos, sin)[positions, None]
    return turned(x, turns.conj() if inverse else turns, style)


COMPOSED = {function.__name__: function for function in (attention, rope)}

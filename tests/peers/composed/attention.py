"""Attention in its forms, its caches, and rotary embeddings."""

import math

import numpy as np
import torch

F = torch.nn.functional


def scores(q, k, mask, diagonal, *, scale, causal, left, softcap, right=-1):
    """Query i is at the position i + diagonal."""
    s = torch.einsum("bhid,bhjd->bhij", q, for_each_query_head(k, q))
    s = s / math.sqrt(q.shape[-1]) if scale is None else s * scale
    if softcap:
        s = torch.tanh(s / softcap) * softcap
    band = torch.ones(s.shape[-2:], dtype=torch.bool)
    band = band if causal == "none" else band.tril(diagonal)
    band = band if right < 0 else band.tril(diagonal + right)
    band = band if left < 0 else band.triu(diagonal - left)
    if mask is not None:
        band, s = (band & mask, s) if mask.dtype == torch.bool else (band, s + mask)
    return s.masked_fill(~band, -math.inf)


def for_each_query_head(x, q):
    return x.repeat_interleave(q.shape[1] // x.shape[1], 1)


def diagonal_of(q, k, attrs):
    return k.shape[2] - q.shape[2] if attrs["causal"] == "bottom-right" else 0


def with_sinks(s, v, sinks):
    """A sink is one more key, whose value is zero."""
    v = for_each_query_head(v, s)
    if sinks is None:
        return s, v
    return torch.cat([s, sinks[:, None, None].expand(*s.shape[:-1], 1)], -1), F.pad(v, (0, 0, 0, 1))


def averaged(s, v, sinks=None):
    s, v = with_sinks(s, v, sinks)
    return torch.ops.aten._safe_softmax(s, -1) @ v, s.logsumexp(-1)


def attention(q, k, v, mask, sinks, **attrs):
    return averaged(scores(q, k, mask, diagonal_of(q, k, attrs), **attrs), v, sinks)


def attention_grad(q, k, v, mask, sinks, o, lse, do, **attrs):
    """By autograd, of a function with the gradient of attention that keeps o and lse as given."""
    q, k, v, sinks = leaves = [x if x is None else x.requires_grad_() for x in (q, k, v, sinks)]
    s, values = with_sinks(scores(q, k, mask, diagonal_of(q, k, attrs), **attrs), v, sinks)
    p = (s - lse.nan_to_num(neginf=0)[..., None]).exp()
    ((p @ values - p.sum(-1, keepdim=True) * o) * do).sum().backward()
    return [x if x is None else x.grad for x in leaves]


def heads_first(tokens):
    return tokens.transpose(0, 1)[None]


def attention_varlen(q, k, v, q_offsets, k_offsets, sinks, **attrs):
    parts = (
        x.split(offsets.diff().tolist())
        for x, offsets in ((q, q_offsets), (k, k_offsets), (v, k_offsets))
    )
    each = [
        attention(*map(heads_first, one), None, sinks, **attrs) for one in zip(*parts, strict=True)
    ]
    o, lse = (torch.cat(results, 2)[0] for results in zip(*each, strict=True))
    return o.transpose(0, 1), lse


def paged_attention(q, k_cache, v_cache, table, lengths, k_scale, v_scale, sinks, **attrs):
    each = []
    for queries, pages, length in zip(q, table, lengths.tolist(), strict=True):
        pages = pages[: math.ceil(length / k_cache.shape[1])]
        k, v = (
            heads_first(cache[pages].flatten(0, 1)[:length] * (1 if s is None else s[..., None]))
            for cache, s in ((k_cache, k_scale), (v_cache, v_scale))
        )
        s = scores(heads_first(queries), k, None, length - len(queries), **attrs)
        each.append(averaged(s, v, sinks))
    o, lse = (torch.cat(results) for results in zip(*each, strict=True))
    return o.transpose(1, 2), lse


def attention_with_past(q, k, v, past_k, past_v, mask, lengths, *, is_causal, stage, **attrs):
    k, v = torch.cat([past_k, k], 2), torch.cat([past_v, v], 2)
    attrs["causal"] = "bottom-right" if is_causal else "none"
    if mask is not None:
        mask = F.pad(mask, (0, k.shape[2] - mask.shape[-1]), value=-math.inf)
    if lengths is None:
        s = scores(q, k, mask, past_k.shape[2], **attrs)
    else:
        ends = (lengths + past_k.shape[2]).tolist()
        s = torch.stack(
            [scores(q, k, mask, n - q.shape[2], **attrs)[b] for b, n in enumerate(ends)]
        )
        for rows, end in zip(s, ends, strict=True):
            rows[..., end:] = -math.inf
    unmasked = {**attrs, "causal": "none", "left": -1, "right": -1}
    stages = {
        "scaled": scores(q, k, None, 0, **unmasked | {"softcap": 0}),
        "capped": scores(q, k, None, 0, **unmasked),
        "masked": s,
        "softmax": torch.ops.aten._safe_softmax(s, -1),
    }
    return averaged(s, v)[0], k, v, stages[stage]


def merge_attention_states(o, lse, *, base):
    """Two at a time."""
    nats = math.log(2) if base == 2 else 1
    merged, total = o[0], lse[0] * nats
    for part, weight in zip(o[1:], lse[1:] * nats, strict=True):
        merged = torch.lerp(merged, part, torch.sigmoid(weight - total)[..., None])
        total = torch.logaddexp(total, weight)
    return merged, total / nats


def kv_cache_write(k, v, k_cache, v_cache, slots, k_scale, v_scale):
    for key, value, slot in zip(k, v, slots.tolist(), strict=True):
        if slot >= 0:
            place = divmod(slot, k_cache.shape[1])
            k_cache[place], v_cache[place] = key, value
    return k_cache, v_cache


def tensor_scatter(cache, update, starts, *, circular):
    """The cache is turned until the run begins at 0."""
    for b, start in enumerate([0] * len(cache) if starts is None else starts.tolist()):
        turned = cache[b].roll(-start, 1)
        turned[:, : update.shape[2]] = update[b]
        cache[b] = turned.roll(start, 1)
    return cache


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


def rope_qk(q, k, positions, *, base, R, style):
    count = (R or q.shape[-1]) // 2
    # By numpy, since the last bit of a frequency shows at a position of 100,000.
    frequencies = torch.from_numpy(np.power(base, -np.arange(count) / count))
    turns = torch.exp(1j * (positions[:, None, None] * frequencies))
    return turned(q, turns, style), turned(k, turns, style)


COMPOSED = {
    function.__name__: function
    for function in (
        *(attention, attention_grad, attention_varlen, paged_attention, attention_with_past),
        *(merge_attention_states, kv_cache_write, tensor_scatter, rope, rope_qk),
    )
}

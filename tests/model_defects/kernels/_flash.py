"""Two ways to compute attention, for the kernels of its forms. Heads come before tokens."""

from typing import NamedTuple

import numpy as np

F32 = np.float32
LOG2E = F32(np.log2(np.e))
TILE = 64
DECODE_ROWS = 8  # with so few queries, the keys are split in two


class Scoring(NamedTuple):
    """The first query is at the position `first`."""

    first: int
    scale: float | None
    causal: str
    left: int
    softcap: float
    right: int = -1
    mask: np.ndarray | None = None

    def factor(self, q):
        return F32(1 / np.sqrt(q.shape[-1]) if self.scale is None else self.scale)

    def bias(self, queries, keys, fault=None):
        """What is added to the scores of a range of keys: the mask, and -inf outside the window."""
        behind = self.first + np.arange(queries)[:, None] - np.arange(keys.start, keys.stop)
        hidden = (behind < 0) & (self.causal != "none")
        if self.left >= 0:
            hidden |= behind > self.left + (fault == "wide-window")
        if self.right >= 0:
            hidden |= -behind > self.right
        mask = F32(0) if self.mask is None else self.mask[..., keys]
        mask = np.where(mask, F32(0), F32(-np.inf)) if mask.dtype == bool else mask.astype(F32)
        return np.where(hidden, F32(-np.inf), mask)

    def capped(self, s):
        return F32(self.softcap) * np.tanh(s * F32(1 / self.softcap)) if self.softcap else s


def for_queries(x, q, fault=None):
    """A key head for each query head."""
    heads, shared = np.arange(q.shape[1]), max(x.shape[1], 1)
    return x[:, heads % shared if fault == "tiled-heads" else heads * shared // max(q.shape[1], 1)]


def whole_rows(q, k, v, sinks, scoring):
    """Two passes. The sum is that of the rounded weights, as when it comes from the product."""
    s = (q.astype(F32) * scoring.factor(q)) @ for_queries(k, q).astype(F32).mT
    s = scoring.capped(s) + scoring.bias(q.shape[2], slice(0, k.shape[2]))
    sink = F32(-np.inf) if sinks is None else sinks[:, None, None]
    top = np.maximum(s.max(-1, keepdims=True, initial=-np.inf), sink)
    top[top == -np.inf] = 0
    p = np.exp(s - top).astype(q.dtype).astype(F32)
    total = p.sum(-1, keepdims=True) + np.exp(sink - top)
    o = p @ for_queries(v, q).astype(F32) * np.where(total == 0, 0, 1 / total)
    return o, (top + np.log(total))[..., 0]


def online(q, k, v, sinks, scoring, fault=None):
    """Tiles with a running maximum and powers of two; in decoding, two splits that are merged."""
    k, v, count = for_queries(k, q, fault), for_queries(v, q, fault), k.shape[2]
    size = max(TILE, count // 16)
    tiles = [slice(at, min(at + size, count)) for at in range(0, count, size)]
    middle = len(tiles) // 2
    splits = [tiles[:middle], tiles[middle:]] if q.shape[2] <= DECODE_ROWS else [tiles]
    if fault == "overlapping-splits" and scoring.causal == "none" and middle:
        splits[0] = tiles
    states = []
    for number, split in enumerate(splits):
        has_sink = number == 0 or (fault == "sink-twice" and not splits[0])
        states.append(_split(q, k, v, sinks if has_sink else None, scoring, split, fault))
    top = np.max([state[0] for state in states], axis=0)
    base = np.where(top == -np.inf, 0, top)
    total, out = (sum(np.exp(x[0] - base) * x[i] for x in states) for i in (1, 2))
    o, lse = out / total, base + np.log(total)
    if fault == "nan-query" and count < 8:
        o = np.where(total > 0, o, 0)
    if fault == "inf-lse" and not count:
        lse = np.where(total == 0, np.inf, lse)
    if fault == "lowest-mask":  # its product with log2(e) overflows, past the test for empty rows
        o = np.where(np.isinf(top * LOG2E) & np.isfinite(top), np.nan, o)
    has_mask = scoring.mask is not None
    return o if fault == "empty-row" and has_mask else np.where(top == -np.inf, 0, o), lse[..., 0]


def _split(q, k, v, sinks, scoring, tiles, fault):
    """Each row's maximum, the sum of its weights, and its output before the division."""
    top = np.full((*q.shape[:-1], 1), -np.inf, F32)
    total, wide = np.zeros_like(top), q.astype(F32)
    if sinks is not None:
        top[...], total[...] = sinks[:, None, None], sinks[:, None, None] != -np.inf
    narrow = fault == "float16-accumulator" and q.dtype == np.float16
    out = np.zeros((*q.shape[:-1], v.shape[-1]), q.dtype if narrow else F32)
    for keys in tiles:
        s = wide @ k[:, :, keys].astype(F32).mT * scoring.factor(q)
        bias = scoring.bias(q.shape[2], keys, fault)
        s = scoring.capped(s + bias) if fault == "cap-after-mask" else scoring.capped(s) + bias
        higher = np.maximum(top, s.max(-1, keepdims=True))
        base = higher if fault == "hidden-first-tile" else np.where(higher == -np.inf, 0, higher)
        p, shrink = np.exp2((s - base) * LOG2E), np.exp2((top - base) * LOG2E)
        top, total = higher, total * shrink + p.sum(-1, keepdims=True)
        weights, values = p.astype(q.dtype).astype(F32), v[:, :, keys].astype(F32)
        if fault == "short-accumulator":
            out = _added_in_13_bits(out * shrink, weights, values)
        else:
            out = (out * shrink + weights @ values).astype(out.dtype)
    if fault == "hidden-first-tile":  # rows that stay empty are known from the mask
        total, out = (np.where(top == -np.inf, 0, x) for x in (total, out))
    return top, total, out.astype(F32)


def _added_in_13_bits(out, weights, values):
    """As float8 tensor cores add: 32 keys at a time, and the rest of the fraction is cut off."""
    for at in range(0, weights.shape[-1], 32):
        out = out + weights[..., at : at + 32] @ values[..., at : at + 32, :]
        out = (out.view(np.uint32) & 0xFFFFFC00).view(F32)
    return out

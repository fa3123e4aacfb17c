"""Attention over sequences of their own lengths, which are padded to the longest."""

from typing import Any

import numpy as np

from opref._ops.attention._softmax import Reading, attend, both, in_window
from opref.declare import Array


def slots_of(lengths: Array) -> tuple[Array, Array]:
    """The positions in the longest sequence, and for each sequence those that it has."""
    (positions,) = np.indices((int(lengths.max(initial=0)),))
    return positions, positions < lengths[:, None]


def by_head(tokens: Array, used: Array) -> Array:
    """[B, L, H, D] as [B, H, L, D], with zeros for padding, so that nothing there can matter."""
    return np.where(used[..., None, None], tokens, 0.0).transpose(0, 2, 1, 3)


def attend_ragged(
    reading: Reading,
    q: Array,
    k: Array,
    v: Array,
    sinks: Array | None,
    queries: Any,
    keys: Array,
    *,
    scale: float | None,
    causal: str,
    left: int,
    softcap: float,
    right: int = -1,
) -> tuple[Array, Array]:
    """`queries` and `keys` count those of each sequence."""
    at_end = reading.aligns_at_end(causal)
    first = (keys - queries)[:, None, None, None] if at_end else 0
    window = in_window(q.shape[2], k.shape[2], first, causal != "none", left, right)
    _, used = slots_of(keys)
    seen = both(window, None if used.all() else used[:, None, None])
    return attend(q, k, v, None, sinks, seen, scale, softcap, reading)

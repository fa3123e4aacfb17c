"""The softmax over keys and the product with values, which every form of attention shares.

Queries are [B, Hq, Lq, D] here, and keys and values [B, Hk, Lk, D].
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from opref._families.marks import may_round, unspecified
from opref.declare import Array, Attr, Refusal

SCALE = Attr(
    "scale",
    "float",
    doc="The factor of the scores. Left out, it is the width of a head to the power of -0.5.",
    samples=(0.3, 1.0, 0.0, -0.5),
    optional=True,
)
CAUSAL = Attr(
    "causal",
    "str",
    "none",
    "Whether a query sees only the keys up to its own position, and which corner they align at.",
    choices=("none", "top-left", "bottom-right"),
    samples=("bottom-right", "top-left"),
)
LEFT = Attr(
    "left", "int", -1, "How many earlier keys a query sees; -1 for all.", samples=(10, 0, 100)
)
RIGHT = Attr("right", "int", -1, "How many later keys a query sees; -1 for all.", samples=(3, 0))
SOFTCAP = Attr("softcap", "float", 0.0, "The limit of the scores; 0 for none.", samples=(1.5, 50.0))
REFUSALS = (
    Refusal("softcap < 0, or NaN", lambda a: not a["softcap"] >= 0, {"softcap": -1.0}),
    Refusal("a window below -1", lambda a: min(a["left"], a.get("right", -1)) < -1, {"left": -2}),
)

BOUND = """\
The weights may be rounded to the dtype of q, before they meet the values and before they are added
up for the lse. Every sum is taken in float32. A NaN or an infinity in a hidden key or value leaves
unspecified the results that it could reach. So is a row in which infinite inputs make every
score -inf."""

# A float32 or float64 sum of a mask this large and any score below 2**46 is the mask itself.
_ABSORBING = 2.0**100


@dataclass(frozen=True)
class Reading:
    """The points on which libraries differ. The defaults are the contract's.

    Attributes:
        empty_lse: That of a row which sees no key.
        empty_is_mean: Such a row gives the mean of all values, and not zeros.
        log_base: That of the lse.
        true_hides: True in a bool mask hides a key.
        bias_before_scale: An additive mask is scaled with the scores.
        cap_after_mask: The cap is applied to the masked scores.
        rough_tanh: The cap's tanh has eleven bits.
        narrow_scores: The scores are rounded to the tensors' dtype, before the cap and the softmax.
        window_at_end: A window is aligned at the bottom right without `causal` too.
    """

    empty_lse: float = -math.inf
    empty_is_mean: bool = False
    log_base: float = math.e
    true_hides: bool = False
    bias_before_scale: bool = False
    cap_after_mask: bool = False
    rough_tanh: bool = False
    narrow_scores: bool = False
    window_at_end: bool = False

    def aligns_at_end(self, causal: str) -> bool:
        """Whether the last query is at the last key, and not the first at the first."""
        return causal == "bottom-right" or (causal == "none" and self.window_at_end)


CONTRACT = Reading()


def in_window(queries: int, keys: int, first: Any, causal: bool, left: int, right: int) -> Any:
    """Which keys each query sees, or None for all. The first query is at the position `first`."""
    if not causal and left < 0 and right < 0:
        return None
    rows, columns = np.indices((queries, keys), sparse=True)
    ahead = columns - (rows + first)
    return both(
        ahead >= -left if left >= 0 else None,
        ahead <= (0 if causal else right) if causal or right >= 0 else None,
    )


def both(*masks: Any) -> Any:
    """What all of some bool masks keep. None keeps everything."""
    given = [mask for mask in masks if mask is not None]
    return functools.reduce(np.logical_and, given) if given else None


def by_group(x: Array, heads: int) -> Array:
    """The rows of all query heads that share a key head, one after another."""
    batch, own, rows, width = x.shape
    return x.reshape(batch, heads, own // max(heads, 1) * rows, width)


def shared_product(x: Array, shared: Array) -> Array:
    """Each query head's matrix times that of its key head."""
    return (by_group(x, shared.shape[1]) @ shared).reshape(*x.shape[:-1], shared.shape[-1])


def scale_of(q: Array, scale: float | None) -> float:
    return float(q.shape[-1] ** -0.5) if scale is None else scale


def capped(s: Array, softcap: float, reading: Reading = CONTRACT) -> Array:
    if not softcap:
        return s
    bent = np.tanh(s / softcap)
    return np.asarray(softcap * (may_round(bent, "float16") if reading.rough_tanh else bent))


def split_mask(
    mask: Array | None, seen: Any, reading: Reading = CONTRACT
) -> tuple[Array | None, Any]:
    """What is added to the scores, and which keys are seen. Either may be None."""
    if mask is None or mask.dtype != bool:
        return mask, seen
    return None, both(~mask if reading.true_hides else mask, seen)


def hidden(s: Array, seen: Any) -> Array:
    return s if seen is None else np.where(seen, s, -np.inf)


def scores(
    q: Array,
    k: Array,
    mask: Array | None,
    seen: Any,
    scale: float | None,
    softcap: float,
    reading: Reading = CONTRACT,
) -> tuple[Array, Array | None]:
    """The masked scores, and for each row a level that was taken out of them, if any was."""
    bias, seen = split_mask(mask, seen, reading)
    kept = may_round if reading.narrow_scores else np.asarray
    s = kept(shared_product(q, k.mT) * scale_of(q, scale))
    if not reading.cap_after_mask:
        s = capped(s, softcap, reading)
    level = None
    if bias is not None and reading.bias_before_scale:
        s = s + bias * scale_of(q, scale)
    elif bias is not None:
        s, level = _biased(s, np.broadcast_to(bias, s.shape), seen)
    s = hidden(kept(s), seen)
    return (capped(s, softcap, reading) if reading.cap_after_mask else s), level


def _biased(s: Array, bias: Array, seen: Any) -> tuple[Array, Array | None]:
    """A row of the lowest float absorbs its scores, so all of its keys weigh the same.

    Its level is kept apart, since the bound on a difference of two such numbers says nothing.
    """
    top = np.max(hidden(bias, seen), axis=-1, keepdims=True, initial=-np.inf)
    absorbs = np.isfinite(top) & (np.abs(top) >= _ABSORBING)
    if not absorbs.any():
        return s + bias, None
    rest = np.where(absorbs, np.where(bias == top, 0.0, -np.inf), bias)
    return s * np.where(absorbs, 0.0, 1.0) + rest, np.where(absorbs, top, 0.0)


def softmax(
    s: Array, sinks: Array | None = None, *, narrow: bool = True
) -> tuple[Array, Array, Array]:
    """The weights; and for each row its log-sum-exp, and whether it has nothing to weigh.

    With `narrow` the weights may be rounded to the tensors' dtype, also before they are added up.
    """
    top = np.max(s, axis=-1, keepdims=True, initial=-np.inf)
    if sinks is not None:
        top = np.maximum(top, sinks[:, None, None])
    empty = top == -np.inf
    top = np.where(empty, 0.0, top)
    p = np.exp(s - top)
    total = p.sum(axis=-1, keepdims=True)
    if sinks is not None:
        total = total + np.exp(sinks[:, None, None] - top)
    total = np.where(empty, 1.0, total)
    if not narrow:
        return p / total, top + np.log(total), empty
    count = max(s.shape[-1], 1)  # their mean has their rounding, and unlike the sum cannot overflow
    return may_round(p / total), top + np.log(may_round(total / count) * count), empty


def attend(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    sinks: Array | None,
    seen: Any,
    scale: float | None,
    softcap: float,
    reading: Reading = CONTRACT,
) -> tuple[Array, Array]:
    """The output and the lse. `seen` is what a window and the lengths leave, or None."""
    s, level = scores(q, k, mask, seen, scale, softcap, reading)
    if level is not None and sinks is not None:  # beside a sink, the level decides who gets all
        s, level = s + level, None
    p, lse, empty = softmax(s, sinks)
    if reading.empty_is_mean and k.shape[2]:
        p = may_round(np.where(empty, 1 / k.shape[2], p))
    if level is not None:
        lse = lse + level
    if reading.log_base != math.e:
        lse = lse / math.log(reading.log_base)
    o, lse = shared_product(p, v), np.where(empty, reading.empty_lse, lse)
    if k.shape[2] and empty.any():
        o, lse = (unspecified(x, empty & _sees_a_key(mask, seen, reading)) for x in (o, lse))
    return o, lse[..., 0]


def _sees_a_key(mask: Array | None, seen: Any, reading: Reading) -> Any:
    """A row that does is not empty, even if infinite inputs give all its keys a score of -inf."""
    bias, seen = split_mask(mask, seen, reading)
    kept = both(seen, None if bias is None else bias != -np.inf)
    return True if kept is None else np.atleast_1d(kept).any(axis=-1, keepdims=True)

"""Attention that keeps its own cache and can show its scores, as ONNX's does."""

from functools import partial
from typing import Any

import numpy as np

from opref._families.forms import trimmed_form
from opref._families.marks import may_scale
from opref._families.plain import plain
from opref._ops.attention import _softmax, dense
from opref._ops.attention._softmax import (
    CONTRACT,
    Reading,
    attend,
    both,
    in_window,
    scores,
    softmax,
)
from opref._ops.attention._variants import ROUNDED_SCORES
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Example,
    Form,
    Input,
    Lengths,
    Output,
    Variant,
    signatures,
)

# The probes of `attention` take the sizes further, through the same kernels.
_LARGEST = {"B": 13, "H": 13, "G": 13, "Q": 300, "K": 300, "P": 300, "D": 129, "E": 129}


def _form(name: str, mask: str, past: str, lengths: str, width: str = "D") -> Form:
    own = f"B H*G Q D, B H K D, B H K {width}"
    shapes = f"{own}, B H {past} D, B H {past} {width}, {mask}, {lengths}"
    return trimmed_form(shapes, name, dense.ROLES, _LARGEST, "D >= 1")


def _padded(mask: Array | None, keys: int) -> Array | None:
    if mask is None or not mask.ndim or mask.shape[-1] >= keys:
        return mask
    widths = [(0, 0)] * (mask.ndim - 1) + [(0, keys - mask.shape[-1])]
    return np.pad(mask, widths, constant_values=False if mask.dtype == bool else -np.inf)


def _as_read(
    reading: Reading,
    q: Array,
    k: Array,
    v: Array,
    past_k: Array,
    past_v: Array,
    mask: Array | None,
    lengths: Array | None,
    *,
    is_causal: bool,
    left: int,
    right: int,
    stage: str,
    **attrs: Any,
) -> tuple[Array, Array, Array, Array]:
    k, v = np.concatenate([past_k, k], axis=2), np.concatenate([past_v, v], axis=2)
    queries, keys = q.shape[2], k.shape[2]
    ends = None if lengths is None else past_k.shape[2] + lengths[:, None, None, None]
    first = past_k.shape[2] if ends is None else ends - queries
    real = None if ends is None else np.indices((keys,))[0] < ends
    seen = both(in_window(queries, keys, first, is_causal, left, right), real)
    mask = _padded(mask, keys)
    o, _ = attend(q, k, v, mask, None, seen, reading=reading, **attrs)
    q = may_scale(q)  # ONNX defines the scores with the root of the scale on both q and k
    if stage in ("scaled", "capped"):
        softcap = attrs["softcap"] if stage == "capped" else 0
        return o, k, v, scores(q, k, None, None, attrs["scale"], softcap, reading)[0]
    s, level = scores(q, k, mask, seen, reading=reading, **attrs)
    if stage == "softmax":
        return o, k, v, softmax(s)[0]
    return o, k, v, s if level is None else s + level


@plain(
    *dense.INPUTS[:3],
    Input("past_k", "The keys that come before k, [B, Hk, P, D]. P may be 0."),
    Input("past_v", "Their values, [B, Hk, P, Dv]."),
    Input(
        "mask",
        "As for attention, over all keys. Those past the end of its last axis are hidden.",
        optional=True,
    ),
    Input("lengths", "How many of k are no padding.", optional=True, holds=Lengths(most="K")),
    outputs=[
        Output("o", "[B, Hq, Lq, Dv]."),
        Output("present_k", "All keys.", optional=True),
        Output("present_v", "All values.", optional=True),
        Output("scores", "[B, Hq, Lq, P + Lk], at the chosen stage.", optional=True),
    ],
    signatures=(
        *signatures("T T T T T T int64 -> T T T T", T=FLOATS),
        *signatures("T T T T T bool int64 -> T T T T", T=FLOATS),
    ),
    shapes=f"{dense.QKV}, B H P D, B H P E, ~B H*G Q M, B"
    " -> B H*G Q E, B H P+K D, B H P+K E, B H*G Q P+K",
    where="D >= 1 and M <= P+K",
    roles=dense.ROLES,
    forms=(
        _form("", "None", "P", "None"),
        _form("mask", "B H*G Q P+K", "P", "None", "E"),
        _form("lengths", "None", "0", "B"),
    ),
    family="attention",
    attrs=(
        _softmax.SCALE,
        Attr("is_causal", "bool", False, "A query sees only the keys up to its own position."),
        _softmax.LEFT,
        _softmax.RIGHT,
        _softmax.SOFTCAP,
        Attr(
            "stage",
            "str",
            "scaled",
            "The step after which the output scores is taken.",
            choices=("scaled", "capped", "masked", "softmax"),
        ),
    ),
    refusals=_softmax.REFUSALS,
    variants=(Variant("rounded_scores", ROUNDED_SCORES[0], partial(_as_read, ROUNDED_SCORES[1])),),
    formula="""\
present_k = past_k and k, joined
present_v = past_v and v, joined
P = the number of past keys, Lq = the number of queries
t = i + P if lengths is None, else i + P + lengths - Lq
o = attention(q, present_k, present_v, mask), with query i at position t""",
    bound=_softmax.BOUND,
    example=Example(([[[[1]]]], [[[[0]]]], [[[[4]]]], [[[[0]]]], [[[[2]]]]), {"is_causal": True}),
)
def attention_with_past(*inputs: Any, **attrs: Any) -> tuple[Array, Array, Array, Array]:
    """Append keys and values to those of earlier calls, and apply attention to them all.

    The first query follows the past keys, however many new keys there are. With lengths, the new
    keys from a sequence's length on are hidden, and its last query is at the last key that is not.
    With no keys at all, o is an empty sum, which is 0.
    """
    return _as_read(CONTRACT, *inputs, **attrs)

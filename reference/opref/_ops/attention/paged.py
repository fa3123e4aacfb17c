"""Attention over keys and values that lie in the pages of a cache."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.forms import trimmed_form
from opref._families.marks import may_round
from opref._families.plain import plain
from opref._ops.attention import _softmax, dense
from opref._ops.attention._ragged import attend_ragged, by_head, slots_of
from opref._ops.attention._softmax import CONTRACT, Reading
from opref._ops.attention._variants import variants_of
from opref.declare import (
    FLOATS,
    Array,
    Example,
    Form,
    Input,
    Lengths,
    Output,
    PageTable,
    Refused,
    Variant,
    signatures,
)
from opref.dimensions import Role
from opref.dtypes import FLOAT8S

_ROLES: dict[str, Role] = {"B": "batch", "H": "batch", "G": "group", "P": "reduced", "M": "group"}
_LARGEST = {"B": 1025, "H": 65, "G": 129, "Q": 513, "D": 576, "E": 576, "P": 1100, "M": 1100}
_LARGEST |= {"N": 4099}
_WHERE = "D >= 1 and P >= 1"


def _form(name: str, width: str, rest: str) -> Form:
    shapes = f"B Q H*G D, N P H D, N P H {width}, B M, B, {rest}"
    return trimmed_form(shapes, name, _ROLES, _LARGEST, f"{_WHERE} and N >= M", most_work=1 << 19)


def _places(cache: Array, table: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """For each sequence and position a page and a row in it, and whether the token exists."""
    count, size = cache.shape[:2]
    if ((lengths < 0) | (lengths > table.shape[1] * size)).any():
        raise Refused(f"lengths must be from 0 to {table.shape[1] * size}, which the table holds")
    positions, used = slots_of(lengths)
    pages = np.where(used, table[:, positions // size], 0)
    if (outside := pages[(pages < 0) | (pages >= count)]).size:
        raise Refused(f"the table names page {outside[0]}, but the cache has {count} pages")
    return pages, np.broadcast_to(positions % size, pages.shape), used


def _free_slots(inputs: Mapping[str, Any]) -> Array:
    pages, rows, used = _places(inputs["k_cache"], inputs["table"], inputs["lengths"])
    free = np.ones((*inputs["k_cache"].shape[:2], 1, 1), bool)
    free[pages[used], rows[used]] = False
    return free


def _free_entries(inputs: Mapping[str, Any]) -> Array:
    starts = np.arange(inputs["table"].shape[1]) * inputs["k_cache"].shape[1]
    return np.asarray(starts >= inputs["lengths"][:, None])


def _as_read(
    reading: Reading,
    q: Array,
    k_cache: Array,
    v_cache: Array,
    table: Array,
    lengths: Array,
    k_scale: Array | None,
    v_scale: Array | None,
    sinks: Array | None,
    *,
    narrow: bool = False,
    **attrs: Any,
) -> tuple[Array, Array]:
    pages, rows, used = _places(k_cache, table, lengths)

    def gathered(cache: Array, scale: Array | None) -> Array:
        tokens = by_head(cache[pages, rows], used)
        if scale is not None:
            tokens = tokens * scale[..., None, None]
        return may_round(tokens) if narrow else tokens

    k, v = gathered(k_cache, k_scale), gathered(v_cache, v_scale)
    reading, queries = replace(reading, window_at_end=True), q.transpose(0, 2, 1, 3)
    o, lse = attend_ragged(reading, queries, k, v, sinks, q.shape[1], lengths, **attrs)
    return o.transpose(0, 2, 1, 3), lse


@plain(
    Input("q", "The newest tokens of each sequence, [B, Lq, Hq, D]."),
    Input("k_cache", "[pages, P, Hk, D], with P tokens in a page.", unread=_free_slots),
    Input("v_cache", "[pages, P, Hk, Dv].", unread=_free_slots),
    Input("table", "Each sequence's pages, in order.", holds=PageTable("N"), unread=_free_entries),
    Input("lengths", "How many keys each sequence has.", holds=Lengths(most="M*P")),
    Input("k_scale", "The keys' factor: one, or one a head.", optional=True, domain=(0.25, 2)),
    Input("v_scale", "The values' factor, likewise.", optional=True, domain=(0.25, 2)),
    dense.SINKS,
    outputs=[Output("o", "[B, Lq, Hq, Dv]."), Output("lse", "[B, Hq, Lq].", optional=True)],
    signatures=(
        *signatures("T T T int32 int32 float32 float32 float32 -> T float32", T=FLOATS),
        *signatures("T C C int32 int32 float32 float32 float32 -> T float32", C=FLOAT8S, T=FLOATS),
    ),
    shapes="B Q H*G D, N P H D, N P H E, B M, B, ~H, ~H, H*G -> B Q H*G E, B H*G Q",
    where=_WHERE,
    roles=_ROLES,
    forms=(_form("", "D", "None, None, None"), _form("scales", "E", "H, (), H*G")),
    family="attention",
    attrs=(
        _softmax.SCALE,
        replace(
            _softmax.CAUSAL, default="bottom-right", choices=("bottom-right", "none"), samples=()
        ),
        _softmax.LEFT,
        _softmax.SOFTCAP,
    ),
    refusals=_softmax.REFUSALS,
    variants=(
        *variants_of(_as_read),
        Variant(
            "rounded_caches",
            "The scaled keys and values are rounded to the dtype of q before they are multiplied.",
            functools.partial(_as_read, CONTRACT, narrow=True),
        ),
    ),
    formula="""\
b = the number of a sequence, P = the size of a page, j = range(lengths[b])
keys[j] = k_cache[table[b, j // P], j % P] * k_scale
values[j] = v_cache[table[b, j // P], j % P] * v_scale
o[b], lse[b] = attention(q[b], keys, values, sinks)""",
    bound=_softmax.BOUND,
    example=Example(
        (
            [[[[1]]]],
            [[[[0]], [[np.nan]]], [[[0]], [[0]]]],
            [[[[9]], [[np.nan]]], [[[1]], [[2]]]],
            [[1, 0]],
            [3],
        )
    ),
)
def paged_attention(
    q: Array,
    k_cache: Array,
    v_cache: Array,
    table: Array,
    lengths: Array,
    k_scale: Array | None,
    v_scale: Array | None,
    sinks: Array | None,
    **attrs: Any,
) -> tuple[Array, Array]:
    """Apply attention to keys and values that a table finds in the pages of a cache.

    The queries are a sequence's last tokens, so a causal mask and a window are aligned at the
    bottom right, as in vLLM. Sequences may share pages. The slots past a sequence's length and the
    entries of the table past its last page must not matter: drawn cases have NaN, infinities and
    invalid page numbers there.

    FlashInfer takes the same table as offsets, page numbers and the length of each last page.
    DeepSeek's latent attention has one key head of width 576, whose first 512 columns are the
    values.
    """
    caches = k_cache, v_cache, table, lengths, k_scale, v_scale
    return _as_read(CONTRACT, q, *caches, sinks, **attrs)

"""Attention over sequences that are packed one after another."""

from typing import Any

import numpy as np

from opref._families.forms import trimmed_form
from opref._families.plain import plain
from opref._ops.attention import _softmax, dense
from opref._ops.attention._ragged import attend_ragged, by_head, slots_of
from opref._ops.attention._softmax import CONTRACT, Reading
from opref._ops.attention._variants import variants_of
from opref.declare import FLOATS, Array, Example, Form, Input, Offsets, Output, signatures

_WHERE = "D >= 1 and B >= 1"
_LARGEST = {"B": 257, "H": 65, "G": 65, "Q": 4099, "K": 4099, "D": 257, "E": 257}


def _form(name: str, sinks: str, width: str, where: str = _WHERE) -> Form:
    shapes = f"Q H*G D, K H D, K H {width}, B+1, B+1, {sinks}"
    return trimmed_form(shapes, name, dense.ROLES, _LARGEST, where)


def _padded(packed: Array, offsets: Array) -> Array:
    positions, used = slots_of(np.diff(offsets))
    return by_head(packed[np.where(used, offsets[:-1, None] + positions, 0)], used)


def _as_read(
    reading: Reading,
    q: Array,
    k: Array,
    v: Array,
    q_offsets: Array,
    k_offsets: Array,
    sinks: Array | None,
    **attrs: Any,
) -> tuple[Array, Array]:
    queries, keys = np.diff(q_offsets), np.diff(k_offsets)
    padded = _padded(q, q_offsets), _padded(k, k_offsets), _padded(v, k_offsets)
    o, lse = attend_ragged(reading, *padded, sinks, queries, keys, **attrs)
    sequence, position = np.nonzero(slots_of(queries)[1])
    return o[sequence, :, position], lse[sequence, :, position].T


@plain(
    Input("q", "The queries of all sequences, [Tq, Hq, D]."),
    Input("k", "Their keys, [Tk, Hk, D]. Hk divides Hq."),
    Input("v", "Their values, [Tk, Hk, Dv]."),
    Input("q_offsets", "Where each sequence's queries start, and then Tq.", holds=Offsets("Q")),
    Input("k_offsets", "Where its keys start, and then Tk.", holds=Offsets("K")),
    dense.SINKS,
    outputs=[Output("o", "[Tq, Hq, Dv]."), Output("lse", "[Hq, Tq].", optional=True)],
    signatures=signatures("T T T int32 int32 float32 -> T float32", T=FLOATS),
    shapes="Q H*G D, K H D, K H E, B+1, B+1, H*G -> Q H*G E, H*G Q",
    where="D >= 1",
    roles=dense.ROLES,
    # With one key or none, a sequence shows nothing of its queries.
    forms=(_form("", "None", "D", f"{_WHERE} and K >= 12"), _form("sinks", "H*G", "E")),
    family="attention",
    attrs=dense.ATTRS,
    refusals=_softmax.REFUSALS,
    variants=variants_of(_as_read, windows=True),
    formula="""\
b = the number of a sequence
m = range(q_offsets[b], q_offsets[b + 1]), n = range(k_offsets[b], k_offsets[b + 1])
o[m], lse[:, m] = attention(q[m], k[n], v[n], sinks)""",
    bound=_softmax.BOUND,
    example=Example(
        ([[[1]], [[1]], [[1]]], [[[0]], [[0]], [[0]]], [[[2]], [[4]], [[9]]], [0, 2, 3], [0, 2, 3]),
        {"causal": "bottom-right"},
    ),
)
def attention_varlen(
    q: Array,
    k: Array,
    v: Array,
    q_offsets: Array,
    k_offsets: Array,
    sinks: Array | None,
    **attrs: Any,
) -> tuple[Array, Array]:
    """Apply attention to each of several sequences that are packed without padding.

    Causal masks and windows are aligned within each sequence, and a sequence may have no queries or
    no keys. Not even a NaN passes from one sequence to another.

    The lse has the heads first, as in FlashAttention. FlashInfer has the tokens first, which is a
    transposed view. CANN takes the offsets without their leading zero.
    """
    return _as_read(CONTRACT, q, k, v, q_offsets, k_offsets, sinks, **attrs)

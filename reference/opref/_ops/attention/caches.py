"""Writes of new keys and values into a cache."""

import numpy as np

from opref._families.forms import trimmed_form
from opref.bounds._precision import precision
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Example,
    Indices,
    Input,
    Lengths,
    Output,
    Refused,
    operator,
    round_to,
    signatures,
)
from opref.dimensions import Role
from opref.dtypes import FLOAT8S, REALS, finfo, widen

_DIVISION = 6  # roundings, which admit a product with the rounded reciprocal
_ROLES: dict[str, Role] = {"T": "batch", "H": "batch"}
_LARGEST = {"H": 257, "D": 1025, "E": 1025, "P": 1025, "N": 65_537}


def _codes(x: Array, scale: Array | None, dtype: str) -> tuple[Array, Array, Array]:
    """What a cache of `dtype` holds for `x`, and the least and the most that it may."""
    if dtype not in FLOAT8S:
        return x, x, x
    scale = np.ones(()) if scale is None else scale[..., None]
    quotient, limit = x / scale, float(finfo(dtype).max)
    slack = np.where(np.abs(np.frexp(scale)[0]) == 0.5, 0, _DIVISION * precision().u)
    exact, one, other = (
        widen(round_to(np.clip(quotient * factor, -limit, limit), dtype))
        for factor in (1, 1 - slack, 1 + slack)
    )
    return exact, np.minimum(one, other), np.maximum(one, other)


def _written(
    cache: Array, new: Array, slots: Array, scale: Array | None, dtype: str, got: Array | None
) -> Array:
    """The last writer wins, unless a kernel's result `got` holds what another may have written."""
    rows = cache.reshape(cache.shape[0] * cache.shape[1], *cache.shape[2:]).copy()
    if slots.max(initial=-1) >= len(rows):
        raise Refused(f"slots has {slots.max()}, but the cache has {len(rows)} slots")
    places = slots[slots >= 0]
    rows[places], low, high = codes = _codes(new[slots >= 0], scale, dtype)
    if got is not None:
        seen = widen(got).reshape(rows.shape)[places]
        fits = (low <= seen) & (seen <= high) & (np.signbit(seen) == np.signbit(codes[0]))
        token, head, column = np.nonzero(fits | (np.isnan(seen) & np.isnan(low)))
        rows[places[token], head, column] = seen[token, head, column]
    return rows.reshape(cache.shape)


@operator(
    Input("k", "The new keys, [T, Hk, D]."),
    Input("v", "The new values, [T, Hk, Dv]."),
    Input("k_cache", "[pages, P, Hk, D], with P tokens in a page."),
    Input("v_cache", "[pages, P, Hk, Dv]."),
    Input("slots", "Where each token goes. A negative one is skipped.", holds=Indices("N*P")),
    Input("k_scale", "The keys' divisor: one, or one a head.", optional=True, domain=(0.002, 0.1)),
    Input("v_scale", "The values' divisor, likewise.", optional=True, domain=(0.002, 0.1)),
    outputs=[Output("new_k_cache", updates="k_cache"), Output("new_v_cache", updates="v_cache")],
    signatures=(
        *signatures("T T T T I float32 float32 -> T T", I=("int64", "int32"), T=FLOATS),
        *signatures("T T C C I float32 float32 -> C C", I=("int64", "int32"), C=FLOAT8S, T=FLOATS),
    ),
    shapes="T H D, T H E, N P H D, N P H E, T, ~H, ~H -> N P H D, N P H E",
    roles=_ROLES,
    forms=tuple(
        trimmed_form(
            f"T H D, T H {e}, N P H D, N P H {e}, T, {rest}", name, _ROLES, _LARGEST, "N*P >= 1"
        )
        for name, e, rest in (("", "D", "(), ()"), ("heads", "E", "H, None"))
    ),
    family="attention",
    joint=True,
    quantises=True,
    sentinels={"slots": (-1,)},
    formula="""\
P = the size of a page, page = slots[i] // P, row = slots[i] % P
k_cache[page, row] = k[i] / k_scale if slots[i] >= 0
v_cache[page, row] = v[i] / v_scale if slots[i] >= 0""",
    bound="""\
A copy is exact. A float8 code is right if some number within 6u of the quotient, relatively, rounds
to it. The quotient by a power of two is exact, so its ties go to even.""",
    example=Example(
        ([[[1]], [[2]]], [[[3]], [[4]]], [[[[0]], [[0]]]], [[[[0]], [[0]]]], [-1, 0]),
    ),
)
def kv_cache_write(
    k: Array,
    v: Array,
    k_cache: Array,
    v_cache: Array,
    slots: Array,
    k_scale: Array | None,
    v_scale: Array | None,
    *,
    call: Call,
) -> tuple[Array, Array]:
    """Store each token's key and value in its slot of a paged cache, in place.

    A cache of the tokens' own dtype takes a copy, and ignores the scales. A float8 cache takes the
    quotient by the scale, rounded to the nearest and saturated at the largest finite number. A
    token with a negative slot is padding, as in vLLM, and every other slot keeps its bits.

    Where several tokens have one slot, each element may come from any of them. The golden result
    has the last.
    """
    dtype, (got_k, got_v) = call.outputs[0].dtype, call.observed or (None, None)
    return (
        _written(k_cache, k, slots, k_scale, dtype, got_k),
        _written(v_cache, v, slots, v_scale, dtype, got_v),
    )


@operator(
    Input("cache", "[B, H, S, D], with room for S tokens."),
    Input("update", "The new tokens, [B, H, L, D]."),
    Input(
        "starts",
        "Where each sequence's first new token goes. Left out, at 0.",
        optional=True,
        holds=Lengths(most="S-L+circular*(S+L)"),
    ),
    outputs=[Output("y")],
    signatures=signatures("T T int64 -> T", T=REALS),
    shapes="B H S D, B H L D, B -> B H S D",
    where="L <= S and circular <= 1",
    roles={"B": "batch", "H": "batch", "L": "group"},
    largest={"B": 1025, "H": 257, "D": 1025, "S": 65_537, "L": 4099},
    family="attention",
    attrs=(Attr("circular", "bool", False, "The positions wrap round at the end of the cache."),),
    formula="""\
S = the size of axis 2
y = cache
y[i, :, (starts[i] + j) % S] = update[i, :, j]""",
    bound="Exact: elements are copied.",
    example=Example(([[[[0], [0], [0]]]], [[[[1], [2]]]], [2]), {"circular": True}),
)
def tensor_scatter(cache: Array, update: Array, starts: Array | None, *, circular: bool) -> Array:
    """Write a run of tokens into each sequence of a cache that has no pages.

    Unless the cache is circular, the run must fit before its end.
    """
    batch, _, room, _ = cache.shape
    first = np.zeros(batch, int) if starts is None else starts
    places = first[:, None] + np.arange(update.shape[2])
    if not circular and (outside := places[(places < 0) | (places >= room)]).size:
        raise Refused(f"a token goes to position {outside[0]}, but the cache has {room}")
    y = cache.copy()
    np.put_along_axis(y, places[:, None, :, None] % room, update, axis=2)
    return y

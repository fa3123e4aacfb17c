"""Laying tokens out by expert, and adding the experts' results up again."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from opref._families.marks import only_where
from opref._families.observed import observed
from opref._families.plain import plain
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Form,
    Indices,
    Input,
    Output,
    Refusal,
    Refused,
    Sample,
    Shape,
    Spec,
    operator,
    signatures,
)

_NONE = -1
_SHARE_DROPPED = 0.15
_LARGEST = {"K": 300, "N": 20_000}  # a capacity multiplies the width by every expert


def _shapes(
    x: Spec, experts: Spec, *, num_experts: int, capacity: int, mapping: str, **_: Any
) -> list[Shape]:
    if len(x.shape) != 2 or len(experts.shape) != 2 or x.shape[0] != experts.shape[0]:
        shapes = f"{x.shape} and {experts.shape}"
        raise Refused(f"x and experts must be matrices with a row for each token, not {shapes}")
    rows = num_experts * capacity if capacity else experts.size
    maps = {"scatter": experts.shape, "scatter_by_slot": experts.shape[::-1]}
    return [(rows, x.shape[1]), maps.get(mapping, (rows,)), (num_experts,)]


def _calls(shape: Shape) -> Iterator[Sample]:
    for k, experts in ((2, 8), (3, 5)) if len(shape) == 2 else ():
        yield Sample((shape, (shape[0], k)), {"num_experts": experts})


def _drawn_experts(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    x, experts = inputs
    return [x, rng.integers(0, call.attrs["num_experts"], experts.shape)]


def _stable_sources(experts: Array, counts: Array, capacity: int) -> Array:
    """For each row, the flat position in `experts` of the pair that it holds."""
    order = np.argsort(experts.ravel(), kind="stable")
    if not capacity:
        return order
    sources, owners = np.full((len(counts), capacity), _NONE), experts.ravel()[order]
    places = np.arange(len(order)) - (np.cumsum(counts) - counts)[owners]
    fit = places < capacity
    sources[owners[fit], places[fit]] = order[fit]
    return sources.ravel()


def _pair_numbers(shape: Shape, mapping: str) -> Array:
    """By flat position, the number that a map has for each pair."""
    numbers = np.arange(shape[0] * shape[1])
    return numbers.reshape(shape[::-1]).T.ravel() if mapping.endswith("by_slot") else numbers


def _inverse(places: Array, length: int) -> Array:
    """Where each number below `length` stands in `places`. Those out of range are passed over."""
    found, inside = np.full(length, _NONE), (places >= 0) & (places < length)
    found[places[inside]] = np.flatnonzero(inside)
    return found


def _looked_up(table: Array, places: Array) -> Array:
    return np.append(table, _NONE)[np.where((places >= 0) & (places < len(table)), places, _NONE)]


@operator(
    Input("x", "A row for each token."),
    Input("experts", "The k experts of each token.", holds=Indices("num_experts")),
    outputs=(
        Output("rows", "A copy of a token for each of its experts, in the order of the experts."),
        Output("map", "Which row belongs to which pair of a token and a slot; -1 for none."),
        Output("counts", "How many pairs chose each expert, dropped ones included."),
    ),
    signatures=signatures("T int32 -> T int32 int32", T=(*FLOATS, "int8")),
    shapes=_shapes,
    arrange=_calls,
    forms=(Form("T N, T K", attrs={"num_experts": 8}, given=("num_experts",), largest=_LARGEST),),
    family="routing",
    attrs=(
        Attr("num_experts", "int", None, "How many there are.", samples=(8, 1, 64)),
        Attr("stable", "bool", False, "An expert's rows are in the order of their tokens."),
        Attr("capacity", "int", 0, "If not 0, every expert has so many rows.", samples=(3,)),
        Attr(
            "mapping",
            "str",
            "scatter",
            "scatter gives each pair's row, and gather each row's pair. A pair is numbered "
            "token * k + slot, or by_slot as slot * T + token, where T counts the tokens.",
            ("scatter", "gather", "scatter_by_slot", "gather_by_slot"),
        ),
    ),
    formula=(
        "rows[map[i, j]] = x[i], if mapping is 'scatter'\n"
        "map[i, j] < map[p, q] if experts[i, j] < experts[p, q], for any p = row and q = column\n"
        "counts[k] = number of elements with experts == k"
    ),
    bound=(
        "Exact. Unless stable is set, an expert's pairs may come in any order, and any of them may "
        "be the ones dropped. The rows must agree with the kernel's own map. With an expert out of "
        "range, all is unspecified."
    ),
    constraints=("x and experts are matrices with a row for each token.",),
    refusals=(
        Refusal("num_experts < 1", lambda a: a["num_experts"] < 1, {"num_experts": 0}),
        Refusal("capacity < 0", lambda a: a["capacity"] < 0, {"capacity": -1}),
    ),
    prepare=_drawn_experts,
    example=Example(([[1, 1], [2, 2], [3, 3]], [[2, 0], [1, 2], [0, 2]]), {"num_experts": 3}),
    joint=True,
)
def moe_permute(x: Array, experts: Array, *, call: Call, **attrs: Any) -> tuple[Estimate, ...]:
    """Copy each token to a row for each of its experts, so that an expert's rows are adjacent.

    With a capacity, an expert's further pairs are dropped, and its spare rows come last and are
    zero. CANN's moe_token_permute numbers the pairs by token, and moe_init_routing_v2 by slot.
    """
    valid = np.clip(experts, 0, attrs["num_experts"] - 1)
    counts = np.bincount(valid.ravel(), minlength=attrs["num_experts"])
    sources = _stable_sources(valid, counts, attrs["capacity"])
    numbers = _pair_numbers(experts.shape, attrs["mapping"])
    scatters = attrs["mapping"].startswith("scatter")
    if not attrs["stable"] and (got := observed(call, 1)) is not None:
        pairs = _inverse(got.ravel(), len(sources)) if scatters else got
        own = _looked_up(np.argsort(numbers), pairs)
        mine, due = (_looked_up(valid.ravel(), each) for each in (own, sources))
        if np.array_equal(mine, due) and np.bincount(own[own >= 0], minlength=1).max() <= 1:
            sources = own
    rows, filled = np.zeros((len(sources), x.shape[1]), x.dtype), sources >= 0
    rows[filled] = x[sources[filled] // max(experts.shape[1], 1)]
    index = _looked_up(numbers, sources)
    index = _inverse(index, experts.size).reshape(call.outputs[1].shape) if scatters else index
    results = (rows, index.astype(np.int32), counts.astype(np.int32))
    return tuple(Estimate(each, unspecified=bool((valid != experts).any())) for each in results)


def _with_dropped(_: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    rows, index, weights = inputs
    dropped = rng.random(index.shape) < _SHARE_DROPPED
    dropped.flat[:1] = False
    return [rows, np.where(dropped, _NONE, index), weights]


def _unused_rows(inputs: Mapping[str, Any]) -> Array:
    return ~np.isin(np.arange(len(inputs["rows"])), inputs["map"])[:, None]


@plain(
    Input("rows", "The experts' results.", unread=_unused_rows),
    Input("map", "The row of each pair, or -1 if it was dropped.", holds=Indices("R")),
    Input("weights", "That of each pair; 1 if absent.", optional=True, domain=(0, 1)),
    outputs=[Output("y")],
    signatures=(
        *signatures("T int32 T -> T", T=FLOATS),
        *signatures("T int32 float32 -> T", T=FLOATS[1:]),
    ),
    shapes="R N, T K, T K -> T N",
    roles={"T": "batch"},
    family="routing",
    formula="y[i] = sum(weights[i, j] * rows[map[i, j]]) over j with map[i, j] >= 0",
    bound="It is also unspecified for a row past the last.",
    prepare=_with_dropped,
    sentinels={"map": (_NONE,)},
    example=Example(([[1, 1], [2, 2], [4, 4]], [[2, 0], [1, -1]], [[0.5, 0.25], [1, 1]])),
    traits=(),
)
def moe_unpermute(rows: Any, map: Array, weights: Any) -> Any:
    """Add up each token's rows, each times its weight.

    The map is that of moe_permute by default; transpose one that is numbered by slot. A dropped
    pair adds nothing, even if its weight or some row is NaN.
    """
    inside = (map >= 0) & (map < len(rows))
    terms = only_where(map[..., None] < len(rows), rows[np.where(inside, map, 0)])
    terms = terms if weights is None else terms * weights[..., None]
    return np.where(map[..., None] >= 0, terms, 0.0).sum(1)

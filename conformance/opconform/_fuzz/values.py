"""Strategies for what an input holds and what an attribute is."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

from opconform._data.declared_cases import domain_of
from opconform._model.sources import Range, Values
from opconform._model.tensor import Source, Tensor
from opconform._probes.pool_sources import Noise, Sprinkle, ValuePool
from opconform._probes.pools import ALL_KINDS, around
from opref.dtypes import DTYPES, Array, finfo, is_complex, is_float, round_to, widen
from opref.spec import Attr, Input

# A row spells out the values of a tensor up to this size, and gives a range for a larger one.
MOST_EXPLICIT = 512
_EDGES_IN_A_RANGE = 12  # each is written out in the row
_BACKGROUNDS = st.sampled_from(("constant", "domain", "domain", "edges", "noise", "cluster"))
_PLACES = st.lists(st.integers(-64, 63), max_size=3)
_SEEDS = st.integers(0, 255)
_FLOATS = st.floats(-4, 4, width=32, allow_subnormal=False) | st.sampled_from(
    (1.0, 0.0, -1.0, 0.1, 1e-3, 1e-8, 20.0, -20.0, 1e3)
)
_KINDS: dict[str, st.SearchStrategy[Any]] = {
    "bool": st.booleans(),
    "int": st.integers(-4, 9),
    "float": _FLOATS,
}


def attribute(attr: Attr) -> st.SearchStrategy[Any] | None:
    """A strategy for the attribute's value, or None if its declaration suggests none."""
    listed = attr.choices or attr.samples
    options = [st.sampled_from(listed)] if listed else []
    if not attr.choices and attr.kind in _KINDS:
        options.append(_KINDS[attr.kind])
    return st.one_of(options) if options else None


def source(draw: st.DrawFn, tensor: Tensor, part: Input, boundaries: Sequence[float]) -> Source:
    """A background with a few numbers planted in it. It shrinks to a constant with one of them.

    The choices do not depend on the size, so that a shape can shrink and leave them valid.
    """
    dtype, domain = tensor.dtype, domain_of(part)
    if part.scalar and part.domain:  # such as a learning rate
        return Values(domain.draw(tensor.shape, dtype, np.random.default_rng(draw(_SEEDS))))
    numbers = _numbers(dtype, tuple(boundaries))
    background, number, seed = draw(_BACKGROUNDS), draw(numbers), draw(_SEEDS)
    planted = {place: draw(numbers) for place in draw(_PLACES)}
    spread = abs(number) / 64 if math.isfinite(number) else 0
    span = {
        "constant": Range(number, number),
        "cluster": Range(number - spread, number + spread) if is_float(dtype) else domain,
        "noise": Range(-math.inf, math.inf),
    }.get(background, domain)
    rng = np.random.default_rng(seed)
    if tensor.size > MOST_EXPLICIT:
        edges = rng.choice(
            _edges(_of_a_part(dtype)), _EDGES_IN_A_RANGE if background == "edges" else 0
        )
        return Range(span.low, span.high, (*planted.values(), *_plain(edges)))
    recipes: dict[str, Source] = {"edges": Sprinkle(ValuePool(ALL_KINDS), domain), "noise": Noise()}
    values = np.array(recipes.get(background, span).draw((tensor.size,), dtype, rng))
    for place, planting in planted.items() if tensor.size else ():
        values[place % tensor.size] = round_to(planting, dtype)
    return Values(values.reshape(tensor.shape))


@functools.lru_cache(1024)
def _numbers(dtype: str, boundaries: tuple[float, ...]) -> st.SearchStrategy[Any]:
    if dtype == "bool":
        return st.integers(0, 1)
    dtype = _of_a_part(dtype)
    options = [st.sampled_from(_plain(_edges(dtype)))]
    if boundaries and (near := _plain(around(boundaries, dtype))):
        options.append(st.sampled_from(near))
    if not is_float(dtype):
        return st.one_of(*options, st.integers(*DTYPES[dtype].limits))
    most = float(finfo(dtype).max)
    return st.one_of(*options, st.floats(-8, 8), st.floats(-most, most, width=_width(dtype)))


@functools.cache
def _edges(dtype: str) -> Array:
    """The dtype's special values. 1 comes first, since values shrink to the first."""
    return np.concatenate([round_to([1], dtype), ValuePool(ALL_KINDS).values(dtype)])


def _of_a_part(dtype: str) -> str:
    return DTYPES[dtype].component.name if is_complex(dtype) else dtype


def _plain(values: Array) -> list[Any]:
    return list((values.astype(int) if values.dtype == bool else widen(values)).tolist())


def _width(dtype: str) -> Any:
    """Hypothesis knows the floats that numpy has. float32 holds each of the others."""
    return DTYPES[dtype].bits if DTYPES[dtype].in_numpy else 32

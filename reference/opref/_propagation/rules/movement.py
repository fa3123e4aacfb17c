"""Operations that only move elements: each takes its bound along."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from opref._propagation.enclosure import (
    NO_CHOICE,
    Enclosure,
    Field,
    Stretch,
    between,
    either,
    is_set,
)
from opref._propagation.trace import current
from opref.dtypes import Array

Mover = Callable[..., Array]

_MASKS = ("once", "open")
_ERRORS = ("error", "shared", "skew")


def move(mover: Mover, *sources: Enclosure) -> Enclosure:
    """`mover` takes an array for each source. It may also fill places with zeros."""
    only = sources[0] if len(sources) == 1 else None
    if only and only.is_uniform:
        return only.but(value=mover(only.value))
    if isinstance(only, Stretch):
        low, high = (mover(spread_over(end, only.value)) for end in only.ends)
        unsure = is_set(only.open) and mover(spread_over(only.open, only.value))
        return Stretch(mover(only.value), (low, high), only.grain, unsure)

    def moved(fields: Sequence[Field]) -> Field:
        first = fields[0]
        if all(type(x) in (bool, float) and x == first for x in fields):
            return first
        return mover(*(spread_over(x, s.value) for x, s in zip(fields, sources, strict=True)))

    fields = {name: moved([getattr(x, name) for x in sources]) for name in (*_MASKS, *_ERRORS)}
    gains = [x.gain for x in sources]
    fields["gain"] = max(gains) if all(type(x) is float for x in gains) else moved(gains)
    if any(x.size is not None for x in sources):
        fields["size"] = moved([x.magnitude for x in sources])
    if len(sources) == 1:
        fields["choices"] = tuple(moved([other]) for other in sources[0].choices)
        if sources[0].choices and sources[0].rankings is not None:
            fields["rankings"] = moved([sources[0].rankings])
    if any(x.grain for x in sources) and all(x.grain or x.is_given for x in sources):
        fields["grain"] = min(x.known_grain for x in sources)
    if any(x.nonnegative for x in sources):
        fields["nonnegative"] = all(x.is_nonnegative for x in sources)
    value = mover(*(x.value for x in sources))
    return Enclosure(value, relative=max(x.relative for x in sources), **fields)


def spread_over(field: Field, value: Array) -> Array:
    if isinstance(field, np.ndarray) and field.shape == value.shape:
        return field
    return np.broadcast_to(field, value.shape)


def pick(mask: Array, chosen: Enclosure, other: Enclosure) -> Enclosure:
    return move(lambda x, y: np.asarray(np.where(mask, x, y)), chosen, other)


def unite(nominal: Enclosure, other: Enclosure, where: Field) -> Enclosure:
    """`nominal`, but where the mask is set a kernel may as well have `other`."""
    where = spread_over(where, nominal.value)
    if nominal.value.dtype.kind == "b":
        differs = where & ((nominal.value != other.value) | other.open)
        return nominal.but(open=either(nominal.open, differs))
    (low, high), (other_low, other_high) = nominal.limits(), other.limits()
    both = between(
        nominal.value,
        np.minimum(low, other_low),
        np.maximum(high, other_high),
        open=either(nominal.open, other.open, np.isnan(low) != np.isnan(other_low)),
        grain=min(nominal.known_grain, other.known_grain) if nominal.is_float else 1.0,
    )
    return pick(where, both, nominal)


def select(condition: Enclosure, chosen: Enclosure, other: Enclosure) -> Enclosure:
    """`numpy.where`. A condition that is too close to call admits both."""
    mask = condition.value
    result = pick(mask, chosen, other)
    if is_set(condition.open):
        result = unite(result, pick(mask, other, chosen), condition.open)
    if result.is_float and not result.is_finite:
        leaks = either(_leaks(~mask, chosen, other), _leaks(mask, other, chosen))
        result = result.but(open=either(result.open, leaks))
    return result


def _leaks(hidden: Array, scores: Enclosure, filler: Enclosure) -> Field:
    """A kernel may add a mask of -inf rather than select it, and NaN or +inf then shows through."""
    if scores.is_given or filler.extremes[0] != -np.inf or not filler.is_given:
        return False
    if (scores.is_finite or scores.extremes[1] < np.inf) and not is_set(scores.open):
        return False
    return hidden & np.isneginf(filler.value) & (~(scores.value < np.inf) | scores.open)


def indexed(mover: Mover, sources: Sequence[Enclosure], indices: Sequence[Enclosure]) -> Enclosure:
    """`mover` takes the sources' arrays and then the indices', which may be in doubt.

    It reads from one source, or writes a second into a copy of the first.
    """

    def with_indices(chosen: Sequence[Array]) -> Enclosure:
        return move(lambda *arrays: mover(*arrays, *chosen), *sources)

    result = with_indices([index.value for index in indices])
    doubtful = [i for i, index in enumerate(indices) if not index.is_sure]
    if not doubtful:
        return result
    others = _other_indices(indices[doubtful[0]]) if len(doubtful) == 1 else None
    if others is None:
        current().lost = True
        return result
    ways = [[y if i in doubtful else x.value for i, x in enumerate(indices)] for y in others]
    for chosen in ways:
        try:
            alternative = with_indices(chosen)
        except (IndexError, RuntimeError):  # a kernel that rounds that way reads out of range
            current().lost = True
            return result
        result = unite(result, alternative, _differs(result, alternative))
    if len(sources) == 2:
        contested = _contested(mover, sources, [[index.value for index in indices], *ways])
        result = result.but(open=either(result.open, contested))
    return result


def _contested(mover: Mover, sources: Sequence[Enclosure], ways: list[list[Array]]) -> Field:
    """The places in doubt, if two elements meet in one of them: the one may hide the other."""
    target, new = (source.value for source in sources)
    numbers = np.arange(1.0, new.size + 1).reshape(new.shape)
    usual, *others = (mover(np.zeros(target.shape), numbers, *way) for way in ways)
    meet = any(np.count_nonzero(other) < np.count_nonzero(usual) for other in others)
    return meet and either(*(other != usual for other in others))


def _differs(one: Enclosure, other: Enclosure) -> Array:
    radii = spread_over(one.radius, one.value) != other.radius
    return np.asarray((one.value != other.value) | radii | other.open)


def _other_indices(index: Enclosure) -> Sequence[Array] | None:
    """Arrays that between them hold every index that a kernel may have. None if they are many."""
    if np.any(index.open):
        return None
    if index.choices:
        return None if (index.choices[0] == NO_CHOICE).any() else index.choices
    low, high = index.limits()
    return None if (high - low > 1).any() else [x.astype(index.value.dtype) for x in (low, high)]


def leaves(nested: Any) -> Iterator[Any]:
    """The items of nested lists, tuples and dicts."""
    if isinstance(nested, dict):
        nested = list(nested.values())
    if isinstance(nested, list | tuple):
        yield from itertools.chain.from_iterable(map(leaves, nested))
    else:
        yield nested


def mapped(change: Callable[[Any], Any], nested: Any) -> Any:
    """The same nesting, with each of its `leaves` changed."""
    if isinstance(nested, dict):
        return {key: mapped(change, item) for key, item in nested.items()}
    if isinstance(nested, list | tuple):
        items = [mapped(change, item) for item in nested]
        return items if isinstance(nested, list) else tuple(items)
    return change(nested)

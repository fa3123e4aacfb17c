"""Ordinary data of other kinds than uniform, for the operators whose faults uniform data hides."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from opconform._data.declared_cases import DEFAULT_DOMAIN
from opconform._model.sources import Range, from_slices, slices_shape
from opconform._model.tensor import Source
from opref.dtypes import DTYPES, Array, Kind, Shape, is_float

Domain = tuple[float, float] | None

_WIDE = (-100, 100)


@dataclass(frozen=True)
class Peaks:
    """Data for maxima and minima: each slice has a level, a peak and a trough of its own.

    The last slice ends in one, so that a kernel which drops the last element shows.
    """

    domain: Domain
    axes: tuple[int, ...]

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        count, length = slices_shape(shape, self.axes)
        rows = rng.uniform(-0.3, 0.3, (count, length)) + rng.uniform(-0.25, 0.25, (count, 1))
        for sign in rng.permutation([1, -1]):
            rows[np.arange(count), _places(count, length, rng)] = sign * rng.uniform(0.6, 1, count)
        low, high = self.domain or (DEFAULT_DOMAIN if is_float(dtype) else _WIDE)
        low = low if DTYPES[dtype].has_negatives else max(low, 0)
        return from_slices(low + (rows + 1) / 2 * (high - low), shape, self.axes, dtype)


@dataclass(frozen=True)
class Marks:
    """A `background` that adds and multiplies exactly, and one of `marks` in half the slices."""

    domain: Domain
    axes: tuple[int, ...]
    background: tuple[int, ...]
    marks: tuple[int, ...]

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        count, length = slices_shape(shape, self.axes)
        rows = rng.choice(self.background, (count, length))
        chosen = rng.random(count) < (0.5 if count > 1 else 1)
        # By chance alone, the ends of a line of results would seldom differ from their neighbours.
        if sum(n > 1 for axis, n in enumerate(shape) if axis not in self.axes) == 1:
            chosen[[-2, 0]], chosen[[1, -1]] = (not chosen[-1]), chosen[-1]
        marked = np.flatnonzero(chosen)
        rows[marked, _places(count, length, rng)[marked]] = rng.choice(self.marks, marked.size)
        if DTYPES[dtype].kind is Kind.UNSIGNED:
            rows = np.abs(rows)
        return from_slices(np.clip(rows, *self.domain or _WIDE), shape, self.axes, dtype)


@dataclass(frozen=True)
class Nonfinite:
    """Ordinary data mixed with NaN and infinities, so that is_nan and its kin give both answers."""

    domain: Domain

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        values = Range(*self.domain or DEFAULT_DOMAIN).draw(shape, dtype, rng)
        if is_float(dtype):
            chosen = np.asarray(rng.random(shape) < 0.75)
            values[chosen] = rng.choice([math.nan, math.inf, -math.inf], np.count_nonzero(chosen))
        return values


def recipes(domain: Domain, axes: tuple[int, ...], *, predicate: bool) -> Iterator[Source]:
    """Sources to try for an input whose slices lie along `axes`, the most ordinary first."""
    yield Peaks(domain, axes)
    yield Marks(domain, axes, (-1, 1), (-5, -3, -2, 2, 3, 5))
    yield Marks(domain, axes, (1,), (0,))
    yield Marks(domain, axes, (0,), (-3, -2, 2, 3))
    yield Nonfinite(domain) if predicate else Range(*domain or _WIDE)


def _places(count: int, length: int, rng: np.random.Generator) -> Array:
    places = rng.integers(0, length, count)
    places[-1] = length - 1
    return places

"""Which elements of an axis each result reads. A pool works through one axis at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from opref._families.windows import Axis
from opref.dtypes import Array, Shape


@dataclass(frozen=True)
class Taps:
    """`at` has a column of places for each result. Those outside of `length` are gaps."""

    at: Array
    length: int

    @classmethod
    def sliding(cls, axis: Axis, length: int, count: int) -> Self:
        starts = np.arange(count) * axis.stride - axis.before
        return cls(starts + axis.dilation * np.arange(axis.window)[:, None], length)

    @classmethod
    def adaptive(cls, length: int, count: int) -> Self:
        """Window i is from floor(i * length / count) up to ceil((i + 1) * length / count)."""
        edges = np.arange(count + 1) * length
        starts, ends = edges[:-1] // count, -(-edges[1:] // count)
        at = starts + np.arange((ends - starts).max())[:, None]
        return cls(np.where(at < ends, at, -1), length)

    @property
    def inside(self) -> Array:
        return np.asarray((self.at >= 0) & (self.at < self.length))

    def gathered(self, x: Array, axis: int, gap: Any) -> Array:
        """`x` with two axes in place of one: the taps, and then the results."""
        found, inside = np.take(x, self.at, axis, mode="clip"), self.inside
        if not inside.all():
            np.moveaxis(found, (axis, axis + 1), (-2, -1))[..., ~inside] = gap
        return found

    def inverted(self) -> "Taps":
        """For each element, the results that read it."""
        results, places = np.nonzero(self.inside)[1], self.at[self.inside]
        order = np.argsort(places, kind="stable")
        places = places[order]
        turns = np.arange(places.size) - np.searchsorted(places, places)
        at = np.full((turns.max(initial=0) + 1, self.length), -1)
        at[turns, places] = results[order]
        return Taps(at, self.at.shape[1])


def most_terms(taps: Sequence[Taps]) -> int:
    """The most elements that any window reads."""
    return math.prod(len(each.at) for each in taps)


def window_sums(x: Array, taps: Sequence[Taps]) -> Array:
    """Over the last axes of `x`, one for each of `taps`."""
    for axis, each in enumerate(taps, x.ndim - len(taps)):
        x = each.gathered(x, axis, 0).sum(axis)
    return x


def sums_at(x: Array, places: Array, image: Shape) -> Array:
    """Adds each element to its place in the flattened image of its own sample and channel."""
    planes, size = x.shape[:2], int(np.prod(image))
    starts = np.arange(len(x) * planes[1]).reshape(*planes, *[1] * len(image)) * size
    found = np.bincount((starts + places).ravel(), x.ravel(), starts.size * size)
    return found.reshape(*planes, *image)


def window_maxima(x: Array, taps: Sequence[Taps]) -> Array:
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    for axis, each in enumerate(taps, x.ndim - len(taps)):
        x = each.gathered(x, axis, lowest).max(axis)
    return x


def first_maxima(x: Array, taps: Sequence[Taps]) -> Array:
    """The first place of each window's maximum, or of its first NaN, in a flattened image."""
    image = x.shape[-len(taps) :]
    x = x.astype(np.promote_types(x.dtype, np.float64))
    places = np.broadcast_to(np.arange(np.prod(image)).reshape(image), x.shape)
    for axis, each in reversed(list(enumerate(taps, x.ndim - len(taps)))):
        values, places = each.gathered(x, axis, -np.inf), each.gathered(places, axis, -1)
        wins = (values == values.max(axis, keepdims=True)) | np.isnan(values)
        first = (wins & (places >= 0)).argmax(axis, keepdims=True)
        x, places = (np.take_along_axis(a, first, axis).squeeze(axis) for a in (values, places))
    return places


def coordinates_of(places: Array, image: Shape) -> list[Array]:
    """numpy 2.4 unravels a large array wrongly if its last axis is 1, so it gets a flat one."""
    return [each.reshape(places.shape) for each in np.unravel_index(places.ravel(), image)]


def holds_places(places: Array, taps: Sequence[Taps]) -> Array:
    """Whether each result's window has that place of a flattened image."""
    image: Shape = tuple(each.length for each in taps)
    found = (places >= 0) & (places < np.prod(image))
    coordinates = coordinates_of(np.where(found, places, 0), image)
    for axis, (each, wanted) in enumerate(zip(taps, coordinates, strict=True), -len(taps)):
        met = np.moveaxis(wanted, axis, -1)[..., None, :] == each.at
        found &= np.moveaxis(met.any(-2), -1, axis)
    return np.asarray(found)


def sizes_of(masks: Sequence[Array]) -> Array:
    """How many taps each window has, given for each axis the mask of those that count."""
    total = np.ones((), np.int64)
    for mask in masks:
        total = np.multiply.outer(total, mask.sum(0))
    return total

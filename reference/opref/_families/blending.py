"""Interpolation, with the error of a kernel whose coordinates and weights are rounded.

A rounded coordinate moves weight from one pixel to the next. So each axis is also blended at both
ends of the coordinate's range, and the result may move as far as those do: not at all where the
image is flat.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from opref.bounds import Estimate
from opref.bounds._precision import precision
from opref.bounds._sums import overflows
from opref.dtypes import Array

SINGLE = 2.0**-24
_SURELY_READ = 2.0**-10  # no kernel takes a weight above this for 0, and skips its pixel


def coordinate_roundoff() -> float:
    """A kernel that computes in 16 bits still needs float32 to count pixels."""
    return min(precision().u, SINGLE)


@dataclass(frozen=True)
class Filter:
    """A pixel's weight by its distance. `slack` is the error of a computed one, in units of u."""

    weight: Callable[[Array], Array]
    radius: float
    slack: float


linear = Filter(lambda d: np.maximum(1 - d, 0), 1, 4)


def cubic(a: float) -> Filter:
    """Keys's filter. The terms of its outer polynomial reach 16 * a, and cancel."""

    def weight(d: Array) -> Array:
        inner, outer = ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) ** 2
        return np.where(d <= 1, inner, np.where(d < 2, outer, 0))

    return Filter(weight, 2, 64 * max(abs(a), 0.5))


@dataclass(frozen=True)
class Weights:
    """The taps of each result along one axis. In every array, they are the first axis.

    Attributes:
        each: Their weights at the coordinate, and at the two ends of its range.
        slack: The error of each weight, in units of u. It is 0 for a tap that no kernel reads.
    """

    at: Array
    each: tuple[Array, ...]
    slack: Array

    @classmethod
    def around(cls, centre: Array, doubt: Array, shape: Filter, stretch: float = 1) -> Self:
        reach = shape.radius * stretch + doubt
        count = math.floor(2 * np.max(reach, initial=shape.radius)) + 1
        at = np.add.outer(np.arange(count), np.ceil(centre - reach).astype(np.int64))
        ends = centre, centre - doubt, centre + doubt
        each = tuple(shape.weight(np.abs(at - end) / stretch) for end in ends)
        return cls(at, each, shape.slack * (np.abs(at - centre) <= reach))

    def inside(self, length: int) -> Self:
        """Without the taps that lie outside of the image."""
        return self.only((self.at >= 0) & (self.at < length))

    def only(self, kept: Array) -> Self:
        return replace(self, each=tuple(w * kept for w in self.each), slack=self.slack * kept)

    def normalised(self) -> Self:
        totals = [np.where(w.sum(0) == 0, 1, w.sum(0)) for w in self.each]
        each = tuple(w / total for w, total in zip(self.each, totals, strict=True))
        # The errors of the other weights come back through their total.
        slack = (self.slack + np.abs(each[0]) * self.slack.sum(0)) / np.abs(totals[0])
        return replace(self, each=each, slack=slack)

    def shaped(self, change: Callable[[Array], Array]) -> Self:
        return replace(self, each=tuple(map(change, self.each)), slack=change(self.slack))


@dataclass(frozen=True)
class Blend:
    """An image that is blended along some of its axes.

    Attributes:
        value: With 0 in place of each pixel that is not finite.
        size: That of the terms before they cancel.
        error: What the coordinates and the weights add, in units of u.
        nonfinite: If some pixels are not finite, three arrays: what they add to the value, where a
            kernel may have read one, and where it must have read a NaN.
    """

    value: Array
    size: Array
    error: Array
    nonfinite: tuple[Array, ...] = ()

    @classmethod
    def of(cls, x: Array) -> Self:
        finite, error = np.isfinite(x), np.zeros(x.shape, x.dtype)
        if finite.all():
            return cls(x, np.abs(x), error)
        value = np.where(finite, x, 0)
        return cls(value, np.abs(value), error, (np.where(finite, 0, x), ~finite, np.isnan(x)))

    def moved(self, move: Callable[[Array], Array]) -> "Blend":
        return Blend(
            move(self.value), move(self.size), move(self.error), tuple(map(move, self.nonfinite))
        )

    def along(self, axis: int, weights: Weights) -> "Blend":
        """All lines along the axis have the same taps. One past an end reads that end."""
        after = (1,) * (self.value.ndim - axis - 1)
        near = self.moved(lambda x: np.take(x, weights.at, axis, mode="clip"))
        return near._summed(axis, weights.shaped(lambda w: w.reshape(*w.shape, *after)))

    def at_points(self, tables: Sequence[Weights]) -> "Blend":
        """A value for each image, channel and point. Each table is by image, and then by point."""
        batch, channels, *image = self.value.shape
        rank = len(image)

        def spread(i: int, table: Array) -> Array:
            """With an axis for the channels, and one for the taps of each axis up to its own."""
            return np.expand_dims(np.moveaxis(table, 0, 1), tuple(range(1, i + 2)))

        each = [
            np.expand_dims(spread(i, t.at), tuple(range(i + 3, rank + 2)))
            for i, t in enumerate(tables)
        ]
        at = np.ravel_multi_index(tuple(each), image, mode="clip")
        planes = np.arange(batch * channels).reshape(batch, channels, *[1] * (rank + 1))
        at = at + planes * math.prod(image)
        near = self.moved(lambda x: x.take(at))
        for i in reversed(range(rank)):
            near = near._summed(i + 2, tables[i].shaped(functools.partial(spread, i)))
        return near

    def left_open(self, where: Array) -> "Blend":
        if not where.any():
            return self
        added, read, is_nan = self.nonfinite or (np.zeros(self.value.shape), where, False)
        nonfinite = np.broadcast_arrays(added, read | where, is_nan & ~where)
        return replace(self, nonfinite=tuple(nonfinite))

    def estimate(self, roundings: float) -> Estimate:
        """A kernel may subtract neighbours, whatever their weights, so their sum must fit."""
        error = self.error + roundings * self.size
        unsure = overflows(np.maximum(2 * self.size, self.error / linear.slack))
        if not self.nonfinite:
            return Estimate(self.value, error, 4 * roundings, False, unsure)
        added, read, is_nan = self.nonfinite
        return Estimate(self.value + added, error, 4 * roundings, False, (unsure | read) & ~is_nan)

    def _summed(self, axis: int, weights: Weights) -> "Blend":
        centre, *ends = (w.astype(self.value.dtype) for w in weights.each)
        slack = weights.slack.astype(self.value.dtype)

        def total(w: Array, x: Array) -> Array:
            return np.asarray((w * x).sum(axis))

        shifts = ((end - weights.each[0]).astype(centre.dtype) for end in weights.each[1:])
        drift = np.maximum(*(np.abs(total(shift, self.value)) for shift in shifts))
        most = np.maximum(*map(np.abs, ends))
        error = total(most, self.error) + total(slack, self.size) + drift / precision().u
        nonfinite: tuple[Array, ...] = ()
        if self.nonfinite:
            added, read, is_nan = self.nonfinite
            is_surely_read = np.minimum(*map(np.abs, ends)) > _SURELY_READ
            added = total(centre, np.where(centre == 0, 0, added))
            masks = read & (slack > 0), is_nan & is_surely_read
            nonfinite = added, *(np.asarray(mask.any(axis)) for mask in masks)
        return Blend(total(centre, self.value), total(most, self.size), error, nonfinite)

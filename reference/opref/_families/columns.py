"""The three products of a convolution, on ordinary arrays. Each is one matrix product."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opref._families.windows import Axis
from opref.dtypes import Array, Shape


@dataclass(frozen=True)
class Columns:
    """The windows on an `image`, of which there are `counts`, as the columns of matrices.

    A transposed convolution goes the other way: its result is the image.
    """

    axes: Sequence[Axis]
    image: Shape
    counts: Shape
    groups: int = 1

    @property
    def window(self) -> Shape:
        return tuple(axis.window for axis in self.axes)

    def forward(self, x: Array, weight: Array) -> Array:
        y = np.matmul(*self.factors(x, weight))
        return np.asarray(y.reshape(len(x), len(weight), *self.counts))

    def factors(self, x: Array, weight: Array) -> tuple[Array, Array]:
        """The filters as rows and the windows as columns, in a matrix for each group."""
        return self._rows(weight), self._unfolded(x)

    def to_image(self, y: Array, weight: Array) -> Array:
        columns = self._rows(weight).mT @ self._grouped(y)
        return self.folded(columns, self.groups * weight.shape[1])

    def to_weight(self, x: Array, y: Array) -> Array:
        sums = _batch_last(self._grouped(y)) @ _batch_last(self._unfolded(x)).mT
        return np.asarray(sums.reshape(y.shape[1], x.shape[1] // self.groups, *self.window))

    def folded(self, columns: Array, channels: int) -> Array:
        """Adds each element of each window to its place in the image."""
        columns = columns.reshape(len(columns), channels, *self.window, *self.counts)
        padded = self._blank(columns)
        for tap in np.ndindex(self.window):
            each = zip(tap, self.axes, self.counts, strict=True)
            places = (_steps(i * axis.dilation, axis.stride, count) for i, axis, count in each)
            padded[:, :, *places] += columns[:, :, *tap]
        return padded[:, :, *self._inside]

    def _unfolded(self, x: Array) -> Array:
        padded, rank = x, len(self.axes)
        if any(axis.before or axis.after for axis in self.axes):
            padded = self._blank(x)
            padded[:, :, *self._inside] = x
        spatial = tuple(range(2, 2 + rank))
        spans = tuple(axis.span for axis in self.axes)
        starts = (_steps(0, axis.stride, n) for axis, n in zip(self.axes, self.counts, strict=True))
        taps = (_steps(0, axis.dilation, axis.window) for axis in self.axes)
        windows = sliding_window_view(padded, spans, spatial)[:, :, *starts, *taps]
        terms = x.shape[1] // self.groups * math.prod(self.window)
        shape = len(x), self.groups, terms, math.prod(self.counts)
        return np.moveaxis(windows, spatial, range(-rank, 0)).reshape(shape)

    def _rows(self, weight: Array) -> Array:
        return weight.reshape(self.groups, len(weight) // self.groups, -1)

    def _grouped(self, y: Array) -> Array:
        return y.reshape(len(y), self.groups, y.shape[1] // self.groups, math.prod(self.counts))

    def _blank(self, like: Array) -> Array:
        lengths = (a.before + n + a.after for a, n in zip(self.axes, self.image, strict=True))
        return np.zeros((*like.shape[:2], *lengths), like.dtype)

    @property
    def _inside(self) -> list[slice]:
        return [slice(a.before, a.before + n) for a, n in zip(self.axes, self.image, strict=True)]


def _steps(start: int, step: int, count: int) -> slice:
    return slice(start, start + (count - 1) * step + 1, step)


def _batch_last(matrices: Array) -> Array:
    """A matrix for each group, with the columns of all images side by side."""
    batch, groups, rows, columns = matrices.shape
    return np.moveaxis(matrices, 0, 2).reshape(groups, rows, batch * columns)

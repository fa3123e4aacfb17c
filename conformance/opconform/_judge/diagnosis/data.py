"""The values that controls are filled with."""

import math
from dataclasses import dataclass

import numpy as np

from opconform._data import draw_tensor
from opconform._model.sources import Range, Values
from opconform._model.tensor import Source, Tensor
from opref.dtypes import Array, Shape, bits, cast_to, is_float, round_to

# The ends of a domain are often boundaries, so ordinary data stays this share of it away from
# them. The odd divisor keeps the new ends from being round numbers too.
_INSET_DIVISOR = 29
# Sorting takes some 30 bytes for each element, so a larger tensor repeats a block of this size.
_MOST_SORTED, _BLOCK = 1 << 21, 1 << 16


@dataclass(frozen=True)
class DrawnUnderOldView:
    """The values that a tensor had under another view, which may have repeated some."""

    tensor: Tensor

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        return draw_tensor(self.tensor, rng)


@dataclass(frozen=True)
class _Repeated:
    """A tensor's values, over and over or cut short."""

    tensor: Tensor

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        return np.resize(draw_tensor(self.tensor, rng), shape)


@dataclass(frozen=True, eq=False)
class Cyclic:
    """The values, repeated or cut short along each axis."""

    values: Array

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        places = (np.arange(n) % m for n, m in zip(shape, self.values.shape, strict=True))
        return cast_to(np.array(self.values[np.ix_(*places)]), dtype)


@dataclass(frozen=True)
class Ordinary:
    """Values within a domain that hit no boundary and no tie, and differ from the next input's."""

    domain: tuple[float, float]
    avoided: tuple[float, ...]
    position: int

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        low, high = self.domain
        if not is_float(dtype):  # 0 is special as a divisor
            source = Range(0, 1) if dtype == "bool" else Range(max(low, 1), max(high, 1))
            return source.draw(shape, dtype, rng)
        inset = (high - low) / _INSET_DIVISOR
        values = Range(low + inset, high - inset).draw((math.prod(shape),), dtype, rng)
        patterns = bits(values)
        # The last two bits become 11 or 01, by turns from one input to the next. So no value is
        # round, and no two neighbouring inputs tie. A boundary then gets its third bit flipped.
        patterns[:] = (patterns | 3) - 2 * (self.position % 2)
        patterns[np.isin(patterns, bits(round_to(self.avoided, dtype)))] ^= 4
        return values.reshape(shape)


@dataclass(frozen=True)
class Rising:
    """Ordinary values in which the last of each axis is the largest or, falling, the least.

    So even a maximum shows whether a kernel reaches the end.
    """

    ordinary: Ordinary
    falls: bool

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        if math.prod(shape) <= _MOST_SORTED:
            return self._sorted(shape, dtype, rng)
        side = max(int(_BLOCK ** (1 / sum(n > 1 for n in shape))), 4) // 2 * 2  # an odd period
        values = self._sorted(tuple(min(n, side) for n in shape), dtype, rng)
        for axis, n in enumerate(shape):
            if n > side:
                body, last = np.split(values, [side - 1], axis)
                times = [-(-n // (side - 1)) if i == axis else 1 for i in range(len(shape))]
                repeated = np.split(np.tile(body, times), [n - 1], axis)[0]
                values = np.concatenate([repeated, last], axis)
        return values

    def _sorted(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        ends = sum(
            (i == n - 1 for i, n in zip(np.indices(shape, sparse=True), shape, strict=True)),
            np.zeros(shape, np.int8),
        )
        if dtype == "bool":
            return np.asarray((ends == len(shape)) != self.falls)
        values = self.ordinary.draw(shape, dtype, rng).ravel()
        ascending = np.argsort(values.astype(np.float64))
        placed = np.empty_like(values)
        order = np.argsort(ends + rng.random(shape), axis=None)
        placed[order] = values[ascending[::-1] if self.falls else ascending]
        # Ordinary data has its extremes several times over.
        end = self.ordinary.domain[0 if self.falls else 1]
        placed[-1:] = (
            end if is_float(dtype) else placed[-1:].astype(np.int64) + (-1 if self.falls else 1)
        )
        return placed.reshape(shape)


@dataclass(frozen=True)
class Cancelling:
    """Small whole numbers, positive in the first half of the longest axis and negative after it.

    Their sum is small and any product of two is exact, so only an accumulator can spoil it.
    """

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        axis = int(np.argmax(shape)) if shape else 0
        values = np.atleast_1d(rng.integers(1, 4, shape))
        rows = np.moveaxis(values, axis, 0)
        half = len(rows) // 2
        rows[len(rows) - half :] = -rng.permuted(rows[:half], axis=0)
        return cast_to(values.reshape(shape), dtype)


def for_any_shape(tensor: Tensor) -> Source | None:
    """The tensor's data in a form that fills any shape.

    Explicit values are repeated. Without them a control might pass, and the shape get the blame.
    """
    if isinstance(tensor.source, DrawnUnderOldView):
        return for_any_shape(tensor.source.tensor)
    if tensor.fixed or isinstance(tensor.source, Values):
        return _Repeated(tensor) if tensor.size else None
    return tensor.source

"""Where an input's values come from: a range to draw in, or explicit values."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from opref.dtypes import (
    DTYPES,
    Array,
    Shape,
    bits,
    cast_to,
    finfo,
    is_complex,
    is_float,
    round_to,
)

_BLOCK = 1 << 15  # float64 samples are made in pieces that stay in the cache
_MOST_COPIES = 2048  # of one planted value


@dataclass(frozen=True, eq=False)
class Range:
    """TTK's data range: samples of a closed interval, with its ends and `extras` planted in."""

    low: float = -2
    high: float = 2
    extras: tuple[float, ...] = ()

    # By text, so that NaN equals NaN and -0 differs from 0.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Range) and self._text() == other._text()

    def __hash__(self) -> int:
        return hash(self._text())

    def _text(self) -> str:
        return repr((self.low, self.high, self.extras))

    @np.errstate(all="ignore")
    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        if is_complex(dtype):
            parts = self.draw((*shape, 2), DTYPES[dtype].component.name, rng)
            return parts.view(DTYPES[dtype].numpy)[..., 0]
        fill = self._floats if is_float(dtype) else self._bools if dtype == "bool" else self._ints
        values, planted = fill(math.prod(shape), dtype, rng)
        patterns = bits(planted)
        if len(distinct := dict.fromkeys(patterns.tolist())) < planted.size:
            planted = np.array([*distinct], patterns.dtype).view(planted.dtype)
        return _plant(values, planted, rng).reshape(shape)

    def holds_an_integer(self, dtype: str) -> bool:
        low, high = self._integer_bounds(dtype)
        return low <= high

    @property
    def constant(self) -> bool:
        return self.low == self.high or (math.isnan(self.low) and math.isnan(self.high))

    def _floats(self, count: int, dtype: str, rng: np.random.Generator) -> tuple[Array, Array]:
        if DTYPES[dtype].only_powers:
            return self._powers(count, dtype, rng)
        planted = round_to(np.array([self.low, self.high, *self.extras], np.float64), dtype)
        if self.constant:
            return np.repeat(planted[:1], count), planted
        most = float(finfo(dtype).max)
        low, high = sorted(_finite(bound, -most, most) for bound in (self.low, self.high))
        whole = dtype != "float64" and min(-low, high) >= 0.99 * most
        sample = _over_magnitudes(dtype, rng) if whole else _uniform(low, high, rng)
        values, direct = np.empty(count, DTYPES[dtype].numpy), DTYPES[dtype].in_numpy
        for start in range(0, count, _BLOCK):
            block = sample(min(_BLOCK, count - start))
            if not direct:  # ml_dtypes goes through float32 too, but takes far longer about it
                block = round_to(block.astype(np.float32), dtype)
            values[start : start + _BLOCK] = block
        return values, planted

    def _powers(self, count: int, dtype: str, rng: np.random.Generator) -> tuple[Array, Array]:
        """The sizes of float32 samples, as the type has no sign. Its least value stands for 0."""
        least = finfo(dtype).tiny.astype(np.float32)
        values, planted = (
            np.maximum(np.abs(x), least) for x in self._floats(count, "float32", rng)
        )
        return round_to(np.minimum(values, float(finfo(dtype).max)), dtype), round_to(
            planted, dtype
        )

    def _ints(self, count: int, dtype: str, rng: np.random.Generator) -> tuple[Array, Array]:
        low, high = self._integer_bounds(dtype)
        extras = [_clamp(x, math.trunc, dtype) for x in self.extras if math.isfinite(x)]
        kind = DTYPES[dtype].numpy
        if low < high:
            drawn_as = kind if DTYPES[dtype].in_numpy else np.int8
            values = cast_to(rng.integers(low, high, count, drawn_as, endpoint=True), dtype)
        else:
            values = np.full(count, high, kind)
        return values, np.array([min(low, high), high, *extras], kind)

    def _integer_bounds(self, dtype: str) -> tuple[int, int]:
        up, down = (math.trunc, math.trunc) if self.constant else (math.ceil, math.floor)
        return _clamp(self.low, up, dtype), _clamp(self.high, down, dtype)

    def _bools(self, count: int, _: str, rng: np.random.Generator) -> tuple[Array, Array]:
        planted = np.array([x != 0 for x in (self.low, self.high, *self.extras)])
        low, high = sorted(_finite(bound, 0, 1) for bound in (self.low, self.high))
        if low <= 0 and high >= 1:
            return rng.integers(0, 2, count, np.bool_), planted
        # A uniform sample of any other interval is zero only if the interval is.
        return np.full(count, planted[0] if self.constant else bool(low or high)), planted


def _finite(bound: float, least: float, most: float) -> float:
    if math.isinf(bound):
        return most if bound > 0 else least
    return 0 if math.isnan(bound) else bound


def _clamp(bound: float, whole: Callable[[float], int], dtype: str) -> int:
    least, greatest = DTYPES[dtype].limits
    return max(least, min(greatest, whole(_finite(bound, least, greatest))))


def _uniform(low: float, high: float, rng: np.random.Generator) -> Callable[[int], Array]:
    low, high = float(low), float(high)
    if math.isinf(high - low):
        return lambda count: 2 * rng.uniform(low / 2, high / 2, count)

    def sample(count: int) -> Array:
        values = rng.random(count)
        values *= high - low
        values += low
        return values

    return sample


def _over_magnitudes(dtype: str, rng: np.random.Generator) -> Callable[[int], Array]:
    # Exponents -3 to 4 for float16, and -36 to 38 for float32 and bfloat16.
    info = finfo(dtype)
    first, last = math.ceil(math.log10(info.tiny)) + 1, math.floor(math.log10(info.max))
    powers = 10.0 ** np.arange(first, last + 1) if first <= last else np.array([float(info.max)])
    fraction = _uniform(-1, 1, rng)
    return lambda count: fraction(count) * powers.take(rng.integers(0, powers.size, count))


def _plant(values: Array, planted: Array, rng: np.random.Generator) -> Array:
    n, m = values.size, planted.size
    if m == 1 or n == 0:
        return values
    if n < m:
        return np.concatenate([values, planted])[rng.choice(n + m, n, replace=False)]
    copies = max(1, min(n // (4 * m), _MOST_COPIES))
    values[rng.choice(n, m * copies, replace=False)] = planted.repeat(copies)
    return values


def slices_shape(shape: Shape, axes: tuple[int, ...]) -> tuple[int, int]:
    """How many slices over `axes` a tensor has, and their length."""
    length = math.prod(shape[axis] for axis in axes)
    return math.prod(shape) // length, length


def from_slices(rows: Array, shape: Shape, axes: tuple[int, ...], dtype: str) -> Array:
    """The tensor whose slices over `axes` are the rows of a matrix."""
    order = [axis for axis in range(len(shape)) if axis not in axes] + list(axes)
    values = cast_to(rows, dtype).reshape([shape[axis] for axis in order])
    return values.transpose([order.index(axis) for axis in range(len(shape))])


@dataclass(frozen=True, eq=False, init=False)
class Values:
    """Explicit contents: reshaped to the tensor if their count fits, and otherwise broadcast."""

    array: Array

    def __init__(self, values: ArrayLike) -> None:
        array = np.array(values, order="C")
        array.flags.writeable = False
        object.__setattr__(self, "array", array)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Values) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[object, ...]:
        return self.array.dtype, self.array.shape, self.array.tobytes()

    def fits(self, shape: Shape) -> bool:
        pairs: Iterable[tuple[int, int]] = zip(self.array.shape[::-1], shape[::-1], strict=False)
        broadcasts = self.array.ndim <= len(shape) and all(a in (1, b) for a, b in pairs)
        return broadcasts or self.array.size in (1, math.prod(shape))

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator | None = None) -> Array:
        values = cast_to(self.array, dtype)
        if values.size == math.prod(shape):
            return values.reshape(shape).copy()
        return np.broadcast_to(values.reshape(()) if values.size == 1 else values, shape).copy()

"""Float types that no dependency has, each given by the value of every pattern of its bits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Limits:
    """The members of `numpy.finfo` that such a type has. Its precision is that at 1."""

    max: float
    tiny: float
    smallest_subnormal: float
    nmant: int

    @property
    def min(self) -> float:
        return -self.max

    @property
    def eps(self) -> float:
        return 2.0**-self.nmant

    @property
    def minexp(self) -> int:
        return int(math.log2(self.tiny))


@dataclass(frozen=True)
class FloatTable:
    """A float type whose first bit is the sign.

    Attributes:
        size: The size that the other bits stand for. That of an infinity is where it would lie.
        ties_away: Ties round away from zero, and not to the even pattern.
        nan: The pattern of NaN, if any. It takes the place of negative zero.
    """

    bits: int
    size: Callable[[int], float]
    limits: Limits
    ties_away: bool = False
    nan: int | None = None

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """By byte. Bits above the type's own are ignored."""
        sizes = np.where(self._sizes > self.limits.max, np.inf, self._sizes)
        values = np.concatenate([sizes, -sizes])
        if self.nan is not None:
            values[self.nan] = np.nan
        return np.tile(values, 256 // values.size)

    def nearest(self, values: NDArray[np.float64]) -> NDArray[np.uint8]:
        """The pattern that each value rounds to. Without a NaN, that becomes zero."""
        flat = values.ravel()
        ascending, sizes = self._ascending, np.abs(flat)
        middles = self._sizes[ascending[:-1]] / 2 + self._sizes[ascending[1:]] / 2
        rank = np.searchsorted(middles, sizes, "right")
        if not self.ties_away:
            rank -= (ascending[rank] % 2 == 1) & (sizes == middles[rank - 1])
        codes = ascending[rank]
        negative = np.signbit(flat) if self.nan is None else np.signbit(flat) & (codes != 0)
        codes[negative] |= 1 << self.bits - 1
        codes[np.isnan(flat)] = self.nan or 0
        return codes.reshape(values.shape)

    def spacing(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """The step from the size at or below each value to the next."""
        sizes = self._sizes[self._ascending]
        rank = np.searchsorted(sizes[:-1], np.abs(values), "right") - 1
        return np.asarray(np.diff(sizes)[rank])

    @cached_property
    def _sizes(self) -> NDArray[np.float64]:
        return np.array([self.size(code) for code in range(1 << self.bits - 1)])

    @cached_property
    def _ascending(self) -> NDArray[Any]:
        return np.argsort(self._sizes).astype(np.uint8)


# The prefix that follows the sign of a hifloat8, and the width of the exponent that it announces.
_DOTS = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}


def _hifloat8_size(code: int) -> float:
    """The exponent is a sign and a magnitude whose leading 1 is left out. The fraction is the rest.

    After the prefix 0000, the other three bits count powers of two from 2**-22.
    """
    if code < 8:
        return 2.0 ** (code - 23) if code else 0.0
    text = f"{code:07b}"
    dot = next(dot for dot in _DOTS if text.startswith(dot))
    end = len(dot) + _DOTS[dot]
    field, fraction = text[len(dot) : end], text[end:]
    exponent = int("1" + field[1:], 2) if field else 0
    exponent = -exponent if field.startswith("1") else exponent
    return math.ldexp(int("1" + fraction, 2), exponent - len(fraction))


HIFLOAT8 = FloatTable(
    8, _hifloat8_size, Limits(2.0**15, 2.0**-15, 2.0**-22, 3), ties_away=True, nan=0x80
)
FLOAT4_E1M2 = FloatTable(4, lambda code: code / 4, Limits(1.75, 1.0, 0.25, 2))

"""Sources of probe data. They are small, and turn into arrays in the worker."""

import math
from dataclasses import dataclass

import numpy as np

from opconform._model.tensor import Source
from opconform._probes.pools import around, held, pool
from opref.dtypes import DTYPES, Array, Shape, from_bits, round_to


@dataclass(frozen=True)
class ValuePool:
    """The values of some `kinds`, some `numbers`, and those `near` some points."""

    kinds: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    near: tuple[float, ...] = ()

    def values(self, dtype: str) -> Array:
        parts = [pool(kind, dtype) for kind in self.kinds]
        parts += [held(self.numbers, dtype)] if self.numbers else []
        parts += [around(self.near, dtype)] if self.near else []
        values = np.concatenate(parts)
        return values if values.size else round_to([1], dtype)


@dataclass(frozen=True)
class Cycle:
    """Repeats a pool's values, each `hold` times in a row.

    Inputs with different holds meet in every combination of values.
    """

    pool: ValuePool
    hold: int = 1

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        values = self.pool.values(dtype)
        return values[np.arange(math.prod(shape)) // self.hold % values.size].reshape(shape)


@dataclass(frozen=True)
class Sprinkle:
    """Values of a pool at a random `share` of the places, and `base` at the others."""

    pool: ValuePool
    base: Source
    share: float = 0.5

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        values = np.array(self.base.draw(shape, dtype, rng))
        chosen = np.asarray(rng.random(shape) < self.share)
        values[chosen] = rng.choice(self.pool.values(dtype), np.count_nonzero(chosen))
        return values


@dataclass(frozen=True)
class BitPatterns:
    """Consecutive bit patterns."""

    first: int = 0

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        patterns = np.arange(self.first, self.first + math.prod(shape))
        return from_bits(patterns, dtype).reshape(shape)


@dataclass(frozen=True)
class Noise:
    """Random bit patterns, which spread evenly over the magnitudes of a float."""

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        if dtype == "bool":
            return np.asarray(rng.integers(0, 2, shape, np.bool_))
        noise = rng.bytes(math.prod(shape) * DTYPES[dtype].size_of(1))
        if DTYPES[dtype].bits < 8:
            return from_bits(np.frombuffer(noise, np.uint8), dtype).reshape(shape)
        return np.frombuffer(noise, DTYPES[dtype].numpy).reshape(shape)

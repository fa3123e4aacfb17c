"""Where a piece of a large case lies in one of its outputs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opref.dtypes import Array, Shape

_BLOCK = 1 << 17


@dataclass(frozen=True)
class Place:
    """`shape` is the whole output's. `part` is a run of its flat elements, or a box."""

    shape: Shape
    part: slice | tuple[slice, ...] = field(default_factory=lambda: slice(0, None))

    def of(self, values: Array) -> Array:
        """The piece of an array that broadcasts to the whole. A view, if that is dense."""
        is_whole = values.shape == self.shape
        whole = values if is_whole else np.broadcast_to(values, self.shape)
        if isinstance(self.part, tuple):
            box: Any = (*self.part, ...)
            return np.asarray(whole[box])
        if is_whole and values.flags.c_contiguous:
            return values.reshape(-1)[self.part]
        return np.asarray(whole.flat[self.part])

    def in_whole(self, places: Any) -> Any:
        """Flat places in the piece, as flat places in the whole."""
        if isinstance(self.part, slice):
            return places + self.part.start
        if not self.part:
            return places
        within = np.unravel_index(places, [part.stop - part.start for part in self.part])
        index = [i + part.start for i, part in zip(within, self.part, strict=True)]
        return np.ravel_multi_index(index, self.shape)

    def index(self, place: int) -> tuple[int, ...]:
        """In the whole, of one flat place in the piece."""
        return tuple(map(int, np.unravel_index(self.in_whole(place), self.shape)))


def blocks_of(x: Array) -> Iterator[Array]:
    """Views that cover `x`, since the input of a large reduction is too large to widen."""
    if x.size <= _BLOCK:
        yield x
        return
    for half in np.array_split(x, 2, int(np.argmax(x.shape))):
        yield from blocks_of(half)

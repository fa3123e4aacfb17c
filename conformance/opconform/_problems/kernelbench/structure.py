"""What a candidate may rely on in the data of `get_inputs`, and how to keep that in other data.

That `torch.rand` gives nothing negative is no structure: it is why a ReLU that does nothing passes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from opref.dtypes import Array

_MOST_LEVELS = 4
_LEAST_ELEMENTS = 24  # in all the draws, for a few levels to be no chance
_TOLERANCE = 0.02  # of a norm, which bfloat16 keeps no better
_LARGEST = 1e4


@dataclass(frozen=True)
class Structure:
    """`impose` takes and gives float64. `rtol` is what rounding its result may change."""

    name: str
    impose: Callable[[Array], Array]
    rtol: float = 0.0

    @np.errstate(all="ignore")
    def holds(self, values: Array) -> bool:
        wide = values.astype(np.float64)
        imposed = self.impose(wide).astype(values.dtype).astype(np.float64)
        return bool(np.allclose(imposed, wide, self.rtol, self.rtol * 1e-3, equal_nan=True))


def structures_of(draws: Sequence[Array]) -> list[Structure]:
    """Of one input, from several calls of `get_inputs`. They are to be imposed in this order."""
    first, every = draws[0], np.stack(draws)
    if not first.size:
        return []
    if (every == first).all():
        return [Structure("constant", partial(_constant, first))]
    if not first.ndim:
        return []
    if every.size >= _LEAST_ELEMENTS and (found := next(_norms(every), None)):
        return [*_patterns(every), found]
    levels = np.unique(every)
    if len(levels) <= _MOST_LEVELS and every.size >= _LEAST_ELEMENTS:
        named = f"made of {', '.join(f'{x:g}' for x in levels)}"
        return [Structure(named, partial(_snapped, levels)), *_patterns(every)]
    return list(_patterns(every))


def _patterns(every: Array) -> Iterator[Structure]:
    if every.ndim < 3:
        return
    rows, columns = every.shape[-2:]
    if rows == columns > 1:
        for sign, name in ((1, "symmetric"), (-1, "skew-symmetric")):
            if (every == sign * every.swapaxes(-1, -2)).all():
                yield Structure(name, partial(_mirrored, sign))
    # Whole diagonals of zeros, from a corner inwards. One element alone may be zero by chance.
    offsets = np.arange(columns) - np.arange(rows)[:, None]
    used = offsets[(every != 0).reshape(-1, rows, columns).any(axis=0)]
    kept = (used.min() <= offsets) & (offsets <= used.max())
    if min(rows, columns) > 1 and (~kept).sum() * every.size >= 2 * _LEAST_ELEMENTS * kept.size:
        sides = used.min() > offsets.min(), used.max() < offsets.max()
        name = "banded" if all(sides) else "upper triangular" if sides[0] else "lower triangular"
        yield Structure(name, partial(_masked, kept))


def _norms(every: Array) -> Iterator[Structure]:
    for axis in range(-1, -every.ndim, -1):
        if every.shape[axis] < 2:
            continue
        if every.min() >= 0 and np.allclose(every.sum(axis), 1, 2e-3):
            if np.isin(every, (0, 1)).all():
                yield Structure(f"one-hot along axis {axis}", partial(_one_hot, axis))
            name = f"a distribution along axis {axis}"
            yield Structure(name, partial(_normalised, 1, axis), _TOLERANCE)
        if np.allclose(np.linalg.norm(every, axis=axis), 1, 2e-3):
            name = f"of unit length along axis {axis}"
            yield Structure(name, partial(_normalised, 2, axis), _TOLERANCE)


def _constant(values: Array, _: Array) -> Array:
    return values


def _masked(kept: Array, x: Array) -> Array:
    return np.where(kept, x, 0.0)


def _mirrored(sign: int, x: Array) -> Array:
    upper = np.triu(x, 0 if sign > 0 else 1)
    return np.where(np.tri(x.shape[-1], k=-1, dtype=bool), sign * upper.swapaxes(-1, -2), upper)


def _snapped(levels: Array, x: Array) -> Array:
    """Any other value picks a level by its bits, so that all of them occur at every magnitude."""
    picked = np.nan_to_num(np.frexp(x)[0] * 251, posinf=0, neginf=0).astype(int) % len(levels)
    return np.where(np.isin(x, levels), x, levels[picked])


def _one_hot(axis: int, x: Array) -> Array:
    result = np.zeros_like(x)
    np.put_along_axis(result, x.argmax(axis, keepdims=True), 1, axis)
    return result


def _normalised(order: int, axis: int, x: Array) -> Array:
    x = np.clip(np.nan_to_num(x), -_LARGEST, _LARGEST)
    x = np.where(np.abs(x).max(axis, keepdims=True) > 0, np.abs(x) if order == 1 else x, 1.0)
    return np.asarray(x / np.linalg.norm(x, order, axis, keepdims=True))

"""A large input that is widened a block at a time, so that no float64 copy of it is ever whole.

Elementwise steps are only noted. A reduction or a matrix product carries them out for each block,
and gives an ordinary array. A reference needs no change for this, if it uses nothing else.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, partialmethod
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from opref.dtypes import Array, Shape, widen

Box: TypeAlias = tuple[slice, ...]

BLOCK = 1 << 15  # a few float64 arrays of this size fit in the L2 cache
_LEAST_DEPTH = 128  # of a block of a matrix product, below which BLAS is slow


def is_large(values: Array) -> bool:
    return isinstance(values, np.ndarray) and values.size > 8 * BLOCK


class CannotStream(Exception):
    """The reference needs the whole array."""


class Streamed(NDArrayOperatorsMixin):
    """`make` gives the elements in a box, which has a slice for every axis."""

    def __init__(self, shape: Shape, make: Callable[[Box], Array]) -> None:
        self.shape, self.ndim, self.size = shape, len(shape), math.prod(shape)
        self._make = make
        self._last: tuple[Box, Array] | None = None
        self.dtype = self.block((slice(0, 1),) * self.ndim).dtype

    @classmethod
    def of(cls, values: Array) -> "Streamed":
        return cls(values.shape, lambda box: widen(values[box]))

    def block(self, box: Box) -> Array:
        if self._last is None or self._last[0] != box:  # a step may feed several later ones
            self._last = box, self._make(box)
        return self._last[1]

    @property
    def mT(self) -> "Streamed":
        return Streamed(_swapped(self.shape), lambda box: self.block(_swapped(box)).mT)

    def astype(self, dtype: Any, **_: Any) -> Any:
        return _elementwise(lambda x: x.astype(dtype, copy=False), self)

    def _reduced(self, ufunc: np.ufunc, axis: Any = None, *dtype: Any, **keywords: Any) -> Any:
        return _reduce(ufunc, self, axis, *dtype, **keywords)

    sum = partialmethod(_reduced, np.add)
    prod = partialmethod(_reduced, np.multiply)
    max = partialmethod(_reduced, np.maximum)
    min = partialmethod(_reduced, np.minimum)
    all = partialmethod(_reduced, np.logical_and)
    any = partialmethod(_reduced, np.logical_or)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        if method == "reduce":
            return _reduce(ufunc, *args, **{"axis": 0, **keywords})
        if ufunc is np.matmul and not keywords:
            return _product(*args)
        if method != "__call__" or keywords or ufunc.signature:
            self._refuse()
        if ufunc.nout == 1:
            return _elementwise(ufunc, *args)
        return tuple(_elementwise(partial(_nth, ufunc, i), *args) for i in range(ufunc.nout))

    def __array_function__(self, function: Any, _: Any, args: Any, keywords: Any) -> Any:
        name = function.__name__
        if function is np.where and len(args) == 3:
            return _elementwise(function, *args)
        if args[0] is not self:
            self._refuse()
        if name in ("sum", "prod", "max", "min", "all", "any"):
            return getattr(self, name)(*args[1:], **keywords)
        if name in ("argmax", "argmin") and len(args) == 2 and not keywords:
            return _position(function, self, args[1])
        if function is not np.iscomplexobj:
            self._refuse()
        return self.dtype.kind == "c"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise CannotStream

    __array__ = __bool__ = __len__ = __getitem__ = __setitem__ = __getattr__ = _refuse


def _swapped(items: tuple[Any, ...]) -> tuple[Any, ...]:
    return (*items[:-2], items[-1], items[-2])


def _nth(ufunc: np.ufunc, position: int, *args: Any) -> Any:
    return ufunc(*args)[position]


def _within(operand: Any, box: Box) -> Any:
    """The part of an operand that meets `box` when it is broadcast."""
    shape = getattr(operand, "shape", ())
    pairs = zip(box[len(box) - len(shape) :], shape, strict=True)
    own = tuple(slice(0, 1) if size == 1 else part for part, size in pairs)
    if isinstance(operand, Streamed):
        return operand.block(own)
    return operand[own] if shape else operand


def _elementwise(function: Callable[..., Any], *operands: Any) -> Streamed:
    shape = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in operands))
    return Streamed(shape, lambda box: function(*(_within(x, box) for x in operands)))


def _boxes(shape: Shape) -> Iterator[Box]:
    """Even in all directions, so that a transposed array is read as fast as any."""
    sides = list(shape)
    while math.prod(sides) > BLOCK:
        longest = sides.index(max(sides))
        sides[longest] = -(-sides[longest] // 2)
    pairs = zip(shape, sides, strict=True)
    cuts = [[slice(i, min(i + side, n)) for i in range(0, n, side)] for n, side in pairs]
    return itertools.product(*cuts)


def _folded(box: Sequence[slice], axes: Sequence[int]) -> tuple[Box, bool]:
    """Where a block's result goes, and whether it is the first to go there."""
    kept = tuple(slice(0, 1) if i in axes else part for i, part in enumerate(box))
    return kept, not any(box[axis].start for axis in axes)


def _reduce(
    ufunc: np.ufunc,
    x: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    **keywords: Any,
) -> Any:
    # Each block starts from `initial`, so it may not count twice.
    if keywords.keys() - ({"initial"} if ufunc in (np.maximum, np.minimum) else set()):
        raise CannotStream
    axes = tuple(range(x.ndim) if axis is None else np.ravel(axis).astype(int) % x.ndim)
    shape, total = tuple(1 if i in axes else n for i, n in enumerate(x.shape)), None
    for box in _boxes(x.shape):
        mask = _within(where, box)
        part = ufunc.reduce(_within(x, box), axes, dtype, keepdims=True, where=mask, **keywords)
        total = np.empty(shape, part.dtype) if total is None else total
        kept, is_first = _folded(box, axes)
        total[kept] = part if is_first else ufunc(total[kept], part)
    assert total is not None
    return total if keepdims else total.squeeze(axes)[()]


def _position(search: Any, x: Streamed, axis: int) -> Array:
    """As `search` is numpy's, the first extreme wins here too, and NaN beats every number."""
    axis %= x.ndim
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    places, best = np.empty(shape, np.intp), np.empty(shape, x.dtype)
    for box in _boxes(x.shape):
        block = x.block(box)
        found = search(block, axis, keepdims=True)
        values, (kept, is_first) = np.take_along_axis(block, found, axis), _folded(box, [axis])
        wins = is_first or search(np.stack([best[kept], values]), 0) == 1
        np.copyto(best[kept], values, where=wins)
        np.copyto(places[kept], found + box[axis].start, where=wins)
    return places.squeeze(axis)


def _product(a: Any, b: Any) -> Array:
    if min(a.ndim, b.ndim) < 2:
        raise CannotStream
    depth = a.shape[-1]
    step = max(BLOCK * depth // max(a.size, b.size), _LEAST_DEPTH)
    rows, columns = ([slice(0, n) for n in x.shape] for x in (a, b))
    total: Any = None
    for start in range(0, depth, step):
        rows[-1] = columns[-2] = slice(start, min(start + step, depth))
        part = _within(a, tuple(rows)) @ _within(b, tuple(columns))
        total = part if total is None else np.add(total, part, out=total)
    return np.asarray(total)

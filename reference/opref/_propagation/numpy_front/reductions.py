"""numpy's sums, extremes and orderings along axes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from opref._propagation.enclosure import Enclosure, plus
from opref._propagation.numpy_front.array import RULES, TracedArray, no_rule, rule_for, traced
from opref._propagation.numpy_front.elementwise import where as choose
from opref._propagation.numpy_front.moving import plain
from opref._propagation.numpy_front.operands import computed, enclosures
from opref._propagation.rules import casts, decisions, ranking, sums
from opref._propagation.rules.arithmetic import compounded
from opref._propagation.trace import current
from opref.dtypes import Array, is_float


def _axes(x: TracedArray, axis: Any) -> tuple[tuple[int, ...], int]:
    """The axes, and how many elements they span."""
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return axes, math.prod(x.shape[i] for i in axes)


def _as(dtype: Any, x: Any) -> TracedArray:
    return traced(x) if dtype is None else traced(x).astype(dtype)


def linear(
    adder: sums.Linear, x: Any, terms: int | Array, *, weighted: bool = False
) -> TracedArray:
    rule = partial(_summed, adder, terms, weighted)
    return computed(rule, None if weighted else adder, x)


def _summed(adder: sums.Linear, terms: int | Array, weighted: bool, x: Enclosure) -> Enclosure:
    return sums.summed(adder, x, terms, weighted=weighted)


@rule_for(np.sum)
def total(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> TracedArray:
    a = _as(dtype, a if where is True else choose(where, a, 0))
    axes, count = _axes(a, axis)
    return linear(partial(np.add.reduce, axis=axes, keepdims=keepdims), a, count)


@rule_for(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> TracedArray:
    a = _as(dtype, a)
    axes, count = _axes(a, axis)
    adder = partial(np.add.reduce, axis=axes, keepdims=keepdims)
    return linear(lambda x: adder(x) / count, a, count, weighted=True)


@rule_for(np.var)
def variance(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Any:
    a = _as(dtype, a)
    lost, (_, count) = ddof if correction is None else correction, _axes(a, axis)
    squares = _mean_square_deviation(a, axis, keepdims)
    return squares * np.divide(count, max(count - lost, 0)) if lost else squares


def _mean_square_deviation(a: TracedArray, axis: Any, keepdims: bool) -> TracedArray:
    """An error d in the mean adds d * d. Only a running mean's, as in Welford's, adds more."""
    axes, count = _axes(a, axis)
    adder = partial(np.add.reduce, axis=axes, keepdims=True)
    likely = sums.likely_roundings(count)
    centre = linear(lambda x: adder(x) / count, a, likely, weighted=True)
    squares = mean(np.square(a - centre), axis, keepdims=True).read()
    if likely < count:
        drift = compounded(count, current().accumulate.u) * centre.read().magnitude
        squares = squares.but(error=plus(squares.error, drift * drift))
    result = TracedArray.of(squares, centre.name)
    return result if keepdims else result.moved(partial(np.squeeze, axis=axes))


@rule_for(np.prod)
def product(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> TracedArray:
    a = _as(dtype, a)
    axes, count = _axes(a, axis)
    multiplier, adder = (partial(f, axis=axes, keepdims=keepdims) for f in (np.prod, np.sum))
    return computed(lambda x: sums.multiplied(multiplier, adder, x, count), multiplier, a)


def _along(a: Any, axis: int | None) -> tuple[TracedArray, int]:
    """Without an axis, numpy works on the flattened array."""
    a = traced(a)
    return (a.reshape(-1), 0) if axis is None or not a.ndim else (a, _axes(a, axis)[0][0])


@rule_for(np.cumsum)
def running_sum(a: Any, axis: int | None = None, dtype: Any = None) -> TracedArray:
    a, axis = _along(_as(dtype, a), axis)
    counts = np.arange(1, a.shape[axis] + 1).reshape(-1, *[1] * (a.ndim - axis - 1))
    return linear(partial(np.cumsum, axis=axis), a, counts)


@rule_for(np.cumprod)
def running_product(a: Any, axis: int | None = None, dtype: Any = None) -> TracedArray:
    a, axis = _along(_as(dtype, a), axis)
    multiplier, adder = (partial(f, axis=axis) for f in (np.cumprod, np.cumsum))
    return computed(lambda x: sums.multiplied(multiplier, adder, x, a.shape[axis]), multiplier, a)


def picked(
    function: Callable[[Array], Array], a: Any, count: int, *, is_largest: bool
) -> TracedArray:
    """For a function that gives the largest or the smallest of `count` elements."""
    current().folds.append(count)
    rule = decisions.largest if is_largest else decisions.extreme
    return TracedArray.of(rule(function, traced(a).read()), traced(a).name)


def _extreme(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = traced(a if where is True else choose(where, a, initial))
    axes, count = _axes(a, axis)
    if initial is not None and not count:
        return traced(ufunc.reduce(np.zeros(a.shape), axes, keepdims=keepdims, initial=initial))
    found = picked(
        lambda x: ufunc.reduce(x, axes, keepdims=keepdims), a, count, is_largest=ufunc is np.maximum
    )
    return found if initial is None or np.isinf(initial) else ufunc(found, initial)


def _running_extreme(ufunc: np.ufunc, a: Any, axis: int = 0) -> TracedArray:
    return picked(
        lambda x: ufunc.accumulate(x, axis),
        a,
        traced(a).shape[axis],
        is_largest=ufunc is np.maximum,
    )


def _best(a: Any, axis: int | None = None, *, keepdims: bool = False, largest: bool) -> Any:
    line, along = _along(a, axis)
    found = TracedArray.of(ranking.best(line.read(), along, largest=largest))
    if keepdims:
        return found.reshape([1] * traced(a).ndim) if line is not a else found
    return np.squeeze(found, along)


@rule_for(np.argsort)
def argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> TracedArray:
    a, axis = _along(a, axis)
    if (
        (kind in ("stable", "mergesort") or stable)
        and a.read().is_given
        and not np.any(a.read().open)
    ):
        return traced(np.argsort(a.read().value, axis, kind="stable"))
    return TracedArray.of(ranking.ranked(a.read(), axis, descending=False))


@rule_for(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> TracedArray:
    a, axis = _along(a, axis)
    return TracedArray.of(ranking.in_order(a.read(), axis), a.name)


@rule_for(np.linalg.norm, np.linalg.vector_norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord not in (None, "fro") and len(_axes(x, axis)[0]) == 2:
        raise no_rule(f"the matrix norm of order {ord}")
    return vector_norm(x, 2 if ord in (None, "fro") else ord, axis, keepdims)


def vector_norm(x: Any, order: float, axis: Any, keepdims: bool) -> Any:
    if math.isinf(order):
        return _extreme(np.maximum if order > 0 else np.minimum, abs(x), axis, keepdims=keepdims)
    if order == 0:
        return total((x != 0).astype(x.dtype), axis, keepdims=keepdims)
    return total(abs(x) ** order, axis, keepdims=keepdims) ** (1 / order)


@rule_for((np.add, "at"))
def add_at(a: Any, indices: Any, b: Any) -> None:
    key = plain(indices)

    def adder(x: Array) -> Array:
        sums = np.zeros(a.shape, x.dtype)
        np.add.at(sums, key, x)
        return sums

    b = np.broadcast_to(traced(b), np.empty(a.shape, bool)[key].shape)
    a += linear(adder, b, int(adder(np.ones(b.shape)).max(initial=0)))


@rule_for(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    counts = np.bincount(plain(x), minlength=minlength)
    if weights is None:
        return traced(counts)
    adder = partial(np.bincount, plain(x), minlength=minlength)
    return linear(adder, weights * 1.0, int(counts.max(initial=0)))


@rule_for(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    for _ in range(n):
        line = np.moveaxis(a, axis, 0)
        a = np.moveaxis(line[1:] - line[:-1], 0, axis)
    return a


@rule_for(np.median)
def _median(a: Any, axis: int | None = None, keepdims: bool = False) -> Any:
    line, along = _along(a, axis)
    count = line.shape[along]
    middle = np.take(sort(line, along), [(count - 1) // 2, count // 2], along)
    return mean(middle, along, keepdims=keepdims)


@rule_for(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: Any = "left") -> TracedArray:
    edges = traced(a).read().value if traced(a).read().once is True else plain(a)
    (x,) = enclosures([v * 1.0 if not is_float(traced(v).name) else v])
    found = decisions.stepped(lambda y: np.searchsorted(edges, y, side) * 1.0, x)
    return TracedArray.of(casts.as_integers(found, "int64"))


def _truth(ufunc: np.ufunc, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _extreme(ufunc, traced(a).astype(bool), axis, keepdims=keepdims, initial=None)


def _from_axis_0(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(a: Any, axis: Any = 0, dtype: Any = None, **keywords: Any) -> Any:
        return function(_as(dtype, a), axis, **keywords)

    return reduce


RULES.update(
    {
        np.max: partial(_extreme, np.maximum),
        np.amax: partial(_extreme, np.maximum),
        np.min: partial(_extreme, np.minimum),
        np.amin: partial(_extreme, np.minimum),
        np.any: partial(_truth, np.logical_or),
        np.all: partial(_truth, np.logical_and),
        np.argmax: partial(_best, largest=True),
        np.argmin: partial(_best, largest=False),
        # A full sort is one of the partitions that numpy may give.
        np.partition: lambda a, kth, axis=-1: sort(a, axis),
        np.argpartition: lambda a, kth, axis=-1: argsort(a, axis),
        np.std: lambda *args, **keywords: np.sqrt(variance(*args, **keywords)),
        np.ptp: lambda a, axis=None, **more: np.max(a, axis, **more) - np.min(a, axis, **more),
        np.count_nonzero: lambda a, axis=None, **more: total(a != 0, axis, **more),
        np.nansum: lambda a, *args, **more: total(choose(np.isnan(a), 0, a), *args, **more),
        np.trace: lambda a, *args, **more: total(np.diagonal(a, *args, **more), -1),
        (np.add, "reduce"): _from_axis_0(total),
        (np.multiply, "reduce"): _from_axis_0(product),
        (np.maximum, "reduce"): _from_axis_0(partial(_extreme, np.maximum)),
        (np.minimum, "reduce"): _from_axis_0(partial(_extreme, np.minimum)),
        (np.add, "accumulate"): _from_axis_0(running_sum),
        (np.multiply, "accumulate"): _from_axis_0(running_product),
        (np.maximum, "accumulate"): _from_axis_0(partial(_running_extreme, np.maximum)),
        (np.minimum, "accumulate"): _from_axis_0(partial(_running_extreme, np.minimum)),
    }
)

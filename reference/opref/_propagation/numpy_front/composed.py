"""numpy's conveniences, written in terms of functions that have rules."""

from functools import partial
from typing import Any

import numpy as np

from opref._propagation.numpy_front.array import RULES, rule_for, traced
from opref._propagation.numpy_front.elementwise import where
from opref._propagation.numpy_front.moving import joined, plain


@rule_for(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    a = traced(a)
    if weights is None:
        return a.mean(axis, keepdims=keepdims)
    weights = traced(weights)
    if weights.shape != a.shape:
        weights = weights.reshape(-1, *[1] * (a.ndim - 1 - axis % a.ndim))
    total = np.broadcast_to(weights, a.shape).sum(axis, keepdims=keepdims)
    return (a * weights).sum(axis, keepdims=keepdims) / total


@rule_for(np.nanmean)
def _nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.nansum(a, axis, keepdims=keepdims) / np.sum(~np.isnan(a), axis, keepdims=keepdims)


def _beside_nan(function: Any, filler: float, a: Any, axis: Any = None, **keywords: Any) -> Any:
    found = function(where(np.isnan(a), filler, a), axis, **keywords)
    return where(np.all(np.isnan(a), axis, **keywords), np.nan, found)


@rule_for(np.isclose)
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return (abs(traced(a) - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (traced(a) == b)


@rule_for(np.kron)
def _kron(a: Any, b: Any) -> Any:
    a, b = traced(a), traced(b)
    first = joined(lambda x: np.kron(x, np.ones(b.shape, bool)), [a])
    return first * joined(lambda x: np.kron(np.ones(a.shape, bool), x), [b])


@rule_for(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    return joined(lambda x, new: np.insert(x, plain(obj), new, axis), [arr, values])


@rule_for(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **keywords: Any) -> Any:
    lines = np.moveaxis(arr, axis, -1)
    results = np.stack(
        [func1d(lines[at], *args, **keywords) for at in np.ndindex(lines.shape[:-1])]
    )
    results = results.reshape(*lines.shape[:-1], *results.shape[1:])
    inner = range(arr.ndim - 1, results.ndim)
    return np.moveaxis(results, list(inner), [axis % arr.ndim + i for i in range(len(inner))])


@rule_for((np.add, "reduceat"))
def _segment_sums(array: Any, indices: Any, axis: int = 0) -> Any:
    lines, starts = np.moveaxis(array, axis, 0), list(plain(indices))
    pairs = zip(starts, [*starts[1:], len(lines)], strict=True)
    return np.stack([lines[start : max(end, start + 1)].sum(0) for start, end in pairs], axis)


RULES[np.nanmax] = partial(_beside_nan, np.max, -np.inf)
RULES[np.nanmin] = partial(_beside_nan, np.min, np.inf)
RULES[np.digitize] = lambda x, bins, right=False: np.searchsorted(
    bins, x, "left" if right else "right"
)

"""Operators that sort values into bins."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opref._ops._math import holds_floats
from opref._ops.indexing import _positions as positions
from opref._ops.indexing._combining import scattered
from opref._ops.indexing._moving import INDEX, first, one_value, result_shape
from opref._ops.indexing._scattering import ANY_ORDER, STRAY, check_vector
from opref.bounds._precision import double_precision, precision
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Refused,
    Sample,
    Shape,
    Signature,
    Spec,
    operator,
    signatures,
)

_WEIGHTS = Input("weights", "What each value counts for. If it is empty, each counts for 1.")
_SIZE = Input("size", "The number of bins.", const=True)
_WEIGHED = "weights is empty, or has an element for each value."
_NUMBERS = (*FLOATS, "int8", "uint8", "int16", "int32", "int64")


def _check_weights(values: Spec, weights: Spec) -> None:
    if weights.size not in (0, values.size):
        raise Refused(f"weights has {weights.size} elements, for {values.size} values")


def _weighed(places: Array, weights: Array, kept: Array, call: Call) -> Estimate:
    """The total weight of the values that are `kept`, at their places in the flat result."""
    y = call.outputs[0]
    terms = weights.ravel() if weights.size else np.ones(places.size, weights.dtype)
    at = positions.Positions(places[kept], np.zeros((), bool))
    return scattered(np.zeros(y.shape, terms.dtype), at, terms[kept], "add", call)


def _bincount_shapes(array: Spec, size: Spec, weights: Spec) -> list[Shape]:
    _check_weights(array, weights)
    shape = result_shape([one_value("size", size)])
    positions.check_reachable(shape, [0], array.shape)
    return [shape]


def _bincount_calls(shape: Shape) -> Iterator[Sample]:
    for weights, size in ((shape, 11), ((0,), 5)):
        yield Sample((shape, (1,), weights), values={"size": [size]})


@operator(
    Input("array", "The bin of each value."),
    _SIZE,
    _WEIGHTS,
    outputs=[Output("bins")],
    signatures=signatures("int32 int32 T -> T", T=("float32",)),
    shapes=_bincount_shapes,
    arrange=_bincount_calls,
    forms=(Form("N, 1, N", values={"size": [67]}),),
    family="sorting",
    formula="bins[k] = sum(weights[j]) over every j with array[j] == k",
    bound=f"{ANY_ORDER} {STRAY}",
    constraints=(_WEIGHED,),
    prepare=positions.drawing_indices(0, lambda call, _: call.outputs[0].size),
    example=Example(([2, 0, 2], [4], [1, 10, 100])),
)
def bincount(array: Array, _: Array, weights: Array, *, call: Call) -> Estimate:
    """Count how often each whole number occurs, or add up their weights."""
    places = array.ravel().astype(np.int64)
    inside = (places >= 0) & (places < call.outputs[0].size)
    y = _weighed(places, weights, inside, call)
    return y if inside.all() else replace(y, unspecified=True)


def _ragged_shapes(splits: Spec, values: Spec, size: Spec, weights: Spec, **_: bool) -> list[Shape]:
    check_vector("splits", splits)
    if splits.size < 2:
        raise Refused(f"splits must hold both ends of a row, but has {splits.size} elements")
    _check_weights(values, weights)
    return [result_shape((splits.size - 1, one_value("size", size)))]


def _ragged_calls(shape: Shape) -> Iterator[Sample]:
    for rows, weights, binary in ((4, shape, False), (1, (0,), False), (7, shape, True)):
        yield Sample(((rows + 1,), shape, (1,), weights), {"binary_output": binary}, {"size": [5]})


def _valid_rows(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    splits, values, size, weights = inputs
    cuts = np.sort(rng.integers(0, values.size + 1, splits.size - 2))
    if (values < 0).any():
        values = rng.integers(0, call.outputs[0].shape[1] + 2, values.shape)
    return [np.r_[0, cuts, values.size], values, size, weights]


@operator(
    Input("splits", "Where each row of values starts, and the last one ends.", distinct=True),
    Input("values", "The bin of each value. Those past the last bin are left out."),
    _SIZE,
    _WEIGHTS,
    outputs=[Output("output", "The bins of each row.")],
    signatures=signatures("int64 I I T -> T", T=("float32",), I=INDEX),
    shapes=_ragged_shapes,
    arrange=_ragged_calls,
    forms=(Form("B+1, N, 1, N", "B >= 1", values={"size": [11]}),),
    family="sorting",
    attrs=(Attr("binary_output", "bool", False, "A bin is 1 if any value is in it, and else 0."),),
    formula=(
        "output[i, k] = sum(weights[j]) over every j in range(splits[i], splits[i + 1]) "
        "with values[j] == k"
    ),
    bound=(
        f"{ANY_ORDER} All is unspecified if a value is negative, or unless splits rises from 0 to "
        "the number of values."
    ),
    constraints=("splits is a vector of two elements or more.", _WEIGHED),
    prepare=_valid_rows,
    example=Example(([0, 3, 4], [2, 0, 2, 1], [3], [1, 10, 100, 5])),
)
def ragged_bin_count(
    splits: Array, values: Array, _: Array, weights: Array, *, binary_output: bool, call: Call
) -> Estimate:
    """Do as bincount does, for each row of a ragged tensor."""
    shape, values = call.outputs[0].shape, values.ravel()
    rising = splits[0] == 0 and splits[-1] == values.size and (splits[:-1] <= splits[1:]).all()
    if not rising or (values < 0).any():
        return Estimate(np.zeros(shape), unspecified=True)
    places = np.repeat(np.arange(shape[0]), np.diff(splits)) * shape[1] + values
    if binary_output:
        marked = np.isin(np.arange(math.prod(shape)), places[values < shape[1]])
        return Estimate(marked.reshape(shape).astype(np.float64))
    return _weighed(places, weights, values < shape[1], call)


def _ordered_ends(_: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    """Ends that are not in order give way to the range of the data, as in PyTorch."""
    x, low, high = inputs
    if first(low) < first(high):
        return inputs
    finite = x[np.isfinite(x)]
    ends = (finite.min(), finite.max()) if finite.size else (0, 0)
    least, most = ends if ends[0] < ends[1] else (0, 2)
    return [x, np.full(low.shape, least), np.full(high.shape, most)]


def _whole_bins(x: Array, low: int, high: int, bins: int) -> Array:
    wide = np.int64 if max(abs(low), abs(high)) * 2 * bins < 2**63 else object
    return np.asarray((x.astype(wide) - low) * bins // (high - low), np.int64)


def _float_bins(x: Array, low: Array, high: Array, bins: int) -> list[Array]:
    """The bin of each value, then the first and the last in which rounding can put it."""
    own, wide = precision(), np.longdouble
    moved, width = x.astype(wide) - wide(low), wide(high) - wide(low)
    place = moved * bins / width
    slack = 8 * own.u * place
    if np.frexp(width)[0] == np.frexp(bins)[0] == 0.5:  # then only the subtraction rounds
        slack[np.frexp(moved)[0] / own.u % 1 == 0] = 0
    return [each.astype(np.int64) for each in (place, place - slack, place + slack)]


def _histogram(x: Array, low: Array, high: Array, *, bins: int, y_dtype: str) -> Estimate:
    low, high, counts = first(low), first(high), np.int64 if y_dtype == "int32" else np.float64
    valid = low < high
    if holds_floats(x):
        valid &= precision().normal * bins <= high - low <= precision().largest / bins
    if not valid:
        return Estimate(np.zeros(bins, counts), unspecified=True)
    x = x[(x >= low) & (x <= high)]
    if holds_floats(x):
        found = _float_bins(x, low, high, bins)
    else:
        found = [_whole_bins(x, int(low), int(high), bins)] * 3
    own, lowest, highest = (np.minimum(each, bins - 1) for each in found)

    def tally(places: Array) -> Array:
        return np.bincount(places, minlength=bins + 1)[:bins].astype(counts)

    reached = np.cumsum(tally(lowest) - tally(highest + 1))
    return Estimate(tally(own), span=(tally(own[lowest == highest]), reached))


@operator(
    Input("x"),
    Input("min", "Where the first bin starts.", scalar=True, domain=(-2, -1)),
    Input("max", "Where the last bin ends. It belongs to that bin.", scalar=True, domain=(1, 2)),
    outputs=[Output("y", "The count of each bin.")],
    signatures=[
        Signature((dtype,) * 3, (result,), {"y_dtype": result})
        for result, dtypes in (("int32", _NUMBERS), ("float32", FLOATS[:2]))
        for dtype in dtypes
    ]
    + [Signature(("float64",) * 3, ("int32",), {"y_dtype": "int32"}, optional=True)],
    shapes=lambda x, low, high, *, bins, **_: [(bins,)],
    arrange=lambda shape: [Sample((shape, (1,), (1,)), {"bins": bins}) for bins in (7, 16)],
    forms=(Form("N, 1, 1", attrs={"bins": 7}),),
    family="sorting",
    attrs=(
        Attr("bins", "int", 100, "The number of bins.", samples=(1, 4, 1000)),
        Attr("y_dtype", "dtype", "int32", "The dtype of y."),
    ),
    refusals=(Refusal("bins < 1", lambda attrs: attrs["bins"] < 1, {"bins": 0}),),
    formula=(
        "t = (x - min) * bins / (max - min)\n"
        "y[k] = the number of elements with k <= t < k + 1, and in the last with t == bins"
    ),
    bound=(
        "Exact for integers. For floats, t may err by 8u relatively, for two differences, a "
        "product and an inexact division, so an element that close to an edge may count on either "
        "side. There is no such room if max - min and bins are powers of two and x - min is exact. "
        "All is unspecified unless min < max, or if their difference times or over bins leaves "
        "the normal range of float32, or in such a call of float64."
    ),
    prepare=_ordered_ends,
    example=Example(([0, 1, 1.5, 4, 5], 0, 4), {"bins": 4}),
)
def histogram_v2(x: Array, low: Array, high: Array, *, call: Call, **attrs: Any) -> Estimate:
    """Count the elements in each of some bins of one width. Others, and NaN, are left out."""
    is_double = any(spec and spec.dtype == "float64" for spec in call.inputs)
    with double_precision() if is_double else contextlib.nullcontext():
        return _histogram(x, low, high, **attrs)


def _bucket_shapes(x: Spec, boundaries: Spec, **_: bool) -> list[Shape]:
    check_vector("boundaries", boundaries)
    return [x.shape]


def _sorted_with_hits(_: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    """Drawn floats would never lie on a boundary."""
    x, boundaries = inputs
    with np.errstate(invalid="ignore"):
        boundaries = np.sort(np.where(boundaries == boundaries, boundaries, np.zeros((), x.dtype)))
    if boundaries.size:
        x = np.where(rng.random(x.shape) < 0.2, rng.choice(boundaries, x.shape), x)
    return [x, boundaries]


@operator(
    Input("x", domain=(-50, 50)),
    Input("boundaries", "They rise.", domain=(-40, 40), distinct=True),
    outputs=[Output("y")],
    signatures=[
        Signature((dtype, dtype), (result,), {"out_int32": result == "int32"})
        for result in INDEX
        for dtype in _NUMBERS
    ],
    shapes=_bucket_shapes,
    arrange=lambda shape: [Sample((shape, (n,)), {"right": n == 8}) for n in (13, 8, 1)],
    forms=(Form("M N, K"),),
    family="sorting",
    attrs=(
        Attr("out_int32", "bool", False, "y is int32, in place of int64."),
        Attr("right", "bool", False, "An element on a boundary goes after it."),
    ),
    formula="y = the number of j with boundaries[j] <= x if right, else with boundaries[j] < x",
    bound="Exact. The result for NaN is unspecified, and so is all if boundaries does not rise.",
    constraints=("boundaries is a vector.",),
    prepare=_sorted_with_hits,
    example=Example(([0, 1, 2, 9], [1, 3, 5])),
)
def bucketize_v2(x: Array, boundaries: Array, *, right: bool, **_: bool) -> Estimate:
    """Find the place of each element among sorted boundaries."""
    rising = (boundaries[:-1] <= boundaries[1:]).all() and (boundaries == boundaries).all()
    y = np.asarray(np.searchsorted(boundaries, x, "right" if right else "left"))
    return Estimate(y, unspecified=(x != x) | ~rising)

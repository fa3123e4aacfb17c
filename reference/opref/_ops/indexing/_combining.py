"""What a scatter may leave at a place that several updates reach."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from opref._ops._math import holds_floats
from opref._ops.indexing._positions import Positions
from opref._ops.reduction.extremes import reduce_max, reduce_min
from opref._ops.reduction.sums import reduce_prod
from opref.bounds._precision import computing_in, precision
from opref.declare import Array, Call, Estimate, Spec, average, total
from opref.dtypes import DTYPES, bits, is_float, round_to, widen

REDUCTIONS = ("none", "add", "mul", "max", "min", "mean")

_Groups: TypeAlias = Iterator[tuple[Array, Array]]


def scattered(
    data: Array,
    at: Positions,
    updates: Array,
    reduction: str,
    call: Call,
    *,
    roundings: int = 0,
    narrow: bool = False,
    with_data: bool = True,
) -> Estimate:
    """`data` with each of `updates` brought to its place.

    Args:
        roundings: Those that it takes to form an update.
        narrow: A sum or a product is rounded to the output's dtype at each step.
        with_data: An element of `data` that updates reach is reduced together with them.
    """
    inside = np.broadcast_to(~at.outside, at.flat.shape)
    places, terms = at.flat[inside], updates[inside]
    dtype, groups = call.outputs[0].dtype, _groups(data, places, terms, with_data)
    if reduction == "none":
        result = Estimate(_overwritten(data, places, terms, call))
    elif narrow and is_float(dtype) and DTYPES[dtype].bits < 32:
        result = _reduced_in(dtype, data, groups, reduction, roundings)
    else:
        result = reduced(data, groups, reduction, roundings)
    # Nothing says where a stray update goes, so no element is safe from it.
    return result if inside.all() else replace(result, unspecified=True)


def _overwritten(data: Array, places: Array, terms: Array, call: Call) -> Array:
    """The last update wins, unless the kernel has let another of those for that place win."""
    y = data.flatten()
    y[places] = terms
    if call.observed and call.observed[0].shape == data.shape:
        got = call.observed[0].take(places)
        both_nan = (widen(got) != widen(got)) & (terms != terms)
        won = (bits(got) == bits(round_to(terms, call.outputs[0].dtype))) | both_nan
        y[places[won]] = terms[won]
    return y.reshape(data.shape)


def _groups(data: Array, places: Array, terms: Array, with_data: bool) -> _Groups:
    """The places that equally many updates reach, and for each a row: its data, then those."""
    ordered = terms[np.argsort(places, kind="stable")]
    counts = np.bincount(places, minlength=data.size)
    starts = np.cumsum(counts) - counts
    for count in np.flatnonzero(np.bincount(counts)[1:]) + 1:
        own = np.flatnonzero(counts == count)
        rows = ordered[starts[own, None] + np.arange(count)]
        yield own, np.column_stack([data.take(own), rows]) if with_data else rows


def _mean(rows: Array) -> Estimate:
    """A kernel adds first, so the sum may overflow."""
    k = rows.shape[1]
    if holds_floats(rows):
        outcomes = tuple(each / k for each in total(rows, (1,)).alternatives)
        return replace(average(rows, (1,)), alternatives=outcomes)
    sums, limits = rows.astype(object).sum(1), np.iinfo(rows.dtype)
    wraps = (sums < limits.min) | (sums > limits.max) | (k > limits.max)
    return Estimate((sums // k).astype(rows.dtype), unspecified=wraps)


def _fold(rows: Array, reduction: str, roundings: int) -> Estimate:
    """With the bounds of the reductions themselves."""
    if reduction == "add":
        return (
            total(rows, (1,), roundings)
            if holds_floats(rows)
            else Estimate(rows.sum(1, rows.dtype))
        )
    if reduction == "mean":
        return _mean(rows)
    op = {"mul": reduce_prod, "max": reduce_max, "min": reduce_min}[reduction]
    axis = np.array(1)
    call = op.plan([Spec(rows.shape, "float32"), Spec((), "int64", axis)], {})
    result = op.function(rows, axis, call=call, **call.attrs)
    return result if isinstance(result, Estimate) else Estimate(result)


def reduced(data: Array, reached: _Groups, reduction: str, roundings: int) -> Estimate:
    """`data`, with the reduction of a row of terms at each place that is `reached`."""
    groups = [(own, _fold(rows, reduction, roundings)) for own, rows in reached]

    def joined(untouched: Any, field: Callable[[Estimate], Any]) -> Array:
        whole = np.array(np.broadcast_to(untouched, data.shape), order="C")
        for own, each in groups:
            whole.ravel()[own] = np.ravel(field(each))
        return whole

    value = joined(data, lambda each: each.value)
    unspecified = joined(False, lambda each: each.unspecified)
    if not holds_floats(data):
        return Estimate(value, unspecified=unspecified)
    signed_zero = joined(True, lambda each: each.signed_zero)
    if reduction in ("max", "min"):
        return Estimate(value, signed_zero=signed_zero)
    exact = data.dtype.type(0)
    outcomes = max((len(each.alternatives) for _, each in groups), default=0)
    return Estimate(
        value,
        joined(exact, lambda each: each.error),
        joined(exact, lambda each: each.underflow),
        signed_zero,
        unspecified,
        tuple(joined(data, _alternative(i)) for i in range(outcomes)),
    )


def _alternative(i: int) -> Callable[[Estimate], Array]:
    return lambda each: each.alternatives[i] if each.alternatives else each.value


def _reduced_in(
    dtype: str, data: Array, groups: _Groups, reduction: str, roundings: int
) -> Estimate:
    """For a kernel that computes in `dtype`, in the units of the type that is usual."""
    usual = precision()
    with computing_in(dtype, flushes=usual.flushes):
        own, result = precision(), reduced(data, groups, reduction, roundings)
    if result.error is None:
        return result
    error, underflow = result.error * (own.u / usual.u), result.underflow * (own.tiny / usual.tiny)
    return replace(result, error=error, underflow=underflow)

"""Sums, means and products."""

import dataclasses
from functools import partial

import numpy as np

from opref._families.complex import also_complex
from opref._families.elementwise import common_shape
from opref._families.forms import folding
from opref._families.reduction import INDEX_DTYPES, reshaped
from opref._families.scan import running, scan, scanned_axis
from opref._ops import _complex
from opref._ops._math import holds_floats
from opref.bounds._precision import is_double, precision
from opref.bounds._sums import add_up, adds_exactly, count, foldable, headroom, overflow_outcomes
from opref.declare import (
    FLOATS,
    Array,
    Axes,
    Call,
    Estimate,
    Example,
    Input,
    Output,
    Sample,
    Shape,
    Spec,
    Variant,
    average,
    operator,
    reduction,
    signatures,
    total,
)
from opref.dtypes import finfo, holds_complex

_TABLE = [[1, 2, 3], [4, 5, 6]]
_SUM_BOUND = """\
Added in any order in float32, a sum errs by at most (K - 1) * u * sum(abs(x)), where K is the \
number of its terms. Let q be the largest power of two that divides them all, which is 1 or more \
for integers. If sum(abs(x)) < q / u, every order is exact and so must the result be. Where the \
positive or the negative terms alone overflow float32, that infinity passes too, and NaN where \
both do. A zero may have either sign."""


@also_complex(_complex.SUM_BOUND)
@reduction(
    dtypes=(*FLOATS, "int32", "int64"),
    signatures=signatures("bool I -> int64", I=INDEX_DTYPES),
    formula="y = sum(x) over axes",
    bound=_SUM_BOUND,
    example=Example((_TABLE, [1])),
    streams=True,
)
def reduce_sum(x: Array, axes: Axes) -> Estimate | Array:
    """Add up the elements along the given axes.

    Floats are accumulated in float32 or better. Integers keep their dtype and wrap, and bools are
    counted. No elements give 0.
    """
    if holds_complex(x):
        return _complex.summed(x, axes)
    if holds_floats(x):
        return total(x, axes)
    return np.asarray(np.sum(x, axes, np.int64 if x.dtype == bool else x.dtype))


def _overflowing_mean(x: Array, axes: Axes) -> Estimate:
    outcomes = tuple(each / count(x.shape, axes) for each in total(x, axes).alternatives)
    return dataclasses.replace(average(x, axes), alternatives=outcomes)


@reduction(
    formula="y = sum(x) / K over axes, where K is the number of elements in each sum",
    bound=(
        "The error is at most (K + 4) * u * avg(abs(x)), which covers any order of additions, "
        "scaling by 1 / K before or after them, and a running mean. The mean of finite numbers "
        "always fits, so an overflow on the way is a fault. Only a float64 sum may overflow, as "
        "in reduce_sum, since a kernel has no wider type to add in."
    ),
    variants=(
        Variant(
            "overflowing_sum",
            "The sum is formed first and may overflow, as in reduce_sum.",
            _overflowing_mean,
        ),
    ),
    example=Example((_TABLE, [1])),
    streams=True,
)
def reduce_mean(x: Array, axes: Axes) -> Estimate:
    """Average the elements along the given axes. No elements give NaN."""
    return _overflowing_mean(x, axes) if is_double() else average(x, axes)


@reduction(
    Input("x", domain=(-1.75, 1.75)),
    dtypes=(*FLOATS, "int8", "uint8", "int32", "int64", "bool"),
    formula="y = product(x) over axes",
    traits=(),  # only the error bound takes an exponential
    bound=(
        "In any order, a product errs by (1 + u)**(K - 1) - 1 relatively, where K is the number "
        "of its factors. Let B be the product of the finite magnitudes above 1, and let L be the "
        "product of the nonzero ones below 1. If L is "
        "subnormal, underflow adds K * B * tiny, and NaN passes beside an infinite factor. If B "
        "overflows float32, the infinity passes, or NaN beside a zero factor. If both happen, "
        "the result depends on the order alone and is unspecified."
    ),
    example=Example((_TABLE, [1])),
    streams=True,
)
def reduce_prod(x: Array, axes: Axes) -> Estimate | Array:
    """Multiply the elements along the given axes.

    Integers wrap, and bools are combined with AND. No elements give 1.
    """
    if not holds_floats(x):
        return np.asarray(np.prod(x, axes, x.dtype))
    k = count(x.shape, axes)
    ordinary = np.isfinite(x) & (x != 0)
    logs = np.log2(np.where(ordinary, np.abs(x), 1))
    up, down = (np.sum(foldable(side(logs, 0), axes), axes) for side in (np.maximum, np.minimum))
    # The sign, and the zero, infinity or NaN that the other factors cannot change.
    unit = np.prod(foldable(np.where(ordinary, np.sign(x), x), axes), axes)
    by_logs = np.where(np.abs(unit) == 1, unit * np.exp2(up + down), unit)
    reach, compute = np.finfo(x.dtype).maxexp - 24, finfo(precision().dtype)
    value = np.where((up < reach) & (down > -reach), np.prod(foldable(x, axes), axes), by_logs)
    over, under = np.exp2(up) > headroom(k), down < compute.minexp + 1
    return Estimate(
        value,
        np.expm1(max(k - 1, 0) * precision().u) / precision().u * np.abs(value),
        underflow=np.where(under & (unit != 0), k * np.exp2(np.minimum(up, compute.maxexp)), 0),
        unspecified=over & under & (np.abs(unit) == 1),
        alternatives=(
            np.where(over, unit * np.inf, value),
            np.where(under & np.isinf(unit), np.nan, value),
        ),
    )


@scan(
    Input("x"),
    (*FLOATS, "int8", "uint8", "int32", "int64", "uint64"),
    formula="y[i] = sum(x[j]) over j <= i; j < i if exclusive; j >= i or j > i if reverse",
    bound=f"Each element is a sum of its own terms. {_SUM_BOUND}",
    example=Example((_TABLE, [1]), {"exclusive": True}),
)
def cumsum(x: Array, _: Array, *, call: Call, **__: bool) -> Estimate | Array:
    """Keep a running sum along one axis. Integers wrap, and an empty sum is 0."""

    def sums(terms: Array) -> Array:
        return np.asarray(running(partial(np.cumsum, dtype=terms.dtype), 0, terms, call))

    if not holds_floats(x):
        return sums(x)
    value, k = sums(x), sums(np.ones_like(x))
    gains, losses = sums(np.maximum(x, 0)), sums(np.maximum(-x, 0))
    axes = (scanned_axis(call),) if x.ndim else ()
    whole = add_up(np.abs(x), axes)
    exact = adds_exactly(x, whole, axes) & np.isfinite(whole)
    return Estimate(
        value,
        np.where(exact, 0, (k - 1) * (gains + losses)),
        underflow=0,
        signed_zero=False,
        alternatives=overflow_outcomes(value, gains, losses, k),
    )


def _every_axis(call: Call, *names: str) -> dict[str, Axes]:
    assert call.inputs[0] is not None
    return dict.fromkeys(names, tuple(range(len(call.inputs[0].shape))))


def _pair_shapes(x1: Spec, x2: Spec) -> list[Shape]:
    common_shape({"x1": x1, "x2": x2})
    return [(), ()]


@operator(
    Input("x1"),
    Input("x2"),
    outputs=(Output("y1"), Output("y2")),
    signatures=signatures("T T -> T T", T=("float32",)),
    shapes=_pair_shapes,
    arrange=lambda shape: [Sample((shape, shape))],
    forms=(folding("... R, ... R"),),
    family="reduction",
    formula="y1 = sum(x1 * x1)\ny2 = sum(x2 * x2)",
    bound=(
        "K * u relatively, where K is the number of elements in an input: that of reduce_sum, with "
        "one more rounding for the squares."
    ),
    constraints=("x1, x2 have one shape.",),
    reduces=lambda call: _every_axis(call, "x1", "x2"),
    example=Example(([1, 2, 3], [4, 5, 6])),
    streams=True,
)
def square_sum_all(x1: Array, x2: Array) -> tuple[Estimate | Array, ...]:
    """Add up the squares of each of two tensors. Neither input affects the other's result.

    No elements give 0.
    """
    return tuple(reshaped(total(x * x, tuple(range(x.ndim)), roundings=1), ()) for x in (x1, x2))


@operator(
    Input("x"),
    outputs=(Output("y"),),
    signatures=signatures("T -> T", T=FLOATS),
    shapes=lambda x: [()],
    arrange=lambda shape: [Sample((shape,))],
    forms=(folding("... R"),),
    family="reduction",
    formula="y = sum(x * x) / 2",
    bound=(
        "(K + 4) * u * y, where K is the number of elements in x: the additions, and five "
        "roundings for a term that is scaled by 1 / sqrt(2) and then squared. Infinity passes "
        "where the sum overflows before it is halved."
    ),
    reduces=lambda call: _every_axis(call, "x"),
    example=Example(([1, 2, 3],)),
    streams=True,
)
def l2_loss(x: Array) -> Estimate:
    """Take half the sum of the squares of all elements. No elements give 0."""
    value = np.asarray(np.sum(x * x) / 2)
    overflowed = np.where(2 * value > headroom(x.size), np.inf, value)
    return Estimate(value, (x.size + 4) * value, x.size, alternatives=(overflowed,))

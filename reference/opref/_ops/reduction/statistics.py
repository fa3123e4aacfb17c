"""Variances and norms."""

import math
from typing import Any

import numpy as np

from opref._families.derived_bound import DERIVED, derived_bound
from opref._families.general import Declarer
from opref._ops._moments import moments
from opref.bounds._precision import precision
from opref.bounds._sums import count, overflows
from opref.declare import Array, Attr, Axes, Estimate, Example, Input, Refusal, reduction, total

_TABLE = [[1, 2, 3], [40000, 40002, 40004]]


def _spread(formula: str, bound: str) -> Declarer:
    doc = "Taken from the count of elements: 1 is Bessel's correction, as in PyTorch; numpy's is 0."
    return reduction(
        noop_with_empty_axes=None,
        attrs=(Attr("correction", "int", 1, doc, samples=(0, 2), aliases=("ddof",)),),
        formula=(
            "K = number of elements in a slice\n"
            f"v = sum((x - avg(x)) ** 2) / max(K - correction, 0) over axes\n{formula}"
        ),
        bound=(
            "v has the bound of the variance in layer_norm_v3, which admits the two-pass formula "
            f"and Welford's, but not the mean of squares less the squared mean. {bound}A result is "
            "unspecified where sum(x * x) overflows float32, or if 1 < K <= correction."
        ),
        example=Example((_TABLE, [1])),
        sums_apart=True,
        streams=True,
        traits=(),
    )


def variance_of(x: Array, axes: Axes, correction: int) -> Estimate:
    k, biased = count(x.shape, axes), moments(x, axes).variance
    gain = k / (k - correction) if k > correction else math.inf
    value = biased.value * gain
    assert biased.error is not None
    lost = np.asarray(biased.unspecified & (k > 0)) | overflows(value) | (1 < k <= correction)
    return Estimate(value, gain * biased.error + 8 * value, 2, False, lost)


def deviation_of(x: Array, axes: Axes, correction: int) -> Estimate:
    found, u = variance_of(x, axes, correction), precision().u
    assert found.error is not None
    slack, value = found.error * u + 2 * precision().tiny, np.sqrt(found.value)
    low, high = np.sqrt(np.maximum(found.value - slack, 0)), np.sqrt(found.value + slack)
    error = np.maximum(high - value, value - low) / u + 6 * value
    return Estimate(value, error, 0, False, found.unspecified)


@_spread("y = v", "")
def variance(x: Array, axes: Axes, *, correction: int) -> Estimate:
    """Take the variance along the given axes. An empty list of axes reduces everything.

    No elements give NaN, as does one element with the default correction, or an infinity.
    """
    return variance_of(x, axes, correction)


@_spread("y = sqrt(v)", "y is the root of any such v, with 6 more roundings. ")
def std(x: Array, axes: Axes, *, correction: int) -> Estimate:
    """Take the standard deviation along the given axes: the square root of variance.

    An empty list of axes reduces everything. No elements give NaN.
    """
    return deviation_of(x, axes, correction)


def order_attr(name: str) -> Attr:
    doc = "The order of the norm. inf and -inf give the extremes of abs(x), and 0 counts nonzeros."
    others = tuple({"ord", "p"} - {name})
    return Attr(name, "float", 2.0, doc, samples=(1.0, math.inf, 3.0, -math.inf), aliases=others)


def refusal_of_order(name: str) -> Refusal:
    text = f"a finite {name} < 0, or NaN"
    return Refusal(text, lambda a: not (a[name] >= 0 or a[name] == -math.inf), {name: -1.0})


def p_norm(x: Any, axes: Axes, order: float) -> Any:
    """Of plain or of traced values. The axes stay, with length 1."""
    sizes = np.abs(x)
    if order == math.inf:
        return sizes.max(axes, keepdims=True, initial=0.0)
    if order == -math.inf:
        return sizes.min(axes, keepdims=True, initial=math.inf)
    if order == 0:
        return np.where(x == 0, 0.0, 1.0).sum(axes, keepdims=True)
    return (sizes**order).sum(axes, keepdims=True) ** (1 / order)


@reduction(
    noop_with_empty_axes=False,
    attrs=(order_attr("ord"),),
    formula="y = sum(abs(x) ** ord) ** (1 / ord) over axes",
    bound=DERIVED,
    refusals=(refusal_of_order("ord"),),
    example=Example(([[3, -4], [5, 12]], [1])),
    sums_apart=True,
    traits=(),
)
@derived_bound
def vector_norm(x: Any, axes: Axes, *, ord: float) -> Any:
    """Take the norm of the elements along the given axes, as one vector.

    No elements give 0, or inf for the order -inf. A kernel need not scale the elements first.
    """
    return p_norm(x, axes, ord)


@reduction(
    noop_with_empty_axes=False,
    formula="y = sum(x * x) over axes",
    bound="That of reduce_sum, with one more rounding for the squares.",
    example=Example(([[3, -4], [5, 12]], [1])),
    sums_apart=True,
    streams=True,
)
def reduce_sum_square(x: Array, axes: Axes) -> Estimate:
    """Add up the squares of the elements along the given axes. No elements give 0."""
    return total(x * x, axes, roundings=1)


@reduction(
    Input("x", domain=(0.05, 2)),
    noop_with_empty_axes=False,
    formula="y = ln(sum(x)) over axes",
    bound=DERIVED,
    example=Example(([[0.25, 0.75], [1, 2]], [1])),
    sums_apart=True,
    traits=(),
)
@derived_bound
def reduce_log_sum(x: Any, axes: Axes) -> Any:
    """Take the logarithm of the sum along the given axes. No elements give -inf."""
    return np.log(x.sum(axes, keepdims=True))

"""Running products, extremes and log-sum-exps."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opref._families.axes import AXES_RULE, single_axes
from opref._families.derived_bound import DERIVED, derived_bound
from opref._families.general import Declarer
from opref._families.observed import observed
from opref._families.scan import running, scan
from opref._ops._math import holds_floats
from opref._ops.sorting._order import (
    AXIS,
    AXIS_FORMS,
    INDEX_DTYPE,
    index_signatures,
    indexed_shapes,
    same,
    slice_axes,
)
from opref.declare import (
    FLOATS,
    Array,
    Call,
    Estimate,
    Example,
    Input,
    Output,
    Sample,
    Shape,
    Trait,
    operator,
)

_RANGE = "over j <= i; j < i if exclusive; j >= i or j > i if reverse"


@derived_bound
def _products(x: Any, *, call: Call) -> Any:
    return running(np.cumprod, 1, x, call)


@scan(
    Input("x", domain=(-1.75, 1.75)),
    (*FLOATS, "int32", "int64"),
    formula=f"y[i] = product(x[j]) {_RANGE}",
    bound=DERIVED,
    example=Example(([[1, 2, 3], [4, 5, 6]], [1])),
    traits=(),
)
def cumprod(x: Array, _: Array, *, call: Call, **__: bool) -> Any:
    """Keep a running product along one axis. Integers wrap, and an empty product is 1."""
    if holds_floats(x):
        return _products(x, call=call)
    return running(partial(np.cumprod, dtype=x.dtype), 1, x, call)


@scan(
    Input("x", domain=(-8, 8)),
    FLOATS,
    formula=f"y[i] = ln(sum(exp(x[j]))) {_RANGE}",
    bound=(
        "(K + 3) * (2 * abs(y) + 12) * u, where K is the number of terms. A kernel may join one "
        "term at a time, and each step rounds its result and takes an exponential and a logarithm."
    ),
    example=Example(([[0, 0, 0], [-1000, 1000, 1000]], [1])),
    traits=(Trait.EXPONENTIAL,),
)
def logcumsumexp(x: Array, _: Array, *, call: Call, **__: bool) -> Estimate:
    """Keep the logarithm of a running sum of exponentials, which neither overflows nor underflows.

    NaN gives NaN from there on, and otherwise +inf gives +inf. An empty sum gives -inf.
    """
    value = running(np.logaddexp.accumulate, -np.inf, x, call)
    terms = running(np.cumsum, 0, np.ones(x.shape), call)
    return Estimate(value, (terms + 3) * (2 * np.abs(value) + 12), signed_zero=False)


def _extreme_calls(shape: Shape) -> Iterator[Sample]:
    return (Sample((shape,), {"axis": axis}) for axis in single_axes(len(shape)))


def _extreme(name: str) -> Declarer:
    return operator(
        Input("x"),
        outputs=(Output("y"), Output("indices", "Where along the axis each y was found.")),
        signatures=index_signatures((*FLOATS, "int32")),
        shapes=indexed_shapes,
        arrange=_extreme_calls,
        forms=AXIS_FORMS,
        family="reduction",
        attrs=(AXIS, INDEX_DTYPE),
        formula=f"y[i] = x[indices[i]] = {name}(x[j]) over j <= i",
        bound="Exact. Any of the positions that tie passes, and y must be the element there.",
        constraints=(AXES_RULE,),
        reduces=slice_axes,
        example=Example(([3, 1, 4, 4, 0],)),
        joint=True,
    )


def _running_extreme(choose: np.ufunc, x: Array, axis: int, call: Call) -> tuple[Array, Array]:
    line = np.moveaxis(np.atleast_1d(x), axis, -1)
    best, places = choose.accumulate(line, -1), np.arange(line.shape[-1])
    indices = np.maximum.accumulate(np.where(same(line, best), places, 0), -1)
    if (got := observed(call, 1)) is not None:
        own = np.moveaxis(np.atleast_1d(got), axis, -1)
        own = np.where((own >= 0) & (own <= places), own, indices)
        indices = np.where(same(np.take_along_axis(line, own, -1), best), own, indices)
    y, indices = (
        np.moveaxis(each, -1, axis).reshape(x.shape)
        for each in (np.take_along_axis(line, indices, -1), indices)
    )
    return y, indices.astype(call.outputs[1].dtype)


@_extreme("max")
def cummax(x: Array, *, axis: int, call: Call, **_: str) -> tuple[Array, Array]:
    """Keep the largest element so far along one axis, and its position.

    NaN beats every number. Of a tie the golden result has the last position, as PyTorch's does.
    """
    return _running_extreme(np.maximum, x, axis, call)


@_extreme("min")
def cummin(x: Array, *, axis: int, call: Call, **_: str) -> tuple[Array, Array]:
    """Keep the smallest element so far along one axis, and its position.

    NaN beats every number. Of a tie the golden result has the last position, as PyTorch's does.
    """
    return _running_extreme(np.minimum, x, axis, call)

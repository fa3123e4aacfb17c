"""The distinct elements or slices of a tensor."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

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
    Refused,
    Sample,
    Shape,
    Spec,
    operator,
    signatures,
)


def _shapes(x: Spec, *, axis: int | None, **_: Any) -> list[Shape]:
    if axis is None:
        return [(x.size,)] * 4
    if not -len(x.shape) <= axis < len(x.shape):
        raise Refused(f"axis {axis} is out of range for rank {len(x.shape)}")
    return [x.shape, *[(x.shape[axis],)] * 3]


def _calls(shape: Shape) -> Iterator[Sample]:
    yield from (Sample((shape,), {"sorted": flag}) for flag in (True, False))
    for axis in range(-len(shape), len(shape)):
        yield Sample((shape,), {"axis": axis, "sorted": axis < 0})


def _slices(x: Array, axis: int | None) -> Array:
    """Those that are compared, along the first axis."""
    return x.ravel() if axis is None else np.moveaxis(x, axis, 0)


def _with_repeats(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    """Drawn floats would all differ."""
    (x,), axis = inputs, call.attrs["axis"]
    slices = _slices(x, axis).copy()
    repeated = np.flatnonzero(rng.random(len(slices)) < 0.5)
    slices[repeated] = slices[rng.permutation(len(slices))[: len(repeated)]]
    return [slices.reshape(x.shape) if axis is None else np.moveaxis(slices, 0, axis)]


@operator(
    Input("x", domain=(-50, 50)),
    outputs=(
        Output("y", "The distinct elements, or slices.", data_dependent=True),
        Output("indices", "Where each first occurs in x.", optional=True, data_dependent=True),
        Output("inverse", "For each of x, its position in y.", optional=True),
        Output("counts", "How often each occurs.", optional=True, data_dependent=True),
    ),
    signatures=signatures("T -> T int64 int64 int64", T=(*FLOATS, "int8", "int32", "int64")),
    shapes=_shapes,
    arrange=_calls,
    forms=(Form("N"), Form("N W", name="rows", attrs={"axis": 0}, largest={"W": 1100})),
    family="sorting",
    attrs=(
        Attr("axis", "int", None, "Compare the slices along it; else all elements.", optional=True),
        Attr("sorted", "bool", True, "y rises. Otherwise it is in the order of first occurrence."),
    ),
    formula=(
        "x[i] = y[inverse[i]], and each y[j] differs from the other elements of y\n"
        "indices[j] = the least i with inverse[i] == j\n"
        "counts[j] = number of i with inverse[i] == j"
    ),
    bound="Exact. -0 equals +0, and either may stand for both. With NaN in x all is unspecified.",
    prepare=_with_repeats,
    example=Example(([2, 1, 1, 3, 2],)),
)
def unique(x: Array, *, axis: int | None, sorted: bool) -> tuple[Estimate, ...]:
    """Find the distinct elements of a tensor, or its distinct slices along an axis.

    Slices are ordered by their first elements that differ. A negative axis counts from the end.
    """
    slices = _slices(x, axis)
    rows = slices.reshape(len(slices), math.prod(slices.shape[1:]))
    order = np.lexsort(rows.T[::-1]) if rows.size else np.arange(len(rows))
    starts = np.ones(len(rows), bool)
    starts[1:] = (rows[order[1:]] != rows[order[:-1]]).any(1)
    first, inverse = order[starts], (np.cumsum(starts) - 1)[np.argsort(order)]
    if not sorted:
        first, inverse = np.sort(first), np.argsort(np.argsort(first))[inverse]
    y = slices[first] if axis is None else np.moveaxis(slices[first], 0, axis)
    has_nan = bool((x != x).any())
    results = (y, first, inverse, np.bincount(inverse))
    return tuple(Estimate(each, signed_zero=False, unspecified=has_nan) for each in results)

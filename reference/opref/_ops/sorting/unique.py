"""The distinct elements or slices of a tensor."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opref.declare import (
    FLOATS,
    INTEGERS,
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
    Signature,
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


_FLAT = 1000  # CANN's value of axis for a tensor that is read as one long row


def _runs_shapes(
    x: Spec, *, return_idx: bool, return_counts: bool, axis: int, **_: str
) -> list[Shape | None]:
    y, counts, *__ = _shapes(x, axis=None if axis == _FLAT else axis)
    idx = x.shape if axis == _FLAT else counts
    return [y, idx if return_idx else None, counts if return_counts else None]


def _runs_calls(shape: Shape) -> Iterator[Sample]:
    both = {"return_idx": True, "return_counts": True}
    yield from (Sample((shape,), attrs) for attrs in (both, {"return_counts": True}, {}))
    for axis in range(len(shape)):
        yield Sample((shape,), {"axis": axis - len(shape) * (axis % 2), **both})


def _with_runs(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    """Half of the slices repeat the one before."""
    (x,), axis = inputs, None if call.attrs["axis"] == _FLAT else call.attrs["axis"]
    count = len(_slices(x, axis))
    sources = np.maximum.accumulate(np.arange(count) * (rng.random(count) < 0.5))
    return [np.take(x, sources, axis).reshape(x.shape)]


@operator(
    Input("x", domain=(-50, 50)),
    outputs=(
        Output("y", "The first element, or slice, of each run.", data_dependent=True),
        Output("idx", "For each of x, its position in y.", optional=True),
        Output("count", "The length of each run.", optional=True, data_dependent=True),
    ),
    signatures=[
        Signature((dtype,), (dtype, index, index), {"out_idx": index})
        for index in ("int64", "int32")
        for dtype in (*FLOATS, *INTEGERS)
    ],
    shapes=_runs_shapes,
    arrange=_runs_calls,
    forms=(
        Form("N", attrs={"return_idx": True, "return_counts": True}),
        Form("N W", name="rows", attrs={"axis": 0}, largest={"W": 1100}),
    ),
    family="sorting",
    attrs=(
        Attr("return_idx", "bool", False, "Whether there is the output idx."),
        Attr("return_counts", "bool", False, "Whether there is the output count."),
        Attr("axis", "int", _FLAT, "Compare the slices along it. With 1000, all elements."),
        Attr("out_idx", "dtype", "int64", "The dtype of idx and count."),
    ),
    formula=(
        "idx[i] = the number of j with 0 < j <= i and x[j] != x[j - 1]\n"
        "y[idx[i]] = x[i]\n"
        "count[k] = the number of i with idx[i] == k"
    ),
    bound="Exact. -0 equals +0, and either may stand for both. Each NaN is a run of its own.",
    prepare=_with_runs,
    example=Example(([2, 2, 1, 2, 2, 2],), {"return_idx": True, "return_counts": True}),
)
def unique_consecutive(x: Array, *, axis: int, **_: Any) -> tuple[Estimate, Array, Array]:
    """Keep one element of each run of equal elements, or one slice of each run along an axis.

    A negative axis counts from the end.
    """
    along = None if axis == _FLAT else axis
    slices = _slices(x, along)
    starts = np.ones(len(slices), bool)
    starts[1:] = (slices[1:] != slices[:-1]).any(tuple(range(1, slices.ndim)))
    idx, y = np.cumsum(starts) - 1, Estimate(np.compress(starts, x, along), signed_zero=False)
    return y, idx.reshape(x.shape) if along is None else idx, np.bincount(idx)

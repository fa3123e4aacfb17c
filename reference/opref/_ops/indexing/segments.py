"""Operators that reduce the rows that share an id."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.naming import named
from opref._ops._math import holds_floats
from opref._ops.indexing import _positions as positions
from opref._ops.indexing._combining import scattered
from opref._ops.indexing._moving import moving, one_value, result_shape
from opref._ops.indexing._scattering import (
    ANY_ORDER,
    STRAY,
    SUMS,
    check_updates,
    check_vector,
    row_of,
    scattering,
)
from opref.declare import (
    FLOATS,
    Array,
    Call,
    Estimate,
    Example,
    Form,
    Indices,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
)
from opref.dtypes import bits, round_to, widen

_NUMBERS = (*FLOATS, "int32", "int64", "uint32", "uint64")
_ROWS = [[1, 2], [3, 4], [5, 6]]
_RISING = Input("segment_ids", "Rows of y. They rise, and none is negative.", distinct=True)
_SEGMENTS = Output("y", "It ends at the last id.", data_dependent=True)
_FEW = "Each id is less than the number of ids."
_DROPPED = "A row whose id is negative is left out."


def _reduced(
    start: float, count: int, ids: Array, x: Array, reduction: str, call: Call, *, narrow: bool
) -> Estimate:
    """`count` rows, of which those that get no row of `x` hold `start`."""
    kept = np.asarray(ids >= 0)
    data = np.full((count, *x.shape[ids.ndim :]), start, x.dtype)
    if not data.size:
        return Estimate(data)
    at = positions.slice_positions(data.shape, ids[kept], 0)
    capped = reduction == "min"  # kernels start from the largest finite number
    return scattered(data, at, x[kept], reduction, call, narrow=narrow, with_data=capped)


def _count(ids: Array) -> int:
    if ids.size and (ids[0] < 0 or ids[-1] >= ids.size or (ids[:-1] > ids[1:]).any()):
        raise Refused(f"segment_ids must rise, within 0 to {ids.size - 1}")
    return int(ids.max(initial=-1)) + 1


def _rising(ids: Array, rng: "np.random.Generator") -> Array:
    """Ids that are in range stay, since they set the shape of the result."""
    if ((ids < 0) | (ids >= ids.size)).any():
        ids = rng.integers(0, ids.size // 2 + 1, ids.size)
    return np.sort(ids)


def _sum_shapes(x: Spec, segment_ids: Spec) -> list[Shape]:
    check_vector("segment_ids", segment_ids)
    check_updates("x", x, (segment_ids.size, *row_of("x", x)))
    return [x.shape]


@scattering(
    Input("x"),
    _RISING,
    output=_SEGMENTS,
    dtypes="T I -> T",
    taken=_NUMBERS,
    shapes=_sum_shapes,
    arrange=lambda shape: [Sample((shape, shape[:1]))] if shape else [],
    forms=(Form("K N, K"),),
    formula="y[k] = sum(x[j]) over every j with segment_ids[j] == k",
    bound=f"{ANY_ORDER} Integers wrap.",
    constraints=("segment_ids has an id for each row of x.", _FEW),
    prepare=lambda _, given, rng: [given[0], _rising(given[1], rng)],
    example=Example((_ROWS, [0, 0, 2])),
)
def segment_sum(x: Array, segment_ids: Array, *, call: Call, narrow: bool = False) -> Estimate:
    """Add up each run of rows with one id. An id that is skipped gets zeros."""
    return _reduced(0, _count(segment_ids), segment_ids, x, "add", call, narrow=narrow)


def _mean_shapes(x: Spec, indices: Spec, segment_ids: Spec) -> list[Shape]:
    row = row_of("x", x)
    check_vector("indices", indices)
    check_updates("segment_ids", segment_ids, indices.shape)
    positions.check_reachable(x.shape, [0], indices.shape)
    return [(indices.size, *row)]


def _picked_and_rising(_: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    x, indices, ids = inputs
    return [x, rng.integers(0, np.clip(len(x), 1, 2**31), indices.shape), _rising(ids, rng)]


@scattering(
    Input("x", "A table."),
    Input("indices", "Rows of x.", holds=Indices("V")),
    _RISING,
    output=_SEGMENTS,
    dtypes="T I J -> T",
    taken=FLOATS,
    shapes=_mean_shapes,
    arrange=lambda shape: [Sample((shape, shape[:1], shape[:1]))] if shape else [],
    forms=(Form("V N, K, K", "V >= 1"),),
    formula="y[k] = mean of x[indices[j]] over every j with segment_ids[j] == k",
    bound=(
        "That of reduce_mean, but a sum may overflow. With an index out of range all is "
        "unspecified."
    ),
    constraints=("indices and segment_ids are vectors of one length.", _FEW),
    prepare=_picked_and_rising,
    example=Example((_ROWS, [2, 0, 1], [0, 0, 2])),
)
def sparse_segment_mean(
    x: Array, indices: Array, segment_ids: Array, *, call: Call, narrow: bool = False
) -> Estimate:
    """Look rows up in a table, and average each run with one id. A skipped id gets zeros."""
    rows = x.take(indices, 0, mode="clip")
    y = _reduced(0, _count(segment_ids), segment_ids, rows, "mean", call, narrow=narrow)
    return replace(y, unspecified=True) if ((indices < 0) | (indices >= len(x))).any() else y


def _unsorted_shapes(x: Spec, segment_ids: Spec, num_segments: Spec) -> list[Shape]:
    rank = len(segment_ids.shape)
    if x.shape[:rank] != segment_ids.shape:
        raise Refused(f"x is {x.shape}, but must start with segment_ids {segment_ids.shape}")
    return [result_shape((one_value("num_segments", num_segments), *x.shape[rank:]))]


def _unsorted_calls(shape: Shape) -> Iterator[Sample]:
    for rank in dict.fromkeys((1, len(shape))) if shape else ():
        count = min(max(shape[:rank]), 2**20) // 2 + 2
        yield Sample((shape, shape[:rank], (1,)), values={"num_segments": [count]})


def _largest_finite(dtype: str) -> float:
    infinity = round_to([np.inf], dtype)
    return float(widen((bits(infinity) - 1).view(infinity.dtype))[0])


def _some_dropped(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    x, ids, count = inputs
    return [x, rng.integers(-1, min(call.outputs[0].shape[0], 2**31), ids.shape), count]


_UNSORTED = (
    Input("x"),
    Input("segment_ids", "Rows of y, in any order."),
    Input("num_segments", "How many rows y has.", const=True),
)
_UNSORTED_FIELDS: dict[str, Any] = {
    "dtypes": "T I J -> T",
    "taken": _NUMBERS,
    "shapes": _unsorted_shapes,
    "arrange": _unsorted_calls,
    "forms": (Form("K N, K, 1", values={"num_segments": [11]}),),
    "constraints": ("The shape of x starts with that of segment_ids.",),
    "prepare": _some_dropped,
    "example": Example((_ROWS, [2, -1, 2], [3])),
}


@scattering(
    *_UNSORTED,
    formula="y[k] = sum(x[j]) over every j with segment_ids[j] == k",
    bound=SUMS,
    ignored=("check_ids", "is_preprocessed", "impl_mode"),
    **_UNSORTED_FIELDS,
)
@named("unsorted_segment_sum", f"Add up the rows that have one id.\n\n{_DROPPED}")
def unsorted_segment_sum(
    x: Array, segment_ids: Array, _: Array, *, call: Call, narrow: bool = False
) -> Estimate:
    return _reduced(0, call.outputs[0].shape[0], segment_ids, x, "add", call, narrow=narrow)


@moving(
    *_UNSORTED,
    formula=(
        "m = the greatest value of the dtype before the infinite one\n"
        "y[k] = min(m, x[j]) over every j with segment_ids[j] == k"
    ),
    bound=f"Exact. A NaN wins, and a zero may have either sign. {STRAY}",
    **_UNSORTED_FIELDS,
)
@named("unsorted_segment_min", f"Take the least of the rows that have one id.\n\n{_DROPPED}")
def unsorted_segment_min(x: Array, segment_ids: Array, _: Array, *, call: Call) -> Estimate:
    y = call.outputs[0]
    largest = _largest_finite(y.dtype) if holds_floats(x) else np.iinfo(x.dtype).max
    return _reduced(largest, y.shape[0], segment_ids, x, "min", call, narrow=False)

"""Operators that write, add or subtract whole rows, along the first axis."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.complex import also_complex
from opref._families.naming import named
from opref._operator import Operator
from opref._ops._axes import check_count
from opref._ops.indexing import _positions as positions
from opref._ops.indexing._combining import scattered
from opref._ops.indexing._moving import first, moving, result_shape
from opref._ops.indexing._scattering import (
    ANY_WIDTH,
    ANY_WINS,
    IN_PLACE,
    STRAY,
    SUMS,
    check_updates,
    check_vector,
    row_of,
    scattering,
)
from opref.declare import (
    FLOATS,
    INTEGERS,
    Array,
    Attr,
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
from opref.dtypes import FLOAT8S
from opref.spec import MAX_RANK, Slots

_ADDED = (*FLOATS, "int32", "int8", "uint8")
_ROWS = "updates has the axes of indices, then the other axes of var. Or it is one value for all."
_TABLE = [[1, 2], [3, 4], [5, 6]]
_into_rows = positions.drawing_indices(1, lambda _, given: len(given[0]))


def _wrapping_shapes(x: Spec, indices: Spec, v: Spec) -> list[Shape]:
    check_vector("indices", indices)
    check_updates("v", v, (indices.size, *row_of("x", x)))
    positions.check_reachable(x.shape, [0], indices.shape)
    return [x.shape]


def _wrapping_calls(shape: Shape) -> Iterator[Sample]:
    for count in dict.fromkeys((shape[0] - shape[0] // 3, shape[0])) if shape else ():
        yield Sample((shape, (count,), (count, *shape[1:])))


def _distinct_rows(_: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    """Half of them are in range, and the others up to two turns before or after it."""
    x, indices, v = inputs
    if not x.size:
        return inputs
    rows = np.resize(rng.permutation(len(x)), indices.size)
    turns = rng.integers(-2, 3, rows.size) * rng.integers(0, 2, rows.size)
    return [x, rows + turns * len(x) * (len(x) < 2**29), v]


def _wrapping(name: str, sign: str, summary: str, combine: np.ufunc) -> Operator:
    @also_complex()
    @moving(
        Input("x"),
        Input("indices", "Rows of x, modulo their number.", distinct=True),
        Input("v", "A row for each index."),
        dtypes="T int32 T -> T",
        taken=(*FLOATS, *INTEGERS),
        shapes=_wrapping_shapes,
        arrange=_wrapping_calls,
        forms=(Form("K+U N, K, K N"),),
        formula=(
            f"n = the number of rows of x\ny = x\nk = indices[j] % n, y[k] = x[k] {sign} v[j]"
        ),
        bound="Correctly rounded, and integers wrap. A row that two indices name is unspecified.",
        constraints=("v has the shape of x, but for one row for each index.",),
        prepare=_distinct_rows,
        example=Example((_TABLE, [-1, 0], [[10, 20], [30, 40]])),
    )
    @named(name, f"{summary}\n\nEvery index is valid: -1 is the last row, and n is the first.")
    def wrapping(x: Array, indices: Array, v: Array) -> Estimate:
        rows, y = indices.astype(np.int64) % len(x), x.copy()
        y[rows] = combine(x[rows], v)
        repeated = np.bincount(rows, minlength=len(x)) > 1
        return Estimate(y, unspecified=repeated.reshape(-1, *[1] * (x.ndim - 1)))

    return wrapping


inplace_add = _wrapping("inplace_add", "+", "Add rows to the rows that indices name.", np.add)
inplace_sub = _wrapping(
    "inplace_sub", "-", "Subtract rows from the rows that indices name.", np.subtract
)


def _rows_shapes(var: Spec, indices: Spec, updates: Spec) -> list[Shape]:
    row = row_of("var", var)
    if updates.shape not in ((), (1,)):
        check_updates("updates", updates, (*indices.shape, *row))
    positions.check_reachable(var.shape, [0], indices.shape)
    return [var.shape]


def _rows_of(shape: Shape) -> Iterator[tuple[Shape, Shape]]:
    """Calls worth testing: the shapes of the indices and of the updates."""
    if shape:
        yield shape[:1], shape
    if shape and shape[0]:
        yield (), shape[1:]
        yield (3,), ()
        if len(shape) < MAX_RANK:
            yield (2, 3), (2, 3, *shape[1:])


def _to_rows(
    var: Array, indices: Array, updates: Array, reduction: str, call: Call, *, narrow: bool = False
) -> Estimate:
    at = positions.slice_positions(var.shape, indices, 0)
    terms = np.broadcast_to(first(updates), at.flat.shape) if updates.size == 1 else updates
    return scattered(var, at, terms.reshape(at.flat.shape), reduction, call, narrow=narrow)


_BY_ROWS = (
    Input("var"),
    Input("indices", "Rows of var.", holds=Indices("V")),
    Input("updates", "A row for each index."),
)
_ROW_FIELDS: dict[str, Any] = {
    "output": IN_PLACE,
    "dtypes": "T I T -> T",
    "shapes": _rows_shapes,
    "arrange": lambda shape: [Sample((shape, *rest)) for rest in _rows_of(shape)],
    "forms": (Form("V N, K, K N", "V >= 1"),),
    "constraints": (_ROWS,),
    "prepare": _into_rows,
    "ignored": ("use_locking",),
}


@scattering(
    *_BY_ROWS,
    taken=_ADDED,
    formula="y[k] = var[k] + sum(updates[j]) over every j with indices[j] == k",
    bound=SUMS,
    example=Example((_TABLE, [2, 2], [[10, 20], [30, 40]])),
    **_ROW_FIELDS,
)
def scatter_add(
    var: Array, indices: Array, updates: Array, *, call: Call, narrow: bool = False
) -> Estimate:
    """Add each row of updates to the row of var that its index names.

    This is the operator of CANN and TensorFlow. For that of PyTorch, see scatter_elements.
    """
    return _to_rows(var, indices, updates, "add", call, narrow=narrow)


@moving(
    *_BY_ROWS,
    also=(
        "uint32",
        "uint64",
        *FLOAT8S,
        "float8_e8m0",
    ),
    formula="y = var\ny[indices[j]] = updates[j] for each j",
    bound=f"{ANY_WINS} {STRAY}",
    joint=True,
    example=Example((_TABLE, [2, 0], [[10, 20], [30, 40]])),
    **_ROW_FIELDS,
)
def scatter_update(var: Array, indices: Array, updates: Array, *, call: Call) -> Estimate:
    """Write each row of updates to the row of var that its index names."""
    return _to_rows(var, indices, updates, "none", call)


def _sorted_shapes(var: Spec, value: Spec, index: Spec, pos: Spec | None, **_: str) -> list[Shape]:
    if pos:
        check_updates("pos", pos, index.shape)
    return _rows_shapes(var, index, value)


def _sorted_calls(shape: Shape) -> Iterator[Sample]:
    for indices, updates in _rows_of(shape):
        yield Sample((shape, updates, indices, indices))
    if shape:
        yield Sample((shape, shape, shape[:1], None))


def _sorted_rows(_: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    var, value, index, _pos = inputs
    drawn = np.asarray(rng.integers(0, max(len(var), 1), index.shape))
    return [var, value, *positions.sorted_with_order(drawn)]


@scattering(
    Input("var"),
    Input("value", "A row for each index, in the order before sorting."),
    Input("sorted_index", "Rows of var, rising.", distinct=True),
    Input("pos", "Where each index was before sorting.", optional=True, distinct=True),
    output=IN_PLACE,
    dtypes="T T I I -> T",
    taken=_ADDED,
    shapes=_sorted_shapes,
    arrange=_sorted_calls,
    forms=(Form("V N, K N, K, K", "V >= 1"),),
    attrs=(Attr("reduction", "str", "add", "How updates combine.", choices=("add",)),),
    formula="y[k] = var[k] + sum(value[pos[j]]) over every j with sorted_index[j] == k",
    bound=f"{SUMS} So it is if the indices do not rise, or pos is no permutation.",
    constraints=(
        "value has the axes of sorted_index, then the other axes of var. Or it is one value.",
        "pos has the shape of sorted_index.",
    ),
    prepare=_sorted_rows,
    example=Example((_TABLE, [[10, 20], [30, 40]], [0, 2], [1, 0])),
)
def scatter_add_with_sorted(
    var: Array,
    value: Array,
    sorted_index: Array,
    pos: Array | None,
    *,
    call: Call,
    narrow: bool = False,
    **_: str,
) -> Estimate:
    """Do as scatter_add does, given the indices sorted. Without pos, the rows are sorted too."""
    indices, valid = positions.unsorted(sorted_index, pos)
    y = _to_rows(var, indices, value, "add", call, narrow=narrow)
    return y if valid else replace(y, unspecified=True)


def _stitch_shapes(indices: Sequence[Spec], x: Sequence[Spec], *, N: int) -> list[Shape]:
    check_count(N, 1, x)
    row = x[0].shape[len(indices[0].shape) :]
    for i, (own, rows) in enumerate(zip(indices, x, strict=True)):
        check_updates(f"x[{i}]", rows, (*own.shape, *row))
    return [result_shape((sum(own.size for own in indices), *row))]


def _stitch_calls(shape: Shape) -> Iterator[Sample]:
    if shape:
        yield Sample(([shape[:1], (2,)], [shape, (2, *shape[1:])]), {"N": 2})
        yield Sample(([(), shape[:1], (0,)], [shape[1:], shape, (0, *shape[1:])]), {"N": 3})
    yield Sample(([shape], [shape]))


def _stitchable(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    """Valid indices stay, since they set the shape of the result.

    Others, such as those of the domain, give way to some that name every row, a few of them twice.
    """
    indices, x = call.inputs.like(inputs).nested
    count = call.outputs[0].shape[0]
    if all(((own >= 0) & (own < count)).all() for own in indices):
        return inputs
    drawn = rng.permutation(count) % (count - count // 4)
    parts = np.split(drawn, np.cumsum([own.size for own in indices])[:-1])
    indices = [part.reshape(own.shape) for part, own in zip(parts, indices, strict=True)]
    return list(Slots(call.inputs.parameters, [indices, x]))


@also_complex()
@moving(
    Input("indices", "Rows of y.", many=True, domain=(-2, -1)),
    Input("x", "A row for each index.", many=True),
    output=Output("y", "It ends at the largest index.", data_dependent=True, partial=True),
    dtypes="int32 T -> T",
    taken=ANY_WIDTH,
    shapes=_stitch_shapes,
    arrange=_stitch_calls,
    forms=(Form("[K, L], [K W, L W]"),),
    attrs=(Attr("N", "int", 1, "The length of the lists, if it is not 1."),),
    formula="y[indices[i][j]] = x[i][j] for each i and j",
    bound="Exact: rows are copied. A row that no index names is unspecified.",
    constraints=(
        "Each x has the axes of its indices, then axes that all of them share.",
        "No index is negative, and each is less than the number of all indices.",
    ),
    prepare=_stitchable,
    example=Example(([[0, 2], [1, 2]], [[10, 20], [30, 40]])),
)
def dynamic_stitch(indices: Sequence[Array], x: Sequence[Array], **_: int) -> Estimate:
    """Merge the rows of several tensors, each to the place that its index names.

    Of the rows for one place, the last wins.
    """
    places = np.concatenate([own.ravel() for own in indices])
    if ((places < 0) | (places >= places.size)).any():
        raise Refused(f"every index must be from 0 to {places.size - 1}")
    row = x[0].shape[indices[0].ndim :]
    rows = np.concatenate([a.reshape(own.size, *row) for own, a in zip(indices, x, strict=True)])
    last = np.full(places.max(initial=-1) + 1, -1)
    np.maximum.at(last, places, np.arange(places.size))
    return Estimate(rows[last], unspecified=(last < 0).reshape(-1, *[1] * len(row)))

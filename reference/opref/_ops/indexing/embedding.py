"""Looking rows up in a table, and the gradient of the table."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.linear_maps import values_of
from opref._families.marks import only_where
from opref._families.plain import plain
from opref._ops.indexing import _positions as positions
from opref._ops.indexing._scattering import check_updates
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Form,
    Gradient,
    Indices,
    Input,
    Output,
    Refusal,
    Refused,
    Sample,
    Shape,
    Spec,
    operator,
    signatures,
)

_IDS = ("int64", "int32")
_GRAD_ATTRS = (
    Attr("num_weights", "int", None, "How many rows the table has.", samples=(11, 1, 300)),
    Attr("padding_idx", "int", -1, "The row that gets zeros, if any.", samples=(0, 7)),
    Attr("scale_grad_by_freq", "bool", False, "Divide each row by how often its id occurs."),
)


@operator(
    Input("table", "A row for each token of the vocabulary."),
    Input("ids", holds=Indices("V")),
    outputs=[Output("y")],
    signatures=signatures("T I -> T", T=(*FLOATS, "int8"), I=_IDS),
    shapes="V N, ... T -> ... T N",
    family="indexing",
    formula="y[i] = table[ids[i]]",
    bound="Exact: rows are copied. The result for an id out of range is unspecified.",
    example=Example(([[0, 0], [1, 10], [2, 20]], [2, 0, 2])),
)
def embedding(table: Array, ids: Array) -> Estimate:
    """Take the row of a table for each id.

    PyTorch raises for an id out of range. JAX counts -1 from the end, and gives NaN past the end.
    """
    outside = (ids < 0) | (ids >= len(table))
    return Estimate(table[ids % np.int64(len(table))], unspecified=outside[..., None])


def _row_sums(
    grad: Any, ids: Array, num_weights: int, padding_idx: int, scale_grad_by_freq: bool
) -> Any:
    inside = (ids >= 0) & (ids < num_weights)
    kept = inside & (ids != padding_idx)
    table = np.zeros((num_weights, grad.shape[-1]))
    np.add.at(table, ids[kept], grad[kept])
    if scale_grad_by_freq:
        table = table / np.maximum(np.bincount(ids[kept], minlength=num_weights), 1)[:, None]
    return only_where((inside | (ids == padding_idx)).all(), table)


@plain(
    Input("grad", "The incoming gradient."),
    Input("ids", holds=Indices("num_weights")),
    outputs=[Output("dtable")],
    signatures=signatures("T I -> T", T=FLOATS, I=_IDS),
    shapes="... T N, ... T -> num_weights N",
    largest={"N": 20_000},
    family="indexing",
    attrs=_GRAD_ATTRS,
    formula=(
        "For each j: s = sum(grad[i]) over i with ids[i] == j, or 0 if j == padding_idx\n"
        "dtable[j] = s / max(number of those i, 1) if scale_grad_by_freq, else s"
    ),
    bound="With an id out of range, other than padding_idx, all are unspecified.",
    gradient=Gradient("embedding", grad="grad"),
    example=Example(([[1, 1], [2, 2], [4, 4]], [2, 0, 2]), {"num_weights": 4, "padding_idx": 0}),
    traits=(),
)
def embedding_grad(
    grad: Any, ids: Array, *, num_weights: int, padding_idx: int, scale_grad_by_freq: bool
) -> Any:
    """Carry a gradient back through embedding: add up the rows that have one id, in any order.

    A row whose id does not occur is an empty sum, 0. The attributes are those of PyTorch's
    embedding_dense_backward.
    """
    return _row_sums(grad, ids, num_weights, padding_idx, scale_grad_by_freq)


_BY_FREQUENCY = "y[j] = s / max(number of those i, 1) if scale_grad_by_freq, else s"


@plain(
    Input("grad", "The incoming gradient."),
    Input("indices", holds=Indices("num_weights")),
    outputs=[Output("y")],
    signatures=signatures("T I -> T", T=FLOATS, I=_IDS),
    shapes="... T N, ... T -> num_weights N",
    largest={"N": 4099},
    family="indexing",
    attrs=_GRAD_ATTRS,
    formula=(
        "For each j: s = sum(grad[i]) over i with indices[i] == j, or 0 if j == padding_idx\n"
        + _BY_FREQUENCY
    ),
    bound="With an index out of range, other than padding_idx, all are unspecified.",
    example=Example(([[1, 1], [2, 2], [4, 4]], [2, 0, 2]), {"num_weights": 4, "padding_idx": 0}),
    traits=(),
)
def embedding_dense_grad(grad: Any, indices: Array, **attrs: Any) -> Any:
    """Do as embedding_grad does, under CANN's names. No elements give zeros."""
    return _row_sums(grad, indices, **attrs)


def _sorted_shapes(
    grad: Spec, sort_indices: Spec, pos_idx: Spec, *, num_weights: int, **_: Any
) -> list[Shape]:
    check_updates("pos_idx", pos_idx, sort_indices.shape)
    if not grad.shape or math.prod(grad.shape[:-1]) != sort_indices.size:
        raise Refused(f"grad is {grad.shape}, but needs a row for {sort_indices.size} indices")
    return [(num_weights, grad.shape[-1])]


def _sorted_calls(shape: Shape) -> Iterator[Sample]:
    if shape and shape[-1] <= 4099:
        yield Sample((shape, shape[:-1], shape[:-1]), {"num_weights": 11})


def _sorted_ids(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    drawn = rng.integers(0, min(call.attrs["num_weights"], 2**31), inputs[1].shape)
    return [inputs[0], *positions.sorted_with_order(np.asarray(drawn))]


@plain(
    Input("grad", "The incoming gradient, with its rows in the order before sorting."),
    Input("sort_indices", "The ids, rising.", distinct=True),
    Input("pos_idx", "Where each id was before sorting.", distinct=True),
    outputs=[Output("y")],
    signatures=signatures("T I int32 -> T", T=FLOATS, I=_IDS),
    shapes=_sorted_shapes,
    arrange=_sorted_calls,
    forms=(Form("T N, T, T", attrs={"num_weights": 11}, largest={"N": 4099}),),
    family="indexing",
    attrs=_GRAD_ATTRS,
    refusals=(Refusal("num_weights < 1", lambda a: a["num_weights"] < 1, {"num_weights": 0}),),
    formula=(
        "For each j: s = sum(grad[pos_idx[i]]) over i with sort_indices[i] == j, "
        "or 0 if j == padding_idx\n" + _BY_FREQUENCY
    ),
    bound=(
        "All are unspecified if an id other than padding_idx is out of range, if the ids do not "
        "rise, or if pos_idx is no permutation."
    ),
    constraints=("grad has a row for each id, and pos_idx has the shape of sort_indices.",),
    prepare=_sorted_ids,
    example=Example(([[1, 1], [2, 2], [4, 4]], [0, 2, 2], [1, 0, 2]), {"num_weights": 4}),
    traits=(),
)
def embedding_dense_grad_v2(grad: Any, sort_indices: Any, pos_idx: Any, **attrs: Any) -> Any:
    """Do as embedding_grad does, given the ids sorted."""
    ids, valid = positions.unsorted(values_of(sort_indices), values_of(pos_idx))
    return only_where(valid, _row_sums(grad.reshape(ids.size, grad.shape[-1]), ids, **attrs))

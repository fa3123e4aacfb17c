"""Looking rows up in a table, and the gradient of the table."""

from typing import Any

import numpy as np

from opref._families.marks import only_where
from opref._families.plain import plain
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Estimate,
    Example,
    Gradient,
    Indices,
    Input,
    Output,
    operator,
    signatures,
)

_IDS = ("int64", "int32")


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


@plain(
    Input("grad", "The incoming gradient."),
    Input("ids", holds=Indices("num_weights")),
    outputs=[Output("dtable")],
    signatures=signatures("T I -> T", T=FLOATS, I=_IDS),
    shapes="... T N, ... T -> num_weights N",
    largest={"N": 20_000},
    family="indexing",
    attrs=(
        Attr("num_weights", "int", None, "How many rows the table has.", samples=(11, 1, 300)),
        Attr("padding_idx", "int", -1, "The row that gets zeros, if any.", samples=(0, 7)),
        Attr("scale_grad_by_freq", "bool", False, "Divide each row by how often its id occurs."),
    ),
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
    embedding_dense_backward and of CANN's embedding_dense_grad.
    """
    inside = (ids >= 0) & (ids < num_weights)
    kept = inside & (ids != padding_idx)
    table = np.zeros((num_weights, grad.shape[-1]))
    np.add.at(table, ids[kept], grad[kept])
    if scale_grad_by_freq:
        table = table / np.maximum(np.bincount(ids[kept], minlength=num_weights), 1)[:, None]
    return only_where((inside | (ids == padding_idx)).all(), table)

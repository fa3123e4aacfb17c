"""Operators that keep some elements in their places, and replace the others."""

from collections.abc import Iterator
from math import inf, nan

import numpy as np

from opref._families.general import Declarer
from opref._ops.indexing._moving import ALSO_MOVED, EXACT, MOVED, first, moving
from opref.declare import (
    Array,
    Attr,
    Example,
    Form,
    Input,
    Refused,
    Sample,
    Shape,
    Spec,
    Special,
    elementwise,
    signatures,
)


def _matrix_shapes(x: Spec, **_: int) -> list[Shape]:
    if len(x.shape) < 2:
        raise Refused(f"x must have rank 2 or more, but is {x.shape}")
    return [x.shape]


def _matrix_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) > 1:
        rows, columns = shape[-2:]
        for diagonal in dict.fromkeys((0, 1, -1, columns - rows, columns - 1, 1 - rows)):
            yield Sample((shape,), {"diagonal": diagonal})


def _triangle(relation: str) -> Declarer:
    doc = "How far above the main diagonal the last one kept lies; negative for below."
    return moving(
        Input("x", "Matrices, in the last two axes."),
        dtypes="T -> T",
        also=ALSO_MOVED,
        shapes=_matrix_shapes,
        arrange=_matrix_calls,
        forms=(Form("M N"), Form("B M N", name="stack")),
        attrs=(Attr("diagonal", "int", 0, doc, samples=(2, -3, 2**40, -(2**40))),),
        formula=f"y[..., i, j] = x[..., i, j] if j - i {relation} diagonal, else 0",
        constraints=("x has rank 2 or more.",),
        example=Example(([[1, 2, 3], [4, 5, 6], [7, 8, 9]],)),
    )


def diagonals(rows: int, columns: int) -> Array:
    """How far above the main diagonal each place of a matrix lies."""
    return np.arange(columns) - np.arange(rows)[:, None]


@_triangle("<=")
def tril(x: Array, *, diagonal: int) -> Array:
    """Keep the lower triangle of each matrix. The rest becomes +0, even where x is NaN."""
    return np.where(diagonals(*x.shape[-2:]) <= diagonal, x, x.dtype.type(0))


@_triangle(">=")
def triu(x: Array, *, diagonal: int) -> Array:
    """Keep the upper triangle of each matrix. The rest becomes +0, even where x is NaN."""
    return np.where(diagonals(*x.shape[-2:]) >= diagonal, x, x.dtype.type(0))


@elementwise(
    "x",
    Input("mask", "Where x is replaced."),
    Input("value", "What replaces it.", scalar=True),
    dtypes=(),
    signatures=signatures("T bool T -> T", T=MOVED),
    broadcast=True,
    family="indexing",
    formula="y = value if mask, else x",
    bound=EXACT,
    specials=(Special((nan, 1, -inf), -inf), Special((-0.0, 0, nan), -0.0)),
    example=Example(([[1, 2, 3], [4, 5, 6]], [0, 0, 1], -inf)),
)
def masked_fill(x: Array, mask: Array, value: Array) -> Array:
    """Replace the elements of x that mask marks with one value.

    It selects and does not multiply, so a NaN or an infinity that is replaced leaves no trace.
    """
    return np.where(mask, first(value), x)

"""numpy's diagonal."""

from collections.abc import Iterator

from opref._ops._axes import axis_of
from opref.declare import (
    Array,
    Attr,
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
from opref.dtypes import REALS


def _shapes(data: Spec, *, offset: int, axis1: int, axis2: int) -> list[Shape]:
    shape = data.shape
    rows, columns = axis_of("axis1", axis1, len(shape)), axis_of("axis2", axis2, len(shape))
    if rows == columns:
        raise Refused(f"axis1 and axis2 must be different axes, but both are {rows}")
    length = min(shape[rows] + min(offset, 0), shape[columns] - max(offset, 0))
    others = (size for axis, size in enumerate(shape) if axis not in (rows, columns))
    return [(*others, max(length, 0))]


def _calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) > 1:
        for offset, axis1, axis2 in ((0, 0, 1), (1, -1, -2), (-1, 0, -1), (shape[1], 0, 1)):
            yield Sample((shape,), {"offset": offset, "axis1": axis1, "axis2": axis2})


@operator(
    Input("data"),
    outputs=(Output("y", "The other axes of data, then one along the diagonal."),),
    signatures=signatures("T -> T", T=REALS),
    shapes=_shapes,
    arrange=_calls,
    forms=(
        Form("M N", attrs={"offset": 0}),
        Form("B M N", name="above", attrs={"offset": 1, "axis1": -2, "axis2": -1}),
        Form("M B N", name="below", attrs={"offset": -1, "axis1": 0, "axis2": -1}),
    ),
    attrs=(
        Attr("offset", "int", 0, "How far above the main diagonal; negative for below."),
        Attr("axis1", "int", 0, "The axis of the rows; -1 is the last."),
        Attr("axis2", "int", 1, "The axis of the columns; -1 is the last."),
    ),
    family="indexing",
    formula="y[..., i] = the element at row i + max(-offset, 0) and column i + max(offset, 0)",
    bound="Exact: elements are copied.",
    constraints=("data has rank 2 or more, and axis1 and axis2 are different axes of it.",),
    example=Example(([[1, 2, 3], [4, 5, 6]],), {"offset": 1}),
)
def diagonal(data: Array, *, offset: int, axis1: int, axis2: int) -> Array:
    """Take a diagonal of each matrix that two axes span.

    An offset that leaves the matrix gives an empty result.
    """
    within = min(max(offset, -data.shape[axis1]), data.shape[axis2])  # numpy takes a C int
    return data.diagonal(within, axis1, axis2)

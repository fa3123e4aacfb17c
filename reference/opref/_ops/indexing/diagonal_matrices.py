"""Operators that put elements on diagonals, or take them off."""

import math
from collections.abc import Iterator

import numpy as np

from opref._ops.indexing._moving import ALSO_MOVED, listed, moving, result_shape
from opref.declare import Array, Attr, Example, Form, Input, Output, Refused, Sample, Shape, Spec
from opref.spec import MAX_RANK

_TABLE = [[1, 2, 3], [4, 5, 6]]
_OFFSET = Attr(
    "diagonal", "int", 0, "How far above the main diagonal; negative for below.", samples=(2, -3)
)
_LONGEST = 257  # of a diagonal in the probes, since the result has its square


def _length(rows: int, columns: int, offset: int) -> int:
    return max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)


def _write(matrices: Array, offset: int, values: Array) -> None:
    """Puts the first of `values` on one diagonal."""
    places = np.arange(_length(matrices.shape[-2], matrices.shape[-1], offset))
    matrices[..., places - min(offset, 0), places + max(offset, 0)] = values[..., : len(places)]


def _square(x: Array, offset: int) -> Array:
    y = np.zeros((x.size + abs(offset),) * 2, x.dtype)
    _write(y, offset, x.ravel())
    return y


def _square_shape(x: Spec, offset: int) -> Shape:
    return result_shape([x.size + abs(offset)] * 2)


def _shortened(shape: Shape) -> Shape:
    """With few enough elements for a diagonal."""
    if math.prod(max(size, 1) for size in shape) <= _LONGEST:
        return shape
    return (*(min(size, 1) for size in shape[:-1]), min(shape[-1], _LONGEST))


def _diag_shapes(x: Spec) -> list[Shape]:
    if not x.shape:
        raise Refused("x must have rank 1 or more, but is a scalar")
    return [result_shape(x.shape * 2)]


@moving(
    Input("x"),
    output=Output("y", "It has the axes of x twice."),
    dtypes="T -> T",
    also=ALSO_MOVED,
    shapes=_diag_shapes,
    arrange=lambda shape: [Sample((_shortened(shape),))] if 0 < 2 * len(shape) <= MAX_RANK else [],
    forms=(
        Form("N", largest={"N": _LONGEST}),
        Form("M N", name="matrix", largest={"M": 17, "N": 17}),
    ),
    formula="y[i, j] = x[i] if i == j, else 0\ni spans the axes of x",
    constraints=("x has rank 1 to 4.",),
    example=Example(([1, 2, 3],)),
)
def diag(x: Array) -> Array:
    """Make a tensor that has x on its diagonal, as in TensorFlow.

    For numpy's and PyTorch's function of this name, see diag_v2.
    """
    return _square(x, 0).reshape(x.shape * 2)


def _part_shapes(x: Spec) -> list[Shape]:
    half = x.shape[: len(x.shape) // 2]
    if not half or x.shape != half * 2:
        raise Refused(f"x must have the same axes twice, but is {x.shape}")
    return [half]


@moving(
    Input("x", "It has the axes of y twice."),
    dtypes="T -> T",
    also=ALSO_MOVED,
    shapes=_part_shapes,
    arrange=lambda shape: [Sample((_shortened(shape) * 2,))] if 0 < len(shape) <= 4 else [],
    forms=(Form("N N"), Form("M N M N", name="matrix")),
    formula="y[i] = x[i, i]\ni spans the first half of the axes of x",
    constraints=("The second half of the shape of x repeats the first.",),
    example=Example(([[1, 2], [3, 4]],)),
)
def diag_part(x: Array) -> Array:
    """Take the diagonal of a tensor. This undoes diag."""
    half = x.shape[: x.ndim // 2]
    return x.reshape((math.prod(half),) * 2).diagonal().reshape(half)


def _flat_calls(shape: Shape) -> Iterator[Sample]:
    for offset in (0, 1, -2):
        yield Sample((_shortened(shape),), {"diagonal": offset})


@moving(
    Input("x"),
    output=Output("y", "A square matrix, just large enough."),
    dtypes="T -> T",
    also=ALSO_MOVED,
    shapes=lambda x, *, diagonal: [_square_shape(x, diagonal)],
    arrange=_flat_calls,
    forms=(Form("N", largest={"N": _LONGEST}),),
    attrs=(_OFFSET,),
    formula="y[i, j] = element min(i, j) of x if j - i == diagonal, else 0",
    example=Example(([1, 2],), {"diagonal": 1}),
)
def diag_flat(x: Array, *, diagonal: int) -> Array:
    """Make a matrix that has the elements of x, row by row, on one diagonal."""
    return _square(x, diagonal)


def _either_shapes(x: Spec, *, diagonal: int) -> list[Shape]:
    if len(x.shape) not in (1, 2):
        raise Refused(f"x must have rank 1 or 2, but is {x.shape}")
    if len(x.shape) == 1:
        return [_square_shape(x, diagonal)]
    return [(_length(x.shape[0], x.shape[1], diagonal),)]


def _either_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) == 1:
        yield from _flat_calls(shape)
    elif len(shape) == 2:
        for offset in (0, 1, -1, shape[1]):
            yield Sample((shape,), {"diagonal": offset})


@moving(
    Input("x", "A matrix or a vector."),
    dtypes="T -> T",
    also=ALSO_MOVED,
    shapes=_either_shapes,
    arrange=_either_calls,
    forms=(Form("M N"), Form("N", name="vector", largest={"N": _LONGEST})),
    attrs=(_OFFSET,),
    formula="y[i] = the element at row i + max(-diagonal, 0) and column i + max(diagonal, 0)",
    constraints=("x has rank 1 or 2.",),
    example=Example((_TABLE,), {"diagonal": 1}),
)
def diag_v2(x: Array, *, diagonal: int) -> Array:
    """Take one diagonal of a matrix. Of a vector, make a matrix as diag_flat does."""
    if x.ndim == 1:
        return _square(x, diagonal)
    return x.diagonal(diagonal)


def _band(k: Spec | Array) -> tuple[int, int]:
    ends = listed(k)
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise Refused(f"k must hold one offset, or the lowest and the highest, but is {ends}")
    return ends[0], ends[-1]


def _band_shape(shape: Shape, low: int, high: int) -> Shape:
    """That of the diagonals from `low` to `high` of matrices in this shape."""
    if len(shape) < 2:
        raise Refused(f"the matrices must have rank 2 or more, but are {shape}")
    rows, columns = shape[-2:]
    if any(offset and not -rows < offset < columns for offset in (low, high)):
        raise Refused(f"k is {[low, high]}, which leaves a matrix of shape {shape[-2:]}")
    longest = _length(rows, columns, min(max(0, low), high))
    return (*shape[:-2], longest) if low == high else (*shape[:-2], high - low + 1, longest)


def _set_shapes(x: Spec, diagonal: Spec, low: int = 0, high: int = 0) -> list[Shape]:
    if diagonal.shape != (wanted := _band_shape(x.shape, low, high)):
        raise Refused(f"diagonal is {diagonal.shape}, but must be {wanted}")
    return [x.shape]


def _with_band(x: Array, diagonal: Array, low: int, high: int) -> Array:
    y = x.copy()
    for offset in range(low, high + 1):
        _write(y, offset, diagonal if low == high else diagonal[..., high - offset, :])
    return y


@moving(
    Input("x", "Matrices, in the last two axes."),
    Input("diagonal", "The new main diagonal of each."),
    dtypes="T T -> T",
    also=ALSO_MOVED,
    shapes=_set_shapes,
    arrange=lambda shape: [Sample((shape, _band_shape(shape, 0, 0)))] if len(shape) > 1 else [],
    forms=(Form("B M N, B M", "M <= N", name="wide"), Form("M N, N", "N <= M", name="tall")),
    formula="y[..., i, j] = diagonal[..., i] if i == j, else x[..., i, j]",
    constraints=("diagonal has the leading axes of x, and then the shorter of the last two.",),
    example=Example((_TABLE, [-1, -2])),
)
def matrix_set_diag(x: Array, diagonal: Array) -> Array:
    """Replace the main diagonal of each matrix."""
    return _with_band(x, diagonal, 0, 0)


def _band_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) < 2:
        return
    below, above = (min(max(n - 1, 0), 3) if all(shape[-2:]) else 0 for n in shape[-2:])
    for k in dict.fromkeys([(-below, above), (0,), (above,), (-below, -min(below, 1))]):
        yield Sample((shape, _band_shape(shape, k[0], k[-1]), (len(k),)), values={"k": k})


@moving(
    Input("input", "Matrices, in the last two axes."),
    Input("diagonal", "For each, the new diagonals from the highest down, or the only one."),
    Input("k", "The offset of the lowest diagonal, and of the highest if it differs.", const=True),
    output=Output("output"),
    dtypes="T T int32 -> T",
    also=ALSO_MOVED,
    shapes=lambda x, diagonal, k: _set_shapes(x, diagonal, *_band(k)),
    arrange=_band_calls,
    forms=(
        Form("B M N, B 3 M, 2", "2 <= M <= N", name="band", values={"k": (-1, 1)}),
        Form("M N+1, N, 1", "1 <= N <= M", name="above", values={"k": (1,)}),
    ),
    formula=(
        "d = k[-1] - (j - i)\n"
        "output[..., i, j] = diagonal[..., d, min(i, j)] if k[0] <= j - i <= k[-1], "
        "else input[..., i, j]"
    ),
    constraints=(
        "k holds one or two offsets, in rising order and within the matrices.",
        "diagonal has the leading axes of input, then one for the diagonals if there are several, "
        "and then the length of the longest.",
    ),
    example=Example((_TABLE, [[-1, -2], [-3, -4]], [0, 1])),
)
def matrix_set_diag_v2(x: Array, diagonal: Array, k: Array) -> Array:
    """Replace a band of diagonals in each matrix.

    An offset is positive above the main diagonal. A short diagonal takes the start of its row.
    """
    return _with_band(x, diagonal, *_band(k))

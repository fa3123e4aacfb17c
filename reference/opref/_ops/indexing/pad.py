"""Padding, and cropping by negative amounts."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from opref._ops.indexing._moving import first, listed, moving, result_shape
from opref.declare import Array, Attr, Example, Form, Input, Refused, Sample, Shape, Spec, Variant

_MODES = ("constant", "reflect", "edge", "wrap")


def _amounts(paddings: Spec | Array, rank: int, contiguous: bool) -> list[tuple[int, int]]:
    """What is added before and after each axis."""
    values = listed(paddings, most_rank=2)
    if len(values) != 2 * rank:
        raise Refused(f"paddings must hold {2 * rank} values, two an axis, but holds {len(values)}")
    sides = (values[::2], values[1::2]) if contiguous else (values[:rank], values[rank:])
    return list(zip(*sides, strict=True))


def _shapes(
    x: Spec, paddings: Spec, _: Spec | None, *, mode: str, paddings_contiguous: bool
) -> list[Shape]:
    amounts = _amounts(paddings, len(x.shape), paddings_contiguous)
    for axis, (size, (before, after)) in enumerate(zip(x.shape, amounts, strict=True)):
        kept = size + min(before, 0) + min(after, 0)
        if size + before + after < 0:
            raise Refused(f"paddings would leave axis {axis} {size + before + after} elements")
        if kept <= 0 < max(before, after) and mode != "constant":
            raise Refused(f"paddings leaves axis {axis} no element for the mode {mode} to repeat")
    return [result_shape(size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True))]


def _cropped(x: Array, amounts: Sequence[tuple[int, int]]) -> Array:
    kept = (slice(-min(a, 0), n + min(b, 0)) for n, (a, b) in zip(x.shape, amounts, strict=True))
    index: tuple[Any, ...] = (*kept, ...)
    return np.asarray(x[index])


def _grown(x: Array, amounts: Sequence[tuple[int, int]], fill: Array | None, mode: Any) -> Array:
    widths = [(max(before, 0), max(after, 0)) for before, after in amounts]
    if mode != "constant":
        return np.pad(x, widths, mode) if x.ndim else x
    shape = [n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)]
    y = np.full(shape, 0 if fill is None else first(fill), x.dtype)
    _cropped(y, [(-before, -after) for before, after in widths])[...] = x
    return y


def _padded(
    crops_last: Sequence[str],
    x: Array,
    paddings: Array,
    fill: Array | None,
    *,
    mode: str,
    paddings_contiguous: bool,
) -> Array:
    amounts = _amounts(paddings, x.ndim, paddings_contiguous)
    if mode in crops_last:
        return _cropped(_grown(x, amounts, fill, mode), amounts)
    return _grown(_cropped(x, amounts), amounts, fill, mode)


def _calls(shape: Shape) -> Iterator[Sample]:
    def call(last: Sequence[tuple[int, int]], mode: str, fill: Shape | None = None) -> Sample:
        amounts = [*[(0, 0)] * rank, *last][len(last) :]
        return Sample((shape, (rank, 2), fill), {"mode": mode}, {"paddings": amounts})

    rank = len(shape)
    yield call([(1, 2), (2, 3)], "constant", ())
    sides = {"paddings": [1] * rank + [0] * rank}
    yield Sample((shape, (2 * rank,), None), {"paddings_contiguous": False}, sides)
    if rank and all(shape):
        n = shape[-1]
        for mode in _MODES:
            yield call([(1, 0), (2, 1)], mode)
            yield call([(-(n // 2), n - 1)], mode, (1,))
        yield call([(2 * n + 1, -(n // 3))], "reflect")
        yield call([(2 * n + 1, n)], "wrap")
        yield call([(-n - 1, 3)], "constant", ())


def _form(mode: str, shape: str, where: str, *amounts: tuple[int, int]) -> Form:
    shapes = f"{shape}, {len(amounts)} 2, {'()' if mode == 'constant' else None}"
    return Form(shapes, where, name=mode, attrs={"mode": mode}, values={"paddings": amounts})


@moving(
    Input("x"),
    Input("paddings", "How much is added before and after each axis.", const=True),
    Input("constant_values", "The constant; 0 if absent.", optional=True, scalar=True),
    dtypes="T I T -> T",
    shapes=_shapes,
    arrange=_calls,
    forms=(
        _form("constant", "M N", "", (0, 1), (2, 1)),
        _form("reflect", "C H W", "H >= 2 and W >= 2", (0, 0), (1, 0), (1, 1)),
        _form("edge", "C W", "W >= 1", (0, 0), (3, 1)),
        _form("wrap", "C W", "W >= 2", (0, 0), (1, 2)),
    ),
    attrs=(
        Attr("mode", "str", "constant", "What fills the new places.", choices=_MODES),
        Attr(
            "paddings_contiguous",
            "bool",
            True,
            "paddings has a pair for each axis, as in numpy. If False, it has all the amounts "
            "before, then all those after, as in ONNX.",
        ),
    ),
    formula=(
        "x = [1, 2, 3] and paddings = [2, 2]:\n"
        'y = [0, 0, 1, 2, 3, 0, 0] if mode == "constant"\n'
        'y = [3, 2, 1, 2, 3, 2, 1] if mode == "reflect"\n'
        'y = [1, 1, 1, 2, 3, 3, 3] if mode == "edge"\n'
        'y = [2, 3, 1, 2, 3, 1, 2] if mode == "wrap"'
    ),
    constraints=(
        "paddings holds two values for each axis, which leave it no negative size.",
        "Unless the mode is constant, an axis that grows keeps an element of x.",
    ),
    variants=(
        Variant(
            "reflects_cropped_elements",
            "A reflection also shows what is cropped from the other end, as in PyTorch.",
            partial(_padded, ["constant", "reflect"]),
        ),
    ),
    example=Example(([[1, 2, 3]], [[0, 0], [2, 1]], None), {"mode": "reflect"}),
)
def pad(x: Array, paddings: Array, constant_values: Array | None, **attrs: Any) -> Array:
    """Add elements at the ends of each axis of x.

    A negative amount crops, and the modes repeat only what is kept. Cropping may go on into the
    constants that the other end gets. An amount may exceed the axis, and the pattern goes on.
    PyTorch calls edge replicate, and wrap circular.
    """
    return _padded(["constant"], x, paddings, constant_values, **attrs)

"""Padding, and cropping by negative amounts."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from opref._ops.indexing._moving import moving
from opref._ops.indexing._padding import CONTIGUOUS, PADDINGS, RULES, padded, padded_shapes
from opref.declare import Array, Attr, Example, Form, Input, Sample, Shape, Variant

_MODES = ("constant", "reflect", "edge", "wrap")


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
    PADDINGS,
    Input("constant_values", "The constant; 0 if absent.", optional=True, scalar=True),
    dtypes="T I T -> T",
    shapes=padded_shapes,
    arrange=_calls,
    forms=(
        _form("constant", "M N", "", (0, 1), (2, 1)),
        _form("reflect", "C H W", "H >= 2 and W >= 2", (0, 0), (1, 0), (1, 1)),
        _form("edge", "C W", "W >= 1", (0, 0), (3, 1)),
        _form("wrap", "C W", "W >= 2", (0, 0), (1, 2)),
    ),
    attrs=(
        Attr("mode", "str", "constant", "What fills the new places.", choices=_MODES),
        CONTIGUOUS,
    ),
    formula=(
        "x = [1, 2, 3] and paddings = [2, 2]:\n"
        'y = [0, 0, 1, 2, 3, 0, 0] if mode == "constant"\n'
        'y = [3, 2, 1, 2, 3, 2, 1] if mode == "reflect"\n'
        'y = [1, 1, 1, 2, 3, 3, 3] if mode == "edge"\n'
        'y = [2, 3, 1, 2, 3, 1, 2] if mode == "wrap"'
    ),
    constraints=RULES,
    variants=(
        Variant(
            "reflects_cropped_elements",
            "A reflection also shows what is cropped from the other end, as in PyTorch.",
            partial(padded, ["constant", "reflect"]),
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
    return padded(["constant"], x, paddings, constant_values, **attrs)

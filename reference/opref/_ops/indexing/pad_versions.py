"""CANN's spellings of padding, and their gradient. Unlike `pad`, they crop after they mirror."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opref._ops.indexing._moving import ALSO_MOVED, moving, result_shape
from opref._ops.indexing._padding import (
    CONTIGUOUS,
    PADDINGS,
    RULES,
    amounts_of,
    padded,
    padded_shapes,
)
from opref.bounds._sums import overflow_outcomes
from opref.declare import FLOATS, Array, Attr, Estimate, Example, Form, Input, Sample, Shape, Spec

_MIRRORS = ("REFLECT", "SYMMETRIC")
_MODES = ("constant", "reflect", "symmetric", "edge", "circular")
_CROPS_LAST = ("constant", "reflect", "symmetric", "edge")
_ROW = [[1, 2, 3]]
_PATTERNS = {
    "constant": "0, 0, 1, 2, 3, 0, 0",
    "reflect": "3, 2, 1, 2, 3, 2, 1",
    "symmetric": "2, 1, 1, 2, 3, 3, 2",
    "edge": "1, 1, 1, 2, 3, 3, 3",
    "circular": "2, 3, 1, 2, 3, 1, 2",
}


def _in_numpy(mode: str = "constant", paddings_contiguous: bool = True) -> dict[str, Any]:
    """The attributes as the core takes them."""
    name = "wrap" if mode == "circular" else mode.lower()
    return {"mode": name, "paddings_contiguous": paddings_contiguous}


def _shapes(x: Spec, paddings: Spec, fill: Spec | None = None, **attrs: Any) -> list[Shape]:
    return padded_shapes(x, paddings, fill, **_in_numpy(**attrs))


def _pad(x: Array, paddings: Array, fill: Array | None = None, **attrs: Any) -> Array:
    return padded(_CROPS_LAST, x, paddings, fill, **_in_numpy(**attrs))


def _amounts(shape: Shape, mode: str) -> Iterator[list[tuple[int, int]]]:
    """Pairs for every axis. None exceeds what one reflection gives."""
    if not shape:
        return
    room = [3 if mode == "constant" else min(max(n - 1, 0), 3) for n in shape]
    rest = [(0, 0)] * len(shape)
    yield [*rest[:-2], *((most // 2, most) for most in room[-2:])]
    yield [(room[0], 0), *rest[1:]]
    yield [*rest[:-1], (-(shape[-1] // 3), room[-1] // 2)]


def _calls(shape: Shape, modes: Sequence[str], *fill: Shape | None) -> Iterator[Sample]:
    """The first call of every mode comes before the second of any."""
    each = [[(mode, pairs) for pairs in _amounts(shape, mode)] for mode in modes]
    for calls in zip(*each, strict=True):
        for mode, pairs in calls:
            attrs = {"mode": mode} if len(modes) > 1 else {}
            yield Sample((shape, (len(shape), 2), *fill), attrs, {"paddings": pairs})


def _form(shape: str, where: str, fill: str = "", **attrs: str) -> Form:
    values = {"paddings": ((0, 0), (1, 0), (1, 2))}
    return Form(
        f"{shape}, 3 2{fill}", where, name=attrs.get("mode", ""), attrs=attrs, values=values
    )


def _formula(modes: Sequence[str]) -> str:
    lines = (f"{mode} = [{_PATTERNS[mode.lower()]}]" for mode in modes)
    return "\n".join(("x = [1, 2, 3] and paddings = [2, 2], y for each mode:", *lines))


def _mode(default: str | None, choices: tuple[str, ...]) -> Attr:
    return Attr("mode", "str", default, "What fills the new places.", choices, choices[:1])


@moving(
    Input("x"),
    PADDINGS,
    Input("constant_values", "What fills the new places.", scalar=True),
    dtypes="T I T -> T",
    also=ALSO_MOVED,
    shapes=_shapes,
    arrange=lambda shape: _calls(shape, ["constant"], (1,)),
    forms=(_form("C H W", "", ", 1"),),
    formula="y[i] = x[i - paddings[:, 0]] along each axis, or else constant_values",
    constraints=RULES[:1],
    example=Example((_ROW, [[0, 0], [2, 1]], 9)),
)
def pad_v2(x: Array, paddings: Array, constant_values: Array) -> Array:
    """Add a constant at the ends of each axis of x. A negative amount crops."""
    return _pad(x, paddings, constant_values)


def _v3_calls(shape: Shape) -> Iterator[Sample]:
    yield from _calls(shape, _MODES, (1,))
    sides = {"paddings": [1] * len(shape) + [0] * len(shape)}
    yield Sample((shape, (2 * len(shape),), None), {"paddings_contiguous": False}, sides)


@moving(
    Input("x"),
    PADDINGS,
    Input("constant_values", "The constant; 0 if absent.", optional=True, scalar=True),
    dtypes="T I T -> T",
    also=ALSO_MOVED,
    shapes=_shapes,
    arrange=_v3_calls,
    forms=(
        _form("C H W", "", ", 1", mode="constant"),
        _form("C H W", "H >= 2 and W >= 3", ", None", mode="reflect"),
    ),
    attrs=(_mode("constant", (*_MODES, *_MIRRORS)), CONTIGUOUS),
    formula=_formula(_MODES),
    constraints=RULES,
    example=Example((_ROW, [[0, 0], [2, 1]], None), {"mode": "symmetric"}),
)
def pad_v3(x: Array, paddings: Array, constant_values: Array | None, **attrs: Any) -> Array:
    """Add elements at the ends of each axis of x. A negative amount crops.

    This is pad, with CANN's modes. A reflection also shows what is cropped from the other end,
    while circular repeats only what is kept. REFLECT and SYMMETRIC mean what they do in lower case.
    """
    return _pad(x, paddings, constant_values, **attrs)


@moving(
    Input("x"),
    PADDINGS,
    dtypes="T I -> T",
    also=ALSO_MOVED,
    shapes=_shapes,
    arrange=lambda shape: _calls(shape, _MIRRORS),
    forms=tuple(_form("C H W", "H >= 2 and W >= 3", mode=mode) for mode in _MIRRORS),
    attrs=(_mode(None, _MIRRORS),),
    formula=_formula(_MIRRORS),
    constraints=(RULES[0], "An axis that grows keeps an element of x."),
    example=Example((_ROW, [[0, 0], [2, 1]]), {"mode": "REFLECT"}),
)
def mirror_pad(x: Array, paddings: Array, *, mode: str) -> Array:
    """Add mirror images at the ends of each axis of x. A negative amount then crops."""
    return _pad(x, paddings, mode=mode)


def _grad_shapes(x: Spec, paddings: Spec, **attrs: Any) -> list[Shape]:
    pairs = amounts_of(paddings, len(x.shape), attrs["paddings_contiguous"])
    shape = result_shape(n - sum(pair) for n, pair in zip(x.shape, pairs, strict=True))
    _shapes(Spec(shape, x.dtype), paddings, **attrs)  # the forward call must be valid
    return [shape]


def _grad_calls(shape: Shape) -> Iterator[Sample]:
    for call in _calls(shape, _MODES):
        grown = (n + sum(pair) for n, pair in zip(shape, call.values["paddings"], strict=True))
        yield Sample((tuple(grown), *call.shapes[1:]), call.attrs, call.values)


def _folded(x: Array, pairs: Sequence[tuple[int, int]], mode: str) -> Array:
    """Each element of x added to the one that padding would have copied to its place."""
    for axis, pair in enumerate(pairs):
        if any(pair):
            size = x.shape[axis] - sum(pair)
            sources = _pad(np.arange(1, size + 1), np.array(pair), mode=mode)  # 0 for a constant
            rows = np.moveaxis(x, axis, 0)
            sums = np.zeros((size + 1, *rows.shape[1:]), x.dtype)
            np.add.at(sums, sources, rows)
            x = np.moveaxis(sums[1:], 0, axis)
    return x


@moving(
    Input("x", "The gradient of the padded tensor."),
    PADDINGS,
    dtypes="T I -> T",
    taken=FLOATS,
    shapes=_grad_shapes,
    arrange=_grad_calls,
    forms=tuple(_form("C H+1 W+3", "H >= 2 and W >= 3", mode=mode) for mode in ("reflect", "edge")),
    attrs=(_mode("reflect", _MODES), CONTIGUOUS),
    formula=("s(j) = the place from which x[j] is\ny[i] = sum(x[j]) over every j with s(j) == i"),
    bound=(
        "(K - 1) * u * sum(abs(x)), where K is the number of terms of an element: that of a sum in "
        "any order. It may overflow as in reduce_sum, and a zero may have either sign."
    ),
    constraints=("pad_v3 takes a tensor like y with these paddings, and gives one like x.",),
    example=Example(([[1, 2, 3, 4, 5, 6]], [[0, 0], [2, 1]])),
)
def pad_v3_grad(x: Array, paddings: Array, *, mode: str, paddings_contiguous: bool) -> Estimate:
    """Take the gradient of pad_v3 by its first input. An element that was cropped gets 0."""
    pairs = amounts_of(paddings, x.ndim, paddings_contiguous)
    value, terms, gains, losses = (
        _folded(each, pairs, mode)
        for each in (x, np.ones_like(x), np.maximum(x, 0), np.maximum(-x, 0))
    )
    steps = np.maximum(terms - 1, 0)
    outcomes = overflow_outcomes(value, gains, losses, steps)
    return Estimate(value, steps * (gains + losses), 0, False, alternatives=outcomes)

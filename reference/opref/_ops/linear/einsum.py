"""Einstein summation."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from opref._families.plain import plain
from opref.declare import (
    FLOATS,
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
    signatures,
)

# A letter, or for an axis under the ellipsis its place from the last of them, which is -1.
_Label: TypeAlias = str | int
_TERM = r"[A-Za-z]*(\.\.\.)?[A-Za-z]*"
_EQUATION = re.compile(rf"{_TERM}(,{_TERM})*(->{_TERM})?")
_EVERY_AXIS = "...,...->..."


def _labels(term: str, rank: int) -> list[_Label]:
    before, dots, after = term.partition("...")
    spare = rank - len(before) - len(after)
    if spare < 0 or (spare and not dots):
        raise Refused(f"the term {term!r:.60} does not fit a tensor of rank {rank}")
    return [*before, *range(-spare, 0), *after]


def _read(equation: str, ranks: list[int]) -> tuple[list[list[_Label]], list[_Label]]:
    """The labels of each operand's axes, and of the result's."""
    text = equation.replace(" ", "")
    if not _EQUATION.fullmatch(text):
        raise Refused(f"{equation!r:.60} is no equation such as 'ij,jk->ik'")
    left, arrow, right = text.partition("->")
    if len(terms := left.split(",")) != len(ranks):
        raise Refused(f"the equation has {len(terms)} terms, but there are {len(ranks)} operands")
    inputs = list(map(_labels, terms, ranks))
    counts = Counter(label for labels in inputs for label in labels)
    spread = sum(isinstance(label, int) for label in counts)
    if not arrow:
        right = "..." + "".join(
            sorted(x for x, n in counts.items() if n == 1 and isinstance(x, str))
        )
    result = _labels(right, len(right.replace("...", "")) + spread)
    if len(set(result)) < len(result) or not set(result) <= counts.keys():
        raise Refused(f"each letter of {right!r:.60} must occur once, and in an operand")
    return inputs, result


def _shapes(operands: list[Spec], *, equation: str) -> list[Shape]:
    inputs, result = _read(equation, [len(x.shape) for x in operands])
    sizes: dict[_Label, int] = {}
    for labels, x in zip(inputs, operands, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            known = sizes.setdefault(label, size)
            if isinstance(label, int) and 1 in (known, size):
                sizes[label] = known * size
            elif known != size:
                name = label if isinstance(label, str) else "..."
                raise Refused(f"{name} stands for axes of {known} and of {size} elements")
    return [tuple(sizes[label] for label in result)]


def _calls(shape: Shape) -> Iterator[Sample]:
    def call(equation: str, *shapes: Shape) -> Sample:
        return Sample((list(shapes),), {"equation": equation})

    if len(shape) >= 2:
        *lead, m, k = shape
        yield call("...ik,...kj->...ij", shape, (*lead, k, 5))
        yield call("...ik,jk,j", shape, (3, k), (3,))
        yield call("...ij->...ji", shape)
        yield call("...ij,ii->...j", shape, (m, m))
    if shape:
        yield call("...k,k", shape, shape[-1:])
        yield call("...k->...", shape)
    yield call(_EVERY_AXIS, shape, shape)


@plain(
    Input("operands", "One tensor for each term of the equation.", many=True),
    outputs=[Output("y")],
    signatures=signatures("T -> T", T=FLOATS),
    shapes=_shapes,
    arrange=_calls,
    forms=(
        Form(
            "[B M K, B N K]",
            roles={"B": "batch", "K": "reduced"},
            attrs={"equation": "bik,bjk->bij"},
        ),
    ),
    family="matmul",
    attrs=(
        Attr(
            "equation",
            "str",
            None,
            "A letter for each axis, as in 'ij,jk->ik'.",
            (),
            (_EVERY_AXIS,),
        ),
    ),
    formula="y = sum(product(operands)) over the axes not in y",
    unprobed={"attribute": "the equation must fit the shapes, and other groups vary them together"},
    constraints=(
        "A letter stands for axes of one length. The axes under ... broadcast as in numpy.",
        "The result names each of its letters once, and keeps the axes under ....",
    ),
    example=Example(([[[1, 2], [3, 4]], [5, 6]],), {"equation": "ij,j->i"}),
)
def einsum(operands: list[Array], *, equation: str) -> Array:
    """Multiply tensors along axes that share a letter, and sum over those that the result lacks.

    Without an arrow, the result has the axes under the ellipsis, and then each letter that occurs
    once, in the order of ASCII. A letter that a term repeats takes a diagonal. An empty sum is 0.
    """
    return np.einsum(equation.replace(" ", ""), *operands)  # type: ignore[no-any-return]

"""What the losses over classes share: a target for each row of scores, or none if ignored."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.forms import folding
from opref._families.marks import only_where
from opref.declare import Array, Attr, Axes, Call, Form, Indices, Input, Refused, Shape, Spec

IGNORED = -100
IGNORE_INDEX = Attr(
    "ignore_index", "int", IGNORED, "A target of this value has no loss.", samples=(1, -1)
)
SHAPE_RULE = (
    "The classes are on axis 1 of the scores, or on the only axis, and there is at least one. The "
    "targets have the other axes, and the weights have one element for each class. What follows "
    "from a target that is neither a class nor ignore_index is unspecified."
)
_SHARE_IGNORED = 0.2


def targets_input(name: str) -> Input:
    return Input(name, "The right class of each row, or ignore_index.", holds=Indices("V"))


def class_axis(rank: int) -> int:
    return min(rank - 1, 1)


def row_shape(shape: Shape) -> Shape:
    """That of the targets, for scores of this shape."""
    return shape[:1] + shape[2:] if len(shape) > 1 else ()


def checked_rows(scores: Spec, targets: Spec, weights: Spec | None) -> Shape:
    if not scores.shape or not (classes := scores.shape[class_axis(len(scores.shape))]):
        raise Refused(f"scores of the shape {scores.shape} have no classes")
    if targets.shape != (rows := row_shape(scores.shape)):
        raise Refused(f"the targets must have the shape {rows}, not {targets.shape}")
    if weights and weights.shape != (classes,):
        raise Refused(f"the weights must have the shape {(classes,)}, not {weights.shape}")
    return rows


def check_gradient(grad: Spec | None, rows: Shape, reduction: str) -> None:
    """One number will do for any reduction."""
    if grad and grad.size != 1 and (reduction != "none" or grad.shape != rows):
        raise Refused(f"a gradient of the shape {grad.shape} is not that of the loss")


def operand_shapes(shape: Shape) -> Iterator[tuple[Shape, Shape]]:
    """Those of the targets and of the weights, if the scores can have this shape."""
    if shape and (classes := shape[class_axis(len(shape))]):
        yield row_shape(shape), (classes,)


def forms(inputs: str) -> tuple[Form, ...]:
    """`inputs` has a place for the shapes of {scores} and {targets}. V counts the classes."""
    return tuple(
        folding(inputs.format(scores=scores, targets=targets), name, "V >= 1")
        for name, scores, targets in (("", "M V", "M"), ("spatial", "M V N", "M N"))
    )


def folded_classes(call: Call) -> dict[str, Axes]:
    assert call.inputs[0]
    return {call.inputs.parts[0].name: (class_axis(len(call.inputs[0].shape)),)}


def drawn_targets(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    """Valid classes, of which some are ignored, as padding is. The first never is."""
    place = next(i for i, part in enumerate(call.inputs.parts) if part.holds)
    classes = inputs[0].shape[class_axis(inputs[0].ndim)]
    targets = some_classes(classes, inputs[place], rng, call.attrs["ignore_index"])
    return [*inputs[:place], targets, *inputs[place + 1 :]]


def some_classes(
    classes: int, old: Array, rng: np.random.Generator, ignored: int, *, is_class: bool = False
) -> Array:
    """Targets in place of `old`. With `is_class`, they are `ignored` only if that is a class."""
    limits = np.iinfo(old.dtype)
    classes = min(classes, limits.max)
    targets = rng.integers(0, classes, old.size)
    if classes > 1 and old.size > 1:  # or rows that a kernel mixes up might look alike
        targets[[1, -1]] = (targets[0] + rng.integers(1, classes, 2)) % classes
    if 0 <= ignored < classes if is_class else limits.min <= ignored <= limits.max:
        targets[1:][rng.random(targets[1:].size) < _SHARE_IGNORED] = ignored
    return targets.reshape(old.shape)


class Targets:
    """The targets, with an axis of length 1 where the scores have their classes.

    Attributes:
        kept: Where they are not ignored.
        weights: That of each target's class; 1 without weights, and 0 where it is ignored.
    """

    def __init__(self, scores: Any, targets: Array, weights: Any, ignore_index: int) -> None:
        self.axis = class_axis(scores.ndim)
        self.classes = scores.shape[self.axis]
        given = np.expand_dims(targets.astype(np.int64), self.axis)
        self.kept = given != ignore_index
        valid = (given >= 0) & (given < self.classes)
        self._index = np.where(valid, given, 0)
        own = 1.0 if weights is None else weights[self._index]
        self.weights = np.where(self.kept, only_where(valid | ~self.kept, own), 0.0)

    def chosen(self, scores: Any) -> Any:
        return np.take_along_axis(scores, self._index, self.axis)

    def along_classes(self, line: Any) -> Any:
        """One value for each class, as it broadcasts against the scores."""
        return line.reshape(-1, *[1] * (self.kept.ndim - 1 - self.axis))

    def one_hot(self) -> Any:
        return self.kept & (self._index == self.along_classes(np.arange(self.classes)))

    def combined(self, losses: Any, reduction: str) -> Any:
        losses = np.where(self.kept, losses, 0.0)
        if reduction == "none":
            return np.squeeze(losses, self.axis)
        return np.sum(losses) / np.sum(self.weights) if reduction == "mean" else np.sum(losses)

    def spread(self, grad: Any) -> Any:
        """The incoming gradient, as it broadcasts against the scores."""
        return grad.reshape(() if grad.size == 1 else self.kept.shape)

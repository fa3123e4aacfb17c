"""The negative log-likelihood of class indices, and its gradient."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.plain import plain
from opref._ops.loss import _classes as classes
from opref._ops.loss._classes import Targets
from opref._ops.loss._reduction import MODES, NO_ELEMENTS, REDUCTION
from opref.declare import (
    FLOATS,
    Axes,
    Call,
    Example,
    Gradient,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    signatures,
)

_X = Input("x", "The logarithms of the probabilities.", domain=(-8, 0))
_TARGET = classes.targets_input("target")
_WEIGHT = Input("weight", "That of each class; 1 if absent.", optional=True, domain=(0.1, 2))
_INDEX = ("int64", "int32", "uint8")
_EXAMPLE = [[-1, -2], [-3, -4], [-5, -6]], [0, 1, classes.IGNORED]


def _shapes(x: Spec, target: Spec, weight: Spec | None, *, reduction: str, **_: Any) -> list[Shape]:
    rows = classes.checked_rows(x, target, weight)
    return [rows if reduction == "none" else (), ()]


def _calls(shape: Shape) -> Iterator[Sample]:
    for rows, line in classes.operand_shapes(shape):
        for mode in MODES:
            yield from (Sample((shape, rows, each), {"reduction": mode}) for each in (line, None))


def _rows(call: Call) -> dict[str, Axes]:
    assert call.inputs[0]
    rank = len(call.inputs[0].shape)
    axes = tuple(axis for axis in range(rank) if axis != classes.class_axis(rank))
    return {} if call.attrs["reduction"] == "none" else {"x": axes}


@plain(
    _X,
    _TARGET,
    _WEIGHT,
    outputs=(
        Output("y", "A scalar, or shaped like target if reduction is 'none'."),
        Output(
            "total_weight",
            "A scalar. As in PyTorch, a batch that is not reduced has 0.",
            optional=True,
        ),
    ),
    signatures=signatures("T I T -> T T", T=FLOATS, I=_INDEX),
    shapes=_shapes,
    arrange=_calls,
    forms=classes.forms("{scores}, {targets}, V"),
    family="loss",
    attrs=(REDUCTION, classes.IGNORE_INDEX),
    formula=(
        "For each row: w = 0 if target == ignore_index, else weight[target]\n"
        "e = 0 if target == ignore_index, else -w * x[target]\n"
        "total_weight = 0 if reduction is 'none' and target is not one number, else sum(w)\n"
        "y = e if reduction is 'none', sum(e) if it is 'sum', else sum(e) / total_weight"
    ),
    constraints=(classes.SHAPE_RULE,),
    bound=NO_ELEMENTS,
    prepare=classes.drawn_targets,
    reduces=_rows,
    sentinels={"target": (classes.IGNORED,)},
    example=Example((*_EXAMPLE, None)),
    traits=(),
)
def nll_loss(x: Any, target: Any, weight: Any, *, reduction: str, ignore_index: int) -> Any:
    """Negate each row's element at its target class. If all rows are ignored, the mean is NaN."""
    rows = Targets(x, target, weight, ignore_index)
    loss = rows.combined(-rows.chosen(x) * rows.weights, reduction)
    return loss, 0.0 if reduction == "none" and x.ndim > 1 else np.sum(rows.weights)


def _grad_shapes(
    x: Spec, y_grad: Spec, target: Spec, weight: Spec | None, total_weight: Spec, **attrs: Any
) -> list[Shape]:
    classes.check_gradient(y_grad, classes.checked_rows(x, target, weight), attrs["reduction"])
    if total_weight.size != 1:
        raise Refused(f"total_weight must be one number, but has the shape {total_weight.shape}")
    return [x.shape]


def _grad_calls(shape: Shape) -> Iterator[Sample]:
    for sample in _calls(shape):
        _, rows, line = sample.shapes
        grad = rows if sample.attrs["reduction"] == "none" else ()
        yield Sample((shape, grad, rows, line, ()), sample.attrs)


@plain(
    Input("x", "The forward input, of which only the shape counts."),
    Input("y_grad", "The incoming gradient: one number, or one for each loss."),
    _TARGET,
    _WEIGHT,
    Input("total_weight", "The forward output; only the mean reads it.", domain=(1, 20)),
    outputs=[Output("x_grad")],
    signatures=signatures("T T I T T -> T", T=FLOATS, I=_INDEX),
    shapes=_grad_shapes,
    arrange=_grad_calls,
    forms=classes.forms("{scores}, (), {targets}, V, ()"),
    family="loss",
    attrs=(REDUCTION, classes.IGNORE_INDEX),
    formula=(
        "g = y_grad / total_weight if reduction is 'mean', else y_grad\n"
        "For each row: x_grad[i] = -g * weight[i] if i == target != ignore_index, else 0"
    ),
    constraints=(classes.SHAPE_RULE,),
    gradient=Gradient("nll_loss", grad="y_grad", x="x"),
    prepare=classes.drawn_targets,
    sentinels={"target": (classes.IGNORED,)},
    example=Example((_EXAMPLE[0], 1, _EXAMPLE[1], None, 2)),
    traits=(),
)
def nll_loss_grad(
    x: Any, y_grad: Any, target: Any, weight: Any, total_weight: Any, **attrs: Any
) -> Any:
    """Carry a gradient back through nll_loss. All but the targets' elements are zero."""
    rows, grad = Targets(x, target, weight, attrs["ignore_index"]), -y_grad
    grad = grad / total_weight.reshape(()) if attrs["reduction"] == "mean" else grad
    return np.where(rows.one_hot(), rows.spread(grad) * rows.weights, 0.0)

"""CANN's cross-entropies of a matrix of logits, and its gradient from saved logarithms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opref._families.elementwise import broadcast_shape
from opref._families.forms import folding
from opref._families.marks import unspecified
from opref._families.plain import plain
from opref._families.reduction import INDEX_DTYPES
from opref._ops.loss import _classes as classes
from opref._ops.loss import cross_entropy as core
from opref._ops.loss._classes import Targets
from opref._ops.loss._reduction import MODES, NO_ELEMENTS, REDUCTION
from opref.declare import (
    FLOATS,
    Call,
    Example,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    Trait,
    Variant,
    signatures,
)

_NO_TARGET = -(2**63)  # as an ignore_index, it ignores nothing
_INDICES = INDEX_DTYPES[::-1]
_LOGITS = "A row of logits for each sample."
_FEATURES = Input("features", _LOGITS, domain=(-8, 8))
_TARGET = classes.targets_input("target")
_WEIGHT = Input("weight", "That of each class; 1 if absent.", optional=True, domain=(0.1, 2))
_UNREAD = "CANN's rows may have it. It is not read."
_ATTRS = (
    REDUCTION,
    classes.IGNORE_INDEX,
    core.LABEL_SMOOTHING,
)
_WITH_GRADIENT = (Output("loss", "One for each row."), Output("backprop", "Shaped like features."))
_SYMBOLS = """\
For each row: t = target, s = label_smoothing, V = number of elements in the row
For each i: q = weight[i] * ((1 - s if i == t, else 0) + s / V), or 0 if t == ignore_index
W = sum(weight[t]) over those with t != ignore_index if reduction is 'mean', else 1"""
_RULE = (
    "The scores are a matrix, with at least one column. target has one element for each row, and "
    "weight one for each column. What follows from a target that is neither a class nor "
    "ignore_index is unspecified."
)


def _rows(scores: Spec, target: Spec, weight: Spec | None) -> Shape:
    if len(scores.shape) != 2:
        raise Refused(f"the scores must be a matrix, not of the shape {scores.shape}")
    return classes.checked_rows(scores, target, weight)


def _drawn_targets(call: Call, inputs: list[Any], rng: np.random.Generator, *, skip: int) -> Any:
    """Some are ignored if ignore_index is a class: CANN's host code takes one below 0 for none.

    The scores come after `skip` inputs.
    """
    ignored, scores, old = call.attrs["ignore_index"], *inputs[skip : skip + 2]
    targets = classes.some_classes(scores.shape[1], old, rng, ignored, is_class=True)
    return [*inputs[: skip + 1], targets, *inputs[skip + 2 :]]


def _loss_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) == 2 and shape[1]:
        for mode in reversed(MODES):  # each row's own loss shows the most
            for weight in (shape[1:], None):
                yield Sample((shape, shape[:1], weight), {"reduction": mode})


def _loss_shapes(x: Spec, target: Spec, weight: Spec | None, **attrs: Any) -> list[Shape]:
    rows = _rows(x, target, weight)
    return [rows if attrs["reduction"] == "none" else (1,), x.shape]


@plain(
    Input("input", _LOGITS, domain=(-8, 8)),
    _TARGET,
    _WEIGHT,
    outputs=(
        Output("loss", "One element, or one for each row if reduction is 'none'."),
        Output("log_prob", "Shaped like input."),
    ),
    signatures=signatures("T I float32 -> T T", T=FLOATS, I=_INDICES),
    shapes=_loss_shapes,
    arrange=_loss_calls,
    forms=(folding("M V, M, None", where="V >= 1"),),
    family="loss",
    attrs=_ATTRS,
    formula=(
        f"{_SYMBOLS}\nlog_prob = input - ln(sum(exp(input))) over the row\n"
        "loss = -sum(q * log_prob) / W, over each row if reduction is 'none', else over all"
    ),
    bound=NO_ELEMENTS,
    constraints=(_RULE,),
    refusals=(core.TOO_SMOOTH,),
    prepare=partial(_drawn_targets, skip=0),
    reduces=classes.folded_classes,
    ignored=("lse_square_scale_for_zloss", "return_zloss"),
    spare_outputs=("zloss", "lse_for_zloss"),
    example=Example(([[0, 0], [1, 3]], [0, 1], None), {"reduction": "none"}),
    traits=(Trait.EXPONENTIAL,),
)
def cross_entropy_loss(x: Any, target: Any, weight: Any, **attrs: Any) -> Any:
    """Apply cross_entropy_with_log_prob to a matrix, with weights in float32.

    CANN declares two more outputs, which its kernel does not compute.
    """
    loss, log_sum = core.loss_and_log_sum(x, target, weight, **attrs)
    return loss.reshape(-1), x - log_sum


def _grad_shapes(
    grad: Spec, log_prob: Spec, target: Spec, weight: Spec | None, *_: Any, **attrs: Any
) -> list[Shape]:
    classes.check_gradient(grad, _rows(log_prob, target, weight), attrs["reduction"])
    return [log_prob.shape]


def _grad_calls(shape: Shape) -> Iterator[Sample]:
    for each in _loss_calls(shape):
        grad = shape[:1] if each.attrs["reduction"] == "none" else (1,)
        yield Sample((grad, *each.shapes, None, None), each.attrs)


def _from_logs(
    grad: Any, log_prob: Any, target: Any, weight: Any, *_: Any, skips: bool, **attrs: Any
) -> Any:
    result = core.from_softmax(np.exp(log_prob), target, weight, grad, skips=skips, **attrs)
    return unspecified(result, np.isinf(grad).reshape(-1, 1))


@plain(
    Input("grad_loss", "The incoming gradient: one number, or one for each loss."),
    Input("log_prob", "That output of cross_entropy_loss.", domain=(-8, 0)),
    _TARGET,
    _WEIGHT,
    Input("grad_zloss", _UNREAD, optional=True),
    Input("lse_for_zloss", _UNREAD, optional=True),
    outputs=[Output("x_grad", "Shaped like log_prob.")],
    signatures=signatures("T T I float32 T T -> T", T=FLOATS, I=_INDICES),
    shapes=_grad_shapes,
    arrange=_grad_calls,
    forms=(folding("1, M V, M, None, None, None", where="V >= 1"),),
    family="loss",
    attrs=_ATTRS,
    formula=f"{_SYMBOLS}\nx_grad = grad_loss * (exp(log_prob) * sum(q) - q) / W over each row",
    bound="It is also unspecified for an infinite grad_loss, which a kernel may multiply out.",
    constraints=(_RULE,),
    refusals=(core.TOO_SMOOTH,),
    variants=(
        Variant(
            "skips_ignored",
            "An ignored row gets zeros whatever it holds, as in cross_entropy_grad.",
            partial(_from_logs, skips=True),
        ),
    ),
    prepare=partial(_drawn_targets, skip=1),
    ignored=("lse_square_scale_for_zloss",),
    example=Example(([1], [[-1, -1], [-2, 0]], [0, 1], None, None, None), {"reduction": "sum"}),
    traits=(Trait.EXPONENTIAL,),
)
def cross_entropy_loss_grad(*inputs: Any, **attrs: Any) -> Any:
    """Carry a gradient back through cross_entropy_loss, given log_prob.

    An ignored row's softmax is multiplied by 0, so a NaN or an infinity in it shows.
    """
    return _from_logs(*inputs, skips=False, **attrs)


def _soft_shapes(features: Spec, labels: Spec) -> list[Shape]:
    shape = broadcast_shape({"features": features, "labels": labels})
    if not len(features.shape) == len(labels.shape) == 2 or not shape[1]:
        raise Refused(f"{features.shape} and {labels.shape} are not matrices with a column")
    return [shape[:1], shape]


def _soft_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) == 2 and shape[1]:
        row, column = (1, shape[1]), (shape[0], 1)
        for pair in ((shape, shape), (shape, row), (row, shape), (row, column), (column, shape)):
            yield Sample(pair)


@plain(
    _FEATURES,
    Input("labels", "The true probabilities.", domain=(0, 1)),
    outputs=_WITH_GRADIENT,
    signatures=signatures("T T -> T T", T=FLOATS),
    shapes=_soft_shapes,
    arrange=_soft_calls,
    forms=(folding("M R, M R", where="R >= 1"),),
    family="loss",
    formula=(
        "L = ln(sum(exp(features))) over each row\n"
        "loss = sum(labels * (L - features)) over each row\n"
        "backprop = exp(features - L) - labels"
    ),
    constraints=("features and labels are matrices that broadcast, to at least one column.",),
    reduces=lambda call: {"features": (1,), "labels": (1,)},
    example=Example(([[0, 0], [1, 3]], [[1, 0], [0.25, 0.75]])),
    traits=(Trait.EXPONENTIAL,),
)
def softmax_cross_entropy_with_logits(features: Any, labels: Any) -> Any:
    """Take the cross-entropy of each row of labels with a softmax, and its gradient.

    As in TensorFlow, backprop is the derivative only for labels that add up to 1.
    """
    features = np.broadcast_to(features, np.broadcast_shapes(features.shape, labels.shape))
    surprise = core.log_sum_exp(features, 1) - features
    return np.sum(labels * surprise, 1), np.exp(-surprise) - labels


@plain(
    _FEATURES,
    replace(_TARGET, name="labels", doc="The right class of each row."),
    outputs=_WITH_GRADIENT,
    signatures=signatures("T I -> T T", T=FLOATS, I=_INDICES),
    shapes="... V, ... -> ..., ... V",
    roles={"V": "reduced"},
    family="loss",
    formula=(
        "L = ln(sum(exp(features))) over each row\n"
        "loss = L - features[labels]\n"
        "backprop[i] = exp(features[i] - L) - (1 if i == labels, else 0)"
    ),
    example=Example(([[0, 0], [1, 3]], [0, 1])),
    traits=(Trait.EXPONENTIAL,),
)
def sparse_softmax_cross_entropy_with_logits(features: Any, labels: Any) -> Any:
    """Take the cross_entropy of each row along the last axis, and its gradient."""
    x = features.reshape(labels.size, features.shape[-1])
    rows, log_sum = Targets(x, labels.ravel(), None, _NO_TARGET), core.log_sum_exp(x, 1)
    loss = (log_sum - rows.chosen(x)) * rows.weights
    backprop = np.exp(x - log_sum) - np.where(rows.one_hot(), rows.weights, 0.0)
    return loss.reshape(labels.shape), backprop.reshape(features.shape)

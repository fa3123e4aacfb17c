"""The cross-entropy of logits with class indices, and its gradient."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from opref._families.general import Declarer
from opref._families.plain import plain
from opref._families.reduction import INDEX_DTYPES
from opref._ops.loss import _classes as classes
from opref._ops.loss._classes import Targets
from opref._ops.loss._reduction import MODES, NO_ELEMENTS, REDUCTION
from opref.declare import (
    FLOATS,
    Attr,
    Example,
    Gradient,
    Input,
    Output,
    Refusal,
    Sample,
    Shape,
    Signature,
    Spec,
    Trait,
    Variant,
)

_INPUTS = (
    Input("logits", domain=(-8, 8)),
    classes.targets_input("targets"),
    Input("weights", "That of each class; 1 if absent.", optional=True, domain=(0.1, 2)),
)
LABEL_SMOOTHING = Attr(
    "label_smoothing",
    "float",
    0.0,
    "The share of each target that is spread over all classes.",
    samples=(0.1, 1.0),
    aliases=("smoothing",),
)
_ATTRS = (classes.IGNORE_INDEX, LABEL_SMOOTHING, REDUCTION)
TOO_SMOOTH = Refusal(
    "label_smoothing outside [0, 1]",
    lambda a: not 0 <= a["label_smoothing"] <= 1,
    {"label_smoothing": 1.5},
)
# The dtypes of the logits and of the loss. Fused kernels keep a 16-bit model's loss in float32.
_PAIRS = [(dtype, dtype) for dtype in FLOATS] + [(dtype, "float32") for dtype in FLOATS[1:]]
_SYMBOLS = """\
For each row: t = targets, s = label_smoothing, V = number of elements in the row
For each i: q = weights[i] * ((1 - s if i == t, else 0) + s / V), or 0 if t == ignore_index
L = ln(sum(exp(logits))) over the row
W = sum(weights[t]) over those with t != ignore_index if reduction is 'mean', else 1"""
_LOSS = "loss = sum(q * (L - logits)) / W, over each row if reduction is 'none', else over all"
_EXAMPLE = ([[0, 0], [1, 3], [5, 5]], [0, 1, classes.IGNORED], None)


def _calls(shape: Shape) -> Iterator[Sample]:
    for rows, line in classes.operand_shapes(shape):
        for mode in reversed(MODES):  # each row's own loss shows the most
            yield Sample((shape, rows, line), {"reduction": mode})
            yield Sample((shape, rows, None), {"reduction": mode})


def _loss(outputs: Sequence[Output], formula: str) -> Declarer:
    def shapes(logits: Spec, targets: Spec, weights: Spec | None, **attrs: Any) -> list[Shape]:
        rows = classes.checked_rows(logits, targets, weights)
        return [rows if attrs["reduction"] == "none" else (), logits.shape][: len(outputs)]

    return plain(
        *_INPUTS,
        outputs=outputs,
        signatures=[
            Signature((t, index, t), (loss, t)[: len(outputs)])
            for t, loss in _PAIRS
            for index in reversed(INDEX_DTYPES)
        ],
        shapes=shapes,
        arrange=_calls,
        forms=classes.forms("{scores}, {targets}, None"),
        family="loss",
        attrs=_ATTRS,
        formula=f"{_SYMBOLS}\n{formula}",
        bound=NO_ELEMENTS,
        constraints=(classes.SHAPE_RULE,),
        refusals=(TOO_SMOOTH,),
        prepare=classes.drawn_targets,
        reduces=classes.folded_classes,
        sentinels={"targets": (classes.IGNORED,)},
        example=Example(_EXAMPLE, {"reduction": "none"}),
        traits=(Trait.EXPONENTIAL,),
    )


def log_sum_exp(logits: Any, axis: int) -> Any:
    top = logits.max(axis, keepdims=True)
    return top + np.log(np.exp(logits - top).sum(axis, keepdims=True))


def loss_and_log_sum(
    logits: Any, targets: Any, weights: Any, *, ignore_index: int, **attrs: Any
) -> tuple[Any, Any]:
    """The loss, and the logarithm of each row's sum of exponentials."""
    rows, smoothing = Targets(logits, targets, weights, ignore_index), attrs["label_smoothing"]
    log_sum = log_sum_exp(logits, rows.axis)
    losses = (log_sum - rows.chosen(logits)) * rows.weights
    if smoothing:  # or a logit of -inf would meet a factor of 0
        every = log_sum - logits
        every = every if weights is None else every * rows.along_classes(weights)
        losses = (1 - smoothing) * losses + smoothing * every.mean(rows.axis, keepdims=True)
    return rows.combined(losses, attrs["reduction"]), log_sum


@_loss([Output("loss", "A scalar, or shaped like targets if reduction is 'none'.")], _LOSS)
def cross_entropy(logits: Any, targets: Any, weights: Any, **attrs: Any) -> Any:
    """Take the negative logarithm of the softmax of each row at its target class.

    An ignored row has the loss 0, whatever its logits. The mean divides by the weights of the
    other rows' targets, so it is NaN if all are ignored. Without smoothing, a logit of -inf does no
    harm unless it is the target's.
    """
    return loss_and_log_sum(logits, targets, weights, **attrs)[0]


@_loss(
    [Output("loss"), Output("log_prob", "Shaped like logits.")], f"{_LOSS}\nlog_prob = logits - L"
)
def cross_entropy_with_log_prob(logits: Any, targets: Any, weights: Any, **attrs: Any) -> Any:
    """Apply cross_entropy, and also return the logarithm of the softmax, as ONNX can."""
    loss, log_sum = loss_and_log_sum(logits, targets, weights, **attrs)
    return loss, logits - log_sum


def _gradient(logits: Any, *rest: Any, **attrs: Any) -> Any:
    softmax = np.exp(logits - log_sum_exp(logits, classes.class_axis(logits.ndim)))
    return from_softmax(softmax, *rest, **attrs)


def from_softmax(
    softmax: Any, targets: Any, weights: Any, grad: Any, *, skips: bool, **attrs: Any
) -> Any:
    """The gradient of the logits. With `skips`, an ignored row gets zeros whatever it holds."""
    rows = Targets(softmax, targets, weights, attrs["ignore_index"])
    wanted, mass = np.where(rows.one_hot(), rows.weights, 0.0), rows.weights
    if smoothing := attrs["label_smoothing"]:
        even = 1.0 if weights is None else rows.along_classes(weights)
        wanted = (1 - smoothing) * wanted + smoothing / rows.classes * even
        mass = (1 - smoothing) * mass + smoothing * (1.0 if weights is None else weights.mean())
    result = softmax * mass - wanted
    result = result if grad is None else result * rows.spread(grad)
    result = result / np.sum(rows.weights) if attrs["reduction"] == "mean" else result
    return np.where(rows.kept, result, 0.0 if skips else 0.0 * softmax)


def _grad_shapes(
    logits: Spec, targets: Spec, weights: Spec | None, grad: Spec | None, **attrs: Any
) -> list[Shape]:
    classes.check_gradient(grad, classes.checked_rows(logits, targets, weights), attrs["reduction"])
    return [logits.shape]


def _grad_calls(shape: Shape) -> Iterator[Sample]:
    for rows, line in classes.operand_shapes(shape):
        for mode in MODES:
            for weights in (line, None):
                grad = rows if mode == "none" else ()
                yield Sample((shape, rows, weights, grad), {"reduction": mode})
        yield Sample((shape, rows, None, None))


@plain(
    *_INPUTS,
    Input("grad", "The incoming gradient: one number, or one for each loss.", optional=True),
    outputs=[Output("dlogits")],
    signatures=[
        Signature((t, index, t, loss), (t,))
        for t, loss in _PAIRS
        for index in reversed(INDEX_DTYPES)
    ],
    shapes=_grad_shapes,
    arrange=_grad_calls,
    forms=classes.forms("{scores}, {targets}, None, ()"),
    family="loss",
    attrs=_ATTRS,
    formula=f"{_SYMBOLS}\ndlogits = grad * (exp(logits - L) * sum(q) - q) / W over each row",
    constraints=(classes.SHAPE_RULE,),
    refusals=(TOO_SMOOTH,),
    variants=(
        Variant(
            "masked_by_product",
            "An ignored row's softmax is multiplied by 0, so NaN may show, as in PyTorch.",
            partial(_gradient, skips=False),
        ),
    ),
    gradient=Gradient("cross_entropy", grad="grad", x="logits"),
    prepare=classes.drawn_targets,
    reduces=classes.folded_classes,
    sentinels={"targets": (classes.IGNORED,)},
    example=Example((*_EXAMPLE, 1)),
    traits=(Trait.EXPONENTIAL,),
)
def cross_entropy_grad(logits: Any, targets: Any, weights: Any, grad: Any, **attrs: Any) -> Any:
    """Carry a gradient back through cross_entropy, to the logits. Ignored rows get zeros.

    An absent grad is 1. CANN's operator has neither that input nor attributes, and takes the sum.
    """
    return _gradient(logits, targets, weights, grad, skips=True, **attrs)

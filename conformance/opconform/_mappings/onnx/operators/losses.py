"""Losses over classes."""

from functools import partial
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand
from opconform._mappings.onnx.record import OnnxOperator


def _loss_call(
    count: int, *inputs: Any, out: list[Any], reduction: str, ignore_index: int | None
) -> Arguments:
    need(sum(map(bool, out)) == count, "it has other outputs")
    return Arguments(inputs, out[:count], reduction=reduction, ignore_index=ignore_index)


def _loss_node(
    count: int, x: Operand, *others: Any, out: list[Any], reduction: str, ignore_index: int
) -> Arguments:
    need(x.ndim > 1, "needs an axis of samples")
    return Arguments([x, *others], out[:count], reduction=reduction, ignore_index=ignore_index)


OPERATORS = [
    OnnxOperator(
        "NegativeLogLikelihoodLoss",
        "nll_loss",
        outputs=["y"],
        to_call=partial(_loss_call, 1),
        to_node=partial(_loss_node, 1),
    ),
    OnnxOperator(
        "SoftmaxCrossEntropyLoss",
        "cross_entropy",
        to_call=partial(_loss_call, 1),
        to_node=partial(_loss_node, 1),
    ),
    OnnxOperator(
        "SoftmaxCrossEntropyLoss",
        "cross_entropy_with_log_prob",
        to_call=partial(_loss_call, 2),
        to_node=partial(_loss_node, 2),
    ),
]

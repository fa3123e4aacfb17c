"""The norms of images, and those without parameters."""

from functools import partial
from typing import Any

import numpy as np

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import DISCARDED, Arguments, Operand
from opconform._mappings.onnx.record import OnnxOperator


def _batch_norm_call(
    *inputs: Operand, out: list[Any], epsilon: float, momentum: float, training_mode: int
) -> Arguments:
    need(training_mode or not any(out[1:]), "before version 14, its further outputs mean training")
    attrs = {"exponential_avg_factor": 1 - momentum, "correction": 0} if training_mode else {}
    return Arguments(inputs, out, epsilon=epsilon, is_training=training_mode, **attrs)


def _batch_norm_node(count: int, *inputs: Any, out: list[Any], **attrs: Any) -> Arguments:
    """`count` says how many outputs the node shares with the call."""
    _need_image(*inputs, data_format=attrs["data_format"])
    if not attrs["is_training"]:
        return Arguments(inputs, out[:1], epsilon=attrs["epsilon"])
    momentum = 1 - attrs["exponential_avg_factor"]
    fits = inputs[0].dtype != "float64" or float(np.float32(momentum)) == momentum
    need(fits, "would round 1 less the factor to float32")
    outputs = [each if each and i < count else DISCARDED for i, each in enumerate(out[:3])]
    return Arguments(inputs, outputs, epsilon=attrs["epsilon"], momentum=momentum, training_mode=1)


def _batch_norm(*outputs: str, **given: Any) -> OnnxOperator:
    to_node = partial(_batch_norm_node, len(outputs))
    fields: dict[str, Any] = {"to_call": _batch_norm_call, "to_node": to_node}
    return OnnxOperator("BatchNormalization", "batch_norm", outputs=outputs, given=given, **fields)


def _need_image(*inputs: Operand | None, data_format: str = "NCHW") -> None:
    need(all(inputs), "needs every parameter")
    need(not data_format.endswith("HWC"), "has the channels on axis 1")


def _instance_norm_node(
    x: Operand, gamma: Any, beta: Any, *, out: list[Any], data_format: str, epsilon: float
) -> Arguments:
    _need_image(gamma, beta, data_format=data_format)
    need(x.ndim > 2, "needs an image")
    return Arguments([x, gamma, beta], out[:1], epsilon=epsilon)


def _group_norm_call(
    x: Operand,
    scale: Any,
    bias: Any,
    *,
    out: list[Any],
    num_groups: int,
    epsilon: float,
    opset: int,
) -> Arguments:
    need(opset >= 21 or x.shape[1] == num_groups, "before version 21, it scales by group")
    return Arguments([x, scale, bias], out, num_groups=num_groups, eps=epsilon)


def _group_norm_node(
    x: Operand, gamma: Any, beta: Any, *, out: list[Any], num_groups: int, eps: float
) -> Arguments:
    _need_image(gamma, beta)
    stash = "float64" if x.dtype == "float64" else "float32"
    return Arguments(
        [x, gamma, beta], out[:1], num_groups=num_groups, epsilon=eps, stash_type=stash
    )


def _lp_node(x: Operand, *, out: list[Any], axes: tuple[int, ...], p: float) -> Arguments:
    need(x.ndim and len(axes) < 2, "takes one axis")
    need(p in (1, 2), "has the orders 1 and 2")
    return Arguments([x], out, axis=axes[0] if axes else -1, p=int(p))


def _mean_variance_call(x: Operand, *, out: list[Any], **attrs: Any) -> Arguments:
    return Arguments([x], out, axes=attrs["axes"] or range(x.ndim), epsilon=attrs.get("epsilon"))


def _mean_variance_node(x: Operand, *, out: list[Any], axes: tuple[int, ...]) -> Arguments:
    need(x.ndim, "gives a scalar no axis")
    return Arguments([x], out, axes=axes or [-1])


OPERATORS = [
    _batch_norm("y", is_training=False),
    _batch_norm("y", "running_mean", "running_variance", is_training=True, correction=0),
    _batch_norm("y", "running_mean", is_training=True, correction=1),  # its variance is biased
    OnnxOperator(
        "GroupNormalization",
        "group_norm",
        outputs=["y"],
        irrelevant=["stash_type"],
        to_call=_group_norm_call,
        to_node=_group_norm_node,
    ),
    OnnxOperator(
        "InstanceNormalization",
        "instance_norm",
        outputs=["y"],
        attrs=["epsilon"],
        to_node=_instance_norm_node,
    ),
    OnnxOperator("LRN", "lrn", attrs=["size", "alpha", "beta", "bias"]),
    OnnxOperator(
        "LpNormalization",
        "lp_normalize",
        to_call=lambda x, *, out, axis, p: Arguments([x], out, axes=[axis], p=p),
        to_node=_lp_node,
    ),
    OnnxOperator(
        "MeanVarianceNormalization",
        "mean_variance_normalize",
        to_call=_mean_variance_call,
        to_node=_mean_variance_node,
    ),
]

"""Reductions, and what normalises over axes."""

import math
from functools import partial
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand
from opconform._mappings.onnx.record import OnnxOperator


def _reduce_call(
    x: Operand,
    axes: Operand | None,
    *,
    out: list[Operand],
    keepdims: int,
    noop_with_empty_axes: int,
) -> Arguments:
    noop = noop_with_empty_axes
    return Arguments([x, axes or []], out, keep_dims=keepdims, noop_with_empty_axes=noop)


def _reduce_node(
    x: Operand, axes: Operand, *, out: list[Operand], keep_dims: bool, noop_with_empty_axes: bool
) -> Arguments:
    need(x.ndim or not axes.size, "gives a scalar no axis")
    listed = axes.astype("int64").reshape(axes.size)
    noop = noop_with_empty_axes
    return Arguments([x, listed], out, keepdims=keep_dims, noop_with_empty_axes=noop)


def _reduction(name: str, op: str, **given: float) -> OnnxOperator:
    return OnnxOperator(name, op, given=given, to_call=_reduce_call, to_node=_reduce_node)


def _logical_call(
    x: Operand,
    axes: Operand | None,
    *,
    out: list[Operand],
    keepdims: int,
    noop_with_empty_axes: int,
) -> Arguments:
    need(x.dtype == "bool", "it is for bool")
    need(not noop_with_empty_axes or (axes and axes.size), "it cannot reduce over no axes")
    return Arguments([x, axes or []], out, keep_dims=keepdims)


def _logical_node(x: Operand, axes: Operand, *, out: list[Operand], keep_dims: bool) -> Arguments:
    need(x.dtype == "bool", "is this operator for bool alone")
    return _reduce_node(x, axes, out=out, keep_dims=keep_dims, noop_with_empty_axes=False)


def _arg_call(x: Operand, *, out: list[Operand], axis: int, keepdims: int) -> Arguments:
    need(-x.ndim <= axis < x.ndim, f"it has no axis {axis}")
    kept = [n for i, n in enumerate(x.shape) if i != axis % x.ndim]
    return Arguments([x, [axis]], [out[0].reshape(*kept)], dtype="int64")


def _arg_node(x: Operand, dimension: Operand, *, out: list[Operand], dtype: str) -> Arguments:
    need(dtype == "int64", "gives int64 alone")
    need(x.ndim, "gives a scalar no axis")
    return Arguments([x], out, axis=dimension, keepdims=0)


def _last_call(x: Operand, *, out: list[Operand], axis: int, keepdims: int) -> Arguments:
    need(-x.ndim <= axis < x.ndim, f"it has no axis {axis}")
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis:][1:])
    return Arguments([x.reshape(outer, x.shape[axis], inner)], [out[0].reshape(outer, inner)])


def _last(name: str, op: str) -> OnnxOperator:
    def to_node(x: Operand, *, out: list[Operand]) -> Arguments:
        return Arguments([x], out, axis=1, keepdims=0)

    fixed = {"select_last_index": 1}
    return OnnxOperator(name, op, fixed=fixed, to_call=_last_call, to_node=to_node)


def _softmax_call(x: Operand, *, out: list[Operand], axis: int, opset: int) -> Arguments:
    need(-x.ndim <= axis < x.ndim, f"it has no axis {axis}")
    # Before version 13, it took the input for a matrix whose rows begin at the axis.
    return Arguments([x], out, axes=[axis] if opset >= 13 else range(axis % x.ndim, x.ndim))


def _softmax_node(x: Operand, *, out: list[Operand], axes: tuple[int, ...]) -> Arguments:
    need(x.ndim, "gives a scalar no axis")
    if len(axes) == 1:
        return Arguments([x], out, axis=axes[0])
    listed = sorted(axis % x.ndim for axis in axes)
    need(listed and listed[-1] - listed[0] < len(listed), "takes one axis, or neighbouring ones")
    first, end = listed[0], listed[-1] + 1
    shape = (*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:])
    return Arguments([x.reshape(*shape)], [out[0].reshape(*shape)], axis=first)


def _cumsum_node(x: Operand, axis: Operand, *, out: list[Operand], **attrs: Any) -> Arguments:
    need(x.ndim, "gives a scalar no axis")
    return Arguments([x, axis.reshape()], out, **attrs)


def _log_scan_node(x: Operand, axis: Operand, *, out: list[Operand]) -> Arguments:
    need(x.ndim, "gives a scalar no axis")
    return Arguments([x], out, axis=axis)


def _trailing(x: Operand, axis: int, parameter: Operand | None) -> Operand | None:
    """A scale or a bias in the shape of the normalised axes."""
    shape = x.shape[axis:]
    if parameter is None:
        return None
    extra = max(parameter.ndim - len(shape), 0)
    need(math.prod(parameter.shape[:extra]) == 1, f"{parameter.name} differs between slices")
    return parameter.reshape(*parameter.shape[extra:]).broadcast_to(shape)


def _layer_norm_call(
    x: Operand, scale: Operand, b: Operand | None, *, out: list[Operand], axis: int, epsilon: float
) -> Arguments:
    parameters = map(partial(_trailing, x, axis), (scale, b))
    return Arguments([x, list(x.shape[axis:]), *parameters], out, epsilon=epsilon)


def _layer_norm_node(
    x: Operand,
    normalized_shape: Operand,
    gamma: Operand | None,
    beta: Operand | None,
    *,
    out: list[Operand],
    epsilon: float,
) -> Arguments:
    need(gamma, "needs a scale")
    return Arguments([x, gamma, beta], out, axis=-normalized_shape.size, epsilon=epsilon)


def _rms_norm_call(
    x: Operand, scale: Operand, *, out: list[Operand], axis: int, epsilon: float
) -> Arguments:
    return Arguments([x, _trailing(x, axis, scale)], out, epsilon=epsilon)


def _rms_norm_node(x: Operand, gamma: Operand, *, out: list[Operand], epsilon: float) -> Arguments:
    return Arguments([x, gamma], out[:1], axis=-gamma.ndim, epsilon=epsilon)


OPERATORS = [
    OnnxOperator("ArgMax", "arg_max_v2", to_call=_arg_call, to_node=_arg_node),
    _last("ArgMax", "last_arg_max"),
    OnnxOperator("ArgMin", "arg_min", to_call=_arg_call, to_node=_arg_node),
    OnnxOperator("CumProd", "cumprod", attrs=["exclusive", "reverse"], to_node=_cumsum_node),
    _last("ArgMin", "last_arg_min"),
    OnnxOperator("CumSum", "cumsum", attrs=["exclusive", "reverse"], to_node=_cumsum_node),
    OnnxOperator("Hardmax", "hardmax", to_call=_softmax_call, to_node=_softmax_node),
    OnnxOperator(
        "LayerNormalization", "layer_norm_v4", to_call=_layer_norm_call, to_node=_layer_norm_node
    ),
    OnnxOperator("LogCumSumExp", "logcumsumexp", attrs=["axis"], to_node=_log_scan_node),
    OnnxOperator("LogSoftmax", "log_softmax_v2", to_call=_softmax_call, to_node=_softmax_node),
    OnnxOperator(
        "RMSNormalization",
        "rms_norm",
        outputs=["y"],
        to_call=_rms_norm_call,
        to_node=_rms_norm_node,
    ),
    _reduction("ReduceL1", "vector_norm", ord=1.0),
    _reduction("ReduceL2", "vector_norm", ord=2.0),
    _reduction("ReduceLogSum", "reduce_log_sum"),
    _reduction("ReduceLogSumExp", "reduce_log_sum_exp"),
    _reduction("ReduceMax", "reduce_max"),
    OnnxOperator("ReduceMax", "reduce_any", to_call=_logical_call, to_node=_logical_node),
    _reduction("ReduceMean", "reduce_mean"),
    _reduction("ReduceMin", "reduce_min"),
    OnnxOperator("ReduceMin", "reduce_all", to_call=_logical_call, to_node=_logical_node),
    _reduction("ReduceProd", "reduce_prod"),
    _reduction("ReduceSum", "reduce_sum"),
    _reduction("ReduceSumSquare", "reduce_sum_square"),
    OnnxOperator("Softmax", "softmax_v2", to_call=_softmax_call, to_node=_softmax_node),
]

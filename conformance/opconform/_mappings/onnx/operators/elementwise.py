"""Arithmetic, comparisons, elementary functions and activations."""

import numpy as np

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand, constant
from opconform._mappings.onnx.record import OnnxOperator
from opref.dtypes import DTYPES, is_float

_SAME_NAME = (
    *("Abs", "Acos", "Add", "Asin", "Atan", "Atanh", "Ceil", "Cos", "Equal", "Erf", "Exp", "Expm1"),
    *("Floor", "Greater", "Less", "Log", "Log1p", "Mish", "Mul", "Neg", "Pow", "Relu", "Round"),
    *("Sigmoid", "Sign", "Sin", "Softplus", "Sqrt", "Sub", "Tanh"),
    *("Acosh", "Asinh", "Cosh", "Reciprocal", "Sinh", "Softsign", "Tan"),
)


def _prelu_call(x: Operand, slope: Operand, *, out: list[Operand]) -> Arguments:
    # The contract would lay a vector along the channels, where ONNX lays it along the last axis.
    return Arguments([x, slope.reshape(*[1] * (x.ndim - slope.ndim), *slope.shape)], out)


def _prelu_node(x: Operand, weight: Operand, *, out: list[Operand]) -> Arguments:
    if weight.ndim == 1 and x.ndim > 1 and weight.size == x.shape[1]:
        weight = weight.reshape(weight.size, *[1] * (x.ndim - 2))
    return Arguments([x, weight if x.ndim else weight.reshape()], out)


def _threshold_node(
    x: Operand, threshold: Operand, value: Operand | None, *, out: list[Operand]
) -> Arguments:
    need(value is None or not any(value[(0,) * value.ndim].value.tobytes()), "replaces with +0")
    need(x.dtype != "float64", "takes its threshold in float32")
    return Arguments([x], out, alpha=float(threshold.value.flat[0]))


def _clip_call(
    x: Operand, low: Operand | None, high: Operand | None, *, out: list[Operand]
) -> Arguments:
    least, greatest = (-np.inf, np.inf) if is_float(x.dtype) else DTYPES[x.dtype].limits
    return Arguments([x, low or constant(least, x.dtype), high or constant(greatest, x.dtype)], out)


def _clip_node(x: Operand, low: Operand, high: Operand, *, out: list[Operand]) -> Arguments:
    need(low.size == high.size == 1, "takes one value for each bound")
    return Arguments([x, low.reshape(), high.reshape()], [out[0].reshape(*x.shape)])


def _sum_call(*terms: Operand, out: list[Operand]) -> Arguments:
    return Arguments([[x.broadcast_to(out[0].shape) for x in terms]], out)


OPERATORS = [
    *(OnnxOperator(name, name.lower()) for name in _SAME_NAME),
    OnnxOperator("And", "logical_and"),
    OnnxOperator("BitShift", "left_shift", fixed={"direction": "LEFT"}),
    OnnxOperator("BitShift", "right_shift", fixed={"direction": "RIGHT"}),
    OnnxOperator("BitwiseAnd", "bitwise_and"),
    OnnxOperator("BitwiseNot", "invert"),
    OnnxOperator("BitwiseOr", "bitwise_or"),
    OnnxOperator("BitwiseXor", "bitwise_xor"),
    OnnxOperator("Celu", "celu", attrs=["alpha"]),
    OnnxOperator("Clip", "clip_by_value_v2", to_call=_clip_call, to_node=_clip_node),
    OnnxOperator("Clip", "hardtanh", inputs=["x", "min_val", "max_val"]),
    OnnxOperator("Div", "real_div"),
    OnnxOperator("Elu", "elu", attrs=["alpha"]),
    OnnxOperator("Gelu", "gelu_v2", attrs=["approximate"]),
    OnnxOperator("GreaterOrEqual", "greater_equal"),
    OnnxOperator("HardSigmoid", "hard_sigmoid", attrs=["alpha", "beta"]),
    OnnxOperator("HardSwish", "hard_swish"),
    OnnxOperator("IsInf", "is_inf"),
    OnnxOperator("IsInf", "is_pos_inf", fixed={"detect_negative": 0}),
    OnnxOperator("IsInf", "is_neg_inf", fixed={"detect_positive": 0}),
    OnnxOperator("IsNaN", "is_nan"),
    OnnxOperator("LeakyRelu", "leaky_relu", renamed={"alpha": "negative_slope"}),
    OnnxOperator("LessOrEqual", "less_equal"),
    OnnxOperator("Max", "maximum"),
    OnnxOperator("Max", "maximum_n"),
    OnnxOperator("Mean", "mean_n"),
    OnnxOperator("Min", "minimum"),
    OnnxOperator("Min", "minimum_n"),
    OnnxOperator("Mod", "floor_mod"),
    OnnxOperator("Mod", "mod", fixed={"fmod": 1}),
    OnnxOperator("Not", "logical_not"),
    OnnxOperator("Or", "logical_or"),
    OnnxOperator("PRelu", "prelu", to_call=_prelu_call, to_node=_prelu_node),
    OnnxOperator("Selu", "selu", attrs=["alpha", "gamma"]),
    OnnxOperator("Shrink", "shrink", attrs=["lambd", "bias"]),
    OnnxOperator("Sum", "add_n", irrelevant=["N"], to_call=_sum_call),
    OnnxOperator("Swish", "swish", renamed={"alpha": "scale"}),
    OnnxOperator(
        "ThresholdedRelu", "threshold_v2", renamed={"alpha": "threshold"}, to_node=_threshold_node
    ),
    OnnxOperator("Where", "select_v2"),
    OnnxOperator("Xor", "logical_xor"),
]

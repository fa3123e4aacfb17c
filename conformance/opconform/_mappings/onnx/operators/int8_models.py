"""ONNX Runtime's own operators, which its quantiser puts between those of the standard."""

import math

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand
from opconform._mappings.onnx.record import OnnxOperator


def _concat_call(
    scale: Operand, zero: Operand, *triples: Operand, out: list[Operand], axis: int
) -> Arguments:
    return Arguments([*(list(triples[i::3]) for i in range(3)), scale, zero], out, axis=axis)


def _concat_node(
    x: list[Operand],
    scales: list[Operand],
    zeros: list[Operand],
    *stored: Operand,
    out: list[Operand],
    axis: int,
) -> Arguments:
    triples = [each for triple in zip(x, scales, zeros, strict=True) for each in triple]
    return Arguments([*stored, *triples], out, axis=axis)


def _softmax_call(
    x: Operand, *scales: Operand, out: list[Operand], axis: int, opset: int
) -> Arguments:
    """`opset` is an attribute here. Before 13, Softmax joined the axes from `axis` on."""
    if opset >= 13:
        return Arguments([x, *scales], out, axis=axis)
    need(-x.ndim <= axis < x.ndim, f"it has no axis {axis}")
    rows = math.prod(x.shape[:axis]), math.prod(x.shape[axis:])
    return Arguments([x.reshape(*rows), *scales], [out[0].reshape(*rows)], axis=-1)


OPERATORS = [
    OnnxOperator(
        "com.microsoft.QGemm",
        "quantized_gemm",
        attrs=["alpha"],
        renamed={"transA": "transpose_a", "transB": "transpose_b"},
    ),
    OnnxOperator("com.microsoft.QLinearAdd", "quantized_add"),
    OnnxOperator(
        "com.microsoft.QLinearConcat",
        "quantized_concat",
        to_call=_concat_call,
        to_node=_concat_node,
    ),
    OnnxOperator("com.microsoft.QLinearGlobalAveragePool", "quantized_global_avg_pool"),
    OnnxOperator("com.microsoft.QLinearLeakyRelu", "quantized_leaky_relu", attrs=["alpha"]),
    OnnxOperator("com.microsoft.QLinearMul", "quantized_mul"),
    OnnxOperator("com.microsoft.QLinearSigmoid", "quantized_sigmoid"),
    OnnxOperator(
        "com.microsoft.QLinearSoftmax",
        "quantized_softmax",
        to_call=_softmax_call,
        to_node=lambda *x, out, axis: Arguments(x, out, axis=axis, opset=13),
    ),
    OnnxOperator("com.microsoft.QLinearWhere", "quantized_where"),
]

"""ONNX Runtime's own operators, which its quantiser puts between those of the standard."""

from opconform._mappings.onnx.record import OnnxOperator

OPERATORS = [
    OnnxOperator(
        "com.microsoft.QGemm",
        "quantized_gemm",
        attrs=["alpha"],
        renamed={"transA": "transpose_a", "transB": "transpose_b"},
    ),
    OnnxOperator("com.microsoft.QLinearAdd", "quantized_add"),
    OnnxOperator("com.microsoft.QLinearGlobalAveragePool", "quantized_global_avg_pool"),
    OnnxOperator("com.microsoft.QLinearLeakyRelu", "quantized_leaky_relu", attrs=["alpha"]),
    OnnxOperator("com.microsoft.QLinearMul", "quantized_mul"),
    OnnxOperator("com.microsoft.QLinearSigmoid", "quantized_sigmoid"),
]

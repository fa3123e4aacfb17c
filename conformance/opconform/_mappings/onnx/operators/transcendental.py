"""The reciprocal, the tangent, hyperbolic functions, saturating activations and shifts."""

from opconform._mappings.onnx.record import OnnxOperator

_SAME_NAME = ("Reciprocal", "Tan", "Sinh", "Cosh", "Asinh", "Acosh", "Softsign")

OPERATORS = [
    *(OnnxOperator(name, name.lower()) for name in _SAME_NAME),
    OnnxOperator("Celu", "celu", attrs=["alpha"]),
    OnnxOperator("Selu", "selu", attrs=["alpha", "gamma"]),
    OnnxOperator("Xor", "logical_xor"),
    OnnxOperator("BitShift", "left_shift", fixed={"direction": "LEFT"}),
    OnnxOperator("BitShift", "right_shift", fixed={"direction": "RIGHT"}),
]

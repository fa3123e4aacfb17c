"""Matrix products."""

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand
from opconform._mappings.onnx.record import OnnxOperator


def _matmul_call(a: Operand, b: Operand, *, out: list[Operand]) -> Arguments:
    """A vector is a row on the left and a column on the right, and the result lacks that axis."""
    need(a.ndim and b.ndim, "it takes no scalars")
    y = out[0] if b.ndim > 1 else out[0][..., None]
    y = y if a.ndim > 1 else y[..., None, :]
    return Arguments([a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]], [y])


OPERATORS = [
    OnnxOperator(
        "Gemm",
        "mat_mul_v3",
        inputs=["x1", "x2", "bias"],
        renamed={"transA": "transpose_x1", "transB": "transpose_x2"},
    ),
    OnnxOperator("MatMul", "mat_mul_v3", inputs=["x1", "x2"], to_call=_matmul_call),
    OnnxOperator("MatMul", "batch_mat_mul_v3", inputs=["x1", "x2"], to_call=_matmul_call),
]

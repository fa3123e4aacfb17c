"""Matrix products, and the determinant."""

import math
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand
from opconform._mappings.onnx.record import OnnxOperator


def _matmul_call(a: Operand, b: Operand, *, out: list[Operand]) -> Arguments:
    """A vector is a row on the left and a column on the right, and the result lacks that axis."""
    need(a.ndim and b.ndim, "it takes no scalars")
    y = out[0] if b.ndim > 1 else out[0][..., None]
    y = y if a.ndim > 1 else y[..., None, :]
    return Arguments([a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]], [y])


def _gemm_call(
    a: Operand, b: Operand, c: Operand | None, *, out: list[Operand], **attrs: Any
) -> Arguments:
    """From opset 29, A may have any rank. Its leading axes are then rows too."""
    (y,), flipped = out, attrs["transA"]
    if a.ndim != 2:
        need(a.ndim and b.ndim == 2, "it takes a matrix as B")
        a = a.transpose(*range(a.ndim - 2), -1, -2) if flipped and a.ndim > 2 else a
        rows = math.prod(a.shape[:-1])
        c = c.broadcast_to(y.shape).reshape(rows, y.shape[-1]) if c and c.ndim > 1 else c
        a, y, flipped = a.reshape(rows, a.shape[-1]), y.reshape(rows, y.shape[-1]), False
    flips = {"transpose_mat1": flipped, "transpose_mat2": attrs["transB"]}
    return Arguments([a, b, c], [y], alpha=attrs["alpha"], beta=attrs["beta"], **flips)


OPERATORS = [
    OnnxOperator("Det", "det"),
    OnnxOperator("Einsum", "einsum", attrs=["equation"]),
    OnnxOperator(
        "Gemm",
        "mat_mul_v3",
        inputs=["x1", "x2", "bias"],
        renamed={"transA": "transpose_x1", "transB": "transpose_x2"},
    ),
    OnnxOperator(
        "Gemm",
        "blas_gemm",
        attrs=["alpha", "beta"],
        renamed={"transA": "transpose_mat1", "transB": "transpose_mat2"},
        to_call=_gemm_call,
    ),
    OnnxOperator("MatMul", "mat_mul_v3", inputs=["x1", "x2"], to_call=_matmul_call),
    OnnxOperator("MatMul", "batch_mat_mul_v3", inputs=["x1", "x2"], to_call=_matmul_call),
]

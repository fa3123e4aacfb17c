"""Quantisation, products of quantised matrices, and gated activations."""

from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand
from opconform._mappings.onnx.record import OnnxOperator

_Outputs = list[Operand]
_APPROXIMATIONS = {"none": "gelu", "tanh": "gelu_tanh"}
_GGUF = "gguf:"


def _quantize_call(
    x: Operand,
    scale: Operand,
    zero: Operand | None = None,
    *,
    out: _Outputs,
    output_dtype: str | None,
    precision: str | None,
    saturate: int,
    axis: int,
    block_size: int,
) -> Arguments:
    need(precision in (None, "float32", scale.dtype), "it divides in float32")
    attrs = {"axis": axis, "block_size": block_size, "saturate": bool(saturate)}
    return Arguments([x, scale, zero], out, dtype=out[0].dtype, **attrs)


def _layout(x: Operand, scale: Operand, zero: Any, axis: int, block_size: int) -> Arguments:
    """ONNX has scales for the tensor, along one axis, or for blocks along one axis."""
    if scale.size == 1:
        return Arguments([x, scale.reshape(), zero and zero.reshape()], [])
    if scale.ndim == 1 and (x.ndim > 1 or scale.shape == x.shape):
        need(scale.size == x.shape[axis if x.ndim > 1 else 0], "has no blocks for such a scale")
        return Arguments([x, scale, zero], [], axis=axis if x.ndim > 1 else 0)
    cut = [i for i, (n, count) in enumerate(zip(x.shape, scale.shape, strict=True)) if n != count]
    need(len(cut) <= 1, "cuts only one axis into blocks")
    along = cut[0] if cut else 0
    length, count = x.shape[along], scale.shape[along]
    size = (
        block_size if block_size and count == -(-length // block_size) else length // (count or 1)
    )
    return Arguments([x, scale, zero], [], axis=along, block_size=size or 1)


def _quantize_node(
    x: Operand, scale: Operand, zero: Any, *, out: _Outputs, dtype: str, **attrs: Any
) -> Arguments:
    need(zero is None or zero.dtype == dtype, "takes a zero point that is a code")
    node = _layout(x, scale, zero, attrs["axis"], attrs["block_size"])
    named = None if zero else dtype
    return Arguments(node.inputs, out, output_dtype=named, saturate=attrs["saturate"], **node.attrs)


def _dequantize_call(
    *inputs: Any, out: _Outputs, output_dtype: str | None, axis: int, block_size: int
) -> Arguments:
    return Arguments(inputs, out, dtype=out[0].dtype, axis=axis, block_size=block_size)


def _dequantize_node(
    x: Operand, scale: Operand, zero: Any, *, out: _Outputs, dtype: str, **attrs: Any
) -> Arguments:
    need(zero is None or x.dtype != "int32", "takes no zero point for int32")
    node = _layout(x, scale, zero, attrs["axis"], attrs["block_size"])
    named = None if dtype == scale.dtype else dtype
    return Arguments(node.inputs, out, output_dtype=named, **node.attrs)


def _nbits_call(
    x: Operand,
    w: Operand,
    scales: Operand,
    zeros: Operand | None = None,
    order: Operand | None = None,
    bias: Operand | None = None,
    *,
    out: _Outputs,
    bits: int,
    block_size: int,
    accuracy_level: int,
    K: int,
    N: int,
) -> Arguments:
    need(order is None, "it takes the weights in their own order")
    need(accuracy_level < 2, "it does not narrow x")
    need(zeros is None or zeros.dtype == "uint8", "it takes packed zero points")
    inputs = [x, w, scales.reshape(N, -1), zeros and zeros.reshape(N, -1), bias]
    return Arguments(inputs, out, bits=bits, block_size=block_size)


def _nbits_node(x: Operand, w: Operand, *more: Any, out: _Outputs, **attrs: Any) -> Arguments:
    scales, zeros, bias = more
    return Arguments([x, w, scales, zeros, None, bias], out, K=x.shape[-1], N=w.shape[0], **attrs)


def _packed_call(
    x: Operand, *, out: _Outputs, format: str, shape: tuple[int, ...], output_dtype: str
) -> Arguments:
    rows = x.reshape(*shape[:-1], -1) if x.size else x
    y = out[0] if x.size else out[0].reshape(0)
    return Arguments([rows], [y], format=format.removeprefix(_GGUF), dtype=output_dtype)


def _packed_node(x: Operand, *, out: _Outputs, format: str, dtype: str) -> Arguments:
    attrs = {"format": _GGUF + format, "shape": out[0].shape, "output_dtype": dtype}
    return Arguments([x.reshape(-1)], out, **attrs)


def _geglu_call(a: Operand, b: Operand, *, out: _Outputs, approximate: str) -> Arguments:
    need(approximate in _APPROXIMATIONS, f"it has no approximation {approximate}")
    return Arguments([a, b], out, activation=_APPROXIMATIONS[approximate])


def _geglu_node(a: Operand, b: Operand, *, out: _Outputs, activation: str) -> Arguments:
    found = [name for name, each in _APPROXIMATIONS.items() if each == activation]
    need(found, "applies gelu alone")
    return Arguments([a, b], out, approximate=found[0])


def _indexed_call(x: Operand, w: Operand, *more: Any, out: _Outputs, transB: int) -> Arguments:
    return Arguments([x, w.transpose(0, 2, 1) if transB else w, *more], out)


OPERATORS = [
    OnnxOperator(
        "QuantizeLinear",
        "quantize",
        to_call=_quantize_call,
        to_node=_quantize_node,
        variant="narrow_quotient",
    ),
    OnnxOperator(
        "DequantizeLinear", "dequantize", to_call=_dequantize_call, to_node=_dequantize_node
    ),
    OnnxOperator(
        "DequantizePacked", "dequantize_packed", to_call=_packed_call, to_node=_packed_node
    ),
    OnnxOperator("DynamicQuantizeLinear", "dynamic_quantize_linear"),
    OnnxOperator("MatMulInteger", "matmul_integer"),
    OnnxOperator("QLinearMatMul", "qlinear_matmul"),
    OnnxOperator(
        "com.microsoft.MatMulNBits", "matmul_nbits", to_call=_nbits_call, to_node=_nbits_node
    ),
    OnnxOperator("SwiGLU", "gated_product", attrs=["alpha"]),
    OnnxOperator("GeGLU", "gated_product", to_call=_geglu_call, to_node=_geglu_node),
    OnnxOperator("GroupedMatMul", "indexed_matmul", to_call=_indexed_call),
]

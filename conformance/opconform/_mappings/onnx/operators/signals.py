"""Fourier transforms and windows."""

from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand
from opconform._mappings.onnx.record import OnnxOperator


def _dft_call(
    x: Operand,
    length: Operand | None,
    axis: Operand | None,
    *,
    out: list[Operand],
    inverse: int,
    onesided: int,
) -> Arguments:
    return Arguments([x], out, axis=axis, length=length, inverse=inverse, onesided=onesided)


def _dft_node(
    x: Operand, *, out: list[Operand], axis: int, length: int, **flags: bool
) -> Arguments:
    return Arguments([x, length or None, axis], out, **flags)


def _hamming_call(size: Operand, *, out: list[Operand], opset: int, **attrs: Any) -> Arguments:
    alpha, beta = (attrs["alpha"], attrs["beta"]) if opset >= 29 else (25 / 46, 21 / 46)
    return _window_call(size, out=out, periodic=attrs["periodic"], alpha=alpha, beta=beta)


def _window_call(size: Operand, *, out: list[Operand], **attrs: Any) -> Arguments:
    attrs.pop("output_datatype", None)
    return Arguments([size.astype("int64")], out, dtype=out[0].dtype, **attrs)


def _hamming_node(
    size: Operand, *, out: list[Operand], periodic: bool, alpha: float, beta: float, dtype: str
) -> Arguments:
    old = abs(alpha - 25 / 46) + abs(beta - 21 / 46) < 1e-7
    need(old, "has alpha = 25 / 46 and beta = 21 / 46 before opset 29")
    return Arguments([size.reshape()], out, periodic=periodic, output_datatype=dtype)


def _window(name: str, op: str) -> OnnxOperator:
    renamed = {"output_datatype": "dtype"}
    return OnnxOperator(name, op, attrs=["periodic"], renamed=renamed, to_call=_window_call)


OPERATORS = [
    OnnxOperator("DFT", "dft", to_call=_dft_call, to_node=_dft_node),
    _window("BlackmanWindow", "blackman_window"),
    _window("HannWindow", "hann_window"),
    OnnxOperator(
        "HammingWindow", "hamming_window", opset=21, to_call=_hamming_call, to_node=_hamming_node
    ),
]

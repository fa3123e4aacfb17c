"""The blocks of GGUF files, in which the scales lie among the codes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opref._ops.quantisation._calls import arranged, typed
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Shape,
    Spec,
    operator,
    round_to,
)
from opref.dtypes import widen


def _half(block: Array, start: int) -> Array:
    return widen(np.ascontiguousarray(block[..., start : start + 2]).view("<f2"))


def _planes(packed: Array, bits: int, run: int) -> Array:
    """Of each `run` of bytes, the lowest field of every one, then the next field, and so on."""
    runs = packed.reshape(len(packed), -1, 1, run).astype(np.int32)
    fields = runs >> np.arange(0, 8, bits)[:, None] & 2**bits - 1
    return np.asarray(fields.reshape(len(packed), -1))


def _five_bits(block: Array) -> Array:
    return np.asarray(_planes(block[:, 4:], 4, 16) | _planes(block[:, :4], 1, 1) << 4)


def _q4_k(block: Array) -> Array:
    """Eight scales and eight minima of 6 bits. The last four of each lie in two pieces."""
    low, rest = block[:, 4:12].astype(np.int32), _planes(block[:, 12:16], 4, 4)
    first, second = low & 63, rest | low >> 6 << 4
    scales, minima = (np.hstack([first[:, at], second[:, at]]) for at in np.s_[:4, 4:])
    codes = _planes(block[:, 16:], 4, 32)
    steps, offsets = _half(block, 0) * scales, _half(block, 2) * minima
    return np.asarray(steps.repeat(32, 1) * codes - offsets.repeat(32, 1))


def _q6_k(block: Array) -> Array:
    codes = _planes(block[:, :128], 4, 64) | _planes(block[:, 128:192], 2, 32) << 4
    steps = _half(block, 208) * block[:, 192:208].astype(np.int8)
    return np.asarray(steps.repeat(16, 1) * (codes - 32))


class _Layout(NamedTuple):
    size: int
    elements: int
    decode: Callable[[Array], Array]


_LAYOUTS = {
    "q4_0": _Layout(18, 32, lambda b: _half(b, 0) * (_planes(b[:, 2:], 4, 16) - 8)),
    "q4_1": _Layout(20, 32, lambda b: _half(b, 0) * _planes(b[:, 4:], 4, 16) + _half(b, 2)),
    "q5_0": _Layout(22, 32, lambda b: _half(b, 0) * (_five_bits(b[:, 2:]) - 16)),
    "q5_1": _Layout(24, 32, lambda b: _half(b, 0) * _five_bits(b[:, 4:]) + _half(b, 2)),
    "q8_0": _Layout(34, 32, lambda b: _half(b, 0) * b[:, 2:].astype(np.int8)),
    "q4_k": _Layout(144, 256, _q4_k),
    "q6_k": _Layout(210, 256, _q6_k),
}
_LARGEST = {"lead1": 4099}
_FORMS = tuple(
    Form("... N", f"N % {layout.size} == 0", name=name, attrs={"format": name}, largest=_LARGEST)
    for name, layout in _LAYOUTS.items()
)


def _shapes(x: Spec, *, format: str, dtype: str) -> list[Shape]:
    size, elements, _ = _LAYOUTS[format]
    if not x.shape or x.shape[-1] % size:
        raise Refused(f"x is {x.shape}, but its rows must be whole blocks of {size} bytes")
    return [(*x.shape[:-1], x.shape[-1] // size * elements)]


@operator(
    Input("x", "Each row is the bytes of some blocks.", domain=(0, 255)),
    outputs=[Output("y", "Each row is the values of those blocks.")],
    signatures=typed("dtype", "uint8 -> T", T=FLOATS),
    shapes=_shapes,
    arrange=arranged(_FORMS),
    forms=_FORMS,
    attrs=(
        Attr("format", "str", "q4_0", "The layout of a block.", tuple(_LAYOUTS)),
        Attr("dtype", "dtype", "float32", "Of y."),
    ),
    family="quantisation",
    formula=(
        "c = each integer of the block, d = its first float, m = its second\n"
        "s = the integer of the part of the block with c, t = its second integer\n"
        "y = d * (c - 8) if format is 'q4_0', d * (c - 16) if 'q5_0', d * c if 'q8_0',\n"
        "d * c + m if 'q4_1' or 'q5_1', d * s * c - m * t if 'q4_k', d * s * (c - 32) if 'q6_k'"
    ),
    bound="Every product is exact. The result is correctly rounded, directly or by way of float32.",
    constraints=tuple(
        f"A block of {name} has {layout.size} bytes for {layout.elements} values."
        for name, layout in _LAYOUTS.items()
    ),
    example=Example(([0, 0x38, *range(0, 256, 17)],)),
)
def dequantize_packed(x: Array, *, format: str, dtype: str) -> Estimate:
    """Turn the blocks of a GGUF file into values.

    A block holds its own float16 scale. In q4_0 that comes first, and byte i of the other 16 holds
    code i in its low nibble and code i + 16 in its high one. The layouts are ggml's, as ONNX's
    DequantizePacked defines them.
    """
    size, _, decode = _LAYOUTS[format]
    values = decode(x.reshape(-1, size)).reshape(*x.shape[:-1], -1)
    return Estimate(widen(round_to(values, "float32")), signed_zero=False, alternatives=(values,))

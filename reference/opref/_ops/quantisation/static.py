"""Quantisation at a scale that is given, and its inverse."""

import math
from functools import partial
from typing import Any

import numpy as np

from opref._families.marks import may_round
from opref._families.plain import plain
from opref._ops._axes import axis_of
from opref._ops.quantisation._blocks import BLOCK_RULE, block_lengths, covering
from opref._ops.quantisation._calls import BLOCK_SIZE, NEGATIVE_BLOCK, arranged, typed
from opref._ops.quantisation._codes import CODES, SATURATE, Rounding, encoded
from opref._ops.quantisation.microscaled import MX_ELEMENTS
from opref.declare import (
    FLOATS,
    Attr,
    Call,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Shape,
    Spec,
    Variant,
)
from opref.dtypes import is_float

_USUAL = ("int8", "uint8", "int4", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz")
_RARE = ("uint4", "int16", "uint16", "int32", "float8_e5m2fnuz", "float4_e2m1")
_HALVES = FLOATS[1:]

# Both ends are powers of two, at which ties are exact.
_SCALE = Input("scale", "For the tensor, along axis, or for each block.", domain=(2**-6, 2**-3))
_ZERO = Input("zero_point", "The code of 0, shaped like scale.", optional=True, domain=(-5, 5))
_LAYOUT = (
    Attr("axis", "int", 1, "The axis that a scale of rank 1 runs along, if x has a higher rank."),
    BLOCK_SIZE,
)
_CONSTRAINTS = (
    "scale has one element, or rank 1 and runs along axis, or the rank of x.",
    BLOCK_RULE,
    "zero_point has the shape of scale, or one element if that has.",
)
_ENTRIES = "s = scale[b], z = zero_point[b] or 0\nb = the number of the block of each element"
_FORMS = (
    Form("M N, N, N", name="columns"),
    Form("... N, (), ()", name="tensor"),
    Form("... N, 1, None", name="symmetric"),
    Form("M N, M, None", name="rows", attrs={"axis": 0}),
    Form("M C N, C, C", name="channels"),
    Form("M N, M (N+31)//32, M (N+31)//32", name="blocks", attrs={"block_size": 32}),
    Form("M N, (M+15)//16 N, None", name="groups", attrs={"axis": 0, "block_size": 16}),
    Form("M N, (M+127)//128 (N+127)//128, None", name="tiles", attrs={"block_size": 128}),
)


def _entries(scale: Shape, shape: Shape, axis: int) -> Shape:
    """The shape of a scale, at the rank of what it scales."""
    if math.prod(scale) == 1 and len(scale) <= max(len(shape), 1):
        return (1,) * len(shape)
    if len(scale) == 1 < len(shape):
        along = axis_of("axis", axis, len(shape))
        return tuple(scale[0] if i == along else 1 for i in range(len(shape)))
    return scale


def _shapes(
    x: Spec, scale: Spec, zero: Spec | None, *, axis: int, block_size: int, **_: Any
) -> list[Shape]:
    block_lengths("scale", _entries(scale.shape, x.shape, axis), x.shape, block_size)
    if zero and zero.shape != scale.shape and not zero.size == scale.size == 1:
        raise Refused(f"zero_point is {zero.shape}, but scale is {scale.shape}")
    return [x.shape]


def _laid_over(x: Any, scale: Any, zero: Any, axis: int, block_size: int) -> list[Any]:
    entries = _entries(scale.shape, x.shape, axis)
    return [
        None if each is None else covering(each.reshape(entries), x.shape, block_size)
        for each in (scale, zero)
    ]


def _symmetric_floats(call: Call, inputs: list[Any], _: np.random.Generator) -> list[Any]:
    """A zero point of a float code's own dtype is there to name it, and holds 0."""
    zero = call.inputs[2]
    if zero and is_float(zero.dtype) and zero.dtype not in FLOATS:
        return [*inputs[:2], np.zeros_like(inputs[2])]
    return inputs


def _quantize(
    x: Any,
    scale: Any,
    zero_point: Any,
    *,
    call: Call,
    reading: str = "",
    rounding: Rounding = "rint",
    **attrs: Any,
) -> Any:
    factor, zero = _laid_over(x, scale, zero_point, attrs["axis"], attrs["block_size"])
    quotient = x * factor if reading == "multiply" else x / factor
    if reading == "narrow" and call.inputs[1] and call.inputs[1].dtype in _HALVES:
        quotient = may_round(quotient, call.inputs[1].dtype)
    if zero is not None and reading in ("offset_first", "multiply"):
        quotient, zero = quotient + zero, None
    return encoded(quotient, attrs["dtype"], zero, rounding=rounding, saturate=attrs["saturate"])


@plain(
    Input("x", "The values."),
    _SCALE,
    _ZERO,
    outputs=[Output("y", "The codes, with the shape of x.")],
    signatures=(
        *typed("dtype", "T float32 Q -> Q", Q=_USUAL, T=FLOATS),
        *typed("dtype", "T float32 Q -> Q", Q=_RARE, T=FLOATS, optional=True),
        *typed("dtype", "T T Q -> Q", Q=_USUAL[:4], T=_HALVES, optional=True),
        *typed("dtype", "T float8_e8m0 Q -> Q", Q=MX_ELEMENTS, T=FLOATS, optional=True),
        *typed("dtype", "T float32 Z -> int8", Z=("int32", "float32"), T=FLOATS, optional=True),
        *typed("dtype", "int32 float32 Q -> Q", Q=_USUAL[:2], optional=True),
        *typed("dtype", "T float32 Z -> hifloat8", Z=("int32", "float32"), T=FLOATS, optional=True),
    ),
    shapes=_shapes,
    arrange=arranged(_FORMS),
    forms=_FORMS,
    attrs=(
        Attr("dtype", "dtype", "int8", "Of the codes. Left out, it follows zero_point."),
        *_LAYOUT,
        Attr("saturate", "bool", True, "If False, a float8 code overflows as a cast does."),
    ),
    refusals=(NEGATIVE_BLOCK,),
    prepare=_symmetric_floats,
    family="quantisation",
    quantises=True,
    formula=(
        f"{_ENTRIES}\n{SATURATE}\n"
        "y = saturate(rint(x / s) + z) if z is integer and y is integer, else saturate(x / s + z)"
    ),
    bound=CODES,
    constraints=_CONSTRAINTS,
    variants=(
        Variant(
            "offset_first",
            "The zero point is added before the rounding, as in CANN's quantize. At an odd one, "
            "ties go the other way.",
            partial(_quantize, reading="offset_first"),
        ),
        Variant(
            "multiply",
            "x is multiplied by the scale, and the zero point is added before the rounding, as in "
            "CANN's ascend_quant_v2.",
            partial(_quantize, reading="multiply"),
        ),
        Variant(
            "ties_away",
            "Ties are rounded away from zero, as in ggml's Q8_0.",
            partial(_quantize, rounding="round"),
        ),
        Variant(
            "narrow_quotient",
            "The quotient may be rounded to the dtype of a 16-bit scale, as ONNX allows.",
            partial(_quantize, reading="narrow"),
        ),
    ),
    example=Example(([[0.5, 1.5, 2.5], [-0.7, 300, -300]], [1, 1, 0.5], [0, 0, 10])),
)
def quantize(x: Any, scale: Any, zero_point: Any, *, call: Call, **attrs: Any) -> Any:
    """Divide by a scale, and round to a narrow dtype, saturating.

    Ties go to even before an integer zero point is added, as in ONNX. A float8 code saturates too:
    500 becomes 448 in float8_e4m3fn, where a bare cast may give NaN.
    """
    return _quantize(x, scale, zero_point, call=call, **attrs)


@plain(
    Input("x", "The codes.", domain=(-240, 240)),
    _SCALE,
    _ZERO,
    outputs=[Output("y", "The values, with the shape of x.")],
    signatures=(
        *typed("dtype", "Q float32 Q -> T", Q=_USUAL, T=FLOATS),
        *typed("dtype", "Q float32 Q -> T", Q=_RARE, T=FLOATS, optional=True),
        *typed("dtype", "Q T Q -> T", Q=(*_USUAL[:4], "uint4"), T=_HALVES, optional=True),
        *typed("dtype", "Q float8_e8m0 Q -> T", Q=MX_ELEMENTS, T=FLOATS, optional=True),
    ),
    shapes=_shapes,
    arrange=arranged(_FORMS),
    forms=_FORMS,
    attrs=(Attr("dtype", "dtype", "float32", "Of y. A 16-bit scale gives its own."), *_LAYOUT),
    refusals=(NEGATIVE_BLOCK,),
    prepare=_symmetric_floats,
    family="quantisation",
    quantises=True,
    formula=f"{_ENTRIES}\ny = (x - z) * s",
    bound="A kernel may also multiply the difference out.",
    constraints=_CONSTRAINTS,
    example=Example(([[-128, 0, 127], [1, 2, 3]], [0.5, 0.25, 2], [0, 2, -1])),
)
def dequantize(x: Any, scale: Any, zero_point: Any, *, axis: int, block_size: int, **_: Any) -> Any:
    """Turn codes back into values.

    It undoes quantize, and with the right axis or block_size also dynamic_quant and mx_quant.
    CANN's operator of this name is another, which takes the two ends of a range.
    """
    factor, zero = _laid_over(x, scale, zero_point, axis, block_size)
    return (x if zero is None else x.astype(np.float64) - zero.astype(np.float64)) * factor

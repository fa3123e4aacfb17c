"""Quantisation at a scale that is worked out from the values."""

import math
from typing import Any

import numpy as np

from opref._families.marks import as_returned, unspecified
from opref._families.plain import plain
from opref._families.steps import or_between
from opref._ops.quantisation._blocks import count_of, largest_sizes
from opref._ops.quantisation._calls import along_last_axis, arranged, typed
from opref._ops.quantisation._codes import (
    CODES,
    GIVEN_SCALE,
    LEAST_NORMAL,
    SATURATE,
    code_limits,
    encoded,
    encoded_at,
    fitted_scale,
)
from opref.declare import (
    FLOATS,
    Attr,
    Call,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Refused,
    Shape,
    Spec,
    signatures,
)
from opref.dimensions import Role

DST_TYPE = Attr("dst_type", "dtype", "int8", "The dtype of the codes.")
MIN_SCALE = Attr("min_scale", "float", 0.0, "The least scale.", samples=(1 / (448 * 512), 0.01))
NEGATIVE_FLOOR = Refusal(
    "min_scale < 0, or NaN", lambda a: not a["min_scale"] >= 0, {"min_scale": -1.0}
)
DEGENERATE = (
    "Without min_scale, a block of zeros may have any scale from 0 to 1, and must dequantise to "
    "zeros. No elements count as zeros. A block with a NaN or an infinity is unspecified."
)

_X = Input("x", "The values. Each row along the last axis is a token.")
_SMOOTH = Input("smooth", "A factor for each column.", optional=True, domain=(0.25, 2))
_Y = Output("y", "The codes, with the shape of x.")
_TOKEN, _TENSOR = (1, 0), (0, 0)
_ROLES: dict[str, Role] = {"N": "reduced"}
_TOKENS = (Form("... N, None", roles=_ROLES), Form("... N, N", roles=_ROLES, name="smooth"))
_FORMS = (
    *_TOKENS,
    Form("M N, None", roles=_ROLES, name="groups", attrs={"block_shape": (1, 128)}),
    Form("M N, None", roles=_ROLES, name="tiles", attrs={"block_shape": (128, 128)}),
    Form("... N, N", roles=_ROLES, name="tensor", attrs={"block_shape": _TENSOR}),
    Form("M N, None", name="columns", attrs={"block_shape": (0, 1)}),
)


def _block(block_shape: Shape, rank: int) -> tuple[int | None, ...]:
    """Its length along each axis. None is the whole axis."""
    if block_shape == _TENSOR:
        return (None,) * rank
    return tuple(n or None for n in (*[1] * rank, *block_shape)[-rank:])


def _check_smooth(x: Spec, smooth: Spec | None) -> None:
    if not x.shape:
        raise Refused("x must have rank 1 or more")
    if smooth and smooth.shape != x.shape[-1:]:
        raise Refused(f"smooth is {smooth.shape}, but a row of x is {x.shape[-1:]}")


def _shapes(x: Spec, smooth: Spec | None, *, block_shape: Shape, **_: Any) -> list[Shape]:
    _check_smooth(x, smooth)
    if block_shape in (_TOKEN, _TENSOR):
        return [x.shape, x.shape[:-1] if block_shape == _TOKEN else ()]
    pairs = zip(x.shape, _block(block_shape, len(x.shape)), strict=True)
    return [x.shape, tuple(count_of(length, size) if size else 1 for length, size in pairs)]


@plain(
    _X,
    _SMOOTH,
    outputs=[_Y, Output("scale", "One for each block, by which its codes are multiplied back.")],
    signatures=(
        *typed("dst_type", "T T -> Q float32", Q=("int8", "float8_e4m3fn"), T=FLOATS),
        *typed("dst_type", "T T -> Q float32", Q=("float8_e5m2", "int4"), T=FLOATS),
        *typed("dst_type", "T T -> float8_e4m3fnuz float32", T=FLOATS),
        *typed("dst_type", "T T -> hifloat8 float32", T=FLOATS, optional=True),
    ),
    shapes=_shapes,
    arrange=arranged(_FORMS),
    forms=_FORMS,
    reduces=along_last_axis("x"),
    attrs=(
        DST_TYPE,
        Attr("block_shape", "ints", _TOKEN, "The rows and columns of a block; 0 is all of them."),
        MIN_SCALE,
        Attr(
            "cap", "float", math.inf, "The most that counts of a block's maximum.", samples=(1.5,)
        ),
    ),
    refusals=(
        Refusal(
            "a block_shape that is not two numbers from 0 up",
            lambda a: len(a["block_shape"]) != 2 or min(a["block_shape"]) < 0,
            {"block_shape": (128,)},
        ),
        NEGATIVE_FLOOR,
        Refusal("cap <= 0, or NaN", lambda a: not a["cap"] > 0, {"cap": 0.0}),
    ),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        "v = x * smooth\n"
        "m = max(abs(v)) over each block\n"
        "q = the greatest value of dst_type\n"
        f"{SATURATE}\n"
        "scale = max(min(m, cap) / q, min_scale)\n"
        "y = saturate(v / scale)"
    ),
    bound=f"{GIVEN_SCALE} {CODES} {DEGENERATE}",
    constraints=(
        "x has rank 1 or more, and smooth is as long as its last axis.",
        "For the block_shape (1, 0), scale has the shape of x without its last axis. For (0, 0) "
        "it is a scalar. Otherwise it has the rank of x, and the last blocks may be short.",
    ),
    example=Example(([[1, -2, 0.5, 0], [0, 0, 0, 0], [127, 2.5, 3.5, -0.5]], None)),
)
def dynamic_quant(x: Any, smooth: Any, *, call: Call, **attrs: Any) -> Any:
    """Quantise each block at the scale that takes its largest value to the largest code.

    A block is a token by default, as in CANN. The block_shape (0, 0) is the tensor, and (1, 128)
    and (128, 128) are those of DeepSeek-V3's activations and weights. For vLLM's float8 tokens,
    min_scale is 1 / (448 * 512), and cap is its upper bound. CANN's third input, group_index, must
    be absent. For a range that is not symmetric, see dynamic_quant_asymmetric.
    """
    values = x if smooth is None else x * smooth
    block, dtype = _block(attrs["block_shape"], x.ndim), attrs["dst_type"]
    largest = largest_sizes(values, block)
    if attrs["cap"] < math.inf:
        largest = unspecified(np.minimum(largest, attrs["cap"]), np.isinf(largest))
    scale, given = fitted_scale(largest, code_limits(dtype)[1], 1, floor=attrs["min_scale"])
    codes = encoded_at(values, given, tuple(size or 1 for size in block), dtype)
    return codes, scale.reshape(call.outputs[1].shape)


def _asymmetric_shapes(x: Spec, smooth: Spec | None, **_: Any) -> list[Shape]:
    _check_smooth(x, smooth)
    if not x.shape[-1]:
        raise Refused("the rows of x are empty, and so have no range")
    return [x.shape, x.shape[:-1], x.shape[:-1]]


_RANGES = tuple(Form(f.shapes, "N >= 2", f.roles, f.name) for f in _TOKENS)


@plain(
    _X,
    _SMOOTH,
    outputs=[
        _Y,
        Output("scale", "One for each token."),
        Output("offset", "For each token, the code of 0, which need not be whole."),
    ],
    signatures=typed("dst_type", "T T -> Q float32 float32", Q=("int8", "int4"), T=FLOATS),
    shapes=_asymmetric_shapes,
    arrange=arranged(_RANGES),
    forms=_RANGES,
    reduces=along_last_axis("x"),
    attrs=(DST_TYPE,),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        "v = x * smooth\n"
        "p = the least value of dst_type, q = the greatest\n"
        f"{SATURATE}\n"
        "scale = (max(v) - min(v)) / (q - p), over each row\n"
        "offset = q - max(v) / scale\n"
        "y = saturate(v / scale + offset)"
    ),
    bound=(
        f"The offset is judged given the returned scale, and the codes given both. {CODES} A row "
        "whose values are all equal, or that has a NaN or an infinity, is unspecified."
    ),
    constraints=("The last axis of x is not empty, and smooth is as long.",),
    example=Example(([[0, 1, 2, 5.1], [-1, -0.5, 0, 0.25]], None)),
)
def dynamic_quant_asymmetric(x: Any, smooth: Any, *, dst_type: str) -> Any:
    """Quantise each token so that its least and greatest values take the two outermost codes.

    This is the asymmetric form of CANN's dynamic quantisation. A value is (y - offset) * scale.
    """
    values = x if smooth is None else x * smooth
    codes, scale, offset = fitted_to_range(values, (-1,), dst_type, code_limits(dst_type))
    return codes, scale[..., 0], offset[..., 0]


def fitted_to_range(
    values: Any, axes: tuple[int, ...], dtype: str, limits: tuple[float, float]
) -> tuple[Any, Any, Any]:
    """The codes, scales and offsets, as outputs 0 to 2, that take the extremes to `limits`."""
    (low, high), top = limits, values.max(axes, keepdims=True)
    span = top - values.min(axes, keepdims=True)
    scale, given = fitted_scale(unspecified(span, span == 0), high - low, 1)
    offset = unspecified(high - top / np.where(given == 0, 1.0, given), given == 0)
    codes = encoded_at(values, given, (1,) * values.ndim, dtype, as_returned(offset, 2))
    return codes, scale, offset


@plain(
    Input("x", "The values."),
    outputs=[_Y, Output("scale", "One number."), Output("zero_point", "The code of 0.")],
    signatures=signatures("float32 -> uint8 float32 uint8"),
    shapes=lambda x: [x.shape, (), ()],
    arrange=arranged([Form("... N", roles=_ROLES)]),
    forms=(Form("... N", roles=_ROLES),),
    reduces=along_last_axis("x"),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        f"p = min(min(x), 0), q = max(max(x), 0)\n{SATURATE}\n"
        "scale = 1 if p == q, else (q - p) / 255\n"
        "zero_point = saturate(-p / scale)\n"
        "y = saturate(rint(x / scale) + zero_point)"
    ),
    bound=(
        f"The zero point is judged given the returned scale, and the codes given both. {CODES} "
        "With a NaN or an infinity in x, all results are unspecified."
    ),
    example=Example(([0, 2, -3, -2.5, 1.34, 0.5],)),
)
def dynamic_quantize_linear(x: Any) -> Any:
    """Quantise a tensor to uint8, at the scale and zero point that fit its range and hold 0.

    This is ONNX's form, which ONNX Runtime's dynamic quantisation puts before each product.
    No elements give the scale 1 and the zero point 0.
    """
    least = x.min(initial=0)
    span = x.max(initial=0) - least
    scale = np.where(span == 0, 1.0, span / 255)
    scale = unspecified(or_between(scale, 0, 1, scale < LEAST_NORMAL), ~np.isfinite(span))
    given = as_returned(scale, 1)
    zero = unspecified(encoded(-least / given, "uint8"), given == 0)
    return encoded(x / given, "uint8", as_returned(zero, 2)), scale, zero

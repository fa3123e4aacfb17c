"""CANN's kernels for convolutions, of floats and of codes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.cube import ENABLE_HF32, lowered
from opref._families.plain import plain
from opref._families.windows import check_shape
from opref._ops.convolution import _cann as cann
from opref._ops.convolution._cann import Spelling
from opref._ops.convolution._geometry import per_channel
from opref._ops.convolution.convolutions import BOUND
from opref._ops.quantisation import _packed_scales as packed
from opref._ops.quantisation._batch_products import OUTPUT_DTYPE
from opref.declare import (
    FLOATS,
    Attr,
    Call,
    Example,
    Input,
    Output,
    Refused,
    Shape,
    Signature,
    Spec,
    signatures,
)

_X, _FILTER = Input("x", "The images."), Input("filter", "The filters.")
_CODES = tuple(replace(part, domain=(-128, 127)) for part in (_X, _FILTER))
_BIAS = Input("bias", "One number for each filter.", optional=True)
_OFFSET_W = Input("offset_w", "Quantisation offsets, which are not read.", optional=True)
_OFFSET = Input("offset", "Reserved, and not read.", optional=True)
_Y = Output("y", "An image for each filter.")
_ROUND_MODE = Attr(
    "round_mode",
    "str",
    "rint",
    "It has no effect: ties go away from zero in hifloat8, and else to even.",
    ("rint", "round"),
)
_LAYER = "N groups*C {image}, groups*M C {window}"
_SUM = cann.PLACE + "v = sum of x[p] * filter[k] over every k and channel\n"
_BOUND = f"{BOUND} An 8-bit float result past its dtype's range is unspecified."
_FLOAT8 = ("hifloat8", "float8_e4m3fn")


def _optional(*found: Signature) -> tuple[Signature, ...]:
    return tuple(replace(each, optional=True) for each in found)


def _example(rank: int, *more: Any, **attrs: Any) -> Example:
    lead = (1,) * (rank + 1)
    x, filters = np.reshape([1, 2, 3, 4], (*lead, 4)), np.reshape([1, 10], (*lead, 2))
    return Example((x, filters, *more), {"strides": (*lead, 1), **attrs})


def _folds(call: Call) -> dict[str, tuple[int, ...]]:
    spelling = Spelling(call.attrs)
    return {"x": (spelling.image_axes[1],), "filter": (spelling.filter_axes[1],)}


def _shape(x: Spec, filters: Spec, attrs: Any, **for_each_filter: Spec | None) -> Shape:
    spelling = Spelling(attrs)
    shape = spelling.result_shape(x, filters, None)
    for name, spec in for_each_filter.items():
        check_shape(name, spec, shape[1:2])
    return cann.placed(shape, spelling.image_axes)


def _biased(sums: Any, bias: Any, attrs: Any) -> Any:
    bias = lowered(bias, hf32=attrs.get("enable_hf32", False))
    return sums if bias is None else sums + per_channel(bias, sums)


def _result(y: Any, dtype: str, attrs: Any) -> Any:
    return Spelling(attrs).restored(packed.within_range(y, dtype))


def _scaled(sums: Any, scale: Any, dtype: str) -> Any:
    if scale is None:
        return sums
    scale = per_channel(scale, sums)
    return packed.to_int8(sums, scale, None) if dtype == "int8" else sums * packed.factors(scale)


def _with_scales(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    x, filters = inputs[:2]
    count = filters.shape[Spelling(call.attrs).filter_axes[0]]
    usual = packed.usual_sum(x, filters, math.prod(filters.shape) // count)
    dtypes = [spec.dtype for spec in call.outputs]
    found = list(inputs)
    for i, label in enumerate(call.inputs.labels):
        if label.startswith("scale") and inputs[i] is not None:
            is_int8 = dtypes[-label.endswith("1")] == "int8"
            offsets = rng.integers(-20, 20, count) if is_int8 else None
            found[i] = packed.drawn_scales(inputs[i], usual, rng, offsets)
    return found


@plain(
    _X,
    _FILTER,
    _BIAS,
    _OFFSET_W,
    outputs=[_Y],
    signatures=(
        *signatures("T T T int8 -> T", T=FLOATS),
        *_optional(*signatures("hifloat8 hifloat8 float32 int8 -> hifloat8")),
    ),
    shapes=lambda x, filters, bias, _, **attrs: [_shape(x, filters, attrs, bias=bias)],
    sliding=cann.sliding(f"{_LAYER}, groups*M, None", 2),
    family="convolution",
    attrs=(*cann.attributes(2), cann.OFFSET_X, cann.PAD_MODE, ENABLE_HF32),
    formula=f"{_SUM}y = v + bias",
    bound=_BOUND,
    constraints=cann.CONSTRAINTS,
    refusals=cann.REFUSALS,
    example=_example(2),
    reduces=_folds,
)
def conv2dv2(x: Any, filters: Any, bias: Any, _: Any, *, call: Call, **attrs: Any) -> Any:
    """Correlate an image of two axes with a bank of filters, in CANN's spelling of conv2d."""
    y = _biased(Spelling(attrs).correlated(x, filters), bias, attrs)
    return _result(y, call.outputs[0].dtype, attrs)


def _volume_shapes(x: Spec, filters: Spec, *more: Spec | None, **attrs: Any) -> list[Shape]:
    return [_shape(x, filters, attrs, bias=more[0], scale=more[1])]


@plain(
    _X,
    _FILTER,
    _BIAS,
    Input("scale", "One factor for each filter.", optional=True),
    _OFFSET,
    _OFFSET_W,
    outputs=[_Y],
    signatures=(
        *signatures("T T T float32 float32 int8 -> T", T=FLOATS),
        *_optional(
            *signatures("bfloat16 bfloat16 float32 float32 float32 int8 -> bfloat16"),
            *signatures("hifloat8 hifloat8 float32 float32 float32 int8 -> hifloat8"),
            *signatures("int8 int8 B float32 float32 int8 -> T", B=FLOATS, T=FLOATS[1:]),
        ),
    ),
    shapes=_volume_shapes,
    sliding=cann.sliding(f"{_LAYER}, groups*M, None, None, None", 3),
    family="convolution",
    attrs=(*cann.attributes(3), cann.OFFSET_X, cann.PAD_MODE, ENABLE_HF32),
    formula=f"{_SUM}y = v * scale + bias if x is integer, else (v + bias) * scale",
    bound=_BOUND,
    constraints=cann.CONSTRAINTS,
    refusals=cann.REFUSALS,
    example=_example(3),
    reduces=_folds,
)
def conv3dv2(x: Any, filters: Any, bias: Any, scale: Any, *_: Any, call: Call, **attrs: Any) -> Any:
    """Correlate an image of three axes with a bank of filters, in CANN's spelling of conv3d.

    The scale is meant for int8 codes, whose sums are exact.
    """
    sums, dtype = Spelling(attrs).correlated(x, filters), call.outputs[0].dtype
    if x.dtype.kind == "i":
        return _result(_biased(_scaled(sums, scale, dtype), bias, attrs), dtype, attrs)
    return _result(_scaled(_biased(sums, bias, attrs), scale, dtype), dtype, attrs)


@plain(
    *_CODES,
    Input("scale", "A packed scale for each filter."),
    replace(_BIAS, domain=(-999, 999)),
    _OFFSET,
    outputs=[_Y],
    signatures=(
        *signatures("int8 int8 S int32 float32 -> float16", S=packed.PACKED),
        *_optional(
            *signatures("Q Q S float32 float32 -> T", Q=_FLOAT8, S=packed.PACKED, T=FLOATS),
            *signatures("Q Q S float32 float32 -> Q", Q=_FLOAT8, S=packed.PACKED),
        ),
    ),
    shapes=lambda x, filters, scale, bias, _, **attrs: [
        _shape(x, filters, attrs, scale=scale, bias=bias)
    ],
    sliding=cann.sliding(f"{_LAYER}, groups*M, groups*M, None", 3),
    prepare=_with_scales,
    family="convolution",
    quantises=True,
    attrs=(OUTPUT_DTYPE, *cann.attributes(3), cann.OFFSET_X, _ROUND_MODE, cann.PAD_MODE),
    ignored=("enable_hf32",),
    formula=f"{_SUM}y = (v + bias) * scale",
    bound=_BOUND,
    constraints=(*cann.CONSTRAINTS, packed.PACKED_SCALES),
    refusals=cann.REFUSALS,
    example=_example(3, [0x3F000000]),
    reduces=_folds,
)
def quant_conv3d(x: Any, filters: Any, scale: Any, *more: Any, call: Call, **attrs: Any) -> Any:
    """Convolve the codes of an image of three axes, add a bias, and scale each channel."""
    sums, dtype = (
        _biased(Spelling(attrs).correlated(x, filters), more[0], attrs),
        call.outputs[0].dtype,
    )
    return _result(_scaled(sums, scale, dtype), dtype, attrs)


def _extended_shapes(x: Spec, filters: Spec, bias: Any, *more: Any, **attrs: Any) -> list[Any]:
    _, scale0, slopes0, _, scale1, slopes1, _ = more
    if slopes0 or slopes1:
        raise Refused("relu_weight0 and relu_weight1 are reserved")
    shape = _shape(x, filters, attrs, bias=bias, scale0=scale0, scale1=scale1)
    return [shape, shape if attrs["dual_output"] else None]


def _extended_signatures(operands: str, *results: str, **variables: Any) -> tuple[Signature, ...]:
    """`results` has pairs of dtypes. A clip value has that of its output."""
    return tuple(
        each
        for y0, y1 in map(str.split, results)
        for each in signatures(
            f"{operands} int8 S float32 {y0} S float32 {y1} -> {y0} {y1}",
            S=packed.PACKED[::-1],
            **variables,
        )
    )


def _for_output(n: int) -> tuple[Input, ...]:
    return (
        Input(f"scale{n}", f"A packed scale for each channel of y{n}.", optional=True),
        Input(f"relu_weight{n}", "Reserved.", optional=True),
        Input(f"clip_value{n}", "Reserved, and not read.", optional=True),
    )


@plain(
    *_CODES,
    replace(_BIAS, domain=(-999, 999)),
    _OFFSET_W,
    *_for_output(0),
    *_for_output(1),
    outputs=[Output("y0", _Y.doc), Output("y1", "Another, with dual_output.", optional=True)],
    signatures=(
        *_extended_signatures("int8 int8 int32", "float16 float16", "int8 int8"),
        *_optional(
            *_extended_signatures("int8 int8 int32", "float16 int8", "int8 float16"),
            *_extended_signatures("Q Q float32", "T T", Q=_FLOAT8, T=FLOATS),
            *_extended_signatures("Q Q float32", "Q Q", Q=_FLOAT8),
            *_extended_signatures("T T T", "T T", T=FLOATS),
        ),
    ),
    shapes=_extended_shapes,
    sliding=cann.sliding(
        f"{_LAYER}, groups*M, None, groups*M, None, None, groups*M, None, None", 2
    ),
    prepare=_with_scales,
    family="convolution",
    quantises=True,
    attrs=(
        *cann.attributes(2),
        cann.OFFSET_X,
        _ROUND_MODE,
        cann.PAD_MODE,
        ENABLE_HF32,
        *(
            Attr(f"enable_relu{n}", "bool", False, f"Negative results in y{n} are 0.")
            for n in (0, 1)
        ),
        Attr("dual_output", "bool", False, "The call has y1."),
    ),
    ignored=("dtype0", "dtype1"),
    formula=(
        f"{_SUM}y0 = (v + bias) * scale0, or max((v + bias) * scale0, 0) if enable_relu0\n"
        "y1 = (v + bias) * scale1, or max((v + bias) * scale1, 0) if enable_relu1"
    ),
    bound=_BOUND,
    constraints=(*cann.CONSTRAINTS, packed.PACKED_SCALES),
    refusals=cann.REFUSALS,
    example=_example(2, None, None, [0x3F000000]),
    reduces=_folds,
)
def extend_conv2d(x: Any, filters: Any, bias: Any, *more: Any, call: Call, **attrs: Any) -> Any:
    """Convolve an image of two axes, and scale and rectify the sums for one output or for two.

    An absent scale is 1. An int8 result is rectified before it gets its scale's offset.
    """
    sums, results = _biased(Spelling(attrs).correlated(x, filters), bias, attrs), [None, None]
    for n, spec in enumerate(call.outputs):
        scale, kept = more[1 + 3 * n], sums
        if attrs[f"enable_relu{n}"]:
            signs = 1.0 if scale is None else per_channel(np.sign(packed.factors(scale)), sums)
            kept = np.where(np.less(signs, 0), np.minimum(sums, 0), np.maximum(sums, 0))
        results[n] = _result(_scaled(kept, scale, spec.dtype), spec.dtype, attrs)
    return tuple(results)

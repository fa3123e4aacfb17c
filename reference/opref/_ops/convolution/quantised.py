"""Convolutions of 8-bit codes, with an integer result or one that is quantised again."""

import math
from functools import partial
from typing import Any

import numpy as np

from opref._families.linear_maps import values_of
from opref._families.plain import plain
from opref._ops.convolution import _geometry as geometry
from opref._ops.quantisation._codes import encoded
from opref._ops.quantisation._saturating_pairs import pair_errors, saturating_pairs
from opref.declare import (
    Array,
    Call,
    Example,
    Input,
    Output,
    Refused,
    Shape,
    Spec,
    operator,
    signatures,
)
from opref.dimensions import Sliding
from opref.spec import Attrs

_CODES = ("int8", "uint8")
_RANKS = (2, 1, 3)
_LARGEST = 1025
_EVERY_CODE = (-128, 255)
_SCALES = (0.01, 0.05)
_X = Input("x", "The codes of the images, which have one to three axes.", domain=_EVERY_CODE)
_WEIGHT = Input("weight", "The codes of the filters.", domain=_EVERY_CODE)
_SUM = (
    "p = i * stride + k * dilation - padding\n"
    "{}[i] = sum of (x[p] - x_zero_point) * (weight[k] - weight_zero_point)"
)
_CONSTRAINTS = (
    *geometry.CONSTRAINTS,
    "A scale or a zero point has one element. Those of the weight may have one for each filter.",
)
_EXAMPLE = [[[[1, 2, 3, 4]]]], [[[[1, 10]]]]


def _zero_point(name: str, *, optional: bool = False) -> Input:
    doc, is_one = f"The code of 0 in {name}.", name != "weight"
    return Input(f"{name}_zero_point", doc, optional=optional, scalar=is_one, domain=(-20, 140))


def _check_sizes(filters: int, **given: Spec | None) -> None:
    for name, spec in given.items():
        allowed = {(), (1,), (filters,) if name.startswith("weight") else ()}
        if spec is not None and spec.shape not in allowed:
            shapes = " or ".join(map(str, sorted(allowed)))
            raise Refused(f"{name} is {spec.shape}, but must be {shapes}")


def _sums(x: Array, weight: Array, x_zero: Any, weight_zero: Any, attrs: Attrs) -> Array:
    """In float64, which holds them exactly and has a fast matrix product."""
    x, weight = x.astype(np.float64), weight.astype(np.float64)
    if x_zero is not None:
        x = x - x_zero.reshape(())
    if weight_zero is not None:
        weight = weight - weight_zero.reshape(-1, *[1] * (x.ndim - 1))
    return geometry.columns_of(x.shape, weight.shape, attrs).forward(x, weight).astype(np.int64)


def _pair_errors(x: Array, weight: Array, x_zero: Any, call: Call, *, channels_last: bool) -> Any:
    """What saturating pairs add to `_sums`. The padding takes part, as the zero point."""
    zero = 0 if x_zero is None else int(x_zero.item())
    columns = geometry.columns_of(x.shape, weight.shape, call.attrs)
    filters, windows = columns.factors(x.astype(np.int16) - zero, weight)
    windows = windows.mT + zero
    if channels_last:
        terms = weight.shape[1], math.prod(weight.shape[2:])
        filters, windows = (
            each.reshape(*each.shape[:-1], *terms).mT.reshape(each.shape)
            for each in (filters, windows)
        )
    errors = pair_errors(windows, filters.mT, call, ("x", "weight"))
    return 0 if errors is None else errors.mT.reshape(call.outputs[0].shape)


def _paired_sums(x: Array, weight: Array, *zeros: Any, call: Call, **attrs: Any) -> Array:
    errors = _pair_errors(x, weight, zeros[0], call, channels_last=False)
    return np.asarray(_sums(x, weight, zeros[0], zeros[1], attrs) + errors).astype(np.int32)


def _integer_shapes(x: Spec, weight: Spec, *zeros: Spec | None, **attrs: Any) -> list[Shape]:
    shape = geometry.result_shape(x, weight, None, _RANKS, attrs)
    _check_sizes(shape[1], x_zero_point=zeros[0], weight_zero_point=zeros[1])
    return [shape]


def _sliding(shapes: str) -> Sliding:
    return Sliding(shapes, _RANKS, geometry.fit, geometry.USUAL, geometry.OTHERS, _LARGEST)


@operator(
    _X,
    _WEIGHT,
    _zero_point("x", optional=True),
    _zero_point("weight", optional=True),
    outputs=[Output("y", "The sums.")],
    signatures=signatures("X W X W -> int32", X=_CODES[::-1], W=_CODES),
    shapes=_integer_shapes,
    sliding=_sliding("N groups*C {image}, groups*M C {window}, (), ()"),
    family="convolution",
    attrs=geometry.attributes(2),
    formula=_SUM.format("y"),
    variants=(saturating_pairs(_paired_sums, "The terms are in the order of the weight."),),
    constraints=_CONSTRAINTS,
    refusals=geometry.REFUSALS,
    example=Example((*_EXAMPLE, 1, 0)),
    reduces=lambda _: {"x": (1,), "weight": (1,)},
)
def conv_integer(x: Array, weight: Array, x_zero: Any, weight_zero: Any, **attrs: Any) -> Array:
    """Convolve 8-bit codes, and give the exact sums.

    The padding stands for 0, so its code is the zero point. No pair of products may saturate at 16
    bits on the way. A sum that does not fit int32 wraps.
    """
    return _sums(x, weight, x_zero, weight_zero, attrs).astype(np.int32)


def _requantised_shapes(*inputs: Any, **attrs: Any) -> list[Shape]:
    x, x_scale, x_zero, weight, weight_scale, weight_zero, y_scale, y_zero, bias = inputs
    shape = geometry.result_shape(x, weight, bias, _RANKS, attrs)
    _check_sizes(shape[1], x_scale=x_scale, weight_scale=weight_scale, y_scale=y_scale)
    _check_sizes(shape[1], x_zero_point=x_zero, weight_zero_point=weight_zero, y_zero_point=y_zero)
    return [shape]


def _calibrated(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    """Gives y a scale at which most results do not saturate. A power of two keeps ties."""
    x, x_scale, x_zero, weight, weight_scale, weight_zero, y_scale, *rest = inputs
    sums = np.abs(_sums(x, weight, x_zero, weight_zero, call.attrs))
    with np.errstate(all="ignore"):
        ratio = float(x_scale.max()) * np.median(weight_scale) / float(y_scale.max())
        steps = abs(float(ratio)) * sums.max(initial=1) / 128
    if 1 < steps < 2**30:
        y_scale = y_scale * 2.0 ** math.floor(math.log2(steps))
    return [x, x_scale, x_zero, weight, weight_scale, weight_zero, y_scale, *rest]


def _requantised(*inputs: Any, call: Call, paired: bool = False, **attrs: Any) -> Any:
    x, x_scale, x_zero, weight, weight_scale, weight_zero, y_scale, y_zero, bias = inputs
    codes = values_of(x), values_of(weight), values_of(x_zero)
    total = _sums(*codes, values_of(weight_zero), attrs)
    if paired:
        total = total + _pair_errors(*codes, call, channels_last=True)
    per_filter = -1, *[1] * (x.ndim - 2)
    if bias is not None:
        total = total + values_of(bias).reshape(per_filter)
    factor = x_scale.reshape(()) * weight_scale.reshape(per_filter) / y_scale.reshape(())
    return encoded(factor * total.astype(np.int32), call.outputs[0].dtype, y_zero.reshape(()))


@plain(
    _X,
    Input("x_scale", "The value of one step of x.", scalar=True, domain=_SCALES),
    _zero_point("x"),
    _WEIGHT,
    Input("weight_scale", "The value of one step of the weight.", domain=_SCALES),
    _zero_point("weight"),
    Input("y_scale", "The value of one step of y.", scalar=True, domain=_SCALES),
    _zero_point("y"),
    Input("bias", "One number for each filter, in steps of the sums.", True, domain=(-9999, 9999)),
    outputs=[Output("y", "The codes of the result.")],
    signatures=[
        each
        for codes, weights in (("uint8", "int8"), ("int8", "int8"), ("uint8", "uint8"))
        for each in signatures(
            "X float32 X W float32 W float32 X int32 -> X", X=[codes], W=[weights]
        )
    ],
    shapes=_requantised_shapes,
    sliding=_sliding(
        "N groups*C {image}, (), (), groups*M C {window}, groups*M, (), (), (), groups*M"
    ),
    family="convolution",
    attrs=geometry.attributes(2),
    formula=(
        _SUM.format("total") + "\ntotal = total + bias\n"
        "value = total * (x_scale * weight_scale / y_scale)\n"
        "y = y_zero_point + the nearest integer to value, with ties to even"
    ),
    bound=(
        "Only a value that rounding can carry across a half may get either code. A kernel "
        "that rounds twice in fixed point is not covered."
    ),
    constraints=_CONSTRAINTS,
    refusals=geometry.REFUSALS,
    example=Example((_EXAMPLE[0], 0.5, 1, _EXAMPLE[1], 0.25, 0, 0.5, 3)),
    reduces=lambda _: {"x": (1,), "weight": (1,)},
    variants=(
        saturating_pairs(partial(_requantised, paired=True), "The channels are the last axis."),
    ),
    prepare=_calibrated,
    quantises=True,
    unprobed={"accumulate": "its sums are of integers, and so exact in every other group"},
)
def qlinear_conv(*inputs: Any, call: Call, **attrs: Any) -> Any:
    """Convolve 8-bit codes, and quantise the result to a scale and a zero point of its own.

    The sums are those of conv_integer. The result saturates.
    """
    return _requantised(*inputs, call=call, **attrs)

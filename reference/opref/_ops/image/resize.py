"""Resizing, in each convention of ONNX and PyTorch."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.blending import SINGLE, Blend, Weights, coordinate_roundoff, cubic, linear
from opref._families.windows import at_least
from opref._ops.image._coordinates import CONVENTIONS, CROP, ResizedAxis, resized_axes
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Estimate,
    Example,
    Input,
    Output,
    Refusal,
    Shape,
    Signature,
    Spec,
    operator,
    signatures,
)
from opref.dimensions import Layer, Sliding
from opref.spec import Attrs

_CONVENTION = "coordinate_transformation_mode"
_PICKS: Mapping[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda c: np.ceil(c - 0.5),
    "round_prefer_ceil": lambda c: np.floor(c + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_SCALES = ((2.0, 2.0), (0.5, 0.5), (3.0, 3.0), (0.75, 1.25), (0.7, 0.125))
_SMOOTHED = {"antialias": True, "exclude_outside": True}
# What libraries ask for: PyTorch's modes, and then TensorFlow's older ones.
_IN_USE: tuple[Attrs, ...] = (
    {_CONVENTION: "asymmetric", "nearest_mode": "floor"},
    {"mode": "cubic", _CONVENTION: "align_corners"},
    {"nearest_mode": "round_prefer_ceil"},
    {"mode": "linear"},
    {"mode": "linear", _CONVENTION: "align_corners"},
    {"mode": "cubic"},
    {"mode": "linear", **_SMOOTHED},
    {"mode": "cubic", "cubic_coeff_a": -0.5, **_SMOOTHED},
    {_CONVENTION: "align_corners", "nearest_mode": "round_prefer_ceil"},
    {"mode": "linear", _CONVENTION: "asymmetric"},
    {"mode": "linear", _CONVENTION: CROP, "roi": (-0.25, 0.8), "extrapolation_value": 7.0},
)


def _shapes(x: Spec, **attrs: Any) -> list[Shape]:
    counts = {each.axis: each.count for each in resized_axes(x.shape, attrs)}
    return [tuple(counts.get(axis, length) for axis, length in enumerate(x.shape))]


def _fit(layer: Layer) -> Layer:
    """Without scales, the result has twice the window's lengths, less one."""
    rank, attrs = len(layer.image), layer.attrs
    if "scales" not in attrs:
        return replace(layer, attrs={"sizes": tuple(2 * n - 1 for n in layer.window), **attrs})
    scales = ((1.0,) + attrs["scales"])[-rank:]
    image = tuple(max(n, math.ceil(1 / s)) for n, s in zip(layer.image, scales, strict=True))
    return replace(layer, image=image, attrs={**attrs, "scales": scales})


_SLIDING = Sliding(
    "N C {image}", (2, 1, 3), _fit, {"scales": (2.0, 1.5), "mode": "linear"}, _IN_USE, 4099
)


def _nearest(x: Array, axes: Sequence[ResizedAxis], attrs: Attrs) -> Estimate:
    choices = []
    for each in axes:
        # Libraries count in float32 here, whatever the pixels are.
        centres, doubt = each.coordinates(attrs[_CONVENTION], SINGLE)
        ends = (_PICKS[attrs["nearest_mode"]](centres + way * doubt) for way in (0, -1, 1))
        own, *others = (np.clip(at, 0, each.length - 1).astype(np.int64) for at in ends)
        choices.append([own, *(at for at in others if (at != own).any())])
    found = []
    for picks in itertools.product(*choices):
        found.append(x)
        for each, at in zip(axes, picks, strict=True):
            found[-1] = found[-1].take(at, each.axis)
    return Estimate(found[0], alternatives=tuple(found[1:]))


def _blended(x: Array, axes: Sequence[ResizedAxis], attrs: Attrs) -> Estimate:
    shape = linear if attrs["mode"] == "linear" else cubic(attrs["cubic_coeff_a"])
    blend, taps = Blend.of(x), []
    for each in sorted(axes, key=lambda each: each.scale):  # so that it grows last
        centres, doubt = each.coordinates(attrs[_CONVENTION], coordinate_roundoff())
        if attrs[_CONVENTION] == CROP:  # further out, the filler takes the result's place
            centres, doubt = np.clip(centres, -1, each.length), np.minimum(doubt, 1)
        stretch = max(1 / each.scale, 1) if attrs["antialias"] else 1
        if shape is linear and stretch == 1:  # the same values, from the taps that kernels read
            centres = np.clip(centres, 0, each.length - 1)
        weights = Weights.around(centres, doubt, shape, _wide(stretch))
        if attrs["exclude_outside"]:
            weights = weights.inside(each.length)
        if attrs["exclude_outside"] or attrs["antialias"]:
            weights = weights.normalised()
        blend = blend.along(each.axis, weights)
        taps.append(len(weights.at) - (stretch == 1))
    return blend.estimate(
        4 * len(taps) + (2 * sum(taps) if attrs["antialias"] else math.prod(taps))
    )


def _wide(ratio: Any) -> Any:
    return np.longdouble(ratio.numerator) / ratio.denominator


def _cropped(inner: Estimate, axes: Sequence[ResizedAxis], filler: float) -> Estimate:
    """A result on the image's very edge may be inside it or outside."""
    outside = doubtful = np.zeros((), bool)
    for each in axes:
        centres, doubt = each.coordinates(CROP, SINGLE)
        shape = -1, *[1] * (inner.value.ndim - each.axis - 1)
        past = np.maximum(-centres, centres - (each.length - 1))
        outside = outside | (past > doubt).reshape(shape)
        doubtful = doubtful | (past > -doubt).reshape(shape)
    fill = np.asarray(filler).astype(inner.value.dtype)
    others = [np.where(outside, fill, other) for other in inner.alternatives]
    value = np.where(outside, fill, inner.value)
    return replace(
        inner,
        value=value,
        error=None if inner.error is None else np.where(outside, 0, inner.error),
        unspecified=inner.unspecified & ~outside,
        alternatives=(*others, np.where(doubtful, fill, value)),
    )


@operator(
    Input("x", "The images, or any tensor."),
    outputs=[Output("y", "The resized tensor.")],
    signatures=[
        *signatures("T -> T", T=FLOATS),
        *(Signature((t,), (t,), {"mode": "nearest"}) for t in ("uint8", "int8", "int32")),
    ],
    shapes=_shapes,
    sliding=_SLIDING,
    forms=(next(_SLIDING.forms()),),
    family="image",
    attrs=(
        Attr("sizes", "ints", (), "The new lengths. Give these or scales."),
        Attr(
            "scales",
            "floats",
            (),
            "Factors for the lengths, whose products are floored.",
            samples=_SCALES,
        ),
        Attr("mode", "str", "nearest", "The filter.", choices=("nearest", "linear", "cubic")),
        Attr(_CONVENTION, "str", "half_pixel", "Where each result lies.", choices=CONVENTIONS),
        Attr(
            "nearest_mode",
            "str",
            "round_prefer_floor",
            "Which pixel is nearest.",
            choices=(*_PICKS,),
        ),
        Attr("cubic_coeff_a", "float", -0.75, "The cubic filter's slope at 1.", samples=(-0.5,)),
        Attr("antialias", "bool", False, "Widens the filter by as much as the image shrinks."),
        Attr(
            "exclude_outside",
            "bool",
            False,
            "Drops the taps past an edge, and scales up the others. Otherwise they read the edge.",
        ),
        Attr("axes", "ints", (), "Those that are resized. By default, the last ones."),
        Attr(
            "keep_aspect_ratio_policy",
            "str",
            "stretch",
            "The other two give all axes the least or the greatest of the scales in sizes.",
            choices=("stretch", "not_larger", "not_smaller"),
        ),
        Attr("roi", "floats", (), "What a crop keeps, as shares: all starts, then all ends."),
        Attr("extrapolation_value", "float", 0.0, "What a crop has outside of the image."),
    ),
    formula=(
        "n = the size of an axis of x, m = its size in y\n"
        "scale = one of scales, else m / n\n"
        "half_pixel = (i + 0.5) / scale - 0.5\n"
        "asymmetric = i / scale\n"
        "align_corners = i * (n - 1) / (m - 1)\n"
        "pytorch_half_pixel = half_pixel if m > 1, else 0\n"
        "half_pixel_symmetric = half_pixel + (n - m / scale) / 2\n"
        "tf_crop_and_resize = (roi[0] + (roi[1] - roi[0]) * i / (m - 1)) * (n - 1)\n"
        "y[i] = x at one of those, by mode"
    ),
    bound=(
        "A coordinate may be off by 4u times the size of its terms, and is exact if the scale is a "
        "power of two. The nearest pixel of any such coordinate passes. A blend may move as far as "
        "that moves it, and has the roundings of its sum and of each weight besides."
    ),
    constraints=("No axis that is resized may be empty, before or after.",),
    refusals=(
        at_least("sizes", 1),
        Refusal(
            "a scale that is not positive and finite",
            lambda attrs: not all(0 < scale < math.inf for scale in attrs["scales"]),
            {"scales": (0.0,)},
        ),
        Refusal(
            "a roi that is not finite",
            lambda attrs: not all(map(math.isfinite, attrs["roi"])),
            {"roi": (0.0, math.inf)},
        ),
    ),
    example=Example(([[[0, 4, 12]]],), {"sizes": (6,), "mode": "linear"}),
)
def resize(x: Array, **attrs: Any) -> Estimate:
    """Resize some axes, by the nearest pixel or by a linear or cubic blend.

    The attributes are ONNX's. PyTorch's 'nearest' is 'asymmetric' with 'floor', and its
    'nearest-exact' is 'half_pixel' with 'round_prefer_ceil'. Its blends are 'half_pixel' or
    'align_corners'. Its antialiasing, like Pillow's, has exclude_outside and a cubic_coeff_a
    of -0.5. Its 'area' is adaptive_avg_pool2d.

    A blend of a NaN is NaN. Any other result is unspecified if a pixel within the filter's reach
    is not finite, since kernels differ in whether they multiply it by a weight of 0.
    """
    axes = resized_axes(x.shape, attrs)
    found = (_nearest if attrs["mode"] == "nearest" else _blended)(x, axes, attrs)
    if attrs[_CONVENTION] == CROP:
        return _cropped(found, axes, attrs["extrapolation_value"])
    return found

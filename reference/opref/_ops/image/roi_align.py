"""Pooling the regions of interest of a detector, between the pixels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opref._families.blending import Blend, Weights, coordinate_roundoff, linear
from opref._families.windows import IMAGES, at_least, check_shape, image_of, per_axis
from opref.bounds._precision import precision
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Input,
    Output,
    Refusal,
    Refused,
    Shape,
    Spec,
    Variant,
    operator,
    signatures,
)
from opref.dimensions import Layer, Sliding
from opref.spec import Attrs

_MOST_IMAGES = 4  # a region may reach so many times the image's length, and a little more
_LEEWAY = 64  # pixels


@dataclass(frozen=True)
class _Samples:
    """Their coordinates on one axis of a region, by bin, and the bins too close to call."""

    centres: Array
    doubt: Array
    length: int
    unsure: Array

    @property
    def kept(self) -> Array:
        return np.asarray((self.centres >= -1) & (self.centres <= self.length)).ravel()

    @property
    def clamped(self) -> Array:
        return np.asarray(np.clip(self.centres.ravel(), 0, self.length - 1))

    @property
    def weights(self) -> Weights:
        return Weights.around(self.clamped, self.doubt, linear).only(self.kept)


def _samples(start: Any, end: Any, bins: int, length: int, attrs: Attrs) -> _Samples:
    start, end = start * attrs["spatial_scale"], end * attrs["spatial_scale"]
    is_exact = start % 2**-6 == 0 and end % 2**-6 == 0 and bins.bit_count() == 1
    doubt = np.asarray(8 * coordinate_roundoff() * (abs(start) + abs(end) + 1))
    step = (end - start if attrs["aligned"] else max(end - start, 1)) / bins
    count = attrs["sampling_ratio"] or math.ceil(step)
    shares = np.arange(bins)[:, None] + (np.arange(count, dtype=np.longdouble) + 0.5) / max(
        count, 1
    )
    centres = start - attrs["aligned"] / 2 + shares * step
    unsure = (np.minimum(np.abs(centres + 1), np.abs(centres - length)) <= doubt).any(1)
    is_least = not attrs["aligned"] and end - start < 1 - doubt
    if not (attrs["sampling_ratio"] or is_exact or is_least):
        unsure |= start != end and abs(step - round(step)) <= doubt
    return _Samples(centres, doubt, length, unsure)


def _both_axes(roi: Array, shape: Shape, attrs: Attrs) -> list[_Samples]:
    """Down, and then across."""
    bins = per_axis("output_size", attrs["output_size"], 2)
    return [_samples(roi[1 - i], roi[3 - i], bins[i], shape[2 + i], attrs) for i in (0, 1)]


def _pooled(image: Array, rows: _Samples, columns: _Samples, mode: str) -> Estimate:
    count = rows.centres.shape[1] * columns.centres.shape[1]
    each = Blend.of(image).along(1, rows.weights).along(2, columns.weights).estimate(12 + count)
    unsure = each.unspecified | (np.isnan(each.value) & (mode == "max"))
    # For a sample that is dropped, a kernel may read some pixel and give it a weight of 0.
    has_nonfinite = ~np.isfinite(image).all((1, 2), keepdims=True)
    unsure = unsure | (has_nonfinite & ~(rows.kept[:, None] & columns.kept))
    shape, bins = (len(image), *rows.centres.shape, *columns.centres.shape), (2, 4)
    value, error = (np.asarray(x).reshape(shape) for x in (each.value, each.error))
    unsure = np.asarray(unsure.reshape(shape).any(bins))
    if mode == "max":
        return Estimate(value.max(bins), error.max(bins), unspecified=unsure)
    unsure = unsure | (np.abs(value).sum(bins) > precision().largest / 2)
    return Estimate(value.mean(bins), error.mean(bins), unspecified=unsure)


def _pooled_by_corner(image: Array, rows: _Samples, columns: _Samples, mode: str) -> Estimate:
    """Of the four weighted corners of each sample, in place of their sum."""
    bound = _pooled(image, rows, columns, mode)
    if mode != "max":
        return bound
    near, weights = image, []
    for axis, each in ((2, columns), (1, rows)):
        centres = each.clamped
        low = np.floor(centres).astype(np.int64)
        near = np.take(near, [low, low + 1], axis, mode="clip")
        weights.append(np.stack([1 - (centres - low), centres - low]) * each.kept)
    shape, rest = (len(image), 2, *rows.centres.shape, 2, *columns.centres.shape), (1, 3, 4, 6)
    terms = (near * np.multiply.outer(*weights[::-1]).astype(near.dtype)).reshape(shape)
    moves = float(rows.doubt + columns.doubt) / precision().u
    error = bound.error + moves * np.abs(near).reshape(shape).max(rest)
    unsure = bound.unspecified | ~np.isfinite(error)
    return Estimate(terms.max(rest), error, unspecified=unsure)


def _each_region(pool: Callable[..., Estimate], *inputs: Array, **attrs: Any) -> Estimate:
    x, rois, batch_indices = inputs
    bins = per_axis("output_size", attrs["output_size"], 2)
    shape = len(rois), x.shape[1], *bins
    value, error, unsure = np.zeros(shape, x.dtype), np.zeros(shape, x.dtype), np.ones(shape, bool)
    furthest = (_MOST_IMAGES * max(x.shape[2:]) + _LEEWAY) / attrs["spatial_scale"]
    for i, (roi, image) in enumerate(zip(rois, batch_indices, strict=True)):
        is_swapped = attrs["aligned"] and (roi[:2] > roi[2:]).any()
        if is_swapped or not (0 <= image < len(x) and (np.abs(roi) <= furthest).all()):
            continue
        rows, columns = _both_axes(roi, x.shape, attrs)
        unsure[i] = rows.unsure[:, None] | columns.unsure
        if rows.centres.size and columns.centres.size:
            found = pool(x[image], rows, columns, attrs["mode"])
            value[i], error[i] = found.value, found.error
            unsure[i] |= found.unspecified
    return Estimate(value, error, 16, False, unsure)


def _shapes(x: Spec, rois: Spec, batch_indices: Spec, **attrs: Any) -> list[Shape]:
    image_of("x", x, (2,))
    if rois.shape[1:] != (4,) or (rois.size and not x.size):
        raise Refused(f"rois is {rois.shape}, but must be (R, 4), and empty if x is")
    check_shape("batch_indices", batch_indices, rois.shape[:1])
    return [(rois.shape[0], x.shape[1], *per_axis("output_size", attrs["output_size"], 2))]


@np.errstate(all="ignore")
def _on_the_image(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    """The numbers that were drawn for a region are taken as shares of the image.

    A region that would leave a bin unspecified gives way to half of the first pixel.
    """
    x, rois, indices = inputs
    shares = np.clip(np.nan_to_num(rois.astype(np.float64)), -0.5, 1.5).reshape(-1, 2, 2)
    scale = call.attrs["spatial_scale"]
    rois = (np.sort(shares, 1) * x.shape[:1:-1] / scale).reshape(-1, 4).astype(rois.dtype)
    for roi in rois:
        is_finite = np.isfinite(roi).all()
        axes = _both_axes(roi.astype(np.float64), x.shape, call.attrs) if is_finite else []
        if not axes or any(each.unsure.any() for each in axes):
            roi[:] = 0, 0, 0.5 / scale, 0.5 / scale
    return [x, rois, rng.integers(max(len(x), 1), size=indices.shape)]


def _fit(layer: Layer) -> Layer:
    """The filters count the regions, and the window their bins."""
    regions = layer.filters if layer.batch else 0
    return replace(layer, filters=regions, attrs={"output_size": layer.window, **layer.attrs})


def _largest_term(*inputs: Array, **attrs: Any) -> Estimate:
    return _each_region(_pooled_by_corner, *inputs, **attrs)


@operator(
    Input("x", "The images: the batch, the channels, and then their two axes."),
    Input("rois", "For each region its left, top, right and bottom.", domain=(-0.2, 1.2)),
    Input("batch_indices", "The image that each region is in."),
    outputs=[Output("y", "For each region and channel, its bins.")],
    signatures=signatures("T T int64 -> T", T=FLOATS),
    shapes=_shapes,
    sliding=Sliding(
        "N C {image}, M 4, M",
        (2,),
        _fit,
        {"output_size": (2, 3)},
        [{"aligned": True, "sampling_ratio": 2, "spatial_scale": 0.25}],
        129,
    ),
    family="image",
    attrs=(
        Attr("output_size", "ints", None, "How many bins each axis has.", samples=((7,),)),
        Attr("spatial_scale", "float", 1.0, "Pixels for each unit of rois.", samples=(0.0625,)),
        Attr(
            "sampling_ratio",
            "int",
            0,
            "Samples for each bin and axis. With 0, it is the bin's length, rounded up.",
            samples=(2, 1),
        ),
        Attr(
            "aligned",
            "bool",
            False,
            "Moves regions back by half a pixel. Otherwise each is at least a pixel long.",
        ),
        Attr("mode", "str", "avg", "What is taken of a bin's samples.", choices=("avg", "max")),
    ),
    formula=(
        "start = the first of rois * spatial_scale - aligned / 2\n"
        "step = the width of rois * spatial_scale / output_size\n"
        "p = start + (i + (k + 0.5) / sampling_ratio) * step\n"
        "y[i] = mean or max of x[p] over every k"
    ),
    bound="That of grid_sample for each sample, and one more rounding for each in a bin.",
    constraints=("rois has a row of 4 for each of batch_indices.", IMAGES),
    refusals=(
        at_least("output_size", 1),
        Refusal("sampling_ratio < 0", lambda a: a["sampling_ratio"] < 0, {"sampling_ratio": -1}),
        Refusal(
            "a spatial_scale that is not positive and finite",
            lambda attrs: not 0 < attrs["spatial_scale"] < math.inf,
            {"spatial_scale": 0.0},
        ),
    ),
    variants=(
        Variant(
            "largest_term",
            "A maximum is taken of the four weighted pixels of each sample, as ONNX has it.",
            _largest_term,
        ),
    ),
    example=Example(([[[[0, 4, 8], [12, 16, 20]]]], [[0, 0, 2, 1]], [0]), {"output_size": (1, 2)}),
    prepare=_on_the_image,
)
def roi_align(x: Array, rois: Array, batch_indices: Array, **attrs: Any) -> Estimate:
    """Pool each bin of each region from samples that are read by linear interpolation.

    A sample up to a pixel outside of the image reads its edge, and one further out is 0. A bin is
    unspecified if rounding may decide that, or the number of its samples. So is a region of no
    image, an aligned one whose corners are swapped, and one that is far larger than the image.
    Pixels that are not finite count as in grid_sample, and anywhere for a sample that is 0.
    """
    return _each_region(_pooled, x, rois, batch_indices, **attrs)

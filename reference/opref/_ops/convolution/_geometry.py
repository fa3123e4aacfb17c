"""What all convolutions share: their attributes, their shapes, and their bounded products."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families import windows
from opref._families.columns import Columns
from opref._families.cube import lowered
from opref._families.linear_maps import sums_of_products, values_of
from opref._families.marks import unspecified
from opref._families.windows import axes_of, check_shape, counts, image_of, per_axis
from opref.declare import Array, Attr, Refusal, Refused, Shape, Spec
from opref.dimensions import Layer
from opref.spec import Attrs

GROUPS = Attr("groups", "int", 1, "How many parts the channels fall into.", samples=(2, 3, 16))
STEPS = (
    *windows.STEPS,
    Refusal("an empty stride", lambda attrs: not attrs["stride"], {"stride": ()}),
)
REFUSALS = (*STEPS, Refusal("groups < 1", lambda attrs: attrs["groups"] < 1, {"groups": 0}))
CONSTRAINTS = (
    "x is (N, groups * C, ...), weight is (groups * M, C, ...), and bias is (groups * M).",
    windows.LISTS,
    "The padded image must hold a window.",
    windows.IMAGES,
)
USUAL: Attrs = {"padding": (1,)}
OTHERS: tuple[Attrs, ...] = ({"stride": (2,), "dilation": (2,)}, {"groups": 1, "padding": (1,)})


def attributes(rank: int) -> tuple[Attr, ...]:
    return windows.stride(rank), windows.padding(rank), windows.dilation(rank), GROUPS


def fit(layer: Layer) -> Layer:
    return windows.holding(layer, axes_of(layer.window, layer.attrs))


def fit_transposed(layer: Layer) -> Layer:
    axes = axes_of(layer.window, layer.attrs)
    image = tuple(max(n, axis.count(0) + 1) for n, axis in zip(layer.image, axes, strict=True))
    return replace(layer, image=image, result=_spread(image, layer.window, layer.attrs))


def result_shape(x: Spec, weight: Spec, bias: Spec | None, ranks: Shape, attrs: Attrs) -> Shape:
    image, groups = _image(x, weight, ranks, attrs), attrs["groups"]
    if x.shape[1] != groups * weight.shape[1]:
        need = f"{groups} groups of {weight.shape[1]} channels"
        raise Refused(f"x is {x.shape}, but weight is {weight.shape}, which needs {need}")
    check_shape("bias", bias, weight.shape[:1])
    return x.shape[0], weight.shape[0], *counts(image, axes_of(weight.shape[2:], attrs))


def transposed_shape(x: Spec, weight: Spec, bias: Spec | None, ranks: Shape, attrs: Attrs) -> Shape:
    image, channels = _image(x, weight, ranks, attrs), attrs["groups"] * weight.shape[1]
    if x.shape[1] != weight.shape[0]:
        need = f"{weight.shape[0]} channels"
        raise Refused(f"x is {x.shape}, but weight is {weight.shape}, which needs {need}")
    check_shape("bias", bias, (channels,))
    return x.shape[0], channels, *_spread(image, weight.shape[2:], attrs)


def _image(x: Spec, weight: Spec, ranks: Shape, attrs: Attrs) -> Shape:
    image = image_of("x", x, ranks)
    if len(weight.shape) != len(x.shape) or 0 in weight.shape:
        raise Refused(f"weight is {weight.shape}, but must have rank {len(x.shape)} and elements")
    if weight.shape[0] % attrs["groups"]:
        raise Refused(f"weight is {weight.shape}, which {attrs['groups']} groups do not divide")
    return image


def _spread(image: Shape, window: Shape, attrs: Attrs) -> Shape:
    """The lengths of a transposed convolution's result."""
    axes = axes_of(window, attrs)
    extra = per_axis("output_padding", attrs.get("output_padding", (0,)), len(window))
    if any(n >= max(axis.stride, axis.dilation) for n, axis in zip(extra, axes, strict=True)):
        raise Refused(f"output_padding is {extra}, but must be less than stride or dilation")
    found = tuple(axis.covered(n) + more for axis, n, more in zip(axes, image, extra, strict=True))
    if min(found) < 1:
        raise Refused(f"the padding leaves nothing of the result, whose lengths would be {found}")
    return found


def columns_of(image: Shape, weight: Shape, attrs: Attrs, *, transposed: bool = False) -> Columns:
    """From the shapes of x and of the weight."""
    axes = axes_of(weight[2:], attrs)
    if transposed:
        return Columns(axes, _spread(image[2:], weight[2:], attrs), image[2:], attrs["groups"])
    return Columns(axes, image[2:], counts(image[2:], axes), attrs["groups"])


def per_channel(entries: Any, y: Any) -> Any:
    """One entry for each channel, in the shape in which it broadcasts to `y`."""
    return entries.reshape(-1, *[1] * (y.ndim - 2))


def forward(columns: Columns, x: Any, weight: Any) -> Any:
    terms = math.prod(weight.shape[1:])
    return _padded(columns.forward, x, weight, terms, lambda mask: _per(mask, 0, x.ndim - 2))


def to_image(columns: Columns, y: Any, weight: Any) -> Any:
    def in_all(mask: Array) -> Array:
        grouped = mask.reshape(columns.groups, len(mask) // columns.groups, mask.shape[1], -1)
        return np.reshape(grouped.sum((1, 3)), (-1, *[1] * (y.ndim - 2)))

    terms = len(weight) // columns.groups * math.prod(columns.window)
    return _padded(columns.to_image, y, weight, terms, in_all)


def to_weight(columns: Columns, x: Any, y: Any) -> Any:
    terms = len(y) * math.prod(columns.counts)
    return _padded(columns.to_weight, x, y, terms, lambda mask: _per(mask, 1, x.ndim - 1))


def _per(mask: Array, axis: int, after: int) -> Array:
    """A count for each place on one axis, which then has so many axes `after` it."""
    others = tuple(i for i in range(mask.ndim) if i != axis)
    return np.reshape(mask.sum(others), (-1, *[1] * after))


def _padded(
    contract: Callable[[Array, Array], Array],
    image: Any,
    factors: Any,
    terms: int,
    in_all: Callable[[Array], Array],
) -> Any:
    """Kernels multiply the padding's zeros or skip them, which tells if a factor is not finite.

    `in_all` counts such factors for each result, whether they meet the image or its padding.
    """
    result = sums_of_products(contract, lowered(image), lowered(factors), terms)
    nonfinite = ~np.isfinite(values_of(factors))
    if not nonfinite.any():
        return result
    ones = np.broadcast_to(1.0, image.shape)
    return unspecified(result, contract(ones, nonfinite * 1.0) < in_all(nonfinite))

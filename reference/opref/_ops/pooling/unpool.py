"""Puts the maxima of a pool back in their places."""

import math
from typing import Any

import numpy as np

from opref._families import windows
from opref._families.windows import check_shape, image_of
from opref._ops.pooling import _geometry as geometry
from opref._ops.pooling._numbering import NUMBERING, in_each_image, renumbered
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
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
from opref.spec import MAX_RANK


def _shapes(x: Spec, indices: Spec, **attrs: Any) -> list[Shape]:
    pooled = image_of("x", x, range(1, MAX_RANK - 1))
    check_shape("indices", indices, x.shape)
    pairs = zip(geometry.pool_axes(len(pooled), attrs), pooled, strict=True)
    image = tuple(axis.covered(count) for axis, count in pairs)
    if attrs["output_size"]:
        image = windows.per_axis("output_size", attrs["output_size"], len(pooled))
    if min(image) < 1:
        raise Refused(f"the padding leaves nothing of the result, whose lengths would be {image}")
    return [(*x.shape[:2], *image)]


def _with_distinct_places(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    """Each place once, as long as there are enough of them."""
    x, image = inputs[0], call.outputs[0].shape[2:]
    order = rng.random((*x.shape[:2], math.prod(image))).argsort(-1)
    places = order.take(np.arange(math.prod(x.shape[2:])), -1, mode="wrap").reshape(x.shape)
    return [x, renumbered(places, image, call.attrs["numbering"])]


@operator(
    Input("x", "The maxima: the batch, the channels, and then their axes."),
    Input("indices", "The place of each.", distinct=True),
    outputs=[Output("y", "The larger images.")],
    signatures=signatures("T int64 -> T", T=FLOATS),
    shapes=_shapes,
    sliding=Sliding(
        "N C {image}, N C {image}",
        geometry.ANY_RANK,
        geometry.with_kernel_size,
        {"kernel_size": (2,)},
        [{"kernel_size": (2,), "numbering": "tensor"}],
        129,
    ),
    family="pooling",
    attrs=(
        *geometry.attributes(2),
        Attr("output_size", "ints", (), "The result's lengths. By default, the least that fit."),
        NUMBERING,
    ),
    formula="y[j] = x[i] if any indices[i] == j, else 0",
    constraints=("x and indices have one shape.", windows.LISTS, windows.IMAGES),
    refusals=(
        windows.at_least("kernel_size", 1),
        windows.at_least("stride", 1),
        windows.at_least("padding", 0),
        windows.at_least("output_size", 1),
    ),
    example=Example(([[[5, 2]]], [[[1, 2]]]), {"kernel_size": (2,)}),
    prepare=_with_distinct_places,
)
def max_unpool(x: Array, indices: Array, *, call: Call, numbering: str, **_: Any) -> Estimate:
    """Put each maximum of a pool back at its index, with zeros between them.

    A place that gets different values is unspecified. So is the whole result, if an index lies
    outside of its own channel's image.
    """
    shape = call.outputs[0].shape
    size, places = math.prod(shape[2:]), in_each_image(indices, shape[2:], numbering)
    y, contested = np.zeros(math.prod(shape), x.dtype), np.zeros(math.prod(shape), bool)
    if (places < 0).any():
        return Estimate(y.reshape(shape), unspecified=True)
    at = renumbered(places, (size,), "tensor")
    y[at] = x
    contested[at[(y[at] != x) & ~(np.isnan(y[at]) & np.isnan(x))]] = True
    return Estimate(y.reshape(shape), signed_zero=False, unspecified=contested.reshape(shape))

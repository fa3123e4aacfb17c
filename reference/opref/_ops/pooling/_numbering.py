"""The ways in which an index says where an element of a batch of images is."""

import math

import numpy as np

from opref._families.taps import coordinates_of
from opref.declare import Array, Attr, Shape

NUMBERING = Attr(
    "numbering",
    "str",
    "image",
    "What an index counts through: its own channel's image, as in PyTorch; the whole tensor, as in "
    "ONNX; or that with each image's axes reversed, as under ONNX's storage_order.",
    choices=("image", "tensor", "tensor_by_columns"),
)


def renumbered(places: Array, image: Shape, numbering: str) -> Array:
    """From places in each channel's own image."""
    if numbering == "tensor_by_columns":
        coordinates = coordinates_of(np.maximum(places, 0), image)
        places = np.asarray(np.ravel_multi_index(coordinates, image, order="F"))
    return places + _starts(places.shape, image, numbering)


def in_each_image(indices: Array, image: Shape, numbering: str) -> Array:
    """The inverse, with -1 for an index that lies in no image or in another's."""
    places = indices.astype(np.int64) - _starts(indices.shape, image, numbering)
    inside = (places >= 0) & (places < math.prod(image))
    if numbering == "tensor_by_columns":
        coordinates = coordinates_of(places * inside, image[::-1])[::-1]
        places = np.asarray(np.ravel_multi_index(coordinates, image))
    return np.where(inside, places, -1)


def _starts(shape: Shape, image: Shape, numbering: str) -> Array:
    planes = np.arange(shape[0] * shape[1]).reshape(*shape[:2], *[1] * (len(shape) - 2))
    return planes * (0 if numbering == "image" else math.prod(image))

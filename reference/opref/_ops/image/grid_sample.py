"""Reading an image at a grid of points, and the grid of an affine map."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opref._families.blending import SINGLE, Blend, Weights, cubic, linear
from opref._families.windows import IMAGES, at_least, image_of
from opref.bounds._precision import precision
from opref.bounds._sums import overflows
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Estimate,
    Example,
    Input,
    Output,
    Refused,
    Shape,
    Spec,
    Variant,
    operator,
    signatures,
)
from opref.dimensions import Layer, Sliding

_RANKS = (2, 3)
_MODES, _PADDINGS = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
_ALIGN_CORNERS = Attr(
    "align_corners",
    "bool",
    False,
    "Whether -1 and 1 are the centres of the outermost pixels. Otherwise they are their far edges.",
)
_ROUNDINGS = 6
_MOST_DOUBT = 3 / 16  # of a pixel; with more, the two ends no longer bound what lies between
_GRAIN, _MOST_EXACT = 2.0**-10, 2.0**11  # no step rounds such multiples up to such a size
_WAYS = [
    {"mode": mode, "padding_mode": padding, "align_corners": corners}
    for corners, padding, mode in itertools.product((True, False), _PADDINGS[::-1], _MODES[::-1])
]

_SLIDING = Sliding(
    "N C {image}, N {result} {rank}",
    _RANKS,
    lambda layer: replace(layer, result=tuple(2 * n - 1 for n in layer.window)),
    others=_WAYS,
    largest=129,
)


def _shapes(x: Spec, grid: Spec, **_: Any) -> list[Shape]:
    rank = len(image_of("x", x, _RANKS))
    if len(grid.shape) != len(x.shape) or (grid.shape[0], grid.shape[-1]) != (x.shape[0], rank):
        raise Refused(f"grid is {grid.shape}, but must be ({x.shape[0]}, {rank} lengths, {rank})")
    return [(*x.shape[:2], *grid.shape[1:-1])]


def _pixels(points: Array, length: int, corners: bool) -> tuple[Array, Array]:
    """Coordinates in pixels, and how far a kernel's may be from them."""
    centres = ((points + 1) * (length - corners) - (not corners)) / 2
    terms = (np.abs(points) + 1) * length / 2 + 1
    is_exact = (points % _GRAIN == 0) & (terms < _MOST_EXACT) & (precision().u <= SINGLE)
    return centres, np.where(is_exact, 0, _ROUNDINGS * precision().u * terms)


def _reflected(at: Array, length: int, corners: bool) -> Array:
    low, span = 0 if corners else -0.5, length - corners
    return np.asarray(low + span - np.abs((at - low) % (2 * span or 1) - span) if span else at * 0)


def _nearest(x: Array, axes: Sequence[Any], padding: str, corners: bool) -> Estimate:
    choices = []
    for length, (centres, doubt) in zip(x.shape[2:], axes, strict=True):
        if padding == "reflection":
            centres = _reflected(centres, length, corners)
        own, *others = (np.rint(centres + way * doubt).astype(np.int64) for way in (0, -1, 1))
        choices.append([own, *(at for at in others if (at != own).any())])
    planes, found = x.reshape(*x.shape[:2], -1), []
    for picks in itertools.product(*choices):
        at = np.ravel_multi_index(picks, x.shape[2:], mode="clip")
        pairs = zip(picks, x.shape[2:], strict=True)
        outside = np.any([(pick < 0) | (pick >= n) for pick, n in pairs], 0) & (padding == "zeros")
        found.append(np.where(outside[:, None], 0, np.take_along_axis(planes, at[:, None], 2)))
    return Estimate(found[0], signed_zero=False, alternatives=tuple(found[1:]))


def _blended(x: Array, axes: Sequence[Any], mode: str, padding: str, corners: bool) -> Estimate:
    shape, tables = linear if mode == "bilinear" else cubic(-0.75), []
    for length, (centres, doubt) in zip(x.shape[2:], axes, strict=True):
        if shape is linear and padding != "zeros":  # the same values, from the taps that are read
            centres = _reflected(centres, length, corners) if padding == "reflection" else centres
            centres = np.clip(centres, 0, length - 1)
        table = Weights.around(centres, doubt, shape)
        if padding == "reflection":
            table = replace(table, at=_reflected(table.at, length, corners).astype(np.int64))
        tables.append(table.inside(length) if padding == "zeros" else table)
    return Blend.of(x).at_points(tables).estimate((2 * shape.radius) ** len(axes) + 4 * len(axes))


@operator(
    Input("x", "The images: the batch, the channels, and then two or three axes."),
    Input("grid", "For each result a point, with the last axis of x first.", domain=(-1.4, 1.4)),
    outputs=[Output("y", "For each channel, its value at each point.")],
    signatures=signatures("T T -> T", T=FLOATS),
    shapes=_shapes,
    sliding=_SLIDING,
    forms=(next(_SLIDING.forms()),),
    family="image",
    attrs=(
        Attr("mode", "str", "bilinear", "The filter, for any number of axes.", choices=_MODES),
        Attr("padding_mode", "str", "zeros", "What lies outside of the image.", choices=_PADDINGS),
        _ALIGN_CORNERS,
    ),
    formula=(
        "n = the size of an axis of x\n"
        "p = (grid + 1) * (n - 1) / 2 if align_corners, else ((grid + 1) * n - 1) / 2\n"
        "y = x[p], by mode"
    ),
    bound=(
        "A coordinate may be off by 6u times the size of its terms, unless it has so few bits that "
        "nothing rounds. The nearest pixel of any such coordinate passes. A blend may move as far "
        "as that moves it, and has the roundings of its sum and of each weight besides."
    ),
    constraints=("grid has the batch of x, a length for each axis, and their number.", IMAGES),
    boundaries={"grid": (-1, 0, 1)},
    example=Example(([[[[0, 4], [8, 12]]]], [[[[-0.5, -0.5], [0, 0], [1, 0.5]]]])),
)
def grid_sample(
    x: Array, grid: Array, *, mode: str, padding_mode: str, align_corners: bool
) -> Estimate:
    """Read images at a grid of points, in which -1 and 1 are the ends of each axis.

    A tie for the nearest pixel goes to the even one. The cubic filter has a slope of -0.75 at 1,
    and each of its taps is padded on its own.

    A result is unspecified if its point is not finite, or 2 ** 19 pixels away or more. A blend of
    a NaN is NaN, and any other is unspecified if a pixel within the filter's reach is not finite.
    """
    shape = *x.shape[:2], *grid.shape[1:-1]
    points = grid.reshape(len(x), -1, grid.shape[-1])[..., ::-1]
    reach = ((np.abs(points) + 1) * x.shape[2:] / 2 + 1).max(-1)
    lost = ~(_ROUNDINGS * max(precision().u, SINGLE) * reach < _MOST_DOUBT)
    each = zip(np.moveaxis(np.where(lost[..., None], 0, points), -1, 0), x.shape[2:], strict=True)
    pixels = (_pixels(coordinates, length, align_corners) for coordinates, length in each)
    axes = [(centres, np.minimum(doubt, _MOST_DOUBT)) for centres, doubt in pixels]
    if mode == "nearest":
        found = _nearest(x, axes, padding_mode, align_corners)
    else:
        found = _blended(x, axes, mode, padding_mode, align_corners)
    unsure = np.broadcast_to(found.unspecified | lost[:, None], found.value.shape)
    return replace(
        found,
        value=found.value.reshape(shape),
        error=None if found.error is None else np.reshape(found.error, shape),
        unspecified=unsure.reshape(shape),
        alternatives=tuple(other.reshape(shape) for other in found.alternatives),
    )


def _grid_shapes(theta: Spec, *, size: Shape, align_corners: bool) -> list[Shape]:
    if theta.shape[1:] not in ((2, 3), (3, 4)):
        raise Refused(f"theta is {theta.shape}, but must be (N, 2, 3) or (N, 3, 4)")
    batch, rank, _ = theta.shape
    if len(size) != rank and (len(size), size[:1]) != (rank + 2, (batch,)):
        raise Refused(f"size is {size}, but must be {rank} lengths, perhaps after {batch} and C")
    return [(batch, *size[-rank:], rank)]


def _mapped(theta: Array, *, size: Shape, align_corners: bool, lone: float) -> Estimate:
    lengths = size[-theta.shape[1] :]
    lines = [
        (2 * np.arange(n, dtype=theta.dtype) + 1 - n) / max(n - align_corners, 1) for n in lengths
    ]
    lines = [line + lone * (align_corners and len(line) == 1) for line in lines]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(lengths)], -1)
    grid = points.reshape(math.prod(lengths), -1) @ theta.mT
    reach = np.abs(theta).sum(-1).reshape(len(theta), *[1] * len(lengths), -1)
    unsure = ~np.isfinite(reach) | overflows(reach)
    return Estimate(grid.reshape(len(theta), *lengths, -1), 10 * reach, 8, False, unsure)


def _with_size(layer: Layer) -> Layer:
    return replace(layer, attrs={**layer.attrs, "size": layer.image})


_GRIDS = Sliding(
    "N {rank} {rank}+1", _RANKS, _with_size, {"size": (5, 7)}, [{"align_corners": True}], 4099
)


@operator(
    Input("theta", "For each image, a matrix with the shift as its last column."),
    outputs=[Output("grid", "The points, as grid_sample takes them.")],
    signatures=signatures("T -> T", T=FLOATS),
    shapes=_grid_shapes,
    sliding=_GRIDS,
    forms=(next(_GRIDS.forms()),),
    family="image",
    attrs=(
        Attr("size", "ints", None, "The grid's lengths, perhaps after the batch and the channels."),
        _ALIGN_CORNERS,
    ),
    formula=(
        "n = one of size\n"
        "p = (2 * i + 1 - n) / (n - 1) if align_corners, else (2 * i + 1 - n) / n\n"
        "grid[i] = theta @ (each p from the greatest axis, and 1)"
    ),
    bound="10u times the sum of a row's magnitudes, since a kernel steps to each place from -1.",
    refusals=(at_least("size", 1),),
    variants=(
        Variant(
            "lone_pixel_last",
            "With aligned corners, the only pixel of an axis lies at 1, as in ONNX Runtime.",
            partial(_mapped, lone=1),
        ),
    ),
    example=Example(([[[1, 0, 0], [0, 2, 0.5]]],), {"size": (2, 2)}),
)
def affine_grid(theta: Array, *, size: Shape, align_corners: bool) -> Estimate:
    """Map the centre of each pixel by a matrix, in coordinates that run from -1 to 1.

    The one pixel of an axis of length 1 lies at 0. A row that is not finite gives unspecified
    results.
    """
    return _mapped(theta, size=size, align_corners=align_corners, lone=0)

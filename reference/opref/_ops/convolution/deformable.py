"""A convolution that reads its image at offsets of its own."""

import math
from typing import Any

import numpy as np

from opref._families.blending import Blend, Weights, coordinate_roundoff, linear
from opref._families.columns import Columns
from opref._families.windows import check_shape
from opref._ops.convolution import _geometry as geometry
from opref.bounds._sums import overflows
from opref.declare import (
    FLOATS,
    Array,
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

_FURTHEST = 2.0**19  # pixels; from there on an offset leaves its result unspecified


def _shapes(x: Spec, weight: Spec, offset: Spec, bias: Any, mask: Any, **attrs: Any) -> list[Shape]:
    y = geometry.result_shape(x, weight, bias, (2,), attrs)
    taps = math.prod(weight.shape[2:])
    parts = offset.shape[1] // (2 * taps) if len(offset.shape) == 4 else 0
    if not parts or x.shape[1] % parts:
        need = f"{2 * taps} channels for each of some equal parts of the {x.shape[1]} in x"
        raise Refused(f"offset is {offset.shape}, but must have rank 4, and {need}")
    check_shape("offset", offset, (y[0], 2 * parts * taps, *y[2:]))
    check_shape("mask", mask, (y[0], parts * taps, *y[2:]))
    return [y]


def _read(x: Array, offset: Array, columns: Columns) -> Blend:
    """For each image and part, then each channel, its value at each tap of each window."""
    parts, places = (
        offset.shape[1] // (2 * math.prod(columns.window)),
        (*columns.window, *columns.counts),
    )
    moves = offset.reshape(len(x) * parts, *columns.window, 2, *columns.counts)
    tables, lost = [], np.zeros((), bool)
    for i, axis in enumerate(columns.axes):
        index = np.indices(places)
        start = index[2 + i] * axis.stride + index[i] * axis.dilation - axis.before
        move = moves[:, :, :, i].reshape(len(moves), start.size)
        lost = lost | ~(np.abs(move) < _FURTHEST)
        move = np.where(lost, 0, move)
        doubt = 2 * coordinate_roundoff() * (np.abs(move) + np.abs(start.ravel()) + axis.span)
        weights = Weights.around(start.ravel() + move, doubt, linear)
        tables.append(weights.inside(x.shape[2 + i]))
    planes = x.reshape(len(moves), x.shape[1] // parts, *x.shape[2:])
    return Blend.of(planes).at_points(tables).left_open(lost[:, None])


@operator(
    Input("x", "The images: the batch, the channels, and then their two axes."),
    Input("weight", "The filters."),
    Input("offset", "For each part of the channels and each tap, its move down and then across."),
    Input("bias", "One number for each filter.", optional=True),
    Input("mask", "For each part and each tap, a factor.", optional=True, domain=(0, 1)),
    outputs=[Output("y", "An image for each filter.")],
    signatures=signatures("T T T T T -> T", T=FLOATS),
    shapes=_shapes,
    sliding=Sliding(
        "N groups*C {image}, groups*M C {window}, N 2*groups*{taps} {result}, groups*M, "
        "N groups*{taps} {result}",
        (2,),
        geometry.fit,
        geometry.USUAL,
        geometry.OTHERS,
        129,
    ),
    family="convolution",
    attrs=geometry.attributes(2),
    formula=(
        "p = i * stride + k * dilation - padding + offset[k, i]\n"
        "y[i] = bias + sum of mask[k, i] * x[p] * weight[k] over every k and channel"
    ),
    bound=(
        "That of grid_sample for each value that is read, and (K + 4) * u times the size of the "
        "terms, where K is the number of them."
    ),
    constraints=(*geometry.CONSTRAINTS, "offset and mask have the batch and the axes of y."),
    refusals=geometry.REFUSALS,
    example=Example(([[[[1, 2, 4]]]], [[[[10]]]], [[[[0, 0, 0]], [[0.5, 0.5, 0.5]]]])),
)
def deform_conv2d(
    x: Array, weight: Array, offset: Array, bias: Array | None, mask: Array | None, **attrs: Any
) -> Estimate:
    """Convolve an image whose every tap is moved, and read by linear interpolation.

    The image is 0 outside of its pixels. A result is unspecified if one of its terms has a factor
    that is not finite, or an offset of 2 ** 19 or more.
    """
    columns = geometry.columns_of(x.shape, weight.shape, attrs)
    read = _read(x, offset, columns).estimate(8)
    factor = np.ones(()) if mask is None else mask.reshape(len(read.value), 1, -1)
    rows = weight.reshape(columns.groups, len(weight) // columns.groups, -1)
    shift = 0 if bias is None else bias[:, None, None]

    def summed(filters: Array, terms: Any) -> Array:
        grouped = terms.reshape(len(x), columns.groups, rows.shape[2], -1)
        return np.asarray((filters @ grouped).reshape(len(x), len(weight), *columns.counts))

    values = read.value * factor
    size = summed(np.abs(rows), np.abs(values)) + np.abs(shift)
    error = summed(np.abs(rows), read.error * np.abs(factor)) + (rows.shape[2] + 4) * size
    lost = read.unspecified | ~np.isfinite(values) | overflows(values)
    unsure = ~np.isfinite(size) | overflows(size) | (summed(np.ones(rows.shape), lost * 1.0) > 0)
    gain = summed(np.abs(rows) + 1, np.broadcast_to(np.abs(factor) + 1, values.shape))
    return Estimate(summed(rows, values) + shift, error, 8 * gain, False, unsure)

"""Adds windows back into an image."""

import math
from dataclasses import replace
from typing import Any

from opref._families import windows
from opref._families.columns import Columns
from opref._families.linear_maps import sums
from opref._families.plain import plain
from opref._families.windows import axes_of, counts, per_axis
from opref._ops.convolution._geometry import STEPS
from opref.declare import (
    FLOATS,
    Attr,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Shape,
    Spec,
    signatures,
)
from opref.dimensions import Layer, Sliding
from opref.spec import Attrs

_USUAL = {"output_size": (5, 7), "kernel_size": (3,), "padding": (1,)}


def _columns(attrs: Attrs) -> Columns:
    image = attrs["output_size"]
    if not image:
        raise Refused("output_size is empty")
    axes = axes_of(per_axis("kernel_size", attrs["kernel_size"], len(image)), attrs)
    return Columns(axes, image, counts(image, axes))


def _shapes(x: Spec, **attrs: Any) -> list[Shape]:
    columns = _columns(attrs)
    taps, places = math.prod(columns.window), math.prod(columns.counts)
    if len(x.shape) != 3 or not x.shape[1] or x.shape[1] % taps or x.shape[2] != places:
        raise Refused(f"x is {x.shape}, but must be (N, C * {taps}, {places}) with C above 0")
    return [(x.shape[0], x.shape[1] // taps, *columns.image)]


def _fit(layer: Layer) -> Layer:
    layer = windows.holding(layer, axes_of(layer.window, layer.attrs))
    attrs = {**layer.attrs, "output_size": layer.image, "kernel_size": layer.window}
    return replace(layer, attrs=attrs, result=(math.prod(layer.result),))


@plain(
    Input("x", "For each image, a column for each window, with the elements of each channel."),
    outputs=[Output("y", "The images.")],
    signatures=signatures("T -> T", T=FLOATS),
    shapes=_shapes,
    sliding=Sliding("N C*{taps} {result}", (2, 1, 3), _fit, {"padding": (1,)}, [{"stride": (2,)}]),
    forms=(Form("N C*9 35", roles={"N": "batch"}, attrs=_USUAL, largest={"N": 257, "C": 257}),),
    family="convolution",
    attrs=(
        Attr("output_size", "ints", None, "The length of each axis of the image."),
        Attr("kernel_size", "ints", None, "The window's lengths."),
        windows.dilation(2),
        windows.padding(2),
        windows.stride(2),
    ),
    formula="p = i * stride + k * dilation - padding\ny[p] = sum of x[k, i] over every i and k",
    constraints=(windows.LISTS, "x has a column for each window.", windows.IMAGES),
    refusals=(windows.at_least("output_size", 1), windows.at_least("kernel_size", 1), *STEPS),
    example=Example(([[[1, 2, 3], [10, 20, 30]]],), {"output_size": (1, 4), "kernel_size": (1, 2)}),
)
def col2im(x: Any, **attrs: Any) -> Any:
    """Add each element of each window to its place in an image, as PyTorch's fold does.

    What falls in the padding is dropped, and a place that no window covers gets 0.
    """
    columns = _columns(attrs)
    taps = math.prod(columns.window)
    return sums(lambda a: columns.folded(a, x.shape[1] // taps), x, taps)

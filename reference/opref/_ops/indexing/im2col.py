"""Lays the windows of an image out as channels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.windows import Axis, at_least, counts, image_of, per_axis
from opref._ops.indexing._moving import ALSO_MOVED, moving, result_shape
from opref.declare import Array, Attr, Example, Form, Input, Output, Refused, Sample, Shape, Spec
from opref.spec import Attrs


def _axes(image: Shape, attrs: Attrs) -> list[Axis]:
    steps = (per_axis(name, attrs[name], 2) for name in ("ksizes", "strides", "dilations"))
    if len(pads := attrs["pads"]) not in (1, 4):
        raise Refused(f"pads has {len(pads)} values, but takes 1 or 4")
    pads = pads * (4 // len(pads)) if attrs["padding_mode"] == "CALCULATED" else (0,) * 4
    axes = list(map(Axis, *steps, pads[::2], pads[1::2]))
    return list(map(_same, axes, image)) if attrs["padding_mode"] == "SAME" else axes


def _same(axis: Axis, length: int) -> Axis:
    lacking = max(axis.covered(-(-length // axis.stride)) - length, 0)
    return Axis(axis.window, axis.stride, axis.dilation, lacking // 2, lacking - lacking // 2)


def _shapes(x: Spec, **attrs: Any) -> list[Shape]:
    image = image_of("x", x, [2])
    rows, columns = axes = _axes(image, attrs)
    channels = x.shape[1] * rows.window * columns.window
    return [result_shape((x.shape[0], channels, *counts(image, axes)))]


def _calls(shape: Shape) -> Iterator[Sample]:
    shape = (1, 1, 1, 1, *shape)[-max(len(shape), 4) :]
    if 0 in shape:  # only the batch may be empty
        shape = (0, *(max(size, 1) for size in shape[1:]))
    if len(shape) == 4:
        fitting = (min(shape[2], 2), min(shape[3], 3))
        for attrs in (
            {"ksizes": (3, 2), "pads": (1,)},
            {"ksizes": fitting, "strides": (2, 3), "padding_mode": "VALID"},
            {"ksizes": (2, 3), "strides": (2,), "dilations": (1, 2), "padding_mode": "SAME"},
            {"ksizes": (2, 2), "dilations": (2,), "pads": (2, 0, 1, 3)},
        ):
            yield Sample((shape,), attrs)


@moving(
    Input("x", "The images: the batch, the channels, the rows and the columns."),
    output=Output("y", "For each window, a channel for each of its elements in each channel of x."),
    dtypes="T -> T",
    also=ALSO_MOVED,
    shapes=_shapes,
    arrange=_calls,
    forms=(
        Form(
            "B C H W",
            "C >= 1 and H >= 1 and W >= 1",
            {"B": "batch"},
            attrs={"ksizes": (3, 2), "strides": (2, 1), "pads": (1,)},
        ),
    ),
    attrs=(
        Attr("ksizes", "ints", None, "The window's height and width.", samples=((2, 2), (1, 3))),
        Attr("strides", "ints", (1,), "The step from one window to the next.", samples=((2, 3),)),
        Attr("dilations", "ints", (1,), "The step within a window.", samples=((1, 2),)),
        Attr(
            "padding_mode",
            "str",
            "CALCULATED",
            "CALCULATED takes pads, and VALID pads nothing. SAME pads until a window starts at "
            "every stride of the image, with the larger half at the end.",
            choices=("CALCULATED", "VALID", "SAME"),
        ),
        Attr("pads", "ints", (0,), "The zeros above, below, left and right.", (), ((0, 1, 2, 0),)),
    ),
    formula=(
        "K = product(ksizes)\n"
        "c is the channel, and p is the place in ksizes\n"
        "q is the number of place p, row by row\n"
        "y[j, c * K + q, i] = x[j, c, i * strides + p * dilations - pads], or else 0"
    ),
    constraints=(
        "x has rank 4, and only its batch may be empty. With padding, it holds a window.",
        "A list may have one value for all.",
    ),
    refusals=(
        *(at_least(name, 1) for name in ("ksizes", "strides", "dilations")),
        at_least("pads", 0),
    ),
    example=Example(([[[[1, 2, 3]]]],), {"ksizes": (1, 2)}),
)
def im2col(x: Array, **attrs: Any) -> Array:
    """Lay out the elements of each window as channels, which makes a convolution a product.

    This is PyTorch's unfold, except that the windows keep their two axes. The order is NCHW.
    """
    image = x.shape[2:]
    axes = _axes(image, attrs)
    padded = np.pad(x, [(0, 0), (0, 0), *((axis.before, axis.after) for axis in axes)])
    rows, columns = (
        np.arange(axis.window)[:, None] * axis.dilation + np.arange(count) * axis.stride
        for axis, count in zip(axes, counts(image, axes), strict=True)
    )
    y = padded[:, :, rows[:, None, :, None], columns[None, :, None, :]]
    return np.asarray(y.reshape(len(x), -1, *y.shape[-2:]))

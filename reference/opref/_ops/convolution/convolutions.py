"""Convolutions of one to three axes, and their transposes."""

from typing import Any

import numpy as np

from opref._families import windows
from opref._families.cube import lowered, stored
from opref._families.marks import may_round
from opref._families.naming import named
from opref._families.plain import plain
from opref._operator import Operator
from opref._ops.convolution import _geometry as geometry
from opref.declare import FLOATS, Attr, Example, Input, Output, Variant, signatures
from opref.dimensions import Sliding

BOUND = (
    "It covers the products in any order, as a direct or a matrix kernel has them. Winograd's and "
    "Fourier's algorithms add other terms that cancel, and are not covered."
)
_ROUNDED = (
    "The sum may be rounded to the tensors' dtype before the bias is added, as it is when a "
    "library's convolution is followed by an addition."
)
_PADDING = """A kernel may multiply the padding's zeros or skip them. So a result is unspecified if
a weight that is infinite or NaN meets the padding there."""
_CONVOLUTION = f"""Correlate an image of {{axes}} with a bank of filters, and add a bias.

The filters are not flipped. Each reads only the channels of its own group: with a group for each
channel, the convolution is depthwise. Channels-last tensors have the same shapes, and other
strides.

{_PADDING}"""
_TRANSPOSED = f"""Spread each element of an image of {{axes}} through a bank of filters.

It is the gradient of a convolution by its input, with a bias. So padding is cut off the result,
and output_padding chooses among the lengths that a stride makes alike.

{_PADDING} The gaps that a stride leaves count as padding."""


def _output_padding(rank: int) -> Attr:
    doc = "Lengthens the result at its end. It must be less than the stride or the dilation."
    return Attr("output_padding", "ints", (0,), doc, samples=((1,), (1, 0, 2)[-rank:]))


def _transposed_attributes(rank: int) -> tuple[Attr, ...]:
    stride, padding, dilation, groups = geometry.attributes(rank)
    return stride, padding, _output_padding(rank), groups, dilation


_TRANSPOSED_REFUSALS = (*geometry.REFUSALS, windows.at_least("output_padding", 0))
_TRANSPOSED_CONSTRAINTS = (
    "x is (N, groups * C, ...), weight is (groups * C, M, ...), and bias is (groups * M).",
    windows.LISTS,
    "The padding must leave some of the result.",
    windows.IMAGES,
)
TRANSPOSED_OTHERS = (
    {"stride": (2,), "padding": (1,), "output_padding": (1,), "dilation": (2,)},
    {"groups": 1},
)


def _with_bias(y: Any, bias: Any) -> Any:
    return stored(y if bias is None else y + geometry.per_channel(lowered(bias), y))


def _example(rank: int, **attrs: Any) -> Example:
    lead = (1,) * (rank + 1)
    return Example((np.reshape([1, 2, 3, 4], (*lead, 4)), np.reshape([1, 10], (*lead, 2))), attrs)


def _convolution(rank: int) -> Operator:
    def correlated(x: Any, weight: Any, attrs: Any) -> Any:
        return geometry.forward(geometry.columns_of(x.shape, weight.shape, attrs), x, weight)

    def rounded(x: Any, weight: Any, bias: Any, **attrs: Any) -> Any:
        return _with_bias(may_round(correlated(x, weight, attrs)), bias)

    @plain(
        windows.X,
        Input("weight", "The filters."),
        Input("bias", "One number for each filter.", optional=True),
        outputs=[Output("y", "An image for each filter.")],
        signatures=signatures("T T T -> T", T=FLOATS),
        shapes=lambda x, weight, bias, **attrs: [
            geometry.result_shape(x, weight, bias, (rank,), attrs)
        ],
        sliding=Sliding(
            "N groups*C {image}, groups*M C {window}, groups*M",
            (rank,),
            geometry.fit,
            geometry.USUAL,
            geometry.OTHERS,
        ),
        family="convolution",
        attrs=geometry.attributes(rank),
        formula=(
            "p = i * stride + k * dilation - padding\n"
            "y[i] = bias + sum of x[p] * weight[k] over every k and channel"
        ),
        bound=BOUND,
        constraints=geometry.CONSTRAINTS,
        refusals=geometry.REFUSALS,
        variants=(Variant("rounded_before_bias", _ROUNDED, rounded),),
        example=_example(rank),
        reduces=lambda _: {"x": (1,), "weight": (1,)},
    )
    @named(f"conv{rank}d", _CONVOLUTION.format(axes=windows.AXES[rank]))
    def convolution(x: Any, weight: Any, bias: Any, **attrs: Any) -> Any:
        return _with_bias(correlated(x, weight, attrs), bias)

    return convolution


def _transposed(rank: int) -> Operator:
    def spread(x: Any, weight: Any, attrs: Any) -> Any:
        columns = geometry.columns_of(x.shape, weight.shape, attrs, transposed=True)
        return geometry.to_image(columns, x, weight)

    def rounded(x: Any, weight: Any, bias: Any, **attrs: Any) -> Any:
        return _with_bias(may_round(spread(x, weight, attrs)), bias)

    @plain(
        windows.X,
        Input("weight", "The filters of each channel of x."),
        Input("bias", "One number for each channel of y.", optional=True),
        outputs=[Output("y", "The larger images.")],
        signatures=signatures("T T T -> T", T=FLOATS),
        shapes=lambda x, weight, bias, **attrs: [
            geometry.transposed_shape(x, weight, bias, (rank,), attrs)
        ],
        sliding=Sliding(
            "N groups*C {image}, groups*C M {window}, groups*M",
            (rank,),
            geometry.fit_transposed,
            {"stride": (2,)},
            TRANSPOSED_OTHERS,
            largest=4099,
        ),
        family="convolution",
        attrs=_transposed_attributes(rank),
        formula=(
            "p = i * stride + k * dilation - padding\n"
            "y[p] = bias + sum of x[i] * weight[k] over every i, k and channel"
        ),
        bound=BOUND,
        constraints=_TRANSPOSED_CONSTRAINTS,
        refusals=_TRANSPOSED_REFUSALS,
        variants=(Variant("rounded_before_bias", _ROUNDED, rounded),),
        example=_example(rank, stride=(2,)),
        reduces=lambda _: {"x": (1,), "weight": (0,)},
    )
    @named(f"conv_transpose{rank}d", _TRANSPOSED.format(axes=windows.AXES[rank]))
    def transposed(x: Any, weight: Any, bias: Any, **attrs: Any) -> Any:
        return _with_bias(spread(x, weight, attrs), bias)

    return transposed


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_transposed, (1, 2, 3))

"""Elementwise operators in which one input lines up with axes other than the last."""

from collections.abc import Iterator

import numpy as np

from opref._families.elementwise import common_shape
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    Variant,
    operator,
    signatures,
)

_ONE_ROUNDING = "Correctly rounded: there is one operation."


def _from_axis(shape: Shape, axis: int, rank: int) -> Shape:
    """`shape` padded with ones, so that broadcasting starts it at `axis`."""
    return shape + (1,) * (rank - axis - len(shape))


def _broadcasts(shape: Shape, to: Shape) -> bool:
    pairs = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(n in (1, m) for n, m in pairs)


def _select_shapes(condition: Spec, x1: Spec, x2: Spec) -> list[Shape]:
    shape = common_shape({"x1": x1, "x2": x2})
    if not _broadcasts(_from_axis(condition.shape, 0, len(shape)), shape):
        raise Refused(f"condition is {condition.shape}, which does not fit the start of {shape}")
    return [shape]


def _select_calls(shape: Shape) -> Iterator[Sample]:
    leading = [shape[:rank] for rank in range(len(shape), -1, -1)]
    for condition in dict.fromkeys([*leading, (1, *shape[1:])[: len(shape)]]):
        yield Sample((condition, shape, shape))


@operator(
    Input("condition", "Its axes line up with the leading axes of x1."),
    Input("x1", "The values where condition holds."),
    Input("x2", "The values elsewhere."),
    outputs=(Output("y"),),
    signatures=signatures("bool T T -> T", T=(*FLOATS, "int8", "uint8", "int32", "int64", "bool")),
    shapes=_select_shapes,
    arrange=_select_calls,
    forms=(Form("... N, ... N, ... N"), Form("..., ... N, ... N", name="rows")),
    family="logical",
    formula="y = x1 if condition, else x2",
    bound="Exact: elements are copied.",
    constraints=(
        "x1 and x2 have one shape.",
        "condition broadcasts to it once ones are appended to its shape.",
    ),
    example=Example(([True, False], [[1, 2], [3, 4]], [[5, 6], [7, 8]])),
)
def select(condition: Array, x1: Array, x2: Array) -> Array:
    """Choose between x1 and x2 by a condition on their leading axes.

    A condition of rank 1 picks whole rows, where that of select_v2 picks columns.
    """
    return np.where(condition.reshape(_from_axis(condition.shape, 0, x1.ndim)), x1, x2)


def _channel_axis(data_format: str, rank: int) -> int:
    return 1 if data_format.startswith("NC") else rank - 1


def _bias_shapes(x: Spec, bias: Spec, *, data_format: str) -> list[Shape]:
    axis = _channel_axis(data_format, len(x.shape))
    if not 0 <= axis < len(x.shape):
        raise Refused(f"x is {x.shape}, which has no channel axis in the format {data_format}")
    if bias.shape != (x.shape[axis],):
        raise Refused(f"bias is {bias.shape}, but axis {axis} of x has {x.shape[axis]} channels")
    return [x.shape]


_FORMATS = ("NHWC", "NCHW", "NDHWC", "NCDHW")


def _bias_calls(shape: Shape) -> Iterator[Sample]:
    for name in _FORMATS:
        if 0 <= (axis := _channel_axis(name, len(shape))) < len(shape):
            yield Sample((shape, (shape[axis],)), {"data_format": name})


@operator(
    Input("x"),
    Input("bias", "One value per channel."),
    outputs=(Output("y"),),
    signatures=signatures("T T -> T", T=(*FLOATS, "int32", "int64")),
    shapes=_bias_shapes,
    arrange=_bias_calls,
    forms=(
        Form("... C, C", attrs={"data_format": "NHWC"}),
        Form("B C H W, C", roles={"B": "batch"}, name="NCHW", attrs={"data_format": "NCHW"}),
    ),
    attrs=(Attr("data_format", "str", "NHWC", "Says where the channels are.", choices=_FORMATS),),
    family="arithmetic",
    formula="y = x + bias[c], where c is the channel of the element",
    bound=_ONE_ROUNDING + " Integers wrap.",
    constraints=("bias has rank 1, and the length of x's channel axis.",),
    example=Example(([[1, 2], [3, 4]], [10, 20])),
)
def bias_add(x: Array, bias: Array, *, data_format: str) -> Array:
    """Add one value to each channel.

    Channels are axis 1 for NCHW and NCDHW, and the last axis for NHWC and NDHWC, at any rank.
    """
    axis = _channel_axis(data_format, x.ndim)
    return np.asarray(x + bias.reshape(_from_axis(bias.shape, axis, x.ndim)))


def _slopes(weight: Shape, x: Shape) -> Shape:
    per_channel = len(weight) == 1 and weight == x[1:2]
    return _from_axis(weight, 1, len(x)) if per_channel else () if weight == (1,) else weight


def _prelu_shapes(x: Spec, weight: Spec) -> list[Shape]:
    if not _broadcasts(_slopes(weight.shape, x.shape), x.shape):
        raise Refused(
            f"weight is {weight.shape}: it neither fits axis 1 of {x.shape} nor broadcasts"
        )
    return [x.shape]


def _prelu_calls(shape: Shape) -> Iterator[Sample]:
    for weight in dict.fromkeys([shape[1:2] or (1,), (1,), shape, shape[-1:], ()]):
        yield Sample((shape, weight))


def _leaky(x: Array, weight: Array, shape: Shape) -> Array:
    return np.where(x > 0, x, weight.reshape(shape) * x)


def _trailing(x: Array, weight: Array) -> Array:
    fits = _broadcasts(weight.shape, x.shape)
    return _leaky(x, weight, weight.shape if fits else _slopes(weight.shape, x.shape))


@operator(
    Input("x"),
    Input("weight", "The slopes: one for all, one per channel, or any that broadcast to x."),
    outputs=(Output("y"),),
    signatures=signatures("T T -> T", T=FLOATS),
    shapes=_prelu_shapes,
    arrange=_prelu_calls,
    forms=(
        Form("B C, C", roles={"B": "batch"}),
        Form("B C W, C", roles={"B": "batch"}, name="channels"),
        Form("B C, 1", roles={"B": "batch"}, name="one-slope"),
    ),
    family="activation",
    formula="y = x if x > 0, else weight * x",
    bound=_ONE_ROUNDING,
    constraints=("weight has rank 1 and the length 1 or that of x's axis 1, or broadcasts to x.",),
    boundaries={"x": (0,)},
    variants=(
        Variant(
            "trailing", "A weight that fits both axis 1 and the last takes the last.", _trailing
        ),
    ),
    example=Example(([[-2, -2], [3, 3]], [0.25, 0.5])),
)
def prelu(x: Array, weight: Array) -> Array:
    """Scale the elements of x that are not positive by learned slopes.

    A weight of rank 1 runs along axis 1 if it has that length. Any other broadcasts as in numpy.
    """
    return _leaky(x, weight, _slopes(weight.shape, x.shape))

"""The gradients of batch normalisation."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.elementwise import common_shape
from opref._families.forms import folding
from opref._families.plain import plain
from opref._ops.normalisation import _channels as channels
from opref._ops.normalisation._gradients import DY, EMPTY, ROW, X, backward, forward_statistics
from opref._ops.normalisation._standardising import inverse_root
from opref.declare import (
    Attr,
    Axes,
    Call,
    Example,
    Gradient,
    Input,
    Output,
    Sample,
    Shape,
    Signature,
    Spec,
)


def _batch_shapes(
    dy: Spec, x: Spec, scale: Spec, mean: Spec, rstd: Spec, _: Spec | None, **attrs: Any
) -> list[Shape]:
    parameters = {"scale": scale, "saved_mean": mean, "saved_rstd": rstd}
    each = (channels.channel_count(x, attrs["data_format"], **parameters),)
    return [common_shape({"dy": dy, "x": x}), each, each]


def _batch_calls(shape: Shape) -> Iterator[Sample]:
    for mode in ({}, {"is_training": False}):
        yield Sample((shape, shape, *[shape[1:2]] * 3, None), mode)
        yield Sample((shape, shape, *[shape[-1:]] * 3, None), mode | channels.CHANNELS_LAST)


def _batch_backward(dy: Any, x: Any, scale: Any, mean: Any, spread: Any, **attrs: Any) -> Any:
    """`spread` is rstd in training, and the variance in inference."""
    layout, training = attrs["data_format"], attrs["is_training"]
    axes = channels.other_axes(x.ndim, layout)
    rstd = spread if training else inverse_root(spread, attrs["epsilon"])
    mean, rstd, gamma = (channels.per_channel(each, x.ndim, layout) for each in (mean, rstd, scale))
    return backward(dy, x, mean, rstd, gamma, axes if training else None, axes)


def _batch_axes(call: Call) -> Axes:
    return channels.other_axes(len(call.outputs[0].shape), call.attrs["data_format"])


@plain(
    DY,
    X,
    Input("scale", "The forward scale."),
    Input("saved_mean", "That output of batch_norm."),
    Input("saved_rstd", "That output of batch_norm: in inference, the variance.", domain=(0.1, 2)),
    Input("reserve_space_3", "CANN's rows may have it. It is not read.", optional=True),
    outputs=(Output("dx"), Output("dscale"), Output("doffset")),
    signatures=[Signature((t, t, p, p, p, p), (t, p, p)) for t, p in channels.PAIRS],
    shapes=_batch_shapes,
    arrange=channels.images(_batch_calls),
    forms=(
        folding("S C R, S C R, C, C, C, None", attrs={"data_format": "NCHW"}),
        folding("R C, R C, C, C, C, None", "channels-last", attrs=channels.CHANNELS_LAST),
    ),
    family="normalisation",
    attrs=(
        channels.epsilon("epsilon"),
        channels.DATA_FORMAT,
        Attr("is_training", "bool", True, "The statistics are the batch's.", aliases=("training",)),
    ),
    formula=(
        "rstd = saved_rstd if is_training, else (saved_rstd + epsilon) ** -0.5\n"
        "h = (x - saved_mean) * rstd, t = dy * scale\n"
        "dx = rstd * (t - avg(t) - h * avg(t * h)) by channel if is_training, else rstd * t\n"
        "dscale = sum(dy * h), doffset = sum(dy) over each channel"
    ),
    constraints=("dy and x have one shape, and the next three one element for each channel.",),
    gradient=Gradient("batch_norm", grad="dy", x="x"),
    prepare=forward_statistics(lambda call, x: (x, _batch_axes(call))),
    reduces=lambda call: dict.fromkeys(("dy", "x"), _batch_axes(call)),
    ignored=("output_mask",),
    spare_outputs=("reserve_space_4", "reserve_space_5"),
    example=Example(([[ROW[0]]], [[ROW[1]]], [1], [0], [1], None)),
    bound=EMPTY,
    traits=(),
)
def batch_norm_grad(
    dy: Any, x: Any, scale: Any, saved_mean: Any, saved_rstd: Any, _: Any, **attrs: Any
) -> Any:
    """Carry a gradient back through batch_norm, to x, the scale and the offset.

    Unlike batch_norm it assumes training. All three results are due, whatever CANN's output_mask.
    """
    return _batch_backward(dy, x, scale, saved_mean, saved_rstd, **attrs)


def _v3_shapes(dy: Spec, x: Spec, *parameters: Spec, **attrs: Any) -> list[Shape | None]:
    names = "weight", "running_mean", "running_var", "save_mean", "save_rstd"
    named = dict(zip(names, parameters, strict=True))
    each = (channels.channel_count(x, attrs["data_format"], **named),)
    return [common_shape({"dy": dy, "x": x}), *[each if attrs["is_training"] else None] * 2]


def _v3_calls(shape: Shape) -> Iterator[Sample]:
    for each in _batch_calls(shape):
        yield Sample((shape, shape, *each.shapes[2:3] * 5), each.attrs)


def _v3_statistics(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    """Those of x in training, and a running variance that is not negative."""
    prepared = forward_statistics(lambda call, x: (x, _batch_axes(call)))(call, inputs, rng)
    return [*prepared[:4], np.abs(prepared[4]), *prepared[5:]]


@plain(
    DY,
    X,
    Input("weight", "The forward scale."),
    Input("running_mean", "Read in inference."),
    Input("running_var", "Read in inference.", domain=(0.1, 2)),
    Input("save_mean", "That output of batch_norm_v3. Read in training."),
    Input("save_rstd", "Likewise.", domain=(0.5, 2)),
    outputs=(
        Output("dx"),
        Output("dweight", "Only in training.", optional=True),
        Output("dbias", "Only in training.", optional=True),
    ),
    signatures=[
        Signature((t, t, p, r, r, "float32", "float32"), (t, p, p)) for t, p, r in channels.TRIPLES
    ],
    shapes=_v3_shapes,
    arrange=channels.images(_v3_calls),
    forms=(
        folding("S C R, S C R, C, C, C, C, C", attrs={"data_format": "NCHW"}),
        folding("S R C, S R C, C, C, C, C, C", "channels-last", attrs=channels.CHANNELS_LAST),
    ),
    family="normalisation",
    attrs=(
        Attr("is_training", "bool", True, "The statistics are the batch's."),
        channels.epsilon("epsilon"),
        channels.FORMAT_OF_X,
    ),
    formula=(
        "If is_training, with h = (x - save_mean) * save_rstd and t = dy * weight:\n"
        "dx = save_rstd * (t - avg(t) - h * avg(t * h)) by channel\n"
        "dweight = sum(dy * h), dbias = sum(dy) over each channel\n"
        "Unless is_training:\n"
        "dx = dy * weight * (running_var + epsilon) ** -0.5"
    ),
    constraints=("dy and x have one shape, and the others one element for each channel.",),
    prepare=_v3_statistics,
    reduces=lambda call: dict.fromkeys(
        ("dy", "x") if call.attrs["is_training"] else (), _batch_axes(call)
    ),
    example=Example(([[ROW[0]]], [[ROW[1]]], [1], [0], [1], [0], [1])),
    bound=EMPTY,
    traits=(),
)
def batch_norm_grad_v3(dy: Any, x: Any, weight: Any, *statistics: Any, **attrs: Any) -> Any:
    """Apply batch_norm_grad, with the running and the saved statistics as separate inputs."""
    mean, spread = statistics[2:] if attrs["is_training"] else statistics[:2]
    return _batch_backward(dy, x, weight, mean, spread, **attrs)

"""Batch normalisation, in inference and in training."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opref._families.derived_bound import derived_bound
from opref._families.forms import folding
from opref._families.reduction import reshaped
from opref._ops.normalisation import _channels as channels
from opref._ops.normalisation._standardising import affine, inverse_root
from opref.bounds._sums import count, overflows
from opref.declare import (
    Array,
    Attr,
    Axes,
    Call,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Signature,
    Spec,
    Variant,
    operator,
)

_TRAINING = {"is_training": True}
_FORMS: tuple[tuple[str, str, dict[str, Any]], ...] = (
    ("training", "S C R", _TRAINING),
    ("inference", "S C R", {}),
    ("training-channels-last", "S R C", _TRAINING | channels.CHANNELS_LAST),
    ("inference-channels-last", "S R C", channels.CHANNELS_LAST),
    ("training-matrix", "R C", _TRAINING),
)


def _shapes(
    x: Spec,
    scale: Spec | None,
    offset: Spec | None,
    mean: Spec | None,
    variance: Spec | None,
    *,
    data_format: str,
    is_training: bool,
    **_: Any,
) -> list[Shape]:
    if not (is_training or (mean and variance)):
        raise Refused("inference needs mean and variance")
    parameters = {"scale": scale, "offset": offset, "mean": mean, "variance": variance}
    return [x.shape, *[(channels.channel_count(x, data_format, **parameters),)] * 4]


def _calls(shape: Shape) -> Iterator[Sample]:
    first, last = shape[1:2], shape[-1:]
    for mode in (_TRAINING, {}):
        yield Sample((shape, *[first] * 4), mode)
        yield Sample((shape, *[last] * 4), mode | channels.CHANNELS_LAST)
        yield Sample((shape, None, None, first, first), mode)
    yield Sample((shape, first, first, None, None), _TRAINING)


def _form(name: str, shape: str, attrs: dict[str, Any]) -> Form:
    usual = {"is_training": False, "data_format": "NCHW"}
    return folding(f"{shape}, C, C, C, C", name, attrs=usual | attrs)


def _reduces(call: Call) -> dict[str, Axes]:
    axes = channels.other_axes(len(call.outputs[0].shape), call.attrs["data_format"])
    return {"x": axes} if call.attrs["is_training"] else {}


@derived_bound
def _inference(x: Array, scale: Any, offset: Any, mean: Any, variance: Any, epsilon: float) -> Any:
    return affine((x - mean) * inverse_root(variance, epsilon), scale, offset)


def _running(old: Array | float, new: Estimate, gain: float, factor: float) -> Estimate:
    """The old statistic, moved by `factor` toward `gain` times the new one."""
    target, weight = new.value * gain, abs(factor) * gain
    size = (np.abs(old) + np.abs(target)) * max(abs(factor), abs(1 - factor))
    assert new.error is not None
    return Estimate(
        (1 - factor) * old + factor * target,
        weight * new.error + 10 * size,
        weight * new.underflow + 4,
        signed_zero=False,
        # Whether a term is skipped or multiplied by 0, and so what an infinity gives, is open.
        unspecified=new.unspecified
        | overflows(2 * size)
        | np.isinf(size)
        | (np.isnan(size) & (factor in (0, 1) or gain == np.inf)),
    )


@operator(
    Input("x"),
    Input("scale", "1 if absent.", optional=True),
    Input("offset", "0 if absent.", optional=True),
    Input("mean", "The running mean; in training 0 if absent.", optional=True),
    Input(
        "variance", "The running variance; in training 1 if absent.", optional=True, domain=(0.1, 2)
    ),
    outputs=(
        Output("y"),
        Output("running_mean", "mean after this batch; a copy in inference.", optional=True),
        Output("running_variance", "Likewise for variance.", optional=True),
        Output("saved_mean", "The batch's mean; in inference a copy of mean.", optional=True),
        Output("saved_rstd", "The batch's rstd; in inference a copy of variance.", optional=True),
    ),
    signatures=[Signature((t, p, p, p, p), (t, p, p, p, p)) for t, p in channels.PAIRS],
    shapes=_shapes,
    arrange=channels.images(_calls),
    forms=tuple(_form(*each) for each in _FORMS),
    family="normalisation",
    attrs=(
        channels.epsilon("epsilon"),
        channels.DATA_FORMAT,
        Attr("is_training", "bool", False, "Use the batch's statistics.", aliases=("training",)),
        Attr(
            "exponential_avg_factor",
            "float",
            0.1,
            "The batch's share in the running statistics: PyTorch's momentum, or 1 less ONNX's.",
            samples=(0.7, 1.0),
            aliases=("momentum",),
        ),
        Attr("correction", "int", 1, "0 keeps the running variance biased, as ONNX does.", (1, 0)),
    ),
    formula=(
        "m = avg(x) over each channel if is_training, else mean\n"
        "v = avg((x - m) ** 2) over each channel if is_training, else variance\n"
        "rstd = (v + epsilon) ** -0.5\n"
        "y = (x - m) * rstd * scale + offset\n"
        "If is_training, with f = exponential_avg_factor, and K = size of a channel:\n"
        "running_mean = (1 - f) * mean + f * m\n"
        "running_variance = (1 - f) * variance + f * v * K / (K - correction)"
    ),
    bound=(
        "In inference it is derived from the formula. In training: "
        f"{channels.BOUND} A running statistic inherits its share of the batch's error, and adds "
        "10 roundings of the old and the new value. It is unspecified if one of them is infinite, "
        "or if K does not exceed correction."
    ),
    constraints=(
        "x has rank 2 or more, and the other inputs have one element for each channel.",
        "Inference needs mean and variance.",
    ),
    reduces=_reduces,
    spare_outputs=("reserve_space_3",),
    example=Example(([[1, 10], [3, 30]], [1, 2], [0, 1], [0, 0], [1, 1]), _TRAINING),
    sums_apart=True,
    traits=(),
)
def batch_norm(*inputs: Any, **attrs: Any) -> tuple[Any, ...]:
    """Normalise each channel by its running statistics or by the batch's, then scale and shift.

    The inputs, outputs and attributes are CANN's, and the defaults PyTorch's. CANN's own are NHWC,
    training, an epsilon of 1e-4 and a factor of 1. The running statistics are new tensors.
    """
    return _by_channel(*inputs, **attrs)[:5]


def _by_channel(
    x: Array,
    scale: Array | None,
    offset: Array | None,
    mean: Array | None,
    variance: Array | None,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
    exponential_avg_factor: float,
    correction: int,
) -> tuple[Any, ...]:
    """The outputs of batch_norm, and then the variance that y comes from."""
    gain, shift, old_mean, old_variance = (
        channels.per_channel(each, x.ndim, data_format) for each in (scale, offset, mean, variance)
    )
    if not is_training:
        y = _inference(x, gain, shift, old_mean, old_variance, epsilon)
        return y, mean, variance, mean, variance, variance
    axes = channels.other_axes(x.ndim, data_format)
    y, new_mean, new_variance, rstd = channels.normalised(x, gain, shift, axes, epsilon)
    k, factor = count(x.shape, axes), exponential_avg_factor
    bessel = k / (k - correction) if k > correction else np.inf
    statistics = (
        _running(0.0 if old_mean is None else old_mean, new_mean, 1, factor),
        _running(1.0 if old_variance is None else old_variance, new_variance, bessel, factor),
        new_mean,
        rstd,
        new_variance,
    )
    return y, *(reshaped(each, (rstd.value.size,)) for each in statistics)


def _v3_shapes(x: Spec, *parameters: Spec, **attrs: Any) -> list[Shape | None]:
    named = dict(zip(("weight", "bias", "running_mean", "running_var"), parameters, strict=True))
    each = (channels.channel_count(x, attrs["data_format"], **named),)
    return [x.shape, each, each, *[each if attrs["is_training"] else None] * 2]


def _v3_calls(shape: Shape) -> Iterator[Sample]:
    for mode in ({}, {"is_training": False}):
        yield Sample((shape, *[shape[1:2]] * 4), mode)
        yield Sample((shape, *[shape[-1:]] * 4), mode | channels.CHANNELS_LAST)


def _v3(*inputs: Array, momentum: float, saves_variance: bool, **attrs: Any) -> tuple[Any, ...]:
    *rest, rstd, variance = _by_channel(
        *inputs, exponential_avg_factor=momentum, correction=1, **attrs
    )
    return *rest, variance if saves_variance else rstd


@operator(
    Input("x"),
    Input("weight", "The scale."),
    Input("bias", "The offset."),
    Input("running_mean"),
    Input("running_var", domain=(0.1, 2)),
    outputs=(
        Output("y"),
        Output("new_mean", "running_mean after this batch.", updates="running_mean"),
        Output("new_var", "running_var after this batch.", updates="running_var"),
        Output("save_mean", "The batch's mean. Only in training.", optional=True),
        Output("save_rstd", "The batch's rstd. Only in training.", optional=True),
    ),
    signatures=[
        Signature((t, p, p, r, r), (t, r, r, "float32", "float32")) for t, p, r in channels.TRIPLES
    ],
    shapes=_v3_shapes,
    arrange=channels.images(_v3_calls),
    forms=tuple(_form(*each) for each in _FORMS[:4]),
    family="normalisation",
    attrs=(
        channels.epsilon("epsilon"),
        Attr("momentum", "float", 0.1, "The batch's share in the running statistics.", (), (0.7,)),
        Attr("is_training", "bool", True, "Use the batch's statistics.", aliases=("training",)),
        channels.FORMAT_OF_X,
    ),
    formula=(
        "m = avg(x) over each channel if is_training, else running_mean\n"
        "v = avg((x - m) ** 2) over each channel if is_training, else running_var\n"
        "save_mean = m, save_rstd = (v + epsilon) ** -0.5\n"
        "y = (x - m) * save_rstd * weight + bias\n"
        "If is_training, with K = size of a channel:\n"
        "new_mean = (1 - momentum) * running_mean + momentum * m\n"
        "new_var = (1 - momentum) * running_var + momentum * v * K / (K - 1)"
    ),
    bound="That of batch_norm.",
    constraints=("x has rank 2 or more, and the other inputs have one element for each channel.",),
    variants=(
        Variant(
            "saves_variance",
            "save_rstd holds v, as on Ascend chips before the 950.",
            partial(_v3, saves_variance=True),
        ),
    ),
    prepare=lambda call, inputs, _: [*inputs[:4], np.abs(inputs[4])],
    reduces=_reduces,
    example=Example(([[1, 10], [3, 30]], [1, 2], [0, 1], [0, 0], [1, 1])),
    sums_apart=True,
    traits=(),
)
def batch_norm_v3(*inputs: Array, **attrs: Any) -> tuple[Any, ...]:
    """Apply batch_norm, and update the running statistics in place, as PyTorch does.

    In inference they stay as they are. No elements leave the statistics of training unspecified.
    """
    return _v3(*inputs, saves_variance=False, **attrs)

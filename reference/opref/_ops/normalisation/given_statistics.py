"""The steps of batch and instance normalisation that are handed their statistics."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.elementwise import common_shape
from opref._families.forms import folding
from opref._families.general import Declarer
from opref._families.marks import only_where
from opref._families.plain import plain
from opref._ops.normalisation import _channels as channels
from opref._ops.normalisation._standardising import affine, inverse_root
from opref.bounds._sums import count
from opref.declare import (
    FLOATS,
    Attr,
    Axes,
    Call,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Signature,
    Spec,
    signatures,
)

_VARIANCES = (0.1, 2)
_BUILT_IN_EPSILON = 1e-6  # of in_training_update_grad
_FROM_SUMS = """\
K = number of elements in a channel
m = sum / K, v = square_sum / K - m * m
y = (x - m) * (v + epsilon) ** -0.5 * scale + offset"""
_USUAL = {"epsilon": 1e-5}


def _update_calls(shape: Shape) -> Iterator[Sample]:
    yield Sample((shape, *[shape[1:2]] * 4), _USUAL)
    yield Sample((shape, *[shape[-1:]] * 4), _USUAL | channels.CHANNELS_LAST)


def _update(formula: str, *statistics: Output) -> Declarer:
    def shapes(x: Spec, *parameters: Spec, data_format: str, **_: Any) -> list[Shape]:
        named = dict(zip(("sum", "square_sum", "scale", "offset"), parameters, strict=True))
        return [x.shape, *[(channels.channel_count(x, data_format, **named),)] * len(statistics)]

    wide = ("float32",)
    return plain(
        Input("x"),
        # These domains keep the variance positive, however few elements a channel has.
        Input("sum", "That of x over each channel.", domain=(-1, 1)),
        Input("square_sum", "That of x * x over each channel.", domain=(1.5, 8)),
        Input("scale"),
        Input("offset"),
        outputs=(Output("y"), *statistics),
        signatures=[Signature((t, *wide * 4), (t, *wide * len(statistics))) for t in FLOATS],
        shapes=shapes,
        arrange=channels.images(_update_calls),
        forms=(
            Form("M C R, C, C, C, C", "M >= 1 and R >= 1", attrs=_USUAL | {"data_format": "NCHW"}),
            Form(
                "M R C, C, C, C, C",
                "M >= 1 and R >= 1",
                name="channels-last",
                attrs=_USUAL | channels.CHANNELS_LAST,
            ),
        ),
        family="normalisation",
        attrs=(
            Attr("epsilon", "float", None, "Added to the variance.", samples=(1e-5, 0.1, 0.0)),
            channels.FORMAT_OF_X,
        ),
        formula=f"{_FROM_SUMS}\n{formula}",
        bound="The statistics of a channel without elements are unspecified.",
        constraints=("x has rank 2 or more, and the others have one element for each channel.",),
        example=Example(([[1, 10], [3, 30]], [4, 40], [10, 1000], [1, 2], [0, 1]), _USUAL),
        traits=(),
    )


def _from_sums(
    x: Any, total: Any, squares: Any, scale: Any, offset: Any, *, epsilon: float, data_format: str
) -> tuple[Any, Any, Any]:
    """Returns y, the mean and the biased variance."""
    k = count(x.shape, channels.other_axes(x.ndim, data_format))
    mean = only_where(k > 0, total / max(k, 1))
    variance = squares / max(k, 1) - mean * mean
    centre, rstd, gain, shift = (
        channels.per_channel(each, x.ndim, data_format)
        for each in (mean, inverse_root(variance, epsilon), scale, offset)
    )
    return affine((x - centre) * rstd, gain, shift), mean, variance


@_update("batch_mean = m, batch_variance = v", Output("batch_mean"), Output("batch_variance"))
def bn_training_update_v2(*inputs: Any, **attrs: Any) -> Any:
    """Normalise each channel of a batch, given its sum and its sum of squares.

    It is the second half of batch_norm in training. The sums are taken on trust.
    """
    return _from_sums(*inputs, **attrs)


@_update(
    "batch_mean = m, batch_variance = v * (K / (K - 1) if K > 1, else 0)\n"
    "reserve_1 = m, reserve_2 = v",
    Output("batch_mean"),
    Output("batch_variance", "With Bessel's correction."),
    Output("reserve_1", "The mean again, for the gradient."),
    Output("reserve_2", "The biased variance, for the gradient."),
)
def bn_training_update_v3(x: Any, *parameters: Any, **attrs: Any) -> Any:
    """Apply bn_training_update_v2, and return the unbiased variance as well as the biased one."""
    y, mean, variance = _from_sums(x, *parameters, **attrs)
    k = count(x.shape, channels.other_axes(x.ndim, attrs["data_format"]))
    return y, mean, variance * (k / (k - 1) if k > 1 else 0.0), mean, variance


def _inference_shapes(
    x: Spec, gamma: Spec | None, beta: Spec | None, mean: Spec, variance: Spec, **_: Any
) -> list[Shape]:
    slices = channels.channel_count(x, "NCHW") * x.shape[0]
    if (gamma is None) != (beta is None):
        raise Refused("gamma and beta must be given together, or not at all")
    named = {"gamma": gamma, "beta": beta, "mean": mean, "variance": variance}
    for name, spec in named.items():
        if spec and spec.size != slices:
            raise Refused(f"x has {slices} slices, but {name} has {spec.size} elements")
    return [x.shape, mean.shape, variance.shape]


def _inference_calls(shape: Shape) -> Iterator[Sample]:
    yield Sample((shape, *[shape[:2]] * 4))
    yield Sample((shape, None, None, *[shape[:2]] * 2))


@plain(
    Input("x"),
    Input("gamma", "The scale of each slice; 1 if absent.", optional=True),
    Input("beta", "The offset of each slice; 0 if absent.", optional=True),
    Input("mean", "That of each slice."),
    Input("variance", "That of each slice.", domain=_VARIANCES),
    outputs=(Output("y"), Output("batch_mean"), Output("batch_variance")),
    signatures=signatures("T F F F F -> T F F", T=FLOATS[:2], F=("float32",)),
    shapes=_inference_shapes,
    arrange=channels.images(_inference_calls),
    forms=(Form("M C R, M C, M C, M C, M C"), Form("M C R, None, None, M C, M C", name="plain")),
    family="normalisation",
    attrs=(channels.epsilon("epsilon"),),
    formula=(
        "y = (x - mean) * (variance + epsilon) ** -0.5 * gamma + beta\n"
        "batch_mean = mean, batch_variance = variance"
    ),
    constraints=(
        "x has rank 2 or more. The others have one element for each slice, in any shape.",
        "gamma and beta are given together, or not at all.",
    ),
    example=Example(([[[1, 3], [5, 7]]], [[1, 2]], [[0, 1]], [[2, 6]], [[1, 4]])),
    traits=(),
)
def in_infer_v2(x: Any, gamma: Any, beta: Any, mean: Any, variance: Any, *, epsilon: float) -> Any:
    """Apply instance normalisation with given statistics, and pass those on.

    A slice is one channel of one sample, and has a scale and an offset of its own.
    """
    kept = x.shape[:2] + (1,) * (x.ndim - 2)
    gain, shift = (each if each is None else each.reshape(kept) for each in (gamma, beta))
    h = (x - mean.reshape(kept)) * inverse_root(variance, epsilon).reshape(kept)
    return affine(h, gain, shift), mean, variance


def _slice_axes(x: Shape, statistics: Shape) -> Axes:
    if len(x) != len(statistics) or any(n not in (1, x[i]) for i, n in enumerate(statistics)):
        raise Refused(f"statistics of the shape {statistics} do not fit an x of the shape {x}")
    return tuple(i for i, n in enumerate(statistics) if n != x[i])


def _grad_shapes(dy: Spec, x: Spec, variance: Spec, mean: Spec) -> list[Shape]:
    statistics = common_shape({"variance": variance, "mean": mean})
    _slice_axes(common_shape({"dy": dy, "x": x}), statistics)
    return [statistics, statistics]


def _grad_calls(shape: Shape) -> Iterator[Sample]:
    """In NDC1HWC0, which is the one format of CANN's kernel, and with about as many elements."""
    samples, blocks = shape[0], -(-shape[1] // 16)
    image, kept = (samples, 1, blocks, 1, math.prod(shape[2:]), 16), (samples, 1, blocks, 1, 1, 16)
    yield Sample((image, image, kept, kept))


def _grad_axes(call: Call) -> dict[str, Axes]:
    assert call.inputs[0]
    return dict.fromkeys(("dy", "x"), _slice_axes(call.inputs[0].shape, call.outputs[0].shape))


@plain(
    Input("dy", "The incoming gradient."),
    Input("x", "The forward input."),
    Input("variance", "That of each slice.", domain=_VARIANCES),
    Input("mean", "That of each slice."),
    outputs=(Output("res_gamma", "Shaped like mean."), Output("res_beta", "Shaped like mean.")),
    signatures=signatures("T T F F -> F F", T=FLOATS[:2], F=("float32",)),
    shapes=_grad_shapes,
    arrange=channels.images(_grad_calls),
    forms=(folding("M S C 1 R 16, M S C 1 R 16, M 1 C 1 1 16, M 1 C 1 1 16", most_work=1 << 15),),
    family="normalisation",
    formula=(
        "h = (x - mean) * (variance + 1e-6) ** -0.5\n"
        "res_gamma = sum(dy * h), res_beta = sum(dy) over each slice"
    ),
    bound="An empty slice gives zeros.",
    constraints=(
        "dy and x have one shape. variance and mean have it too, but for a length of 1 along each "
        "axis that a slice spans.",
    ),
    reduces=_grad_axes,
    example=Example(([[1, 0, 0, 0]], [[-1, -1, 1, 1]], [[1]], [[0]])),
    traits=(),
)
def in_training_update_grad(dy: Any, x: Any, variance: Any, mean: Any) -> Any:
    """Take each sample's share of the gradients of gamma and beta in instance normalisation.

    CANN's kernel takes NDC1HWC0, in which a slice spans the axes 1, 3 and 4.
    """
    axes = _slice_axes(x.shape, mean.shape)
    h = (x - mean) * inverse_root(variance, _BUILT_IN_EPSILON)
    return np.sum(dy * h, axes, keepdims=True), np.sum(dy, axes, keepdims=True)

"""The gradients of layer, batch, group and instance normalisation."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from opref._families.elementwise import common_shape
from opref._families.forms import folding
from opref._families.general import Declarer
from opref._families.plain import plain
from opref._families.reduction import reduced_shape
from opref._ops.normalisation import _channels as channels
from opref._ops.normalisation._standardising import inverse_root
from opref._ops.normalisation.group_norm import (
    NO_GROUPS,
    NUM_GROUPS,
    group_counts,
    group_forms,
    statistics_shape,
)
from opref.bounds._sums import add_up, count
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Axes,
    Call,
    Example,
    Gradient,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Signature,
    Spec,
    round_to,
)
from opref.dtypes import dtype_name, widen

_DY, _X = Input("dy", "The incoming gradient."), Input("x", "The forward input.")
_MEAN, _GAMMA = Input("mean", "The forward mean."), Input("gamma", "The forward scale.")
_RSTD = Input("rstd", "The forward rstd.", domain=(0.5, 2))
_VARIANCE = Input("variance", "The forward variance.", domain=(0.1, 2))
_OUTPUTS = (Output("dx"), Output("dgamma"), Output("dbeta"))
_FORMULA = """\
h = (x - mean) * rstd, t = dy * gamma
dx = rstd * (t - avg(t) - h * avg(t * h)) over each slice
dgamma = sum(dy * h), dbeta = sum(dy) over the elements of one gamma"""
_EMPTY = "No elements give the parameters a gradient of 0."
_FROM_VARIANCE = f"rstd = (variance + epsilon) ** -0.5\n{_FORMULA}"
_ROW = [1, 0, 0, 0], [-1, -1, 1, 1]  # dy, and an x of mean 0 and variance 1


def _backward(
    dy: Any, x: Any, mean: Any, rstd: Any, gamma: Any, slices: Axes | None, across: Axes
) -> tuple[Any, Any, Any]:
    """Without `slices`, the statistics are constants."""
    h, t = (x - mean) * rstd, dy * gamma
    if slices is not None:
        t = t - t.mean(slices, keepdims=True) - h * (t * h).mean(slices, keepdims=True)
    return t * rstd, (dy * h).sum(across), dy.sum(across)


def _forward_statistics(
    slices: Callable[[Call, Array], tuple[Array, Axes]],
) -> Callable[[Call, list[Any], np.random.Generator], list[Any]]:
    """A `prepare` that gives the statistics of x. `slices` says how x is cut."""

    @np.errstate(all="ignore")
    def prepare(call: Call, inputs: list[Any], _: np.random.Generator) -> list[Any]:
        if not call.attrs.get("is_training", True):
            return inputs
        named = {part.name: x for part, x in zip(call.inputs.parts, inputs, strict=True)}
        x, axes = slices(call, widen(named["x"]))
        k = max(count(x.shape, axes), 1)
        mean = add_up(x, axes) / k
        variance = add_up(np.square(x - mean), axes) / k
        found = {"mean": mean, "variance": variance, "rstd": inverse_root(variance, 1e-5)}
        for name, old in named.items():
            if (new := found.get(name.removeprefix("saved_").removeprefix("save_"))) is not None:
                named[name] = round_to(new, dtype_name(old.dtype)).reshape(old.shape)
        return list(named.values())

    return prepare


def _layer_axes(inputs: Sequence[Spec | None]) -> Axes:
    x, gamma = inputs[1], inputs[-1]
    assert x is not None
    assert gamma is not None
    if not gamma.shape or x.shape[-len(gamma.shape) :] != gamma.shape:
        raise Refused(f"gamma is {gamma.shape}, which is not how the shape {x.shape} ends")
    return tuple(range(len(x.shape) - len(gamma.shape), len(x.shape)))


def _layer_shapes(
    dy: Spec, x: Spec, spread: Spec, mean: Spec, gamma: Spec, **_: Any
) -> list[Shape]:
    shape = common_shape({"dy": dy, "x": x})
    slices = math.prod(shape[: _layer_axes((dy, x, gamma))[0]])
    if spread.size != slices or mean.size != slices:
        raise Refused(f"x has {slices} slices, but its statistics {spread.size} and {mean.size}")
    return [shape, gamma.shape, gamma.shape]


def _layer_calls(shape: Shape) -> Iterator[Sample]:
    for k in range(1, len(shape) + 1):
        yield Sample((shape, shape, *[shape[:-k] + (1,) * k] * 2, shape[-k:]))


def _of_layer(spread: Input, formula: str, *attrs: Attr) -> Declarer:
    # The dtypes of x, of the statistics, of gamma and of its gradient.
    dtypes = [(t, p, p, p) for t, p in channels.PAIRS]
    dtypes += [(t, "float32", t, d) for t in FLOATS[1:] for d in (t, "float32")]
    return plain(
        _DY,
        _X,
        spread,
        _MEAN,
        _GAMMA,
        outputs=_OUTPUTS,
        signatures=[Signature((t, t, s, s, p), (t, d, d)) for t, s, p, d in dtypes],
        shapes=_layer_shapes,
        arrange=_layer_calls,
        forms=(folding("... R, ... R, ... 1, ... 1, R"),),
        family="normalisation",
        attrs=attrs,
        formula=formula,
        constraints=(
            "dy and x have one shape, and gamma has its last dimensions, which a slice spans.",
            f"{spread.name} and mean have one element for each slice, in any shape.",
        ),
        gradient=Gradient("layer_norm_v3", grad="dy", x="x"),
        prepare=_forward_statistics(lambda call, x: (x, _layer_axes(call.inputs))),
        reduces=lambda call: dict.fromkeys(("dy", "x"), _layer_axes(call.inputs)),
        ignored=("output_mask",),
        example=Example((*_ROW, [1], [0], [1, 1, 1, 1])),
        bound=_EMPTY,
        traits=(),
    )


def _layer_backward(dy: Any, x: Any, rstd: Any, mean: Any, gamma: Any) -> tuple[Any, Any, Any]:
    rows = x.ndim - gamma.ndim
    mean, rstd = (each.reshape(x.shape[:rows] + (1,) * gamma.ndim) for each in (mean, rstd))
    return _backward(dy, x, mean, rstd, gamma, tuple(range(rows, x.ndim)), tuple(range(rows)))


@_of_layer(_VARIANCE, _FROM_VARIANCE, channels.epsilon("epsilon"))
def layer_norm_grad(
    dy: Any, x: Any, variance: Any, mean: Any, gamma: Any, *, epsilon: float
) -> Any:
    """Carry a gradient back through layer normalisation, given each slice's variance and mean.

    CANN's kernel has no such attribute: its epsilon is 1e-12 for float32, and otherwise 1e-5.
    """
    return _layer_backward(dy, x, inverse_root(variance, epsilon), mean, gamma)


@_of_layer(_RSTD, _FORMULA)
def layer_norm_grad_v3(dy: Any, x: Any, rstd: Any, mean: Any, gamma: Any) -> Any:
    """Carry a gradient back through layer normalisation, given rstd and the mean, as in PyTorch."""
    return _layer_backward(dy, x, rstd, mean, gamma)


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
    return _backward(dy, x, mean, rstd, gamma, axes if training else None, axes)


def _batch_axes(call: Call) -> Axes:
    return channels.other_axes(len(call.outputs[0].shape), call.attrs["data_format"])


@plain(
    _DY,
    _X,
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
    prepare=_forward_statistics(lambda call, x: (x, _batch_axes(call))),
    reduces=lambda call: dict.fromkeys(("dy", "x"), _batch_axes(call)),
    ignored=("output_mask",),
    spare_outputs=("reserve_space_4", "reserve_space_5"),
    example=Example(([[_ROW[0]]], [[_ROW[1]]], [1], [0], [1], None)),
    bound=_EMPTY,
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
    prepared = _forward_statistics(lambda call, x: (x, _batch_axes(call)))(call, inputs, rng)
    return [*prepared[:4], np.abs(prepared[4]), *prepared[5:]]


@plain(
    _DY,
    _X,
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
    example=Example(([[_ROW[0]]], [[_ROW[1]]], [1], [0], [1], [0], [1])),
    bound=_EMPTY,
    traits=(),
)
def batch_norm_grad_v3(dy: Any, x: Any, weight: Any, *statistics: Any, **attrs: Any) -> Any:
    """Apply batch_norm_grad, with the running and the saved statistics as separate inputs."""
    mean, spread = statistics[2:] if attrs["is_training"] else statistics[:2]
    return _batch_backward(dy, x, weight, mean, spread, **attrs)


def _group_shapes(
    dy: Spec, mean: Spec, rstd: Spec, x: Spec, gamma: Spec, *, num_groups: int
) -> list[Shape]:
    wanted = statistics_shape(x, num_groups, gamma=gamma)
    if common_shape({"mean": mean, "rstd": rstd}) != wanted:
        raise Refused(f"mean and rstd must have the shape {wanted}, not {mean.shape}")
    return [common_shape({"dy": dy, "x": x}), gamma.shape, gamma.shape]


def _group_calls(shape: Shape) -> Iterator[Sample]:
    for groups in group_counts(shape):
        each = (shape[0], groups)
        yield Sample((shape, each, each, shape, shape[1:2]), {"num_groups": groups})


@plain(
    _DY,
    _MEAN,
    _RSTD,
    _X,
    _GAMMA,
    outputs=_OUTPUTS,
    signatures=[Signature((t, p, p, t, p), (t, p, p)) for t, p in channels.PAIRS],
    shapes=_group_shapes,
    arrange=channels.images(_group_calls),
    forms=group_forms("{x}, {mean}, {mean}, {x}, {gamma}"),
    family="normalisation",
    attrs=(NUM_GROUPS,),
    formula=_FORMULA,
    constraints=("dy and x have one shape. The others are shaped as in group_norm_v2.",),
    refusals=(NO_GROUPS,),
    gradient=Gradient("group_norm_v2", grad="dy", x="x"),
    prepare=_forward_statistics(
        lambda call, x: (channels.by_group(x, call.attrs["num_groups"]), (2, 3))
    ),
    reduces=lambda call: dict.fromkeys(("dy", "x"), tuple(range(1, len(call.outputs[0].shape)))),
    ignored=("data_format", "dx_is_require", "dgamma_is_require", "dbeta_is_require"),
    example=Example(([[_ROW[0]]], [[0]], [[1]], [[_ROW[1]]], [1]), {"num_groups": 1}),
    bound=_EMPTY,
    traits=(),
)
def group_norm_grad(dy: Any, mean: Any, rstd: Any, x: Any, gamma: Any, *, num_groups: int) -> Any:
    """Carry a gradient back through group_norm_v2, to x, gamma and beta."""
    shape = x.shape
    dy, mean, rstd, x, gamma = (
        channels.by_group(each, num_groups) for each in (dy, mean, rstd, x, gamma[None])
    )
    dx, dgamma, dbeta = _backward(dy, x, mean, rstd, gamma, (2, 3), (0, 3))
    return dx.reshape(shape), dgamma.reshape(shape[1]), dbeta.reshape(shape[1])


def _instance_format(x: Shape, mean: Shape, gamma: Shape) -> str:
    """If both fit, they mean the same."""
    for layout in ("NCHW", "NHWC"):
        each = (x[channels.channel_axis(len(x), layout)],) if len(x) > 1 else None
        kept = reduced_shape(x, channels.other_axes(len(x), layout)[1:], keep=True)
        if (mean, gamma) == (kept, each):
            return layout
    raise Refused(f"statistics of {mean} and a gamma of {gamma} do not fit the channels of {x}")


def _instance_shapes(dy: Spec, x: Spec, variance: Spec, mean: Spec, gamma: Spec, **_: Any) -> Any:
    _instance_format(x.shape, common_shape({"variance": variance, "mean": mean}), gamma.shape)
    return [common_shape({"dy": dy, "x": x}), gamma.shape, gamma.shape]


def _instance_calls(shape: Shape) -> Iterator[Sample]:
    ones = (1,) * (len(shape) - 2)
    yield Sample((shape, shape, *[shape[:2] + ones] * 2, shape[1:2]))
    yield Sample((shape, shape, *[shape[:1] + ones + shape[-1:]] * 2, shape[-1:]))


def _instance_axes(call: Call) -> Axes:
    _, x, _, mean, gamma = (spec.shape for spec in call.inputs if spec)
    return channels.other_axes(len(x), _instance_format(x, mean, gamma))[1:]


@plain(
    _DY,
    _X,
    _VARIANCE,
    _MEAN,
    _GAMMA,
    outputs=_OUTPUTS,
    signatures=[Signature((t, t, p, p, p), (t, p, p)) for t, p in channels.PAIRS],
    shapes=_instance_shapes,
    arrange=channels.images(_instance_calls),
    forms=(
        folding("M C R, M C R, M C 1, M C 1, C"),
        folding("M R C, M R C, M 1 C, M 1 C, C", "channels-last"),
    ),
    family="normalisation",
    attrs=(channels.epsilon("epsilon", 1e-6),),
    formula=_FROM_VARIANCE,
    constraints=("dy and x have one shape. The others are shaped as in instance_norm.",),
    gradient=Gradient("instance_norm", grad="dy", x="x"),
    prepare=_forward_statistics(lambda call, x: (x, _instance_axes(call))),
    reduces=lambda call: dict.fromkeys(("dy", "x"), _instance_axes(call)),
    example=Example(([[_ROW[0]]], [[_ROW[1]]], [[[1]]], [[[0]]], [1])),
    bound=_EMPTY,
    traits=(),
)
def instance_norm_grad(
    dy: Any, x: Any, variance: Any, mean: Any, gamma: Any, *, epsilon: float
) -> Any:
    """Carry a gradient back through instance_norm, to x, gamma and beta.

    The shape of the statistics says whether the channels are on axis 1 or on the last. The default
    of epsilon is the value built into CANN's kernel, and not that of instance_norm.
    """
    layout = _instance_format(x.shape, mean.shape, gamma.shape)
    axes, gamma = channels.other_axes(x.ndim, layout), channels.per_channel(gamma, x.ndim, layout)
    return _backward(dy, x, mean, inverse_root(variance, epsilon), gamma, axes[1:], axes)

"""The gradients of layer, group and instance normalisation."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from opref._families.elementwise import common_shape
from opref._families.forms import folding
from opref._families.general import Declarer
from opref._families.plain import plain
from opref._families.reduction import reduced_shape
from opref._ops.normalisation import _channels as channels
from opref._ops.normalisation._gradients import DY, EMPTY, ROW, X, backward, forward_statistics
from opref._ops.normalisation._standardising import inverse_root
from opref._ops.normalisation.group_norm import (
    NO_GROUPS,
    NUM_GROUPS,
    group_counts,
    group_forms,
    statistics_shape,
)
from opref.declare import (
    FLOATS,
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
)

_MEAN, _GAMMA = Input("mean", "The forward mean."), Input("gamma", "The forward scale.")
_RSTD = Input("rstd", "The forward rstd.", domain=(0.5, 2))
_VARIANCE = Input("variance", "The forward variance.", domain=(0.1, 2))
_OUTPUTS = (Output("dx"), Output("dgamma"), Output("dbeta"))
_FORMULA = """\
h = (x - mean) * rstd, t = dy * gamma
dx = rstd * (t - avg(t) - h * avg(t * h)) over each slice
dgamma = sum(dy * h), dbeta = sum(dy) over the elements of one gamma"""
_FROM_VARIANCE = f"rstd = (variance + epsilon) ** -0.5\n{_FORMULA}"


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
        DY,
        X,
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
        prepare=forward_statistics(lambda call, x: (x, _layer_axes(call.inputs))),
        reduces=lambda call: dict.fromkeys(("dy", "x"), _layer_axes(call.inputs)),
        ignored=("output_mask",),
        example=Example((*ROW, [1], [0], [1, 1, 1, 1])),
        bound=EMPTY,
        traits=(),
    )


def _layer_backward(dy: Any, x: Any, rstd: Any, mean: Any, gamma: Any) -> tuple[Any, Any, Any]:
    rows = x.ndim - gamma.ndim
    mean, rstd = (each.reshape(x.shape[:rows] + (1,) * gamma.ndim) for each in (mean, rstd))
    return backward(dy, x, mean, rstd, gamma, tuple(range(rows, x.ndim)), tuple(range(rows)))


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
    DY,
    _MEAN,
    _RSTD,
    X,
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
    prepare=forward_statistics(
        lambda call, x: (channels.by_group(x, call.attrs["num_groups"]), (2, 3))
    ),
    reduces=lambda call: dict.fromkeys(("dy", "x"), tuple(range(1, len(call.outputs[0].shape)))),
    ignored=("data_format", "dx_is_require", "dgamma_is_require", "dbeta_is_require"),
    example=Example(([[ROW[0]]], [[0]], [[1]], [[ROW[1]]], [1]), {"num_groups": 1}),
    bound=EMPTY,
    traits=(),
)
def group_norm_grad(dy: Any, mean: Any, rstd: Any, x: Any, gamma: Any, *, num_groups: int) -> Any:
    """Carry a gradient back through group_norm_v2, to x, gamma and beta."""
    shape = x.shape
    dy, mean, rstd, x, gamma = (
        channels.by_group(each, num_groups) for each in (dy, mean, rstd, x, gamma[None])
    )
    dx, dgamma, dbeta = backward(dy, x, mean, rstd, gamma, (2, 3), (0, 3))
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
    DY,
    X,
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
    prepare=forward_statistics(lambda call, x: (x, _instance_axes(call))),
    reduces=lambda call: dict.fromkeys(("dy", "x"), _instance_axes(call)),
    example=Example(([[ROW[0]]], [[ROW[1]]], [[[1]]], [[[0]]], [1])),
    bound=EMPTY,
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
    return backward(dy, x, mean, inverse_root(variance, epsilon), gamma, axes[1:], axes)

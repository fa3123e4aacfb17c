"""Group normalisation, in CANN's two signatures, and instance normalisation."""

from collections.abc import Iterator
from typing import Any

from opref._families.forms import folding
from opref._families.general import Declarer
from opref._families.plain import plain
from opref._families.reduction import reduced_shape, reshaped
from opref._ops._gates import silu
from opref._ops.normalisation import _channels as channels
from opref._ops.normalisation._standardising import affine, standardised
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Axes,
    Call,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Refused,
    Sample,
    Shape,
    Signature,
    Spec,
    Trait,
    operator,
    signatures,
)

NUM_GROUPS = Attr("num_groups", "int", None, "It divides the channels.", samples=(2, 1, 3))
NO_GROUPS = Refusal("num_groups < 1", lambda a: a["num_groups"] < 1, {"num_groups": 0})
_INPUTS = (
    Input("x"),
    Input("gamma", "The scale of each channel; 1 if absent.", optional=True),
    Input("beta", "The offset of each channel; 0 if absent.", optional=True),
)
_SIGNATURES = [Signature((t, p, p), (t, p, p)) for t, p in channels.PAIRS]
_FORMULA = """\
mean = avg(x) over each slice
variance = avg((x - mean) ** 2) over each slice
rstd = (variance + {epsilon}) ** -0.5
y = (x - mean) * rstd * gamma + beta"""
_RULE = "x has rank 2 or more, and gamma and beta have one element for each channel."
_IMAGE = [[[1, 3], [5, 7]]]


def statistics_shape(x: Spec, num_groups: int, **parameters: Spec | None) -> Shape:
    if (count := channels.channel_count(x, "NCHW", **parameters)) % num_groups:
        raise Refused(f"num_groups is {num_groups}, which does not divide the {count} channels")
    return x.shape[0], num_groups


def group_counts(shape: Shape) -> list[int]:
    """Several groups of several channels if there can be; then one group, and one channel each."""
    proper = [n for n in (2, 3, 5, 7) if shape[1] % n == 0 and n < shape[1]]
    return list(dict.fromkeys([*proper[:1], 1, shape[1] or 1]))


def group_forms(inputs: str) -> tuple[Form, ...]:
    """`inputs` has a place for the shapes of {x}, {gamma} and {mean}."""

    def form(name: str, x: str, groups: int) -> Form:
        shapes = inputs.format(x=x, gamma="num_groups*S", mean="M num_groups")
        return folding(shapes, name, attrs={"num_groups": groups}, given=("num_groups",))

    return form("", "M num_groups*S R", 2), form("matrix", "M num_groups*S", 3)


def _group_shapes(x: Spec, gamma: Spec | None, beta: Spec | None, **attrs: Any) -> list[Shape]:
    return [x.shape, *[statistics_shape(x, attrs["num_groups"], gamma=gamma, beta=beta)] * 2]


def _group_calls(shape: Shape) -> Iterator[Sample]:
    each, counts = shape[1:2], group_counts(shape)
    for groups in counts:
        yield Sample((shape, each, each), {"num_groups": groups})
    for gamma, beta in ((None, None), (each, None), (None, each)):
        yield Sample((shape, gamma, beta), {"num_groups": counts[0]})


def _within_samples(call: Call) -> dict[str, Axes]:
    return {"x": tuple(range(1, len(call.outputs[0].shape)))}


def _grouped(spread: str, *more: Signature) -> Declarer:
    return operator(
        *_INPUTS,
        outputs=(
            Output("y"),
            Output("mean", "One for each sample and group.", optional=True),
            Output(spread, "Shaped like mean.", optional=True),
        ),
        signatures=[*_SIGNATURES, *more],
        shapes=_group_shapes,
        arrange=channels.images(_group_calls),
        forms=group_forms("{x}, {gamma}, {gamma}"),
        family="normalisation",
        attrs=(NUM_GROUPS, channels.epsilon("eps")),
        formula=_FORMULA.format(epsilon="eps"),
        bound=channels.BOUND,
        constraints=(_RULE,),
        refusals=(NO_GROUPS,),
        reduces=_within_samples,
        ignored=("data_format", "is_training"),
        example=Example((_IMAGE, [1, 2], [0, 1]), {"num_groups": 1}),
        sums_apart=True,
        traits=(),
    )


def _by_group(parameter: Array | None, num_groups: int) -> Array | None:
    return None if parameter is None else channels.by_group(parameter[None], num_groups)


def _by_groups(
    x: Array, gamma: Array | None, beta: Array | None, num_groups: int, eps: float
) -> tuple[Any, ...]:
    """Returns y, the mean, the variance and rstd."""
    gamma, beta = (_by_group(each, num_groups) for each in (gamma, beta))
    y, *rest = channels.normalised(channels.by_group(x, num_groups), gamma, beta, (2, 3), eps)
    return reshaped(y, x.shape), *(reshaped(each, (len(x), num_groups)) for each in rest)


@_grouped("variance")
def group_norm(
    x: Array, gamma: Array | None, beta: Array | None, *, num_groups: int, eps: float
) -> tuple[Any, ...]:
    """Normalise each group of adjacent channels in each sample, then scale and shift each channel.

    The channels are on axis 1, and a slice is one group of one sample. The default of eps is
    PyTorch's and ONNX's; CANN's is 1e-4.
    """
    return _by_groups(x, gamma, beta, num_groups, eps)[:3]


# CANN's rows keep the statistics in the dtype of x.
@_grouped("rstd", *signatures("T float32 float32 -> T T T", T=FLOATS[1:]))
def group_norm_v2(
    x: Array, gamma: Array | None, beta: Array | None, *, num_groups: int, eps: float
) -> tuple[Any, ...]:
    """Apply group_norm, and return rstd in place of the variance, as PyTorch does."""
    y, mean, _, rstd = _by_groups(x, gamma, beta, num_groups, eps)
    return y, mean, rstd


@plain(
    *_INPUTS,
    outputs=(
        Output("y"),
        Output("mean", "One for each sample and group."),
        Output("rstd", "Shaped like mean."),
    ),
    signatures=_SIGNATURES,
    shapes=_group_shapes,
    arrange=channels.images(_group_calls),
    forms=group_forms("{x}, {gamma}, {gamma}"),
    family="normalisation",
    attrs=(
        NUM_GROUPS,
        channels.epsilon("eps"),
        Attr("activate_silu", "bool", True, "If False, it is group_norm_v2."),
    ),
    formula=(
        _FORMULA.format(epsilon="eps").replace("y =", "z =")
        + "\ny = z * sigmoid(z) if activate_silu, else z"
    ),
    bound="The statistics of an empty slice are unspecified, and so is an infinite mean.",
    constraints=(_RULE,),
    refusals=(NO_GROUPS,),
    reduces=_within_samples,
    example=Example((_IMAGE, [1, 2], [0, 1]), {"num_groups": 1}),
    traits=(Trait.EXPONENTIAL,),
)
def group_norm_silu(
    x: Any, gamma: Any, beta: Any, *, num_groups: int, eps: float, activate_silu: bool
) -> Any:
    """Apply group_norm_v2 and then swish, as the blocks of a diffusion model do."""
    h, *statistics = standardised(channels.by_group(x, num_groups), (2, 3), eps)
    z = affine(h, _by_group(gamma, num_groups), _by_group(beta, num_groups)).reshape(x.shape)
    y = silu(z) if activate_silu else z
    return y, *(each.reshape(len(x), num_groups) for each in statistics)


def _instance_shapes(x: Spec, gamma: Spec | None, beta: Spec | None, **attrs: Any) -> list[Shape]:
    channels.channel_count(x, attrs["data_format"], gamma=gamma, beta=beta)
    axes = channels.other_axes(len(x.shape), attrs["data_format"])[1:]
    return [x.shape, *[reduced_shape(x.shape, axes, keep=True)] * 2]


def _instance_calls(shape: Shape) -> Iterator[Sample]:
    first, last = shape[1:2], shape[-1:]
    yield Sample((shape, first, first))
    yield Sample((shape, last, last), channels.CHANNELS_LAST)
    yield Sample((shape, None, None))


def _spatial_axes(call: Call) -> dict[str, Axes]:
    return {"x": channels.other_axes(len(call.outputs[0].shape), call.attrs["data_format"])[1:]}


@operator(
    *_INPUTS,
    outputs=(
        Output("y"),
        Output("mean", "That of each slice, with the normalised axes of length 1.", optional=True),
        Output("variance", "Shaped like mean.", optional=True),
    ),
    signatures=_SIGNATURES,
    shapes=_instance_shapes,
    arrange=channels.images(_instance_calls),
    forms=(
        folding("M C R, C, C", attrs={"data_format": "NCHW"}),
        folding("M R C, C, C", "channels-last", attrs=channels.CHANNELS_LAST),
    ),
    family="normalisation",
    attrs=(channels.DATA_FORMAT, channels.epsilon("epsilon")),
    formula=_FORMULA.format(epsilon="epsilon"),
    bound=channels.BOUND,
    constraints=(_RULE,),
    reduces=_spatial_axes,
    example=Example((_IMAGE, [1, 2], [0, 1])),
    sums_apart=True,
    traits=(),
)
def instance_norm(
    x: Array, gamma: Array | None, beta: Array | None, *, data_format: str, epsilon: float
) -> tuple[Any, ...]:
    """Normalise each channel of each sample, then scale and shift it.

    A slice is one channel of one sample. The defaults are PyTorch's and ONNX's; CANN's are NDHWC
    and an epsilon of 1e-6.
    """
    gamma, beta = (channels.per_channel(each, x.ndim, data_format) for each in (gamma, beta))
    axes = channels.other_axes(x.ndim, data_format)[1:]
    return channels.normalised(x, gamma, beta, axes, epsilon)[:3]

"""Layer normalisation of a sum."""

from collections.abc import Iterator
from typing import Any

from opref._families.elementwise import common_shape
from opref._families.forms import folding
from opref._families.plain import plain
from opref._families.reduction import reduced_shape
from opref._ops.normalisation import _channels as channels
from opref._ops.normalisation._standardising import standardised
from opref._ops.normalisation.rms_norm import gamma_axes
from opref.declare import (
    FLOATS,
    Attr,
    Example,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    signatures,
)

GAMMA = Input("gamma", "The scale. A slice spans as many trailing axes as gamma has.")
BETA = Input("beta", "The offset, shaped like gamma.")
BIAS = Input("bias", "Shaped like gamma or like x1; 0 if absent.", optional=True)
ADDITIONAL_OUTPUT = Attr("additional_output", "bool", False, "The sum is returned too.")
WITH_SUM = {"additional_output": True}
SUM_RULE = "x1 and x2 have one shape. gamma and beta have its last dimensions, and at least one."
_MEAN = Output("mean", "That of each slice, with the normalised axes of length 1.")
_RSTD = Output("rstd", "The reciprocal of each slice's standard deviation, shaped like mean.")
_NORM = """\
mean = avg(x), rstd = (avg((x - mean) ** 2) + epsilon) ** -0.5 over each slice
y = (x - mean) * rstd * gamma + beta"""
_EMPTY = "The statistics of an empty slice are unspecified, and so is an infinite mean."


def statistics_shape(terms: dict[str, Spec], gamma: Spec, beta: Spec, bias: Spec | None) -> Shape:
    """That of the mean of the sum of `terms`, if the parameters fit them."""
    shape = common_shape(terms)
    common_shape({"gamma": gamma, "beta": beta})
    if bias and bias.shape not in (gamma.shape, shape):
        raise Refused(f"bias must have the shape {gamma.shape} or {shape}, not {bias.shape}")
    return reduced_shape(shape, gamma_axes(Spec(shape, gamma.dtype), gamma), keep=True)


def layer_normalised(x: Any, gamma: Any, beta: Any, epsilon: float) -> tuple[Any, Any, Any]:
    """Returns y, the mean and rstd."""
    h, mean, rstd = standardised(x, tuple(range(x.ndim - gamma.ndim, x.ndim)), epsilon)
    return h * gamma + beta, mean, rstd


def _sum_shapes(
    x1: Spec, x2: Spec, gamma: Spec, beta: Spec, bias: Spec | None, **attrs: Any
) -> list[Shape | None]:
    kept = statistics_shape({"x1": x1, "x2": x2}, gamma, beta, bias)
    return [x1.shape, kept, kept, x1.shape if attrs["additional_output"] else None]


def _sum_calls(shape: Shape) -> Iterator[Sample]:
    if line := shape[-1:]:
        for bias in (line, shape, None):
            yield Sample((shape, shape, line, line, bias), WITH_SUM)
        yield Sample((shape, shape, line, line, None))


@plain(
    Input("x1"),
    Input("x2"),
    GAMMA,
    BETA,
    BIAS,
    outputs=(
        Output("y"),
        _MEAN,
        _RSTD,
        Output("x", "The sum, if additional_output is set.", optional=True),
    ),
    signatures=(
        *signatures("T T T T T -> T F F T", T=FLOATS, F=("float32",)),
        *signatures("T T F F T -> T F F T", T=FLOATS[1:], F=("float32",)),
        *signatures("T F F F F -> F F F F", T=FLOATS[1:], F=("float32",)),
        *signatures("F T F F F -> F F F F", T=FLOATS[1:], F=("float32",)),
    ),
    shapes=_sum_shapes,
    arrange=_sum_calls,
    forms=(
        folding("... R, ... R, R, R, R", attrs=WITH_SUM),
        folding("... R, ... R, R, R, None", "no-bias", attrs=WITH_SUM),
    ),
    family="normalisation",
    attrs=(channels.epsilon("epsilon"), ADDITIONAL_OUTPUT),
    formula=f"x = x1 + x2 + bias\n{_NORM}",
    bound=_EMPTY,
    constraints=(SUM_RULE, "bias has the shape of gamma or of x1."),
    reduces=lambda call: dict.fromkeys(("x1", "x2"), gamma_axes(*call.inputs[1:3])),
    example=Example(([[1, 2], [-7, 7]], [[2, 3], [1, 1]], [1, 2], [0, 1], None), WITH_SUM),
    traits=(),
)
def add_layer_norm(x1: Any, x2: Any, gamma: Any, beta: Any, bias: Any, **attrs: Any) -> Any:
    """Add two tensors and a bias, and apply layer normalisation to the sum.

    For a 16-bit dtype, the float32 sum is normalised before it is rounded to the output x.
    """
    x = x1 + x2 if bias is None else x1 + x2 + bias
    return *layer_normalised(x, gamma, beta, attrs["epsilon"]), x


def _deep_shapes(x: Spec, gx: Spec, beta: Spec, gamma: Spec, **_: Any) -> list[Shape]:
    return [*[statistics_shape({"x": x, "gx": gx}, gamma, beta, None)] * 2, x.shape]


@plain(
    Input("x", "The residual."),
    Input("gx", "The output of the sublayer."),
    BETA,
    GAMMA,
    outputs=(_MEAN, _RSTD, Output("y")),
    signatures=signatures("T T T T -> float32 float32 T", T=FLOATS),
    shapes=_deep_shapes,
    arrange=lambda s: [Sample((s, s, s[-k:], s[-k:])) for k in range(1, len(s))],
    forms=(
        folding("M R, M R, R, R"),
        folding("M R S, M R S, R S, R S", "last-two"),
    ),
    family="normalisation",
    attrs=(
        Attr("alpha", "float", 0.3, "The weight of the residual.", samples=(2.0,)),
        channels.epsilon("epsilon", 1e-6),
    ),
    formula=f"z = alpha * x + gx\n{_NORM.replace('x', 'z')}",
    bound=_EMPTY,
    constraints=("x and gx have one shape. gamma and beta have its last dimensions.",),
    reduces=lambda call: dict.fromkeys(("x", "gx"), gamma_axes(*call.inputs[1:3])),
    example=Example(([[1, 2]], [[2, 2]], [0, 1], [1, 2]), {"alpha": 2.0}),
    traits=(),
)
def deep_norm(x: Any, gx: Any, beta: Any, gamma: Any, *, alpha: float, epsilon: float) -> Any:
    """Weight a residual, add it, and apply layer normalisation, as DeepNet does.

    beta comes before gamma, and the statistics before y.
    """
    y, mean, rstd = layer_normalised(alpha * x + gx, gamma, beta, epsilon)
    return mean, rstd, y

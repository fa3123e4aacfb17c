"""Layer normalisation, in CANN's three signatures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.forms import folding
from opref._families.general import Declarer
from opref._families.reduction import INDEX_DTYPES, reduced_shape
from opref._ops._moments import SQUARES_RULE, layer_norm, moments
from opref._ops.normalisation._channels import PAIRS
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
    operator,
)

_EPSILON = Attr("epsilon", "float", 1e-5, "Added to the variance.", samples=(1e-12, 0.1, 0.0))
_OUTPUTS = (
    Output("y"),
    Output("mean", "The mean of each slice, with the normalised axes of length 1."),
    Output("rstd", "The reciprocal of each slice's standard deviation, shaped like mean."),
)
_FORMULA = """\
mean = avg(x)
rstd = (avg((x - mean) ** 2) + epsilon) ** -0.5
y = (x - mean) * rstd * gamma + beta"""
_BOUND = f"""\
K is the number of elements in a slice, and v is the variance of the slice. The mean errs by \
d = (K + 4) * u * avg(abs(x)). The variance errs by (K + 6) * u * v + \
2 * sqrt(v) * d + d * d, which admits the two-pass formula and Welford's but not the mean of \
squares less the squared mean. rstd may be any value that this allows, with 12 more roundings. y \
inherits both errors, and adds 4 roundings of (abs(x) + abs(mean)) * rstd * abs(gamma) and 2 of \
abs(beta). {SQUARES_RULE} An infinite mean may be NaN."""
_ROWS = [[1, 2, 3], [40000, 40001, 40002]]


def _tail(x: Spec | None, begin: int, name: str) -> Axes:
    assert x is not None
    rank = len(x.shape)
    if not -rank <= begin < rank:
        raise Refused(f"{name} is {begin}, which is out of range for rank {rank}")
    return tuple(range(begin % rank, rank))


def _shapes(x: Spec, axes: Axes, spanned: Axes, **parameters: Spec | None) -> list[Shape]:
    wanted = x.shape[spanned[0] :]
    for name, spec in parameters.items():
        if spec is not None and spec.shape != wanted:
            raise Refused(f"{name} must have the shape {wanted}, not {spec.shape}")
    return [x.shape, *[reduced_shape(x.shape, axes, keep=True)] * 2]


def _v3_shapes(x: Spec, gamma: Spec, beta: Spec, **attrs: Any) -> list[Shape]:
    axes, spanned = (_tail(x, attrs[n], n) for n in ("begin_norm_axis", "begin_params_axis"))
    return _shapes(x, axes, spanned, gamma=gamma, beta=beta)


def _v3_calls(shape: Shape) -> Iterator[Sample]:
    rank = len(shape)
    pairs = [(axis, axis) for axis in (*range(-1, -rank - 1, -1), *range(rank))]
    for norm, params in pairs + ([(0, -1), (-1, 0)] if rank > 1 else []):
        attrs = {"begin_norm_axis": norm, "begin_params_axis": params}
        yield Sample((shape, shape[params:], shape[params:]), attrs)


def _v3_form(shapes: str, name: str, norm: int, params: int) -> Form:
    return folding(shapes, name, attrs={"begin_norm_axis": norm, "begin_params_axis": params})


def _from_axis(
    outputs: Sequence[Output], epsilon: Attr, formula: str, cann_name: str = ""
) -> Declarer:
    return operator(
        Input("x"),
        Input("gamma", "The scale."),
        Input("beta", "The offset."),
        outputs=outputs,
        signatures=[Signature((t, p, p), (t, p, p)) for t, p in PAIRS],
        shapes=_v3_shapes,
        arrange=_v3_calls,
        forms=(
            _v3_form("... R, R, R", "", -1, -1),
            _v3_form("... R S, R S, R S", "last-two", 1, 1),
            _v3_form("... R S, S, S", "narrow-gamma", 1, 2),
        ),
        family="normalisation",
        attrs=(
            Attr("begin_norm_axis", "int", 0, "A slice spans the axes from this one on."),
            Attr("begin_params_axis", "int", 0, "gamma and beta span the axes from this one on."),
            epsilon,
        ),
        formula=formula,
        bound=_BOUND,
        constraints=(
            "Both axes lie in [-rank, rank).",
            "gamma and beta have the shape of x from begin_params_axis on.",
        ),
        reduces=lambda call: {"x": _tail(call.inputs[0], call.attrs["begin_norm_axis"], "")},
        example=Example(
            (_ROWS, [1, 1, 2], [0, 0, 1]), {"begin_norm_axis": 1, "begin_params_axis": 1}
        ),
        sums_apart=True,
        cann_name=cann_name,
    )


@_from_axis(_OUTPUTS, _EPSILON, _FORMULA)
def layer_norm_v3(
    x: Array, gamma: Array, beta: Array, *, begin_norm_axis: int, epsilon: float, **_: int
) -> tuple[Estimate, ...]:
    """Normalise each slice from begin_norm_axis on to mean 0 and variance 1, then scale and shift.

    mean and rstd have the dtype of gamma. y is computed from their unrounded values.
    """
    return layer_norm(x, gamma, beta, tuple(range(begin_norm_axis % x.ndim, x.ndim)), epsilon)


@_from_axis(
    (*_OUTPUTS[:2], Output("variance", "That of each slice, shaped like mean.")),
    replace(_EPSILON, default=1e-7),
    _FORMULA.replace(
        "\nrstd = (avg((x - mean) ** 2)", "\nvariance = avg((x - mean) ** 2)\nrstd = (variance"
    ),
    cann_name="layer_norm",
)
def layer_norm_v1(
    x: Array, gamma: Array, beta: Array, *, begin_norm_axis: int, epsilon: float, **_: int
) -> tuple[Estimate, ...]:
    """Apply layer_norm_v3, and return the variance in place of rstd.

    CANN calls it layer_norm, and rows of that name are read as this. Elsewhere that name stands for
    PyTorch's function, which is layer_norm_v4.
    """
    axes = tuple(range(begin_norm_axis % x.ndim, x.ndim))
    found = moments(x, axes)
    return *layer_norm(x, gamma, beta, axes, epsilon, found)[:2], found.variance


def _v4_axes(inputs: Sequence[Spec | None]) -> Axes:
    x, listed = inputs[:2]
    assert x is not None
    assert listed is not None
    rank = len(x.shape)
    if not 1 <= listed.size <= rank:
        raise Refused(f"normalized_shape has {listed.size} elements, but x has rank {rank}")
    return tuple(range(rank - listed.size, rank))


def _v4_shapes(
    x: Spec, normalized_shape: Spec, gamma: Spec | None, beta: Spec | None, **_: Any
) -> list[Shape]:
    axes = _v4_axes((x, normalized_shape))
    return _shapes(x, axes, axes, gamma=gamma, beta=beta)


def _v4_calls(shape: Shape) -> Iterator[Sample]:
    for k in range(1, len(shape) + 1):
        yield Sample((shape, (k,), shape[-k:], shape[-k:]))
    if shape:
        for gamma, beta in ((None, None), (shape[-1:], None), (None, shape[-1:])):
            yield Sample((shape, (1,), gamma, beta))


def _true_shape(call: Call, inputs: list[Any], _: np.random.Generator) -> list[Any]:
    """Put the real lengths in normalized_shape, for the backends that read it."""
    x, listed, *parameters = inputs
    lengths = np.array(x.shape[-listed.size :]).astype(listed.dtype).reshape(listed.shape)
    return [x, lengths, *parameters]


@operator(
    Input("x"),
    Input("normalized_shape", "Has one element per normalised axis. Its values are not read."),
    Input("gamma", "The scale; 1 if absent.", optional=True),
    Input("beta", "The offset; 0 if absent.", optional=True),
    outputs=_OUTPUTS,
    signatures=[
        Signature((t, index, p, p), (t, "float32", "float32"))
        for t, p in PAIRS
        for index in INDEX_DTYPES
    ],
    shapes=_v4_shapes,
    arrange=_v4_calls,
    forms=(
        folding("... R, 1, R, R"),
        folding("... R S, 2, R S, R S", "last-two"),
        folding("... R, 1, None, None", "plain"),
        folding("... R, 1, R, None", "no-beta"),
        folding("... R, 1, None, R", "no-gamma"),
    ),
    family="normalisation",
    attrs=(_EPSILON,),
    formula=_FORMULA,
    bound=_BOUND,
    constraints=(
        "normalized_shape has k elements, from 1 to the rank of x.",
        "gamma and beta have the last k dimensions of x.",
    ),
    prepare=_true_shape,
    reduces=lambda call: {"x": _v4_axes(call.inputs)},
    example=Example((_ROWS, [3], [1, 1, 2], [0, 0, 1])),
    sums_apart=True,
)
def layer_norm_v4(
    x: Array, _: Array, gamma: Array | None, beta: Array | None, *, epsilon: float, call: Call
) -> tuple[Estimate, ...]:
    """Normalise each slice over the last k axes to mean 0 and variance 1, then scale and shift.

    k is the number of elements in normalized_shape.
    """
    return layer_norm(x, gamma, beta, _v4_axes(call.inputs), epsilon)

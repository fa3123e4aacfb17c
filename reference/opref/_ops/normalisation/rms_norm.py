"""Root-mean-square normalisation, its fused forms and its gradient."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opref._families.derived_bound import DERIVED, derived_bound
from opref._families.elementwise import common_shape
from opref._families.forms import folding
from opref._families.general import Declarer
from opref._families.marks import may_round
from opref._families.reduction import reduced_shape, reshaped
from opref.bounds import limits
from opref.bounds._precision import precision
from opref.bounds._sums import (
    add_up,
    additions,
    count,
    foldable,
    overflows,
    sum_overflows,
    vanishes,
)
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Axes,
    Call,
    Estimate,
    Example,
    Form,
    Gradient,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    Variant,
    operator,
    round_to,
    signatures,
    total,
)
from opref.dtypes import dtype_name, widen

_EPSILON = Attr("epsilon", "float", 1e-6, "Added to the mean square.", samples=(1e-5, 0.1, 0.0))
_GAMMA = Input("gamma", "The scale. A slice spans as many trailing axes as gamma has.")
_RSTD = Output("rstd", "The factor of each slice, with the normalised axes of length 1.")
_SUM = Output("x", "The sum.")
_GAMMA_RULE = "gamma has the last dimensions of x, and at least one."
_FORMULA = "rstd = (avg(x * x) + epsilon) ** -0.5\ny = x * rstd * gamma"


def _mean(x: Array, axes: Axes) -> Any:
    """numpy warns of an empty mean, whatever its error state."""
    return x.mean(axes, keepdims=True) if x.size else x.sum(axes, keepdims=True) + np.nan


@derived_bound
def _normalised(x: Array, gamma: Array, epsilon: float, narrow: str | None = None) -> Any:
    """y and rstd. With `narrow`, x * rstd is rounded to that dtype."""
    axes = tuple(range(x.ndim - gamma.ndim, x.ndim))
    rstd = 1 / np.sqrt(_mean(x * x, axes) + epsilon)
    normalised = x * rstd
    return (may_round(normalised, narrow) if narrow else normalised) * gamma, rstd


def gamma_axes(x: Spec | None, gamma: Spec | None) -> Axes:
    assert x is not None
    assert gamma is not None
    if not gamma.shape or x.shape[-len(gamma.shape) :] != gamma.shape:
        raise Refused(f"gamma is {gamma.shape}, which is not how the shape {x.shape} ends")
    return tuple(range(len(x.shape) - len(gamma.shape), len(x.shape)))


def _shapes(x: Spec, gamma: Spec, **_: Any) -> list[Shape]:
    return [x.shape, reduced_shape(x.shape, gamma_axes(x, gamma), keep=True)]


def _calls(copies: int) -> Callable[[Shape], list[Sample]]:
    return lambda shape: [Sample((*[shape] * copies, shape[-k:])) for k in range(1, len(shape) + 1)]


def _forms(inputs: str) -> tuple[Form, ...]:
    """`inputs` has a place for the shapes of {x}, {gamma} and {rstd}."""
    return (
        folding(inputs.format(x="... R", gamma="R", rstd="... 1")),
        folding(inputs.format(x="... R S", gamma="R S", rstd="... 1 1"), "last-two"),
    )


def _narrow_product(x: Array, gamma: Array, *, epsilon: float, call: Call) -> Any:
    return _normalised(x, gamma, epsilon, call.outputs[0].dtype)


@operator(
    Input("x"),
    _GAMMA,
    outputs=(Output("y"), _RSTD),
    signatures=(
        *signatures("T T -> T float32", T=FLOATS),
        *signatures("T float32 -> T float32", T=FLOATS[1:]),
    ),
    shapes=_shapes,
    arrange=_calls(1),
    forms=_forms("{x}, {gamma}"),
    family="normalisation",
    attrs=(_EPSILON,),
    formula=_FORMULA,
    bound=DERIVED,
    constraints=(_GAMMA_RULE,),
    variants=(Variant("narrow_product", "x * rstd is rounded to x's dtype.", _narrow_product),),
    reduces=lambda call: {"x": gamma_axes(*call.inputs)},
    example=Example(([[3, 4], [-6, 8]], [1, 2])),
    sums_apart=True,
    traits=(),
)
def rms_norm(x: Array, gamma: Array, *, epsilon: float) -> Any:
    """Divide each slice by its root mean square, then scale it.

    The rstd of an empty slice is unspecified.
    """
    return _normalised(x, gamma, epsilon)


def _fused_shapes(x1: Spec, x2: Spec, gamma: Spec, **_: Any) -> list[Shape]:
    return [*_shapes(x1, gamma), common_shape({"x1": x1, "x2": x2})]


def _sum(x1: Array, x2: Array) -> Array:
    """As the compute type forms it."""
    return np.asarray(np.add(x1, x2, dtype=precision().dtype), x1.dtype)


def _narrow_sum(
    x1: Array, x2: Array, gamma: Array, *, epsilon: float, call: Call, product: bool
) -> tuple[Any, ...]:
    dtype = call.outputs[-1].dtype
    x = round_to(_sum(x1, x2), dtype).astype(x1.dtype)
    return *_normalised(x, gamma, epsilon, dtype if product else None), x


def _of_sum(y: Output, x: Output) -> Declarer:
    return operator(
        Input("x1"),
        Input("x2"),
        _GAMMA,
        outputs=(y, _RSTD, x),
        signatures=signatures("T T T -> T float32 T", T=FLOATS),
        shapes=_fused_shapes,
        arrange=_calls(2),
        forms=_forms("{x}, {x}, {gamma}"),
        family="normalisation",
        attrs=(_EPSILON,),
        formula=f"x = x1 + x2\n{_FORMULA}",
        bound=f"x is correctly rounded. y and rstd have a bound. {DERIVED}",
        constraints=("x1, x2 have one shape.", _GAMMA_RULE),
        variants=(
            Variant(
                "narrow_sum",
                "The sum is normalised after rounding to its dtype, as by two separate operators.",
                partial(_narrow_sum, product=False),
            ),
            Variant(
                "narrow_sum_and_product",
                "Both the sum and x * rstd are rounded to the dtype, as on Ascend 910B and 910_93.",
                partial(_narrow_sum, product=True),
            ),
        ),
        reduces=lambda call: dict.fromkeys(("x1", "x2"), gamma_axes(*call.inputs[1:])),
        example=Example(([[1, 2], [-7, 7]], [[2, 2], [1, 1]], [1, 2])),
        sums_apart=True,
        traits=(),
    )


@_of_sum(Output("y"), _SUM)
def add_rms_norm(
    x1: Array, x2: Array, gamma: Array, *, epsilon: float
) -> tuple[Estimate | Array, ...]:
    """Add two tensors and apply rms_norm to the sum.

    For a 16-bit dtype, the float32 sum is normalised before it is rounded to the output x. The
    rstd of an empty slice is unspecified.
    """
    x = _sum(x1, x2)
    return *_normalised(x, gamma, epsilon), x


@_of_sum(Output("y", updates="x1"), dataclasses.replace(_SUM, updates="x2"))
def inplace_add_rms_norm(
    x1: Array, x2: Array, gamma: Array, *, epsilon: float
) -> tuple[Estimate | Array, ...]:
    """Apply add_rms_norm, with the norm written over x1 and the sum over x2.

    No elements give an rstd of NaN.
    """
    x = _sum(x1, x2)
    return *_normalised(x, gamma, epsilon), x


def _widened(*inputs: Array, epsilon: float, call: Call) -> tuple[Estimate | Array, ...]:
    y, *rest = _narrow_sum(*inputs, epsilon=epsilon, call=call, product=True)
    # Any result that passes as y2 passes as y1.
    return dataclasses.replace(y, span=limits(y, call.outputs[1].dtype)), y, *rest


@operator(
    Input("x1"),
    Input("x2"),
    _GAMMA,
    outputs=(Output("y1", "The norm in float32."), Output("y2", "The norm."), _RSTD, _SUM),
    signatures=signatures("T T T -> float32 T float32 T", T=FLOATS[1:]),
    shapes=lambda x1, *rest, **_: [x1.shape, *_fused_shapes(x1, *rest)],
    arrange=_calls(2),
    forms=_forms("{x}, {x}, {gamma}"),
    family="normalisation",
    attrs=(_EPSILON,),
    formula=f"x = x1 + x2\n{_FORMULA}\ny1 = y, y2 = y",
    bound=f"x is correctly rounded. The others have a bound. {DERIVED}",
    constraints=("x1, x2 have one shape.", _GAMMA_RULE),
    variants=(
        Variant(
            "narrow_sum_and_product",
            "The sum, x * rstd and y1 are rounded to the dtype, as on Ascend 910B and 910_93.",
            _widened,
        ),
    ),
    reduces=lambda call: dict.fromkeys(("x1", "x2"), gamma_axes(*call.inputs[1:])),
    example=Example(([[1, 2], [-7, 7]], [[2, 2], [1, 1]], [1, 2])),
    sums_apart=True,
    traits=(),
)
def add_rms_norm_cast(
    x1: Array, x2: Array, gamma: Array, *, epsilon: float
) -> tuple[Estimate | Array, ...]:
    """Apply add_rms_norm to 16-bit tensors, and also return the norm before it is rounded.

    No elements give an rstd of NaN.
    """
    x = _sum(x1, x2)
    y, rstd = _normalised(x, gamma, epsilon)
    return y, y, rstd, x


def _grad_shapes(dy: Spec, x: Spec, rstd: Spec, gamma: Spec) -> list[Shape]:
    shape = common_shape({"dy": dy, "x": x})
    slices = math.prod(shape[: gamma_axes(x, gamma)[0]])
    if rstd.size != slices:
        raise Refused(f"rstd has {rstd.size} elements, but x has {slices} slices")
    return [shape, gamma.shape]


def _grad_calls(shape: Shape) -> Iterator[Sample]:
    for k in range(1, len(shape) + 1):
        yield Sample((shape, shape, shape[:-k] + (1,) * k, shape[-k:]))
    if shape:
        yield Sample((shape, shape, shape[:-1], shape[-1:]))


def _forward_rstd(call: Call, inputs: list[Any], _: np.random.Generator) -> list[Any]:
    dy, x, rstd, gamma = inputs
    axes = gamma_axes(call.inputs[1], call.inputs[3])
    with np.errstate(all="ignore"):
        square = add_up(np.square(widen(x)), axes) / max(count(x.shape, axes), 1)
    forward = round_to(1 / np.sqrt(square + 1e-6), dtype_name(rstd.dtype))
    return [dy, x, forward.reshape(rstd.shape), gamma]


@operator(
    Input("dy", "The incoming gradient."),
    Input("x", "The forward input."),
    Input("rstd", "The forward output rstd, in any shape.", domain=(0.5, 2)),
    _GAMMA,
    outputs=(Output("dx"), Output("dgamma")),
    signatures=(
        *signatures("T T float32 T -> T float32", T=FLOATS),
        *signatures("T T float32 float32 -> T float32", T=FLOATS[1:]),
    ),
    shapes=_grad_shapes,
    arrange=_grad_calls,
    forms=_forms("{x}, {x}, {rstd}, {gamma}"),
    family="normalisation",
    formula=(
        "h = x * rstd, t = dy * gamma\n"
        "dx = rstd * (t - h * avg(t * h)) over each slice\n"
        "dgamma = sum(dy * h) across the slices"
    ),
    bound=(
        "dx errs by abs(rstd) * (4 * abs(t) + (K + 12) * abs(h) * avg(abs(t * h))) * u, where K is "
        "the number of elements in a slice: the bound of a mean, and a rounding for each product "
        "in any association. dgamma is a sum of terms with two roundings each. A result is "
        "unspecified where one of its terms overflows float32, or where h or t underflows beside "
        "an infinity."
    ),
    constraints=("dy, x have one shape.", _GAMMA_RULE, "rstd has one element per slice."),
    gradient=Gradient("rms_norm", grad="dy", x="x"),
    prepare=_forward_rstd,
    reduces=lambda call: dict.fromkeys(("dy", "x"), gamma_axes(call.inputs[1], call.inputs[3])),
    ignored=("epsilon",),
    example=Example(([[1, 0]], [[3, 4]], [0.25], [1, 2])),
    sums_apart=True,
)
def rms_norm_grad(dy: Array, x: Array, rstd: Array, gamma: Array) -> tuple[Estimate | Array, ...]:
    """Carry a gradient back through rms_norm, to x and to gamma. No slices give a dgamma of 0."""
    shape, k = x.shape, gamma.size
    dy, x, r = dy.reshape(rstd.size, k), x.reshape(rstd.size, k), rstd.reshape(-1, 1)
    h, t = x * r, dy * gamma.ravel()
    mean, size = add_up(t * h, (1,)) / k, add_up(np.abs(t * h), (1,)) / k
    value, terms = r * (t - h * mean), np.abs(t) + np.abs(h) * size
    floor = 2 + size + np.abs(h) * (additions(k) + 2 + add_up(np.abs(t) + np.abs(h), (1,)) / k)
    lost = overflows(h) | overflows(t) | (~np.isfinite(value) & (vanishes(h) | vanishes(t)))
    dx = Estimate(
        value,
        np.abs(r) * (4 * np.abs(t) + (additions(k) + 12) * np.abs(h) * size),
        underflow=2 + np.abs(r) * floor,
        signed_zero=False,
        unspecified=np.any(foldable(lost, (1,)), 1, keepdims=True)
        | sum_overflows(t * h, (1,))
        | overflows(np.abs(h) * size)
        | overflows(terms * np.maximum(np.abs(r), 1)),
    )
    across, subnormal = total(dy * h, (0,), roundings=2), np.abs(h) < precision().normal
    dgamma = dataclasses.replace(
        across,
        underflow=across.underflow + add_up(np.where(subnormal, np.abs(dy), 0), (0,)),
        unspecified=np.any(overflows(h) | (vanishes(h) & np.isinf(dy)), 0, keepdims=True),
    )
    return reshaped(dx, shape), reshaped(dgamma, gamma.shape)

"""Gradients that are written in terms of the forward output."""

from math import inf, nan

import numpy as np

from opref._ops._products import (
    ANY_ORDER,
    VANISHING,
    also_admitting,
    exact_where,
    product,
    unspecified_where,
)
from opref.bounds._precision import is_double
from opref.bounds._sums import overflows
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Estimate,
    Example,
    Gradient,
    Input,
    Refusal,
    Special,
    Variant,
    elementwise,
    signatures,
)

_Y = "The forward output."
_DY = Input("dy", "The incoming gradient.")
_GRADS = Input("grads", "The incoming gradient g.")
_EXAMPLE = Example(([0.25, 0.5, 1], [1, 2, 3]))
MIXED_FLOATS = [
    s for s in signatures("A B -> float32", A=FLOATS, B=FLOATS) if len(set(s.inputs)) > 1
]


@elementwise(
    Input("y", _Y, domain=(0, 1)),
    _DY,
    outputs=("z",),
    family="gradient",
    formula="z = dy * y * (1 - y)",
    bound=(
        f"4u relatively, plus u * abs(dy) * y ** 2 for the form y - y * y. {ANY_ORDER} {VANISHING}"
    ),
    gradient=Gradient("sigmoid", grad="dy", y="y"),
    boundaries={"y": (0, 1)},
    specials=(Special((1, 5), 0), Special((0, inf), nan), Special((inf, 1), -inf)),
    example=_EXAMPLE,
    ignored=("complex_conj",),
)
def sigmoid_grad(y: Array, dy: Array) -> Estimate:
    """Scale the gradient by the slope of sigmoid. The forward output comes first."""
    return product(dy, y, 1 - y, roundings=1, slack=np.abs(y))


@elementwise(
    Input("y", _Y, domain=(-1, 1)),
    _DY,
    outputs=("z",),
    signatures=MIXED_FLOATS,
    broadcast=True,
    family="gradient",
    formula="z = dy * (1 - y ** 2)",
    bound=(
        "4u relatively, plus 2u * abs(dy) * y ** 2 for the term that cancels. "
        f"{ANY_ORDER} {VANISHING}"
    ),
    gradient=Gradient("tanh", grad="dy", y="y"),
    boundaries={"y": (-1, 1)},
    specials=(Special((-1, 5), 0), Special((0, inf), inf), Special((inf, 1), -inf)),
    example=_EXAMPLE,
    ignored=("complex_conj",),
)
def tanh_grad(y: Array, dy: Array) -> Estimate:
    """Scale the gradient by the slope of tanh. The forward output comes first."""
    return product(dy, 1 - y * y, roundings=2, slack=2 * y * y)


def _sqrt_grad(y: Array, dy: Array) -> Estimate:
    return also_admitting(product(dy, 0.5, 1 / y, roundings=3), overflows(2 * y), dy / inf)


@elementwise(
    Input("y", _Y, domain=(0.1, 4)),
    _DY,
    outputs=("z",),
    family="gradient",
    formula="z = dy / (2 * y)",
    bound=f"6u relatively: a division of 2.5 ULP, and the halving. {ANY_ORDER}",
    gradient=Gradient("sqrt", grad="dy", y="y"),
    boundaries={"y": (0,)},
    specials=(Special((0, 1), inf), Special((-0.0, 1), -inf), Special((0, 0), nan)),
    variants=(
        Variant(
            "zero_wins",
            "0 wherever dy is 0, even for a zero or NaN y, as in CANN's kernel.",
            lambda y, dy: exact_where(dy == 0, 0, _sqrt_grad(y, dy)),
        ),
    ),
    example=_EXAMPLE,
)
def sqrt_grad(y: Array, dy: Array) -> Estimate:
    """Scale the gradient by the slope of sqrt. The forward output comes first."""
    return _sqrt_grad(y, dy)


@elementwise(
    Input("y", _Y, domain=(0.1, 4)),
    _DY,
    outputs=("z",),
    dtypes=(*FLOATS, "int8", "int32"),
    family="gradient",
    formula="z = -0.5 * dy * y ** 3",
    bound=f"5u relatively, one for each factor. {ANY_ORDER}",
    gradient=Gradient("rsqrt", grad="dy", y="y"),
    specials=(Special((inf, 1), -inf), Special((0, inf), nan), Special((-2, 1), 4)),
    example=_EXAMPLE,
)
def rsqrt_grad(y: Array, dy: Array) -> Array | Estimate:
    """Scale the gradient by the slope of rsqrt. The forward output comes first.

    int32 gives trunc(dy * y / -2) * y ** 2, and each product wraps. int8 is rounded to float32,
    truncated, and then wraps.
    """
    if y.dtype == np.int8:
        exact = -0.5 * dy * y.astype(np.float64) ** 3
        return np.asarray(exact, np.float32).astype(np.int32).astype(np.int8)
    if y.dtype == np.int32:
        return np.asarray((dy * y / -2).astype(np.int32) * y * y)
    return product(-0.5, dy, y, y, y)


@elementwise(
    _GRADS,
    Input("activations", "The forward output a.", domain=(-1, 1)),
    family="gradient",
    formula="g = grads, a = activations\ny = g * (a + 1) if a < 0, else g",
    bound=(
        "2u relatively, plus u * abs(g * a) for the form g * a + g. The other branch is exact. "
        f"{VANISHING}"
    ),
    gradient=Gradient("elu", grad="grads", y="activations"),
    boundaries={"activations": (-1, 0)},
    specials=(Special((5, nan), 5), Special((5, -1), 0), Special((5, -0.0), 5)),
    example=Example(([1, 2, 3], [-0.75, 0, 2])),
)
def elu_grad(g: Array, a: Array) -> Estimate:
    """Scale the gradient by the slope of elu with alpha = 1. A NaN a passes the gradient."""
    return exact_where(~(a < 0), g, product(g, a + 1, slack=np.abs(a)))


def _elu_grad(
    g: Array,
    a: Array,
    low: Array,
    *,
    alpha: float,
    scale: float,
    input_scale: float,
    is_result: bool,
) -> Estimate:
    inner = np.where(low, input_scale, 1)
    if is_result:
        slope = np.where(low, a + alpha * scale, scale)
        estimate = product(g, inner, slope, roundings=1, slack=np.where(low, abs(alpha * scale), 0))
        return unspecified_where(low & overflows(np.asarray(alpha * scale)), estimate)
    t = np.where(low, input_scale * a, 0)
    # This power is far past the compute type, and leaves the reference room for the other factors.
    power = np.exp(np.where(np.isinf(t), t, np.minimum(t, 3000 if is_double() else 300)))
    return product(g, inner, np.where(low, alpha, 1), scale, power, roundings=6 + np.abs(t))


@elementwise(
    _GRADS,
    Input("activations", "a: the forward output if is_result, else the forward input."),
    attrs=(
        Attr("alpha", "float", 1.0, "Scales the negative side.", samples=(1.7, 0.0, 52.3)),
        Attr("scale", "float", 1.0, "Scales both sides.", samples=(1.05, -0.3, 0.0)),
        Attr("input_scale", "float", 1.0, "Scales the exponent.", samples=(0.7, -2.0, 0.0)),
        Attr("is_result", "bool", False, "Whether a is the forward output.", samples=(True,)),
    ),
    family="gradient",
    formula=(
        "g = grads, a = activations\n"
        "d = a + alpha * scale if is_result, else alpha * scale * exp(input_scale * a)\n"
        "y = g * scale if a > 0, else g * input_scale * d"
    ),
    bound=(
        "(11 + abs(input_scale * a)) * u relatively: five factors, 3 ULP for exp, and the rounding "
        "of its argument. With is_result, 4u relatively, and d may be off by "
        f"u * abs(alpha * scale). {ANY_ORDER} {VANISHING}"
    ),
    gradient=Gradient("elu", grad="grads", x="activations", y_if="is_result"),
    refusals=(
        Refusal(
            "alpha < 0 with is_result",
            lambda a: a["is_result"] and a["alpha"] < 0,
            {"alpha": -1.0, "is_result": True},
        ),
    ),
    boundaries={"activations": (0,)},
    specials=(
        Special((3, 0), 6, {"alpha": 2}),
        Special((3, -inf), 0),
        Special((3, nan), nan),
        Special((3, nan), 3, {"is_result": True}),
    ),
    variants=(
        Variant(
            "nan_passes",
            "A NaN a always gives g * scale, as in CANN's kernel.",
            lambda g, a, **attrs: _elu_grad(g, a, a <= 0, **attrs),
        ),
    ),
    example=Example(([1, 2, 3], [-1, 0, 2]), {"alpha": 0.5}),
)
def elu_grad_v2(g: Array, a: Array, *, is_result: bool, **scales: float) -> Estimate:
    """Scale the gradient by the slope of elu, given its input or its output.

    0 belongs to the negative side. A NaN a gives g * scale if is_result, else NaN.
    """
    return _elu_grad(g, a, a <= 0 if is_result else ~(a > 0), is_result=is_result, **scales)

"""Gradients of the smooth activations, whose slopes are built on the sigmoid."""

import textwrap
from math import inf, nan
from typing import Unpack

import numpy as np

from opref._families.general import Declarer, Details
from opref._ops._math import (
    FAST_GELU_SLOPE,
    GELU_CUBIC,
    GELU_SLOPE,
    as_computed,
    gelu_logit,
    normal_cdf,
    normal_pdf,
    saturation,
    sigmoid,
    softplus,
)
from opref._ops._products import VANISHING, also_admitting, exact_where, product, unspecified_where
from opref._ops.gradient.output_grads import MIXED_FLOATS
from opref.bounds._precision import precision
from opref.bounds._sums import overflows
from opref.declare import (
    Array,
    Attr,
    Estimate,
    Example,
    Gradient,
    Input,
    Signature,
    Special,
    Variant,
    elementwise,
)

# The error of a sigmoid in units of u. It is absolute, since (1 + tanh(t / 2)) / 2 is honest.
_SIGMOID = 10

_SIGMOID_BOUND = f"""\
The sigmoid may be off by 10u absolutely: 5 ULP for tanh or 3 ULP for exp, the rounding of the
argument, and two more operations. The product with g adds 2u relatively. {VANISHING}"""
_GATED_BOUND = f"""\
With t = {{t}}, s = sigmoid(t) and w = x * dt/dx, the slope is s + w * s * (1 - s). s may be off by
10u absolutely, whether it comes from exp or tanh, so the slope may be off by 12u * (1 + abs(w)).
Past abs(t) = 24 (48 in float64), s is saturated and only 12u remains. The product with g adds 2u
relatively. {VANISHING}"""
_TANH_BOUND = _GATED_BOUND.format(t="2 * sqrt(2 / pi) * (x + 0.044715 * x ** 3)")
_EITHER = "At an infinite x the formula gives NaN; its limit passes too."
_UNUSED = Input("y", "The forward output. It is required, but its values are not used.")


def _gradient(
    forward: str,
    names: str,
    *others: Input,
    broadcast: bool = False,
    signatures: list[Signature] | None = None,
    **details: Unpack[Details],
) -> Declarer:
    """`names` holds those of the gradient, the forward input and the output."""
    g, x, output = names.split()
    details["gradient"] = Gradient(forward, grad=g, x=x, y="y" if _UNUSED in others else None)
    symbols = f"g = {g}" if x == "x" else f"g = {g}, x = {x}"
    details["formula"] = f"{symbols}\n{details['formula']}"
    unused = [None if other.optional else [0, 0, 0] for other in others]
    details["example"] = Example(([1, 2, 3], [-2, 0, 2], *unused))
    return elementwise(
        Input(g, "The incoming gradient g."),
        Input(x, "The forward input x.", domain=(-6, 6)),
        *others,
        outputs=(output,),
        signatures=signatures or (),
        broadcast=broadcast,
        family="gradient",
        **details,
    )


def _while_live(t: Array, amplifier: Array) -> Array:
    return np.where(np.abs(t) < saturation(), np.abs(amplifier), 0)


def _gated(g: Array, t: Array, w: Array) -> Estimate:
    """The gradient of x * sigmoid(t), taking the limit where t is infinite."""
    s = sigmoid(t)
    bump = np.where(np.isinf(t), 0, w * s * sigmoid(-t))
    return product(g, s + bump, slack=12 * (1 + _while_live(t, w)))


def _nan_or_limit(at: Array, limit: Estimate) -> Estimate:
    if not at.any():
        return limit
    either = also_admitting(exact_where(at, nan, limit), at, limit.value)
    return unspecified_where(np.asarray(limit.unspecified), either)


def _swish_grad(g: Array, x: Array, scale: float) -> Estimate:
    t = scale * x
    return also_admitting(_nan_or_limit(np.isinf(t), _gated(g, t, t)), overflows(t), nan)


_SWISH_SPECIALS = (Special((4, 0), 2), Special((4, 1000), 4), Special((4, inf), nan))


@_gradient(
    "swish",
    "dy x dx",
    broadcast=True,
    signatures=MIXED_FLOATS,
    formula="s = sigmoid(x)\ndx = g * s * (1 + x * (1 - s))",
    bound=f"{_GATED_BOUND.format(t='x')} {_EITHER}",
    specials=_SWISH_SPECIALS,
)
def silu_grad(g: Array, x: Array) -> Estimate:
    """Scale the gradient by the slope of x * sigmoid(x)."""
    return _swish_grad(g, x, 1)


@_gradient(
    "swish",
    "grad x grad_x",
    _UNUSED,
    attrs=(Attr("scale", "float", 1.0, "Scales the gate.", samples=(0.7, 0.0, -1.3, 250.0)),),
    formula="s = sigmoid(scale * x)\ngrad_x = g * s * (1 + scale * x * (1 - s))",
    bound=f"{_GATED_BOUND.format(t='scale * x')} {_EITHER} So does NaN where t overflows float32.",
    specials=(Special((4, 0, nan), 2), Special((4, -1000, 0), 4, {"scale": -1})),
)
def swish_grad(g: Array, x: Array, _: Array, *, scale: float) -> Estimate:
    """Scale the gradient by the slope of x * sigmoid(scale * x)."""
    return _swish_grad(g, x, scale)


@_gradient(
    "fast_gelu",
    "dy x z",
    formula="s = sigmoid(1.702 * x)\nz = g * s * (1 + 1.702 * x * (1 - s))",
    bound=f"{_GATED_BOUND.format(t='1.702 * x')} {_EITHER} So does NaN where t overflows float32.",
    specials=_SWISH_SPECIALS,
)
def fast_gelu_grad(g: Array, x: Array) -> Estimate:
    """Scale the gradient by the slope of fast_gelu."""
    return _swish_grad(g, x, FAST_GELU_SLOPE)


def _gelu_tanh_grad(g: Array, x: Array) -> Estimate:
    return _gated(g, gelu_logit(x), GELU_SLOPE * x * (1 + 3 * GELU_CUBIC * x * x))


def gelu_gradient(g: Array, x: Array, approximate: str) -> Estimate:
    if approximate == "tanh":
        return _gelu_tanh_grad(g, x)
    bump = np.where(np.isinf(x), 0, x * normal_pdf(x))
    return _nan_or_limit(np.isinf(x), product(g, normal_cdf(x) + bump, slack=20))


_TANH_FORMULA = """\
T = tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3))
z = g * ((1 + T) / 2 + x * (1 - T ** 2) * sqrt(2 / pi) * (1 + 0.134145 * x ** 2) / 2)"""
_NAN_AT_INF = "An infinite x gives NaN, as in CANN's golden."


@_gradient(
    "gelu",
    "dy x z",
    _UNUSED,
    broadcast=True,
    formula=_TANH_FORMULA,
    bound=_TANH_BOUND,
    specials=(Special((4, 0, nan), 2), Special((4, inf, 0), 4), Special((4, -inf, 0), 0)),
    variants=(
        Variant(
            "nan_at_inf",
            _NAN_AT_INF,
            lambda g, x, _: exact_where(np.isinf(x), nan, _gelu_tanh_grad(g, x)),
        ),
    ),
)
def gelu_grad(g: Array, x: Array, _: Array) -> Estimate:
    """Scale the gradient by the slope of gelu, which is always the tanh form.

    The slope is 1 at +inf and 0 at -inf, and stays so where x ** 2 overflows.
    """
    return _gelu_tanh_grad(g, x)


@_gradient(
    "gelu_v2",
    "dy x z",
    broadcast=True,
    attrs=(
        Attr(
            "approximate", "str", "none", "The form.", choices=("none", "tanh"), samples=("tanh",)
        ),
    ),
    formula=(
        "If approximate is 'none':\n  z = g * (Phi(x) + x * phi(x))\n"
        f"If it is 'tanh':\n{textwrap.indent(_TANH_FORMULA, '  ')}"
    ),
    bound=(
        "none: the slope may be off by 20u absolutely, 16u for Phi as in gelu_v2 and 4u for "
        f"x * phi(x). {_EITHER} tanh: {_TANH_BOUND}"
    ),
    specials=(Special((4, 0), 2), Special((4, inf), 4, {"approximate": "tanh"})),
    variants=(
        Variant(
            "nan_at_inf",
            _NAN_AT_INF,
            lambda g, x, approximate: exact_where(
                np.isinf(x), nan, gelu_gradient(g, x, approximate)
            ),
        ),
        Variant(
            "always_erf",
            "approximate is ignored, as in CANN's golden.",
            lambda g, x, approximate: gelu_gradient(g, x, "none"),
        ),
    ),
)
def gelu_grad_v2(g: Array, x: Array, *, approximate: str) -> Estimate:
    """Scale the gradient by the slope of gelu_v2.

    Phi and phi are the standard normal distribution and density.
    """
    return gelu_gradient(g, x, approximate)


@_gradient(
    "mish",
    "grad x x_grad",
    Input("tanhx", "t, used as it is given.", optional=True, domain=(0, 1)),
    formula=(
        "t = tanh(ln(1 + exp(x))) if tanhx is None, else tanhx\n"
        "x_grad = g * (t + x * sigmoid(x) * (1 - t ** 2))"
    ),
    bound=(
        "The sigmoid may be off by 10u absolutely and a computed t by 16u, which moves 1 - t ** 2 "
        "by 32u. x amplifies both until they saturate at abs(x) = 24 (48 in float64). Each term "
        f"adds its own roundings, and the product with g 2u relatively. {_EITHER} With tanhx "
        "given, the result is unspecified where t ** 2 or x * t ** 2 is past float32."
    ),
    specials=(Special((4, 0, 0.5), 2), Special((4, 1000, 1), 4), Special((4, nan, 1), nan)),
)
def mish_grad(g: Array, x: Array, tanhx: Array | None) -> Estimate:
    """Scale the gradient by the slope of mish."""
    s, live = sigmoid(x), _while_live(x, x)
    if tanhx is None:
        inner = softplus(x)
        t, rest = np.tanh(inner), np.cosh(inner) ** -2
        slope = t + np.where(np.isinf(x), 0, x * s * rest)
        slack = 17 + live * (34 * s + (_SIGMOID + 4) * rest)
        return _nan_or_limit(np.isinf(x), product(g, slope, slack=slack))
    square, rest = tanhx * tanhx, np.abs(1 - tanhx * tanhx)
    slack = np.abs(tanhx) + np.abs(x * s) * (square + (_SIGMOID + 4) * rest)
    estimate = product(g, tanhx + x * s * (1 - square), slack=slack + (1 + _SIGMOID * live) * rest)
    largest = np.maximum(np.abs(x), 1) * np.maximum(square, 1)
    return unspecified_where(~np.isnan(g) & (np.isinf(largest) | overflows(largest)), estimate)


@_gradient(
    "log_sigmoid",
    "grads features backprops",
    broadcast=True,
    formula="backprops = g * sigmoid(-x)",
    bound=_SIGMOID_BOUND,
    specials=(Special((4, 0), 2), Special((4, -inf), 4), Special((4, inf), 0)),
)
def log_sigmoid_grad(g: Array, x: Array) -> Estimate:
    """Scale the gradient by the slope of log_sigmoid."""
    return product(g, sigmoid(-x), slack=_SIGMOID)


@_gradient(
    "softplus_v2",
    "input_gradients input_features output_backprops",
    broadcast=True,
    attrs=(
        Attr("beta", "float", 1.0, "The sharpness.", samples=(0.7, 4.0, -1.3, 0.0)),
        Attr("threshold", "float", 20.0, "Where softplus turns linear.", samples=(0.7, 0.0, -2.4)),
    ),
    formula="output_backprops = g if beta * x > threshold, else g * sigmoid(beta * x)",
    bound=f"{_SIGMOID_BOUND} Where the rounding of beta * x decides the branch, either passes.",
    boundaries={"input_features": (lambda a: a["threshold"] / a["beta"] if a["beta"] else 0,)},
    specials=(Special((4, 0), 2, {"threshold": 0}), Special((4, inf), 4), Special((4, nan), nan)),
)
def softplus_v2_grad(g: Array, x: Array, *, beta: float, threshold: float) -> Estimate:
    """Scale the gradient by the slope of softplus_v2. Equality takes the sigmoid branch."""
    t = beta * x
    linear = as_computed(t) > threshold
    disputed = linear != (t > threshold)
    slack = _SIGMOID + np.where(disputed, sigmoid(-t) / precision().u, 0)
    return exact_where(
        linear & ~disputed, g, product(g, np.where(linear, 1, sigmoid(t)), slack=slack)
    )

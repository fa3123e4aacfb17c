"""Activations that level off smoothly: the kin of elu, and softsign."""

from math import inf, nan

import numpy as np

from opref._families.unary import unary
from opref._ops.activation import rectifiers
from opref.declare import Array, Attr, Estimate, Refusal, Variant


@unary(
    "alpha3 * x if x > 0, else alpha * alpha1 * (exp(x / (alpha * alpha2)) - 1)",
    {0: 0, -inf: -1, inf: inf},
    domain=(-6, 6),
    family="activation",
    attrs=(
        Attr("alpha", "float", 1.0, "The depth of the negative side.", samples=(0.3, 2.5)),
        Attr("alpha1", "float", 1.0, "Scales the negative side.", samples=(1.5,)),
        Attr("alpha2", "float", 1.0, "Divides x in the exponent.", samples=(0.7,)),
        Attr("alpha3", "float", 1.0, "Scales the positive side.", samples=(1.1,)),
    ),
    refusals=(
        Refusal(
            "an alpha or an alpha2 that is not positive and finite",
            lambda a: not (0 < a["alpha"] < inf and 0 < a["alpha2"] < inf),
            {"alpha": 0.0},
        ),
    ),
    boundaries={"x": (0,)},
    bound=(
        "Above zero, one rounding unless alpha3 is 1. Below it 11u relatively: 6 for expm1, "
        "3 for its argument and 2 for the products."
    ),
)
def celu(x: Array, *, alpha: float, alpha1: float, alpha2: float, alpha3: float) -> Estimate:
    """Bend negative values towards -alpha, with a slope that does not jump at zero.

    PyTorch and ONNX have alpha alone. CANN has the other three.
    """
    positive, depth = x > 0, alpha * alpha1
    value = np.where(positive, alpha3 * x, depth * np.expm1(x / (alpha * alpha2)))
    return Estimate(
        value,
        np.abs(value) * np.where(positive, alpha3 != 1, 11),
        underflow=np.where(positive, alpha3 != 1, 2 + 8 * abs(depth)),
        signed_zero=False,
    )


@unary(
    "gamma * x if x > 0, else gamma * alpha * (exp(x) - 1)",
    {0: 0, inf: inf},
    domain=(-6, 6),
    family="activation",
    attrs=(
        Attr("alpha", "float", 1.6732632423543772, "Scales the negative side.", samples=(2.0,)),
        Attr("gamma", "float", 1.0507009873554805, "Scales both sides.", samples=(3.0,)),
    ),
    boundaries={"x": (0,)},
    bound="That of elu: one rounding above zero, and 10u relatively below it.",
)
def selu(x: Array, *, alpha: float, gamma: float) -> Estimate:
    """Apply elu with the constants that keep a layer's mean at 0 and its variance at 1.

    Only ONNX lets them be changed.
    """
    result: Estimate = rectifiers.elu.function(x, alpha=alpha, scale=gamma, input_scale=1.0)
    return result


def _softsign(x: Array) -> Array:
    return np.asarray(x / (1 + np.abs(x)))


@unary(
    "x / (1 + abs(x))",
    {-0.0: -0.0, 1: 0.5, inf: nan},
    domain=(-9, 9),
    family="activation",
    roundings=6,
    bound="6u relatively: one for the sum, and OpenCL's 2.5 ULP for the division.",
    variants=(
        Variant(
            "limit",
            "An infinity gives 1, with its sign.",
            lambda x: np.where(np.isinf(x), np.sign(x), _softsign(x)),
        ),
    ),
)
def softsign(x: Array) -> Array:
    """Squash x into the range from -1 to 1, more slowly than tanh does.

    It is a quotient, so an infinity gives NaN.
    """
    return _softsign(x)

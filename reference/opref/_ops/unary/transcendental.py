"""The reciprocal, the tangents, hyperbolic functions, and the bases 2 and 10."""

from math import inf, nan, pi

import numpy as np

from opref._families.elementwise import binary
from opref._families.unary import unary
from opref.declare import FLOATS, Array, Example, Special

# Near its zeros and poles, and far out, the result rests on the argument reduction.
_TURNS = (pi / 4, pi / 2, pi, -3 * pi / 2, 100.5 * pi, 1e4 * pi, 1e7 * pi, 1e22)
# Where exp(x) overflows float32 and float16, and where half of it does.
_OVERFLOWS = (88.72284, 89.415985, -89.415985, 11.09, 11.78)
# Where x * x overflows float32 and float16, and where x + x does.
_SQUARES = (2.0**64, 256, 2.0**127)
_LOGARITHM = {-0.0: -inf, 1: 0, -1: nan, inf: inf}


@unary(
    "1 / x",
    {0: inf, -inf: -0.0},
    boundaries={"x": (0, 2.0**-128, 2.0**126)},  # where it overflows, and turns subnormal
    roundings=5,
    bound="5u relatively, which is the 2.5 ULP that OpenCL allows.",
)
def reciprocal(x: Array) -> Array:
    """Take the reciprocal of x.

    A zero gives the infinity of its own sign. Subnormal arguments and results are not zero.
    """
    return np.asarray(1 / x)


@unary("tan(x)", {-0.0: -0.0, inf: nan}, domain=(-9, 9), boundaries={"x": _TURNS}, ulps=5)
def tan(x: Array) -> Array:
    """Take the tangent of x, in radians.

    The bound holds for every finite x, however large or near a pole.
    """
    return np.asarray(np.tan(x))


@unary(
    "(exp(x) - exp(-x)) / 2",
    {-0.0: -0.0, inf: inf, -inf: -inf},
    domain=(-9, 9),
    boundaries={"x": _OVERFLOWS},
    ulps=4,
)
def sinh(x: Array) -> Array:
    """Take the hyperbolic sine of x.

    The formula as written cancels near zero, and overflows a little before the result does.
    """
    return np.asarray(np.sinh(x))


@unary(
    "(exp(x) + exp(-x)) / 2",
    {0: 1, inf: inf, -inf: inf},
    domain=(-9, 9),
    boundaries={"x": _OVERFLOWS},
    ulps=4,
)
def cosh(x: Array) -> Array:
    """Take the hyperbolic cosine of x.

    The formula as written overflows a little before the result does.
    """
    return np.asarray(np.cosh(x))


@unary(
    "ln(x + sqrt(x * x + 1))",
    {-0.0: -0.0, inf: inf, -inf: -inf},
    domain=(-9, 9),
    boundaries={"x": _SQUARES},
    ulps=4,
)
def asinh(x: Array) -> Array:
    """Take the inverse hyperbolic sine of x.

    The formula as written cancels for small and for negative x, and its square overflows.
    """
    return np.asarray(np.arcsinh(x))


@unary(
    "ln(x + sqrt(x * x - 1))",
    {1: 0, 0.5: nan, -inf: nan, inf: inf},
    domain=(1, 9),
    shown=(0.5, 1, 2, 4),
    boundaries={"x": (1, *_SQUARES)},
    ulps=4,
)
def acosh(x: Array) -> Array:
    """Take the inverse hyperbolic cosine of x.

    Below 1 the result is NaN. The formula as written loses digits near 1, and its square overflows.
    """
    return np.asarray(np.arccosh(x))


@binary(
    "arithmetic",
    FLOATS,
    formula="y = arctan(x1 / x2) + (0 if x2 > 0, else pi * x1 / abs(x1))",
    roundings=12,
    bound="12u relatively: OpenCL allows this function 6 ULP in float32, and one ULP is up to 2u.",
    specials=(
        Special((-0.0, 0), -0.0),
        Special((0, -0.0), pi),
        Special((-0.0, -1), -pi),
        Special((1, 0), pi / 2),
        Special((inf, -inf), 3 * pi / 4),
        Special((-1, inf), -0.0),
    ),
    example=Example(([1, 1, -1, 0], [1, -1, -1, -2])),
)
def atan2(x1: Array, x2: Array) -> Array:
    """Take the angle of the point whose height is x1 and whose abscissa is x2, from -pi to pi.

    Zeros and infinities count by their signs, as in C.
    """
    return np.asarray(np.arctan2(x1, x2))


@unary(
    "2 ** x",
    {0: 1, -inf: 0, inf: inf},
    domain=(-9, 9),
    boundaries={"x": (128, 16, -126, -150)},  # where it overflows, turns subnormal, and reaches 0
    traits=(),  # the exponential is the result, so it cannot overflow sooner
    ulps=3,
)
def exp2(x: Array) -> Array:
    """Raise 2 to the power x.

    Unlike exp with a base of 2, it allows nothing for rounding the exponent.
    """
    return np.asarray(np.exp2(x))


@unary(
    "ln(x) / ln(2)",
    _LOGARITHM,
    domain=(0.01, 9),
    shown=(0, 0.5, 1, 8),
    boundaries={"x": (0, 1)},
    ulps=3,
)
def log2(x: Array) -> Array:
    """Take the binary logarithm of x. Subnormal arguments are not zero."""
    return np.asarray(np.log2(x))


@unary(
    "ln(x) / ln(10)",
    _LOGARITHM,
    domain=(0.01, 9),
    shown=(0, 0.5, 1, 100),
    boundaries={"x": (0, 1)},
    ulps=3,
)
def log10(x: Array) -> Array:
    """Take the decimal logarithm of x. Subnormal arguments are not zero."""
    return np.asarray(np.log10(x))

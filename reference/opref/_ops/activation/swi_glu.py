"""The gated linear unit with a swish gate, and its gradient."""

from collections.abc import Iterator

import numpy as np

from opref._ops import _math
from opref._ops._axes import axis_of
from opref._ops._products import ANY_ORDER, product
from opref._ops.activation._gating import gated
from opref.declare import (
    FLOATS,
    Array,
    Attr,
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
    operator,
    signatures,
)

HALVES = "a = the first half of x along dim, b = the second half"
DIM = Attr("dim", "int", -1, "The axis of x that is cut in two; -1 is the last.")
_X = Input("x", "Two halves along dim: a, which is activated, and then b.", domain=(-6, 6))
EVEN = "x has an even length along dim."


def halved(shape: Shape, dim: int) -> Shape:
    axis = axis_of("dim", dim, len(shape))
    if shape[axis] % 2:
        raise Refused(f"x is {shape}, but its length along axis {axis} must be even")
    return (*shape[:axis], shape[axis] // 2, *shape[axis + 1 :])


def cuts(shape: Shape) -> Iterator[tuple[Shape, int]]:
    """Shapes of x, and the axis to cut. The last axis comes first; an odd length is doubled."""
    rank = len(shape)
    for dim in (*range(-1, -rank - 1, -1), *range(rank)):
        axis = dim % rank
        yield (*shape[:axis], shape[axis] * (1 + shape[axis] % 2), *shape[axis + 1 :]), dim


def half_forms(inputs: str) -> Iterator[Form]:
    """`inputs` has a place for the shapes of {x} and of one {half}."""
    for name, x, dim in (("last", "M 2*N", -1), ("first", "2*M N", 0), ("middle", "B 2*M N", 1)):
        yield Form(inputs.format(x=x, half=x.replace("2*", "")), name=name, attrs={"dim": dim})


@operator(
    _X,
    outputs=(Output("y", "With the shape of one half."),),
    signatures=signatures("T -> T", T=FLOATS),
    shapes=lambda x, *, dim: [halved(x.shape, dim)],
    arrange=lambda shape: [Sample((x,), {"dim": dim}) for x, dim in cuts(shape)],
    forms=tuple(half_forms("{x}")),
    attrs=(DIM,),
    family="activation",
    formula=f"{HALVES}\ny = a * sigmoid(a) * b",
    bound=f"abs(a * b) times the bound of sigmoid, and 3u relatively for the product. {ANY_ORDER}",
    constraints=(EVEN,),
    boundaries={"x": (-100, 100)},
    example=Example(([[-1, 1, 2, 2], [0, 3, 5, -1]],)),
)
def swi_glu(x: Array, *, dim: int) -> Estimate:
    """Multiply the swish of the first half of x by the second half."""
    a, b = np.split(x, 2, dim)
    return gated(a, b)


def _grad_shapes(y_grad: Spec, x: Spec, *, dim: int) -> list[Shape]:
    if y_grad.shape != (half := halved(x.shape, dim)):
        raise Refused(f"y_grad is {y_grad.shape}, but one half of x is {half}")
    return [x.shape]


@operator(
    Input("y_grad", "The incoming gradient g."),
    _X,
    outputs=(Output("x_grad", "The gradients of a and of b, joined along dim."),),
    signatures=signatures("T T -> T", T=FLOATS),
    shapes=_grad_shapes,
    arrange=lambda shape: [Sample((halved(x, d), x), {"dim": d}) for x, d in cuts(shape)],
    forms=tuple(half_forms("{half}, {x}")),
    attrs=(DIM,),
    family="gradient",
    formula=(
        f"{HALVES}\n"
        "g = y_grad, s = sigmoid(a)\n"
        "a_grad = g * b * s * (1 + a * (1 - s))\n"
        "b_grad = g * a * s\n"
        "x_grad = a_grad and b_grad, joined along dim"
    ),
    bound=(
        "s has the bound of sigmoid. The slope s * (1 + a * (1 - s)) may be off by 1 + abs(a) "
        "times as much and by 4 roundings of its terms, but past a = 24 (48 in float64), where s "
        f"is 1, a amplifies nothing. The product adds 3u relatively. {ANY_ORDER}"
    ),
    constraints=(EVEN, "y_grad has the shape of one half."),
    boundaries={"x": (-100, 100)},
    gradient=Gradient("swi_glu", grad="y_grad", x="x"),
    example=Example(([[1, 1], [2, 2]], [[-1, 1, 2, 2], [0, 3, 5, -1]])),
)
def swi_glu_grad(y_grad: Array, x: Array, *, dim: int) -> Estimate:
    """Pass the gradient of swi_glu back to both halves of x."""
    a, b = np.split(x, 2, dim)
    s, s_error = _math.sigmoid(a), _math.sigmoid_error(a)
    bump = a * s * _math.sigmoid(-a)
    amplifier = np.where(a < _math.saturation(), np.abs(a), 0)
    slope_error = s_error * (1 + amplifier) + 4 * (s + np.abs(bump))
    factors = (y_grad, y_grad), (b, a), (s + bump, s)
    return product(
        *(np.concatenate(halves, dim) for halves in factors),
        slack=np.concatenate((slope_error, s_error), dim),
    )

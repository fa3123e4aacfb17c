"""The gated linear units with a sigmoid or a GELU as their gate."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opref._ops import _math
from opref._ops._products import ANY_ORDER, product, unspecified_where
from opref._ops.activation._gating import gated, rounded_first
from opref._ops.activation.swi_glu import DIM, EVEN, HALVES, cuts, half_forms, halved
from opref._ops.gradient.sigmoid_grads import gelu_gradient
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Gradient,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    operator,
    round_to,
    signatures,
)
from opref.dtypes import widen

_X = Input("x", "Two halves along dim.", domain=(-6, 6))
_GELU_ATTRS = (
    DIM,
    Attr("approximate", "int", 1, "1 is the tanh form of the GELU, and 0 the exact one.", (1, 0)),
    Attr("activate_left", "bool", False, "The gate comes first.", aliases=("activateLeft",)),
)
_PARTS = f"""{HALVES}
p = a if activate_left, else b
q = b if activate_left, else a"""
_VALUES = [[-1, 1, 2, 2], [0, 3, 5, -1]]


def _calls(shape: Shape) -> list[Sample]:
    return [Sample((x,), {"dim": dim}) for x, dim in cuts(shape)]


@operator(
    _X,
    outputs=(Output("y", "With the shape of one half."),),
    signatures=signatures("T -> T", T=FLOATS),
    shapes=lambda x, *, dim: [halved(x.shape, dim)],
    arrange=_calls,
    forms=tuple(half_forms("{x}")),
    attrs=(DIM,),
    family="activation",
    formula=f"{HALVES}\ny = a * sigmoid(b)",
    bound=f"abs(a) times the bound of sigmoid, and 2u relatively for the product. {ANY_ORDER}",
    constraints=(EVEN,),
    boundaries={"x": (-100, 100)},
    example=Example((_VALUES,)),
)
def glu(x: Array, *, dim: int) -> Estimate:
    """Multiply the first half of x by the sigmoid of the second half."""
    a, b = np.split(x, 2, dim)
    return product(a, _math.sigmoid(b), slack=_math.sigmoid_error(b))


def _gate_and_rest(x: Any, dim: int, activate_left: bool) -> list[Any]:
    halves = np.split(x, 2, dim)
    return halves if activate_left else halves[::-1]


@operator(
    _X,
    outputs=(Output("y", "With the shape of one half."), Output("gelu", "The activated gate.")),
    signatures=signatures("T -> T T", T=FLOATS),
    shapes=lambda x, *, dim, **_: [halved(x.shape, dim)] * 2,
    arrange=_calls,
    forms=tuple(half_forms("{x}")),
    attrs=_GELU_ATTRS,
    family="activation",
    formula=(
        f"{_PARTS}\n"
        "T = tanh(sqrt(2 / pi) * (p + 0.044715 * p ** 3)) if approximate, else erf(p / sqrt(2))\n"
        "gelu = p * (1 + T) / 2\ny = gelu * q"
    ),
    bound=(
        "That of gelu_v2, and 3u relatively for the product. A kernel may first round the "
        f"activation to the tensors' dtype. {ANY_ORDER}"
    ),
    constraints=(EVEN,),
    boundaries={"x": (-100, -11, 0, 11, 100)},
    example=Example((_VALUES,)),
)
def ge_glu_v2(
    x: Array, *, call: Call, dim: int, approximate: int, activate_left: bool
) -> tuple[Estimate, Estimate]:
    """Multiply one half of x by the GELU of the other, which is returned for the gradient."""
    gate, rest = _gate_and_rest(x, dim, activate_left)
    activation = "gelu_tanh" if approximate else "gelu"
    gelu, y = gated(gate, np.ones(()), activation), gated(gate, rest, activation)
    return rounded_first(y, rest, call.outputs[0].dtype, lambda: gelu.value), gelu


def _grad_shapes(dy: Spec, x: Spec, gelu: Spec, *, dim: int, **_: Any) -> list[Shape]:
    half = halved(x.shape, dim)
    if (dy.shape, gelu.shape) != (half, half):
        raise Refused(f"dy is {dy.shape} and gelu {gelu.shape}, but one half of x is {half}")
    return [x.shape]


def _grad_calls(shape: Shape) -> Iterator[Sample]:
    for x, dim in cuts(shape):
        yield Sample((halved(x, dim), x, halved(x, dim)), {"dim": dim})


@operator(
    Input("dy", "The incoming gradient."),
    _X,
    Input("gelu", "That output of ge_glu_v2."),
    outputs=(Output("dx", "The gradients of both halves, joined along dim."),),
    signatures=signatures("T T T -> T", T=FLOATS),
    shapes=_grad_shapes,
    arrange=_grad_calls,
    forms=tuple(half_forms("{half}, {x}, {half}")),
    attrs=_GELU_ATTRS,
    family="gradient",
    formula=(
        f"{_PARTS}\n"
        "f(v) = gelu(v) if approximate, else v * (1 + erf(v / sqrt(2))) / 2\n"
        "p_grad = dy * q * f'(p), q_grad = dy * gelu\n"
        "dx = p_grad and q_grad, joined along dim"
    ),
    bound=(
        "p_grad has the bound of gelu_grad_v2, whose incoming gradient dy * q a kernel may round "
        "to the tensors' dtype. It is unspecified where that overflows. "
        "q_grad may err by 2u relatively."
    ),
    constraints=(EVEN, "dy and gelu have the shape of one half."),
    boundaries={"x": (-100, -11, 0, 11, 100)},
    gradient=Gradient("ge_glu_v2", grad="dy", x="x"),
    example=Example(([[1, 1], [2, 2]], _VALUES, [[2, 2], [5, -0.125]])),
)
def ge_glu_grad_v2(
    dy: Array, x: Array, gelu: Array, *, call: Call, dim: int, approximate: int, activate_left: bool
) -> Estimate:
    """Pass the gradient of ge_glu_v2 back to both halves of x."""
    gate, rest = _gate_and_rest(x, dim, activate_left)
    form, dtype, incoming = "tanh" if approximate else "none", call.outputs[0].dtype, dy * rest
    slope = gelu_gradient(np.ones_like(gate), gate, form).value
    of_gate = gelu_gradient(incoming, gate, form)
    assert of_gate.error is not None
    of_gate = replace(of_gate, error=of_gate.error + np.abs(of_gate.value))
    of_gate = rounded_first(of_gate, slope, dtype, lambda: incoming)
    too_large = np.isinf(widen(round_to(incoming, dtype))) & np.isfinite(incoming)
    halves = unspecified_where(too_large, of_gate), product(dy, gelu)
    return _joined(*(halves if activate_left else halves[::-1]), dim)


def _joined(first: Estimate, second: Estimate, dim: int) -> Estimate:
    def join(one: Any, other: Any) -> Array:
        return np.concatenate([np.broadcast_to(x, first.value.shape) for x in (one, other)], dim)

    return Estimate(
        join(first.value, second.value),
        join(first.error, second.error),
        join(first.underflow, second.underflow),
        signed_zero=False,
        unspecified=join(first.unspecified, second.unspecified),
        alternatives=(
            *(join(other, second.value) for other in first.alternatives),
            *(join(first.value, other) for other in second.alternatives),
        ),
    )

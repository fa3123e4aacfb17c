"""CANN's optimiser steps, which take their hyperparameters as tensors and work in place."""

from collections.abc import Iterator
from math import inf, nan
from typing import Any

import numpy as np

from opref._families.derived_bound import derived_bound
from opref._families.elementwise import common_shape
from opref._families.reduction import reshaped
from opref._ops._products import unspecified_where
from opref._ops.optimizer._in_place import BOUND, adam_moments, decayed, firsts
from opref.bounds._sums import total
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    Special,
    elementwise,
    operator,
    signatures,
)


@elementwise(
    Input("var", "The parameter."),
    Input("alpha", "The learning rate.", scalar=True),
    Input("delta", "The gradient."),
    outputs=(Output("var", "The new parameter.", updates="var"),),
    family="optimizer",
    formula="var = var - alpha * delta",
    bound=(
        "2u * (abs(var) + abs(alpha * delta)), since the product and the difference each round "
        "once. Where the product overflows float32, so may the result."
    ),
    specials=(Special((1, 0, inf), nan), Special((1, 2, inf), -inf)),
    ignored=("use_locking",),
    example=Example(([1, 2], [0.5], [1, -1])),
)
def apply_gradient_descent(var: Array, alpha: Array, delta: Array) -> Estimate | Array:
    """Take one step of plain gradient descent."""
    return reshaped(total(np.stack([var, -alpha.flat[0] * delta]), (0,), 1), var.shape)


_ADAM_INPUTS = (
    Input("var", "The parameter."),
    Input("m", "The running mean of the gradient."),
    Input("v", "The running mean of its square.", domain=(0, 2)),
    Input("beta1_power", "beta1 to the number of earlier steps.", scalar=True, domain=(0.1, 1)),
    Input("beta2_power", "beta2 to the number of earlier steps.", scalar=True, domain=(0.1, 1)),
    Input("lr", "The learning rate.", scalar=True, domain=(0.01, 0.5)),
    Input("weight_decay", "The decay, which lr scales.", scalar=True, domain=(0.01, 0.5)),
    Input("beta1", "The decay rate of m.", scalar=True, domain=(0.5, 0.95)),
    Input("beta2", "The decay rate of v.", scalar=True, domain=(0.8, 0.99)),
    Input("epsilon", "Added to the denominator.", scalar=True, domain=(1e-4, 1e-2)),
    Input("grad", "The gradient."),
    Input(
        "max_grad_norm",
        "The running maximum of v, despite its name. Only amsgrad reads it, and nothing writes it.",
        optional=True,
        domain=(0, 2),
    ),
)


def _adam_shapes(*specs: Spec | None, amsgrad: bool, **_: Any) -> list[Shape]:
    if amsgrad and specs[-1] is None:
        raise Refused("amsgrad needs the input max_grad_norm")
    pairs = zip(_ADAM_INPUTS, specs, strict=True)
    return [common_shape({part.name: spec for part, spec in pairs if spec and not part.scalar})] * 3


def _adam_calls(shape: Shape) -> Iterator[Sample]:
    required = tuple((1,) if part.scalar else shape for part in _ADAM_INPUTS[:-1])
    yield Sample((*required, None))
    yield Sample((*required, shape), {"amsgrad": True})
    yield Sample((*required, shape), {"maximize": True})
    yield Sample((*required, shape), {"amsgrad": True, "maximize": True})


def _adam_forms() -> Iterator[Form]:
    required = ", ".join("1" if part.scalar else "... N" for part in _ADAM_INPUTS[:-1])
    yield Form(f"{required}, None", attrs={"amsgrad": False})
    yield Form(f"{required}, ... N", name="amsgrad", attrs={"amsgrad": True})


@derived_bound
def _adam(
    var: Array, m: Array, v: Array, g: Array, peak: Array | None, *rates: Array
) -> tuple[Array, ...]:
    power1, power2, lr, decay, beta1, beta2, epsilon, rest1, rest2 = rates
    m, v = adam_moments(m, v, g, (beta1, beta2), (rest1, rest2))
    root = np.sqrt((v if peak is None else np.maximum(peak, v)) / (1 - power2 * beta2))
    return decayed(var, m / (1 - power1 * beta1), root, lr, decay, epsilon), m, v


@operator(
    *_ADAM_INPUTS,
    outputs=[Output(name, f"The new {name}.", updates=name) for name in ("var", "m", "v")],
    signatures=signatures("T " * len(_ADAM_INPUTS) + "-> T T T", T=FLOATS),
    shapes=_adam_shapes,
    arrange=_adam_calls,
    forms=tuple(_adam_forms()),
    attrs=(
        Attr("amsgrad", "bool", False, "Divide by the larger of max_grad_norm and v."),
        Attr("maximize", "bool", False, "Climb the gradient."),
    ),
    family="optimizer",
    elementwise=True,
    formula=(
        "g = -grad if maximize, else grad\n"
        "m = beta1 * m + (1 - beta1) * g\n"
        "v = beta2 * v + (1 - beta2) * g * g\n"
        "peak = max(max_grad_norm, v) if amsgrad, else v\n"
        "c1 = 1 - beta1_power * beta1\n"
        "c2 = 1 - beta2_power * beta2\n"
        "var = var * (1 - lr * weight_decay) - lr * (m / c1) / (sqrt(peak / c2) + epsilon)"
    ),
    bound=BOUND,
    traits=(),
    constraints=(
        "var, m, v, grad and max_grad_norm have one shape.",
        "amsgrad needs max_grad_norm.",
    ),
    ignored=("use_locking",),
    example=Example(
        ([1, 2], [0, 0], [0, 0], [1], [1], [0.1], [0.01], [0.9], [0.999], [1e-8], [1, -1], None)
    ),
)
def apply_adam_w(*inputs: Any, amsgrad: bool, maximize: bool) -> Any:
    """Take one AdamW step, with bias correction and decoupled weight decay.

    The two powers belong to the previous step, so both are 1 in the first.
    """
    var, m, v, *scalars, grad, peak = inputs
    rates = firsts(*scalars)
    rests = [np.asarray(1 - beta) for beta in rates[4:6]]  # no kernel multiplies these out
    g = np.asarray(-grad) if maximize else grad
    found = _adam(var, m, v, g, peak if amsgrad else None, *rates, *rests)
    infinite: tuple[Any, ...] = np.isinf(rates).any(), *np.isinf(rates[4:6])
    return tuple(map(unspecified_where, infinite, found))

"""Steps that scale each element's rate by the sum of its squared gradients."""

from typing import Any

import numpy as np

from opref._families.derived_bound import derived_bound
from opref._ops.optimizer._in_place import GRAD, LR, VAR, firsts, open_if_infinite, step
from opref.declare import Array, Attr, Example, Input

_ACCUM = Input("accum", "The sum of the squares of earlier gradients.", domain=(0.1, 2))


@derived_bound
def _adagrad(var: Any, accum: Any, g: Any, lr: Any, update_slots: bool) -> Any:
    if update_slots:
        accum = accum + g * g
    return var - lr * g / np.sqrt(accum), accum


@step(
    VAR,
    _ACCUM,
    LR,
    GRAD,
    updates=("var", "accum"),
    attrs=(Attr("update_slots", "bool", True, "Add this gradient's square to accum."),),
    formula=(
        "accum = accum + grad * grad if update_slots, else accum\n"
        "var = var - lr * grad / sqrt(accum)"
    ),
    example=Example(([1, 2], [3, 0], [0.5], [1, -1])),
)
def apply_adagrad_d(var: Array, accum: Array, lr: Array, grad: Array, *, update_slots: bool) -> Any:
    """Take one Adagrad step. There is no epsilon, so an accum and a gradient of 0 give NaN."""
    rates = firsts(lr)
    new_var, new_accum = _adagrad(var, accum, grad, *rates, update_slots)
    return open_if_infinite(new_var, *rates), new_accum if update_slots else accum


@derived_bound
def _ftrl(var: Any, accum: Any, linear: Any, g: Any, lr: Any, l1: Any, l2: Any, power: Any) -> Any:
    grown = accum + g * g
    scale = np.power(grown, -power)
    linear = linear + g - (scale - np.power(accum, -power)) / lr * var
    shrunk = (np.sign(linear) * l1 - linear) / (scale / lr + 2 * l2)
    return np.where(np.abs(linear) > l1, shrunk, 0.0), grown, linear


@step(
    VAR,
    _ACCUM,
    Input("linear", "The sum of the adjusted gradients."),
    GRAD,
    LR,
    Input("l1", "The strength of the L1 penalty.", scalar=True, domain=(0.1, 1)),
    Input("l2", "The strength of the L2 penalty.", scalar=True, domain=(0.1, 1)),
    Input("lr_power", "The power of accum that scales lr.", scalar=True, domain=(-0.9, -0.1)),
    updates=("var", "accum", "linear"),
    formula=(
        "old = accum ** -lr_power\n"
        "accum = accum + grad * grad\n"
        "new = accum ** -lr_power\n"
        "linear = linear + grad - (new - old) / lr * var\n"
        "var = (sign(linear) * l1 - linear) / (new / lr + 2 * l2) if abs(linear) > l1, else 0"
    ),
    example=Example(([1, 1], [9, 1], [0, 0], [4, 0], [0.5], [0.25], [0], [-0.5])),
)
def apply_ftrl(var: Array, accum: Array, linear: Array, grad: Array, *scalars: Array) -> Any:
    """Take one step of FTRL-Proximal, which sets the parameters of little effect to exactly 0.

    So does a NaN in linear. CANN lists only var as an output, and updates the state all the same.
    """
    lr, _, _, power = rates = firsts(*scalars)
    new_var, new_accum, new_linear = _ftrl(var, accum, linear, grad, *rates)
    return open_if_infinite(new_var, *rates), new_accum, open_if_infinite(new_linear, lr, power)

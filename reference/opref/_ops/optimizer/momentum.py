"""Gradient descent with momentum, in TensorFlow's form and in Keras's."""

from typing import Any

from opref._families.derived_bound import derived_bound
from opref._families.general import Declarer
from opref._ops.optimizer._in_place import GRAD, LR, VAR, firsts, open_if_infinite, step
from opref.declare import Array, Attr, Example, Input


def _with_momentum(formula: str, scalars: str | None = None) -> Declarer:
    return step(
        VAR,
        Input("accum", "The velocity."),
        LR,
        GRAD,
        Input("momentum", "The share of accum that is kept.", scalar=True, domain=(0.5, 0.95)),
        updates=("var", "accum"),
        scalars=scalars,
        attrs=(Attr("use_nesterov", "bool", False, "Look one step ahead, as Nesterov does."),),
        formula=formula,
        example=Example(([1, 2], [0.5, 0], [0.125], [1, -1], [0.75])),
    )


@derived_bound
def _classic(var: Any, accum: Any, g: Any, lr: Any, momentum: Any, nesterov: bool) -> Any:
    accum = momentum * accum + g
    return var - lr * (momentum * accum + g if nesterov else accum), accum


@derived_bound
def _keras(var: Any, accum: Any, g: Any, lr: Any, momentum: Any, nesterov: bool) -> Any:
    accum = momentum * accum - lr * g
    return var + (momentum * accum - lr * g if nesterov else accum), accum


@_with_momentum(
    "accum = momentum * accum + grad\n"
    "var = var - lr * (momentum * accum + grad) if use_nesterov, else var - lr * accum"
)
def apply_momentum(
    var: Array, accum: Array, lr: Array, grad: Array, momentum: Array, *, use_nesterov: bool
) -> Any:
    """Take one step of gradient descent with momentum. The velocity is a sum of gradients."""
    rates = firsts(lr, momentum)
    new_var, new_accum = _classic(var, accum, grad, *rates, use_nesterov)
    return open_if_infinite(new_var, *rates), new_accum


def _keras_step(
    var: Array, accum: Array, lr: Array, grad: Array, momentum: Array, *, use_nesterov: bool
) -> Any:
    rates = firsts(lr, momentum)
    new_var, new_accum = _keras(var, accum, grad, *rates, use_nesterov)
    return open_if_infinite(new_var, *rates), new_accum


_KERAS = (
    "accum = momentum * accum - lr * grad\n"
    "var = var + momentum * accum - lr * grad if use_nesterov, else var + accum"
)


@_with_momentum(_KERAS, "float32")
def apply_keras_momentum(*inputs: Array, use_nesterov: bool) -> Any:
    """Take one step of gradient descent with momentum. The velocity includes the learning rate.

    CANN lists only var as an output, and updates accum all the same.
    """
    return _keras_step(*inputs, use_nesterov=use_nesterov)


@_with_momentum(_KERAS, "float32")
def inplace_apply_keras_momentum(*inputs: Array, use_nesterov: bool) -> Any:
    """Take the step of apply_keras_momentum. Under this name CANN lists both outputs."""
    return _keras_step(*inputs, use_nesterov=use_nesterov)

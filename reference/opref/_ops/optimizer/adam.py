"""Adam as TensorFlow has it, and AdamW with a step count, as PyTorch has it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.derived_bound import derived_bound
from opref._families.elementwise import common_shape
from opref._families.general import Declarer
from opref._families.marks import computed_as
from opref._ops._products import also_admitting
from opref._ops.optimizer._in_place import (
    BOUND,
    GRAD,
    LR,
    VAR,
    adam_moments,
    decayed,
    firsts,
    open_if_infinite,
    step,
)
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    operator,
    signatures,
)

_M = Input("m", "The running mean of the gradient.")
_V = Input("v", "The running mean of its square.", domain=(0, 2))
_MOMENTS = "m = beta1 * m + (1 - beta1) * g\nv = beta2 * v + (1 - beta2) * g * g"
_EITHER_BLEND = (
    f"{BOUND} A moment has the bound of the form m + (1 - beta1) * (g - m), which many kernels "
    "use, and is unspecified where only that form gives NaN."
)


def _blended(m: Any, v: Any, g: Any, betas: tuple[Any, Any], rests: tuple[Any, Any]) -> Any:
    new_m, new_v = adam_moments(m, v, g, betas, rests)
    return (
        computed_as(new_m, m + rests[0] * (g - m)),
        computed_as(new_v, v + rests[1] * (g * g - v)),
    )


@derived_bound
def _adam(var: Any, m: Any, v: Any, g: Any, *rates: Any, nesterov: bool) -> Any:
    power1, power2, lr, beta1, beta2, epsilon, rest1, rest2 = rates
    m, v = _blended(m, v, g, (beta1, beta2), (rest1, rest2))
    ahead = beta1 * m + rest1 * g if nesterov else m
    return var - lr * np.sqrt(1 - power2) / (1 - power1) * ahead / (np.sqrt(v) + epsilon), m, v


def _adam_step(*inputs: Array, use_nesterov: bool) -> Any:
    var, m, v, *scalars, grad = inputs
    _, _, _, beta1, beta2, _ = rates = firsts(*scalars)
    rests = np.asarray(1 - beta1), np.asarray(1 - beta2)
    found = _adam(var, m, v, grad, *rates, *rests, nesterov=use_nesterov)
    return tuple(
        open_if_infinite(each, *reached)
        for each, reached in zip(found, (rates, [beta1], [beta2]), strict=True)
    )


def _tensorflow_adam(scalars: str | None = None) -> Declarer:
    return step(
        VAR,
        _M,
        _V,
        Input("beta1_power", "beta1 to the number of this step.", scalar=True, domain=(0.1, 0.9)),
        Input("beta2_power", "beta2 to the number of this step.", scalar=True, domain=(0.2, 0.95)),
        LR,
        Input("beta1", "The decay rate of m.", scalar=True, domain=(0.5, 0.95)),
        Input("beta2", "The decay rate of v.", scalar=True, domain=(0.8, 0.99)),
        Input("epsilon", "Added to the denominator.", scalar=True, domain=(1e-4, 1e-2)),
        GRAD,
        updates=("var", "m", "v"),
        scalars=scalars,
        attrs=(Attr("use_nesterov", "bool", False, "Look one step ahead, as Nesterov does."),),
        formula=(
            f"g = grad\n{_MOMENTS}\n"
            "rate = lr * sqrt(1 - beta2_power) / (1 - beta1_power)\n"
            "ahead = beta1 * m + (1 - beta1) * g if use_nesterov, else m\n"
            "var = var - rate * ahead / (sqrt(v) + epsilon)"
        ),
        bound=_EITHER_BLEND,
        example=Example(
            ([1, 2], [0, 0], [0, 0], [0.9], [0.99], [0.1], [0.9], [0.99], [1e-8], [1, -1])
        ),
    )


@_tensorflow_adam("float32")
def apply_adam(*inputs: Array, use_nesterov: bool) -> Any:
    """Take one Adam step, with float32 hyperparameters.

    The bias correction is folded into the rate, so it does not scale epsilon. CANN lists only var
    as an output, and updates the moments all the same.
    """
    return _adam_step(*inputs, use_nesterov=use_nesterov)


@_tensorflow_adam()
def apply_adam_d(*inputs: Array, use_nesterov: bool) -> Any:
    """Take the step of apply_adam, with hyperparameters in the dtype of the tensors."""
    return _adam_step(*inputs, use_nesterov=use_nesterov)


_COUNTED_INPUTS = (
    VAR,
    _M,
    _V,
    GRAD,
    Input("step", "The number of earlier steps. It is not advanced.", scalar=True, domain=(0, 9)),
    Input("max_grad_norm", "The running maximum of v, despite its name.", True, domain=(0, 2)),
)


def _counted_shapes(*specs: Spec | None, amsgrad: bool, **_: Any) -> list[Shape | None]:
    if amsgrad and specs[-1] is None:
        raise Refused("amsgrad needs the input max_grad_norm")
    pairs = zip(_COUNTED_INPUTS, specs, strict=True)
    shape = common_shape({part.name: spec for part, spec in pairs if spec and not part.scalar})
    return [shape, shape, shape, shape if specs[-1] else None]


# CANN's defaults are all 0.1, which would hide one hyperparameter taken for another.
_DISTINCT = {"lr": 0.3, "beta1": 0.8, "beta2": 0.95, "weight_decay": 0.2, "eps": 0.01}


def _counted_calls(shape: Shape) -> Iterator[Sample]:
    required = (*[shape] * 4, (1,))
    yield Sample((*required, shape), _DISTINCT | {"amsgrad": True})
    yield Sample((*required, None), _DISTINCT)
    yield Sample((*required, shape), _DISTINCT | {"maximize": True})
    yield Sample((*required, shape), {"amsgrad": True, "maximize": True})


def _whole_steps(call: Call, inputs: list[Any], rng: object) -> list[Any]:
    *tensors, count, peak = inputs
    whole = np.rint(np.abs(count)) if count.dtype.kind == "f" else np.abs(count)
    return [*tensors, np.asarray(whole), peak]


@derived_bound
def _counted(var: Any, m: Any, v: Any, g: Any, peak: Any, count: Any, *rates: Any) -> Any:
    lr, beta1, beta2, decay, eps, rest1, rest2 = rates
    m, v = _blended(m, v, g, (beta1, beta2), (rest1, rest2))
    peak = v if peak is None else np.maximum(peak, v)
    c1, c2 = (1 - np.power(beta, count + 1) for beta in (beta1, beta2))
    return decayed(var, m / c1, np.sqrt(peak) / np.sqrt(c2), lr, decay, eps), m, v, peak


@operator(
    *_COUNTED_INPUTS,
    outputs=[
        *(Output(name, f"The new {name}.", updates=name) for name in ("var", "m", "v")),
        Output("max_grad_norm", "The new maximum.", updates="max_grad_norm", optional=True),
    ],
    signatures=(
        *signatures("T T T T S T -> T T T T", S=("float32", "int64"), T=FLOATS),
        *signatures("T T T H S H -> T T T H", S=("float32", "int64"), T=FLOATS[:1], H=FLOATS[1:]),
    ),
    shapes=_counted_shapes,
    arrange=_counted_calls,
    prepare=_whole_steps,
    forms=(
        Form("... N, " * 4 + "1, ... N", name="amsgrad", attrs=_DISTINCT | {"amsgrad": True}),
        Form("... N, " * 4 + "1, None", attrs=_DISTINCT | {"amsgrad": False}),
    ),
    attrs=(
        Attr("lr", "float", 0.1, "The learning rate.", samples=(0.001, 0.0)),
        Attr("beta1", "float", 0.1, "The decay rate of m.", samples=(0.9, 0.0)),
        Attr("beta2", "float", 0.1, "The decay rate of v.", samples=(0.999, 0.0)),
        Attr("weight_decay", "float", 0.1, "The decay, which lr scales.", samples=(0.01, 0.0)),
        Attr("eps", "float", 0.1, "Added to the denominator.", samples=(1e-8,)),
        Attr("amsgrad", "bool", False, "Keep the running maximum of v, and divide by that."),
        Attr("maximize", "bool", False, "Climb the gradient."),
    ),
    family="optimizer",
    elementwise=True,
    formula=(
        f"g = -grad if maximize, else grad\n{_MOMENTS}\n"
        "max_grad_norm = max(max_grad_norm, v) if amsgrad, else max_grad_norm\n"
        "peak = max_grad_norm if amsgrad, else v\n"
        "c1 = 1 - beta1 ** (step + 1)\n"
        "c2 = 1 - beta2 ** (step + 1)\n"
        "var = var * (1 - lr * weight_decay) - lr * (m / c1) / (sqrt(peak) / sqrt(c2) + eps)"
    ),
    bound=(
        f"{_EITHER_BLEND} For a beta1 of at most 0.5, an infinite gradient may make m NaN, as "
        "lerp does."
    ),
    traits=(),
    constraints=(
        "var, m, v, grad and max_grad_norm have one shape.",
        "amsgrad needs max_grad_norm.",
    ),
    example=Example(
        ([1, 2], [0, 0], [0, 0], [1, -1], [0], [0, 0]),
        {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "amsgrad": True},
    ),
)
def apply_adam_w_v2(*inputs: Any, amsgrad: bool, maximize: bool, **attrs: float) -> Any:
    """Take one AdamW step from a step count, with hyperparameters as attributes.

    With float32 parameters, the gradient and max_grad_norm may have 16 bits.
    """
    var, m, v, grad, count, peak = inputs
    names = ("lr", "beta1", "beta2", "weight_decay", "eps")
    _, beta1, beta2, _, _ = rates = [np.asarray(attrs[name], var.dtype) for name in names]
    rests = np.asarray(1 - beta1), np.asarray(1 - beta2)
    g, steps = np.asarray(-grad) if maximize else grad, np.asarray(count.flat[0], var.dtype)
    found = _counted(var, m, v, g, peak if amsgrad else None, steps, *rates, *rests)
    new_var, new_m, new_v, new_peak = (
        open_if_infinite(each, *reached)
        for each, reached in zip(found, ([steps, *rates], [beta1], [beta2], [beta2]), strict=True)
    )
    new_m = also_admitting(new_m, np.isinf(g) & (beta1 <= 0.5), np.nan)
    return new_var, new_m, new_v, new_peak if amsgrad else peak

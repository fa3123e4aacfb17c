"""The chains of broadcasting operators that make up BERT's Adam, as CANN fuses them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.derived_bound import DERIVED, derived_bound
from opref._families.elementwise import broadcast_shape
from opref._families.general import Declarer
from opref._ops.optimizer._in_place import adam_moments
from opref.declare import (
    FLOATS,
    Array,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Signature,
    Spec,
    operator,
)

_TENSORS = (
    Input("input0", "The gradient."),
    Input("input1", "The running mean of its square.", domain=(0, 2)),
    Input("input2", "The running mean of the gradient."),
    Input("input3", "The parameter."),
)
_RATES = (
    Input("input4", "The learning rate.", domain=(0.01, 0.5)),
    Input("mul0_x", "The share of input2 that is kept.", domain=(0.5, 0.95)),
    Input("mul1_x", "The share of the gradient that is added.", domain=(0.05, 0.4)),
    Input("mul2_x", "The share of input1 that is kept.", domain=(0.8, 0.99)),
    Input("mul3_x", "The share of the gradient's square that is added.", domain=(0.01, 0.2)),
)
_DECAY = Input("mul4_x", "The weight decay, which the learning rate scales.", domain=(0.02, 0.3))
_EPSILON = Input("add2_y", "Added to the denominator.", domain=(1e-4, 1e-2))


def _fused(*, decay: bool, assign: bool = False) -> Declarer:
    inputs = (*_TENSORS, *_RATES, *([_DECAY] if decay else []), _EPSILON)
    rates, state = len(inputs) - len(_TENSORS), _TENSORS[1:]
    v, m, w = names = [part.name if assign else f"output{i}" for i, part in enumerate(state)]

    def shapes(*specs: Spec) -> list[Shape]:
        given = {part.name: spec for part, spec in zip(inputs, specs, strict=True)}
        shape = broadcast_shape(given)
        for name in names if assign else ():
            if given[name].shape != shape:
                raise Refused(f"{name} is updated, so it must be {shape}, not {given[name].shape}")
        return [shape] * 3

    def arrange(shape: Shape) -> Iterator[Sample]:
        row, column = shape[-1:], (*shape[:-1], 1)[: len(shape)]
        yield Sample((*[shape] * 4, *[()] * rates))
        yield Sample((shape,) * len(inputs))
        yield Sample((row, *[shape] * 3, *[column, row, (), shape, row, column, ()][:rates]))
        if not assign:
            yield Sample((column, row, (), row, *[()] * rates))

    rule = "All inputs broadcast together as in numpy."
    return operator(
        *inputs,
        outputs=[
            Output(name, f"The new {part.name}.", updates=name if assign else None)
            for name, part in zip(names, state, strict=True)
        ],
        signatures=[Signature((t,) * len(inputs), (t,) * 3) for t in FLOATS],
        shapes=shapes,
        arrange=arrange,
        forms=(
            Form(", ".join(["... N"] * 4 + ["()"] * rates)),
            Form(", ".join(["... N"] * 4 + ["N"] * rates), name="rates-row"),
        ),
        family="optimizer",
        elementwise=True,
        formula=(
            f"{v} = mul2_x * input1 + mul3_x * input0 * input0\n"
            f"{m} = mul0_x * input2 + mul1_x * input0\n"
            f"q = {m} / (sqrt({v}) + add2_y)\n"
            f"{w} = input3 - input4 * {'(q + mul4_x * input3)' if decay else 'q'}"
        ),
        bound=DERIVED,
        traits=(),
        constraints=(rule, "Those that are updated have the full shape.") if assign else (rule,),
        example=Example(
            ([1, -1], [0, 0], [0, 0], [1, 2], [0.1], [0.9], [0.1], [0.99], [0.01])
            + (([0.01], [1e-6]) if decay else ([1e-6],))
        ),
    )


@derived_bound
def _step(g: Any, v: Any, m: Any, w: Any, lr: Any, *rates: Any) -> Any:
    beta1, rest1, beta2, rest2, *decay, epsilon = rates
    m, v = adam_moments(m, v, g, (beta1, beta2), (rest1, rest2))
    quotient = m / (np.sqrt(v) + epsilon)
    return v, m, w - lr * (quotient + decay[0] * w if decay else quotient)


def _broadcast_step(*inputs: Array) -> Any:
    """The state takes the full shape first, so that every bound has it."""
    shape = np.broadcast_shapes(*(x.shape for x in inputs))
    return _step(*(np.broadcast_to(x, shape) for x in inputs[:4]), *inputs[4:])


@_fused(decay=False)
def adam_apply_one(*inputs: Array) -> Any:
    """Take one Adam step without bias correction, into new tensors.

    Every factor is an input of its own, so the two shares of a moment need not add up to 1.
    """
    return _broadcast_step(*inputs)


@_fused(decay=True)
def adam_apply_one_with_decay(*inputs: Array) -> Any:
    """Take the step of adam_apply_one, with decoupled weight decay."""
    return _broadcast_step(*inputs)


@_fused(decay=True, assign=True)
def adam_apply_one_with_decay_assign(*inputs: Array) -> Any:
    """Take the step of adam_apply_one_with_decay, in place."""
    return _broadcast_step(*inputs)

"""Draws a case's inputs, and asks the contract what must come out."""

from opconform._data.expected import expect
from opconform._data.sample import Drawn, draw_tensor, plan, rng_for, sample, sized, unprepared
from opconform._data.steering import steer
from opconform._model.case import Case
from opref import Operator
from opref.dtypes import Array
from opref.spec import Call, Inputs

__all__ = [
    "Drawn",
    "choose",
    "draw",
    "draw_tensor",
    "expect",
    "plan",
    "rng_for",
    "sized",
    "unprepared",
]


def choose(case: Case, op: Operator, seed: int) -> Drawn:
    rng = rng_for(case.id, seed)
    return (
        steer(case, op, rng) if case.conditions.steered and not op.random else sample(case, op, rng)
    )


def draw(case: Case, op: Operator, seed: int) -> tuple[Call, Inputs[Array | None]]:
    """The validated call and its inputs."""
    drawn = choose(case, op, seed)
    return drawn.call, drawn.inputs

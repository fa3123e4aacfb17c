"""Completes an operator that is declared with a shape pattern."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from opref._operator import Operator
from opref.dimensions import Form
from opref.dimensions._declared import check_largest, checked
from opref.dimensions._rule import ShapeRule
from opref.dtypes import Shape
from opref.spec import Call, Sample


def with_pattern(
    op: Operator,
    stated: Form,
    arrange: Callable[[Shape], Iterable[Sample]] | None,
    rule_type: type[ShapeRule] = ShapeRule,
) -> Operator:
    """What the declaration gives itself, such as `reduces`, is kept."""
    form = checked(stated, op.function, op.inputs, op.outputs, op.signatures)
    check_largest(form, op.attrs)
    rule = rule_type(form, op.function, op.inputs, op.outputs, op.attrs, op.signatures[0])
    own = op.prepare

    def prepare(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
        valid = rule.prepare(call, inputs, rng)
        return own(call, valid, rng) if own else valid

    rules = [f"Shapes: {_by_name(stated.shapes, op)}"]
    if varying := [part.name for part in op.outputs if part.data_dependent]:
        rules.append(f"The data decides the length of {', '.join(varying)}, which is at most that.")
    if form.where:
        conditions = dict.fromkeys(form.where.split(" and "))  # two inputs may need the same
        rules.append(f"Where: {' and '.join(conditions)}")
    return dataclasses.replace(
        op,
        shapes=rule,
        arrange=arrange or rule.arrange,
        forms=op.forms or tuple(rule.forms()),
        reduces=op.reduces or rule.reduces,
        prepare=prepare if any(part.holds for part in op.inputs) else own,
        constraints=(*rules, *op.constraints),
    )


def _by_name(pattern: str, op: Operator) -> str:
    """As ``x [M, K], w [K, N] -> y [M, N]``, since few readers would count the commas."""
    names = [part.name for part in op.inputs], [part.name for part in op.outputs]
    sides = zip(names, pattern.split("->"), strict=False)
    return " -> ".join(", ".join(map(_term, own, side.split(","))) for own, side in sides)


def _term(name: str, term: str) -> str:
    term = term.strip()
    if term == "None":
        return f"{name} absent"
    sizes = ", ".join(size for size in term.removeprefix("~").split() if size != "()")
    return f"{name} broadcast to [{sizes}]" if term.startswith("~") else f"{name} [{sizes}]"

"""An operator's formula and its error bound, each with the notation that it uses."""

import re

from docutils import nodes

from opconform._report.contract import unstated_bound
from opconform._site import markup
from opref import Operator
from opref.derived import PlainReference

# What a declaration may write without defining it, by the pattern that finds it.
_NOTATION = {
    r"(?<![A-Za-z_])u\b": (
        "u is the unit roundoff of the compute type: 2^-24, also for 16-bit tensors, and 2^-53 for "
        "float64. A result passes if it is the rounding of some number within the bound."
    ),
    r"\* tiny\b": "tiny is the smallest subnormal number of the compute type.",
    r"\bULP\b": "ULP is the distance between neighbouring floats at the result.",
    r"\bavg\(": "avg is the arithmetic mean.",
    r"\bsigmoid\(": "sigmoid(x) = 1 / (1 + exp(-x)).",
    r"\brint\(": "rint is the nearest integer, with ties to even.",
    r"\btrunc\(": "trunc is the rounding toward zero.",
    r"\bmod\(": "mod is the remainder that has the sign of the dividend.",
    r"\bPhi\(": "Phi is the standard normal distribution, and phi is the density of that.",
    r"\bgelu\(": "gelu(x) = x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2.",
}


def formula(op: Operator) -> list[nodes.Node]:
    if not op.formula:
        return []
    if isinstance(op, PlainReference):
        return [markup.block(op.formula, "python")]
    return [markup.block(op.formula), *_notation(op, op.formula)]


def bound(op: Operator) -> list[nodes.Node]:
    if not op.bound:
        return [markup.para(unstated_bound(op))]
    return [*markup.prose(op.bound), *_notation(op, op.bound)]


def _notation(op: Operator, text: str) -> list[nodes.Node]:
    """A parameter of the operator keeps its own meaning, even if it is called u."""
    own = {part.name for parts in (op.inputs, op.attrs, op.outputs) for part in parts}
    used = [
        sentence
        for pattern, sentence in _NOTATION.items()
        if re.search(pattern, text) and re.split(r"\W", sentence)[0] not in own
    ]
    return [markup.note(" ".join(used))] if used else []

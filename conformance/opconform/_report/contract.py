"""An operator's contract as plain text."""

import textwrap
from collections.abc import Iterator, Sequence

import opref
from opconform._mappings.names import other_names
from opconform._report.contract_values import special_values
from opref import Operator
from opref.spec import MAX_RANK, Attr, Input, Output

_WIDTH = 96
_EVERY_OPERATOR = (
    f"A tensor has at most {MAX_RANK} axes. It may be empty, and have any strides and offset.",
    "NaN and the infinities go through the formula as in IEEE 754, and any NaN stands for any "
    "other. Subnormals are kept. An exact zero keeps its sign.",
    "A result is rounded once, to the nearest, with ties to even. A float attribute is first "
    "rounded to float32.",
    "A call with other dtypes, or that breaks a constraint, must be refused.",
    "Given inputs whose result is left open, a kernel may refuse, but must not crash.",
)
_IN_PLACE = "The first output may be the very memory of an input of its shape and dtype."


def describe(op: Operator) -> str:
    inputs = ", ".join(map(_parameter, op.inputs))
    attrs = ", ".join(a.name if a.required else f"{a.name}={a.default!r}" for a in op.attrs)
    parameters = f"{inputs}; {attrs}" if attrs else inputs
    outputs = ", ".join(map(_parameter, op.outputs))
    usual = (*_EVERY_OPERATOR, _IN_PLACE) if op.elementwise and not op.derived else _EVERY_OPERATOR
    sections = {
        "Inputs": _meanings(op.inputs),
        "Attributes": _meanings(op.attrs),
        "Outputs": _meanings(op.outputs),
        "Formula": op.formula,
        "Special values": special_values(op),
        "Dtypes": "\n".join(
            f"{' '.join(s.inputs)} -> {' '.join(s.outputs)}" for s in op.signatures
        ),
        "Constraints": "\n".join([*op.constraints, *(f"Refuses {r.text}." for r in op.refusals)]),
        "Variants": "\n".join(_filled(f"{variant.name}: {variant.doc}") for variant in op.variants),
        "Error bound": "\n".join(
            textwrap.fill(text, _WIDTH) for text in (op.bound or unstated_bound(op)).split("\n\n")
        ),
        "Unless stated otherwise": "\n".join(map(_filled, usual)),
        "Other names": "\n".join(
            _filled(f"{vendor}: {', '.join(names)}")
            for vendor, names in other_names(op.name).items()
        ),
    }
    body = [f"{title}\n{textwrap.indent(text, '  ')}" for title, text in sections.items() if text]
    head = f"{op.name}({parameters}) -> {outputs}"
    return "\n\n".join(filter(None, [head, op.doc, *body])) + "\n"


def unstated_bound(op: Operator) -> str:
    """For an operator with no `bound`. A bundled one has it wherever an error is allowed."""
    if opref.operators().get(op.name) is op:
        return "None: every result is exact, or correctly rounded."
    return (
        "The declaration does not put it in words. Where the function returns an Estimate, that "
        "says what passes. Any other result must be exact, or correctly rounded."
    )


def _meanings(parts: Sequence[Input | Attr | Output]) -> str:
    said = ((part.name, " ".join(filter(None, [part.doc, *_facts(part)]))) for part in parts)
    return "\n".join(_filled(f"{name}: {text}") for name, text in said if text)


def _facts(part: Input | Attr | Output) -> Iterator[str]:
    """What the declaration says of a parameter outside its prose."""
    if isinstance(part, Attr):
        if part.choices:
            yield f"One of {', '.join(map(repr, part.choices))}."
        elif others := [value for value in part.samples if value != part.default]:
            yield f"Probes try {', '.join(map(repr, others))}."
    elif isinstance(part, Output):
        if part.updates and part.updates not in part.doc.partition("Overwrites")[2]:
            yield f"Overwrites {part.updates}."
    elif part.scalar and "first element" not in part.doc:
        yield "Only its first element is read."
    if part.optional and "absent" not in part.doc:
        yield "It may be absent."


def _filled(text: str) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent="  ")


def _parameter(part: Input | Output) -> str:
    name = f"{part.name}[]" if part.many else part.name
    return f"{name}?" if part.optional else name

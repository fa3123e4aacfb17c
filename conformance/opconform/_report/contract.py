"""An operator's contract as plain text."""

import textwrap

import opref
from opconform._mappings.names import other_names
from opref import Operator
from opref.spec import Input, Output


def describe(op: Operator) -> str:
    inputs = ", ".join(map(_parameter, op.inputs))
    attrs = ", ".join(a.name if a.required else f"{a.name}={a.default!r}" for a in op.attrs)
    parameters = f"{inputs}; {attrs}" if attrs else inputs
    outputs = ", ".join(map(_parameter, op.outputs))
    sections = {
        "Formula": op.formula,
        "Dtypes": "\n".join(
            f"{' '.join(s.inputs)} -> {' '.join(s.outputs)}" for s in op.signatures
        ),
        "Constraints": "\n".join([*op.constraints, *(f"Refuses {r.text}." for r in op.refusals)]),
        "Variants": "\n".join(f"{variant.name}: {variant.doc}" for variant in op.variants),
        "Error bound": "\n".join(
            textwrap.fill(text, 96) for text in (op.bound or unstated_bound(op)).split("\n\n")
        ),
        "Other names": "\n".join(
            textwrap.fill(f"{vendor}: {', '.join(names)}", 96, subsequent_indent="  ")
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


def _parameter(part: Input | Output) -> str:
    name = f"{part.name}[]" if part.many else part.name
    return f"{name}?" if part.optional else name

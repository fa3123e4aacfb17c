"""An operator's contract as plain text."""

import textwrap

from opref import Operator


def describe(op: Operator) -> str:
    inputs = ", ".join(p.name + "[]" * p.many + "?" * p.optional for p in op.inputs)
    attrs = ", ".join(a.name if a.required else f"{a.name}={a.default!r}" for a in op.attrs)
    outputs = ", ".join(p.name + "[]" * p.many for p in op.outputs)
    sections = {
        "Formula": op.formula,
        "Dtypes": "\n".join(
            f"{' '.join(s.inputs)} -> {' '.join(s.outputs)}" for s in op.signatures
        ),
        "Constraints": "\n".join([*op.constraints, *(f"Refuses {r.text}." for r in op.refusals)]),
        "Variants": "\n".join(f"{variant.name}: {variant.doc}" for variant in op.variants),
        "Error bound": textwrap.fill(op.bound or "None: results are correctly rounded.", 96),
    }
    body = [f"{title}\n{textwrap.indent(text, '  ')}" for title, text in sections.items() if text]
    head = f"{op.name}({inputs}{attrs and '; ' + attrs}) -> {outputs}"
    return "\n\n".join(filter(None, [head, op.doc, *body])) + "\n"

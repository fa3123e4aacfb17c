"""The tables of an operator's inputs, attributes and outputs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from docutils import nodes

from opconform._site import markup
from opconform._site.markup import Cell, code
from opconform._site.model import OperatorEntry
from opnative.abi import AttrInfo, TensorInfo
from opref import Operator
from opref.declare import Attr, Input, Output
from opref.derived import PlainReference

_TITLES = ("Input", "Attribute", "Output")
_KINDS = {"ints": "list of int", "floats": "list of float"}


class _Parameter(NamedTuple):
    """A part of a contract, under one of `_TITLES`, and what the library says of it."""

    title: str
    part: Input | Attr | Output
    in_library: str

    @property
    def meaning(self) -> str:
        """The contract's words may define a symbol, so the library's may only extend them."""
        extends = self.in_library.startswith(self.part.doc.removesuffix("."))
        return self.in_library if extends else self.part.doc


def parameter_tables(entry: OperatorEntry) -> list[nodes.Node]:
    op, description = entry.contract, entry.description
    groups: dict[str, list[tuple[str, str, str]]] = {title: [] for title in _TITLES}
    if op:
        for each in _parameters(entry):
            text = f"{each.meaning} {_observed(op, each.part)}".strip()
            groups[each.title].append((each.part.name, _type(op, each.part), text))
    elif description:
        listed = (description.inputs, description.parameters, description.outputs)
        for title, arguments in zip(_TITLES, listed, strict=True):
            groups[title] = [
                (a.name, a.type.replace("NDArray-or-Symbol", "tensor"), a.description)
                for a in arguments
            ]
    return [_parameter_table(title, rows) for title, rows in groups.items() if rows]


def library_meanings(entry: OperatorEntry) -> list[nodes.Node]:
    """What the library says of the parameters for which the tables have the contract's words."""
    rows = [
        (each.part.name, "", each.in_library)
        for each in _parameters(entry)
        if each.in_library not in ("", each.meaning)
    ]
    return [_parameter_table("Parameter", rows)] if rows else []


def _parameters(entry: OperatorEntry) -> Iterator[_Parameter]:
    op, info = entry.contract, entry.description and entry.description.info
    if op is None:
        return
    ours: Sequence[Sequence[Input | Attr | Output]] = (op.inputs, op.attrs, op.outputs)
    theirs: Sequence[Sequence[TensorInfo | AttrInfo]] = (
        (info.inputs, info.attrs, info.outputs) if info else ((), (), ())
    )
    for title, parts, said in zip(_TITLES, ours, theirs, strict=True):
        words = {part.name: part.description for part in said}
        yield from (_Parameter(title, part, words.get(part.name, "")) for part in parts)


def _parameter_table(title: str, rows: Sequence[tuple[str, str, str]]) -> nodes.table:
    """Each row has a name, a type and a meaning. A column that is empty is left out."""
    head = (title, "Type", "Meaning")
    cells: list[list[Cell]] = [
        [code(name), kind, markup.box("", *markup.prose(text))] for name, kind, text in rows
    ]
    shown = [i for i in range(len(head)) if any(row[i] for row in rows)]
    body = [[row[i] for i in shown] for row in cells]
    return markup.table([head[i] for i in shown], body, "opc-parameters")


def _observed(op: Operator, part: Input | Attr | Output) -> str:
    """A plain reference has no words for its parameters, so it shows how they are tested."""
    if not (isinstance(op, PlainReference) and op.pattern) or isinstance(part, Output):
        return ""
    if isinstance(part, Attr):
        return f"Also tested with {', '.join(map(repr, part.samples))}." if part.samples else ""
    shape = op.pattern.shapes.partition("->")[0].split(",")[op.inputs.index(part)].split()
    found = "Any shape." if shape == ["..."] else f"Shape [{', '.join(shape).strip('()')}]."
    if part.holds:
        return f"{found} {type(part.holds).__name__}, limited by {part.holds.limit}."
    return found + (" Usually from {:g} to {:g}.".format(*part.domain) if part.domain else "")


def _type(op: Operator, part: Input | Attr | Output) -> str:
    if isinstance(part, Attr):
        kind = " | ".join(map(repr, part.choices)) or _KINDS.get(part.kind, part.kind)
        if part.optional:
            return f"{kind}, optional"
        return f"{kind}, required" if part.required else f"{kind} = {part.default!r}"
    kind = "list of tensors" if part.many else "tensor"
    if isinstance(part, Output):
        flags = {
            f"updates {part.updates}": part.updates is not None,
            "its shape depends on the data": part.data_dependent,
        }
    else:
        flags = {"read when planning": part.const, "one value": part.scalar}
        if part.many and len({other.length for other in op.inputs if other.many}) > 1:
            kind = f"list of {part.length} tensors"
    flags = {"optional": part.optional, **flags}
    return ", ".join([kind, *(word for word, applies in flags.items() if applies)])

"""An operator's page: what the library says of it, joined with its contract."""

import itertools
from collections.abc import Iterator, Sequence

from docutils import nodes

from opconform._report.words import counted
from opconform._site import markup, mathematics
from opconform._site.backend import PythonFunction
from opconform._site.calls import example_call
from opconform._site.example import example, warn
from opconform._site.markup import Cell, Inline, code, para
from opconform._site.measured import operator_results
from opconform._site.model import OperatorEntry, Site
from opconform._site.names import also_called, operator_names
from opconform._site.parameters import library_meanings, parameter_tables
from opconform._site.plot import plot
from opconform._site.rows import WrittenRow
from opconform._site.values import value_tables
from opnative import Argument, OpDescription, identifier
from opnative.abi import ERR_INVALID, ERR_NULL
from opref import Operator
from opref.declare import Attr, Input
from opref.spec import MAX_RANK

_MOST_ROWS = 40


def operator_page(site: Site, entry: OperatorEntry) -> nodes.section:
    op = entry.contract
    curve, session, values = _computed(site, entry)
    parts: dict[str, Sequence[nodes.Node]] = {
        "Formula": mathematics.formula(op) if op else [],
        "Curve": curve,
        "Parameters": parameter_tables(entry),
        "Example": session,
        "Boundary and special values": values,
        "Dtypes": [_dtypes(op), *_optional_dtypes(op)] if op else [],
        "Constraints and status codes": [_constraints(op)] if op else [],
        "Variants": _variants(op) if op else [],
        "Error bound": mathematics.bound(op) if op else [],
        "Other names": operator_names(site, entry),
        "In the library's words": _library_words(site, entry),
        "Measured results": operator_results(site, entry),
        "Cases": _rows(site.rows.get(entry.key, [])) if entry.key else [],
    }
    text = markup.prose(entry.text)
    return markup.section(
        entry.name,
        *text[:1],
        markup.block(_signature(entry), "python"),
        markup.note(*_implementations(site, entry)),
        *also_called(site, entry),
        *text[1:],
        *(markup.section(title, *body) for title, body in parts.items() if body),
        anchor="operator",
    )


def _computed(site: Site, entry: OperatorEntry) -> list[list[nodes.Node]]:
    """The parts that run the declaration, which may be a user's."""
    try:
        if call := entry.contract and example_call(entry.contract):
            return [plot(call), example(site, entry, call), value_tables(call)]
    except Exception as error:
        if entry.contract and site.is_bundled(entry.contract):
            raise
        warn(f"the declaration of {entry.name} fails on its example: {error!r}")
    return [[], [], []]


def _signature(entry: OperatorEntry) -> str:
    op, description = entry.contract, entry.description
    name, words, outputs = identifier(entry.name), [], []
    if op:
        words = [*map(_declared, op.inputs), *map(_declared, op.attrs)]
        outputs = [identifier(part.name) for part in op.outputs]
    elif description:
        name = description.python_name
        words = [_described(a) for a in (*description.inputs, *description.parameters)]
        outputs = [identifier(output.name) for output in description.outputs]
    return markup.call_text(name, words, f" -> {', '.join(outputs)}" if outputs else "")


def _declared(part: Input | Attr) -> str:
    name = identifier(part.name)
    if isinstance(part, Attr):
        return name if part.required else f"{name}={part.default!r}"
    return f"{name}=None" if part.optional else name


def _described(argument: Argument) -> str:
    name = f"*{argument.python_name}" if argument.is_list else argument.python_name
    return f"{name}=..." if argument.optional else name


def _implementations(site: Site, entry: OperatorEntry) -> list[Inline]:
    """The line under the signature: the functions that compute the operator, and what it lacks."""
    op = entry.contract
    links: list[Inline] = [link for d in entry.descriptions for link in _functions(site, d)]
    if function := _python_function(site, entry):
        links.append(code(function.name))
    if op and site.is_bundled(op):
        links.append(code(f"opref.{op.name}"))
    if site.library and not entry.description:
        links.append(f"{site.library.path.name} has no kernel for it")
    elif not op:
        links.append("no contract covers it")
    found = markup.joined(links, " · ")
    if op and op.gradient:
        forward = next((e for e in site.entries.values() if e.key == op.gradient.forward), None)
        name = markup.page_link(forward.page, forward.name) if forward else op.gradient.forward
        found += [" · the gradient of ", name]
    return found


def _functions(site: Site, description: OpDescription) -> Iterator[nodes.Node]:
    target = site.wrapper(description) or f"{description.namespace}.{description.python_name}"
    for root in ("nd", "sym"):
        text = f"{root}.{site.function(description)}"
        yield markup.function_link(f"{site.package}.{root}.{target}", text)


def _optional_dtypes(op: Operator) -> list[nodes.Node]:
    required = {dtype for s in op.signatures if not s.optional for dtype in s.inputs}
    dtypes = dict.fromkeys(t for s in op.signatures for t in s.inputs if t not in required)
    it = "it" if len(dtypes) == 1 else "one"
    text = f"A backend may do without {', '.join(dtypes)}: refusing {it} altogether is no failure."
    return [nodes.paragraph(text=text)] if dtypes else []


def _dtypes(op: Operator) -> nodes.Node:
    """Signatures are folded: equal columns into one, then rows that differ in one column."""
    names = [part.name for part in op.inputs] + [f"→ {part.name}" for part in op.outputs]
    columns: dict[tuple[str, ...], list[str]] = {}
    for name, *dtypes in zip(names, *(s.inputs + s.outputs for s in op.signatures), strict=True):
        columns.setdefault(tuple(dtypes), []).append(name)
    for attr in sorted({name for signature in op.signatures for name in signature.attrs}):
        values = tuple(str(signature.attrs.get(attr, "any")) for signature in op.signatures)
        columns.setdefault(values, []).append(f"= {attr}")
    rows: list[tuple[tuple[str, ...], ...]] = [
        tuple((dtype,) for dtype in row) for row in zip(*columns, strict=True)
    ]
    for i in reversed(range(len(columns))):
        merged: dict[tuple[tuple[str, ...], ...], tuple[str, ...]] = {}
        for row in rows:
            merged[row[:i] + row[i + 1 :]] = merged.get(row[:i] + row[i + 1 :], ()) + row[i]
        rows = [(*rest[:i], dtypes, *rest[i:]) for rest, dtypes in merged.items()]
    head = [
        ", ".join(group).replace(", →", " →", 1).replace(", →", ",") for group in columns.values()
    ]
    body = [[markup.joined(map(code, dict.fromkeys(cell)), " ") for cell in row] for row in rows]
    return markup.table([title.replace(", =", " =") for title in head], body)


def _constraints(op: Operator) -> nodes.Node:
    rules = [
        *op.constraints,
        *(f"Refused: {refusal.text}." for refusal in op.refusals),
        f"The dtypes are among those above, and no rank exceeds {MAX_RANK}.",
    ]
    rows: list[list[Cell]] = [[rule, code(str(ERR_INVALID))] for rule in rules]
    rows.append(["No required tensor is null.", code(str(ERR_NULL))])
    return markup.table(["Rule", "Status if broken"], rows)


def _variants(op: Operator) -> list[nodes.Node]:
    if not op.variants:
        return []
    intro = "Real kernels differ here. A backend that follows one of these names it in its profile."
    return [
        para(intro),
        markup.definitions((code(v.name), markup.prose(v.doc)) for v in op.variants),
    ]


def _python_function(site: Site, entry: OperatorEntry) -> PythonFunction | None:
    return site.backend.functions.get(entry.key or "") if site.backend else None


def _library_words(site: Site, entry: OperatorEntry) -> list[nodes.Node]:
    if function := _python_function(site, entry):
        call = markup.call_text(function.name, function.parameters)
        return [markup.block(call, "python"), *markup.prose(function.doc)]
    if not (entry.contract and entry.description):
        return []
    return [*markup.prose(entry.description.summary), *library_meanings(entry)]


def _rows(rows: Sequence[WrittenRow]) -> list[nodes.Node]:
    found: list[nodes.Node] = []
    for file, group in itertools.groupby(rows[:_MOST_ROWS], lambda row: row.file):
        shown = list(group)
        cases = counted(sum(row.cases for row in shown), "case")
        found.append(para(f"{counted(len(shown), 'row')} of ", code(file), f", making {cases}."))
        found.append(markup.table(["Row", "Cells"], map(_row, shown), "opc-rows"))
    if len(rows) > _MOST_ROWS:
        found.append(markup.note(f"{len(rows) - _MOST_ROWS:,} more rows are not shown."))
    return found


def _row(row: WrittenRow) -> list[Cell]:
    cells = {name: text for name, text in row.cells.items() if name != "op_name"}
    title = cells.pop("testcase_name", "")
    where = markup.note(f"line {row.line}, {counted(row.cases, 'case')}")
    lines = [
        para(markup.span("opc-column", name), " ", *markup.breakable(_shortened(text, 600)))
        for name, text in cells.items()
    ]
    return [markup.box("", para(title[:200]), where), markup.box("opc-cells", *lines)]


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}..."

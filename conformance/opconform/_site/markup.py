"""Document nodes from plain text. Nothing here parses what it is given."""

import itertools
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from docutils import nodes
from sphinx import addnodes

from opconform._report.words import printable

Inline: TypeAlias = str | nodes.Node
Cell: TypeAlias = Inline | Sequence[Inline]
Rows: TypeAlias = list[list[Cell]]

_NARROWEST_LINE = 36  # characters
# A number with a minus sign in it, after which a browser would break the line.
_SIGNED = re.compile(
    r"((?<![\w-])(?:-(?:inf\b|\.?\d)|\d[\d.]*(?:e|\^|\*\*)-\d)[\d.]*(?:e[-+]?\d+)?)"
)


def _inline(parts: Cell) -> list[nodes.Node]:
    listed = [parts] if isinstance(parts, str | nodes.Node) else parts
    return [nodes.Text(printable(part)) if isinstance(part, str) else part for part in listed]


def para(*parts: Inline, style: str = "") -> nodes.paragraph:
    return nodes.paragraph("", "", *_inline(parts), classes=style.split())


def note(*parts: Inline) -> nodes.paragraph:
    return para(*parts, style="opc-note")


def span(style: str, *parts: Inline) -> nodes.inline:
    return nodes.inline("", "", *_inline(parts), classes=style.split())


def code(text: str) -> nodes.literal:
    return nodes.literal("", printable(text))


def joined(items: Iterable[Inline], separator: str = ", ") -> list[Inline]:
    return [part for item in items for part in (separator, item)][1:]


def breakable(text: str) -> list[Inline]:
    """Lets a word that is longer than a line break at commas and bars, not in a number."""
    if max(map(len, text.split()), default=0) <= _NARROWEST_LINE:
        return [text]
    first, *rest = re.split(r"(?<=[,|])(?=\S)", text)
    return [first, *(p for piece in rest for p in (nodes.raw("", "<wbr>", format="html"), piece))]


def block(text: str, language: str = "text") -> nodes.literal_block:
    text = printable(text.expandtabs())
    return nodes.literal_block(text, text, language=language, force=True, classes=["opc-block"])


def box(style: str, *children: nodes.Node) -> nodes.container:
    return nodes.container("", *children, classes=style.split())


def definitions(items: Iterable[tuple[Cell, Sequence[nodes.Node]]]) -> nodes.definition_list:
    listed = (
        nodes.definition_list_item(
            "", nodes.term("", "", *_inline(term)), nodes.definition("", *body)
        )
        for term, body in items
    )
    return nodes.definition_list("", *listed, classes=["opc-terms"])


def table(head: Sequence[Cell], rows: Iterable[Sequence[Cell]], style: str = "") -> nodes.table:
    def entry(cell: Cell) -> nodes.entry:
        whole = isinstance(cell, nodes.container)
        return nodes.entry("", *(_inline(cell) if whole else [para(*_inline(cell))]))

    group = nodes.tgroup("", *(nodes.colspec(colwidth=1) for _ in head), cols=len(head))
    group += nodes.thead("", nodes.row("", *map(entry, head)))
    group += nodes.tbody("", *(nodes.row("", *map(entry, row)) for row in rows))
    return nodes.table("", group, classes=["colwidths-auto", "opc-table", *style.split()])


def section(title: str, *children: nodes.Node, anchor: str = "") -> nodes.section:
    heading = nodes.title("", printable(" ".join(title.split())))
    ids = [anchor or nodes.make_id(title)]
    return nodes.section("", heading, *children, ids=ids, support_smartquotes=False)


def page_link(page: str, text: str) -> addnodes.pending_xref:
    target = {"refdomain": "std", "reftype": "doc", "reftarget": f"/{page}"}
    return addnodes.pending_xref("", span("", text), refexplicit=True, refwarn=True, **target)


def function_link(target: str, text: str) -> addnodes.pending_xref:
    return addnodes.pending_xref("", code(text), refdomain="py", reftype="func", reftarget=target)


def prose(text: str) -> list[nodes.Node]:
    """Paragraphs. Indented runs keep their layout, and so do the lines of a list or a table."""
    found: list[nodes.Node] = []
    chunks = [c for c in re.split(r"\n\s*\n", text.strip().expandtabs()) if c.strip()]
    for verbatim, run in itertools.groupby(chunks, lambda c: c.startswith((" ", ">>>", "+-"))):
        if verbatim:
            found.append(block(textwrap.dedent("\n\n".join(run))))
            continue
        for chunk in run:
            lines = re.search(r"\n(\s|[-*+] |\d+\. )", chunk)
            found.append(para(chunk, style="opc-lines") if lines else para(" ".join(chunk.split())))
    return found


def keep_numbers_whole(root: nodes.Element) -> None:
    """Stops numbers such as -inf and 1e-08 from breaking at the end of a line."""
    for text in list(root.findall(nodes.Text)):
        parent = text.parent
        if isinstance(parent, nodes.literal_block):  # only ours wrap their lines
            plain = parent.get("language") == "text" and "opc-block" in parent["classes"]
        else:
            plain = isinstance(parent, nodes.paragraph | nodes.inline | nodes.term)
        pieces = _SIGNED.split(text.astext()) if plain and "-" in text else []
        if len(pieces) > 1 and "opc-number" not in parent["classes"]:
            whole = (span("opc-number", p) if i % 2 else p for i, p in enumerate(pieces))
            parent.replace(text, _inline(list(whole)))
            parent.rawsource = ""  # or Sphinx would highlight that, and drop the children


def first_sentence(text: str) -> str:
    paragraph = " ".join(re.split(r"\n\s*\n", text.strip())[0].split())
    sentence = re.split(r"(?<=[^.]{3}\.) (?=[A-Z])", paragraph)[0]
    return sentence if len(sentence) <= 200 else sentence[:197] + "..."


def call_text(function: str, arguments: Sequence[str], after: str = "") -> str:
    """A call on one line, or on as many as the page's width needs."""
    line = f"{function}({', '.join(arguments)}){after}"
    if len(line) <= 78:
        return line
    lines = [""]
    for argument in arguments:
        if lines[-1] and len(lines[-1]) + len(argument) > 72:
            lines.append("")
        lines[-1] += f" {argument},"
    return "\n".join([f"{function}(", *(f"   {text}" for text in lines), f"){after}"])

"""Shows autodoc the docstrings of generated functions without letting it parse them."""

import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from docutils import nodes

from opconform._report.words import printable
from opconform._site import markup
from opconform._site.model import Site
from opnative import description_of

_HEADING = re.compile(r"(?m)^(\S.*)\n-{3,}$")


def autodoc_lines(function: Callable[..., Any]) -> list[str]:
    """The lines that autodoc gets: a summary for autosummary, and a directive for the rest."""
    summary = printable(markup.first_sentence(_parts(function)[0]))
    # A backslash before every mark of punctuation leaves nothing that reST would act on.
    escaped = re.sub(r"([^\w\s]|_)", r"\\\1", summary)
    path = f"{function.__module__}.{function.__name__}"
    return [escaped, "", f".. opconform:: function {path}", ""]


def for_library(site: Site, name: str, lines: list[str]) -> list[str]:
    """The docstring of a hand-written function, whose example is the bundled library's."""
    if site.options.library is None or "Examples" not in lines:
        return lines
    if name.startswith(f"{site.package}.sym."):  # it runs kernels that the library may lack
        return lines[: lines.index("Examples")]
    return [line.replace("from opnative import", f"from {site.package} import") for line in lines]


def details(site: Site, function: Callable[..., Any]) -> list[nodes.Node]:
    text, rest = _parts(function)
    summary, body = markup.first_sentence(text), markup.prose(text)
    if body and body[0].astext().startswith(summary):  # autodoc has shown it
        remainder = body[0].astext().removeprefix(summary).strip()
        body[:1] = [markup.para(remainder)] if remainder else []
    _, *sections = _HEADING.split(rest)
    for title, content in zip(sections[::2], sections[1::2], strict=True):
        body.append(nodes.rubric("", printable(title)))
        listed = title in ("Parameters", "Returns")
        body += [markup.definitions(_entries(content))] if listed else markup.prose(content)
    description = description_of(function)
    if description and (entry := site.by_library_name.get(description.name)):
        body.append(markup.para("Operator: ", markup.page_link(entry.page, entry.name)))
    return [nodes.container("", *body, support_smartquotes=False)]


def _parts(function: Callable[..., Any]) -> tuple[str, str]:
    """The prose, and the numpydoc sections after it."""
    text, heading, rest = (function.__doc__ or "").rpartition("\nParameters\n----------\n")
    return text, heading + rest


def _entries(content: str) -> Iterator[tuple[markup.Cell, list[nodes.Node]]]:
    for line, text in re.findall(r"(?m)^(\S.*)((?:\n(?: .*|$))*)", content):
        name, _, kind = line.partition(" : ")
        term: list[markup.Inline] = [markup.code(name), " ", markup.span("opc-remark", kind)]
        yield term, markup.prose(textwrap.dedent(text))

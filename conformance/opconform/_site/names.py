"""The other names of operators: on each page, in one table, and as data for the search."""

import json
from collections import defaultdict

from docutils import nodes

from opconform._mappings.aclnn import pascal_case
from opconform._mappings.names import other_names
from opconform._mappings.spellings import Vendor
from opconform._site import markup
from opconform._site.model import FOLDER, OperatorEntry, Site

# Whose meaning the search puts first, where libraries use one word for different operators.
_PRECEDENCE = (Vendor.PYTORCH, Vendor.OTHER, Vendor.ONNX, Vendor.ACLNN, Vendor.MXNET)
_CAUTION = (
    "A name leads to the contract that is nearest to that function. Parameters, defaults and edge "
    "cases may differ, and one function may run several contracts."
)


def _foreign(site: Site, entry: OperatorEntry) -> dict[Vendor, list[str]]:
    """A plug-in's operator has none, even if it replaces a bundled one."""
    op = entry.contract
    return other_names(op.name) if op and site.is_bundled(op) else {}


def also_called(site: Site, entry: OperatorEntry) -> list[nodes.Node]:
    """For the top of a page: one name from each library."""
    first = dict.fromkeys(names[0] for names in _foreign(site, entry).values())
    names = [markup.code(name) for name in first if name != entry.name]
    return [markup.note("Also called ", *markup.joined(names))] if names else []


def operator_names(site: Site, entry: OperatorEntry) -> list[nodes.Node]:
    op = entry.contract
    if not (op and site.is_bundled(op)):
        return []
    found = [*_foreign(site, entry).items(), ("In CamelCase", [pascal_case(op.name)])]
    rows = [(str(where), markup.joined(map(markup.code, names))) for where, names in found]
    every = markup.page_link(f"{FOLDER}/names", "Other names")
    return [
        markup.table(["Where", "Names"], rows, "opc-names"),
        markup.note(every, " lists those of every operator."),
    ]


def overview(site: Site) -> nodes.section:
    pages: dict[Vendor, dict[str, list[OperatorEntry]]] = {v: defaultdict(list) for v in Vendor}
    for entry in site.entries.values():
        for vendor, names in _foreign(site, entry).items():
            for name in names:
                pages[vendor][name].append(entry)
    tables = [
        markup.section(str(vendor), _table(by_name)) for vendor, by_name in pages.items() if by_name
    ]
    introduction = (
        "What other libraries call the operators. Where CANN has an operator, the page bears its "
        "kernel's name, and its graph node has that name in CamelCase. The search takes them all, "
        "in any letter case and with or without underscores."
    )
    none = "No operator of this site is known by another name."
    text = [markup.para(introduction), markup.note(_CAUTION)] if tables else [markup.para(none)]
    return markup.section("Other names", *text, *tables, anchor="names")


def _table(pages: dict[str, list[OperatorEntry]]) -> nodes.table:
    rows: markup.Rows = [
        [markup.code(name), markup.joined(markup.page_link(e.page, e.name) for e in pages[name])]
        for name in sorted(pages, key=lambda name: name.rpartition(".")[2].lstrip("_").lower())
    ]
    return markup.table(["Name", "Operator"], rows, "opc-lookup")


def search_data(site: Site) -> str:
    """The JSON that static/opconform-search.js reads. It is safe inside a script element."""
    pages = []
    for entry in site.entries.values():
        foreign = _foreign(site, entry)
        functions = [site.function(description) for description in entry.descriptions]
        own = [entry.name, pascal_case(entry.name), *(d.name for d in entry.descriptions)]
        pages.append(
            {
                "page": entry.page,
                "title": entry.name,
                "summary": markup.first_sentence(entry.text),
                "own": list(dict.fromkeys([*own, *functions])),
                "foreign": [foreign.get(vendor, []) for vendor in _PRECEDENCE],
            }
        )
    return json.dumps(pages, separators=(",", ":")).replace("<", "\\u003c")

"""The front page, the index of operators, and each family's page."""

from collections.abc import Sequence

from docutils import nodes

from opconform._report.words import counted
from opconform._site import markup
from opconform._site.model import FOLDER, OperatorEntry, Site


def home(site: Site) -> nodes.section:
    """The front page of a site that has no hand-written one."""
    pages = {
        "index": ("Operators", f"{counted(len(site.entries), 'page')}, by family."),
        "names": ("Other names", "What PyTorch, aclnn, MXNet and ONNX call them."),
        "measured": ("Measured results", "What each backend passed, and its worst error."),
    }
    if not site.backend:
        pages["namespaces/nd"] = (f"{site.package}.nd", "Functions that run at once, on arrays.")
        pages["namespaces/sym"] = (f"{site.package}.sym", "Functions that build a graph.")
    return markup.section(
        site.subject or "Contracts",
        *_introduction(site),
        markup.definitions(
            (markup.page_link(f"{FOLDER}/{page}", title), [markup.para(text)])
            for page, (title, text) in pages.items()
        ),
        anchor="home",
    )


def _introduction(site: Site) -> list[nodes.Node]:
    if site.backend:
        return [markup.para("Generated from the contracts of the operators that this backend has.")]
    if site.library is None:
        return [markup.para("Generated from the contracts.")]
    code = f"from {site.package} import nd, sym"
    if site.options.library:
        load = f"opnative.load({site.library.path.name!r}, package={site.package!r})"
        code = f"import opnative\n\n{load}\n{code}"
    return [
        markup.para("Generated from what the library says of itself, and from the contracts."),
        markup.block(code, "python"),
    ]


def index(site: Site) -> nodes.section:
    covered = sum(entry.contract is not None for entry in site.entries.values())
    contracts = "all" if covered == len(site.entries) else f"{covered or 'none'}"
    rows: markup.Rows = [
        [
            markup.page_link(f"{FOLDER}/families/{slug}", members[0].family),
            markup.joined((_marked(site, entry) for entry in members), " "),
        ]
        for slug, members in site.families.items()
    ]
    return markup.section(
        "Operators",
        markup.para(
            counted(len(site.entries), "operator"),
            *_subject(site),
            f". Contracts, which say what a kernel must return, cover {contracts} of them. ",
            markup.page_link(f"{FOLDER}/measured", "Measured results"),
            " shows what each backend passed, and ",
            markup.page_link(f"{FOLDER}/names", "Other names"),
            " what PyTorch, aclnn, MXNet and ONNX call each operator.",
        ),
        markup.table(["Family", "Operators"], rows, "opc-index"),
    )


def _lacks_kernel(site: Site, entry: OperatorEntry) -> bool:
    return bool(site.library and not entry.description)


def _subject(site: Site) -> list[markup.Inline]:
    if lacking := sum(_lacks_kernel(site, entry) for entry in site.entries.values()):
        return [f". A * marks the {lacking} without a kernel in ", markup.code(site.subject)]
    return [", for ", markup.code(site.subject)] if site.subject else []


def _marked(site: Site, entry: OperatorEntry) -> nodes.Node:
    link = _link(entry)
    return markup.page_link(entry.page, f"{entry.name}*") if _lacks_kernel(site, entry) else link


def family(members: Sequence[OperatorEntry]) -> nodes.section:
    rows: markup.Rows = [[_link(entry), markup.first_sentence(entry.text)] for entry in members]
    table = markup.table(["Operator", "Summary"], rows)
    return markup.section(members[0].family, table, anchor="family")


def _link(entry: OperatorEntry) -> nodes.Node:
    """Listed under its namespace, an operator needs no prefix."""
    described = None if entry.contract else entry.description
    return markup.page_link(entry.page, described.python_name if described else entry.name)

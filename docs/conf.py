"""The project's own site. `nox -s docs` builds it."""

from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

_HERE = Path(__file__).parent

project = html_title = "opconform"
extensions = ["myst_parser", "opconform.sphinx"]
opconform_results = sorted(_HERE.parent.glob("build/results/*.jsonl"))

html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["tables.css"]
html_copy_source = False
html_show_copyright = False
add_module_names = False
toc_object_entries = False
default_role = "literal"
smartquotes = False  # it would turn --flag into a dash
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_attr_annotations = False


def _list_other_pages(app: Sphinx, docname: str, source: list[str]) -> None:
    """A page that index.md does not list yet is still reachable."""
    if docname == "index":
        listed = {line.rpartition("<")[2].rstrip(">") for line in source[0].splitlines()}
        if others := sorted({page.stem for page in _HERE.glob("*.md")} - listed - {"index"}):
            source[0] += "\n".join(["\n```{toctree}", ":caption: More", ":hidden:", *others, "```"])


def _test_every_session(app: Sphinx, doctree: nodes.document) -> None:
    """Makes a doctest of every block that starts with a Python prompt."""
    for block in doctree.findall(nodes.literal_block):
        if block.astext().startswith(">>>") and "opc-block" not in block["classes"]:
            block.rawsource = block.astext().rstrip()
            block[:] = [nodes.Text(block.rawsource)]
            block.attributes.update(testnodetype="doctest", groups=["default"])


def _collapse_sidebar(app: Sphinx, page: str, template: str, context: Any, doctree: Any) -> None:
    """Listing every operator on every page would slow the build a good deal."""
    toctree = context["toctree"]
    context["toctree"] = lambda **options: toctree(**options | {"collapse": True})


def setup(app: Sphinx) -> None:
    app.connect("source-read", _list_other_pages)
    app.connect("doctree-read", _test_every_session)
    app.connect("html-page-context", _collapse_sidebar, priority=100)

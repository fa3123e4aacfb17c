"""The project's own site. `nox -s docs` builds it."""

import re
import sys
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util import logging

from opconform._site.markup import keep_numbers_whole

_HERE = Path(__file__).parent
sys.path.append(str(_HERE.parent / "benchmarks"))

import published  # noqa: E402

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


def _insert_timings(app: Sphinx, docname: str, source: list[str]) -> None:
    """Fills the benchmark page from the file that `nox -s bench` writes."""
    if docname != "development/benchmarks":
        return
    machine, timings = published.machine_file(published.FILE), published.read()
    app.env.note_dependency(published.FILE)
    app.env.note_dependency(machine)
    tables = {
        "kernel summary": f"{machine.read_text('utf-8')}\n{published.summary_table(timings)}",
        "kernel goals": published.goals_file(published.FILE).read_text(encoding="utf-8"),
        "kernel tables": published.full_tables(timings),
    }
    for name, text in tables.items():
        before, after = source[0].split(f"<!-- generated: {name} -->")
        source[0] = before + text + after


def _test_every_session(app: Sphinx, doctree: nodes.document) -> None:
    """Makes a doctest of every block that starts with a Python prompt."""
    for block in doctree.findall(nodes.literal_block):
        if block.astext().startswith(">>>") and "opc-block" not in block["classes"]:
            block.rawsource = block.astext().rstrip()
            block[:] = [nodes.Text(block.rawsource)]
            block.attributes.update(testnodetype="doctest", groups=["default"])


def _link_to_guide(
    app: Sphinx, what: str, name: str, _: Any, options: Any, lines: list[str]
) -> None:
    """A docstring cannot do this itself, since other libraries' sites show it too."""
    if re.fullmatch(r"opnative\.(nd|sym)\.contrib\.(foreach|while_loop|cond)", name):
        guide = ":ref:`control-flow`"
        lines += ["", f".. seealso:: {guide} in the guide, with more examples and the rules.", ""]


def _refuse_joint_attributes(
    app: Sphinx, what: str, name: str, _: Any, options: Any, lines: list[str]
) -> None:
    """Napoleon would show the attributes "nd, sym" as one called sym, of the type "nd,"."""
    for line in filter(re.compile(r":ivar [^:]*,").match, lines):
        logging.getLogger(__name__).warning("%s: give each attribute its own entry: %s", name, line)


def _collapse_sidebar(app: Sphinx, page: str, template: str, context: Any, doctree: Any) -> None:
    """Listing every operator on every page would slow the build a good deal."""
    toctree = context["toctree"]
    context["toctree"] = lambda **options: toctree(**options | {"collapse": True})


def setup(app: Sphinx) -> None:
    app.connect("source-read", _insert_timings)
    app.connect("doctree-read", _test_every_session)
    app.connect("doctree-read", lambda app, doctree: keep_numbers_whole(doctree))
    app.connect("autodoc-process-docstring", _link_to_guide, priority=600)
    app.connect("autodoc-process-docstring", _refuse_joint_attributes, priority=600)
    app.connect("html-page-context", _collapse_sidebar, priority=100)

"""A Sphinx extension that documents a library's operators. See docs/reference/commands.md.

It writes ``operators/index``, ``operators/measured``, ``operators/namespaces/nd`` and
``operators/namespaces/sym``, which belong in a toctree, and the pages below them.
"""

import functools
import inspect
import pkgutil
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.util import logging
from sphinx.util.docutils import SphinxDirective
from sphinx.util.typing import ExtensionMetadata

from opconform._model.errors import UsageError
from opconform._report.words import printable
from opconform._site import docstrings, listings, markup, measured, names
from opconform._site.backend import relative_to
from opconform._site.model import Options, Site
from opconform._site.operator_page import operator_page
from opconform._site.sources import write_sources
from opnative import description_of

__all__ = ["setup"]

_logger = logging.getLogger(__name__)


def setup(app: Sphinx) -> ExtensionMetadata:
    for name in ("autodoc", "autosummary", "doctest", "napoleon"):
        app.setup_extension(f"sphinx.ext.{name}")
    app.add_config_value("opconform_library", None, "env", (str, Path, type(Path()), type(None)))
    app.add_config_value("opconform_backend", None, "env", (str, type(None)))
    app.add_config_value("opconform_package", "vendor", "env", str)
    for name in ("plugins", "cases", "results", "only"):
        app.add_config_value(f"opconform_{name}", [], "env", (list, tuple))
    app.add_css_file("opconform.css")
    app.add_js_file("opconform.js", loading_method="defer")
    app.connect("config-inited", _add_static_files)
    app.connect("builder-inited", _generate, priority=100)
    app.connect("autodoc-process-signature", _keep_signature)
    return {"parallel_read_safe": True, "parallel_write_safe": True}


class _Page(SphinxDirective):
    """``.. opconform:: KIND [NAME]``, which only the generated files use."""

    site: Site
    required_arguments, optional_arguments, has_content = 1, 1, True

    def run(self) -> list[nodes.Node]:
        match self.arguments:
            case ["function", path]:
                return docstrings.details(self.site, pkgutil.resolve_name(path))
            case ["operator", slug]:
                page = operator_page(self.site, self.site.entries[slug])
            case ["family", slug]:
                page = listings.family(self.site.families[slug])
            case ["measured"]:
                page = measured.overview(self.site)
            case ["names"]:
                page = names.overview(self.site)
            case ["home"]:
                page = listings.home(self.site)
            case _:
                page = listings.index(self.site)
        markup.keep_numbers_whole(page)
        page += self.parse_content_to_nodes()
        for example in page.findall(nodes.literal_block):
            self.set_source_info(example)  # for the report of a failed doctest
        return [page]


def _add_static_files(app: Sphinx, config: Config) -> None:
    config.html_static_path = [
        str(Path(__file__).parent / "_site/static"),
        *config.html_static_path,
    ]


def _generate(app: Sphinx) -> None:
    config = app.config

    def paths(name: str) -> tuple[Path, ...]:
        return tuple(Path(app.confdir, path) for path in config[f"opconform_{name}"])

    library = Path(app.confdir, config.opconform_library) if config.opconform_library else None
    options = Options(
        library,
        config.opconform_package,
        paths("plugins"),
        paths("cases"),
        paths("results"),
        tuple(config.opconform_only),
        config.opconform_backend and relative_to(Path(app.confdir), config.opconform_backend),
    )
    try:
        site = Site(options)
        if app.builder.name != "doctest":  # which seldom has a page to read again
            _logger.info("opconform: results of %d backends", len(site.backends))
        write_sources(site, Path(app.srcdir))
    except UsageError as error:  # Sphinx would report an exception as a bug, with a traceback
        _logger.error("opconform: %s", printable(str(error)))
        raise SystemExit(2) from None
    for text in site.disagreements():
        _logger.error("%s", printable(text))
        app.statuscode = 1
    app.add_directive("opconform", type("Page", (_Page,), {"site": site}), override=True)
    app.connect("autodoc-process-docstring", functools.partial(_docstring, site), priority=100)
    app.connect("html-page-context", functools.partial(_extend_search, site))


def _extend_search(site: Site, app: Sphinx, page: str, *_: Any) -> None:
    if page == "search":
        data = names.search_data(site)
        app.add_js_file(None, body=data, type="application/json", id="opconform-names")
        app.add_js_file("opconform-search.js", loading_method="defer")


def _docstring(
    site: Site, app: Sphinx, what: str, name: str, function: Any, options: Any, lines: list[str]
) -> None:
    if description_of(function) is not None:
        lines[:] = docstrings.autodoc_lines(function)
    elif name.startswith((f"{site.package}.nd.contrib.", f"{site.package}.sym.contrib.")):
        lines[:] = docstrings.for_library(site, name, lines)


def _keep_signature(
    app: Sphinx, what: str, name: str, function: Any, *_: Any
) -> tuple[str, str] | None:
    """autodoc would take a docstring that starts like a call for the signature."""
    if description_of(function) is None:
        return None
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters])), ""

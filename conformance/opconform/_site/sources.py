"""Writes the source files of the generated pages. They hold only directives and identifiers."""

import hashlib
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import opnative
import opref
from opconform._model.errors import UsageError
from opconform._model.settings import backend_parts
from opconform._site.model import FOLDER, Site

_MARK = ".. Written by opconform.sphinx, which will overwrite it."
_NO_C_ABI = "Only a library of the C ABI has these functions."
# A theme that puts every page into every sidebar takes quadratic time.
_MOST_IN_SIDEBAR = 250


def write_sources(site: Site, source_folder: Path) -> None:
    """A file that is up to date is left alone, so that Sphinx does not read it again."""
    folder = source_folder / FOLDER
    opening = f"{_MARK} {_fingerprint(site)}\n\n"
    wanted = {folder / f"{name}.rst": opening + text for name, text in _sources(site)}
    present = {path: path.read_text("utf-8", "replace") for path in folder.rglob("*.rst")}
    ours = {path for path, text in present.items() if text.startswith(_MARK)}
    if foreign := sorted(wanted.keys() & present.keys() - ours):
        raise UsageError(f"{foreign[0]} is in the way of a generated page, so it is left alone")
    for path in ours - wanted.keys():
        path.unlink()
    for path, text in wanted.items():
        if present.get(path) != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")


def _fingerprint(site: Site) -> str:
    """Changes with anything that a page is made from."""
    options = site.options
    code = [Path(opref.__path__[0]), Path(opnative.__path__[0]), Path(__file__).parents[1]]
    library = [site.library.path] if site.library else []
    backend = [Path(file)] if (file := backend_parts(options.backend or "")[1]) else []
    paths = [*library, *backend, *code, *options.plugins, *options.results, *site.case_paths]
    files = [
        file
        for path in paths
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if file.is_file() and file.suffix != ".pyc"
    ]
    state = options, [(file, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:16]


def _sources(site: Site) -> Iterator[tuple[str, str]]:
    listed = len(site.entries) <= _MOST_IN_SIDEBAR
    yield "index", _directive("index", ["names", *(f"families/{slug}" for slug in site.families)])
    yield "names", _directive("names")
    yield "measured", _directive("measured")
    for slug, members in site.families.items():
        pages = [f"../{entry.slug}" for entry in members] if listed else []
        yield f"families/{slug}", _directive(f"family {slug}", pages)
    for slug in site.entries:
        page = _directive(f"operator {slug}")
        yield slug, page if listed else f":orphan:\n\n{page}"
    yield from _namespaces(site)


def _directive(words: str, pages: Sequence[str] = ()) -> str:
    toctree = _block("toctree::", [":hidden:", "", *pages]) if pages else ""
    return f".. opconform:: {words}\n\n{textwrap.indent(toctree, '   ')}"


def _block(directive: str, lines: Iterable[str] = ()) -> str:
    return f".. {directive}\n" + "".join(f"   {line}".rstrip() + "\n" for line in lines) + "\n"


def _title(text: str) -> str:
    escaped = text.replace("_", r"\_")
    return f"{escaped}\n{'=' * len(escaped)}\n\n"


def _namespaces(site: Site) -> Iterator[tuple[str, str]]:
    members: dict[str, list[str]] = {}
    for entry in site.entries.values():
        for description in entry.descriptions:
            members.setdefault(description.namespace, []).append(description.python_name)
    members.setdefault("contrib", []).extend(site.wrappers)
    for root in ("nd", "sym"):
        module = f"{site.package}.{root}"
        if site.library is None:  # the page stays, since toctrees name it
            why = _NO_C_ABI if site.backend else "The bundled kernels are not installed."
            title = _title(root if site.backend else module)
            yield f"namespaces/{root}", f":orphan:\n\n{title}{why}\n"
            continue
        names = sorted(members, key=lambda name: (name != "op", "_internal" in name, name))
        yield f"namespaces/{root}", _root(module, root, names)
        for name in names:
            functions = sorted(set(members[name]), key=lambda name: (name.lower(), name))
            yield f"namespaces/{root}.{name}", _namespace(f"{module}.{name}", functions)


def _root(module: str, root: str, names: Sequence[str]) -> str:
    package, old = module.partition(".")[0], "ndarray" if root == "nd" else "symbol"
    own = [_block(f"autofunction:: {module}.{name}") for name in ("var", "Group")]
    return "".join(
        [
            _title(module),
            _block(f"automodule:: {module}"),
            f"The functions of ``{root}.op`` are also found directly in ``{root}``, and those of ",
            f"``{root}.contrib`` under their old name, ``{package}.contrib.{old}``.\n\n",
            _block("toctree::", [":maxdepth: 1", "", *(f"{root}.{name}" for name in names)]),
            *(own if root == "sym" else ()),
        ]
    )


def _namespace(module: str, functions: Sequence[str]) -> str:
    return "".join(
        [
            _title(module.partition(".")[2]),
            _block(f"automodule:: {module}"),
            _block("autosummary::", [":signatures: none", "", *functions]),
            *(_block(f"autofunction:: {name}") for name in functions),
        ]
    )

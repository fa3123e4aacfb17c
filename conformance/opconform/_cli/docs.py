"""opconform docs"""

import argparse
import dataclasses
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from opconform._cli import options
from opconform._model.errors import UsageError, hint

if TYPE_CHECKING:
    from opconform._site.model import Site


def add_to(commands: options.Commands) -> None:
    add = options.new_command(commands, "docs", _docs).add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="write the site here")
    add("--library", type=Path, metavar="FILE.so", help="by default the bundled one")
    add("--package", default="vendor", metavar="NAME", help="its name in Python (default vendor)")
    for flag, metavar, text in (
        ("--plugin", "PATH", "your own declarations"),
        ("--cases", "PATH", "your own case files, to list their rows"),
        ("--results", "FILE.jsonl", "what backends were measured to pass"),
    ):
        add(flag, type=Path, nargs="+", action="extend", default=[], metavar=metavar, help=text)
    add("--op", action="append", default=[], metavar="NAME", help="only this one; * is a wildcard")


def _docs(args: argparse.Namespace) -> int:
    """Build the documentation site of a library, and run its examples."""
    if not all(map(importlib.util.find_spec, ("sphinx", "furo"))):
        raise UsageError("this needs Sphinx and Furo: install opconform's extra `docs`")
    from opconform._report.words import counted, printable
    from opconform._site.model import Options, Site
    from opconform._site.project import build

    lists = tuple(args.plugin), tuple(args.cases), tuple(args.results)
    settings = Options(args.library, args.package, *lists)
    site = Site(settings)
    if args.op:
        site = Site(dataclasses.replace(settings, only=tuple(_page_names(args.op, site))))
    if disagreements := list(site.disagreements()):
        print(printable("\n".join(disagreements)), file=sys.stderr)
        return 1
    operators, backends = counted(len(site.entries), "operator"), len(site.backends)
    print(f"{operators}, with the results of {counted(backends, 'backend')}", flush=True)
    if code := build(site, args.out):
        return code
    print(f"wrote {args.out / 'index.html'}")
    return 0


def _page_names(names: Iterable[str], whole: "Site") -> Iterator[str]:
    """The library's own names and patterns as they are, and for other names those of the pages."""
    from opconform._suite.catalogue import catalogue

    known, entries = catalogue(whole.plugins), whole.entries.values()
    own = {entry.name for entry in entries} | whole.by_library_name.keys()
    for name in names:
        if name in own or set(name) & set("*?["):
            yield name
            continue
        contracts = known.named(name)
        pages = [e.name for e in entries if e.contract and e.contract.name in contracts]
        if not pages:
            advice = hint(name, sorted(own)) if whole.options.library else known.hint(name)
            raise UsageError(f"{name}: no such operator{advice}")
        yield from pages

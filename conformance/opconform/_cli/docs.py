"""opconform docs"""

import argparse
import dataclasses
import importlib.util
import subprocess
import sys
import tempfile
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
    text = "in place of a library, any backend of `run`, such as py:FILE.py"
    add("--backend", metavar="NAME", help=text)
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
    from opconform._site.project import build, check_target

    lists = tuple(args.plugin), tuple(args.cases), tuple(args.results)
    if args.library and args.library.suffix == ".py":
        file = str(args.library).removeprefix("py:")
        raise UsageError(f"--library takes a shared library; did you mean --backend py:{file}?")
    check_target(args.out)
    settings = Options(args.library, args.package, *lists, backend=args.backend)
    site = Site(settings)
    if args.op:
        settings = dataclasses.replace(settings, only=tuple(_page_names(args.op, site)))
        site = Site(settings)
    if disagreements := list(site.disagreements()):
        print(printable("\n".join(disagreements)), file=sys.stderr)
        return 1
    with tempfile.TemporaryDirectory() as folder:
        if args.backend and not args.results and any(e.contract for e in site.entries.values()):
            results = Path(folder, "quick.jsonl")
            _measure(args.backend, site, results)
            site = Site(dataclasses.replace(settings, results=(results,)))
        operators, backends = counted(len(site.entries), "operator"), len(site.backends)
        print(f"{operators}, with the results of {counted(backends, 'backend')}", flush=True)
        if code := build(site, args.out):
            return code
    print(f"wrote {args.out / 'index.html'}")
    return 0


def _measure(backend: str, site: "Site", results: Path) -> None:
    """A quick run of the site's operators. Its failures are for the pages to show."""
    keys = {entry.contract.name for entry in site.entries.values() if entry.contract}
    words = ["run", f"--backend={backend}", "--quick", "--probes=all", f"--results={results}"]
    words += [*(f"--op={key}" for key in sorted(keys)), *(f"--plugin={p}" for p in site.plugins)]
    print(f"measuring {backend} with --quick; --results takes a run of your own", flush=True)
    command = [sys.executable, "-m", "opconform", *words, "--", *map(str, site.case_paths)]
    code = subprocess.run(command, check=False).returncode
    if code not in (0, 1):
        raise UsageError(f"the run of {backend} ended with the exit code {code}")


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
        if contracts and not pages and whole.backend:
            raise UsageError(f"{name}: {whole.subject} does not have this operator")
        if not pages:
            advice = (
                hint(name, sorted(own))
                if whole.options.library or whole.backend
                else known.hint(name)
            )
            raise UsageError(f"{name}: no such operator{advice}")
        yield from pages

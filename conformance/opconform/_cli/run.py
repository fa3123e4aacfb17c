"""opconform run"""

import argparse
from pathlib import Path

from opconform._cli import options
from opconform._settings import Settings


def add_to(commands: options.Commands) -> None:
    parser = options.new_command(commands, "run", _run)
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help="case files or folders (default: bundled)",
    )
    add("--backend", default=Settings.backend, metavar="NAME", help="cpu (default) or lib:FILE.so")
    options.add_filters(parser)
    add("--jobs", type=options.count, metavar="N", help="worker processes (default: one per CPU)")
    options.add_seed(parser)
    add(
        "--timeout",
        type=options.seconds,
        default=Settings.timeout,
        metavar="SECONDS",
        help="per case (default %(default)g)",
    )
    add("--max-elements", type=options.count, metavar="N", help="skip cases with a larger tensor")
    options.add_compare(parser)
    options.add_results(parser)


def _run(args: argparse.Namespace) -> int:
    """Run cases on a backend and judge the results."""
    from opconform._runner.session import run

    settings = Settings(args.backend, args.seed, args.compare, args.timeout)
    return run(
        options.selection(args),
        settings,
        jobs=args.jobs,
        max_elements=args.max_elements,
        results=args.results,
        note=options.note,
    )

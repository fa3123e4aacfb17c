"""opconform check"""

import argparse
from pathlib import Path

from opconform._cli import options


def add_to(commands: options.Commands) -> None:
    parser = options.new_command(commands, "check", _check)
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="case files, folders or models"
    )
    options.add_filters(parser)
    options.add_plugins(parser)
    options.add_judge(parser)
    options.add_results(parser)


def _check(args: argparse.Namespace) -> int:
    """Read and validate case files, and run nothing."""
    from opconform._model.result import Result, Status, result_of
    from opconform._report.publish import publish

    results = [
        item if isinstance(item, Result) else result_of(item, Status.OK)
        for item in options.selection(args).items(options.note)
    ]
    paths = [str(path) for path in args.paths]
    return int(publish(results, args.results, {"command": "check", "paths": paths}))

"""opconform merge"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from opconform._cli import options
from opconform._model.errors import UsageError

if TYPE_CHECKING:
    from opconform._report.results_file import Stored


def add_to(commands: options.Commands) -> None:
    parser = options.new_command(commands, "merge", _merge)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.jsonl")
    options.add_results(parser)
    text = "join shards whose kernel, library or plug-ins differ, as when each compiled its own"
    parser.add_argument("--allow-mixed-builds", action="store_true", help=text)


def _merge(args: argparse.Namespace) -> int:
    """Join the results of shards or reruns. The last file that ran a case decides it."""
    from opconform._report.joining import joined, whole_header
    from opconform._report.ledger import Ledger
    from opconform._report.publish import publish
    from opconform._report.results_file import differences, read_results
    from opconform._report.runs import Run
    from opconform._report.words import counted

    first, *others = files = [read_results(path) for path in args.files]
    for other in others:
        if changed := differences(other.header, first.header):
            raise UsageError(f"cannot merge {other.path} with {first.path}: it is from {changed}")
    _check_builds(files, allow_mixed=args.allow_mixed_builds)
    if args.results and args.results.exists() and any(map(args.results.samefile, args.files)):
        raise UsageError(f"--results {args.results} is one of the files to merge")
    results, header = joined(files), whole_header(files)
    if "cases" not in header:  # the files do not say what the whole is, but each knows its part
        lost = max(Run.of(stored.header, stored.results).missing for stored in files)
        header["cases"] = len(results) + lost
    publish(list(results.values()), args.results, header, Run.of(header, ()).rerun)
    reds = {result.id for stored in files for result in stored.results if result.red}
    if cleared := sum(not results[name].red for name in reds):
        options.note(f"later files clear {counted(cleared, 'red case')}")
    ledger = Ledger(header, results.values())
    if ledger.missing:
        options.note(f"{ledger.missing} of {ledger.due} cases have no result: is a shard missing?")
        return 1
    return ledger.conclude(options.note)


def _check_builds(files: Sequence["Stored"], *, allow_mixed: bool) -> None:
    """Another build may repeat cases, as after a fix. It may not supply a part of the suite."""
    from opconform._report.results_file import build_differences

    parts: list[Stored] = []
    seen: set[str] = set()
    for stored in files:
        ids = {result.id for result in stored.results}
        is_part = not stored.header.get("rerun_of") and not ids <= seen
        for part in parts:
            if not (changed := build_differences(part.header, stored.header)):
                continue
            cause = f"{stored.path} and {part.path} are from different builds ({changed})"
            if is_part and not allow_mixed:
                advice = "run all shards on one, or give --allow-mixed-builds"
                raise UsageError(f"cannot merge: {cause}; {advice}")
            options.note(f"{cause}, so no one build has run every case")
            break
        if is_part:
            parts.append(stored)
        seen |= ids

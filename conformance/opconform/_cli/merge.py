"""opconform merge"""

import argparse
from pathlib import Path

from opconform._cli import options
from opconform._errors import UsageError


def add_to(commands: options.Commands) -> None:
    parser = options.new_command(commands, "merge", _merge)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.jsonl")
    options.add_results(parser)


def _merge(args: argparse.Namespace) -> int:
    """Join the results of shards or reruns. For a case in several files, the last one wins."""
    from opconform._report.publish import publish
    from opconform._report.results_file import differences, read_results
    from opconform._report.runs import Run
    from opconform._runner.session import exit_code

    first, *others = map(read_results, args.files)
    for other in others:
        if changed := differences(other.header, first.header):
            raise UsageError(f"cannot merge {other.path} with {first.path}: it is from {changed}")
    if args.results and args.results.exists() and any(map(args.results.samefile, args.files)):
        raise UsageError(f"--results {args.results} is one of the files to merge")
    results = list({r.id: r for stored in (first, *others) for r in stored.results}.values())
    due = first.header.get("suite_cases", len(results))
    runtimes = dict.fromkeys(str(stored.header.get("runtime", "")) for stored in (first, *others))
    header = {**first.header, "runtime": "; ".join(runtimes), "shard": "1/1", "cases": due}
    publish(results, args.results, header, Run.of(header, ()).rerun)
    if len(results) < due:
        options.note(f"{due - len(results)} of {due} cases have no result: is a shard missing?")
        return 1
    return exit_code({result.status for result in results}, options.note)

"""opconform report and opconform diff"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

from opconform._cli import options
from opconform._model.errors import UsageError
from opconform._model.garbage import seldom_collecting
from opconform._model.timing import MARGIN

_MOST_LISTED = 20


def add_to(commands: options.Commands) -> None:
    parser = options.new_command(commands, "report", _report)
    text = "one for each backend, or the shards of a run"
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.jsonl", help=text)
    options.add_reports(parser)

    add = options.new_command(commands, "diff", _diff).add_argument
    add("old", type=Path, metavar="OLD.jsonl")
    add("new", type=Path, metavar="NEW.jsonl")
    text = "let errors grow by this much of the bound (default 0)"
    add("--share", type=options.percent, default=0, metavar="PERCENT", help=text)
    text = "let errors grow by so many ULPs (default 0)"
    add("--ulps", type=options.amount, default=0, metavar="N", help=text)
    text = f"let times grow this much beyond the noise (default {100 * MARGIN:g})"
    add("--slowdown", type=options.percent, default=100 * MARGIN, metavar="PERCENT", help=text)
    add("--allow-slower", action="store_true", help="slowdowns are listed, but are no regression")
    add("--allow-vanished", action="store_true", help="cases that NEW lacks are no regression")
    add("--all", action="store_true", help="list every case, and group no long list")


@seldom_collecting()
def _report(args: argparse.Namespace) -> int:
    """Turn results files into JUnit XML, a web page, a Markdown summary or a CSV table."""
    from opconform._report import targets
    from opconform._report.results_file import read_results
    from opconform._report.runs import headline, runs_of

    if not (wanted := targets.requested(vars(args), args.files)):
        raise UsageError("name a report to write: --junit, --html, --markdown or --csv")
    files = {path.resolve(): path for path in args.files}.values()
    runs = runs_of([read_results(path) for path in files])
    targets.write(wanted, runs)
    options.note(f"{headline(runs)}; wrote {', '.join(map(str, wanted.values()))}")
    return 0


def _diff(args: argparse.Namespace) -> int:
    """List what changed between two results files. Exits with 1 on a regression."""
    from opconform._report import diff, diff_text, speed
    from opconform._report.results_file import read_results
    from opconform._report.runs import Run

    old, new = (Run.of(s.header, s.results) for s in map(read_results, (args.old, args.new)))
    slack = diff.Slack(args.ulps, args.share / 100, args.slowdown / 100)
    if old.header.get("seed") != new.header.get("seed"):
        options.note("the seeds differ, and so do the data: accuracy is not compared")
        slack = replace(slack, ulps=math.inf, share=math.inf)
    for caveat in speed.caveats(old, new):
        options.note(caveat)
    for path, run in ((args.old, old), (args.new, new)):
        for shortfall in run.shortfalls:
            options.note(f"{path}: {shortfall}")
    found = diff.changes(old, new, slack)
    # The cases that a broken-off run lacks were not removed on purpose.
    excused = {diff.Change.VANISHED} if args.allow_vanished and not new.missing else set()
    excused |= {diff.Change.SLOWER} if args.allow_slower else set()
    regression = any(found[change] for change in diff.REGRESSIONS - excused)
    # Where results are lost, a regression may be among them.
    regression |= not new.ledger.balanced or not set(new.shortfalls) <= set(old.shortfalls)
    for line in diff_text.lines(found, new, None if args.all else _MOST_LISTED):
        print(line)
    print(diff_text.summary(found, regression=regression))
    return int(regression)

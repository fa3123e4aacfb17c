"""opconform expect"""

import argparse
import sys
from pathlib import Path

from opconform._cli import options
from opconform._model.errors import UsageError


def add_to(commands: options.Commands) -> None:
    parser = options.new_command(commands, "expect", _expect)
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE.jsonl", help="results of one or more runs")
    add("-o", "--output", type=Path, metavar="FILE.toml", help="write here (default: print)")
    add("--force", action="store_true", help="replace the output file if it exists")


def _expect(args: argparse.Namespace) -> int:
    """Draft a file for --expect from these results: a profile, then the remaining defects."""
    from opconform._expectations import drafting
    from opconform._expectations.stale import STALE
    from opconform._model.result import EXECUTED, Status, undiagnosed
    from opconform._report.joining import joined
    from opconform._report.results_file import read_results
    from opconform._report.words import counted

    runs = [read_results(path) for path in args.files]
    for run in runs:
        if run.header.get("command") not in ("run", "compare-data"):
            raise UsageError(f"{run.path} does not hold the results of `opconform run`")
        if drafting.profile_of(run) != drafting.profile_of(runs[0]):
            raise UsageError(f"{run.path} and {runs[0].path} are from runs with other profiles")
    results = joined(runs)
    found = drafting.drafted(runs)
    if listing := [entry for entry in found.entries if "cases" in entry.keys]:
        lists = f"{len(listing)} of the known failures name their cases"
        quick = any((run.header.get("filters") or {}).get("quick") for run in runs)
        if quick or any(len(results) < run.header.get("suite_cases", 0) for run in runs):
            options.note(f"{lists}, and may not fit those that these results leave out")
        if any(undiagnosed(results[name]) for entry in listing for name in entry.ids):
            options.note(f"{lists}; after `opconform run --diagnose-all` a cause may do instead")
    text = found.text(args.output.parent if args.output else Path())
    if args.output:
        _write(args.output, text, args.files, force=args.force)
        traits = ", ".join(key for key, value in found.profile.items() if value) or "the contract"
        print(f"wrote {args.output}; profile: {traits}; known failures: {len(found.entries)}")
    else:
        sys.stdout.buffer.write(text.encode(errors="replace"))  # TOML is UTF-8 in any locale
    broken = [
        result.id
        for result in results.values()
        if result.red
        and result.status not in (*EXECUTED, Status.UNSUPPORTED)
        and all(f.kind != STALE for f in result.findings)
    ]
    if broken:
        options.note(
            f"{counted(len(broken), 'case')}, such as {broken[0]}, will still fail the run: "
            "a bad row or an error of the harness cannot be a known failure"
        )
    return int(bool(broken))


def _write(path: Path, text: str, sources: list[Path], *, force: bool) -> None:
    if path.exists() and any(map(path.samefile, sources)):
        raise UsageError(f"--output {path} is one of the results files")
    if path.exists() and not force:
        raise UsageError(f"{path} exists, so it is left alone; --force replaces it")
    path.parent.mkdir(parents=True, exist_ok=True)
    whole = path.with_name(f".{path.name}.part")  # a full disk must not cost the old file
    try:
        whole.write_text(text, encoding="utf-8", errors="replace")
        whole.replace(path)
    finally:
        whole.unlink(missing_ok=True)

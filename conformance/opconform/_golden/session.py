"""One run of compare-data, from the manifest to the exit code."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from opconform._expectations.file import Expectations
from opconform._golden import manifest
from opconform._golden.compare import DataComparison
from opconform._model.errors import UsageError
from opconform._model.result import Result
from opconform._model.settings import Settings
from opconform._model.wildcards import Wildcards, is_pattern
from opconform._report import targets
from opconform._report.coverage.scope import HEADER_KEY, scopes_in
from opconform._report.ledger import Ledger
from opconform._report.publish import publish
from opconform._report.rerun import run_command
from opconform._report.results_file import stamped
from opconform._report.runs import Run
from opconform._suite.catalogue import catalogue

# What gen-data's selection adds to the header of the results.
_OF_THE_EXPORT = {"paths": list, "filters": dict, "left_out": dict, HEADER_KEY: dict, "seed": int}


def compare_data(
    folder: Path,
    settings: Settings,
    patterns: Sequence[str],
    results_path: Path | None,
    reports: targets.Targets,
    note: Callable[[str], None],
) -> int:
    targets.empty_old_reports(reports)
    record, expectations = manifest.read_whole(folder), Expectations(settings, note)
    entries = _chosen(record["cases"], patterns)
    header = {
        "command": "compare-data",
        **dataclasses.asdict(settings),
        **expectations.header,
        **_of_the_export(record, folder, patterns),
        "cases": len(entries),
    }
    if record["format"] == manifest.OF_IMAGES and not any((folder / "cases").glob("*.out")):
        raise UsageError(f"{folder / 'cases'} has no .out file: run the driver, and copy them back")
    if headline := expectations.headline():
        print(headline.lstrip())
    operators = catalogue(settings.plugin).operators
    results = DataComparison(folder, operators, settings, expectations).results(entries)

    def rerun(result: Result) -> str:
        words = [
            f"./{folder}" if str(folder).startswith("-") else str(folder),
            f"--case={result.id}",
        ]
        usual = dataclasses.replace(settings, backend=Settings.backend)
        return run_command(words, usual, {}, "compare-data")

    publish(results, results_path, header, rerun)
    targets.write(reports, [Run.of(stamped(header), results)])
    if record["format"] == manifest.FORMAT:
        note("only values were checked; gen-data --guards or --op NAME adds the checks of memory")
    return Ledger(header, results).conclude(note)


def _chosen(entries: list[dict[str, Any]], patterns: Sequence[str]) -> list[dict[str, Any]]:
    wildcards = Wildcards(patterns)
    matches = [wildcards.matching(str(entry.get("id"))) for entry in entries]
    for pattern in sorted(set(patterns).difference(*matches)):
        raise UsageError(f"--case {pattern}: matches no case of the manifest")
    return [entry for entry, found in zip(entries, matches, strict=True) if found or not patterns]


def _of_the_export(
    record: Mapping[str, Any], folder: Path, patterns: Sequence[str]
) -> dict[str, Any]:
    found = {key: record[key] for key in _OF_THE_EXPORT if key in record}
    try:
        if not all(isinstance(value, _OF_THE_EXPORT[key]) for key, value in found.items()):
            raise TypeError
        scopes_in(found)
    except (TypeError, ValueError, KeyError, AttributeError):
        raise UsageError(f"{folder / manifest.NAME}: not a manifest from gen-data") from None
    if patterns:
        ids = [text for text in patterns if not is_pattern(text)]
        named = {"op": [], "case": ids, "pattern": list(filter(is_pattern, patterns))}
        found["filters"] = found.get("filters", {}) | named
    # An operator that was exported must have been executed, as one that `run --op` names.
    found["asked"] = {"ops": found.get("filters", {}).get("op") or []}
    return found

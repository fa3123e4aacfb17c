"""A run as the reports see it: its verdict, its tally and its failures grouped by cause."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from opconform._model.result import EXCUSED, Result, Status
from opconform._model.settings import Settings
from opconform._model.severity import STRICT
from opconform._report import text
from opconform._report.coverage.model import Coverage
from opconform._report.coverage.tally import CoverageTally
from opconform._report.groups import FailureGroup, FailureSorter
from opconform._report.joining import joined, one_each, whole_header
from opconform._report.ledger import Ledger, Shortfall
from opconform._report.rerun import PROBLEM, can_rerun, rerun_command
from opconform._report.results_file import Stored, build_differences, differences, shard_of
from opconform._report.words import counted, printable


class Outcome(StrEnum):
    """The statuses, as coarse as a table needs them, from worst to best."""

    FAILED = "failed"
    EXPECTED = "known failure"
    TOLERATED = "tolerated"
    PASSED = "passed"
    INCONCLUSIVE = "inconclusive"
    UNSUPPORTED = "unsupported"
    NOT_RUN = "not run"


_GREEN_OUTCOMES = {
    Status.XFAIL: Outcome.EXPECTED,
    Status.TOLERATED: Outcome.TOLERATED,
    Status.INCONCLUSIVE: Outcome.INCONCLUSIVE,
    Status.PASS: Outcome.PASSED,
    Status.OK: Outcome.PASSED,
    Status.UNSUPPORTED: Outcome.UNSUPPORTED,
    Status.SKIPPED: Outcome.NOT_RUN,
}

# Most runs cannot have these, so a report names them only where they occur.
_RARE_OUTCOMES = (Outcome.TOLERATED, Outcome.INCONCLUSIVE)


def outcome_of(result: Result) -> Outcome:
    return Outcome.FAILED if result.red else _GREEN_OUTCOMES[result.status]


@dataclass(frozen=True)
class Run:
    """One run's header, its results (one for each id), and a printable name for it."""

    label: str
    header: Mapping[str, Any]
    results: Sequence[Result]

    @classmethod
    def of(cls, header: Mapping[str, Any], results: Iterable[Result]) -> "Run":
        by_id = one_each(header, results)
        return cls(
            text.one_line(header.get("backend") or header.get("command") or "results", 200),
            header,
            [by_id[name] for name in sorted(by_id)],  # the order of arrival varies
        )

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.header, self.results)

    @cached_property
    def coverage(self) -> Coverage | None:
        """None for the results of a release, or a command, that does not record it."""
        return CoverageTally(self.header, self.results).coverage()

    @property
    def missing(self) -> int:
        return self.ledger.missing

    @cached_property
    def tally(self) -> dict[Outcome, int]:
        counts = Counter(map(outcome_of, self.results))
        counts[Outcome.NOT_RUN] += self.missing
        return {outcome: counts[outcome] for outcome in Outcome}

    @property
    def shortfalls(self) -> list[Shortfall]:
        return self.ledger.shortfalls

    @property
    def verdict(self) -> str:
        if self.missing:
            return "incomplete"
        return "failed" if self.ledger.red else "passed"

    @cached_property
    def groups(self) -> list[FailureGroup]:
        """The failures by severity and cause, the worst group first."""
        return FailureSorter(result for result in self.results if result.red).groups

    @cached_property
    def tolerated_groups(self) -> list[FailureGroup]:
        return FailureSorter(r for r in self.results if r.status is Status.TOLERATED).groups

    @cached_property
    def green_reasons(self) -> list[tuple[tuple[Status, str], int]]:
        """Each reason for a green case that did not pass, counted. Commonest first."""
        excused = (Status.UNSUPPORTED, Status.SKIPPED, Status.INCONCLUSIVE, *EXCUSED)
        return Counter(
            (r.status, text.reason(r)) for r in self.results if r.status in excused and not r.red
        ).most_common()

    @property
    def facts(self) -> dict[str, str]:
        names = ("backend", "runtime", "seed", "compare", "expect", "shard", "started", "version")
        stated = {name: self.header.get(name) for name in names}
        if (level := self.header.get("level")) != STRICT:
            stated["level"] = level
        if isinstance(declared := self.header.get("expectations"), dict):
            stated["profile"] = "; ".join(map(str, declared.get("traits", ())))
        if isinstance(problem := self.header.get(PROBLEM), dict):
            notes = problem.get("notes")
            listed = enumerate(notes if isinstance(notes, list) else (), 1)
            stated |= {f"note {number}": note for number, note in listed}
        return {k: text.one_line(v, 300) for k, v in stated.items() if v not in (None, "", "1/1")}

    def rerun(self, result: Result) -> str:
        """The command for a case that went wrong in a worker, or nothing."""
        if not can_rerun(result) or self.header.get("command") != "run":
            return ""
        paths, variables = self.header.get("paths", ()), self.header.get("environment", {})
        problem = self.header.get(PROBLEM)
        return printable(rerun_command(result, self._settings, paths, variables, problem))

    def account(self, result: Result) -> str:
        """All that there is to say about a case, on several lines."""
        place, rerun = text.place(result), self.rerun(result)
        parts = (text.findings(result), place and f"row: {place}", rerun and f"rerun: {rerun}")
        return "\n".join(filter(None, parts))

    @cached_property
    def _settings(self) -> Settings:
        return Settings.of(self.header)


def runs_of(files: Sequence[Stored]) -> list[Run]:
    """One run for each file, except that the shards of one run are joined."""
    bundles: list[list[Stored]] = []
    for stored in files:
        if home := next((b for b in bundles if all(_siblings(stored, s) for s in b)), None):
            home.append(stored)
        else:
            bundles.append([stored])
    runs = [_run_of(bundle) for bundle in bundles]
    uses = Counter(run.label for run in runs)
    return [
        replace(run, label=f"{run.label} ({text.one_line(bundle[0].path, 200)})")
        if uses[run.label] > 1
        else run
        for run, bundle in zip(runs, bundles, strict=True)
    ]


def outcomes_in(runs: Sequence[Run]) -> list[Outcome]:
    """Those that a report of these runs has a column for."""
    return [o for o in Outcome if o not in _RARE_OUTCOMES or any(run.tally[o] for run in runs)]


def headline(runs: Sequence[Run]) -> str:
    if failed := sum(run.tally[Outcome.FAILED] for run in runs):
        groups = counted(sum(len(run.groups) for run in runs), "group")
        incomplete = ", and results are missing" if any(run.missing for run in runs) else ""
        return f"{failed:,} {'case' if failed == 1 else 'cases'} failed, in {groups}{incomplete}"
    if shortfall := next((each for run in runs for each in run.shortfalls), None):
        return shortfall.summary
    line = f"{sum(run.tally[Outcome.PASSED] for run in runs):,} passed, none failed"
    for outcome in _RARE_OUTCOMES:
        if count := sum(run.tally[outcome] for run in runs):
            line += f", {count:,} {outcome}"
    if unsupported := sum(run.tally[Outcome.UNSUPPORTED] for run in runs):
        line += f", {unsupported:,} unsupported and not tested"
    if known := sum(run.tally[Outcome.EXPECTED] for run in runs):
        line += f", {known:,} known {'failure' if known == 1 else 'failures'}"
    if idle := sum(run.tally[Outcome.NOT_RUN] for run in runs):
        line += f", {idle:,} not run"
    if any(shard_of(run.header) != (1, 1) or run.header.get("rerun_of") for run in runs):
        line += " (only part of the suite)"
    return line


def _run_of(shards: Sequence[Stored]) -> Run:
    if len(shards) == 1:
        return Run.of(shards[0].header, shards[0].results)
    pairs = itertools.combinations((stored.header for stored in shards), 2)
    mixed = any(itertools.starmap(build_differences, pairs))
    return Run.of(whole_header(shards) | {"mixed_builds": mixed}, joined(shards).values())


def _siblings(one: Stored, other: Stored) -> bool:
    """Whether they are different shards of one run."""
    (i, n), (j, m) = shard_of(one.header), shard_of(other.header)
    return i != j and n == m and not differences(one.header, other.header)

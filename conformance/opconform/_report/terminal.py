"""What a person watching the run sees: progress, failures and a summary."""

import itertools
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Self

from opconform._model.finding import KERNEL
from opconform._model.result import Result, Status, cause_of
from opconform._report import priorities
from opconform._report.groups import FailureGroup, FailureSorter, listed
from opconform._report.nodes import NodeTally
from opconform._report.rerun import can_rerun
from opconform._report.words import (
    COVERAGE_INDENT,
    counted,
    printable,
    severity_line,
    summary,
    title,
)
from opconform._suite.support import is_undeclared

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_LINES = 10
_MOST_REASONS = 10
_NO_EVIDENCE = (Status.SKIPPED, Status.UNSUPPORTED, Status.INCONCLUSIVE)


def _heading(group: FailureGroup) -> str:
    if group.example.status is Status.UNSUPPORTED:
        return f"{group.count} cases are unsupported for one reason ({group.scope}). For example:"
    count, what, more = group.count, "fail alike", ""
    if group.defect:
        what = f"fail with the cause {group.name}"
        if alike := group.spared + group.unconfirmed:
            count -= alike
            more = f"; {alike} more look alike"
            if not group.unconfirmed:
                more += " and were not diagnosed"
    severity = f"{group.severity}: " if group.severity else ""
    return f"{severity}{count} cases {what} ({group.scope}){more}. For example:"


def _as_tolerated(groups: Sequence[FailureGroup]) -> str:
    """One line for the tolerated cases of one severity."""
    ops = listed({op for group in groups for op in group.ops})
    dtypes = listed({dtype for group in groups for dtype in group.dtypes})
    where = "; ".join(filter(None, (ops, dtypes, listed({g.defect or "" for g in groups}))))
    count, first = sum(group.count for group in groups), groups[0]
    return f"{count} tolerated: {first.severity} ({where}), such as {first.example.id}"


class Terminal:
    """A progress bar on a terminal, and plain lines anywhere else.

    The first failure of each cause gets a line at once. The groups follow in full at the end,
    worst first, and then the lines that `coverage` gives. Since CI services show the end of a log,
    what to fix comes after those, with the counts.
    """

    live = True  # whether it says anything about progress

    def __init__(
        self,
        total: int | None,
        rerun: Callable[[Result], str] | None = None,
        coverage: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self.counts: Counter[Status] = Counter()
        self._total, self._rerun, self._coverage = total, rerun, coverage
        self._not_run: Counter[str] = Counter()
        self._failures, self._tolerated = FailureSorter(keeps=False), FailureSorter(keeps=False)
        self._undeclared, self._nodes = 0, NodeTally()
        self._warned: set[tuple[str | None, str]] = set()
        self._started = self._last_line = time.monotonic()
        self._bar = _progress_bar(total) if self.live and sys.stdout.isatty() else None

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if self._bar:
            self._bar.stop()
        groups = self._failures.groups
        self._groups(groups)
        for _, alike in itertools.groupby(self._tolerated.groups, lambda group: group.severity):
            self.say(_as_tolerated(list(alike)))
        for reason, count in self._not_run.most_common(_MOST_REASONS):
            self.say(f"{count} {reason}")
        if (hidden := len(self._not_run) - _MOST_REASONS) > 0:
            self.say(f"... and {hidden} more reasons, which --results keeps")
        if self._undeclared and self._rerun:
            self.say(
                f"{self._undeclared} not tested and not declared: --require-supported fails those"
            )
        for line in self._coverage():
            self.say(self._wrapped(line))
        for line in (*self._nodes.lines(), *priorities.lines(groups, self._rerun)):
            self.say(line)
        seconds = time.monotonic() - self._started
        self.say(f"{self._tally() or 'no cases'} in {seconds:.1f} s", "bold")

    def say(self, text: str, style: str = "") -> None:
        if self._bar:
            self._bar.console.out(printable(text), style=style, highlight=False)
        else:
            print(printable(text), flush=True)

    def _groups(self, groups: Sequence[FailureGroup]) -> None:
        for group, *repeats in priorities.with_repeats(groups):
            self.say("")
            if group.count > 1:
                self.say(_heading(group), "bold")
            self._failure(group.example)
            for milder in repeats:
                cases = f"{counted(milder.count, 'case')} of severity {milder.severity}"
                self.say(f"  the same cause also fails {cases}, such as {milder.example.id}")
        if groups:
            self.say("")

    def _wrapped(self, line: str) -> str:
        """A log keeps whole lines, which can be searched. On a screen they hang by their labels."""
        if not self._bar:
            return line
        width, indent = max(self._bar.console.width, 40), " " * COVERAGE_INDENT
        return textwrap.fill(line, width, subsequent_indent=indent, break_on_hyphens=False)

    def add(self, result: Result) -> None:
        self.counts[result.status] += 1
        self._nodes.add(result)
        for finding in result.findings:
            if (
                finding.kind == "warning"
                and KERNEL not in finding.detail  # which is shown with its failure
                and (key := (result.file, finding.message)) not in self._warned
            ):
                self._warned.add(key)
                place = f"{result.file}:{result.line}: " if result.line else ""
                self.say(f"warning: {place}{finding.message.removeprefix(place)}", "yellow")
        if result.status in (Status.INVALID, Status.UNKNOWN_OP):  # each row needs its own fix
            self._failure(result)
        elif result.red:
            self._collect(result)
        elif result.status is Status.TOLERATED:
            self._tolerated.add(result)
        elif result.status in _NO_EVIDENCE and result.findings:
            reason = summary(result.findings[0]).removeprefix(f"{result.file}:{result.line}: ")
            self._not_run[f"{result.status}: {reason}"] += 1
            self._undeclared += is_undeclared(result)
        self._advance()

    def _collect(self, result: Result) -> None:
        if self._failures.add(result) and self.live and self.counts.total() != self._total:
            first = cause_of(result) or next(iter(result.findings), None)
            start = first.message.partition("\n")[0] if first else ""
            severity = f" ({result.severity})" if result.severity else ""
            self.say(f"first {result.status}: {result.id}{severity}: {start}", "red")

    def _failure(self, result: Result) -> None:
        place = ":".join(str(part) for part in (result.file, result.line) if part)
        heading = f"{result.status.upper()} {result.id}"
        self.say(f"{heading}  ({place})" if place else heading, "bold red")
        lines = [
            f"{title(finding)}: {finding.message}".replace("\n", "\n  ")
            for finding in result.findings
            if finding.kind != "warning" or KERNEL in finding.detail
        ]
        lines += severity_line(result)
        if can_rerun(result) and self._rerun and (command := self._rerun(result)):
            lines.append(f"rerun: {command}")
        self.say(textwrap.indent("\n".join(lines), "  "))

    def _advance(self) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], advance=1, description=self._tally())
        elif self.live and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.say(f"[{self.counts.total()}/{self._total or '?'}] {self._tally()}")

    def _tally(self) -> str:
        return ", ".join(f"{self.counts[s]} {s}" for s in Status if self.counts[s])


def _progress_bar(total: int | None) -> "Progress":
    from rich import progress

    bar = progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}"),
        transient=True,
    )
    bar.add_task("", total=total)
    return bar

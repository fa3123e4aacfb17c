"""What a person watching the run sees: progress, failures and a summary."""

import sys
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from types import TracebackType
from typing import TYPE_CHECKING, Self

from opconform._model.grouping import group_key, showing_order
from opconform._model.result import Result, Status, cause_of, undiagnosed
from opconform._model.severity import Severity, rank
from opconform._report.rerun import can_rerun
from opconform._report.words import (
    COVERAGE_INDENT,
    counted,
    printable,
    severity_line,
    summary,
    title,
)
from opconform._suite.support import is_undeclared, reason_of

if TYPE_CHECKING:
    from rich.progress import Progress

__all__ = [
    "COVERAGE_INDENT",
    "Terminal",
    "counted",
    "failure_key",
    "printable",
    "severity_line",
    "summary",
    "title",
]

_SECONDS_BETWEEN_LINES = 10
_MOST_REASONS = 10
_MOST_NAMES = 8
_NO_EVIDENCE = (Status.SKIPPED, Status.UNSUPPORTED, Status.INCONCLUSIVE)


def failure_key(result: Result) -> Hashable:
    """Equal for red results with one cause, and for those that are unsupported for one reason."""
    if result.status is Status.UNSUPPORTED:
        return result.status, reason_of(result)
    return group_key(result)


@dataclass
class _GroupSummary:
    """The counts of the failures with one cause, and the smallest of them."""

    smallest: Result
    ops: Counter[str] = field(default_factory=Counter)
    dtypes: Counter[str] = field(default_factory=Counter)
    defects: Counter[str] = field(default_factory=Counter)
    spared: int = 0

    def add(self, result: Result) -> None:
        self.ops[result.op] += 1
        self.dtypes.update([result.dtype] if result.dtype else [])
        self.defects.update([cause.defect] if (cause := cause_of(result)) and cause.defect else [])
        self.spared += undiagnosed(result) is not None
        self.smallest = min(self.smallest, result, key=showing_order)

    def heading(self) -> str:
        cause = cause_of(self.smallest)
        what = f"fail with the cause {cause.defect}" if cause and cause.defect else "fail alike"
        if self.smallest.status is Status.UNSUPPORTED:
            what = "are unsupported for one reason"
        where = "; ".join(filter(None, map(_listed, (self.ops, self.dtypes))))
        count, more = self.ops.total(), ""
        if cause and cause.defect and self.spared:
            count -= self.spared
            more = f"; {self.spared} more look alike and were not diagnosed"
        return f"{count} cases {what} ({where}){more}. The smallest:"

    def as_tolerated(self) -> str:
        """One line for the tolerated cases of one severity."""
        where = "; ".join(filter(None, map(_listed, (self.ops, self.dtypes, self.defects))))
        what = f"{self.smallest.severity} ({where})"
        return f"{self.ops.total()} tolerated: {what}, such as {self.smallest.id}"


def _listed(counts: Counter[str]) -> str:
    names = sorted(counts)
    more = len(names) - _MOST_NAMES
    shown = ", ".join(names[:_MOST_NAMES])
    return f"{shown} and {more} more" if more > 0 else shown


class Terminal:
    """A progress bar on a terminal, and plain lines anywhere else.

    The first failure of each cause gets a line at once. The groups follow in full at the end,
    then the lines that `coverage` gives, and last of all the counts.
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
        self._tolerated: dict[Severity | None, _GroupSummary] = {}
        self._undeclared = 0
        self._groups: dict[Hashable, _GroupSummary] = {}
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
        for group in sorted(
            self._groups.values(), key=lambda g: self.place(g.smallest, g.ops.total())
        ):
            self.say("")
            if group.ops.total() > 1:
                self.say(group.heading(), "bold")
            self._failure(group.smallest)
        if self._groups:
            self.say("")
        for severity in sorted(self._tolerated, key=rank):
            self.say(self._tolerated[severity].as_tolerated())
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
        seconds = time.monotonic() - self._started
        self.say(f"{self._tally() or 'no cases'} in {seconds:.1f} s", "bold")

    def say(self, text: str, style: str = "") -> None:
        if self._bar:
            self._bar.console.out(printable(text), style=style, highlight=False)
        else:
            print(printable(text), flush=True)

    def key(self, failure: Result) -> Hashable:
        """Equal for the failures of one group."""
        return failure_key(failure)

    def place(self, smallest: Result, count: int) -> tuple[int | str, ...]:
        """Least for the group that is shown first."""
        return -count, smallest.id

    def _wrapped(self, line: str) -> str:
        """A log keeps whole lines, which can be searched. On a screen they hang by their labels."""
        if not self._bar:
            return line
        width, indent = max(self._bar.console.width, 40), " " * COVERAGE_INDENT
        return textwrap.fill(line, width, subsequent_indent=indent, break_on_hyphens=False)

    def add(self, result: Result) -> None:
        self.counts[result.status] += 1
        for finding in result.findings:
            if (
                finding.kind == "warning"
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
            self._tolerated.setdefault(result.severity, _GroupSummary(result)).add(result)
        elif result.status in _NO_EVIDENCE and result.findings:
            reason = summary(result.findings[0]).removeprefix(f"{result.file}:{result.line}: ")
            self._not_run[f"{result.status}: {reason}"] += 1
            self._undeclared += is_undeclared(result)
        self._advance()

    def _collect(self, result: Result) -> None:
        key = self.key(result)
        if key not in self._groups:
            self._groups[key] = _GroupSummary(result)
            if self.live and self.counts.total() != self._total:
                first = cause_of(result) or next(iter(result.findings), None)
                start = first.message.partition("\n")[0] if first else ""
                self.say(f"first {result.status}: {result.id}: {start}", "red")
        self._groups[key].add(result)

    def _failure(self, result: Result) -> None:
        place = ":".join(str(part) for part in (result.file, result.line) if part)
        heading = f"{result.status.upper()} {result.id}"
        self.say(f"{heading}  ({place})" if place else heading, "bold red")
        lines = [
            f"{title(finding)}: {finding.message}".replace("\n", "\n  ")
            for finding in result.findings
            if finding.kind != "warning"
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

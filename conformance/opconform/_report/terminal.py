"""What a person watching the run sees: progress, failures and a summary."""

import sys
import textwrap
import time
from collections import Counter
from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING, Self

from opconform._result import BAD, EXECUTED, Result, Status

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_LINES = 10
_MOST_REASONS = 10


def printable(text: str) -> str:
    """Text from a file or a library, made unable to steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


class Terminal:
    """A progress bar on a terminal, and plain lines anywhere else."""

    def __init__(self, total: int, rerun: Callable[[Result], str] | None = None) -> None:
        self.counts: Counter[Status] = Counter()
        self._total, self._rerun = total, rerun
        self._not_run: Counter[str] = Counter()
        self._warned: set[str] = set()
        self._started = self._last_line = time.monotonic()
        self._bar = _progress_bar(total) if sys.stdout.isatty() else None

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if self._bar:
            self._bar.stop()
        for reason, count in self._not_run.most_common(_MOST_REASONS):
            self.say(f"{count} {reason}")
        if (hidden := len(self._not_run) - _MOST_REASONS) > 0:
            self.say(f"... and {hidden} more reasons, which --results keeps")
        seconds = time.monotonic() - self._started
        self.say(f"{self._tally() or 'no cases'} in {seconds:.1f} s", "bold")

    def say(self, text: str, style: str = "") -> None:
        if self._bar:
            self._bar.console.out(printable(text), style=style, highlight=False)
        else:
            print(printable(text), flush=True)

    def add(self, result: Result) -> None:
        self.counts[result.status] += 1
        for finding in result.findings:
            if finding.kind == "warning" and finding.message not in self._warned:
                self._warned.add(finding.message)
                self.say(f"warning: {finding.message}", "yellow")
        if result.status in BAD:
            self._failure(result)
        elif result.status in (Status.SKIPPED, Status.UNSUPPORTED) and result.findings:
            reason = result.findings[0].message.removeprefix(f"{result.file}:{result.line}: ")
            self._not_run[f"{result.status}: {reason}"] += 1
        self._advance()

    def _failure(self, result: Result) -> None:
        place = ":".join(str(part) for part in (result.file, result.line) if part)
        self.say(f"{result.status.upper()} {result.id}{place and f'  ({place})'}", "bold red")
        lines = [
            f"{finding.kind}: {finding.message}".replace("\n", "\n  ")
            for finding in result.findings
            if finding.kind != "warning"
        ]
        if self._rerun and (result.status in EXECUTED or result.status is Status.ERROR):
            lines.append(f"rerun: {self._rerun(result)}")
        self.say(textwrap.indent("\n".join(lines), "  "))

    def _advance(self) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], advance=1, description=self._tally())
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.say(f"[{self.counts.total()}/{self._total}] {self._tally()}")

    def _tally(self) -> str:
        return ", ".join(f"{self.counts[s]} {s}" for s in Status if self.counts[s])


def _progress_bar(total: int) -> "Progress":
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

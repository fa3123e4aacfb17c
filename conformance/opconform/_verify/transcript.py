"""The terminal's report, kept as text, with the worst failures first."""

from collections.abc import Callable, Hashable, Iterable

from opconform._model.result import Result
from opconform._model.severity import rank
from opconform._report.terminal import Terminal, failure_key, printable


def severity_key(failure: Result) -> Hashable:
    """A group's smallest case stands for it, so a mild one must not stand for a grave one."""
    return failure.severity, failure_key(failure)


def group_place(smallest: Result, count: int) -> tuple[int | str, ...]:
    return rank(smallest.severity), -count, smallest.id


class Transcript(Terminal):
    live = False

    def __init__(
        self, rerun: Callable[[Result], str], coverage: Callable[[], Iterable[str]]
    ) -> None:
        super().__init__(None, rerun, coverage)
        self.lines: list[str] = []

    def say(self, text: str, style: str = "") -> None:
        self.lines.append(printable(text))

    def key(self, failure: Result) -> Hashable:
        return severity_key(failure)

    def place(self, smallest: Result, count: int) -> tuple[int | str, ...]:
        return group_place(smallest, count)

"""The terminal's report, kept as text."""

from collections.abc import Callable, Iterable

from opconform._model.result import Result
from opconform._report.terminal import Terminal
from opconform._report.words import printable


class Transcript(Terminal):
    live = False

    def __init__(
        self, rerun: Callable[[Result], str], coverage: Callable[[], Iterable[str]]
    ) -> None:
        super().__init__(None, rerun, coverage)
        self.lines: list[str] = []

    def say(self, text: str, style: str = "") -> None:
        self.lines.append(printable(text))

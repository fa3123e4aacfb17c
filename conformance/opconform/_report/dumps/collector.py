"""Chooses the failures to dump, within bounds on their number and size."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

from opconform._judge.failed_outputs import ResultWithOutputs
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.grouping import group_key, showing_order
from opconform._model.result import FAULTS, Result
from opconform._model.settings import Settings
from opconform._model.severity import rank
from opconform._report.dumps.folder import size_of, write_dump
from opconform._report.words import counted
from opref.dtypes import Array

MOST_DUMPS = 20
MOST_BYTES_EACH = 64 << 20
MOST_BYTES = 256 << 20

Item = TypeVar("Item", bound=Case | Result)


class DumpCollector:
    """Keeps the outputs of a run's most telling failures, and at the end writes them to `folder`.

    `folder` is None without `--dump-on-fail`. Cases and results then pass through unchanged.
    """

    def __init__(self, folder: Path | None, settings: Settings) -> None:
        self._folder, self._settings = folder, settings
        self._kept: list[tuple[Result, Sequence[Array]]] = []
        self._failures = 0
        if folder:
            if folder.exists() and not folder.is_dir():
                raise UsageError(f"--dump-on-fail {folder}: it is not a folder")
            folder.mkdir(parents=True, exist_ok=True)
            if not os.access(folder, os.W_OK):
                raise UsageError(f"--dump-on-fail {folder}: it cannot be written")

    def marked(self, item: Item) -> Item:
        """The item, with its worker asked to send the outputs back if it is a case that fails."""
        if self._folder and isinstance(item, Case) and size_of(item) <= MOST_BYTES_EACH:
            return item.with_options(keep_outputs=True)
        return item

    def take(self, result: Result) -> Result:
        """Keep the result if it is worth a dump, and return it without its outputs."""
        outputs: Sequence[Array] = ()
        if isinstance(result, ResultWithOutputs):
            outputs = result.outputs
            result = Result(**{f.name: getattr(result, f.name) for f in fields(Result)})
        if self._folder and result.status in FAULTS:
            self._failures += 1
            self._kept = _most_telling([*self._kept, (result, outputs)])
        return result

    def write(
        self,
        items: Iterable[Case | Result],
        rerun: Callable[[Result], str],
        say: Callable[[str], None],
    ) -> None:
        """Write the dumps. Their cases are looked up in `items`, unless nothing failed."""
        if not self._folder or not self._kept:
            return
        ids = {result.id for result, _ in self._kept}
        cases = {item.id: item for item in items if item.id in ids and isinstance(item, Case)}
        room, written = MOST_BYTES, 0
        for result, outputs in self._kept:
            case = cases.get(result.id)
            if case and size_of(case) <= min(room, MOST_BYTES_EACH):
                write_dump(self._folder, case, result, outputs, self._settings, rerun(result))
                room, written = room - size_of(case), written + 1
        line = f"dumped {written} of {counted(self._failures, 'failure')} to {self._folder}"
        limits = f"{MOST_DUMPS} dumps, {MOST_BYTES_EACH >> 20} MiB each, {MOST_BYTES >> 20} in all"
        say(f"{line} (the limits are {limits})" if written < self._failures else line)


def _most_telling(
    failures: list[tuple[Result, Sequence[Array]]],
) -> list[tuple[Result, Sequence[Array]]]:
    """The example of each group, worst first, then the next best of each, and so on."""
    seen: Counter[Hashable] = Counter()
    ranked = []
    for failure in sorted(
        failures, key=lambda pair: (rank(pair[0].severity), showing_order(pair[0]))
    ):
        seen[key := group_key(failure[0])] += 1
        ranked.append((seen[key], failure))
    return [failure for _, failure in sorted(ranked, key=lambda pair: pair[0])[:MOST_DUMPS]]

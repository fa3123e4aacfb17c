"""How many of a model's nodes were judged."""

from collections import Counter
from collections.abc import Iterator

from opconform._model.result import EXECUTED, NO_WORK, Result, Status

_JUDGED, _IDLE = "judged", "idle"
_WORDS = {Status.OK: _JUDGED, Status.UNKNOWN_OP: "without a contract"}


class NodeTally:
    def __init__(self) -> None:
        self._files: dict[str, Counter[str]] = {}
        self._checked_only = False

    def add(self, result: Result) -> None:
        if not result.nodes:
            return
        fate = _JUDGED if result.status in EXECUTED else _WORDS.get(result.status, result.status)
        if any(finding.kind == NO_WORK for finding in result.findings):
            fate = _IDLE
        self._checked_only |= result.status is Status.OK
        self._files.setdefault(result.file or "", Counter())[fate] += len(result.nodes)

    def lines(self) -> Iterator[str]:
        for file, counts in self._files.items():
            total, verb = counts.total() - counts[_IDLE], "valid" if self._checked_only else _JUDGED
            parts = [f"{counts[_JUDGED]:,} of {total:,} selected nodes {verb}"]
            parts += [f"{n:,} {fate}" for fate, n in counts.items() if fate not in (_JUDGED, _IDLE)]
            idle = f"; {counts[_IDLE]:,} more compute nothing" if counts[_IDLE] else ""
            yield f"{file}: {', '.join(parts)}{idle}"

"""What results files say that each backend passed."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opconform._model.errors import UsageError
from opconform._model.probe_ids import PREFIX, locate
from opconform._model.result import EXCUSED, FAULTS, Result, Status
from opconform._report.joining import joined
from opconform._report.results_file import Stored, read_results
from opconform._report.text import accuracy
from opconform._suite.support import is_stand_in

OUTCOMES = PASSED, FAILED, UNSUPPORTED, NOT_RUN = "passed", "failed", "unsupported", "not run"
REFUSALS = "refusals"
EVERY_DTYPE = "every dtype"  # of an operator that the backend has no function for
_OUTCOME = {
    **dict.fromkeys((*FAULTS, *EXCUSED), FAILED),
    Status.PASS: PASSED,
    Status.XPASS: PASSED,
    Status.UNSUPPORTED: UNSUPPORTED,
}


@dataclass
class OutcomeCounts:
    """How many cases had each of `OUTCOMES`, and the largest error among them in words."""

    counts: Counter[str] = field(default_factory=Counter)
    accuracy: str = ""

    @classmethod
    def of(cls, results: Sequence[Result]) -> "OutcomeCounts":
        counts = Counter(_OUTCOME.get(r.status, NOT_RUN) for r in results)
        return cls(counts, accuracy(results))

    @property
    def outcome(self) -> str:
        """One word for the whole: a single failure decides."""
        return next((o for o in (FAILED, PASSED, UNSUPPORTED) if self.counts[o]), NOT_RUN)


@dataclass(frozen=True)
class MeasuredBackend:
    """The results of one backend.

    Attributes:
        header: That of its last results file.
        by_operator: For each operator, the counts by dtype, `REFUSALS` or `EVERY_DTYPE`.
        accuracy: For each operator, the largest error in any dtype.
    """

    name: str
    header: Mapping[str, Any]
    total: OutcomeCounts
    by_operator: Mapping[str, Mapping[str, OutcomeCounts]]
    accuracy: Mapping[str, str]


def read_evidence(paths: Iterable[Path]) -> list[MeasuredBackend]:
    """Files of one backend and comparison mode add up; they are joined as `merge` does it."""
    files: dict[tuple[str, str], list[Stored]] = defaultdict(list)
    for stored in map(read_results, paths):
        if "backend" not in stored.header:
            raise UsageError(f"{stored.path}:1: no backend was run for these results")
        key = str(stored.header["backend"]), str(stored.header.get("compare", "bound"))
        files[key].append(stored)
    short = Counter(_without_folders(name) for name in {name for name, _ in files})
    backends = []
    for (name, compare), group in files.items():
        header, found = group[-1].header, list(joined(group).values())
        label = _without_folders(name) if short[_without_folders(name)] == 1 else name
        if compare != "bound":
            label += f" (--compare {compare})"
        total = OutcomeCounts.of(found)
        backends.append(
            MeasuredBackend(label, header, total, _by_operator(found), _accuracies(found))
        )
    return backends


def _without_folders(backend: str) -> str:
    kind, colon, path = backend.partition(":")
    return kind + colon + path.rpartition(os.sep)[2]


def _accuracies(results: Iterable[Result]) -> dict[str, str]:
    groups: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        groups[result.op].append(result)
    return {op: accuracy(group) for op, group in groups.items()}


def _by_operator(results: Iterable[Result]) -> dict[str, dict[str, OutcomeCounts]]:
    groups: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        # Refusing a bad call says nothing about support for its dtype.
        invalid = result.id.startswith(PREFIX) and locate(result.id)[1] == "invalid"
        dtype = EVERY_DTYPE if is_stand_in(result) else result.dtype or "other"
        groups[result.op][REFUSALS if invalid else dtype].append(result)
    return {
        op: {d: OutcomeCounts.of(rs) for d, rs in dtypes.items()} for op, dtypes in groups.items()
    }

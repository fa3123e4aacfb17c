"""What results files say that each backend passed."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opconform._errors import UsageError
from opconform._probes import PREFIX, locate
from opconform._report.results_file import read_results
from opconform._result import FAULTS, Result, Status

OUTCOMES = PASSED, FAILED, UNSUPPORTED, NOT_RUN = "passed", "failed", "unsupported", "not run"
REFUSALS = "refusals"
_OUTCOME = {
    **dict.fromkeys((*FAULTS, Status.XFAIL), FAILED),
    Status.PASS: PASSED,
    Status.XPASS: PASSED,
    Status.UNSUPPORTED: UNSUPPORTED,
}


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    worst: float | None = None

    @classmethod
    def of(cls, results: Sequence[Result]) -> "Tally":
        errors = [r.max_ulp for r in results if r.max_ulp is not None]
        counts = Counter(_OUTCOME.get(r.status, NOT_RUN) for r in results)
        return cls(counts, max(errors, default=None))

    @property
    def outcome(self) -> str:
        """One word for the whole: a single failure decides."""
        return next((o for o in (FAILED, PASSED, UNSUPPORTED) if self.counts[o]), NOT_RUN)


@dataclass(frozen=True)
class Backend:
    """`tallies` is by operator, then by dtype or `REFUSALS`. `header` is that of its last file."""

    name: str
    header: Mapping[str, Any]
    total: Tally
    tallies: Mapping[str, Mapping[str, Tally]]


def read_evidence(paths: Iterable[Path]) -> list[Backend]:
    """Files of one backend and comparison mode add up; for a case in several, the last counts."""
    headers: dict[tuple[str, str], Mapping[str, Any]] = {}
    results: dict[tuple[str, str], dict[str, Result]] = defaultdict(dict)
    for stored in map(read_results, paths):
        if "backend" not in stored.header:
            raise UsageError(f"{stored.path}:1: no backend was run for these results")
        key = str(stored.header["backend"]), str(stored.header.get("compare", "bound"))
        headers[key] = stored.header
        results[key].update((result.id, result) for result in stored.results)
    short = Counter(_without_folders(name) for name in {name for name, _ in headers})
    backends = []
    for (name, compare), header in headers.items():
        found = list(results[name, compare].values())
        label = _without_folders(name) if short[_without_folders(name)] == 1 else name
        label += f" (--compare {compare})" * (compare != "bound")
        backends.append(Backend(label, header, Tally.of(found), _tallies(found)))
    return backends


def _without_folders(backend: str) -> str:
    kind, colon, path = backend.partition(":")
    return kind + colon + path.rpartition(os.sep)[2]


def _tallies(results: Iterable[Result]) -> dict[str, dict[str, Tally]]:
    groups: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        # Refusing a bad call says nothing about support for its dtype.
        invalid = result.id.startswith(PREFIX) and locate(result.id)[1] == "invalid"
        groups[result.op][REFUSALS if invalid else result.dtype or "other"].append(result)
    return {op: {d: Tally.of(rs) for d, rs in dtypes.items()} for op, dtypes in groups.items()}

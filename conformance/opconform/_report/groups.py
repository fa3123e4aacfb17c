"""Sorts failures into groups, each with one severity and one cause, the worst first."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from opconform._model.causes import OF_MEMORY, OF_PLACEMENT
from opconform._model.grouping import GroupKey, defect_of, group_key, showing_order, symptom
from opconform._model.result import Result, Status, cause_of, undiagnosed
from opconform._model.severity import Severity, gravest, rank
from opconform._report import text
from opconform._suite.support import reason_of

_MOST_NAMES = 8
# A cause takes in at most so many times its own cases. Far more are likelier another defect.
_MOST_POOLED = 3
# One faulty remainder shows as either, by how many values it gets wrong.
_OF_TAILS = ("body-tail", "last-tile")


@dataclass
class FailureGroup:
    """Failures with one severity and one cause.

    Attributes:
        example: The most telling of them.
        results: All of them, if they were kept.
        spared: How many were not diagnosed.
        unconfirmed: How many others only look like those that have the cause.
    """

    example: Result
    results: list[Result] = field(default_factory=list)
    ops: Counter[str] = field(default_factory=Counter)
    dtypes: set[str] = field(default_factory=set)
    spared: int = 0
    unconfirmed: int = 0

    def absorb(self, other: "FailureGroup") -> None:
        self.example = min(self.example, other.example, key=showing_order)
        self.results += other.results
        self.ops += other.ops
        self.dtypes |= other.dtypes
        self.spared += other.spared
        self.unconfirmed += other.unconfirmed

    @property
    def count(self) -> int:
        return self.ops.total()

    @property
    def severity(self) -> Severity | None:
        return self.example.severity

    @property
    def defect(self) -> str | None:
        return defect_of(self.example)

    @property
    def name(self) -> str:
        """Its class, or else the kind of its finding, or its status."""
        case = self.example
        finding = gravest(case.findings) if case.status in (Status.FAIL, Status.TOLERATED) else None
        return text.one_line(self.defect or (finding.kind if finding else case.status), 40)

    @property
    def summary(self) -> str:
        """The cause in one line, or what was observed."""
        return text.gist(self.example)

    @property
    def scope(self) -> str:
        """The operators and the dtypes that it has."""
        return "; ".join(filter(None, (listed(self.ops), listed(self.dtypes))))

    @property
    def extent(self) -> str:
        """Its scope, and how many of its cases were only seen to look alike."""
        spared = f"{self.spared:,} of them not diagnosed" if self.spared else ""
        alike = f"{self.unconfirmed:,} only look alike" if self.unconfirmed else ""
        return "; ".join(filter(None, (self.scope, spared, alike)))

    def repeats(self, graver: "FailureGroup") -> bool:
        """Whether it is the cause of a graver group again, in none but that one's operators."""
        own, other = (cause_of(group.example) for group in (self, graver))
        same = self.defect == graver.defect if self.defect else own is not None and own == other
        return same and self.severity != graver.severity and self.ops.keys() <= graver.ops.keys()


class FailureSorter:
    """Takes failures as they come. Unless it `keeps` them, it does not grow with their number."""

    def __init__(self, failures: Iterable[Result] = (), *, keeps: bool = True) -> None:
        self._keeps = keeps
        self._keys: set[GroupKey] = set()
        self._parts: dict[tuple[GroupKey, Hashable], FailureGroup] = {}
        for failure in failures:
            self.add(failure)

    def add(self, failure: Result) -> bool:
        """Returns whether it is the first of its kind."""
        key = group_key(failure)
        if failure.status is Status.UNSUPPORTED:
            key = GroupKey(None, None, None, (failure.status, reason_of(failure)))
        part = FailureGroup(
            failure,
            [failure] if self._keeps else [],
            Counter([failure.op]),
            {failure.dtype} if failure.dtype else set(),
            int(undiagnosed(failure) is not None),
        )
        looks = failure.op, failure.severity, symptom(failure)
        if (known := self._parts.setdefault((key, looks), part)) is not part:
            known.absorb(part)
        is_first = key not in self._keys
        self._keys.add(key)
        return is_first

    @property
    def groups(self) -> list[FailureGroup]:
        """The worst first. Of one severity: crashes, then those with a cause, then the largest."""
        found: dict[GroupKey, FailureGroup] = {}
        homes = self._homes()
        for (key, looks), part in self._parts.items():
            home = homes.get((key, looks), key)
            group = found.setdefault(home, FailureGroup(part.example))
            group.absorb(part)
            if home != key:
                group.unconfirmed += part.count - part.spared
        for group in found.values():
            group.results.sort(key=lambda result: result.id)
        return sorted(found.values(), key=_place)

    def _homes(self) -> dict[tuple[GroupKey, Hashable], GroupKey]:
        """Pools an operator's evidence: failures without a cause join the one that they look like.

        Not a cause of placement or memory, whose checks would have shown it in them too.
        """
        causes = defaultdict(list)
        for (key, looks), part in self._parts.items():
            if key.defect and key.defect not in (*OF_PLACEMENT, *OF_MEMORY):
                causes[looks].append((key, part.count))
        homes = {}
        for (key, looks), part in self._parts.items():
            if not (found := causes[looks]) or key.severity is Severity.CONVENTION:
                continue
            home, confirmed = max(found, key=lambda pair: (pair[1], pair[0].defect))
            is_one_defect = len(found) == 1 or all(each.defect in _OF_TAILS for each, _ in found)
            joins = (
                key.defect in _OF_TAILS if key.defect else part.count <= _MOST_POOLED * confirmed
            )
            if is_one_defect and joins:
                homes[key, looks] = home
        return homes


def _place(group: FailureGroup) -> tuple[int | str, ...]:
    case = group.example
    died = case.status in (Status.CRASH, Status.TIMEOUT)
    return rank(case.severity), not died, cause_of(case) is None, -group.count, case.id


def listed(names: Iterable[str]) -> str:
    known = sorted(name for name in names if name)
    more = len(known) - _MOST_NAMES
    shown = ", ".join(text.one_line(name, 60) for name in known[:_MOST_NAMES])
    return f"{shown} and {more:,} more" if more > 0 else shown

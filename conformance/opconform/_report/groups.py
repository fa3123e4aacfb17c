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
_STRAY = 20
# Few cases of a run can show these.
_RARELY_MET = ("size-limit", "empty", "rank-edge", "narrow-index")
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
        homes = self._homes()
        found: dict[GroupKey, FailureGroup] = {}
        for (key, looks), part in self._parts.items():
            if (key, looks) not in homes:
                found.setdefault(key, FailureGroup(part.example)).absorb(part)
        for (key, looks), home in homes.items():
            group, part = found[home], self._parts[key, looks]
            example = group.example
            group.absorb(part)
            group.example = example
            group.unconfirmed += part.count - part.spared
        for group in found.values():
            group.results.sort(key=lambda result: result.id)
        return sorted(found.values(), key=_place)

    def _homes(self) -> dict[tuple[GroupKey, Hashable], GroupKey]:
        """Pools the evidence among an operator's failures of one severity and look."""
        alike: dict[Hashable, Counter[GroupKey]] = defaultdict(Counter)
        for (key, looks), part in self._parts.items():
            # The controls of placement and memory are sure, and would have shown in the others.
            is_sure = key.defect in (*OF_PLACEMENT, *OF_MEMORY)
            if not is_sure and key.severity is not Severity.CONVENTION:
                alike[looks][key] = part.count
        return {
            (key, looks): home
            for looks, counts in alike.items()
            for key, home in _pooled(counts).items()
        }


def _pooled(counts: Counter[GroupKey]) -> dict[GroupKey, GroupKey]:
    """Which of the groups that look alike join which other one."""
    keys = sorted(counts, key=lambda key: (-counts[key], repr(key)))
    first = keys[0]
    # A cause that so few show is likelier a control that passed by luck than a second defect.
    stray = [
        k
        for k in keys
        if k.defect and k.defect not in _RARELY_MET and counts[k] * _STRAY <= counts[first]
    ]
    named = [key for key in keys if key.defect and key not in stray]
    homes = {}
    if named and (len(named) == 1 or all(key.defect in _OF_TAILS for key in named)):
        unnamed = (k for k in keys if not k.defect and counts[k] <= _MOST_POOLED * counts[named[0]])
        homes = dict.fromkeys([*named[1:], *unnamed], named[0])
    return homes | dict.fromkeys(stray, homes.get(first, first))


def _place(group: FailureGroup) -> tuple[int | str, ...]:
    case = group.example
    died = case.status in (Status.CRASH, Status.TIMEOUT)
    return rank(case.severity), not died, cause_of(case) is None, -group.count, case.id


def listed(names: Iterable[str]) -> str:
    known = sorted(name for name in names if name)
    more = len(known) - _MOST_NAMES
    shown = ", ".join(text.one_line(name, 60) for name in known[:_MOST_NAMES])
    return f"{shown} and {more:,} more" if more > 0 else shown

"""A `[[known]]` entry that is yet to be written."""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from opconform._expectations.drafting.failures import VALUE, OpenFailure, OperatorResults
from opconform._expectations.drafting.toml_text import one_or_all, table
from opconform._expectations.known import kinds_of
from opconform._model.profile.failures import EXPECTED, TOLERATES
from opconform._model.profile.patterns import literal
from opconform._model.result import Result, Status, cause_of, undiagnosed
from opconform._model.severity import Severity, rank, worst_of
from opconform._model.survey import Group

_LONGEST_REASON = 200

# A failure, and those of its groups that an entry describes.
Member = tuple[OpenFailure, Sequence[Group]]


class Witness(NamedTuple):
    """A case that fails under any seed. It has no `groups` if more than its values are wrong."""

    id: str
    dtype: str | None
    groups: Sequence[Group]


@dataclass(frozen=True)
class Entry:
    """`keys` say which cases fail and how.

    Attributes:
        ids: Of the failures that it stands for.
        examples: Those that must go on failing, or None if all must.
        witnesses: Those that could be the example, the best first.
    """

    ops: tuple[str, ...]
    reason: str
    severity: Severity
    keys: Mapping[str, Any]
    ids: frozenset[str]
    examples: tuple[str, ...] | None
    witnesses: tuple[Witness, ...] = ()

    @classmethod
    def of(
        cls,
        op: OperatorResults,
        members: Sequence[Member],
        kinds: Collection[str],
        keys: Mapping[str, Any],
        *,
        exact: bool = False,
    ) -> Self:
        """With `exact`, the keys name no case but the members."""
        members = sorted(members, key=lambda member: _telling_order(member, kinds))
        ids = Counter(failure.result.id for failure, _ in members)
        # A race, or a case that fails in one run only, may well pass next time.
        calls = Counter(result.id for result in op.results if result.called)
        steady = [
            Witness(failure.result.id, failure.result.dtype, groups if kinds == VALUE else ())
            for failure, groups in sorted(members, key=_fickleness)
            if ids[failure.result.id] >= calls[failure.result.id]
            and "nondeterministic" not in kinds
            and (failure.recurs(groups) or not set(kinds) <= {"value"})
        ]
        return cls(
            (op.name,),
            _reason(members, kinds),
            _severity(members[0], kinds),
            {"kind": one_or_all(sorted(kinds)), **keys},
            frozenset(ids),
            None if exact and len(steady) == len(members) else tuple(x.id for x in steady[:1]),
            tuple(steady),
        )

    def without_examples(self, may_pass: Callable[[Witness], bool]) -> Self:
        """A case that the profile may admit must not be required to fail."""
        sure = tuple(each for each in self.witnesses if not may_pass(each))
        if len(sure) == len(self.witnesses):
            return self
        keys = dict(self.keys)
        if "cases" in keys and not sure:  # with no case that must fail, it may name only these
            keys["cases"] = one_or_all([literal(name) for name in sorted(self.ids)])
        return replace(self, keys=keys, examples=tuple(x.id for x in sure[:1]), witnesses=sure)

    def toml(self) -> str:
        fields = {"op": one_or_all(self.ops), "reason": self.reason, **self.keys}
        if self.examples is not None:
            fields |= {"sometimes": True, "example": one_or_all(self.examples)}
        return f"[[known]]  # {self.severity}; failing cases: {len(self.ids)}\n{table(fields)}"


def joined(entries: Iterable[Entry]) -> list[Entry]:
    """Operators that fail alike share an entry. The worst come first."""
    alike: dict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        general = entry.examples is not None and "cases" not in entry.keys
        alike[(entry.severity, repr(entry.keys)) if general else id(entry)].append(entry)
    found = [
        replace(
            first,
            ops=tuple(dict.fromkeys(op for each in (first, *others) for op in each.ops)),
            reason=f"in {first.ops[0]}, {first.reason}",
            ids=first.ids.union(*(each.ids for each in others)),
            examples=tuple(x for each in (first, *others) for x in each.examples or ()),
        )
        if others
        else first
        for first, *others in alike.values()
    ]
    return sorted(found, key=lambda entry: (rank(entry.severity), entry.ops, -len(entry.ids)))


def with_room(error: float, factor: int = 2) -> float:
    """From `factor` to twice `factor` times the error, so that other data stays within it."""
    room = 2.0 ** math.ceil(math.log2(factor * error)) if error else 0.0
    return int(room) if room >= 1 else float(f"{room:.2g}")


def class_of(result: Result) -> str | None:
    """That of its cause, or of the failure that it looks like."""
    if remark := undiagnosed(result):
        return remark.detail.get("like_class")
    return cause.defect if (cause := cause_of(result)) else None


def _severity(member: Member, kinds: Collection[str]) -> Severity:
    failure, groups = member
    findings = [f for f in failure.result.findings if f.kind in kinds and f.kind in failure.kinds]
    shown = [Severity(group.severity) for group in groups]
    return min([*shown, worst_of(findings)] if findings or not shown else shown, key=rank)


def _telling_order(member: Member, kinds: Collection[str]) -> tuple[object, ...]:
    """The gravest first, and of those the smallest with a cause."""
    result = member[0].result
    cause = cause_of(result)
    named = bool(cause and cause.defect)
    return rank(_severity(member, kinds)), not named, result.elements or 0, result.id


def _fickleness(member: Member) -> int:
    """Least for the failure that is the least likely to pass under another seed."""
    failure, groups = member
    fixed = failure.survey and failure.survey.fixed
    return -sys.maxsize if fixed else -sum(group.count for group in groups)


def _reason(members: Sequence[Member], kinds: Collection[str]) -> str:
    """That of the entry which the failures met, or else the first one's own words."""
    failure, groups = members[0]
    result = failure.result
    cited = [f for f in result.findings if f.kind == EXPECTED and TOLERATES not in f.detail]
    if result.status is Status.XFAIL and len(cited) == 1:
        return str(cited[0].detail.get("reason") or result.status)
    messages = (f.message for f in result.findings if f.kind in kinds and f.kind in failure.kinds)
    gravest = min(groups, key=lambda group: rank(Severity(group.severity)), default=None)
    words = next(messages, gravest.example if gravest else str(result.status))
    # The cause may be that of other elements, if the case has several defects.
    whole = failure.survey is None or len(groups) == len(failure.survey.groups)
    classes = Counter(filter(None, (class_of(each.result) for each, _ in members)))
    cause = cause_of(result)
    among = classes.total() if whole else len(members)
    own = "value" not in kinds or kinds_of(result) <= set(kinds)
    if cause and cause.defect and own and 2 * classes[cause.defect] > among:
        words = f"{cause.message}: {words}"
    return words.replace("\n", "; ")[:_LONGEST_REASON] or str(result.status)

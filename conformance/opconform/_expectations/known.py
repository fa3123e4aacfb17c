"""The `[[known]]` entries, and how they apply to crashes, timeouts and passes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from opconform._expectations.call_features import Layouts, Size
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.probe_ids import PREFIX, label_in
from opconform._model.profile.failures import EXPECTED, FailureDescription
from opconform._model.profile.patterns import Patterns
from opconform._model.profile.scope import Scope
from opconform._model.result import FAULTS, UNDIAGNOSED, Result, Status, cause_of
from opref import Operator

_REMARKS = frozenset({"warning", "cause", "variant", "row", UNDIAGNOSED, EXPECTED})
_DRAWN = "fuzz/"


@dataclass(frozen=True, eq=False)
class KnownFailure:
    """`description` says how the cases fail, and most other fields say which they are.

    Attributes:
        sometimes: A case may also pass, as with other data or on another CPU.
        examples: The ids of the cases that must fail all the same.
    """

    scope: Scope
    cases: Patterns
    excepted: Patterns
    description: FailureDescription
    sometimes: bool = False
    layouts: Layouts = field(default_factory=Layouts)
    size: Size | None = None
    examples: tuple[str, ...] = ()

    def names(self, item: Case | Result) -> bool:
        """Whether the case is one of those that are said to fail."""
        named = not self.cases.texts or item.id in self.cases
        return named and item.id not in self.excepted and self._covers(item)

    def mentions(self, dtype: str) -> bool:
        ids = (*self.cases.texts, *self.examples)
        return dtype in self.scope.dtypes or any(dtype in text for text in ids)

    def may_excuse(self, item: Case | Result) -> bool:
        """Whether it applies. A fuzzed id fits no pattern, so a specific description is enough."""
        drawn = item.id.startswith(_DRAWN) and self.description.specific
        return self.names(item) or (drawn and self._covers(item))

    def _covers(self, item: Case | Result) -> bool:
        dtype = item.tensors[0].dtype if isinstance(item, Case) else item.dtype
        features = (each.found_in(item) for each in (self.layouts, self.size) if each)
        return self.scope.covers(item.op, dtype) and all(features)


def optional_dtypes(case_id: str, op: Operator | None) -> set[str]:
    """The dtypes in a probe's id that only optional signatures have."""
    if op is None or not case_id.startswith(PREFIX):
        return set()
    required = {t for s in op.signatures if not s.optional for t in (*s.inputs, *s.outputs)}
    return set(label_in(case_id).split("-")) - {"", *required}


def kinds_of(result: Result) -> frozenset[str]:
    return frozenset(finding.kind for finding in result.findings) - _REMARKS


def unexpected_pass(result: Result, entries: Iterable[KnownFailure]) -> Result:
    """A case that passes is `xpass` if one of the entries that name it says that it fails."""
    due = [
        entry.description.cited(f"expects a failure, but it passes: {entry.description.reason}")
        for entry in entries
        if not entry.sometimes or result.id in entry.examples
    ]
    return _with(result, Status.XPASS, due) if due else result


def excused(result: Result, descriptions: Sequence[FailureDescription]) -> Result:
    """For a failure that left no outputs: `xfail` if `descriptions` describe every finding."""
    if result.status not in FAULTS or any(f.kind == EXPECTED for f in result.findings):
        return result
    cause = cause_of(result)
    causes = [cause.defect] if cause and cause.defect else []
    fitting = [
        [
            e
            for e in descriptions
            if e.describes(finding, whole=causes, shown=causes, ulp=result.max_ulp)
        ]
        for finding in result.findings
        if finding.kind not in _REMARKS
    ]
    if fitting and all(fitting):
        used = [e.met() for e in descriptions if any(e in some for some in fitting)]
        return _with(result, Status.XFAIL, used)
    return _with(result, result.status, [description.missed() for description in descriptions])


def _with(result: Result, status: Status, findings: Sequence[Finding]) -> Result:
    return replace(result, status=status, findings=(*result.findings, *findings))

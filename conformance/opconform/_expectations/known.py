"""Known failures, and what they make of a result that no worker has set against them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from opconform._model.finding import Finding
from opconform._model.profile.excuse import EXPECTED, Excuse
from opconform._model.profile.patterns import Patterns
from opconform._model.profile.scope import Scope
from opconform._model.result import FAULTS, Result, Status, cause_of

_REMARKS = frozenset({"warning", "cause", "variant", "row", EXPECTED})
_DRAWN = "fuzz/"


@dataclass(frozen=True, eq=False)
class Known:
    """`scope`, `cases` and `spared` say which cases fail, and `excuse` says how.

    Attributes:
        sometimes: A case may also pass, as with other data or on another CPU.
    """

    scope: Scope
    cases: Patterns
    spared: Patterns
    excuse: Excuse
    sometimes: bool = False

    def names(self, case_id: str, op: str, dtype: str | None) -> bool:
        named = not self.cases.texts or case_id in self.cases
        return self.scope.covers(op, dtype) and named and case_id not in self.spared

    def may_excuse(self, case_id: str, op: str, dtype: str | None) -> bool:
        """No pattern foresees a fuzzed case, so it gets each entry that says just what is wrong."""
        drawn = case_id.startswith(_DRAWN) and self.excuse.specific
        return self.names(case_id, op, dtype) or (drawn and self.scope.covers(op, dtype))


def kinds_of(result: Result) -> frozenset[str]:
    return frozenset(finding.kind for finding in result.findings) - _REMARKS


def overdue(result: Result, entries: Iterable[Known]) -> Result:
    """A case that passes is `xpass` if one of the entries that name it says that it fails."""
    due = [
        entry.excuse.cited(f"expects a failure, but it passes: {entry.excuse.reason}")
        for entry in entries
        if not entry.sometimes
    ]
    return _with(result, Status.XPASS, due) if due else result


def excused(result: Result, excuses: Sequence[Excuse]) -> Result:
    """For a failure that left no outputs: `xfail` if `excuses` describe every finding."""
    if result.status not in FAULTS or any(f.kind == EXPECTED for f in result.findings):
        return result
    cause = cause_of(result)
    causes = [cause.defect] if cause and cause.defect else []
    fitting = [
        [e for e in excuses if e.describes(finding, whole=causes, shown=causes, ulp=result.max_ulp)]
        for finding in result.findings
        if finding.kind not in _REMARKS
    ]
    if fitting and all(fitting):
        used = [e.met() for e in excuses if any(e in some for some in fitting)]
        return _with(result, Status.XFAIL, used)
    return _with(result, result.status, [excuse.missed() for excuse in excuses])


def _with(result: Result, status: Status, findings: Sequence[Finding]) -> Result:
    return replace(result, status=status, findings=(*result.findings, *findings))

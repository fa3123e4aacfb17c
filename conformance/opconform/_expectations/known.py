"""Known failures, and what they make of a result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from opconform._diagnosis import cause_of
from opconform._expectations.patterns import Patterns
from opconform._expectations.scope import Scope
from opconform._result import FAULTS, Finding, Result, Status

# The findings that blame a backend. Nothing else can be expected.
KINDS = (
    *("value", "bias", "distribution", "rejected", "not-refused", "wrong-status", "unwritten"),
    *("dirty-read", "out-of-bounds", "out-of-view", "input-modified", "nondeterministic"),
    *("fp-env", "crash", "timeout"),
)
# The kind of the finding that cites an entry.
EXPECTED = "expected"
_REMARKS = frozenset({"warning", "cause", "variant", "row", EXPECTED})


@dataclass(frozen=True, eq=False)
class Known:
    """`scope`, `cases` and `spared` say which cases fail. The rest says how.

    Attributes:
        sometimes: A case may also pass, as with other data or on another CPU.
        messages: What each finding of one of `kinds` must say.
    """

    file: str
    line: int
    reason: str
    scope: Scope
    cases: Patterns
    spared: Patterns
    kinds: tuple[str, ...]
    causes: tuple[str, ...] = ()
    max_ulp: float = 0.0
    sometimes: bool = False
    messages: Patterns | None = None

    @property
    def specific(self) -> bool:
        """Whether it says more of a failure than its kind."""
        return bool(self.causes or self.max_ulp or self.messages)

    def names(self, case_id: str, op: str, dtype: str | None) -> bool:
        named = not self.cases.texts or case_id in self.cases
        return self.scope.covers(op, dtype) and named and case_id not in self.spared

    def objection(self, result: Result) -> str | None:
        """Why this failure is none that the entry declares, its kinds aside."""
        cause = cause_of(result)
        if self.causes and not (cause and cause.defect in self.causes):
            return f"the cause {' or '.join(self.causes)}"
        if self.messages and any(
            finding.kind in self.kinds and finding.message not in self.messages
            for finding in result.findings
        ):
            return f"the message {' or '.join(self.messages.texts)}"
        # `Result.max_ulp` leaves out NaNs and infinities, whose excess is the largest there is.
        wild = any(finding.detail.get("excess", 0) >= 1e300 for finding in result.findings)
        if self.max_ulp and (wild or result.max_ulp is None or result.max_ulp > self.max_ulp):
            return f"an error of at most {self.max_ulp:g} ULP"
        return None

    def cited(self, text: str) -> Finding:
        detail = {"file": self.file, "line": self.line, "reason": self.reason}
        return Finding(EXPECTED, f"{self.file}:{self.line} {text}", detail)


def kinds_of(result: Result) -> frozenset[str]:
    return frozenset(finding.kind for finding in result.findings) - _REMARKS


def judged(result: Result, entries: Iterable[Known]) -> Result:
    """`xfail` if `entries` between them declare every finding, `xpass` if one failed to happen."""
    if result.status is Status.PASS:
        due = [
            e.cited(f"expects a failure, but it passes: {e.reason}")
            for e in entries
            if not e.sometimes
        ]
        return _with(result, Status.XPASS, due) if due else result
    if result.status not in FAULTS:
        return result
    entries, kinds = list(entries), kinds_of(result)
    fitting = [e for e in entries if not kinds.isdisjoint(e.kinds) and not e.objection(result)]
    if fitting and kinds <= {kind for entry in fitting for kind in entry.kinds}:
        return _with(result, Status.XFAIL, [e.cited(f"expects it: {e.reason}") for e in fitting])
    missed = [e.cited(f"expects only {e.objection(result) or ', '.join(e.kinds)}") for e in entries]
    return _with(result, result.status, missed)


def _with(result: Result, status: Status, findings: Sequence[Finding]) -> Result:
    return replace(result, status=status, findings=(*result.findings, *findings))

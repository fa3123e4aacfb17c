"""What became of a case."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

from opconform._model.call_facts import Blindness, CallFacts, OpenCount, facts_of
from opconform._model.case import Case
from opconform._model.causes import Cause
from opconform._model.finding import Finding
from opconform._model.measures import CurvePoint, Element
from opconform._model.severity import MILD, PRACTICAL, Severity, worst_of
from opconform._model.timing import Timing


class Status(StrEnum):
    PASS = "pass"
    OK = "ok"
    FAIL = "fail"
    CRASH = "crash"
    TIMEOUT = "timeout"
    INVALID = "invalid"
    UNKNOWN_OP = "unknown-op"
    ERROR = "error"
    UNSUPPORTED = "unsupported"
    SKIPPED = "skipped"
    XFAIL = "xfail"
    XPASS = "xpass"
    TOLERATED = "tolerated"
    INCONCLUSIVE = "inconclusive"


# The backend is at fault.
FAULTS = frozenset({Status.FAIL, Status.CRASH, Status.TIMEOUT})
# These are always red; see `Result.red`.
BAD = FAULTS | {Status.INVALID, Status.UNKNOWN_OP, Status.ERROR, Status.XPASS}
# The backend is at fault, and the run lets that pass.
EXCUSED = frozenset({Status.XFAIL, Status.TOLERATED})
# The backend was called, and what it did is evidence.
EXECUTED = FAULTS | EXCUSED | {Status.PASS, Status.XPASS}

# Kinds of findings about a case's place in the run.
ACCOUNTING = "accounting"  # its result is missing, repeated or was not due
GONE = "gone"  # it was red, and `--rerun-failed` cannot find it
UNDECLARED = "undeclared"  # it is unsupported, which `--require-supported` forbids
NO_PROBES = "no-probes"  # it stands for the probes of an operator that has none
NO_WORK = "no-work"  # it stands for nodes of a model that compute nothing

# The kind of the finding that takes the place of a diagnosis, once enough like it have been made.
UNDIAGNOSED = "undiagnosed"


@dataclass(frozen=True)
class Result:
    """One line of a results file.

    Attributes:
        dtype: That of the first input, or of the first output if there is no input.
        elements: The size of the largest tensor.
        max_ulp: The farthest that a finite float output lies from the correctly rounded result,
            in units in the last place. Passing results of cancellation do not count.
        errors: For an elementwise operator, a few pairs of a value of its main input and the
            error in ULPs there.
        call: What coverage is counted from. None if there was no case, as for a bad row.
        timing: That of the kernel alone, if it was asked for.
        bound_used: The largest share of its allowed error that an element uses: over 1 just if one
            is wrong. None if no values were compared with the bound.
        worst: That element, unless the share is 0.
        curve: For an elementwise operator, the largest share for each sign and size of its input.
        nodes: The names of the nodes of a model that it stands for.
    """

    id: str
    op: str
    status: Status
    file: str | None = None
    line: int | None = None
    findings: tuple[Finding, ...] = ()
    dtype: str | None = None
    elements: int | None = None
    seconds: float | None = None
    max_ulp: float | None = None
    errors: tuple[tuple[float, float], ...] = ()
    call: CallFacts | None = None
    timing: Timing | None = None
    bound_used: float | None = None
    worst: Element | None = None
    curve: tuple[CurvePoint, ...] = ()
    nodes: tuple[str, ...] = ()

    @property
    def red(self) -> bool:
        """Whether it fails its run."""
        if self.status is Status.UNSUPPORTED:
            return any(finding.kind == UNDECLARED for finding in self.findings)
        return self.status in BAD

    @property
    def severity(self) -> Severity | None:
        """None unless the backend is at fault."""
        return worst_of(self.findings) if self.status in FAULTS or self.status in EXCUSED else None

    @property
    def called(self) -> bool:
        """Whether the kernel ran, if only on inputs whose results the contract leaves open.

        An inconclusive case does not count, so that it satisfies no filter that asks for it.
        """
        if self.status is Status.SKIPPED:
            return any(finding.kind == "unspecified" for finding in self.findings)
        return self.status in EXECUTED

    def with_blindness(self, blind: tuple[Blindness, ...]) -> Self:
        if not (blind and self.call):
            return self
        return replace(self, call=self.call._replace(blind=(*self.call.blind, *blind)))

    def with_open_counts(self, counts: tuple[OpenCount, ...]) -> Self:
        return replace(self, call=self.call._replace(open=counts)) if counts and self.call else self

    def at_level(self, level: str) -> Self:
        """The result as a run at this level reports it."""
        if level == PRACTICAL and self.status is Status.FAIL and self.severity in MILD:
            return replace(self, status=Status.TOLERATED)
        return self


def result_of(case: Case, status: Status, *findings: Finding, **measured: Any) -> Result:
    tensors = case.tensors
    warnings = (Finding("warning", text) for text in case.origin.warnings)
    return Result(
        case.id,
        case.op,
        status,
        case.file,
        case.line,
        (*findings, *warnings),
        tensors[0].dtype,
        max(tensor.size for tensor in tensors),
        call=facts_of(case),
        nodes=case.origin.nodes,
        **measured,
    )


def cause_of(result: Result) -> Cause | None:
    """The first cause that has a class, or else the first."""
    causes = [Cause(f.detail.get("class"), f.message) for f in result.findings if f.kind == "cause"]
    return min(causes, key=lambda cause: cause.defect is None, default=None)


def undiagnosed(result: Result) -> Finding | None:
    return next((finding for finding in result.findings if finding.kind == UNDIAGNOSED), None)

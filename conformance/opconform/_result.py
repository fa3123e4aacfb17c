"""What became of a case."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from opconform._case import Case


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


# The backend is at fault.
FAULTS = frozenset({Status.FAIL, Status.CRASH, Status.TIMEOUT})
# These are always red; see `Result.red`.
BAD = FAULTS | {Status.INVALID, Status.UNKNOWN_OP, Status.ERROR, Status.XPASS}
# The backend was called.
EXECUTED = FAULTS | {Status.PASS, Status.XFAIL, Status.XPASS}

# Kinds of findings about a case's place in the run.
ACCOUNTING = "accounting"  # its result is missing, repeated or was not due
GONE = "gone"  # it was red, and `--rerun-failed` cannot find it
UNDECLARED = "undeclared"  # it is unsupported, which `--require-supported` forbids


@dataclass(frozen=True)
class Finding:
    """`kind` is a short fixed word for scripts; `detail` holds plain JSON values."""

    kind: str
    message: str
    detail: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    """One line of a results file.

    Attributes:
        dtype: That of the first input, or of the first output if there is no input.
        elements: The size of the largest tensor.
        max_ulp: The farthest that a finite float output lies from the correctly rounded result,
            in units in the last place.
        errors: For an elementwise operator, a few pairs of a value of its main input and the
            largest error in ULPs near that value.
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

    @property
    def red(self) -> bool:
        """Whether it fails its run."""
        if self.status is Status.UNSUPPORTED:
            return any(finding.kind == UNDECLARED for finding in self.findings)
        return self.status in BAD

    @property
    def called(self) -> bool:
        """Whether the kernel ran, if only on inputs whose results the contract leaves open."""
        if self.status is Status.SKIPPED:
            return any(finding.kind == "unspecified" for finding in self.findings)
        return self.status in EXECUTED


def result_of(case: Case, status: Status, *findings: Finding, **measured: Any) -> Result:
    tensors = case.tensors
    warnings = (Finding("warning", text) for text in case.warnings)
    return Result(
        case.id,
        case.op,
        status,
        case.file,
        case.line,
        (*findings, *warnings),
        tensors[0].dtype,
        max(tensor.size for tensor in tensors),
        **measured,
    )

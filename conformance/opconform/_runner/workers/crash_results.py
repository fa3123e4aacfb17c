"""The result of a case whose worker died."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace

from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.result import Result, Status, result_of
from opconform._runner.workers.progress import Phase

_IN_CALL = (Phase.IN_BACKEND, Phase.LATE, Phase.CUT_OFF, Phase.DEVICE_LOST)
_CRASHES = (Status.CRASH, Status.TIMEOUT)
_LEFT_BEHIND = "a thread, a lock or damaged memory that an earlier call left behind"


@dataclass(frozen=True)
class WorkerExit:
    """How a worker process ended, and what it was doing then.

    Attributes:
        position: That of its current case within the batch.
        overdue: It was ended for missing a deadline.
        garbled: It was ended for sending bytes that are no valid message.
        control: The place of the control that its diagnosis had come to, or 0.
    """

    exit_code: int
    position: int
    phase: Phase
    overdue: bool = False
    garbled: bool = False
    last_words: str = ""
    control: int = 0

    @property
    def cause(self) -> str:
        """Continues a sentence that starts with "the call" or "the worker"."""
        if self.garbled:
            return "wrote to a file descriptor of the harness"
        if self.phase is Phase.CUT_OFF:
            return "closed a file descriptor of the harness"
        if self.phase is Phase.DEVICE_LOST:
            return f"left the device unusable ({self.last_words})"
        if self.exit_code >= 0:
            return f"ended the process with exit code {self.exit_code}"
        number = -self.exit_code
        names = {int(known): known.name for known in signal.Signals}
        return f"died of signal {names.get(number, number)} ({signal.strsignal(number)})"

    @property
    def from_outside(self) -> bool:
        """Killed between calls: for missing the harness's own deadline, or for want of memory."""
        return self.exit_code == -signal.SIGKILL and self.phase not in _IN_CALL and not self.garbled

    @property
    def is_fault(self) -> bool:
        """Whether a worker that was told to end failed to do so cleanly, by its own fault."""
        return self.exit_code != 0 and not self.from_outside


def verdict(case: Case, ending: WorkerExit, timeout: float) -> Result:
    """A crash or a timeout if the backend is to blame, and otherwise an error of the harness."""
    if ending.overdue:
        if ending.phase in _IN_CALL:
            finding = Finding("timeout", f"no answer within {timeout:g} s")
            return result_of(case, Status.TIMEOUT, finding)
        return harness_error(case, "the reference or a plug-in took too long; raise --timeout")
    # A kernel that wrecks the heap may bring the process down only after it returns.
    before_call = ending.phase in (Phase.IDLE, Phase.PREPARING) and not ending.garbled
    if before_call or ending.from_outside:
        return harness_error(case, f"the worker {ending.cause} outside the backend")
    return result_of(case, Status.CRASH, Finding("crash", f"the call {ending.cause}"))


def confirmed(result: Result) -> Result:
    """Add to a crash or a timeout that it happened in a worker that had run no other case."""
    if result.status not in _CRASHES:
        return result
    first, *others = result.findings
    message = f"{first.message}\nit does so alone in a fresh worker"
    return replace(result, findings=(replace(first, message=message), *others))


def unconfirmed(alone: Result, ending: WorkerExit, timeout: float, before: Sequence[str]) -> Result:
    """The result of a case that ended its worker, but not a fresh one when it ran again `alone`.

    The backend is still at fault. `before` has the ids of the cases that the first worker had run.
    """
    status = Status.TIMEOUT if ending.overdue else Status.CRASH
    cause = f"gave no answer within {timeout:g} s" if ending.overdue else ending.cause
    outcome = "passes" if alone.status is Status.PASS else f"has the status {alone.status}"
    message = (
        f"the worker {cause}, but alone in a fresh worker this case {outcome}\n"
        f"suspect a race, or {_LEFT_BEHIND}; just before it ran {', '.join(before)}"
    )
    finding = Finding(status.value, message, {"alone": alone.status.value, "before": list(before)})
    return _overruled(alone, status, finding)


def without_control(result: Result, ending: WorkerExit) -> Result:
    """Add that a control ended the worker. That is no verdict on the case, but worth knowing."""
    how = "gave no answer" if ending.overdue else ending.cause
    message = f"while {result.op} was diagnosed, a call with other sizes or values {how}"
    return replace(result, findings=(*result.findings, Finding("warning", message)))


def after_last(result: Result, ending: WorkerExit) -> Result:
    """The last result of a worker, given how that worker ended when it was told to."""
    if not ending.is_fault:
        return result
    message = (
        f"the worker {ending.cause} after this case, which was its last\n"
        f"suspect the backend's closing, or {_LEFT_BEHIND}"
    )
    return _overruled(result, Status.CRASH, Finding("crash", message))


def harness_error(case: Case, message: str) -> Result:
    return result_of(case, Status.ERROR, Finding("harness", message))


def device_error(case: Case, message: str) -> Result:
    return result_of(case, Status.ERROR, Finding("device", message))


def _overruled(result: Result, status: Status, finding: Finding) -> Result:
    """What else was wrong stays on record, so that expecting the crash does not hide it."""
    kept = [f for f in result.findings if result.status is Status.FAIL or f.kind == "warning"]
    return replace(result, status=status, findings=(finding, *kept))

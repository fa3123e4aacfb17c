"""The result of a case whose worker died."""

import signal

from opconform._case import Case
from opconform._result import Finding, Result, Status, result_of
from opconform._runner.worker import Phase


def death(case: Case, exit_code: int, phase: Phase, timeout: float) -> Result:
    if exit_code == -signal.SIGALRM:
        if phase is Phase.IN_BACKEND:
            finding = Finding("timeout", f"no answer within {timeout:g} s")
            return result_of(case, Status.TIMEOUT, finding)
        return harness_error(case, "the reference or a plug-in took too long; raise --timeout")
    # A kernel that wrecks the heap may bring the process down only after it returns.
    if phase is Phase.PREPARING or (phase is Phase.CHECKING and exit_code == -signal.SIGKILL):
        return harness_error(case, f"the worker {ending(exit_code)} outside the backend")
    return result_of(case, Status.CRASH, Finding("crash", f"the call {ending(exit_code)}"))


def harness_error(case: Case, message: str) -> Result:
    return result_of(case, Status.ERROR, Finding("harness", message))


def ending(exit_code: int) -> str:
    if exit_code >= 0:
        return f"ended the process with exit code {exit_code}"
    names = {int(number): number.name for number in signal.Signals}
    return f"died of signal {names.get(-exit_code, -exit_code)} ({signal.strsignal(-exit_code)})"

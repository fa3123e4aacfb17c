"""Runs cases in the thread of the caller, where a debugger works and a crash is fatal."""

import bdb
import contextlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from opconform._backends.base import Invocation
from opconform._judge.examples import Examples
from opconform._judge.timed_call import Loop, RoundTimer
from opconform._judge.verdict import judge_case
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.result import Result
from opconform._model.settings import Settings
from opconform._runner.batch import Batch
from opconform._verify.subject import Subject


class _Stopped(BaseException):
    """Carries Ctrl-C, or the debugger's quit, past the handlers that blame a kernel."""

    def __init__(self, reason: BaseException) -> None:
        self.reason = reason


class InProcess:
    """Takes the place of a pool of workers."""

    def __init__(self, subject: Subject, settings: Settings) -> None:
        self._settings, self._examples = settings, Examples()
        self._operators = {op.name: op for op in subject.operators}
        try:
            self._backend = subject.backend()
        except Exception as error:
            raise UsageError(f"cannot load backend {settings.backend}: {error}") from error
        self._timer = RoundTimer(self._backend, settings.seed)
        self._run = self._backend.run
        vars(self._backend)["run"] = self._stoppable

    @property
    def description(self) -> str:
        return self._backend.describe()

    @property
    def lacking(self) -> Mapping[str, str]:
        reasons = {name: self._backend.lacks(op) for name, op in self._operators.items()}
        return {name: reason for name, reason in reasons.items() if reason}

    def run(self, batches: Iterable[Batch], *, last: bool = False) -> Iterator[Result]:
        return (self._judged(case) for batch in batches for case in batch.cases())

    def close(self) -> None:
        self._backend.close()

    def _judged(self, case: Case) -> Result:
        op = self._operators[case.op]
        try:
            # The caller may have told numpy to raise, and the harness counts on it not to.
            with np.errstate(all="ignore"):
                if case.options.timed_with is not None:
                    return self._timer.time(case, op, _unwatched)
                result = judge_case(case, op, self._backend, self._settings, self._examples)
        except _Stopped as stopped:
            raise stopped.reason from None
        self._examples.learn(case, result)
        return result

    def _stoppable(self, call: Invocation) -> None:
        with _stopping():
            self._run(call)


def _unwatched(loop: Loop, call: Invocation) -> None:
    with _stopping():
        loop(call, lambda: None)


@contextlib.contextmanager
def _stopping() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error.__context__, KeyboardInterrupt | bdb.BdbQuit):
            raise _Stopped(error.__context__) from None
        raise

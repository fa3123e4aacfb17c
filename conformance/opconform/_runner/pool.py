"""The pool of workers, seen from the parent."""

from concurrent.futures import Future, wait
import multiprocessing
import signal
from collections.abc import Iterable, Iterator
from types import TracebackType
from typing import Self

from pebble import ProcessExpired, ProcessPool

from opconform._case import Case
from opconform._errors import UsageError
from opconform._result import Finding, Result, Status, result_of
from opconform._runner import worker
from opconform._runner.worker import Phase
from opconform._settings import Settings

# Cases handed out per worker: enough that none waits for the parent.
_DEPTH = 4
# Loading a framework can take far longer than a case.
_LOAD_TIMEOUT = 300.0


class Pool:
    """Raises `UsageError` on entry if the backend cannot be loaded. The parent never loads it."""

    def __init__(self, settings: Settings, jobs: int) -> None:
        self._settings = settings
        # A fork of this threaded process could inherit a held lock; a fork server has none.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([worker.__name__])
        self._phases = context.RawArray("b", jobs * _DEPTH)
        self._pool = ProcessPool(
            jobs, initializer=worker.start, initargs=[self._phases], context=context
        )
        self.description = ""

    def __enter__(self) -> Self:
        try:
            self.description = self._describe()
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        self._stop()

    def run(self, items: Iterable[Case | Result]) -> Iterator[Result]:
        """Results as they finish. Items that are results already pass through."""
        running: dict[Future[Result], tuple[Case, int]] = {}
        free = list(range(len(self._phases)))

        def finished() -> Iterator[Result]:
            for future in wait(running, return_when="FIRST_COMPLETED").done:
                case, slot = running.pop(future)
                free.append(slot)
                yield self._result(future, case, Phase(self._phases[slot]))

        for item in items:
            if isinstance(item, Result):
                yield item
                continue
            if not free:
                yield from finished()
            slot = free.pop()
            self._phases[slot] = Phase.PREPARING
            arguments = [item, self._settings, slot]
            future = self._pool.schedule(worker.run_case, arguments, timeout=self._settings.timeout)
            running[future] = item, slot
        while running:
            yield from finished()

    def _describe(self) -> str:
        future = self._pool.schedule(worker.describe, [self._settings], timeout=_LOAD_TIMEOUT)
        try:
            return str(future.result())
        except ProcessExpired as death:
            cause = f"loading it {_ending(death)}"
        except TimeoutError:
            cause = f"it was still loading after {_LOAD_TIMEOUT:g} s"
        raise UsageError(f"cannot load backend {self._settings.backend}: {cause}")

    def _result(self, future: Future[Result], case: Case, phase: Phase) -> Result:
        try:
            return future.result()
        except ProcessExpired as death:
            # A kernel that wrecks the heap may bring the process down only after it returns.
            if phase is Phase.PREPARING or (phase is Phase.CHECKING and _was_killed(death)):
                return _harness_error(case, f"the worker {_ending(death)} outside the backend")
            return result_of(case, Status.CRASH, Finding("crash", f"the call {_ending(death)}"))
        except TimeoutError:
            limit = f"{self._settings.timeout:g} s"
            if phase is not Phase.IN_BACKEND:
                return _harness_error(case, f"the harness needed over {limit}; raise --timeout")
            return result_of(case, Status.TIMEOUT, Finding("timeout", f"no answer within {limit}"))
        except Exception as error:
            return _harness_error(case, f"{type(error).__name__}: {error}")

    def _stop(self) -> None:
        self._pool.stop()  # type: ignore[no-untyped-call]
        self._pool.join()


def _harness_error(case: Case, message: str) -> Result:
    return result_of(case, Status.ERROR, Finding("harness", message))


def _was_killed(death: ProcessExpired) -> bool:
    return bool(death.exitcode == -signal.SIGKILL)


def _ending(death: ProcessExpired) -> str:
    if death.exitcode >= 0:
        return f"ended the process with exit code {death.exitcode}"
    number = -death.exitcode
    name = signal.Signals(number).name if number in signal.Signals.__members__.values() else number
    return f"died of signal {name} ({signal.strsignal(number)})"

"""The pool of workers on this machine, seen from the parent."""

import multiprocessing
import signal
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from functools import cached_property, partial

from pebble import CONSTS, ProcessExpired, ProcessPool

from opconform._case import Case
from opconform._diagnosis import diagnose_death
from opconform._errors import UsageError
from opconform._plugins.catalogue import catalogue
from opconform._result import Result
from opconform._runner import worker
from opconform._runner.batch import Batch
from opconform._runner.deaths import death, ending, harness_error
from opconform._runner.devices import Seats
from opconform._settings import Settings

# Batches handed out per worker: enough that none waits for the parent.
_DEPTH = 2
# Loading a framework can take far longer than a case.
_LOAD_TIMEOUT = 300.0
# The most calls that one case makes of a slow backend.
_CALLS = 12

# How often Pebble looks for dead workers. Its default would cost a tenth of a second per crash.
CONSTS.sleep_unit = 0.02


class Pool:
    """The workers start at once and load the backend, which the parent never does.

    Together, the cases that run at one time need at most `memory` bytes.
    """

    def __init__(
        self, settings: Settings, jobs: int, memory: int, devices: tuple[int, ...] = ()
    ) -> None:
        self._settings, self._jobs, self._memory = settings, jobs, memory
        # A fork of this threaded process could inherit a held lock; a fork server has none.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["opconform._runner.preload"])
        self._progress = worker.Progress(context.RawArray("i", jobs * _DEPTH))
        self._locks = tempfile.NamedTemporaryFile() if devices else None  # noqa: SIM115
        seats = Seats(devices, jobs, self._locks.name) if self._locks else None
        self._pool = ProcessPool(
            jobs, initializer=worker.start, initargs=[self._progress, seats], context=context
        )
        self._loaded = self._pool.schedule(worker.describe, [settings], timeout=_LOAD_TIMEOUT)

    @cached_property
    def description(self) -> str:
        """Raises `UsageError` if the backend cannot be loaded."""
        try:
            return str(self._loaded.result())
        except ProcessExpired as error:
            cause = f"loading it {ending(error.exitcode)}"
        except TimeoutError:
            cause = f"it was still loading after {_LOAD_TIMEOUT:g} s"
        raise UsageError(f"cannot load backend {self._settings.backend}: {cause}")

    def run(self, batches: Iterable[Batch], enough: Callable[[], bool] = bool) -> Iterator[Result]:
        """Results as they finish. Once `enough` is true, no further batch is started."""
        waiting = deque(batches)
        running: dict[Future[list[Result]], tuple[Batch, int]] = {}
        free = list(range(self._jobs * _DEPTH))
        while waiting or running:
            if enough():
                waiting.clear()
            while waiting and free and self._fits(waiting[0], [b for b, _ in running.values()]):
                batch, slot = waiting.popleft(), free.pop()
                running[self._start(batch, slot)] = batch, slot
            for future in wait(running, return_when="FIRST_COMPLETED").done:
                batch, slot = running.pop(future)
                free.append(slot)
                if (error := future.exception()) is None:
                    yield from future.result()
                    continue
                cases = batch.cases()
                culprit = cases.pop(self._progress.read(slot)[0])
                if cases:
                    waiting.appendleft(Batch.of(cases, batch.footprint))
                result = self._lost(culprit, slot, error)
                if op := catalogue(self._settings.plugin).operators.get(culprit.op):
                    result = diagnose_death(culprit, op, result, partial(self._alone, slot=slot))
                yield result

    def close(self) -> None:
        self._pool.stop()  # type: ignore[no-untyped-call]
        self._pool.join()
        if self._locks:
            self._locks.close()

    def _lost(self, case: Case, slot: int, error: BaseException) -> Result:
        if not isinstance(error, ProcessExpired | TimeoutError):
            return harness_error(case, f"{type(error).__name__}: {error}")
        code = getattr(error, "exitcode", -signal.SIGALRM)
        return death(case, code, self._progress.read(slot)[1], self._settings.timeout)

    def _alone(self, case: Case, slot: int) -> Result:
        future = self._start(Batch.of([case], 0), slot)
        error = future.exception()
        return self._lost(case, slot, error) if error else future.result()[0]

    def _fits(self, batch: Batch, running: list[Batch]) -> bool:
        largest = sorted((other.footprint for other in (*running, batch)), reverse=True)
        return not running or sum(largest[: self._jobs]) <= self._memory

    def _start(self, batch: Batch, slot: int) -> Future[list[Result]]:
        self._progress.write(slot, 0, worker.Phase.PREPARING)
        # The worker's own alarm comes first, unless the backend has disabled it.
        per_case = worker.harness_limit(batch, self._settings) + _CALLS * self._settings.timeout
        backstop = per_case * batch.size + _LOAD_TIMEOUT
        return self._pool.schedule(
            worker.run_batch, [batch, self._settings, slot], timeout=backstop
        )

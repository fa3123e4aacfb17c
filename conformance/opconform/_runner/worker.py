"""What runs inside a worker process."""

import contextlib
import functools
import multiprocessing.util
import os
import signal
import threading
from collections.abc import Iterator, MutableSequence
from enum import IntEnum

from opconform._backends import load_backend
from opconform._backends.base import Backend, Invocation
from opconform._case import Case
from opconform._errors import UsageError
from opconform._execute import execute
from opconform._plugins.catalogue import catalogue
from opconform._result import Finding, Result, Status, result_of
from opconform._runner.batch import Batch
from opconform._runner.devices import Seats
from opconform._settings import Settings

_HARNESS_SECONDS = 30
_SLOWEST_BYTES_PER_SECOND = 5e6


class Phase(IntEnum):
    """How far a case has come, so that a death is blamed on the right side."""

    PREPARING = 0
    IN_BACKEND = 1
    CHECKING = 2


class Progress:
    """Shared memory with a slot for each batch in flight, which outlives a dead worker."""

    def __init__(self, slots: MutableSequence[int]) -> None:
        self._slots = slots

    def write(self, slot: int, index: int, phase: Phase) -> None:
        self._slots[slot] = index * len(Phase) + phase

    def advance(self, slot: int, phase: Phase) -> None:
        self.write(slot, self._slots[slot] // len(Phase), phase)

    def read(self, slot: int) -> tuple[int, Phase]:
        index, phase = divmod(self._slots[slot], len(Phase))
        return index, Phase(phase)


_progress = Progress([])
_seats: Seats | None = None


def start(progress: Progress, seats: Seats | None) -> None:
    global _progress, _seats
    _progress, _seats = progress, seats
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    threading.Thread(target=_end_with_parent, daemon=True).start()


def describe(settings: Settings) -> str:
    return _backend(settings.backend).describe()


def harness_limit(batch: Batch, settings: Settings) -> float:
    """Seconds for drawing or judging one case, which grow with its size and not with the kernel."""
    return settings.timeout + _HARNESS_SECONDS + batch.footprint / _SLOWEST_BYTES_PER_SECOND


def run_batch(batch: Batch, settings: Settings, slot: int) -> list[Result]:
    backend = _backend(settings.backend)
    results = []
    # The alarm's default action ends the process even inside a call that holds the GIL.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    own_limit = harness_limit(batch, settings)
    try:
        with _watching(backend, slot, settings.timeout, own_limit):
            for index, case in enumerate(batch.cases()):
                _progress.write(slot, index, Phase.PREPARING)
                signal.setitimer(signal.ITIMER_REAL, own_limit)
                results.append(_run_case(case, backend, settings))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return results


@functools.cache
def _backend(spec: str) -> Backend:
    backend = load_backend(spec)
    # Workers skip atexit, but run these when the pool stops them.
    multiprocessing.util.Finalize(None, _close, [backend], exitpriority=0)
    if _seats:
        if (last := max(_seats.devices)) >= (count := backend.device_count):
            known = f"devices 0 to {count - 1}" if count else "no devices to choose from"
            raise UsageError(f"--devices names device {last}, but backend {spec} has {known}")
        backend.use_device(_seats.claim())
    return backend


def _close(backend: Backend) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the pool kills a worker that takes too long
    backend.close()


def _run_case(case: Case, backend: Backend, settings: Settings) -> Result:
    try:
        case, op = catalogue(settings.plugin).resolve(case, settings.seed)
    except Exception as error:
        return result_of(case, Status.ERROR, Finding("plugin", f"the plug-in failed: {error}"))
    return execute(case, op, backend, settings)


@contextlib.contextmanager
def _watching(backend: Backend, slot: int, timeout: float, own_limit: float) -> Iterator[None]:
    run = backend.run

    def watched(call: Invocation) -> None:
        _progress.advance(slot, Phase.IN_BACKEND)
        signal.setitimer(signal.ITIMER_REAL, timeout)
        try:
            run(call)
        finally:
            signal.setitimer(signal.ITIMER_REAL, own_limit)
            _progress.advance(slot, Phase.CHECKING)

    vars(backend)["run"] = watched
    try:
        yield
    finally:
        del vars(backend)["run"]


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

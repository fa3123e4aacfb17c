"""What runs inside a worker process."""

import functools
import multiprocessing
import os
import signal
import threading
from collections.abc import MutableSequence
from enum import IntEnum

import opref
from opconform._backends import load_backend
from opconform._backends.base import Backend, Invocation
from opconform._case import Case
from opconform._execute import execute
from opconform._result import Result
from opconform._settings import Settings


class Phase(IntEnum):
    """How far a case has come. It is shared, so that a death is blamed on the right side."""

    PREPARING = 0
    IN_BACKEND = 1
    CHECKING = 2


_phases: MutableSequence[int] = []


def start(phases: MutableSequence[int]) -> None:
    global _phases
    _phases = phases
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    threading.Thread(target=_end_with_parent, daemon=True).start()


def describe(settings: Settings) -> str:
    return _backend(settings.backend).describe()


def run_case(case: Case, settings: Settings, slot: int) -> Result:
    return execute(case, opref.get(case.op), _Watched(_backend(settings.backend), slot), settings)


_backend = functools.cache(load_backend)


class _Watched(Backend):
    def __init__(self, backend: Backend, slot: int) -> None:
        self._backend, self._slot = backend, slot

    def run(self, call: Invocation) -> None:
        _phases[self._slot] = Phase.IN_BACKEND
        try:
            self._backend.run(call)
        finally:
            _phases[self._slot] = Phase.CHECKING


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

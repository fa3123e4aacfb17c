"""What runs inside a worker process."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from multiprocessing.connection import Connection

from opconform._backends import load_backend
from opconform._backends.base import Backend, Invocation
from opconform._case import Case
from opconform._errors import UsageError
from opconform._execute import execute
from opconform._plugins.catalogue import catalogue
from opconform._result import Finding, Result, Status, result_of
from opconform._runner.batch import Batch
from opconform._settings import Settings

_HARNESS_SECONDS = 30
_SLOWEST_BYTES_PER_SECOND = 5e6


class Phase(IntEnum):
    """How far a case has come, so that a death is blamed on the right side."""

    PREPARING = 0
    IN_BACKEND = 1
    CHECKING = 2


class Progress(ctypes.Structure):
    """Where a worker is in its batch. It lies in shared memory, and outlives the worker."""

    _fields_ = (("index", ctypes.c_int), ("phase", ctypes.c_int))


@dataclass(frozen=True)
class Post:
    """What a worker is to load. It uses `device`, which is one of `devices`, if there are any."""

    settings: Settings
    devices: tuple[int, ...] = ()
    device: int | None = None


@dataclass(frozen=True)
class Greeting:
    """A worker's first message. `lacking` says why the backend has none of certain operators."""

    description: str
    lacking: Mapping[str, str]


def harness_limit(batch: Batch, settings: Settings) -> float:
    """Seconds for drawing or judging one case, which grow with its size and not with the kernel."""
    return settings.timeout + _HARNESS_SECONDS + batch.footprint / _SLOWEST_BYTES_PER_SECOND


def serve(link: Connection, post: Post, progress: Progress) -> None:
    """Send a `Greeting` or why the backend cannot load, and then each batch's results."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError), contextlib.ExitStack() as stack:
        try:
            backend = stack.enter_context(contextlib.closing(load_backend(post.settings.backend)))
            greeting = _prepare(backend, post)
        except UsageError as error:
            link.send(error)
            return
        link.send(greeting)
        while True:  # until the parent hangs up
            link.send(_run_batch(link.recv(), backend, post.settings, progress))


def _prepare(backend: Backend, post: Post) -> Greeting:
    spec = post.settings.backend
    try:
        if post.device is not None:
            if (last := max(post.devices)) >= (count := backend.device_count):
                known = f"devices 0 to {count - 1}" if count else "no devices to choose from"
                raise UsageError(f"--devices names device {last}, but backend {spec} has {known}")
            backend.use_device(post.device)
        return Greeting(str(backend.describe()), _lacking(backend, post.settings))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"cannot load backend {spec}: {error}") from None


def _lacking(backend: Backend, settings: Settings) -> dict[str, str]:
    """Without a clear answer the operator's cases are sent, which loses nothing but time."""
    lacking = {}
    for name, op in catalogue(settings.plugin).operators.items():
        with contextlib.suppress(Exception):
            if isinstance(reason := backend.lacks(op), str) and reason:
                lacking[name] = str(reason)
    return lacking


def _run_batch(
    batch: Batch, backend: Backend, settings: Settings, progress: Progress
) -> list[Result]:
    results = []
    # The alarm's default action ends the process even inside a call that holds the GIL.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    own_limit = harness_limit(batch, settings)
    with _watching(backend, progress, settings.timeout, own_limit):
        for index, case in enumerate(batch.cases()):
            progress.index, progress.phase = index, Phase.PREPARING
            signal.setitimer(signal.ITIMER_REAL, own_limit)
            results.append(_run_case(case, backend, settings))
    signal.setitimer(signal.ITIMER_REAL, 0)
    return results


def _run_case(case: Case, backend: Backend, settings: Settings) -> Result:
    try:
        case, op = catalogue(settings.plugin).resolve(case, settings.seed)
    except Exception as error:
        return result_of(case, Status.ERROR, Finding("plugin", f"the plug-in failed: {error}"))
    return execute(case, op, backend, settings)


@contextlib.contextmanager
def _watching(
    backend: Backend, progress: Progress, timeout: float, own_limit: float
) -> Iterator[None]:
    run = backend.run

    def watched(call: Invocation) -> None:
        progress.phase = Phase.IN_BACKEND
        signal.setitimer(signal.ITIMER_REAL, timeout)
        try:
            run(call)
        finally:
            signal.setitimer(signal.ITIMER_REAL, own_limit)
            progress.phase = Phase.CHECKING

    vars(backend)["run"] = watched
    try:
        yield
    finally:
        del vars(backend)["run"]


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

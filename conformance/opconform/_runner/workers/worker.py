"""What runs inside a worker process."""

import contextlib
import ctypes
import io
import os
import socket
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from opconform._backends import load_backend
from opconform._backends.base import (
    ASSIGNED_DEVICE,
    Backend,
    BindsOperators,
    OpensDevice,
    is_on_device,
)
from opconform._judge.examples import Examples
from opconform._judge.long_sums import judged_tellingly
from opconform._judge.machine_load import settle
from opconform._judge.timed_call import RoundTimer
from opconform._judge.verdict import judge_case
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.excerpts import MOST_CHARACTERS, excerpt
from opconform._model.finding import Finding
from opconform._model.result import Result, Status, result_of
from opconform._model.settings import Settings
from opconform._runner.batch import Batch
from opconform._runner.workers import link
from opconform._runner.workers.backend_guard import BackendGuard
from opconform._runner.workers.progress import Phase, Progress
from opconform._suite.catalogue import catalogue
from opref import Operator

_HARNESS_SECONDS = 30
_LARGEST_KEPT_BLOCK = 30 << 20
_SLOWEST_BYTES_PER_SECOND = 5e6
# Room for an excerpt of a library's message, and for the harness's words around it.
_LONGEST_MESSAGE = 2 * MOST_CHARACTERS


@dataclass(frozen=True)
class WorkerConfig:
    """The parent's first message to a worker.

    Attributes:
        devices: All those that the run uses, if it names any.
        device: The one of them that this worker uses.
        load: Makes the backend, if the settings only give it a name.
        asked: The operators that `BackendInfo.lacking` is wanted for. None means all.
    """

    settings: Settings
    devices: tuple[int, ...] = ()
    device: int | None = None
    load: Callable[[], Backend] | None = None
    asked: tuple[str, ...] | None = None
    folder: str = field(default_factory=os.getcwd)
    import_path: tuple[str, ...] = field(default_factory=lambda: tuple(sys.path))


@dataclass(frozen=True)
class BackendInfo:
    """A worker's first message, once it has loaded the backend.

    Attributes:
        lacking: For each operator that the backend has no function for, the reason.
        on_device: Its workers share a device, which takes only so many.
    """

    description: str
    lacking: Mapping[str, str]
    on_device: bool = False


@dataclass(frozen=True)
class NoDevice:
    """The answer to every batch, from a worker that could not open its device."""

    cause: str


def harness_limit(batch: Batch, settings: Settings) -> float:
    """Seconds for drawing or judging one case, which grow with its size and not with the kernel."""
    return settings.timeout + _HARNESS_SECONDS + batch.footprint / _SLOWEST_BYTES_PER_SECOND


def serve(parent: socket.socket, progress: Progress) -> None:
    """Receive a `WorkerConfig` and load the backend, then answer each batch with its results.

    The first answer is a `BackendInfo`, or a `UsageError` if the backend cannot be loaded.
    """
    sys.stdout, sys.stderr = _UnfailingOutput.text(1), _UnfailingOutput.text(2)
    with contextlib.suppress(EOFError, OSError, link.Garbled), contextlib.ExitStack() as stack:
        config: WorkerConfig = link.receive(parent)
        os.chdir(config.folder)
        sys.path[:] = config.import_path
        ASSIGNED_DEVICE.set(config.device)
        _keep_freed_memory()
        guard = BackendGuard(parent, progress)
        stack.callback(_wind_down)
        try:
            with guard.backend_code(), np.errstate():  # which undoes the backend's np.seterr
                backend = config.load() if config.load else load_backend(config.settings.backend)
                stack.callback(_close, backend, guard)
                _bind(backend, config.settings)
                no_device = _open_device(backend, config)
                description = "" if no_device else excerpt(backend.describe())
            lacking = _lacking(backend, config.settings, config.asked)
            backend_info = BackendInfo(description, lacking, is_on_device(backend))
        except BaseException as error:
            guard.send(_load_failure(error, config.settings))
            return
        guard.enter(Phase.IDLE, _HARNESS_SECONDS)
        guard.send(backend_info)
        runner = _BatchRunner(backend, config.settings, guard)
        while True:  # until the parent hangs up
            batch = guard.receive()
            guard.send(no_device or runner.results(batch))


class _UnfailingOutput(io.FileIO):
    """Drops what it cannot write, so that a kernel that prints does not fail on a closed pipe."""

    @classmethod
    def text(cls, descriptor: int) -> io.TextIOWrapper:
        raw = cls(descriptor, "w", closefd=False)
        return io.TextIOWrapper(
            io.BufferedWriter(raw), errors="backslashreplace", line_buffering=True
        )

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _bind(backend: Backend, settings: Settings) -> None:
    if isinstance(backend, BindsOperators):
        known = catalogue(settings.plugin, settings.golden_role)
        backend.bind(known.operators, known.goldens)


def _open_device(backend: Backend, config: WorkerConfig) -> NoDevice | None:
    if config.devices and (last := max(config.devices)) >= (count := backend.device_count):
        known = f"devices 0 to {count - 1}" if count else "no devices to choose from"
        spec = config.settings.backend
        raise UsageError(f"--devices names device {last}, but backend {spec} has {known}")
    try:
        if config.device is not None:
            backend.use_device(config.device)
        if isinstance(backend, OpensDevice):
            backend.open_device()
    except Exception as error:
        which = "the device" if config.device is None else f"device {config.device}"
        return NoDevice(f"{which} cannot be opened: {excerpt(error)}")
    return None


def _lacking(backend: Backend, settings: Settings, asked: Sequence[str] | None) -> dict[str, str]:
    """The operators that the backend lacks, with reasons.

    If it gives no clear answer for one, that one's cases are run, which loses nothing but time.
    """
    lacking, operators = {}, catalogue(settings.plugin, settings.golden_role).operators
    for name in operators if asked is None else asked:
        with contextlib.suppress(Exception):
            if isinstance(reason := backend.lacks(operators[name]), str) and reason:
                lacking[name] = excerpt(reason)
    return lacking


def _load_failure(error: BaseException, settings: Settings) -> UsageError:
    if isinstance(error, UsageError):
        return UsageError(excerpt(error, _LONGEST_MESSAGE))
    cause = excerpt(error) if isinstance(error, Exception) else _named(error)
    return UsageError(f"cannot load backend {settings.backend}: {cause}")


class _BatchRunner:
    """Judges or times a batch's cases, each call under its time limit."""

    def __init__(self, backend: Backend, settings: Settings, guard: BackendGuard) -> None:
        self._backend, self._settings, self._guard = backend, settings, guard
        self._examples, self._timer = Examples(), RoundTimer(backend, settings.seed)

    def results(self, batch: Batch) -> list[Result]:
        results = []
        self._examples.extend(batch.examples)
        limit = harness_limit(batch, self._settings)
        for index, case in enumerate(batch.cases()):
            self._guard.enter(Phase.PREPARING, limit, index)
            results.append(_shortened(self._result(case, limit)))
            if case.options.timed_with is None:
                self._examples.learn(case, results[-1])
        self._guard.enter(Phase.IDLE, limit, 0)
        return results

    def _result(self, case: Case, limit: float) -> Result:
        try:
            case, op = catalogue(self._settings.plugin, self._settings.golden_role).resolve(
                case, self._settings
            )
        except BaseException as error:
            finding = Finding("plugin", f"the plug-in failed: {excerpt(error)}")
            return result_of(case, Status.ERROR, finding)
        try:
            if case.options.timed_with is None:
                return self._judged(case, op, limit)
            watched = partial(self._guard.repeat, timeout=self._settings.timeout, after=limit)
            result = self._timer.time(case, op, watched)
            if self._settings.baseline:  # the other side's round is next
                settle()
            return result
        except BaseException as error:  # such as sys.exit() in a plug-in's reference
            finding = Finding("harness", f"the harness or a plug-in failed: {_named(error)}")
            return result_of(case, Status.ERROR, finding)

    def _judged(self, case: Case, op: Operator, limit: float) -> Result:
        backend, settings, run = self._backend, self._settings, self._backend.run
        vars(backend)["run"] = partial(self._guard.call, run, timeout=settings.timeout, after=limit)
        try:
            watch = self._examples, self._guard.enter_control
            return judged_tellingly(
                case, op, lambda x: judge_case(x, op, backend, settings, *watch)
            )
        finally:
            vars(backend)["run"] = run


def _shortened(result: Result) -> Result:
    if all(len(finding.message) <= _LONGEST_MESSAGE for finding in result.findings):
        return result
    findings = (replace(f, message=excerpt(f.message, _LONGEST_MESSAGE)) for f in result.findings)
    return replace(result, findings=tuple(findings))


def _named(error: BaseException) -> str:
    return f"{type(error).__name__}: {excerpt(error)}"


def _close(backend: Backend, guard: BackendGuard) -> None:
    try:
        with guard.backend_code():
            backend.close()
    except BaseException as error:
        print(f"opconform: closing the backend failed: {_named(error)}", file=sys.stderr)


def _wind_down() -> None:
    """Wait for the kernels' threads and flush, but run no library's exit handlers."""
    threading._shutdown()  # type: ignore[attr-defined]
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # a kernel may have closed or replaced it
            stream.flush()
    ctypes.CDLL(None).fflush(None)


def _keep_freed_memory() -> None:
    """Spares the reference's temporaries their page faults, a third of a large case's time.

    glibc gives large blocks back to the system at once, until it has seen a larger one freed.
    """
    np.empty(_LARGEST_KEPT_BLOCK, np.uint8)

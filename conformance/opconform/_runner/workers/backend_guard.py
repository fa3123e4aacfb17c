"""Stands between a worker and its backend, whose code may do anything that a process can."""

import contextlib
import math
import os
import signal
import socket
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from opconform._backends.base import (
    DeviceLost,
    Faulted,
    Inapplicable,
    Invocation,
    Rejected,
    Unsupported,
)
from opconform._backends.raised import is_skip, status_of
from opconform._judge.timed_call import Loop
from opconform._memory.buffers import Buffer
from opconform._model.excerpts import excerpt
from opconform._runner.workers import link
from opconform._runner.workers.progress import LAST_WORDS, Phase, Progress
from opref.dtypes import Array


class BackendGuard:
    """Owns the worker's link and progress record, and repairs what backend code does to them.

    If a kernel forks, the copy of the worker must use neither, so it is ended when it returns
    here. A copy is recognised by its process id, since a fork in C runs none of Python's hooks.
    """

    def __init__(self, parent: socket.socket, progress: Progress) -> None:
        self._link, self._progress = parent, progress
        self._pid = progress.pid = os.getpid()
        self._link_inode = os.fstat(parent.fileno()).st_ino
        self._folder = self._backend_folder = str(Path.cwd())

    def send(self, message: object) -> None:
        self._end_if_copy()
        link.send(self._link, message)

    def receive(self) -> Any:
        self._end_if_copy()
        return link.receive(self._link)

    def enter(self, phase: Phase, seconds: float, index: int | None = None) -> None:
        """The parent kills this worker if it is still in `phase` after so many seconds."""
        self._end_if_copy()
        self._progress.deadline = monotonic() + seconds  # first: the parent reads it last
        if index is not None:
            self._progress.index, self._progress.control = index, 0
        self._progress.phase = phase

    def enter_control(self, number: int) -> None:
        self._end_if_copy()
        self._progress.control = number

    def call(
        self, run: Callable[[Invocation], None], call: Invocation, timeout: float, after: float
    ) -> None:
        """Make one call. `after` is the time that the harness then has for judging it."""
        self.enter(Phase.IN_BACKEND, timeout)
        own = _lend_views(call)
        started = monotonic()
        try:
            with self.backend_code():
                run(call)
        except BaseException as error:
            if isinstance(error, DeviceLost):  # every later case would fail too
                self._progress.last_words = excerpt(error).encode(errors="replace")[:LAST_WORDS]
                self._end(Phase.DEVICE_LOST)
            raise _translated(error) from None
        finally:
            for buffer, array in own.items():
                buffer.array = array
            if monotonic() - started > timeout:  # while the parent was busy elsewhere
                self._end(Phase.LATE)
            self.enter(Phase.CHECKING, after)

    def repeat(self, loop: Loop, call: Invocation, timeout: float, after: float) -> None:
        """As `call`, for a loop of calls, each of which has the whole time limit."""
        alive = partial(self.enter, Phase.IN_BACKEND, timeout)

        def run(call: Invocation) -> None:
            alive()
            loop(call, alive)

        self.call(run, call, math.inf, after)

    @contextlib.contextmanager
    def backend_code(self) -> Iterator[None]:
        """Run backend code, and afterwards undo or detect what it did to the process.

        The backend keeps a working folder of its own, so that rows' paths keep their meaning.
        """
        if self._backend_folder != self._folder:
            with contextlib.suppress(OSError):
                os.chdir(self._backend_folder)
        try:
            yield
        except BaseException as error:
            self._end_if_copy(_exit_code(error))
            raise
        finally:
            self._end_if_copy()
            signal.alarm(0)  # one that is left over would strike in another case
            if not self._has_link():
                self._end(Phase.CUT_OFF)
            self._return_to_folder()

    def _return_to_folder(self) -> None:
        try:
            self._backend_folder = os.getcwd()  # noqa: PTH109 (a Path takes five times as long)
        except OSError:  # it has been deleted
            self._backend_folder = ""
        if self._backend_folder != self._folder:
            os.chdir(self._folder)

    def _has_link(self) -> bool:
        try:
            return os.fstat(self._link.fileno()).st_ino == self._link_inode
        except OSError:
            return False

    def _end_if_copy(self, code: int = 0) -> None:
        if os.getpid() != self._pid:
            os._exit(code)

    def _end(self, phase: Phase) -> None:
        self._progress.phase = phase
        os._exit(1)


def _lend_views(call: Invocation) -> dict[Buffer, Array]:
    """Give the backend new views, since it could change an array's shape or flags in place.

    Returns the buffers' own, to be put back.
    """
    own = {buffer: buffer.array for buffer in (*call.inputs, *call.outputs) if buffer}
    for buffer, array in own.items():
        buffer.array = array.view()
    return own


def _translated(error: BaseException) -> Exception:
    """An exception that the rest of the harness can catch, print and store."""
    if isinstance(error, Rejected):
        kind = Faulted if isinstance(error, Faulted) else Rejected
        return kind(excerpt(error), status_of(error))
    if isinstance(error, Unsupported) or is_skip(error):
        return (Inapplicable if isinstance(error, Inapplicable) else Unsupported)(excerpt(error))
    if isinstance(error, Exception):
        return error
    return Rejected(f"{type(error).__name__}: {excerpt(error)}")


def _exit_code(error: BaseException) -> int:
    """The code that a forked copy would exit with on this error. The kernel may wait for it."""
    for cause in (error, error.__context__):
        if isinstance(cause, SystemExit):
            return cause.code & 0xFF if isinstance(cause.code, int) else int(cause.code is not None)
    return 1

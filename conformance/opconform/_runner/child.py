"""One worker process, seen from the parent.

Each has a pipe of its own, so a death is seen after all that the worker sent and is never laid on
another batch. Pools whose workers share a queue can lose the task of one that dies at once.
"""

import contextlib
import multiprocessing
import multiprocessing.util
import signal
import threading
import time
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from opconform._errors import UsageError
from opconform._result import Result
from opconform._runner import worker
from opconform._runner.batch import Batch

# Loading a framework can take far longer than a case.
LOAD_TIMEOUT = 300.0
# The most calls that one case makes of a slow backend.
_CALLS = 12
_SECONDS_TO_CLOSE = 10

# Starting a process polls all the others, and an exit code can be read only once.
_polling = threading.Lock()


class Death(NamedTuple):
    exit_code: int
    position: int
    phase: worker.Phase


class Child:
    """`batch` is the one that it is working on. Past `deadline`, it counts as hung."""

    def __init__(self, post: worker.Post) -> None:
        # A fork of a threaded process could inherit a held lock; a fork server has none.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["opconform._runner.preload"])
        self.post = post
        self.batch: Batch | None = None
        self.deadline = time.monotonic() + LOAD_TIMEOUT
        self._progress: Any = context.RawValue(worker.Progress)
        self._link, theirs = context.Pipe()
        self._process = context.Process(target=worker.serve, args=(theirs, post, self._progress))
        with theirs, _polling:
            self._process.start()
        # Also at exit, where multiprocessing would otherwise wait for the worker for ever.
        self._end = multiprocessing.util.Finalize(
            self, _end, (self._link, self._process), exitpriority=10
        )

    @property
    def handles(self) -> list[Any]:
        """One of them is ready when there is something to `receive`."""
        return [self._link, self._process.sentinel]

    @property
    def alive(self) -> bool:
        with _polling:
            return self._process.is_alive()

    def send(self, batch: Batch) -> None:
        settings = self.post.settings
        self.batch, self._progress.index, self._progress.phase = batch, 0, worker.Phase.PREPARING
        # The worker's own alarm comes first, unless the backend has disabled it.
        per_case = worker.harness_limit(batch, settings) + _CALLS * settings.timeout
        self.deadline = time.monotonic() + LOAD_TIMEOUT + per_case * batch.size
        with contextlib.suppress(ConnectionError):  # `receive` says what became of it
            self._link.send(batch)

    def receive(self) -> worker.Greeting | UsageError | list[Result] | Death:
        """Wait for its next message; see `worker.serve`."""
        ready = wait(self.handles, max(self.deadline - time.monotonic(), 0))
        with contextlib.suppress(EOFError, OSError):
            if self._link.poll():
                message: worker.Greeting | UsageError | list[Result] = self._link.recv()
                return message
        self.close(kill=not ready)
        code = self._process.exitcode if ready else -signal.SIGALRM
        return Death(code or 0, self._progress.index, worker.Phase(self._progress.phase))

    def hang_up(self) -> None:
        """An idle worker then closes its backend and ends."""
        self._link.close()

    def close(self, *, kill: bool = False) -> None:
        if kill:
            with _polling:
                self._process.kill()
        self._end()


def _end(link: Connection, process: BaseProcess) -> None:
    link.close()
    ended = wait([process.sentinel], _SECONDS_TO_CLOSE) if _running(process) else [process]
    with _polling:
        if not ended:
            process.kill()
        process.join()


def _running(process: BaseProcess) -> bool:
    with _polling:
        return process.is_alive()

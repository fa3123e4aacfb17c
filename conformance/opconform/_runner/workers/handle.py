"""One worker process, seen from the parent.

Each has a socket of its own, so its exit is seen after all that it sent and is never blamed on
another batch. Pools whose workers share a queue can lose the task of one that dies at once.
A second socket, the lifeline, goes to its supervisor, which sends the exit code there.
"""

import contextlib
import math
import signal
import socket
import time
from collections import deque
from multiprocessing.connection import wait
from typing import TypeAlias

from opconform._model.errors import UsageError
from opconform._model.result import Result
from opconform._runner.batch import Batch
from opconform._runner.workers import link, progress
from opconform._runner.workers.crash_results import WorkerExit
from opconform._runner.workers.fork_server import ForkServer, socket_pair
from opconform._runner.workers.progress import Phase, Progress
from opconform._runner.workers.supervisor import kill_group
from opconform._runner.workers.worker import BackendInfo, NoDevice, WorkerConfig, harness_limit

# Loading a framework can take far longer than a case.
LOAD_TIMEOUT = 300.0
_SECONDS_TO_CLOSE = 10
_MOST_STARTS = 3  # of one worker, if the fork server dies on the way
_RECENT_CASES = 3  # that a crash report names as suspects
_LONGEST_WAIT = 60  # seconds

Message: TypeAlias = BackendInfo | NoDevice | UsageError | list[Result] | WorkerExit


class WorkerHandle:
    """Starts a worker, sends it batches, and kills it when it misses a deadline.

    Attributes:
        batch: The one that it is working on.
        recent: The ids of the last few cases that it has answered for.
        examples_sent: How many of its pool's diagnosed failures it has been told of.
        ended: Whether it and all that it started are gone.
    """

    def __init__(self, config: WorkerConfig, server: ForkServer) -> None:
        self.config, self._server = config, server
        self.batch: Batch | None = None
        self.recent: deque[str] = deque(maxlen=_RECENT_CASES)
        self.examples_sent = 0
        self.ended = False
        self._starts = 0
        self._accept_by, self._close_by = 0.0, math.inf
        self._start()

    @property
    def sockets(self) -> list[socket.socket]:
        """One of them is ready when there is something to `receive`."""
        return [self._link, self._lifeline] if self._listening else [self._lifeline]

    @property
    def loading(self) -> bool:
        return bool(self._progress.phase == Phase.LOADING)

    @property
    def seconds_to_wait(self) -> float:
        """Seconds after which to `receive` even if no handle is ready."""
        # A call that starts meanwhile brings the deadline forward, but no nearer than its timeout.
        left = self._deadline() - time.monotonic()
        return max(min(left, self.config.settings.timeout, _LONGEST_WAIT), 0)

    def send(self, batch: Batch) -> None:
        self.batch = batch
        self._send(batch)
        self._accept_by = time.monotonic() + harness_limit(batch, self.config.settings)

    def receive(self) -> Message | None:
        """Its next message (see `worker.serve`), or None if there is none yet. Does not wait."""
        # The clock first: a worker whose answer waits to be read is not overdue.
        overdue = time.monotonic() >= self._deadline()
        seen = self._position()
        ready = wait(self.sockets, 0)
        if self._link in ready:
            try:
                message: Message = link.receive(self._link)
            except link.Garbled:
                self.close(kill=True)
                return WorkerExit(-signal.SIGKILL, *seen, garbled=True)
            except (EOFError, OSError):
                self._listening = False
                return None
            return message
        if ready:
            return self._ending()
        if overdue:
            self.close(kill=True)
            return WorkerExit(-signal.SIGKILL, *seen, overdue=True, control=self._progress.control)
        return None

    def next_message(self) -> Message:
        while (message := self.receive()) is None:
            wait(self.sockets, self.seconds_to_wait)
        return message

    def hang_up(self) -> None:
        """Tell the worker that no more batches come, so that it closes its backend and ends."""
        self._close_by = min(self._close_by, time.monotonic() + _SECONDS_TO_CLOSE)
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_WR)

    def close(self, *, kill: bool = False) -> WorkerExit | None:
        """End the worker and say how it ended. None if it had ended before."""
        if self.ended:
            return None
        if not kill:
            self.hang_up()
            wait([self._lifeline], max(self._close_by - time.monotonic(), 0))
        return WorkerExit(self._finish(), *self._position())

    def _start(self) -> None:
        self._link, their_link = socket_pair()
        self._lifeline, their_lifeline = socket_pair()
        self._link.settimeout(LOAD_TIMEOUT)
        self._lifeline.settimeout(_SECONDS_TO_CLOSE)
        with their_link, their_lifeline, progress.new_file() as file:
            self._progress = Progress.in_file(file.fileno())
            self._server.start([their_link.fileno(), their_lifeline.fileno(), file.fileno()])
        self._starts += 1
        self._load_by = time.monotonic() + LOAD_TIMEOUT
        self._listening, self.ended = True, False
        self._send(self.config)

    def _send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # `receive` says what became of it
            link.send(self._link, message)

    def _deadline(self) -> float:
        phase, deadline = self._progress.phase, float(self._progress.deadline)
        if self._close_by < math.inf:
            return self._close_by
        if phase == Phase.LOADING:
            return self._load_by
        return max(deadline, self._accept_by) if phase == Phase.IDLE else deadline

    def _position(self) -> tuple[int, Phase]:
        """The worker's case and phase, kept in range: a kernel may have overwritten them."""
        index, phase = self._progress.index, self._progress.phase
        inside = self.batch is not None and 0 <= index < self.batch.size
        return index if inside else 0, Phase(phase) if 0 <= phase < len(Phase) else Phase.IN_BACKEND

    def _ending(self) -> WorkerExit | None:
        code = self._finish()
        if (
            not self._progress.pid and self._starts < _MOST_STARTS
        ):  # the fork server died on the way
            self._start()
            if self.batch:
                self.send(self.batch)
            return None
        index, phase = self._position()
        words = self._progress.last_words.decode(errors="replace")
        overdue = phase is Phase.LATE
        return WorkerExit(
            code, index, phase, overdue, last_words=words, control=self._progress.control
        )

    def _finish(self) -> int:
        """Have the supervisor end whatever is left, and give the worker's exit code."""
        self.ended = True
        with self._link, self._lifeline:
            try:
                with contextlib.suppress(OSError):
                    self._lifeline.shutdown(socket.SHUT_WR)
                return int(link.receive(self._lifeline))
            except (EOFError, OSError):  # the supervisor has been killed, and the worker with it
                if self._progress.pid > 1:
                    kill_group(self._progress.pid)
                return -signal.SIGKILL

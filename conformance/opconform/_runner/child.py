"""One worker process, seen from the parent.

Each has a link of its own, so a death is seen after all that the worker sent and is never laid on
another batch. Pools whose workers share a queue can lose the task of one that dies at once.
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
from opconform._runner import fork_server, link, progress
from opconform._runner.batch import Batch
from opconform._runner.deaths import Death
from opconform._runner.progress import Phase, Progress
from opconform._runner.supervisor import kill_group
from opconform._runner.worker import Greeting, Post, harness_limit

# Loading a framework can take far longer than a case.
LOAD_TIMEOUT = 300.0
_SECONDS_TO_CLOSE = 10
_STARTS = 3
_REMEMBERED = 3

Message: TypeAlias = Greeting | UsageError | list[Result] | Death


class Child:
    """
    Attributes:
        batch: The one that it is working on.
        recent: The ids of the last few cases that it has answered for.
        ended: Whether it and all that it started are gone.
    """

    def __init__(self, post: Post) -> None:
        self.post = post
        self.batch: Batch | None = None
        self.recent: deque[str] = deque(maxlen=_REMEMBERED)
        self.ended = False
        self._starts = 0
        self._take_by, self._close_by = 0.0, math.inf
        self._start()

    @property
    def handles(self) -> list[socket.socket]:
        """One of them is ready when there is something to `receive`."""
        return [self._link, self._lifeline] if self._listening else [self._lifeline]

    @property
    def loading(self) -> bool:
        return bool(self._progress.phase == Phase.LOADING)

    @property
    def patience(self) -> float:
        """Seconds after which to `receive` even if no handle is ready."""
        # A call that starts meanwhile brings the deadline forward, but no nearer than its timeout.
        return max(min(self._deadline() - time.monotonic(), self.post.settings.timeout, 60), 0)

    def send(self, batch: Batch) -> None:
        self.batch = batch
        self._send(batch)
        self._take_by = time.monotonic() + harness_limit(batch, self.post.settings)

    def receive(self) -> Message | None:
        """Its next message (see `worker.serve`), or None if there is none yet. Does not wait."""
        # The clock first: a worker whose answer waits to be read is not overdue.
        overdue = time.monotonic() >= self._deadline()
        seen = self._position()
        ready = wait(self.handles, 0)
        if self._link in ready:
            try:
                message: Message = link.receive(self._link)
            except link.Garbled:
                self.close(kill=True)
                return Death(-signal.SIGKILL, *seen, garbled=True)
            except (EOFError, OSError):
                self._listening = False
                return None
            return message
        if ready:
            return self._death()
        if overdue:
            self.close(kill=True)
            return Death(-signal.SIGKILL, *seen, overdue=True)
        return None

    def next_message(self) -> Message:
        while (message := self.receive()) is None:
            wait(self.handles, self.patience)
        return message

    def hang_up(self) -> None:
        """An idle worker then closes its backend and ends."""
        self._close_by = min(self._close_by, time.monotonic() + _SECONDS_TO_CLOSE)
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_WR)

    def close(self, *, kill: bool = False) -> Death | None:
        """How it ended, unless it had already."""
        if self.ended:
            return None
        if not kill:
            self.hang_up()
            wait([self._lifeline], max(self._close_by - time.monotonic(), 0))
        return Death(self._finish(), *self._position())

    def _start(self) -> None:
        self._link, their_link = socket.socketpair()
        self._lifeline, their_lifeline = socket.socketpair()
        self._link.settimeout(LOAD_TIMEOUT)
        self._lifeline.settimeout(_SECONDS_TO_CLOSE)
        with their_link, their_lifeline, progress.new_file() as file:
            self._progress = Progress.in_file(file.fileno())
            fork_server.start([their_link.fileno(), their_lifeline.fileno(), file.fileno()])
        self._starts += 1
        self._load_by = time.monotonic() + LOAD_TIMEOUT
        self._listening, self.ended = True, False
        self._send(self.post)

    def _send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # `receive` says what became of it
            link.send(self._link, message)

    def _deadline(self) -> float:
        phase, deadline = self._progress.phase, float(self._progress.deadline)
        if self._close_by < math.inf:
            return self._close_by
        if phase == Phase.LOADING:
            return self._load_by
        return max(deadline, self._take_by) if phase == Phase.IDLE else deadline

    def _position(self) -> tuple[int, Phase]:
        """A kernel's wild store may have reached the record."""
        index, phase = self._progress.index, self._progress.phase
        inside = self.batch is not None and 0 <= index < self.batch.size
        return index if inside else 0, Phase(phase) if 0 <= phase < len(Phase) else Phase.IN_BACKEND

    def _death(self) -> Death | None:
        code = self._finish()
        if not self._progress.pid and self._starts < _STARTS:  # the fork server died on the way
            self._start()
            if self.batch:
                self.send(self.batch)
            return None
        index, phase = self._position()
        return Death(code, index, phase, overdue=phase is Phase.LATE)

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

"""Ctrl-C, and the signals with which CI cancels a job or a terminal closes. All end a run alike."""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_NOT_OURS = (signal.SIG_IGN, None)
# `timeout` and shells signal both a process and its group, so one request often arrives twice.
_ECHO_SECONDS = 1.0
_RETRY_SECONDS = 0.05


@dataclass
class Interrupts:
    """Turns the signals into one `KeyboardInterrupt`, and can hold that back for a while.

    Attributes:
        received: The first signal, if there has been one.
        cleanups: What to do once an interrupted command has unwound.
    """

    received: int | None = None
    cleanups: list[Callable[[], None]] = field(default_factory=list)
    _since: float = 0.0
    _held: bool = False
    _retry: threading.Timer | None = None

    @contextlib.contextmanager
    def raising(self) -> Iterator[None]:
        """Each signal raises `KeyboardInterrupt`, unless it is ignored, as under nohup."""
        self.received, self.cleanups = None, []
        before = {}
        if threading.current_thread() is threading.main_thread():
            before = {n: h for n in _SIGNALS if (h := signal.getsignal(n)) not in _NOT_OURS}
        hook = sys.unraisablehook
        try:
            sys.unraisablehook = lambda report: self._raise_again(report) or hook(report)
            for number in before:
                signal.signal(number, self._handle)
            yield
        finally:
            if self._retry:
                self._retry.cancel()
            sys.unraisablehook = hook
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Signals are only noted, so that a report is not torn. A second Ctrl-C gets through."""
        before, self._held = self._held, True
        try:
            yield
        finally:
            self._held = before

    def _raise_again(self, report: Any) -> bool:
        """Send the signal again if Python dropped its exception, as it does in a finaliser."""
        if report.exc_type is not KeyboardInterrupt or self.received is None:
            return False
        target = threading.get_ident(), self.received
        self._retry = threading.Timer(_RETRY_SECONDS, signal.pthread_kill, target)
        self._retry.start()
        return True

    def _handle(self, number: int, _: object) -> None:
        first, retry, self._retry = self.received is None, self._retry, None
        if retry:
            retry.cancel()
        if first:
            self.received, self._since = number, time.monotonic()
        elif not retry and time.monotonic() - self._since < _ECHO_SECONDS:
            return
        if not self._held or (number == signal.SIGINT and not first):
            raise KeyboardInterrupt


interrupts = Interrupts()

"""The workers on this machine: hands out batches, and replaces a worker that dies."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from multiprocessing.connection import wait

from opconform._case import Case
from opconform._diagnosis import diagnose_death
from opconform._errors import UsageError
from opconform._plugins.catalogue import catalogue
from opconform._result import Result
from opconform._runner.batch import Batch
from opconform._runner.child import LOAD_TIMEOUT, Child, Death
from opconform._runner.deaths import death, ending, harness_error
from opconform._runner.worker import Greeting, Post
from opconform._settings import Settings


class Pool:
    """The workers start at once and load the backend, which the parent never does.

    Together, the cases that run at one time need at most `memory` bytes.
    """

    def __init__(
        self, settings: Settings, jobs: int, memory: int, devices: tuple[int, ...] = ()
    ) -> None:
        self._settings, self._memory = settings, memory
        places = [devices[i % len(devices)] if devices else None for i in range(jobs)]
        self._children = [Child(Post(settings, devices, device)) for device in places]

    @property
    def description(self) -> str:
        """Raises `UsageError` if the backend cannot be loaded. Ask before the first `run`."""
        return self.greeting.description

    @property
    def lacking(self) -> Mapping[str, str]:
        """Why the backend has no function for each of these operators. Raises as `description`."""
        return self.greeting.lacking

    @property
    def greeting(self) -> Greeting:
        if isinstance(self._greeting, UsageError):
            raise self._greeting
        assert isinstance(self._greeting, Greeting)
        return self._greeting

    @cached_property
    def _greeting(self) -> object:
        message = self._children[0].receive()
        if isinstance(message, Death):
            hung = time.monotonic() >= self._children[0].deadline
            cause = f"took over {LOAD_TIMEOUT:g} s" if hung else ending(message.exit_code)
            message = UsageError(
                f"cannot load backend {self._settings.backend}: loading it {cause}"
            )
        return message

    def run(self, batches: Iterable[Batch], enough: Callable[[], bool] = bool) -> Iterator[Result]:
        """Results as they finish. Once `enough` is true, no further batch is started."""
        waiting = deque(batches)
        for seat, child in enumerate(self._children):
            if child.batch:  # from a run that its caller left early
                self._replace(seat)
        self._hand_out(waiting, enough)
        while busy := {seat: c for seat, c in enumerate(self._children) if c.batch}:
            deadline = min(child.deadline for child in busy.values())
            handles = [handle for child in busy.values() for handle in child.handles]
            ready = set(wait(handles, max(deadline - time.monotonic(), 0)))
            results = [
                result
                for seat, child in busy.items()
                if ready.intersection(child.handles) or time.monotonic() >= child.deadline
                for result in self._collect(seat, waiting)
            ]
            self._hand_out(waiting, enough)  # first, so that no worker waits for the caller
            yield from results

    def close(self) -> None:
        for child in self._children:
            child.hang_up()
        for child in self._children:
            child.close(kill=child.batch is not None)

    def _hand_out(self, waiting: deque[Batch], enough: Callable[[], bool]) -> None:
        if enough():
            waiting.clear()
        for seat, child in enumerate(self._children):
            running = [other.batch for other in self._children if other.batch]
            if waiting and not child.batch and self._fits(waiting[0], running):
                self._send(seat, waiting.popleft())

    def _fits(self, batch: Batch, running: list[Batch]) -> bool:
        return not running or sum(b.footprint for b in (*running, batch)) <= self._memory

    def _send(self, seat: int, batch: Batch) -> None:
        if not self._children[seat].alive:
            self._replace(seat)
        self._children[seat].send(batch)

    def _collect(self, seat: int, waiting: deque[Batch] | None) -> list[Result]:
        """Take one message. After a death, the rest of the batch goes back to `waiting`."""
        child = self._children[seat]
        batch, message = child.batch, child.receive()
        if batch is None or isinstance(message, Greeting):  # it has only just loaded
            return []
        child.batch = None
        if isinstance(message, list):
            return message
        self._replace(seat)
        cases = batch.cases()
        if isinstance(message, UsageError):
            return [harness_error(case, str(message)) for case in cases]
        culprit = cases.pop(message.position)
        result = death(culprit, message.exit_code, message.phase, self._settings.timeout)
        if waiting is None:  # a control, which is not diagnosed in its turn
            return [result]
        if cases:
            waiting.appendleft(Batch.of(cases, batch.footprint))
        if op := catalogue(self._settings.plugin).operators.get(culprit.op):
            result = diagnose_death(culprit, op, result, partial(self._control, seat=seat))
        return [result]

    def _control(self, case: Case, seat: int) -> Result:
        self._send(seat, Batch.of([case], 0))
        while not (results := self._collect(seat, None)):
            continue
        return results[0]

    def _replace(self, seat: int) -> None:
        old = self._children[seat]
        old.close(kill=old.batch is not None)
        self._children[seat] = Child(old.post)

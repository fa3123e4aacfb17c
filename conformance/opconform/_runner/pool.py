"""The workers on this machine: hands out batches, and replaces a worker that dies."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from multiprocessing.connection import wait

from opconform._judge.diagnosis import diagnose_crash
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.result import Result
from opconform._model.settings import Settings
from opconform._runner import deaths
from opconform._runner.batch import WRONG_ANSWER, Batch
from opconform._runner.capacity import footprint
from opconform._runner.child import LOAD_TIMEOUT, Child, Message
from opconform._runner.deaths import Death
from opconform._runner.progress import Phase
from opconform._runner.worker import Greeting, Post
from opconform._suite.catalogue import catalogue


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
        # By seat, the last result of a worker that has been told to end.
        self._held: dict[int, Result] = {}
        self.crashed_on_closing = False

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
        if isinstance(self._first_message, Greeting):
            return self._first_message
        raise self._load_failure(self._first_message)

    @cached_property
    def _first_message(self) -> Message:
        return self._children[0].next_message()

    def run(
        self, batches: Iterable[Batch], enough: Callable[[], bool] = bool, *, last: bool = False
    ) -> Iterator[Result]:
        """Results as they finish. Once `enough` is true, no further batch is started.

        With `last`, each worker is ended when no batch is left for it, and a crash on the way out
        counts against its last case.
        """
        waiting = deque(batches)
        for child in self._busy().values():  # from a run that its caller left early
            child.close(kill=True)
            child.batch = None
        self._held.clear()
        self._hand_out(waiting, enough)
        while busy := self._busy():
            handles = [handle for child in busy.values() for handle in child.handles]
            ready = set(wait(handles, min(child.patience for child in busy.values())))
            results = [
                result
                for seat, child in busy.items()
                if ready.intersection(child.handles) or not child.patience
                for result in self._collect(seat, waiting, last)
            ]
            self._hand_out(waiting, enough)  # first, so that no worker waits for the caller
            yield from results

    def close(self) -> None:
        interrupted = sys.exception() is not None
        for child in self._children:
            child.hang_up()
        for child in self._children:
            if child.batch or (interrupted and child.loading):
                child.close(kill=True)
            elif (death := child.close()) and death.is_fault and child.recent:
                told = f"a worker {death.cause} after its last case, {child.recent[-1]}"
                print(f"opconform: {told}", file=sys.stderr)
                self.crashed_on_closing = True

    def _busy(self) -> dict[int, Child]:
        return {seat: c for seat, c in enumerate(self._children) if c.batch or seat in self._held}

    def _hand_out(self, waiting: deque[Batch], enough: Callable[[], bool]) -> None:
        if enough():
            waiting.clear()
        busy = self._busy()
        for seat in range(len(self._children)):
            running = [child.batch for child in self._children if child.batch]
            if waiting and seat not in busy and self._fits(waiting[0], running):
                self._send(seat, waiting.popleft())

    def _fits(self, batch: Batch, running: list[Batch]) -> bool:
        return not running or sum(b.footprint for b in (*running, batch)) <= self._memory

    def _send(self, seat: int, batch: Batch) -> None:
        if self._children[seat].ended:
            self._children[seat] = Child(self._children[seat].post)
        self._children[seat].send(batch)

    def _collect(self, seat: int, waiting: deque[Batch], last: bool) -> list[Result]:
        """Take one message. After a death, the rest of the batch goes back to `waiting`."""
        child = self._children[seat]
        message = child.receive()
        if message is None or isinstance(message, Greeting):
            return []
        if (batch := child.batch) is None:
            result = self._held.pop(seat)
            child.close(kill=True)
            return [deaths.after_last(result, message) if isinstance(message, Death) else result]
        answer = self._answer(child, batch, message)
        if isinstance(answer, Death):
            return self._after_death(seat, batch, answer, waiting)
        if last and not waiting and not child.ended:
            child.hang_up()
            self._held[seat] = answer.pop()
        return answer

    def _answer(self, child: Child, batch: Batch, message: Message) -> list[Result] | Death:
        """A result for each case of the batch, or the death of a worker that had loaded."""
        child.batch = None
        if isinstance(message, list) and batch.is_answered_by(message):
            child.recent.extend(result.id for result in message)
            return message
        if isinstance(message, Death) and message.phase is not Phase.LOADING:
            return message
        child.close(kill=isinstance(message, list))
        cause = WRONG_ANSWER if isinstance(message, list) else str(self._load_failure(message))
        return [deaths.harness_error(case, cause) for case in batch.cases()]

    def _after_death(
        self, seat: int, batch: Batch, death: Death, waiting: deque[Batch]
    ) -> list[Result]:
        before, timeout = self._children[seat].recent, self._settings.timeout
        if before and death.phase is Phase.IDLE and death.from_outside and not death.overdue:
            waiting.appendleft(batch)  # no case had a part in it
            return []
        cases = batch.cases()
        before.extend(case.id for case in cases[: death.position])
        culprit = cases.pop(death.position)
        if cases:
            waiting.appendleft(Batch.of(cases, batch.footprint))
        if before and not death.from_outside:
            again = self._alone(culprit, seat)
            if isinstance(again, Result):
                return [deaths.unconfirmed(again, death, timeout, list(before))]
            death = again
        result = deaths.confirmed(deaths.verdict(culprit, death, timeout))
        if op := catalogue(self._settings.plugin).operators.get(culprit.op):
            result = diagnose_crash(culprit, op, result, partial(self._control, seat=seat))
        return [result]

    def _control(self, case: Case, seat: int) -> Result:
        outcome = self._alone(case, seat)
        if isinstance(outcome, Death):
            return deaths.verdict(case, outcome, self._settings.timeout)
        return outcome

    def _alone(self, case: Case, seat: int) -> Result | Death:
        self._send(seat, batch := Batch.of([case], footprint(case, self._settings.compare)))
        child = self._children[seat]
        while isinstance(message := child.next_message(), Greeting):
            continue
        answer = self._answer(child, batch, message)
        return answer if isinstance(answer, Death) else answer[0]

    def _load_failure(self, message: Message) -> UsageError:
        if isinstance(message, UsageError):
            return message
        assert isinstance(message, Death)
        cause = f"took over {LOAD_TIMEOUT:g} s" if message.overdue else message.cause
        return UsageError(f"cannot load backend {self._settings.backend}: loading it {cause}")

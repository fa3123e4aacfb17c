"""The workers on this machine: hands out batches, and replaces a worker that dies."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from multiprocessing.connection import wait

from opconform._backends.base import Backend
from opconform._judge.diagnosis import diagnose_crash
from opconform._judge.examples import Examples
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.result import FAULTS, Result, Status
from opconform._model.settings import Settings
from opconform._runner.batch import WRONG_ANSWER, Batch
from opconform._runner.capacity import JOBS_PER_DEVICE, footprint, usable_cpus
from opconform._runner.workers import crash_results, fork_server
from opconform._runner.workers.crash_results import WorkerExit
from opconform._runner.workers.handle import LOAD_TIMEOUT, Message, WorkerHandle
from opconform._runner.workers.progress import Phase
from opconform._runner.workers.worker import BackendInfo, NoDevice, WorkerConfig
from opconform._suite.catalogue import catalogue

_FAILED = (Status.FAIL, Status.XFAIL)

_MOST_FATAL_CONTROLS = 4


class WorkerPool:
    """The workers start at once and load the backend, which the parent never does.

    Together, the cases that run at one time need at most `memory` bytes. `load` and `asked` are
    as in `WorkerConfig`. Without `jobs` there is a worker for each of `devices`, or else for each
    CPU, unless they would all share one device.
    """

    def __init__(
        self,
        settings: Settings,
        jobs: int | None,
        memory: int,
        devices: tuple[int, ...] = (),
        *,
        server: fork_server.ForkServer = fork_server.shared,
        load: Callable[[], Backend] | None = None,
        asked: tuple[str, ...] | None = None,
    ) -> None:
        self._settings, self._memory, self._server = settings, memory, server
        first = jobs or len(devices) or min(usable_cpus(), JOBS_PER_DEVICE)
        self._later = 0 if jobs or devices else usable_cpus() - first
        places = [devices[i % len(devices)] if devices else None for i in range(first)]
        self._handles = [
            WorkerHandle(WorkerConfig(settings, devices, device, load, () if i else asked), server)
            for i, device in enumerate(places)
        ]
        # By slot, the last result of a worker that has been told to end.
        self._last_results: dict[int, Result] = {}
        self._without_device: set[int] = set()
        # The devices that cannot be opened, and the causes that no case has told of yet.
        self._broken_devices: set[int | None] = set()
        self._untold: list[str] = []
        self._examples = Examples()
        self.crashed_on_closing = False

    @property
    def description(self) -> str:
        """What the backend says it is. Ask before the first `run`. Raises as `backend_info`."""
        return self.backend_info.description

    @property
    def lacking(self) -> Mapping[str, str]:
        """Why the backend has no function for each of these operators. Raises likewise."""
        return self.backend_info.lacking

    @property
    def backend_info(self) -> BackendInfo:
        """Waits for the first worker. Raises `UsageError` if it cannot load the backend."""
        if isinstance(self._first_message, BackendInfo):
            return self._first_message
        raise self._load_failure(self._first_message)

    @cached_property
    def _first_message(self) -> Message:
        message = self._handles[0].next_message()
        if isinstance(message, BackendInfo) and not message.on_device:
            config = replace(self._handles[0].config, asked=())
            self._handles += [WorkerHandle(config, self._server) for _ in range(self._later)]
        return message

    def run(
        self,
        batches: Iterable[Batch],
        stop: Callable[[], bool] | None = None,
        *,
        last: bool = False,
    ) -> Iterator[Result]:
        """Results as they finish. Once `stop` is true, no further batch is started.

        With `last`, each worker is ended when no batch is left for it, and a crash on the way out
        counts against its last case.
        """
        waiting = deque(batches)
        for handle in self._busy().values():  # from a run that its caller left early
            handle.close(kill=True)
            handle.batch = None
        self._last_results.clear()
        yield from self._device_errors(waiting)
        self._hand_out(waiting, stop)
        while busy := self._busy():
            sockets = [socket for handle in busy.values() for socket in handle.sockets]
            ready = set(wait(sockets, min(handle.seconds_to_wait for handle in busy.values())))
            results = [
                result
                for slot, handle in busy.items()
                if ready.intersection(handle.sockets) or not handle.seconds_to_wait
                for result in self._collect(slot, waiting, last)
            ]
            results += self._device_errors(waiting)
            self._hand_out(waiting, stop)  # first, so that no worker waits for the caller
            yield from results

    def close(self) -> None:
        interrupted = sys.exception() is not None
        for handle in self._handles:
            handle.hang_up()
        for handle in self._handles:
            if handle.batch or (interrupted and handle.loading):
                handle.close(kill=True)
            elif (ending := handle.close()) and ending.is_fault and handle.recent:
                told = f"a worker {ending.cause} after its last case, {handle.recent[-1]}"
                print(f"opconform: {told}", file=sys.stderr)
                self.crashed_on_closing = True

    def _busy(self) -> dict[int, WorkerHandle]:
        """By slot, the workers that owe a message: a batch's results, or their own exit."""
        slots = enumerate(self._handles)
        return {i: handle for i, handle in slots if handle.batch or i in self._last_results}

    def _hand_out(self, waiting: deque[Batch], stop: Callable[[], bool] | None) -> None:
        if stop and stop():
            waiting.clear()
        busy = self._busy().keys() | self._without_device
        for slot in range(len(self._handles)):
            running = [handle.batch for handle in self._handles if handle.batch]
            if waiting and slot not in busy and self._fits(waiting[0], running):
                self._send(slot, waiting.popleft())

    def _fits(self, batch: Batch, running: list[Batch]) -> bool:
        return not running or sum(b.footprint for b in (*running, batch)) <= self._memory

    def _send(self, slot: int, batch: Batch) -> None:
        if self._handles[slot].ended:
            config = replace(self._handles[slot].config, asked=())
            self._handles[slot] = WorkerHandle(config, self._server)
        handle, examples = self._handles[slot], self._examples.listed
        handle.send(replace(batch, examples=examples[handle.examples_sent :]))
        handle.examples_sent = len(examples)

    def _collect(self, slot: int, waiting: deque[Batch], last: bool) -> list[Result]:
        """Take one message from a worker, and return the results that it settles."""
        handle = self._handles[slot]
        message = handle.receive()
        if message is None or isinstance(message, BackendInfo):
            return []
        if (batch := handle.batch) is None:
            result = self._last_results.pop(slot)
            handle.close(kill=True)
            if isinstance(message, WorkerExit):
                result = crash_results.after_last(result, message)
            return [result]
        if isinstance(message, NoDevice) and self._leave_device(slot, message):
            waiting.appendleft(batch)
            return []
        answer = self._answer(handle, batch, message)
        if isinstance(answer, WorkerExit):
            return self._after_exit(slot, batch, answer, waiting)
        if failed := {result.id: result for result in answer if result.status in _FAILED}:
            for case in batch.cases():
                if case.id in failed:
                    self._examples.learn(case, failed[case.id])
        if last and not waiting and not handle.ended:
            handle.hang_up()
            self._last_results[slot] = answer.pop()
        return answer

    def _leave_device(self, slot: int, fault: NoDevice) -> bool:
        """Move to a device that no worker has, or else retire. False if this worker is the last."""
        handle = self._handles[slot]
        taken = self._broken_devices | {each.config.device for each in self._handles}
        spare = next((x for x in handle.config.devices if x not in taken), None)
        if spare is None and len(self._without_device) + 1 == len(self._handles):
            return False
        if handle.config.device not in self._broken_devices:
            self._broken_devices.add(handle.config.device)
            self._untold.append(fault.cause)
        handle.batch = None
        handle.close()
        if spare is None:
            self._without_device.add(slot)
        else:
            config = replace(handle.config, device=spare, asked=())
            self._handles[slot] = WorkerHandle(config, self._server)
        return True

    def _device_errors(self, waiting: deque[Batch]) -> list[Result]:
        """One case tells of each device that cannot be opened. A trial would tell nobody."""
        errors = []
        while self._untold and waiting and (cases := waiting[0].cases())[0].options.diagnosed:
            errors.append(crash_results.device_error(cases[0], self._untold.pop(0)))
            batch = waiting.popleft()
            if cases[1:]:
                waiting.appendleft(Batch.of(cases[1:], batch.footprint))
        return errors

    def _answer(
        self, handle: WorkerHandle, batch: Batch, message: Message
    ) -> list[Result] | WorkerExit:
        """A result for each case of the batch, or the exit of a worker that died in it."""
        handle.batch = None
        if isinstance(message, list) and batch.is_answered_by(message):
            handle.recent.extend(result.id for result in message)
            return message
        if isinstance(message, NoDevice):
            return [crash_results.device_error(case, message.cause) for case in batch.cases()]
        if isinstance(message, WorkerExit) and message.phase is not Phase.LOADING:
            return message
        handle.close(kill=isinstance(message, list))
        cause = WRONG_ANSWER if isinstance(message, list) else str(self._load_failure(message))
        return [crash_results.harness_error(case, cause) for case in batch.cases()]

    def _after_exit(
        self, slot: int, batch: Batch, ending: WorkerExit, waiting: deque[Batch]
    ) -> list[Result]:
        """Judge the case in which a worker died. The rest of its batch goes back to `waiting`.

        If the worker had run other cases, one of them may be to blame, so this one is run alone.
        """
        before, timeout = self._handles[slot].recent, self._settings.timeout
        if before and ending.phase is Phase.IDLE and ending.from_outside and not ending.overdue:
            waiting.appendleft(batch)  # no case had a part in it
            return []
        cases = batch.cases()
        before.extend(case.id for case in cases[: ending.position])
        culprit = cases.pop(ending.position)
        if cases:
            waiting.appendleft(Batch.of(cases, batch.footprint))
        if ending.control:
            again = self._past_controls(culprit, ending, slot)
            if isinstance(again, Result):
                self._examples.learn(culprit, again)
                return [again]
            ending = again
        elif before and not ending.from_outside:
            again = self._alone(culprit, slot)
            if isinstance(again, Result):
                return [crash_results.unconfirmed(again, ending, timeout, list(before))]
            ending = again
        result = crash_results.confirmed(crash_results.verdict(culprit, ending, timeout))
        return [self._diagnosed(culprit, result, slot)]

    def _diagnosed(self, case: Case, crash: Result, slot: int) -> Result:
        op = catalogue(self._settings.plugin, self._settings.golden_role).operators.get(case.op)
        if op is None or crash.status not in FAULTS or not case.options.diagnosed:
            return crash
        if remark := self._examples.instead_of_diagnosis(case, crash.findings):
            return replace(crash, findings=(*crash.findings, remark))
        # The controls have the case's id, so they must not be taken for examples.
        original = case.with_options(diagnosis_optional=False)
        crash = diagnose_crash(original, op, crash, partial(self._control, slot=slot))
        self._examples.learn(case, crash)
        return crash

    def _control(self, case: Case, slot: int) -> Result:
        # Only a known failure has use for the diagnosis of a control.
        profile = case.options.profile
        outcome = self._alone(case.with_options(diagnosed=bool(profile and profile.known)), slot)
        if isinstance(outcome, WorkerExit):
            return crash_results.verdict(case, outcome, self._settings.timeout)
        return outcome

    def _alone(self, case: Case, slot: int) -> Result | WorkerExit:
        outcome = self._once(case, slot)
        if isinstance(outcome, WorkerExit) and outcome.control:
            return self._past_controls(case, outcome, slot)
        return outcome

    def _past_controls(self, case: Case, ending: WorkerExit, slot: int) -> Result | WorkerExit:
        """Judge a case again without the controls that end a worker, since its own call did not."""
        fatal: list[int] = []
        outcome: Result | WorkerExit = ending
        while isinstance(outcome, WorkerExit) and outcome.control:
            fatal.append(outcome.control)
            # Each of them costs a worker, and one that hangs a whole timeout.
            enough = outcome.overdue or len(fatal) >= _MOST_FATAL_CONTROLS
            skipped = range(1, sys.maxsize) if enough else tuple(fatal)
            outcome = self._once(case.with_options(fatal_controls=skipped), slot)
            if enough:
                break
        if isinstance(outcome, WorkerExit):
            return outcome
        return crash_results.without_control(outcome, ending)

    def _once(self, case: Case, slot: int) -> Result | WorkerExit:
        self._send(slot, batch := Batch.of([case], footprint(case, self._settings.compare)))
        handle = self._handles[slot]
        while isinstance(message := handle.next_message(), BackendInfo):
            continue
        answer = self._answer(handle, batch, message)
        return answer if isinstance(answer, WorkerExit) else answer[0]

    def _load_failure(self, message: Message) -> UsageError:
        if isinstance(message, UsageError):
            return message
        assert isinstance(message, WorkerExit)
        cause = f"took over {LOAD_TIMEOUT:g} s" if message.overdue else message.cause
        return UsageError(f"cannot load backend {self._settings.backend}: loading it {cause}")

"""One round of timing: warms a kernel up on fresh buffers, and times its calls one by one."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from opconform._backends import float_modes
from opconform._backends.base import Backend, Invocation, ManyKernels, Rejected, Unsupported
from opconform._checks.profiled import under_profile
from opconform._data import choose, sized
from opconform._judge.adaptation import adapted
from opconform._judge.guarded_call import GuardedCall
from opconform._judge.machine_load import CpuWait, yardstick
from opconform._memory.buffers import NoRoom
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.result import Result, Status, result_of
from opconform._model.timing import TIMING, RoundTimes, is_duration
from opref import Operator
from opref.dtypes import DTYPES, Array
from opref.spec import Attrs, Inputs

# Each stage ends with whichever comes first.
_WARM_UP_SECONDS, _WARM_UP_CALLS = 0.005, 20
_ROUND_SECONDS, _ROUND_CALLS = 0.02, 100

# Makes many calls of a backend. It calls its second argument before each, to show that it lives.
Loop: TypeAlias = Callable[[Invocation, Callable[[], None]], None]
# Runs a loop, under a time limit if there is one.
Watcher: TypeAlias = Callable[[Loop, Invocation], None]


@dataclass(frozen=True)
class TimedRound(Result):
    """A round on its way from the worker. `size` and `covers` are as in `Timing`."""

    round: RoundTimes | None = None
    size: int = 0
    covers: str = ""


class RoundTimer:
    """Keeps the inputs of the cases that take turns, since drawing may take longer than a round."""

    def __init__(self, backend: Backend, seed: int) -> None:
        self._backend, self._seed = backend, seed
        self._drawn: dict[str, tuple[Case, Operator, Attrs, Inputs[Array | None]]] = {}
        self._group: int | None = None

    def time(self, case: Case, op: Operator, watched: Watcher) -> Result:
        """A `TimedRound`, or the result that says why there is none."""
        try:
            return self._first_kernel(*adapted(case, op, self._backend), watched)
        except (Unsupported, NoRoom) as reason:
            return result_of(case, Status.UNSUPPORTED, Finding(TIMING, str(reason)))
        except Rejected as refusal:
            message = f"a repetition of the call was refused: {refusal}"
            return result_of(case, Status.FAIL, Finding("rejected", message))
        finally:
            if float_modes.unusual():
                float_modes.restore()

    def _first_kernel(self, case: Case, op: Operator, watched: Watcher) -> Result:
        """Of those that the backend has for the operator, the first that takes the call."""
        backend, declined = self._backend, None
        for name in backend.each_kernel(op) if isinstance(backend, ManyKernels) else ():
            try:
                return self._round(case, op, watched, f"{backend.timed_part} ({name})")
            except Unsupported as reason:
                declined = reason
        if declined:
            raise declined
        return self._round(case, op, watched, backend.timed_part)

    def _round(self, case: Case, op: Operator, watched: Watcher, covers: str) -> Result:
        self._backend.admit(case)
        case, op, attrs, values = self._inputs(case, op)
        call, restore = GuardedCall(case, op, attrs, values).repeatable()
        rounds = []

        def loop(call: Invocation, alive: Callable[[], None]) -> None:
            with self._backend.stopwatch(call) as one_call:

                def sample() -> float:
                    alive()
                    restore()
                    if not is_duration(seconds := one_call()):
                        raise Unsupported(f"the backend's stopwatch gives {seconds!r:.40}")
                    return float(seconds)

                sample()  # which may compile the kernel
                _repeated(sample, _WARM_UP_SECONDS, _WARM_UP_CALLS)
                wait = CpuWait()
                calls = _repeated(sample, _ROUND_SECONDS, _ROUND_CALLS)
                rounds.append(RoundTimes(calls, wait.share(), yardstick()))

        watched(loop, call)
        result = vars(result_of(case, Status.PASS))
        return TimedRound(**result, round=rounds[0], size=bytes_of(case), covers=str(covers))

    def _inputs(
        self, case: Case, op: Operator
    ) -> tuple[Case, Operator, Attrs, Inputs[Array | None]]:
        if case.options.timed_with != self._group:
            self._group = case.options.timed_with
            self._drawn.clear()
        if case.id not in self._drawn:
            drawn = choose(case, under_profile(op, case.options.profile), self._seed)
            self._drawn[case.id] = sized(case, drawn), drawn.op, drawn.call.attrs, drawn.inputs
        return self._drawn[case.id]


def bytes_of(case: Case) -> int:
    """The bytes of the inputs and the outputs. An element that a view repeats counts once."""
    total = 0
    for tensor in (each.stored for each in case.tensors):
        strides = tensor.view.strides if tensor.view else [1] * len(tensor.shape)
        elements = math.prod(
            [n if s else min(n, 1) for n, s in zip(tensor.shape, strides, strict=True)]
        )
        total += DTYPES[tensor.dtype].size_of(min(elements, tensor.storage))
    return total


def _repeated(sample: Callable[[], float], seconds: float, most: int) -> list[float]:
    end, samples = time.monotonic() + seconds, [sample()]
    while len(samples) < most and time.monotonic() < end:
        samples.append(sample())
    return samples

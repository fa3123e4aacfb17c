"""Times one call on a PyTorch device."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opconform._backends.stopwatch import Stopwatch, seconds_of

_CYCLES_PER_SECOND = 2e9  # about the most that a GPU has
_LEAST_DELAY, _MOST_DELAY = 1e-4, 5e-3  # seconds
_IDLE_WAIT = 1e-4  # the seconds within which an idle device says so


def clock_for(work: Callable[[], object], device: torch.device, runtime: Any) -> Stopwatch:
    if device.type == "cuda":
        return _EventClock(work, runtime)
    if device.type == "cpu":
        return partial(seconds_of, work)

    def completed() -> object:
        result = work()
        runtime.synchronize()
        return result

    def from_idle() -> float:
        runtime.synchronize()
        return seconds_of(completed)

    return from_idle


def covered(what: str, device: torch.device) -> str:
    """What `clock_for` measures, if its work is a call of `what`."""
    if device.type == "cuda":
        return f"the GPU's work for {what}, between CUDA events"
    if device.type == "cpu":
        return f"{what}, with its dispatch and whatever it allocates"
    return f"{what}, from its launch until the device is idle"


class _EventClock:
    """Launching from Python often takes longer than the kernel runs.

    So the stream is held up until the launch is over, and the events see only the GPU's work.
    """

    def __init__(self, work: Callable[[], object], cuda: Any) -> None:
        self._work, self._cuda, self._launch = work, cuda, 0.0
        self._start, self._end = (cuda.Event(enable_timing=True) for _ in range(2))

    def __call__(self) -> float:
        cuda = self._cuda
        cuda.synchronize()
        cuda._sleep(int(min(_LEAST_DELAY + 2 * self._launch, _MOST_DELAY) * _CYCLES_PER_SECOND))
        started = time.perf_counter()
        self._start.record()
        self._work()
        self._end.record()
        self._launch = time.perf_counter() - started
        self._end.synchronize()
        seconds = float(self._start.elapsed_time(self._end)) / 1000
        # The events miss work on other streams, so the whole call counts if any is still going on.
        if seconds_of(cuda.synchronize) > _IDLE_WAIT:
            return time.perf_counter() - started
        return seconds

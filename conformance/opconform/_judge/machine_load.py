"""How far the machine, and not the kernel, decided a round's times."""

import contextlib
import time
from pathlib import Path

import numpy as np

from opconform._backends.stopwatch import seconds_of

_YARDSTICK_ELEMENTS, _YARDSTICK_STEPS, _YARDSTICK_CALLS = 4096, 8, 25
# A running thread's time may be booked only every 4 ms, and Intel's OpenMP spins for 200 ms.
_PAUSE, _MOST_PAUSES = 0.005, 50


def yardstick() -> float:
    """The seconds of a fixed piece of arithmetic, which fits in the first cache."""
    x = np.linspace(0, 1, _YARDSTICK_ELEMENTS, dtype=np.float32)
    out = np.empty_like(x)

    def work() -> None:
        for _ in range(_YARDSTICK_STEPS):
            np.add(np.multiply(x, x, out), x, out)

    return float(np.median([seconds_of(work) for _ in range(_YARDSTICK_CALLS)]))


def settle() -> None:
    """Wait until this process leaves the CPUs alone. Thread pools spin for a while after a call."""
    for _ in range(_MOST_PAUSES):
        used = time.process_time()
        time.sleep(_PAUSE)
        if time.process_time() - used < _PAUSE / 4:
            return


class CpuWait:
    """How long this process's threads have waited for a CPU. Only Linux tells, and else it is 0."""

    def __init__(self) -> None:
        self._before, self._started = _seconds_waited(), time.monotonic()

    def share(self) -> float:
        """Of the time since it was made. With several threads it may pass 1."""
        waited = max(_seconds_waited() - self._before, 0)  # a thread may have ended
        return waited / max(time.monotonic() - self._started, 1e-9)


def _seconds_waited() -> float:
    nanoseconds = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError, IndexError, ValueError):
            nanoseconds += int(path.read_text().split()[1])
    return nanoseconds / 1e9

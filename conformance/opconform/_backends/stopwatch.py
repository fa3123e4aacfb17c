"""What the backends' stopwatches share."""

import time
from collections.abc import Callable
from typing import TypeAlias

# Makes one call, and gives its seconds.
Stopwatch: TypeAlias = Callable[[], float]


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - started
    del result  # only now, since freeing it is no part of the kernel
    return seconds

"""Times calls against each other on a machine that is never quite still."""

from __future__ import annotations

import ctypes
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from opnative.abi import NativePlan, allocate_workspace

Timed: TypeAlias = Callable[[], object]

# PyTorch's idle threads spin for up to 8 ms, and would take a core from the other library.
SETTLE_SECONDS = 0.01
# Short calls are timed in batches of about this length, to be well above the clock's noise.
BATCH_SECONDS = 0.0005
TURN_SECONDS = 0.006
# The turns end once each call's second best turn is this close to its best.
AGREEMENT = 1.07
FEWEST_TURNS, MOST_TURNS = 3, 8
# No call gets a further turn once it has had this much time.
PATIENCE_SECONDS = 0.3


def _seconds(call: Timed, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def _turn(call: Timed) -> float:
    """The best batch. The first call wakes the threads, so it stands alone only if it is long."""
    deadline = time.perf_counter() + TURN_SECONDS
    best = _seconds(call, 1)
    while best < 3 * TURN_SECONDS:
        best = min(best, _seconds(call, max(1, int(BATCH_SECONDS / best))))
        if time.perf_counter() > deadline:
            break
    return best


def race(*calls: Timed) -> list[float]:
    """The best time of each call. They take turns, so a noisy spell hits them alike."""
    turns: list[list[float]] = [[] for _ in calls]
    for done in range(1, MOST_TURNS + 1):
        for call, times in zip(calls, turns, strict=True):
            if sum(times) < PATIENCE_SECONDS:
                time.sleep(SETTLE_SECONDS)
                times.append(_turn(call))
                times.sort()
        if done >= FEWEST_TURNS and all(max(times[:2]) < AGREEMENT * times[0] for times in turns):
            break
    return [times[0] for times in turns]


def pin_threads(*starters: Timed) -> None:
    """Gives the caller one CPU, and spreads each pool that a starter creates over the others.

    Left alone, a woken thread may share its waker's core for longer than a turn lasts.
    """
    if not hasattr(os, "sched_setaffinity"):
        return
    cpus, threads = sorted(os.sched_getaffinity(0)), Path("/proc/self/task")
    for start in starters:
        earlier = set(threads.iterdir())
        start()
        for i, thread in enumerate(sorted(set(threads.iterdir()) - earlier), 1):
            os.sched_setaffinity(int(thread.name), {cpus[i % len(cpus)]})
    os.sched_setaffinity(0, cpus[:1])


def native_call(planned: NativePlan) -> Timed:
    """Plans, runs and releases on every call, since PyTorch too checks and plans each time."""
    workspace = allocate_workspace(planned.workspace_size)
    planned.run(workspace)  # raises if the call fails, which the timed calls do not look for
    # Arguments converted beforehand bring ctypes' cost near to that of PyTorch's compiled binding.
    dll = ctypes.PyDLL(str(planned.library.path))
    plan, run, release = dll.opc_plan, dll.opc_run, dll.opc_release
    size, executor = ctypes.c_uint64(), ctypes.c_void_p()
    described, size_out, executor_out = map(ctypes.byref, (planned.call, size, executor))
    address = ctypes.c_void_p(None if workspace is None else workspace.ctypes.data)

    def call() -> object:
        plan(described, size_out, executor_out)
        run(executor, described, address, size)
        release(executor)
        return workspace  # keeps it alive

    return call

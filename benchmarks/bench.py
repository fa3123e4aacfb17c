"""Times the native library beside PyTorch on the CPU, and prints a Markdown table."""

from __future__ import annotations

import argparse
import ctypes
import os
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

import ml_dtypes
import numpy as np
import torch

from cases import CASES, Array, Case
from opnative._abi import NativeLibrary, Plan, allocate_workspace, bundled_path

DTYPES = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
# Idle threads of either library spin for a while, and would take a core from the other.
SETTLE_SECONDS = 0.01
# Short calls are repeated for about this long, to be well above the clock's noise.
SAMPLE_SECONDS = 0.002
ATTEMPTS = 3


@dataclass(frozen=True)
class Timing:
    native: float
    peer: float
    # The bytes that must move in a second, over those of the faster of two plain copies.
    copy_share: float
    # PyTorch's threads wait for each other, so a busy machine can slow it a hundredfold.
    disturbed: bool


def as_tensor(array: Array) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def seconds(call: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def race(calls: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Each call's best time. They take turns, so that a noisy spell hits them alike."""
    best = [seconds(call, 1) for call in calls]
    for _ in range(rounds):
        for i, call in enumerate(calls):
            time.sleep(SETTLE_SECONDS)
            repeats = max(1, int(SAMPLE_SECONDS / best[i]))
            if best[i] < SETTLE_SECONDS:
                seconds(call, repeats)  # wakes the threads and warms the caches
            best[i] = min(best[i], seconds(call, repeats))
    return best


def native_call(library: NativeLibrary, planned: Plan) -> Callable[[], object]:
    """Plans, runs and releases on every call, since PyTorch too checks and plans each time."""
    workspace = allocate_workspace(planned.workspace_size)
    planned.run(workspace)  # raises if the call fails, which the timed calls do not look for
    address = 0 if workspace is None else workspace.ctypes.data
    dll, size, executor = library.dll, ctypes.c_uint64(), ctypes.c_void_p()

    def call() -> object:
        dll.opc_plan(planned.call, size, executor)
        dll.opc_run(executor, planned.call, address, size)
        dll.opc_release(executor)
        return workspace  # keeps it alive

    return call


def measure(library: NativeLibrary, case: Case, dtype: str, count: int, rounds: int) -> Timing:
    info = library.operators[case.op]
    inputs = [make(count, DTYPES[dtype]) for make in case.inputs]
    separate = []
    if not case.in_place:
        specs = library.infer(info, inputs, len(info.outputs), case.attrs)
        separate = [np.zeros(spec.shape, spec.dtype) for spec in specs]
    outputs = separate or [inputs[slot] for slot in case.in_place]
    tensors = [as_tensor(array) for array in (*inputs, *separate)]
    source, target = (np.ones(count, DTYPES[dtype]) for _ in range(2))
    with library.plan(info, inputs, outputs, case.attrs) as planned:
        calls: list[Callable[[], object]] = [
            native_call(library, planned),
            lambda: case.peer(*tensors),
            partial(as_tensor(target).copy_, as_tensor(source)),
            partial(np.copyto, target, source),
        ]
        for _ in range(ATTEMPTS):
            native, peer, copy, serial_copy = race(calls, rounds)
            if not (disturbed := copy > 3 * serial_copy + 1e-5):
                break
    moved = sum(array.nbytes for array in (*inputs, *outputs))
    return Timing(
        native, peer, (moved / native) / (2 * source.nbytes / min(copy, serial_copy)), disturbed
    )


def row(case: Case, dtype: str, power: int, timing: Timing) -> str:
    speedup = timing.peer / timing.native
    goal = ""
    if case.goals:
        wanted = case.goals[dtype != "float32"]
        goal = f"{wanted:g}x" + ("" if speedup >= wanted else ", missed")
    if timing.disturbed:
        goal = "not judged: the machine was busy"
    name = f"`{case.op}`" + (f", {case.label}" if case.label else "")
    times = f"{timing.native * 1e3:.3g} | {timing.peer * 1e3:.3g}"
    return (
        f"| {name} | {dtype} | 2^{power} | {times} | {speedup:.2f}x | {goal} "
        f"| {timing.copy_share:.0%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", action="append", help="a name or pattern; repeatable")
    parser.add_argument("--dtype", action="append", choices=DTYPES, help="repeatable")
    parser.add_argument(
        "--power", action="append", type=int, choices=range(4, 31), metavar="N",
        help="time 2^N elements; repeatable; the default is 24",
    )  # fmt: skip
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    cases = [c for c in CASES if any(fnmatchcase(c.op, pattern) for pattern in args.op or "*")]
    if not cases:
        parser.error(f"--op matches none of: {', '.join(dict.fromkeys(c.op for c in CASES))}")

    os.environ["OPCONFORM_THREADS"] = str(args.threads)
    torch.set_num_threads(args.threads)
    library = NativeLibrary(bundled_path())
    print(
        f"opconform: {library.runtime_info()}. PyTorch {torch.__version__}: "
        f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads. "
        f"Load average: {os.getloadavg()[0]:.1f}.\n"
    )
    print(
        "| Operator | dtype | Elements | opconform, ms | PyTorch, ms | Speed-up | Goal | Of copy |"
    )
    print("|---|---|---|--:|--:|--:|---|--:|")
    speedups = []
    for power in args.power or [24]:
        for case in cases:
            for dtype in args.dtype or DTYPES:
                timing = measure(library, case, dtype, 2**power, args.rounds)
                if not timing.disturbed:
                    speedups.append(timing.peer / timing.native)
                print(row(case, dtype, power, timing), flush=True)
    if speedups:
        print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(speedups):.2f}x")


if __name__ == "__main__":
    main()

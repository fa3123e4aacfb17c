"""Times whole runs of opconform beside a hand-written pytest suite, and measures how they grow.

python benchmarks/harness.py [small] [large] [growth] [memory] [reductions] [start]
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

OPCONFORM = [sys.executable, "-m", "opconform"]
BASELINE = Path(__file__).resolve().parent / "baseline/hardtanh_grad_suite.py"


def measure(command: Sequence[str], **env: str) -> tuple[float, float, float]:
    """Seconds, and the peak megabytes of the process and of its largest descendant."""
    started, peaks = time.perf_counter(), dict[int, float]()
    with psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | env) as process:
        while True:
            with contextlib.suppress(psutil.TimeoutExpired):
                code = process.wait(0.05)
                break
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                for each in (process, *process.children(recursive=True)):
                    status = Path(f"/proc/{each.pid}/status").read_text()
                    peaks[each.pid] = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    if code:
        sys.exit(f"failed: {' '.join(command)}")
    own = peaks.pop(process.pid, 0)
    return time.perf_counter() - started, own, max(peaks.values(), default=0)


def run(shapes: Sequence[int], dtype: str = "float16") -> tuple[float, float, float]:
    rows = (f'c{i},hardtanh_grad,"(({n},),({n},))",{dtype}\n' for i, n in enumerate(shapes))
    Path("cases.csv").write_text(
        "testcase_name,op_name,input_shapes,input_dtypes\n" + "".join(rows)
    )
    return measure([*OPCONFORM, "run", "cases.csv", "--jobs", "2", "--results", "results.jsonl"])


def against_pytest(cases: int, elements: int) -> None:
    pytest = [sys.executable, "-m", "pytest", "-q", "-c", os.devnull, "-p", "no:cacheprovider"]
    sizes = {"CASES": str(cases), "ELEMENTS": str(elements), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ours = run([elements] * cases)[0]
    serial = measure([*pytest, str(BASELINE)], **sizes)[0]
    parallel = measure([*pytest, "-p", "xdist", "-n", "2", str(BASELINE)], **sizes)[0]
    print(
        f"{cases:,} cases of {elements:,}: opconform {ours:.1f} s; pytest {serial:.1f} s "
        f"({serial / ours:.2f}x); pytest -n 2 {parallel:.1f} s ({parallel / ours:.2f}x)"
    )


def growth() -> None:
    for count in (10_000, 100_000):
        seconds, parent, _ = run([1 + i % 2000 for i in range(count)])
        print(f"{count:,} rows: {seconds:.1f} s, parent {parent:.0f} MB")


def memory() -> None:
    for dtype, size in (("float32", 4), ("float16", 2)):
        seconds, _, worker = run([2**27], dtype)
        tensors = 3 * 2**27 * size / 1e6
        print(f"2^27 {dtype}: {seconds:.1f} s, worker {worker:.0f} MB, tensors {tensors:.0f} MB")


def reductions() -> None:
    axis, elements = "{'axes':[0]}", 2**26
    for op, shapes, dtypes, attrs, size in (
        ("reduce_sum", f"({elements},),(1,)", "('float16','int32')", axis, 2 * elements),
        ("reduce_max", "(8192,8192),(1,)", "('float32','int32')", axis, 4 * elements),
        ("mat_mul_v3", "(4096,4096),(4096,4096)", "float32", "", 12 * 4096**2),
    ):
        head = "op_name,input_shapes,input_dtypes,attributes"
        Path("cases.csv").write_text(f'{head}\n{op},"{shapes}","{dtypes}",{attrs}\n')
        seconds, _, worker = measure([*OPCONFORM, "run", "cases.csv"])
        print(
            f"{op} {shapes}: {seconds:.1f} s, worker {worker:.0f} MB, tensors {size / 1e6:.0f} MB"
        )


def start() -> None:
    Path("cases.csv").write_text('op_name,input_shapes,input_dtypes\nrelu,"(5,)",float32\n')
    for words in (["--help"], ["ops", "relu"], ["ops", "conv2dv2"], ["run", "cases.csv"]):
        seconds = min(measure([*OPCONFORM, *words])[0] for _ in range(5))
        print(f"{' '.join(words)}: {seconds:.2f} s")


PARTS = {
    "small": lambda: against_pytest(10_000, 1024),
    "large": lambda: against_pytest(24, 2**22),
    "growth": growth,
    "memory": memory,
    "reductions": reductions,
    "start": start,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name in sys.argv[1:] or PARTS:
            PARTS[name]()

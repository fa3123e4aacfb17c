"""How often two timed runs of one kernel are called different, and how often a slowdown shows.

    python benchmarks/timing_noise.py --runs 6 cpu py torch

Every ordered pair of runs is compared, case by case. A slowdown is simulated by scaling the later
times. `py` is also run with kernels that do their work twice and three times.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from opconform._model.timing import Pace
from opconform._report.results_file import read_results

FACTORS = (1, 1.5, 2, 3)
REPEATS = (2, 3)
ROWS = """testcase_name,op_name,input_shapes,input_dtypes
a,exp,"(4,100) | (50,700) | (300,1000)",float32|float16
b,neg,"(4,100) | (50,700) | (1000,1000)",float32|float16
c,log_softmax_v2,"(4,100) | (50,700) | (300,1000)",float32|float16
"""
KERNELS = """
import numpy as np
import scipy.special

def exp(x):
    for _ in range({repeats}):
        y = np.exp(x.astype(np.float32)).astype(x.dtype)
    return y

def neg(x):
    for _ in range({repeats}):
        y = -x
    return y

def log_softmax_v2(x):
    for _ in range({repeats}):
        y = scipy.special.log_softmax(x.astype(np.float64), -1).astype(x.dtype)
    return y
"""


def timings(folder, backend, repeats):
    (folder / f"kernels{repeats}.py").write_text(KERNELS.format(repeats=repeats))
    spec = f"py:kernels{repeats}.py" if backend == "py" else backend
    words = ["run", "rows.csv", "--time", "--jobs=1", "--backend", spec, "--results=timed.jsonl"]
    subprocess.run([sys.executable, "-m", "opconform", *words], cwd=folder, capture_output=True)
    return {r.id: r.timing for r in read_results(folder / "timed.jsonl").results if r.timing}


def scaled(timing, factor):
    names = ("median", "low", "high", "floor")
    times = {name: getattr(timing, name) * factor for name in names}
    return replace(timing, **times, rounds=tuple(each * factor for each in timing.rounds))


def report(title, pairs_of_runs, factor=1):
    paces = Counter(
        scaled(new[name], factor).pace(old[name])
        for old, new in pairs_of_runs
        for name in old.keys() & new.keys()
    )
    shares = (f"{paces[pace]} {pace} ({paces[pace] / paces.total():.0%})" for pace in Pace)
    print(f"{title}: {paces.total()} comparisons: {', '.join(shares)}")


def report_all(runs):
    for (backend, repeats), own in runs.items():
        if repeats > 1:
            report(f"{backend}, {repeats}x the work", itertools.product(runs[backend, 1], own))
        else:
            for factor in FACTORS:
                report(f"{backend}, {factor}x the time", itertools.permutations(own, 2), factor)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="+")
    parser.add_argument("--runs", type=int, default=6)
    args = parser.parse_args()
    runs = {(backend, 1): [] for backend in args.backends}
    runs |= {("py", repeats): [] for repeats in REPEATS if "py" in args.backends}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "rows.csv").write_text(ROWS)
        for _, contender in itertools.product(range(args.runs), runs):
            runs[contender].append(timings(folder, *contender))
    report_all(runs)


if __name__ == "__main__":
    main()

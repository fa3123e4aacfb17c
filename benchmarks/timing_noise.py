"""How often two timed runs of one kernel are called different, and how often a slowdown shows.

    python benchmarks/timing_noise.py --runs 6 cpu py torch

Every ordered pair of runs is compared, case by case. A slowdown is made by scaling the later times.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from opconform._report.results_file import read_results

FACTORS = (1, 1.3, 1.5, 2, 3)
ROWS = """testcase_name,op_name,input_shapes,input_dtypes
a,exp,"(4,100) | (50,700) | (300,1000)",float32|float16
b,neg,"(4,100) | (50,700) | (1000,1000)",float32|float16
c,log_softmax_v2,"(4,100) | (50,700) | (300,1000)",float32|float16
"""
KERNELS = """
import numpy as np
import scipy.special

def exp(x):
    return np.exp(x.astype(np.float32)).astype(x.dtype)

def neg(x):
    return -x

def log_softmax_v2(x):
    return scipy.special.log_softmax(x.astype(np.float64), -1).astype(x.dtype)
"""


def timings(folder, backend):
    spec = "py:kernels.py" if backend == "py" else backend
    words = ["run", "rows.csv", "--time", "--jobs=1", "--backend", spec, "--results=timed.jsonl"]
    subprocess.run([sys.executable, "-m", "opconform", *words], cwd=folder, capture_output=True)
    return {r.id: r.timing for r in read_results(folder / "timed.jsonl").results if r.timing}


def report(backend, runs):
    pairs = [
        (old[name], new[name])
        for old, new in itertools.permutations(runs, 2)
        for name in old.keys() & new.keys()
    ]
    naive = sum(new.median > 1.1 * old.median for old, new in pairs)
    print(f"{backend}: {len(pairs)} comparisons; the median is over 10% longer in {naive}")
    for factor in FACTORS:
        count = sum(replace(new, floor=new.floor * factor).slower_than(old) for old, new in pairs)
        print(f"  {factor}x the time: {count} called slower ({count / len(pairs):.1%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="+")
    parser.add_argument("--runs", type=int, default=6)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "rows.csv").write_text(ROWS)
        (folder / "kernels.py").write_text(KERNELS)
        turns = [[timings(folder, each) for each in args.backends] for _ in range(args.runs)]
    for backend, runs in zip(args.backends, zip(*turns, strict=True), strict=True):
        report(backend, runs)


if __name__ == "__main__":
    main()

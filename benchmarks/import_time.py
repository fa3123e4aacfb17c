"""The CPU time that importing opnative adds to importing numpy. Exits 1 if it is 100 ms or more."""

import os
import subprocess
import sys
import tempfile

GOAL_MS = 100
RUNS = 7

PROGRAM = """
import time
start = time.thread_time()
import numpy
with_numpy = time.thread_time()
import opnative
with_package = time.thread_time()
from opnative import nd, sym
nd.hardtanh, sym.hardtanh
end = time.thread_time()
print(with_numpy - start, with_package - with_numpy, end - with_numpy)
print(len(opnative.load().operators))
"""


def main() -> int:
    # The first run writes bytecode, which an installed package comes with.
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", PROGRAM]
        runs = [subprocess.check_output(command, env=env).split() for _ in range(RUNS)]
    numpy, package, ready = (min(float(run[i]) for run in runs) * 1e3 for i in range(3))
    print(f"import numpy                  {numpy:5.1f} ms")
    print(
        f"import opnative               {package:5.1f} ms more ({package / numpy:.2f} of numpy's)"
    )
    print(
        f"with nd and sym, {int(runs[0][3]):3} operators {ready:4.1f} ms more ({ready / numpy:.2f})"
    )
    return int(ready >= GOAL_MS)


if __name__ == "__main__":
    sys.exit(main())

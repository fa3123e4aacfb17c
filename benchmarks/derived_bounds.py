"""What a derived bound costs, beside the same reference on float64 arrays.

python benchmarks/derived_bounds.py
"""

import inspect
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import opconform
from opref import Operator
from opref.spec import Spec
from timing import race

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.append(str(TESTS))
from support import llm  # noqa: E402

QUICK = """
import opconform
from support.llm import rope, rope_kernel
opconform.verify(rope_kernel(), rope, quick=True).assert_ok()
"""


@opconform.reference(shapes="M K, K N, N")
def linear_gelu(x, weight, bias):
    h = x @ weight + bias
    return 0.5 * h * (1 + np.tanh(0.7978845608 * (h + 0.044715 * h * h * h)))


@opconform.reference(shapes="M N")
def softmax(x):
    terms = np.exp(x - x.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


@opconform.reference(shapes="M K, K N")
def matmul(a, b):
    return a @ b


CALLS = {
    llm.rope: [(1024, 16, 128), (1024, 64), (1024, 64)],
    llm.norm_quant: [(512, 4096), (512, 4096), (4096,)],
    llm.attention: [(1, 8, 512, 64), (1, 2, 512, 64), (1, 2, 512, 64)],
    linear_gelu: [(1024, 1024), (1024, 1024), (1024,)],
    softmax: [(1024, 2048)],
    matmul: [(1024, 1024), (1024, 1024)],
}


def peak_bytes(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def in_float64(op: Operator, inputs: list[np.ndarray]) -> object:
    return inspect.unwrap(op.function)(*(x.astype(np.float64) for x in inputs))


def compare(op: Operator, shapes: list[tuple[int, ...]], dtype: str) -> str:
    rng = np.random.default_rng(0)
    inputs = [rng.uniform(-2, 2, shape).astype(dtype) for shape in shapes]
    call = op.plan([Spec(shape, dtype) for shape in shapes], {})
    plain, bounded = partial(in_float64, op, inputs), partial(op.evaluate, call, inputs)
    times = np.min([race(plain, bounded) for _ in range(8)], axis=0)
    memory = peak_bytes(bounded) / peak_bytes(plain)
    return f"{times[0] * 1e3:.0f} ms | {times[1] / times[0]:.1f}x | {memory:.1f}x"


if __name__ == "__main__":
    for op, shapes in CALLS.items():
        for dtype in ("float32", "float16"):
            print(f"| `{op.name}` | {dtype} | {compare(op, shapes, dtype)} |", flush=True)
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", QUICK], cwd=TESTS, check=True)
    print(f"A quick check of RoPE, Python's start included: {time.perf_counter() - started:.1f} s")

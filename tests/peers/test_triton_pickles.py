"""A Triton kernel reaches a fresh worker, where it compiles for a GPU. None is needed for that."""

import subprocess
import sys

import pytest

pytest.importorskip("triton")
pytestmark = pytest.mark.peers

CELL = """
import triton
import triton.language as tl

WIDTH, SCALE = tl.constexpr(64), tl.constexpr(3.0)

@triton.jit
def scaled(x):
    return x * SCALE

@triton.autotune([triton.Config({}, num_warps=2)], key=["n"])
@triton.jit(do_not_specialize=["n"])
def blocks(x, n, BLOCK: tl.constexpr = WIDTH):
    at = x + tl.arange(0, BLOCK)
    tl.store(at, scaled(tl.load(at)))

def kernel(x):
    return blocks
"""
NOTEBOOK = f"""
import linecache, sys
import opref
from opconform._verify import packing
from opconform._verify.subject import Subject

linecache.cache["<cell>"] = 0, None, {CELL!r}.splitlines(True), "<cell>"
exec(compile({CELL!r}, "<cell>", "exec"))
sys.stdout.buffer.write(packing.by_value(Subject(kernel, opref.get("neg"), "torch", "cuda")))
"""
WORKER = """
import pickle, sys
import triton
from triton.backends.compiler import GPUTarget

tuned = pickle.load(sys.stdin.buffer).kernel(None)
types = {"x": "*fp32", "n": "i32", "BLOCK": "constexpr"}
source = triton.compiler.ASTSource(tuned.fn, types, {"BLOCK": 64})
print(tuned.configs[0].num_warps, tuned.fn.do_not_specialize)
print(triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ttir"])
"""


def test_a_kernel_from_a_notebook_compiles_in_another_process(tmp_path, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    packed = subprocess.check_output([sys.executable, "-c", NOTEBOOK])
    said = subprocess.check_output([sys.executable, "-c", WORKER], input=packed).decode()
    assert said.startswith("2 ['n']\n")
    assert "dense<3.000000e+00> : tensor<64xf32>" in said

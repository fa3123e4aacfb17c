"""Entries of a plug-in's `tolerance` that TTK refuses, or that outrank `--compare`."""

import pytest

from support.harness import opconform

SPECS = """
import numpy as np
class CodesTestSpec:
    tolerance = {"int8": {"standard": "quant"}, "int32": {"standard": "quant"}}
    def golden(x):
        return x.astype(np.int8)
class SameTestSpec:
    tolerance = {"float32": {"threshold": 1e-9}}
    def golden(x):
        return x
"""
KERNELS = """
def codes(x, out):
    out[...] = x.astype("int8") + 1
def same(x):
    return x.copy()
"""
ROWS = """testcase_name,op_name,input_shapes,input_dtypes,output_shapes,output_dtypes
code,codes,"(9,)",float32,"(9,)",int8
index,codes,"(9,)",float32,"(9,)",int32
count,codes,"(9,)",int32,"(9,)",int8
threshold,same,"(9,)",float32,"(9,)",float32
"""


@pytest.mark.parametrize(
    ("compare", "code", "threshold"),
    [("bound", "pass", "error"), ("close", "pass", "pass"), ("binary", "fail", "pass")],
)
def test_quant_and_threshold(tmp_path, compare, code, threshold):
    for name, text in (("specs.py", SPECS), ("k.py", KERNELS), ("rows.csv", ROWS)):
        (tmp_path / name).write_text(text)
    words = ("--plugin=specs.py", "--backend=py:k.py", f"--compare={compare}")
    done = opconform(tmp_path, "run", "rows.csv", *words)
    expected = {"code": code, "index": "error", "count": "error", "threshold": threshold}
    assert done.statuses() == expected
    assert "not for int32" in str(done.results["index"])
    assert "with a float input" in str(done.results["count"])

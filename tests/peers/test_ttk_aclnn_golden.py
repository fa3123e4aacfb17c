"""An aclnn golden gets every C parameter in order, with torch tensors."""

import pytest

from support.harness import opconform

pytestmark = pytest.mark.peers

GOLDEN = """
import torch
__golden__ = {"aclnn": {"aclnnShift": "shift"}}
__input__ = {"aclnn": {"aclnnShift": "inputs"}}

def inputs(x, amount, out, **kwargs):
    x.abs_()

def shift(x, amount, out, **kwargs):
    assert isinstance(x, torch.Tensor) and out.shape == x.shape
    return torch.sqrt(x) + amount
"""
KERNEL = """
def aclnnShift(x, amount):
    assert x.min() >= 0
    return (x.astype("f") ** 0.5 + 3).astype(x.dtype)
"""
ROWS = """\
testcase_name;api_name;tensor_view_shapes;tensor_dtypes;attributes
right;aclnnShift;((4,9),(4,9));('bf16',);{'amount':3}
wrong;aclnnShift;((4,9),(4,9));('bf16',);{'amount':4}
"""


def test_an_aclnn_golden(tmp_path):
    for name, text in {"golden.py": GOLDEN, "rows.csv": ROWS, "kernel.py": KERNEL}.items():
        (tmp_path / name).write_text(text)
    run = opconform(
        tmp_path, "run", "rows.csv", "--plugin", "golden.py", "--backend", "py:kernel.py"
    )
    assert run.statuses() == {"right": "pass", "wrong": "fail"}, run.out

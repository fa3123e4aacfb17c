"""An aclnn golden gets every C parameter in order, with torch tensors."""

import pytest

from support.harness import opconform

pytestmark = pytest.mark.peers

GOLDEN = """
import torch
__golden__ = {"aclnn": {"aclnnShift": "shift", "aclnnLine": "line"}}
__input__ = {"aclnn": {"aclnnShift": "inputs", "aclnnLine": "line_inputs"}}
__spec__ = {"aclnnFlip": "Flip", "flip": "Flip"}

class Flip:
    golden = "torch.neg"

def line_inputs(x, slope, count, bias, out, **kwargs):
    return [x.abs()]

def line(x, slope, count, bias, out, **kwargs):
    assert (slope.dtype, bias.dtype, type(count)) == (torch.float16, torch.float32, int)
    return x * slope.item() + bias.item() * count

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

def aclnnLine(x, slope, count, bias):
    assert x.min() >= 0 and 5 <= slope <= 6
    return x * slope + bias * 2

def aclnnFlip(x):
    return -x

flip = aclnnFlip
"""
ROWS = """\
testcase_name;api_name;tensor_view_shapes;tensor_dtypes;attributes;scalar_dtypes;scalar_data_ranges
drawn;aclnnLine;((9,),(9,));fp32;{'count':2,'bias':0.5};('fp16','fp32');(5,6)
miscounted;aclnnLine;((9,),(9,));fp32;{'count':3,'bias':0.5};('fp16','fp32');(5,6)
dotted;aclnnFlip;((9,),(9,));fp32
right;aclnnShift;((4,9),(4,9));('bf16',);{'amount':3}
wrong;aclnnShift;((4,9),(4,9));('bf16',);{'amount':4}
"""
KERNEL_ROWS = """\
testcase_name;op_name;input_shapes;input_dtypes;output_shapes;output_dtypes
dotted_kernel;flip;(9,);bf16;(9,);bf16
"""


def test_an_aclnn_golden(tmp_path):
    files = {"golden.py": GOLDEN, "rows.csv": ROWS, "more.csv": KERNEL_ROWS, "kernel.py": KERNEL}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    run = opconform(tmp_path, "run", ".", "--plugin", "golden.py", "--backend", "py:kernel.py")
    assert run.statuses() == {
        **dict.fromkeys(["right", "drawn", "dotted", "dotted_kernel"], "pass"),
        **dict.fromkeys(["wrong", "miscounted"], "fail"),
    }, run.out

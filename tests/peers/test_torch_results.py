"""A `py:` kernel may return PyTorch's tensors."""

import pytest

from support.harness import opconform

pytestmark = pytest.mark.peers

KERNEL = """
import numpy as np, torch
def neg(x):
    tensor = torch.tensor(x.astype(np.float32), requires_grad=True).to(getattr(torch, x.dtype.name))
    return {3: -tensor, 4: tensor, 5: tensor.to("meta")}[x.size]
"""


def test_a_tensor_that_requires_grad_is_judged_on_its_values(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    rows = ["testcase_name,op_name,input_shapes,input_dtypes", "n,neg,3|4|5,float32|bfloat16"]
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    run = opconform(tmp_path, "run", "cases.csv", "--backend", "py:kernel.py", "--jobs", 1)
    assert run.statuses() == {
        f"n/{size}/{dtype}": status
        for size, status in {3: "pass", 4: "fail", 5: "fail"}.items()
        for dtype in ("float32", "bfloat16")
    }

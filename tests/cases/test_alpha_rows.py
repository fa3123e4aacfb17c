"""Rows of add and sub whose alpha is not 1."""

import contextlib

import numpy as np
import pytest

import opref
from opconform._backends import load_backend
from opconform._data import draw
from opconform._judge.verdict import judge_case
from opconform._model.result import Status
from opconform._model.settings import Settings

ONE, TWO, THREE = (f"((4,3),)*{count}" for count in (1, 2, 3))
ROWS = [
    ("aclnnAdd", THREE, "fp32", {"alpha": 0.3}),
    ("aclnnAdd", THREE, "int8", {"alpha": 100}),
    ("aclnnSub", THREE, "bf16", {"alpha": 2}),
    ("aclnnSub", THREE, "int32", {"alpha": 3}),
    ("aclnnAdds", TWO, "fp16", {"alpha": -2, "other": 1.5}),
    ("aclnnInplaceAdd", TWO, "fp32", {"alpha": 2}),
    ("torch.add", ONE, "fp32", {"alpha": 2, "other": 0.25}),
    ("torch.sub", TWO, "fp16", {"alpha": 0.5}),
    ("torch.Tensor.add_", TWO, "int64", {"alpha": 2}),
    ("torch.Tensor.sub_", ONE, "fp32", {"other": 3}),
]


def case_of(read, api, shapes, dtype, attrs):
    cells = {"tensor_view_shapes": shapes, "tensor_dtypes": dtype, "attributes": str(attrs)}
    return read.case(api_name=api, **cells)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row[0]}-{row[2]}")
def test_the_contract_computes_what_the_function_does(read, row):
    case, (api, *_, attrs) = case_of(read, *row), row
    op = opref.get(case.op)
    call, inputs = draw(case, op, 0)
    x, other = (each.astype(np.float64) for each in inputs[:2])
    term = attrs.get("alpha", 1) * attrs.get("other", other)
    expected = x - term if "sub" in api.lower() else x + term
    expected = expected.astype(int).astype(np.int8) if row[2] == "int8" else expected
    np.testing.assert_allclose(op.evaluate(call, inputs)[0].value, expected, atol=1e-6)
    assert case.aliases == ({0: 0} if "Inplace" in api or api.endswith("_") else {})


@pytest.mark.parametrize(("name", "rows"), [("cpu", ROWS), ("aclnn-cpu", [ROWS[0], *ROWS[2:6]])])
def test_the_bundled_kernels_pass(read, name, rows):
    with contextlib.closing(load_backend(name)) as backend:
        for case in (case_of(read, *row) for row in rows):
            result = judge_case(case, opref.get(case.op), backend, Settings())
            assert result.status is Status.PASS, (case.api, result.findings)


def test_an_unsigned_tensor_cannot_hold_a_negated_alpha(read):
    cells = {"tensor_view_shapes": THREE, "tensor_dtypes": "uint8", "attributes": "{'alpha':2}"}
    assert read.failure(api_name="aclnnSub", **cells).startswith("unsupported")

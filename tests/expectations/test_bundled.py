"""No bundled file excuses a kernel that returns zeros. This needs none of the libraries."""

import functools
import itertools
import tomllib
from collections import defaultdict

import numpy as np
import pytest

import opref
from opconform._backends.base import Backend
from opconform._expectations.file import Expectations
from opconform._judge.verdict import judge_case
from opconform._model.settings import Settings
from opconform._probes import probes
from opref.dtypes import round_to
from opref.spec import Spec
from support.harness import ROOT

FILES = sorted(path.name for path in (ROOT / "expectations").glob("*.toml"))


class Zeroes(Backend):
    """Right, but for one output."""

    def __init__(self, position):
        self.position = position

    def run(self, call):
        inputs = [buffer.array.copy() if buffer else None for buffer in call.inputs]
        outputs = [buffer.tensor.dtype for buffer in call.outputs]
        specs = [b and Spec(b.tensor.shape, b.tensor.dtype, b.array) for b in call.inputs]
        planned = call.op.plan(specs, call.attrs, outputs[: len(call.op.outputs)])
        for buffer, estimate in zip(call.outputs, call.op.evaluate(planned, inputs), strict=True):
            buffer.array[...] = round_to(estimate.value, buffer.tensor.dtype)
        call.outputs[self.position].array[...] = 0


@functools.cache
def expectations(name):
    return Expectations(Settings(expect=str(ROOT / "expectations" / name)), print)


def status(case, position):
    return judge_case(case, opref.get(case.op), Zeroes(position), Settings()).status


def concerned(path):
    """The operators that an entry names. Nothing in the file touches the others."""
    content = tomllib.loads(path.read_text())
    entries = [*content.get("known", ()), *content.get("profile", {}).get("approximate", ())]
    return sorted({str(name) for entry in entries for name in np.ravel(entry["op"])})


@pytest.mark.parametrize("name", FILES)
def test_no_budget_admits_zero(name):
    notes = []
    Expectations(Settings(expect=str(ROOT / "expectations" / name), soc="any"), notes.append)
    assert notes == []


@pytest.mark.parametrize(
    ("name", "op"), [(name, op) for name in FILES for op in concerned(ROOT / "expectations" / name)]
)
def test_an_output_of_zeros_fails_in_every_dtype(name, op):
    declared, operator = expectations(name), opref.get(op)
    cases = defaultdict(list)
    for group in ("dtype", "value"):  # ordinary data comes first, and nearly always decides
        for case in probes(operator, [group]):
            cases[case.tensors[0].dtype].append(declared.admit(case))
    assert cases
    for (dtype, some), position in itertools.product(cases.items(), range(len(operator.outputs))):
        if not any(status(case, position) == "fail" for case in some):
            # Zeros may be right, as for isinf of an integer.
            assert {status(case, position) for case in some} <= {"pass", "skipped"}, dtype

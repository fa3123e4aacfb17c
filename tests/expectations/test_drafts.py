"""A draft for kernels like an accelerator's is short, holds on other data, and sees a new fault."""

import tomllib
from types import SimpleNamespace

import numpy as np
import pytest

import opref
from opconform._backends.python import PythonBackend
from opconform._expectations import drafting
from opconform._expectations.file import Expectations
from opconform._judge.verdict import judge_case
from opconform._model.case import Case
from opconform._model.settings import Settings
from opconform._probes import probes
from opconform._probes.quick import quick_subset
from support import npu_kernels

OPS = ("leaky_relu", "erf", "hardtanh_grad", "tanh", "swish")
GROUPS = ("dtype", "value", "boundary", "size", "attribute")


def cases_of(name, groups=GROUPS):
    found = probes(opref.get(name), groups)
    return [case for case in found if max(tensor.size for tensor in case.tensors) < 3000]


def results(cases, backend, seed=0, expect=None):
    """With no time for controls, since a draft must not depend on a diagnosis."""
    settings = Settings(seed=seed, expect=expect and str(expect), timeout=0)
    declared = Expectations(settings, pytest.fail)
    admitted = map(declared.admit, cases)
    return [
        declared.judge(judge_case(x, opref.get(x.op), backend, settings))
        if isinstance(x, Case)
        else x
        for x in admitted
    ]


def draft(path, *runs):
    stored = [SimpleNamespace(results=each, header={}) for each in runs]
    path.write_text(drafting.drafted(stored).text(path.parent))
    return tomllib.loads(path.read_text())


def red(*args, **keywords):
    return [result.id for result in results(*args, **keywords) if result.red]


@pytest.fixture(scope="module")
def npu(tmp_path_factory):
    path = tmp_path_factory.mktemp("npu") / "npu.toml"
    cases = [case for name in OPS for case in quick_subset(cases_of(name), opref.get(name))]
    backend = PythonBackend(npu_kernels.__file__)
    first = results(cases, backend)
    failed, file = {result.id for result in first if result.red}, draft(path, first)
    return SimpleNamespace(path=path, cases=cases, backend=backend, file=file, failed=failed)


def test_the_profile_comes_first_and_then_the_two_defects(npu):
    profile, known = npu.file["profile"], npu.file["known"]
    assert profile["flushes_subnormals"] == ["float16", "float32"]
    assert profile["arithmetic_in_own_dtype"]
    assert [each["name"] for each in profile["variant"]] == ["closed"]
    assert [each["op"] for each in profile["approximate"]] == ["erf"]
    assert 2e-7 < profile["approximate"][0]["absolute"] < 4e-6
    assert profile["lacks"] == [{"dtype": "bfloat16"}]
    swish, tanh = known
    assert (swish["op"], swish["tail"]) == ("swish", {"tile": 32})
    ((low, high),) = tanh["inputs"]["x"]
    assert (tanh["got"], 10 < low < 44.4, high) == ("nan", True, np.inf)
    assert "cases" not in npu.path.read_text().replace("failing cases", "")
    assert len(npu.path.read_text().splitlines()) < 35


def test_it_holds_on_another_seed(npu):
    assert red(npu.cases, npu.backend, 1, npu.path) == []


@pytest.mark.parametrize(
    ("op", "fault"),
    [
        ("leaky_relu", "inf"),
        ("erf", "coarser"),
        ("hardtanh_grad", "unbounded"),
        ("tanh", "nan"),
        ("tanh", "zero"),
        ("swish", "first"),
    ],
)
def test_it_sees_a_new_fault_in_the_cases_that_failed_before(npu, monkeypatch, op, fault):
    monkeypatch.setattr(npu_kernels, "NEW", fault)
    backend = PythonBackend.of({op: getattr(npu_kernels, op)})
    failed = (case for case in npu.cases if case.op == op and case.id in npu.failed)
    assert any(red([case], backend, 0, npu.path) for case in failed)


def test_it_sees_a_fix(npu):
    (example,) = (case for case in npu.cases if case.id == npu.file["known"][1]["example"])
    (result,) = results([example], PythonBackend.of({"tanh": opref.tanh}), 1, npu.path)
    assert result.status == "xpass"


def refuses_views(x):
    if not x.flags.c_contiguous:
        raise ValueError(f"strides {x.strides}")
    return -x


def refuses_empty(x):
    return -x if x.max() is not None else x


def refuses_odd(x):
    if x.size % 16 == 1:
        raise ValueError(f"cannot tile {x.shape}")
    return -x


def pads(x):
    return 1 - x if x.size % 8 else -x


def reads_as_dense(x):
    return -x if x.flags.c_contiguous else 1 - x


@pytest.mark.parametrize(
    ("kernel", "groups", "key"),
    [
        (refuses_views, ["layout"], 'layout = "non-contiguous", tensors = "inputs"'),
        (refuses_empty, ["dtype", "empty"], 'refuses_empty = ["neg"]'),
        (refuses_odd, ["size"], 'ValueError: cannot tile *"'),
        (pads, ["size"], "no_multiple_of"),
        (reads_as_dense, ["dtype", "layout"], 'layout = "non-contiguous"\ntensors = "inputs"'),
        (lambda x: -x * x.dtype.type(1.01), ["dtype", "size"], "max_share"),
    ],
)
def test_other_kinds_of_failure_need_no_ids_either(tmp_path, kernel, groups, key):
    cases = [case for case in cases_of("neg", groups) if case.tensors[0].dtype == "float32"][:40]
    backend, path = PythonBackend.of({"neg": kernel}), tmp_path / "x.toml"
    draft(path, results(cases, backend))
    assert key in path.read_text()
    assert "\ncases" not in path.read_text()
    assert red(cases, backend, 1, path) == []
    assert red(cases, PythonBackend.of({"neg": lambda x: kernel(x) * 2}), 1, path)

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


def softplus_too_large(x):
    wide = np.logaddexp(x.astype(np.float32), np.float32(0))
    return (wide * np.float32(1.02 if x.dtype == np.float16 else 1)).astype(x.dtype)


def sigmoid_table(x):
    grid = np.linspace(-16, 16, 2049)
    return np.asarray(np.interp(x, grid, 1 / (1 + np.exp(-grid)))).astype(x.dtype)


def log1p_naive(x):
    return np.log(1 + x.astype(np.float32)).astype(x.dtype)


def swish_narrow(x, scale):
    one = x.dtype.type(1)
    return x * (one / (one + np.exp(-(x.dtype.type(scale) * x))))


def value_cases(names, dtypes=("float16", "float32")):
    cases = (case for name in names for case in cases_of(name, ["dtype", "value"]))
    return [case for case in cases if case.tensors[0].dtype in dtypes]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_small_error_does_not_excuse_a_gross_one_at_the_edges(tmp_path, dtype):
    def worse(x):
        y = softplus_too_large(x)
        return np.where(x > 2e4, 0, y).astype(x.dtype) if x.dtype == dtype else y

    cases, path = value_cases(["softplus"]), tmp_path / "x.toml"
    backend = PythonBackend.of({"softplus": softplus_too_large})
    scaled, overflow = draft(path, results(cases, backend))["known"]
    assert scaled["dtype"] == overflow["dtype"] == "float16"
    assert scaled["max_share"] < 0.1
    assert overflow["inputs"]["x"][0][0] > 1e3
    assert red(cases, backend, 1, path) == []
    assert red(cases, PythonBackend.of({"softplus": worse}), 0, path)


def test_a_trait_stays_with_the_operator_that_shows_it(tmp_path):
    kernels = {"swish": swish_narrow, "log1p": log1p_naive, "sigmoid": sigmoid_table}
    kernels["leaky_relu"] = npu_kernels.leaky_relu
    cases, path = value_cases(kernels), tmp_path / "x.toml"
    profile = draft(path, results(cases, PythonBackend.of(kernels)))["profile"]
    assert profile["arithmetic_in_own_dtype"] == {"op": "swish"}
    assert profile["flushes_subnormals"]["op"] == "leaky_relu"
    assert red(cases, PythonBackend.of(kernels), 1, path) == []
    narrowed = PythonBackend.of({"log1p": lambda x: np.log(1 + x)})
    assert red(value_cases(["log1p"], ["float16"]), narrowed, 0, path)


def test_a_table_gets_a_budget_and_nothing_else(tmp_path):
    cases, path = value_cases(["sigmoid"], ["float32"]), tmp_path / "x.toml"
    backend = PythonBackend.of({"sigmoid": sigmoid_table})
    file = draft(path, results(cases, backend))
    assert list(file["profile"]) == ["approximate"]
    assert "known" not in file
    assert red(cases, backend, 0, path) == []


def test_a_case_that_the_budget_admits_is_no_example(tmp_path):
    def kernel(x):  # at -inf it errs by nearly all of the budget that the table gets
        return np.where(x == -np.inf, np.float32(7e-6), sigmoid_table(x))

    cases, path = value_cases(["sigmoid"], ["float32"]), tmp_path / "x.toml"
    backend = PythonBackend.of({"sigmoid": kernel})
    (entry,) = draft(path, results(cases, backend))["known"]
    assert (entry["dtype"], entry["inputs"]) == ("float32", {"x": [-np.inf]})
    assert red(cases, backend, 0, path) == []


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

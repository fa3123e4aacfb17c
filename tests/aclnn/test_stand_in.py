"""The binding on the stand-in, in this process."""

import contextlib
from collections import Counter

import numpy as np
import pytest

import opref
from opconform._backends.aclnn import StandInBackend
from opconform._casefiles import read_cases
from opconform._judge.verdict import judge_case
from opconform._model.layouts import dense_strides
from opconform._model.settings import Settings
from opconform._probes import probes
from opnative import NativeError
from opnative.aclnn import AclMemory, AclTensor, invoke, stand_in_home
from opref.dtypes import DTYPES, round_to
from support.harness import opconform


@pytest.fixture
def backend():
    with contextlib.closing(StandInBackend()) as opened:
        yield opened


@pytest.fixture
def call(backend):
    """Calls a function on dense arrays. Returns its status."""

    def tensor(x):
        memory = AclMemory(x.reshape(-1).view("u1") if x.size else np.zeros(32, "u1"), 0)
        return AclTensor(memory, x.dtype.name, x.shape, dense_strides(x.shape), 0, x.shape)

    def call(name, *values):
        arguments = [tensor(x) if isinstance(x, np.ndarray) else x for x in values]
        function = backend._installation.find(name)
        try:
            invoke(backend._runtime, function, arguments, lambda n: AclMemory(np.zeros(n, "u1"), 0))
        except NativeError as error:
            return error.status
        finally:
            assert backend._runtime.audit() == ""
        return 0

    return call


def judged(case, backend):
    return judge_case(case, opref.get(case.op), backend, Settings())


def ones(shape=(2, 3), dtype="float32"):
    return np.ones(shape, dtype)


DEEP = ones((1,) * 9)


@pytest.mark.parametrize(
    ("grad", "x", "out", "status"),
    [
        (ones(), ones(), ones(), 0),
        (None, ones(dtype="int32"), ones(), 161001),
        (DEEP, DEEP, None, 161001),
        (ones(0), ones(0), ones(0, "int32"), 161002),
        (ones(0), ones(0, "float16"), ones(0), 161002),
        (DEEP, DEEP, DEEP, 161002),
        (ones((1, 3)), ones(), ones(), 161002),
        (ones(0), ones(0), ones(0), 0),
        (ones(0), ones(0), ones(5, "float16"), 0),
        (ones(), ones(), ones((3, 2)), 561103),
        (ones(), ones(), ones(dtype="float16"), 561103),
        (ones(), ones(), DEEP, 561103),
    ],
)
def test_hardtanh_backward_checks_in_the_order_of_cann(call, grad, x, out, status):
    assert call("aclnnHardtanhBackward", grad, x, np.int8(2), np.float16(-1), out) == status
    assert call("aclnnHardtanhBackward", grad, x, None, np.float16(-1), out) == 161001


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_scalars_convert_as_numpy_does(call, dtype):
    tiny = float(np.array(1, "u2").view(DTYPES[dtype].numpy))
    values = [0.0, -0.0, 0.1, 2049, 2051, 257, 259, 65519.9, 65520, 1e39, -np.inf, np.nan]
    for value in (*values, tiny / 2, 1.5 * tiny, -1023.7 * tiny):
        wanted, out, wide = round_to([value], dtype), ones(1, dtype), ones(1)
        assert call("aclnnThreshold", ones(1, dtype), np.int64(2), np.float64(value), out) == 0
        assert call("aclnnThreshold", ones(1), np.int64(2), wanted[0], wide) == 0
        assert str(float(out[0])) == str(float(wide[0])) == str(float(wanted[0]))


def test_calls_that_no_contract_makes(call):
    x, out = np.array([[1, 5, 3], [8, -2, 4]], "float32"), ones()
    assert call("aclnnSub", x, ones(3), np.float32(2.5), out) == 0
    assert out.tolist() == (x - 2.5).tolist()
    assert call("aclnnClamp", x.astype("int32"), None, np.int64(3), low := ones(dtype="int32")) == 0
    assert low.tolist() == np.minimum(x, 3).tolist()
    assert call("aclnnArgMax", x, -2, True, at := ones((1, 3), "int64")) == 0
    assert at.tolist() == [[1, 0, 1]]
    assert call("aclnnAmax", x, [], False, top := ones(())) == 0
    assert top == 8
    assert call("aclnnLayerNorm", x, [3], None, None, 0.0, out, None, None) == 0
    assert np.allclose(out, (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True), atol=1e-6)
    assert call("aclnnLayerNorm", x, [2], None, None, 0.0, out, None, None) == 161002


def test_invalid_calls_reach_the_library(backend):
    results = [judged(case, backend) for case in probes(opref.get("hardtanh_grad"), ["invalid"])]
    statuses = {result.id.rpartition("/")[2]: result.status for result in results}
    assert statuses.pop("out-shape") == "unsupported"
    assert {"grad-null", "result-dtype", "grad-shape", "rank-9"} <= statuses.keys()
    assert set(statuses.values()) == {"pass"}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "rows.csv").write_text(text)
        return list(read_cases([tmp_path / "rows.csv"], opref.operators(), note=pytest.fail))

    return read


KERNEL_ROWS = """testcase_name,op_name,input_shapes,input_dtypes,layout
a,hardtanh_grad,"(5,7)",float16,transposed|step|offset|broadcast|reversed
b,is_nan,"(5,7)",float16,dense
"""


def test_layouts_and_operators_that_aclnn_lacks(backend, read):
    results = [judged(case, backend) for case in read(KERNEL_ROWS)]
    assert [result.status for result in results] == ["pass"] * 4 + ["unsupported"] * 2
    assert "negative strides" in results[4].findings[0].message
    assert "no aclnn function is known to run is_nan" in results[5].findings[0].message


def test_a_row_runs_the_function_that_it_names(backend, read, monkeypatch):
    (case,) = read(
        "testcase_name,api_name,tensor_view_shapes,tensor_dtypes,scalar_dtypes,attributes\n"
        "a,aclnnSwish,\"((3,),(3,))\",fp32,bf16,{'betaOptional':1}\n"
    )
    seen = []

    def repeating(*given):
        seen.append(given)
        return contextlib.nullcontext(lambda: 0)

    monkeypatch.setattr("opconform._backends.aclnn.repeating", repeating)
    judged(case, backend)
    assert (seen[0][1].name, seen[0][2][1].dtype.name) == ("aclnnSwish", "bfloat16")
    judged(case.with_origin(api=None, api_row=None), backend)
    assert seen[-1][1].name == "aclnnSilu"


@pytest.mark.parametrize(
    ("function", "times", "report"),
    [
        ("aclDestroyScalar", 0, "leak of 2 x aclScalar"),
        ("aclrtFree", 0, "bytes of device memory"),
        ("aclrtFree", 2, "double free"),
        ("aclrtSynchronizeStream", 0, "never synchronized"),
    ],
)
def test_a_slip_of_the_binding_fails_the_case(backend, read, monkeypatch, function, times, report):
    case, real = read(KERNEL_ROWS)[0], getattr(backend._runtime.c, function)
    with monkeypatch.context() as patch:
        patch.setattr(backend._runtime.c, function, lambda x: sum(real(x) for _ in range(times)))
        result = judged(case, backend)
    assert result.status == "fail"
    assert report in result.findings[0].message
    assert judged(case, backend).status == "pass"


def test_the_stand_in_serves_as_an_installation(tmp_path):
    (tmp_path / "rows.csv").write_text(KERNEL_ROWS)
    env = {"ASCEND_HOME_PATH": str(stand_in_home())}
    done = opconform(tmp_path, "run", "rows.csv", "--backend", "aclnn", "--devices", 7, env=env)
    assert (done.code, done.err) == (0, "")
    assert Counter(done.statuses().values()) == {"pass": 4, "unsupported": 2}


def test_kernels_that_cannot_be_loaded(tmp_path):
    (tmp_path / "rows.csv").write_text(KERNEL_ROWS)
    env = {"OPCONFORM_ACLNN_KERNELS": "absent.so"}
    done = opconform(tmp_path, "run", "rows.csv", "--jobs", 1, "--backend", "aclnn-cpu", env=env)
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert "cannot load the kernels: ./absent.so" in done.err

"""`--backend aclnn` on a mock installation that logs every call."""

import contextlib

import pytest

import opref
from opconform._backends import load_backend
from opconform._backends.base import DeviceLost, Rejected
from opconform._casefiles import read_cases
from opconform._data import draw
from opconform._judge.guarded_call import GuardedCall
from opconform._judge.verdict import judge_case
from opconform._model.errors import UsageError
from opconform._model.settings import Settings
from support.harness import opconform
from support.kernels import probe

COLUMNS = "testcase_name,api_name,tensor_view_shapes,tensor_dtypes"


def run(mock, rows, *words, **env):
    (mock.folder / "rows.csv").write_text(rows)
    words = ("run", "rows.csv", "--backend", "aclnn", "--jobs", 1, *words)
    return opconform(mock.folder, *words, env=mock.env | env)


@pytest.fixture
def judge(mock, monkeypatch):
    """In this process, which is quicker. Returns each case's status and findings as text."""

    def judge(rows, **env):
        for name, value in (mock.env | env).items():
            monkeypatch.setenv(name, value)
        (path := mock.folder / "rows.csv").write_text(rows)
        cases = read_cases([path], opref.operators(), note=pytest.fail)
        with contextlib.closing(load_backend("aclnn")) as backend:
            # A control could meet the size at which the mock aborts.
            cases = [case.with_options(diagnosed=False) for case in cases]
            results = [judge_case(case, opref.get(case.op), backend, Settings()) for case in cases]
        return [" ".join([r.status, *(f.message for f in r.findings)]) for r in results]

    return judge


def negations(*sizes):
    rows = (f'n{size},aclnnNeg,"(({size},),({size},))",fp32\n' for size in sizes)
    return f"{COLUMNS}\n{''.join(rows)}"


def said(done, case):
    return " ".join(finding["message"] for finding in done.results[case]["findings"])


def test_the_whole_protocol_in_order(mock):
    views = "tensor_storage_shapes,tensor_view_strides,tensor_view_offsets"
    row = 'view,aclnnNeg,"((3,),(3,))",fp32,"((4,5),None)","((2,),None)","(7,0)"'
    done = run(mock.install(), f"{COLUMNS},{views}\n{row}\n")
    assert (done.code, done.header["runtime"]) == (0, f"Mock910, {mock.home}")
    upload = ["aclrtMalloc", "aclrtMemcpy 1"]
    call = [
        *upload, "aclCreateTensor 3 2 7 20", *upload, "aclCreateTensor 3 1 0 3",
        "aclnnNegGetWorkspaceSize", *upload, "aclnnNeg", "aclrtSynchronizeStream",
        *["aclrtMemcpy 2"] * 3, *["aclDestroyTensor"] * 2, *["aclrtFree"] * 3,
    ]  # fmt: skip
    opening = ["aclInit", "aclrtSetDevice 0", "aclrtCreateStream"]
    closing = ["aclrtDestroyStream", "aclrtResetDevice 0", "aclFinalize"]
    assert mock.calls() == [[*opening, *call, *call, *closing]]


def test_guards_lie_on_the_device(mock, judge):
    mock.install()
    right, workspace, output = judge(negations(5, 14, 15))
    assert right == "pass"
    assert workspace.startswith("fail wrote 1 bytes past the workspace")
    assert output.startswith("fail wrote 4 bytes before output y")


def test_a_function_that_is_not_installed(mock, judge):
    mock.install()
    rows = negations(5).replace("aclnnNeg", "aclnnAbs")
    assert judge(rows) == ["unsupported the installation has no aclnnAbs"]


def test_a_custom_package_is_what_gets_tested(mock, judge):
    package = mock.install().package("mine")
    (result,) = judge(negations(5), ASCEND_CUSTOM_OPP_PATH=str(package))
    assert result.startswith("fail 5 of 5 elements")


def test_another_signature_is_reported_and_not_called(mock, judge):
    header = "aclnnStatus aclnnNegGetWorkspaceSize(aclTensor* out, aclTensor* self,"
    mock.install(header=f"{header} uint64_t* size, aclOpExecutor** executor);")
    (result,) = judge(negations(5))
    assert result.startswith("unsupported")
    assert "aclnn_anything.h declares aclnnNeg(aclTensor* out, aclTensor* self)" in result
    assert mock.calls() == [["aclInit", "aclFinalize"]]


@pytest.mark.parametrize(
    ("failing", "streams"),
    [("aclnnNegGetWorkspaceSize", 1), ("aclnnNeg", 1), ("aclrtSynchronizeStream", 2)],
)
def test_a_failure_is_told_and_spares_the_next_case(mock, judge, failing, streams):
    mock.install()
    first, second = judge(negations(5, 6), MOCK_FAIL=failing)
    assert first.startswith(
        f"fail a valid call failed: {failing}: EZ1001: the mock says no (status"
    )
    assert second == "pass"
    (calls,) = mock.calls()
    assert calls.count("aclrtMalloc") == calls.count("aclrtFree")
    assert calls.count("aclrtSetDevice 0") == calls.count("aclrtResetDevice 0") == streams
    assert "aclDestroyAclOpExecutor" not in calls


def test_a_full_device_skips_the_case(mock, judge):
    mock.install()
    (result,) = judge(negations(5), MOCK_FAIL="aclrtMalloc", MOCK_STATUS="207001")
    assert result.startswith("skipped the device is out of memory (aclrtMalloc")


def test_whoever_initialised_first_finalises(mock, judge):
    mock.install()
    assert judge(negations(5), MOCK_FAIL="aclInit", MOCK_STATUS="100002") == ["pass"]
    assert mock.calls()[0][-1] == "aclrtResetDevice 0"


def test_workers_never_share_a_device_though_they_crash(mock):
    done = run(mock.install(), negations(*range(1, 14)), "--jobs", 2, "--devices", "1,3")
    assert [case for case, status in done.statuses().items() if status != "pass"] == ["n13"]
    taken, holders = {}, {}
    for pid, call, *rest in map(str.split, (mock.folder / "log").read_text().splitlines()):
        if call == "aclrtSetDevice":
            taken[pid], holders[rest[0]] = rest[0], pid
        assert pid not in taken or holders[taken[pid]] == pid
    assert holders
    assert holders.keys() <= {"1", "3"}


def test_a_replaced_worker_takes_over_the_free_device(mock):
    run(mock.install(), negations(13, 1, 2, 3), "--jobs", 2, "--devices", "1,3")
    log = (mock.folder / "log").read_text().splitlines()
    devices = [line.split()[2] for line in log if " aclrtSetDevice " in line]
    assert devices.count("1") > 1  # the first worker got the case that crashes
    assert devices.count("3") == 1


def test_a_function_that_only_a_golden_plug_in_knows(mock):
    (mock.folder / "torch.py").touch()  # with no dtypes there, a golden gets numpy arrays
    (mock.folder / "golden.py").write_text(
        "__golden__ = {'aclnn': {'aclnnOdd': 'odd', 'aclnnInplaceNeg': 'neg'}}\n"
        "def odd(out, alpha, x, mask, **_): return -x\n"
        "def neg(selfRef, **_): return -selfRef\n"
    )
    given = "'alpha':1.5,'dims':[7,8],'flag':True,'eps':0.1,'mode':'tanh','dtype':'bf16'"
    start = 'aclnnOdd,"((5,),(5,),None)",fp32,"(0,)","(\'fp16\',)"'
    rows = (
        f"{COLUMNS},output_tensor_indexes,scalar_dtypes,attributes\n"
        f"right,{start},\"{{{given},'level':-3}}\"\n"
        f"wide,{start},\"{{{given},'level':300}}\"\n"
        f'short,{start},"{{{given}}}"\n'
        'in-place,aclnnInplaceNeg,"((5,),)",fp32\n'
    )
    done = run(mock.install(), rows, "--plugin", "golden.py")
    assert done.statuses()["right"] == done.statuses()["in-place"] == "pass"
    assert "cannot take 300 as int8_t level" in said(done, "wide")
    assert "needs level among the row's attributes" in said(done, "short")
    assert "aclnnOddGetWorkspaceSize 1:3e00 0 2:7 1 0.1 tanh 27 -3 0" in mock.calls()[0]


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"ASCEND_HOME_PATH": "/absent"}, "/absent is not a folder"),
        ({"MOCK_FAIL": "aclInit"}, "aclInit: EZ1001: the mock says no"),
        ({"ASCEND_CUSTOM_OPP_PATH": "cann/bad"}, r"libcust_opapi\.so: cannot be loaded"),
    ],
)
def test_an_installation_that_cannot_be_used(mock, judge, monkeypatch, env, cause):
    monkeypatch.chdir(mock.folder)
    mock.install().put("bad/op_api/lib/libcust_opapi.so", text="not ELF")
    with pytest.raises(UsageError, match=cause):
        judge(negations(5), **env)


@pytest.mark.parametrize(
    ("words", "env", "cause"),
    [
        ((), {"ASCEND_HOME_PATH": ""}, "no CANN installation: ASCEND_HOME_PATH is not set"),
        (("--devices", "0,4"), {}, "names device 4, but backend aclnn has devices 0 to 3"),
    ],
)
def test_one_line_says_what_is_missing(mock, words, env, cause):
    done = run(mock.install(), negations(5), *words, **env)
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert cause in done.err


def test_the_devices_memory_is_checked_after_a_refusal(mock, judge):
    mock.install()
    (said,) = judge(negations(16))
    assert "a valid call failed" in said
    assert "changed 1 of 16 elements (first at [0]) of input x" in said


@pytest.mark.parametrize(
    ("failing", "clean"), [("aclnnNegGetWorkspaceSize", True), ("aclrtSynchronizeStream", False)]
)
def test_a_fault_of_the_device_is_no_clean_refusal(mock, monkeypatch, failing, clean):
    for name, value in (mock.install().env | {"MOCK_FAIL": failing}).items():
        monkeypatch.setenv(name, value)
    case = probe("probe/neg/size/float32/7")
    call, inputs = draw(case, opref.neg, 0)
    with contextlib.closing(load_backend("aclnn")) as backend:
        refusal = GuardedCall(case, opref.neg, call.attrs, inputs).run(backend, 0).refusal
    assert type(refusal) is (Rejected if clean else DeviceLost)

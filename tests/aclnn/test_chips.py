"""The stand-in as an Ascend chip: what the harness must blame a kernel for, and what not."""

import contextlib
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pytest

import opref
from opconform._backends.aclnn import AclnnBackend, StandInBackend
from opconform._backends.aclnn_arguments import candidates
from opconform._backends.base import Rejected
from opconform._casefiles import read_cases
from opconform._data.declared_cases import sample_case
from opconform._expectations.file import Expectations
from opconform._judge import lacking_dtypes
from opconform._judge.verdict import judge_case
from opconform._model.case import Case
from opconform._model.layouts import lay_out
from opconform._model.settings import Settings
from opconform._model.sources import Values
from opconform._probes import probes
from opnative.aclnn import Installation, Runtime, stand_in_home
from opnative.aclnn._call import _Call
from opref.spec import Sample
from support.harness import opconform
from support.kernels import kinds

COLUMNS = "testcase_name,api_name,tensor_view_shapes,tensor_dtypes,attributes"


def judged(chip, cases, expect=None):
    expectations = Expectations(Settings(expect=expect), print)
    admitted = (expectations.admit(case.with_options(diagnosed=False)) for case in cases)
    with contextlib.closing(StandInBackend(chip)) as backend:
        return [
            judge_case(x, opref.get(x.op), backend, Settings()) if isinstance(x, Case) else x
            for x in admitted
        ]


def status(chip, case, expect=None):
    return judged(chip, [case], expect)[0].status


def case_of(name, *shapes, dtypes=("float32",), values=(), **attrs):
    op = opref.get(name)
    signature = next(s for s in op.signatures if s.inputs[: len(dtypes)] == dtypes)
    case = sample_case(op, "row", Sample(shapes), signature, attrs)
    pairs = zip_longest(case.inputs, values)
    inputs = (replace(x, source=Values(given)) if given else x for x, given in pairs)
    return case.with_call(inputs=case.inputs.like(inputs))


def rows(folder, *lines):
    (path := folder / "rows.csv").write_text("\n".join([COLUMNS, *lines, ""]))
    return list(read_cases([path], opref.operators(), note=pytest.fail))


def test_a_lacking_dtype_is_unsupported_for_one_reason_in_any_order():
    cases = [case_of("sign", shape, dtypes=("int8",)) for shape in ((32,), (3, 32), (0,), ())]
    for some in (cases, cases[::-1]):
        results = judged("A2", some)
        assert {result.status for result in results} == {"unsupported"}
        (reason,) = {result.findings[0].message for result in results}
        assert reason.startswith("aclnnSign refuses even the plainest call of int8 -> int8")
    assert status("A2", case_of("sign", (32,), dtypes=("int32",))) == "pass"
    assert status(None, cases[0]) == "pass"


def test_a_refusal_of_only_some_calls_is_a_failure():
    broadcast = case_of("softplus_v2_grad", (4, 32), (32,))
    (result,) = judged("A2", [broadcast])
    assert (result.status, kinds(result)) == ("fail", {"rejected"})
    assert status("A2", broadcast, "ascend-a2") == "unsupported"


@pytest.mark.parametrize(
    ("words", "verdict"), [("Tensor x not implemented for DT_FLOAT", "unsupported"), ("no", "fail")]
)
def test_with_no_plain_call_to_try_the_words_decide(words, verdict, monkeypatch):
    def refusing(*_):
        raise Rejected(f"aclnnAbsGetWorkspaceSize: {words}", 161002)

    monkeypatch.setattr(AclnnBackend, "run", refusing)
    assert status(None, case_of("abs", (8,))) == "unsupported"
    monkeypatch.setattr(lacking_dtypes, "signature_of", lambda *_: None)
    assert status(None, case_of("abs", (8,))) == verdict


def test_a_function_that_takes_only_tiny_tensors_does_not_lack_the_dtype(monkeypatch):
    def limited(backend, call, run=AclnnBackend.run):
        if call.inputs[0].tensor.size > 2:
            raise Rejected("aclnnAbsGetWorkspaceSize: not implemented for DT_FLOAT", 161002)
        run(backend, call)

    monkeypatch.setattr(AclnnBackend, "run", limited)
    assert status(None, case_of("abs", (8,))) == "fail"


def test_a_mix_of_dtypes_is_a_combination_of_its_own():
    mixed = case_of("lerp", (32,), (32,), (32,), dtypes=("float16", "float16", "float32"))
    plain = case_of("lerp", (32,), (32,), (32,), dtypes=("float16",) * 3)
    assert [result.status for result in judged("A2", [plain, mixed])] == ["pass", "unsupported"]


def test_a_function_that_refuses_everything_passes_no_invalid_call():
    results = judged("A2", probes(opref.square, ["invalid"]))
    assert {r.id.rpartition("/")[2] for r in results if r.status == "pass"} == {"x-null"}


def test_require_supported_wants_the_profile(tmp_path):
    rows(tmp_path, *(f'{d},aclnnSign,"((32,),(32,))",{d},' for d in ("int8", "int32")))
    words = "run", "rows.csv", "--backend=aclnn-cpu:a2", "--jobs=1", "--require-supported"
    bare, declared = opconform(tmp_path, *words), opconform(tmp_path, *words, "--expect=ascend-a2")
    assert bare.statuses() == declared.statuses() == {"int8": "unsupported", "int32": "pass"}
    assert (bare.code, declared.code) == (1, 0)
    assert "CPU stand-in for Ascend910B3" in declared.out


@pytest.mark.parametrize("chip", ["910", "310P", "A2", "950"])
def test_whole_blocks_are_stored(chip):
    odd, whole = case_of("abs", (7,)), case_of("abs", (8,))
    assert [kinds(result) for result in judged(chip, [odd, whole])] == [{"out-of-bounds"}, set()]
    assert status(chip, odd, f"ascend-{chip}") == "pass"


def test_a_dense_only_function(monkeypatch, tmp_path):
    case = case_of("abs", (4, 8))
    views = [
        case.with_call(**{side: tensors.like([replace(tensors[0], view=lay_out("step", (4, 8)))])})
        for side, tensors in (("inputs", case.inputs), ("outputs", case.outputs))
    ]
    monkeypatch.setenv("OPCONFORM_ACLNN_DENSE_ONLY", "aclnnNeg,aclnnAbs")
    refused, misplaced = judged(None, views)
    assert refused.findings[0].detail == {"status": 561000}
    assert "out-of-view" in kinds(misplaced)
    (path := tmp_path / "mine.toml").write_text("format = 1\n[profile]\ndense_only = true")
    statuses = [result.status for result in judged(None, [case, *views], str(path))]
    assert statuses == ["pass", "unsupported", "unsupported"]


def test_the_older_chips_saturate():
    case = case_of("abs", (16,), dtypes=("float16",), values=[(-np.inf, np.nan, *range(14))])
    assert [status(chip, case) for chip in ("910", "310P", "A2")] == ["fail", "fail", "pass"]
    assert status("910", case, "ascend-910") == status("310P", case, "ascend-310p") == "pass"


def test_determinism_is_switched_on(monkeypatch):
    op = opref.rms_norm_grad
    case = sample_case(op, "row", next(iter(op.arrange((4, 32)))), op.signatures[0])
    assert status("A2", case, "ascend-a2") == "pass"
    monkeypatch.setattr(Runtime, "_ask_for_determinism", lambda *_: None)
    (result,) = judged("A2", [case], "ascend-a2")
    assert kinds(result) & {"nondeterministic", "dirty-read"}


@pytest.mark.parametrize(
    "case",
    [
        case_of("adds", (16,), dtypes=("float16",), values=[(-0.75,) * 16], value=0.7),
        case_of("muls", (64,), dtypes=("bfloat16",), value=0.7),
        case_of(
            "addcdiv",
            *[(64,), (64,), (64,), (1,)],
            dtypes=("float16", "float16", "float16", "float32"),
            values=[None, None, None, (0.7,)],
        ),
        case_of("hard_shrink", (8,), values=[(-0.0, *range(7))], lambd=-0.5),
    ],
    ids=lambda case: case.op,
)
def test_a_scalar_that_the_host_changes(case, monkeypatch):
    assert status("A2", case) == "pass"
    monkeypatch.setattr(AclnnBackend, "scalar_readings", lambda *_: {})
    assert status("A2", case) == "fail"


def test_ascend_950_is_held_to_the_scalar_as_given():
    case = case_of("adds", (64,), dtypes=("float16",), value=0.7)
    assert status("950", case) == "pass"
    with contextlib.closing(StandInBackend("950")) as backend:
        assert not backend.scalar_readings(case)


def test_a_threshold_next_to_zero_would_run_another_kernel():
    cases = (case_of("threshold_grad_v2_d", (8,), (8,), threshold=x) for x in (1e-7, 2e-7))
    assert [result.status for result in judged(None, cases)] == ["unsupported", "pass"]


def test_add_n_is_its_own_kernel_unless_a_row_names_the_other(tmp_path):
    assert [api.name for api in candidates("add_n", None)] == ["aclnnAddN"]
    named = rows(tmp_path, 'sum,aclnnSum,"(((8,),(8,)),(8,))",fp32,')
    assert status(None, named[0]) == "pass"


def test_a_row_names_the_axes_of_its_tensors(tmp_path, monkeypatch):
    def noting(call, kind, *arguments, create=_Call._create):
        seen.extend(arguments[5:6] if kind == "Tensor" else ())
        return create(call, kind, *arguments)

    seen = []
    monkeypatch.setattr(_Call, "_create", noting)
    (path := tmp_path / "rows.csv").write_text(
        f"{COLUMNS},tensor_formats\n"
        "r,aclnnMul,\"((1,2,3,4),(4,),(1,2,3,4))\",fp32,,\"('nchw','NCHW','NHWC')\"\n"
    )
    assert status(None, *read_cases([path], opref.operators(), note=pytest.fail)) == "pass"
    assert seen[:3] == [0, 2, 1]


def test_the_in_place_functions_that_cann_has(tmp_path):
    cases = rows(
        tmp_path,
        'relu,aclnnInplaceRelu,"((9,),)",fp16,',
        "add,aclnnInplaceAdd,\"((2,3),(3,))\",fp32,{'alpha':1}",
        "adds,aclnnInplaceAdds,\"((9,),)\",fp32,\"{'other':2.5,'alpha':1}\"",
        'gelu,aclnnInplaceGelu,"((9,),)",fp32,',
    )
    assert [result.status for result in judged(None, cases)] == [*["pass"] * 3, "unsupported"]


@pytest.mark.parametrize("chip", ["910", "310P", "A2", "950"])
def test_a_run_names_the_profile_for_its_chip(chip, monkeypatch):
    monkeypatch.setenv("OPCONFORM_ACLNN_CHIP", chip)
    with contextlib.closing(AclnnBackend(Installation.at(stand_in_home()))) as backend:
        assert f"--expect ascend-{chip.lower()}," in backend.describe()


def test_an_unknown_chip(tmp_path):
    words = "run", "--op=abs", "--jobs=1"
    by_name = opconform(tmp_path, *words, "--backend=aclnn-cpu:A7")
    by_variable = opconform(
        tmp_path, *words, "--backend=aclnn-cpu", env={"OPCONFORM_ACLNN_CHIP": "A7"}
    )
    assert (by_name.code, by_variable.code) == (2, 2)
    assert "310P, A2" in by_name.err
    assert "310P, A2" in by_variable.err

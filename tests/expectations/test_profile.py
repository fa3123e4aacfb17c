"""Each trait admits the kernel that has it, and no other."""

import numpy as np
import pytest

import opref
from opconform._backends.base import Backend, Rejected
from opconform._checks.pieces import is_chunked
from opconform._data.declared_cases import sample_case
from opconform._expectations.file import Expectations
from opconform._judge.verdict import judge_case
from opconform._model.case import Case
from opconform._model.settings import Settings
from opconform._probes import probes
from opref.dtypes import finfo
from support.harness import ROOT

OPS = opref.operators()


class Kernel(Backend):
    def __init__(self, function):
        self.function = function

    def run(self, call):
        with np.errstate(all="ignore"):
            result = self.function(*(b.array for b in call.inputs), **call.attrs)
            call.outputs[0].array[...] = result


def verdicts(expectations, cases, function):
    admitted = [expectations.admit(case) for case in cases]
    return [
        judge_case(x, OPS[x.op], Kernel(function), Settings()) if isinstance(x, Case) else x
        for x in admitted
    ]


def statuses(*args):
    return {str(result.status) for result in verdicts(*args)}


def cases_of(op, *groups, dtype=None):
    found = probes(OPS[op], groups)
    return [case for case in found if {t.dtype for t in case.tensors} == {dtype} or not dtype]


def large(name):
    op = OPS[name]
    signature = next(s for s in op.signatures if set(s.inputs) == {"float32"})
    case = sample_case(op, "large", next(iter(op.arrange((600_000,)))), signature, None)
    assert is_chunked(case, op, "bound")
    return case


def flush(x, below=1):
    return np.where(np.abs(x) < finfo(x.dtype.name).tiny * below, np.copysign(0, x), x).astype(
        x.dtype
    )


@pytest.mark.parametrize(
    ("op", "kernel"),
    [
        ("mul", lambda a, b: flush(flush(a) * flush(b))),
        ("sqrt", lambda x: np.sqrt(flush(x))),
        ("sign", lambda x: opref.sign(flush(x))),
    ],
)
def test_flushing_passes_only_when_declared(load, op, kernel):
    cases = cases_of(op, "value", dtype="float32")
    assert "fail" in statuses(load(""), cases, kernel)
    assert "fail" in statuses(load('profile.flushes_subnormals = "float16"'), cases, kernel)
    declared = load("profile.flushes_subnormals = true")
    assert statuses(declared, cases, kernel) == {"pass"}
    assert statuses(declared, cases, OPS[op]) == {"pass"}


@pytest.mark.parametrize(
    ("op", "kernel"),
    [
        ("mul", lambda a, b: flush(a * b, below=4)),
        # Between the results for a subnormal and for zero, but neither of them.
        ("sqrt", lambda x: np.sqrt(np.where(flush(x) == 0, x / 4, x))),
    ],
)
def test_flushing_excuses_nothing_else(load, op, kernel):
    declared = load("profile.flushes_subnormals = true")
    assert "fail" in statuses(declared, cases_of(op, "value", dtype="float32"), kernel)


@pytest.mark.parametrize("size", ["small", "large"])
def test_an_approximation_gets_its_budget_and_no_more(load, size):
    cases = [large("sqrt")] if size == "large" else cases_of("sqrt", "dtype", dtype="float32")
    entry = '[[profile.approximate]]\nop = "{}"\nreason = "fast"\n{}'

    def off_by(ulps):
        return lambda x: np.sqrt(x) + ulps * np.spacing(np.sqrt(x))

    declared = load(entry.format("sqrt", "ulp = 100"))
    assert statuses(declared, cases, off_by(100)) == {"pass"}
    assert statuses(declared, cases, off_by(120)) == {"fail"}
    for text in (entry.format("exp", "ulp = 100"), entry.format("sqrt", "ulp=100\ndtype='fp16'")):
        assert statuses(load(text), cases, off_by(100)) == {"fail"}
    declared = load(entry.format("sqrt", "absolute = 1e-3"))
    assert statuses(declared, cases, lambda x: np.sqrt(x) + 0.9e-3) == {"pass"}
    assert statuses(declared, cases, lambda x: np.sqrt(x) + 1.1e-3) == {"fail"}


def closed(*args, **attrs):
    return opref.hardtanh_grad(*args, **attrs, variant="closed")


CLOSED = '[[profile.variant]]\nop = "hardtanh_grad"\nname = "closed"\n'


def test_a_chosen_variant_replaces_the_contract(load):
    cases = cases_of("hardtanh_grad", "boundary")
    assert "fail" in statuses(load(""), cases, closed)
    assert statuses(load(CLOSED), cases, closed) == {"pass"}
    results = verdicts(load(CLOSED), cases, opref.hardtanh_grad)
    assert {"variant": "none"} in [f.detail for result in results for f in result.findings]
    results = verdicts(load(CLOSED + 'dtype = "float32"'), cases, closed)
    assert {r.dtype for r in results if r.status == "fail"} == {"float16", "bfloat16"}


def test_diagnosis_judges_its_controls_under_the_profile(load):
    def kernel(x):
        x = np.sqrt(x if x.flags.c_contiguous else x * 2)
        return x + 50 * np.spacing(x)

    declared = load('[[profile.approximate]]\nop = "sqrt"\nulp = 64\nreason = "fast"')
    results = verdicts(declared, cases_of("sqrt", "layout", dtype="float32"), kernel)
    assert "strided-in" in {f.detail.get("class") for r in results for f in r.findings}


def test_only_a_clean_refusal_of_an_empty_tensor_is_excused(load):
    def refuse(x):
        raise Rejected("no")

    empty, full = (cases_of("relu", group, dtype="float32") for group in ("empty", "dtype"))
    assert statuses(load(""), empty, refuse) == {"fail"}
    assert statuses(load('profile.refuses_empty = ["add"]'), empty, refuse) == {"fail"}
    for declared in map(load, ("profile.refuses_empty = true", 'profile.refuses_empty = "relu"')):
        assert statuses(declared, empty, refuse) == {"unsupported"}
        assert statuses(declared, empty, opref.relu) == {"pass"}
        assert statuses(declared, full, refuse) == {"fail"}


@pytest.mark.parametrize(
    ("soc", "lacks"),
    [("Ascend910", True), ("ascend310p3", True), ("Ascend910B", False), (None, False)],
)
def test_the_ascend_example_has_no_bfloat16_on_older_chips(soc, lacks):
    notes = []
    settings = Settings(expect=str(ROOT / "expectations/ascend.toml"), soc=soc)
    declared = Expectations(settings, notes.append)
    results = verdicts(declared, cases_of("relu", "dtype"), opref.relu)
    assert {r.dtype for r in results if r.status != "pass"} == ({"bfloat16"} if lacks else set())
    assert ("no bfloat16" in declared.headline()) == lacks
    assert any("--soc" in note for note in notes) == (soc is None)

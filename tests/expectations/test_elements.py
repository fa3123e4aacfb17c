"""An entry excuses the findings and the elements that it describes, and no second defect."""

import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import opref
from opconform._checks import pieces
from opconform._data.declared_cases import sample_case
from opconform._expectations import drafting
from opconform._judge.verdict import judge_case
from opconform._model.settings import Settings
from opconform._model.sources import Values
from opref.spec import Sample
from support.harness import opconform
from support.small_faults import (
    PLAIN,
    Kernel,
    a_little_off,
    adds_zero,
    case_of,
    clobbers,
    loses_nan,
    one_wrong,
    reads_as_dense,
)


@pytest.fixture(params=["whole", "in pieces"])
def size(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(pieces, "_SMALLEST", 8)
        monkeypatch.setattr(pieces, "CHUNK", 25)


@pytest.fixture
def run(load):
    def judged(case, faults, *entries, **settings):
        head = f'[[known]]\nop = "{case.op}"\nreason = "why"\n'
        declared = load("".join(f"{head}{entry}\n" for entry in entries))
        admitted, op = declared.admit(case), opref.get(case.op)
        result = declared.judge(judge_case(admitted, op, Kernel(*faults), Settings(**settings)))
        assert "warning" not in {finding.kind for finding in result.findings}
        return result

    return judged


def of_kind(result, kind):
    return [finding for finding in result.findings if finding.kind == kind]


ZERO, NAN = 'cause = "neg-zero"', 'cause = "nan-lost"'


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        (ZERO, adds_zero),
        (NAN, loses_nan),
        ('message = "*x=nan*"', loses_nan),
        ('message = "*worst at [41]*"\nkind = "value"', lambda x, y: y.put(41, 0)),
        ("max_ulp = 50", a_little_off),
        ("max_abs = 1e-5", a_little_off),
        ("max_ulp = 25\nmax_abs = 1.5e-6", a_little_off),
    ],
)
def test_a_second_defect_does_not_ride_along(run, size, entry, fault):
    case = case_of("tanh")
    assert run(case, [fault], entry).status == "xfail"
    result = run(case, [fault, one_wrong], entry)
    (value,) = of_kind(result, "value")
    assert (result.status, value.detail["wrong"], value.detail["index"]) == ("fail", 1, [5])
    assert "left out above" in of_kind(result, "expected")[0].message
    result = run(case, [fault, clobbers], entry)
    assert (result.status, result.findings[0].kind) == ("fail", "input-modified")
    assert not of_kind(result, "value")


def test_entries_describe_a_failure_between_them(run, size):
    faults = [adds_zero, loses_nan, a_little_off, clobbers]
    entries = [ZERO, NAN, "max_ulp = 50", 'cause = "clobber"']
    result = run(case_of("tanh"), faults, *entries)
    assert (result.status, len(of_kind(result, "expected"))) == ("xfail", 4)
    for i in (1, 2, 3):
        assert run(case_of("tanh"), faults, *entries[:i], *entries[i + 1 :]).status == "fail"


def test_the_keys_of_one_entry_must_all_hold(run):
    entry = f'{NAN}\nmessage = "*got 1.0*"'
    assert run(case_of("tanh"), [loses_nan], entry).status == "fail"
    assert run(case_of("tanh"), [loses_nan], entry.replace("1.0", "0.0")).status == "xfail"


@pytest.mark.parametrize("values", [np.tile([-0.2, 1.7, 3.1], 32), np.append(PLAIN, -0.2)])
def test_a_signed_zero_does_not_excuse_a_strided_input(run, size, values):
    dense, stepped = case_of("round", values), case_of("round", values, "step")
    faults = [reads_as_dense, adds_zero]
    assert run(dense, faults, ZERO).status == "xfail"
    result = run(stepped, faults, ZERO)
    assert result.status == "fail"
    assert of_kind(result, "cause")[0].detail["class"] == "strided-in"
    assert run(stepped, faults, ZERO, 'cause = "strided-in"').status == "xfail"
    assert run(stepped, faults, 'cause = "strided-in"').status == "fail"


def test_a_cause_that_shows_in_a_dense_control_does_not_excuse_the_view(run):
    def rounds_ties_up(x, y):
        y[...] = np.floor(x + 0.5)

    def wrong_if_strided(x, y):
        y[1] += not x.flags.c_contiguous

    entry, values = 'cause = "half-tie"', np.tile([0.5, 1.2, 2.5], 32)
    for layout in ("step", "offset"):
        assert run(case_of("round", values, layout), [rounds_ties_up], entry).status == "xfail"
    case = case_of("round", values, "step")
    assert run(case, [rounds_ties_up, wrong_if_strided], entry).status == "fail"


def test_a_cause_that_takes_controls_is_found_in_each_piece_and_view(run, size):
    def overflows(x, y):
        y[np.isinf(x * 4)] = np.inf

    entry, row = 'cause = "mid-overflow"', np.tile([1.0, 2.0, 3e38], 4)
    for layout in ("dense", "broadcast"):
        case = case_of("abs", np.ones((8, 12)), layout).changed({0: {"source": Values(row)}})
        assert run(case, [overflows], entry).status == "xfail"
        assert run(case, [overflows, lambda x, y: y.put(3, 7)], entry).status == "fail"


def test_old_memory_excuses_just_the_elements_that_depend_on_it(load, size):
    class Accumulates(Kernel):
        def run(self, call):
            old = call.outputs[0].array[:3].copy()
            super().run(call)
            call.outputs[0].array[:3] = old * np.float32(0.5) if old[0] == old[0] else 0

    case, op = case_of("tanh", PLAIN), opref.get("tanh")
    admitted = load('[[known]]\nop = "tanh"\nreason = "x"\ncause = "dirty-read"').admit(case)
    for faults, status in (([], "xfail"), ([one_wrong], "fail")):
        assert judge_case(admitted, op, Accumulates(*faults), Settings()).status == status


def test_each_output_is_judged(run):
    op = opref.get("add_rms_norm")
    signature = next(s for s in op.signatures if s.inputs[0] == "float32")
    case = sample_case(op, "row", next(iter(op.arrange((4, 24)))), signature)
    zeros = {"source": Values(np.where(np.arange(24) % 5, 1.5, -0.0))}
    case = case.changed({0: zeros, 1: zeros})

    def last_adds_zero(x, *outputs):
        outputs[-1][...] += 0

    assert run(case, [adds_zero, last_adds_zero], ZERO).status == "xfail"
    result = run(case, [adds_zero, one_wrong], ZERO)
    assert [f.detail["output"] for f in of_kind(result, "value")] == [op.outputs[-1].name]


def test_ulps_say_nothing_of_an_integer(run):
    op = opref.get("abs")
    signature = next(s for s in op.signatures if s.inputs == ("int64",))
    case = sample_case(op, "row", Sample(((9,),)), signature)
    case = case.changed({0: {"source": Values(np.full(9, 2**62))}})
    assert run(case, [one_wrong], "max_ulp = 9").status == "fail"
    assert run(case, [one_wrong], "max_abs = 1").status == "xfail"
    assert run(case, [one_wrong, one_wrong], "max_abs = 1").status == "fail"


@pytest.mark.parametrize("mode", ["close", "mixed", "binary"])
def test_other_comparisons_are_judged_by_element_too(run, mode):
    case = case_of("neg")
    assert run(case, [loses_nan], NAN, compare=mode).status == "xfail"
    assert run(case, [loses_nan, one_wrong], NAN, compare=mode).status == "fail"


@pytest.mark.parametrize(
    ("faults", "layout", "keys"),
    [
        ([adds_zero], "step", {"tolerate"}),
        ([adds_zero, loses_nan], "dense", {"tolerate", "cause"}),
        ([a_little_off], "dense", {"approximate"}),
        ([adds_zero, lambda x, y: y.put(1, y[1] + (x.strides != (4,)))], "step", {"cases"}),
        ([clobbers], "dense", {"cases"}),
        ([a_little_off, clobbers], "dense", {"approximate", "cases"}),
    ],
)
def test_a_draft_excuses_its_failure_whatever_was_known(size, run, load, faults, layout, keys):
    case = case_of("tanh", layout=layout)
    for entries in ([], ['kind = "value"'], [ZERO]):
        runs = [SimpleNamespace(results=[run(case, faults, *entries)], header={})]
        text = drafting.drafted(runs).text(Path())
        admitted = load(text.removeprefix("format = 1")).admit(case)
        assert not judge_case(admitted, opref.get("tanh"), Kernel(*faults), Settings()).red
        file = tomllib.loads(text)
        found = set(file.get("profile", ())).union(*file.get("known", ()))
        assert found - {"op", "reason", "kind", "sometimes", "example"} == keys


@pytest.mark.parametrize(
    ("text", "dtypes"),
    [
        ("[[known]]\nmax_ulp = 127", None),
        ("[[known]]\nmax_ulp = 128", "bfloat16"),
        ('[[known]]\nmax_ulp = 1024\ndtype = ["float16", "float32"]', "float16"),
        ("[[known]]\nmax_abs = 1e-3", None),
        ('[[known]]\nmax_abs = 1\ndtype = "float32"', "float32"),
        ("[[profile.approximate]]\nulp = 200", "bfloat16"),
        ('[[profile.approximate]]\nabsolute = 2\ndtype = "float16"', "float16"),
    ],
)
def test_a_budget_that_admits_zero_gets_a_warning(load, text, dtypes):
    notes = []
    load(f'{text}\nop = "erf"\nreason = "why"', notes)
    assert [note.startswith("x.toml:3: warning") for note in notes] == ([True] if dtypes else [])
    assert all(f"erf in {dtypes};" in note for note in notes)


KERNEL = """
import os
import numpy as np

def neg(x):
    y = -x + x.dtype.type(0)
    return np.where(y > 1, y * 2, y) if "WORSE" in os.environ else y
"""


def test_fuzzing_applies_an_entry_by_element(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    entry = f'[[known]]\nop = "neg"\ncases = "probe/*"\n{ZERO}\nreason = "adds 0"'
    (tmp_path / "x.toml").write_text(f"format = 1\n{entry}")
    words = ("fuzz", "--op=neg", "--backend=py:kernel.py", "--expect=x.toml", "--jobs=1")
    words += ("--examples=30", "--shrink-seconds=0.1")
    known = opconform(tmp_path, *words)
    assert (known.code, "xfail" in known.out) == (0, True), known.out + known.err
    assert opconform(tmp_path, *words, env={"WORSE": "1"}).code == 1


def test_a_class_covers_the_one_that_refines_it(run):
    def in_own_dtype(x, y):
        y[...] = 1 / (1 + np.exp(-x))

    case = case_of("sigmoid", np.linspace(-3, 3, 96))
    half = {"dtype": "float16"}
    case = case.changed({0: half, 1: half})
    assert run(case, [in_own_dtype], 'cause = "narrow-acc"').status == "xfail"
    assert run(case, [in_own_dtype], 'cause = "narrow-path"').status == "fail"

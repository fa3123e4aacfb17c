"""`tolerate` lets mild failures pass, and nothing else in the same case."""

import numpy as np
import pytest

import opconform
import opref
from opconform._checks import pieces
from opconform._judge.verdict import judge_case
from opconform._model.errors import UsageError
from opconform._model.settings import Settings
from opconform._probes import probes
from support.harness import opconform as command
from support.small_faults import (
    Kernel,
    a_little_off,
    adds_zero,
    case_of,
    clobbers,
    loses_nan,
    one_wrong,
)

MILD = {"neg-zero": adds_zero, "edge": loses_nan, "accuracy": a_little_off}


@pytest.fixture
def run(load):
    def judged(tolerate, *faults, case=None, known=""):
        case = load(f"profile.tolerate = {tolerate}\n{known}").admit(case or case_of("tanh"))
        return judge_case(case, opref.get(case.op), Kernel(*faults), Settings())

    return judged


@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize("word", MILD)
def test_each_word_excuses_its_own_fault_alone(run, monkeypatch, word, in_pieces):
    if in_pieces:
        monkeypatch.setattr(pieces, "_SMALLEST", 8)
        monkeypatch.setattr(pieces, "CHUNK", 25)
    assert run([word], MILD[word]).status == "tolerated"
    assert run([word]).status == "pass"
    others = {name.replace("neg-zero", "convention"): MILD[name] for name in MILD if name != word}
    for severity, fault in (others | {"wrong": one_wrong, "memory": clobbers}).items():
        result = run([word], MILD[word], fault)
        assert (result.status, result.severity) == ("fail", severity)


def test_words_share_a_case_with_each_other_and_with_a_known_failure(run):
    assert run(list(MILD), *MILD.values()).status == "tolerated"
    known = '[[known]]\nop = "tanh"\ncause = "nan-lost"\nreason = "why"'
    assert run(["convention"], adds_zero, loses_nan, known=known).status == "xfail"


@pytest.mark.parametrize(
    ("scope", "status"),
    [
        ('op = ["tanh", "erf"], dtype = "fp32"', "tolerated"),
        ('op = "erf"', "fail"),
        ('dtype = "float16"', "fail"),
    ],
)
def test_a_table_gives_a_scope(run, scope, status):
    assert run(f'["edge", {{ what = "neg-zero", {scope} }}]', adds_zero).status == status


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ('tolerate = "keeps_negative_zero"', "tolerated"),
        ('tolerate = "convention"', "tolerated"),
        ('tolerate = "closed"', "fail"),
        ('variant = [{ name = "keeps_negative_zero" }]', "pass"),
    ],
)
def test_a_variant_is_named_once_for_all_operators(load, text, status):
    case = load(f"profile.{text}").admit(case_of("relu"))
    keeps = Kernel(lambda x, y: np.copyto(y, x, where=x == 0))
    assert judge_case(case, opref.get("relu"), keeps, Settings()).status == status


def test_a_convention_is_a_variant_and_not_the_edge_that_it_lies_on(run):
    def closed(x, y):
        np.copyto(y, 7, where=np.abs(x) == 1)

    case = next(probes(opref.get("hardtanh_grad"), ["boundary"]))
    assert run(["convention", "closed"], closed, case=case).status == "fail"


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ('["edge", "acuracy"]', "2:30: cannot tolerate 'acuracy'; did you mean accuracy?"),
        ('"negzero"', "did you mean neg-zero?"),
        ('"wrong"', "2:21: tolerating wrong would hide any new fault"),
        ('["memory"]', "tolerating memory would hide"),
        ('[{ what = "closed", op = "relu" }]', "cannot tolerate 'closed'"),
        ('[{ op = "relu" }]', "needs the key what"),
        ("true", "must be some text in quotes"),
        ('[["edge"], 3]', "must be some text in quotes"),
    ],
)
def test_a_mistake_is_named(load, value, error):
    with pytest.raises(UsageError) as raised:
        load(f"profile.tolerate = {value}")
    assert error in str(raised.value)


NEG = "def neg(x):\n    return x.dtype.type(0) - x\n"


def test_verify_and_fuzz_tolerate_too(tmp_path):
    path = tmp_path / "x.toml"
    path.write_text('format = 1\nprofile.tolerate = ["neg-zero"]')
    options = {"dtypes": ["float32"], "quick": True, "isolate": False, "expect": path}
    report = opconform.verify(lambda x: np.float32(0) - x, "neg", **options)
    assert report.ok
    assert {each.severity for each in report.tolerated} == {"convention"}
    (tmp_path / "kernel.py").write_text(NEG)
    words = ("--op=neg", "--backend=py:kernel.py", "--expect=x.toml", "--jobs=1", "--examples=40")
    fuzzed = command(tmp_path, "fuzz", *words)
    assert (fuzzed.code, "tolerated" in fuzzed.statuses().values()) == (0, True)

"""`opconform fuzz` on kernels with planted faults."""

import shlex
import time
from types import SimpleNamespace

import pytest

from opconform._cli import main
from opconform._fuzz.search import Round
from support.harness import ROOT, opconform

KERNELS = """
import os, time
import numpy as np
import opref

def relu(x):
    return np.full_like(x, 77) if x.size > 40 else opref.relu(x)

def neg(x):
    if x.size > 1:
        os.abort()
    return -x

def sign(x):
    raise ValueError("broken")

def abs(x):
    time.sleep(60 * (x.ndim > 1))
    return np.abs(x)
"""
FUZZ = ("fuzz", "--backend", "py:kernels.py", "--jobs", "1", "--seconds", "600")
KNOWN = """format = 1
[[known]]
op = "sign"
cases = "probe/*"
reason = "always raises"
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    return tmp_path


def failures(run):
    return [result for result in run.results.values() if result["status"] not in ("pass", "xfail")]


def row_of(result):
    return next(f["message"] for f in result["findings"] if f["kind"] == "row")


def test_a_failure_shrinks_to_a_row_that_reproduces_it(folder):
    run = opconform(folder, *FUZZ, "--op", "relu", "--examples", 32, "--dump-on-fail", "d")
    assert run.code == 1
    wrong = min(failures(run), key=lambda result: result["elements"])
    assert wrong["status"] == "fail"
    assert 40 < wrong["elements"] <= 80  # were it larger, halving an axis would still fail
    assert row_of(wrong) in run.out
    assert row_of(wrong) in [path.read_text() for path in folder.glob("d/*/case.csv")]
    assert not list(folder.glob(".hypothesis"))
    (folder / "case.csv").write_text(row_of(wrong))
    command = run.out.partition("as case.csv: opconform ")[2].partition("\n")[0]
    assert opconform(folder, *shlex.split(command)).statuses() == {wrong["id"]: "fail"}


def test_crashes_and_hangs_are_survived(folder):
    words = ("--op", "abs", "--op", "neg", "--timeout", 1, "--shrink-seconds", 0.5)
    run = opconform(folder, *FUZZ, *words, "--examples", 8)
    assert run.code == 1
    assert {(r["op"], r["status"]) for r in failures(run)} == {("abs", "timeout"), ("neg", "crash")}
    assert all(row_of(result) in run.out for result in failures(run))
    assert "abs hangs" in run.err


@pytest.mark.parametrize(("how", "code"), [('message = "*broken*"', 0), ('kind = "rejected"', 1)])
def test_only_an_entry_that_says_what_fails_covers_drawn_cases(folder, how, code):
    (folder / "x.toml").write_text(KNOWN + how)
    words = ("--op", "sign", "--examples", 4, "--shrink-seconds", 0.01, "--expect", "x.toml")
    run = opconform(folder, *FUZZ, *words)
    assert (run.code, "xfail" in run.statuses().values()) == (code, not code), run.out


def test_a_right_kernel_of_a_teams_own_operator_passes(tmp_path):
    own = ROOT / "examples/own_operator"
    words = ("--plugin", own / "scaled_relu.py", "--backend", f"py:{own / 'kernel.py'}")
    run = opconform(tmp_path, "fuzz", *words, "--op", "scaled_relu", "--examples", 40, "--jobs", 1)
    assert run.code == 0, run.out
    assert len(run.results) > 10


def test_a_backend_that_runs_nothing_fails_and_a_wrong_name_is_refused(folder, capsys):
    run = opconform(folder, *FUZZ, "--op", "exp", "--seconds", 0.5)
    assert run.code == 1
    assert "no case was executed" in run.err
    assert main(["fuzz", "--op", "rellu"]) == 2
    assert "did you mean relu?" in capsys.readouterr().err


def test_a_first_draw_that_outlasts_the_search_is_still_run(folder, monkeypatch):
    draw, clock, late = Round.cases, time.monotonic, []

    def slow(self):
        late.append(1000)
        return draw(self)

    monkeypatch.setattr(Round, "cases", slow)
    for module in ("session", "case_runner"):
        stopwatch = SimpleNamespace(monotonic=lambda: clock() + sum(late))
        monkeypatch.setattr(f"opconform._fuzz.{module}.time", stopwatch)
    monkeypatch.chdir(folder)
    (folder / "kernels.py").write_text("def neg(x):\n    return -x\n")
    assert main([*FUZZ, "--op", "neg", "--max-elements", "8"]) == 0


def test_only_the_dtypes_that_are_named_are_drawn(folder):
    words = ("fuzz", "--jobs=1", "--examples=8", "--dtype=fp16")
    done = opconform(folder, *words, "--op=neg")
    assert (done.code, {each["dtype"] for each in done.results.values()}) == (0, {"float16"})
    done = opconform(folder, *words, "--op=bitwise_and", results=False)
    assert (done.code, "it has no signature in float16" in done.err) == (2, True)

"""A derived bound that would admit all zeros is no evidence. Also what a span does to reports."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import opref
from opconform import verify
from opconform._checks.sharpness import ALL_OPEN, TOO_WIDE, Sharpness
from opconform._report.dumps.folder import _golden
from opref.bounds import Estimate
from support.harness import opconform

U = 2.0**-24
ONES = np.ones(1000)
LAST = np.arange(1000) == 999  # which a glance at a few elements misses


def doubt(*estimates, dtype="float32"):
    sharpness = Sharpness()
    sharpness.add(estimates, [np.zeros(each.value.shape, dtype) for each in estimates])
    return sharpness.doubt


@pytest.mark.parametrize(
    ("estimates", "expected"),
    [
        ([Estimate(ONES, 2 / U)], TOO_WIDE),
        ([Estimate(-ONES, span=(-ONES, ONES))], TOO_WIDE),
        ([Estimate(ONES, others=(Estimate(0 * ONES),))], TOO_WIDE),
        ([Estimate(1.0 * LAST, unspecified=LAST)], TOO_WIDE),
        ([Estimate(ONES, 2 / U), Estimate(ONES[:0])], TOO_WIDE),
        ([Estimate(ONES, unspecified=True)], ALL_OPEN),
        ([Estimate(0 * ONES, unspecified=True)], ALL_OPEN),
        ([Estimate(ONES, 0.5 / U)], None),
        ([Estimate(ONES, np.where(LAST, 1, 2 / U))], None),
        ([Estimate(ONES, 2 / U), Estimate(ONES)], None),
        ([Estimate(ONES, span=(ONES / 2, ONES))], None),
        ([Estimate(-0.0 * ONES)], None),
        ([Estimate(1e-60 * ONES, 1e-60)], None),
        ([Estimate(1e-16 * ONES, 4.0)], None),  # terms of size 1 that cancel
        ([Estimate(ONES[:0])], None),
    ],
)
def test_which_bounds_show_nothing(estimates, expected):
    assert doubt(*estimates) is expected


def test_an_integer_span_that_reaches_zero_shows_nothing():
    value = np.ones(3, np.int64)
    assert doubt(Estimate(value, span=(value - 1.0, value + 1.0)), dtype="int8") is TOO_WIDE
    assert doubt(Estimate(value, span=(value + 0.0, value + 1.0)), dtype="int8") is None


def derived(function):
    # Not elementwise, or the probes would turn to NaNs in search of data that rejects zeros.
    return replace(opref.neg, function=function, derived=True, elementwise=False)


def loose(x):
    return Estimate(-x, 2 * abs(x) / U)


def judged(kernel, op, *groups):
    cases = [f"probe/neg/{group}/float32/*" for group in groups]
    return verify(kernel, op, cases=cases, isolate=False)


def test_passes_on_empty_tensors_do_not_make_such_a_run_green():
    cases = ["probe/neg/dimension/float32/*N=0*", "probe/neg/size/float32/17"]
    report = verify(np.negative, derived(loose), cases=cases, isolate=False)
    assert report.counts.keys() == {"pass", "inconclusive"}
    assert (report.ok, report.failures) == (False, [])
    assert "results were all inconclusive: neg" in repr(report)
    assert report.coverage.judged == report.counts["pass"]
    assert report.coverage.operators["neg"].inconclusive == report.counts["inconclusive"]


def test_a_case_that_is_asked_for_by_its_id_must_be_conclusive():
    report = verify(np.negative, derived(loose), cases="probe/neg/size/float32/17", isolate=False)
    assert (report.ok, report.counts) == (False, {"inconclusive": 1})


def test_a_wrong_result_still_fails_and_a_declared_bound_is_never_doubted():
    assert judged(lambda x: x + 100, derived(loose), "dtype").counts.keys() == {"fail"}
    declared = replace(derived(loose), derived=False)
    assert judged(np.negative, declared, "dtype").counts.keys() == {"pass"}


def test_the_other_cases_carry_a_run_and_open_elements_are_counted():
    def partly(x):
        fifth = np.arange(x.size).reshape(x.shape) == 5
        return loose(x) if x.size == 17 else Estimate(-x, unspecified=fifth)

    report = verify(np.negative, derived(partly), cases="probe/neg/size/float32/*7", isolate=False)
    assert report.ok
    assert report.counts["inconclusive"]
    counted = report.coverage.operators["neg"].open["float32"]
    assert 0 < counted.open <= report.counts["pass"] < counted.total
    assert f"any value: {counted.open:,} of {counted.total:,} in float32" in str(report)


PLUGIN = """
from dataclasses import replace
import opref
from opref.bounds import Estimate
def function(x):
    return Estimate(-x, unspecified=x > 10)
mine = replace(opref.neg, name="mine", function=function, derived=True)
"""
HEAD = "testcase_name,op_name,input_shapes,input_dtypes,input_data_ranges\n"


def test_the_command_line_counts_pieces_and_keeps_the_counts_in_its_file(tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    (tmp_path / "k.py").write_text("def mine(x): return -x")
    (tmp_path / "rows.csv").write_text(f'{HEAD}large,mine,"(600000,)",float32,"((0,20),)"\n')
    words = ("--plugin", "plugin.py", "--backend", "py:k.py", "--jobs", "1")
    run = opconform(tmp_path, "run", "rows.csv", *words)
    unjudged, total = run.results["large"]["call"]["open"]["float32"]
    assert (run.code, total) == (0, 600_000)
    assert 290_000 < unjudged < 310_000
    opconform(tmp_path, "report", "results.jsonl", "--markdown", "m.md", results=False)
    assert f"{unjudged:,} of 600,000 in float32" in (tmp_path / "m.md").read_text()


def test_pytest_fails_a_session_with_nothing_conclusive(tmp_path):
    plugin = PLUGIN.replace("unspecified=x > 10", "abs(x) * 2.0**25")
    (tmp_path / "plugin.py").write_text(plugin)
    (tmp_path / "k.py").write_text("def mine(x): return -x")
    rows = 'empty,mine,"(0,)",float32,\nsome,mine,"(9,)",float32,\n'
    (tmp_path / "rows.csv").write_text(HEAD + rows)
    options = ["--opconform", "--opconform-plugin=plugin.py", "--opconform-backend=py:k.py"]
    command = [sys.executable, "-m", "pytest", *options, "rows.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 1 passed, 1 skipped" in done.stdout
    assert "results were all inconclusive: mine" in done.stdout


def test_a_wrong_element_is_told_how_far_its_span_reaches():
    op = derived(lambda x: Estimate(-x, 0.0, span=(-x - 0.25, -x + 0.5)))
    assert judged(lambda x: 0.4 - x, op, "dtype").ok
    for shift, allowed in ((1, "0.5"), (-1, "0.25")):
        (failure, *_) = judged(lambda x, shift=shift: shift - x, op, "dtype").failures
        assert failure.findings[0].detail["allowed"] == allowed


@pytest.mark.parametrize(("dtype", "value"), [("float32", [2.0, 5.0]), ("int8", [2, 5])])
def test_the_limits_in_a_dump_hold_the_span(dtype, value):
    span = np.array([1.0, 5.0]), np.array([4.0, 5.0])
    arrays = _golden(Estimate(np.array(value), span=span), dtype, "bound")
    assert (arrays["low"].tolist(), arrays["high"].tolist()) == ([1, 5], [4, 5])

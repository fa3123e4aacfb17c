"""Severities, and what `--level practical` makes of them in each kind of output."""

import csv
import subprocess
import sys
from xml.etree import ElementTree as ET

import numpy as np
import pytest
from scipy import special

import opref
from opconform import verify
from opconform._checks.grading import grade
from opconform._model.finding import Finding
from opconform._model.profile.failures import KINDS
from opconform._model.severity import worst_of
from opconform._report.results_file import read_results
from opref.bounds import Estimate
from opref.spec import Slots
from support.harness import ROOT, opconform
from support.reports import case, report, results_file


def naive_tanh(x):
    e = np.exp(2 * x)
    return (e - 1) / (e + 1)


def relu_without_nan(x):
    return np.where(x > 0, x, 0).astype(x.dtype)


def rough_erf(x):
    return (special.erf(x.astype(np.float64)) + 1e-7).astype(x.dtype)


def flushing_exp(x):
    y = opref.exp(x)
    return np.where(y < np.finfo(x.dtype).tiny, 0, y).astype(x.dtype)


def closed_hardtanh_grad(result, grad, **attrs):
    return opref.hardtanh_grad(result, grad, variant="closed", **attrs)


def refusing(x):
    raise RuntimeError("no")


def clobbering(x):
    y = -x
    x[...] = 1
    return y


def scaled(op, factor):
    def kernel(*inputs, **attrs):
        y = op(*inputs, **attrs)
        return (y.astype(np.float64) * factor).astype(y.dtype)

    return kernel


def judged(kernel, op, group, dtype="float32", **options):
    return verify(kernel, op, cases=f"probe/{op}/{group}/{dtype}*", isolate=False, **options)


@pytest.mark.parametrize(
    ("kernel", "op", "group", "worst"),
    [
        (clobbering, "neg", "dtype", "memory"),
        (refusing, "neg", "dtype", "wrong"),
        (naive_tanh, "tanh", "value", "wrong"),
        (scaled(opref.sigmoid, 1.01), "sigmoid", "dtype", "wrong"),
        (scaled(opref.reduce_sum, 1.01), "reduce_sum", "dtype", "wrong"),
        # Its results are all below 1e-4 there.
        (scaled(opref.softmax_v2, 0), "softmax_v2", "accumulate", "wrong"),
        (relu_without_nan, "relu", "value", "edge"),
        (flushing_exp, "exp", "value", "edge"),
        (rough_erf, "erf", "value", "accuracy"),
        (scaled(opref.sigmoid, 1 + 2e-5), "sigmoid", "dtype", "accuracy"),
        (scaled(opref.reduce_sum, 1 + 5e-5), "reduce_sum", "rank", "accuracy"),
        (lambda x: 0 - x, "neg", "value", "convention"),
        (closed_hardtanh_grad, "hardtanh_grad", "boundary", "convention"),
    ],
)
def test_the_worst_severity_decides_a_practical_run(kernel, op, group, worst):
    found = judged(kernel, op, group, level="practical", quick=group == "accumulate")
    grave = worst in ("memory", "wrong")
    assert found.ok is not grave
    assert (found.failures if grave else found.tolerated)[0].severity == worst
    assert {failure.severity for failure in found.failures} <= {"memory", "wrong"}
    assert all(failure.status == "tolerated" for failure in found.tolerated)


def test_the_report_names_an_element_that_explains_the_severity():
    def kernel(x):
        return np.where(abs(x) > 1e5, np.nan, np.where(x == 1, 0, -x)).astype(x.dtype)

    shown = str(verify(kernel, "neg", cases="probe/neg/value/float32/special", isolate=False))
    assert "x=1.0\n    expected -1.0, got 0.0, allowed error 0" in shown
    assert "severity: wrong" in shown


def test_strict_fails_on_a_mere_convention():
    found = judged(lambda x: 0 - x, "neg", "value")
    assert (found.ok, found.tolerated) == (False, [])
    assert {failure.severity for failure in found.failures} == {"convention"}


def test_a_failure_that_is_spared_its_diagnosis_still_matches_a_variant():
    found = judged(closed_hardtanh_grad, "hardtanh_grad", "*", quick=True)
    assert any(f.kind == "undiagnosed" for each in found.failures for f in each.findings)
    assert {failure.severity for failure in found.failures} == {"convention"}


@pytest.mark.parametrize(
    ("odd", "count", "severity"), [(1e-6, 1, "wrong"), (1e-6, 100, "edge"), (np.inf, 1, "edge")]
)
def test_a_chance_subnormal_in_a_long_tensor_excuses_nothing(odd, count, severity):
    x = np.where(np.arange(1000) < count, odd, 1).astype(np.float16)
    inputs, result = Slots(opref.softmax_v2.inputs, [x]), Estimate(np.ones(3), 4.0)
    assert grade(inputs, None, result, np.full(3, 2, np.float16), np.ones(3, bool))[0] == severity


@pytest.mark.parametrize(("dtype", "severity"), [("int8", "accuracy"), ("int64", "wrong")])
def test_a_quantised_value_may_be_a_step_off_and_an_index_may_not(dtype, severity):
    inputs, value = Slots(opref.softmax_v2.inputs, [np.ones(3, np.float32)]), np.arange(3)
    result = Estimate(value, span=(value + 0.0, value + 0.0))
    assert grade(inputs, None, result, (value + 1).astype(dtype), np.ones(3, bool))[0] == severity


def test_every_kind_of_fault_has_a_severity_of_its_own():
    mildest = Finding("value", "", {"severity": "convention"})
    assert [kind for kind in KINDS if worst_of([mildest, Finding(kind, "")]) == "convention"] == []


def test_released_results_have_no_grades_and_are_not_taken_for_mild():
    files = (ROOT / "tests/released/0.1.0/written").glob("*.jsonl")
    failed = [r for file in files for r in read_results(file).results if r.status == "fail"]
    assert {r.severity for r in failed if r.findings[0].kind == "value"} == {"wrong"}


KERNELS = """
import numpy as np
import opref
def relu(x):
    return np.where(x > 0, x, 0).astype(x.dtype)
def neg(x):
    y = -x
    if x.size > 1 << 19:
        y[0], y[-1] = np.nextafter(y[0], 9), y[-1] + 1
    return y
def hardtanh_grad(result, grad, **attrs):
    return opref.hardtanh_grad(result, grad, variant="closed", **attrs)
"""
NAN = "probe/relu/value/float32/special"
RUN = ("run", "--backend", "py:k.py", "--jobs", "1")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "k.py").write_text(KERNELS)
    return tmp_path


def test_a_practical_run_is_green_and_says_what_it_tolerated_in_every_format(folder):
    reports = ("--junit", "j.xml", "--markdown", "m.md", "--html", "p.html", "--csv", "s.csv")
    run = opconform(folder, *RUN, "--case", NAN, "--level", "practical", *reports)
    record = run.results[NAN]
    assert (run.code, record["status"], record["severity"]) == (0, "tolerated", "edge")
    assert f"1 tolerated: edge (relu; float32; nan-lost), such as {NAN}" in run.out
    skipped = ET.parse(folder / "j.xml").find(".//skipped")
    assert skipped.get("type") == "tolerated"
    assert "severity: edge" in skipped.text
    assert "--level practical" in skipped.text
    assert "none failed, 1 tolerated" in (folder / "m.md").read_text()
    assert "| known failure | tolerated | passed |" in (folder / "m.md").read_text()
    assert "<b>1</b> tolerated" in (folder / "p.html").read_text()
    (row,) = csv.DictReader((folder / "s.csv").read_text("utf-8-sig").splitlines())
    assert (row["status"], row["outcome"], row["severity"]) == ("tolerated", "tolerated", "edge")


def test_a_strict_run_shows_the_severity_and_is_not_resumed_at_another_level(folder):
    run = opconform(folder, *RUN, "--case", NAN)
    assert (run.code, run.results[NAN]["severity"]) == (1, "edge")
    assert "  severity: edge\n" in run.out
    resumed = opconform(folder, *RUN, "--case", NAN, "--resume", "--level", "practical")
    assert resumed.code == 2
    assert "level" in resumed.err


def test_a_case_in_pieces_has_the_severity_of_its_worst_piece(folder):
    (folder / "large.csv").write_text(
        "testcase_name,op_name,input_shapes,input_dtypes\n"
        'mixed,neg,"(600000,)",float32\n'
        'variant,hardtanh_grad,"((600000,),(600000,))",float16\n'
    )
    run = opconform(folder, *RUN, "large.csv")
    severities = {name: record["severity"] for name, record in run.results.items()}
    assert severities == {"mixed": "wrong", "variant": "convention"}


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ("pass", "tolerated", 1, "1 newly failing"),
        ("tolerated", "fail", 1, "1 newly failing"),
        ("pass", "inconclusive", 1, "1 no longer run"),
        ("tolerated", "tolerated", 0, "nothing changed"),
        ("tolerated", "pass", 0, "1 fixed"),
    ],
)
def test_diff(tmp_path, old, new, code, words):
    for name, status in (("old", old), ("new", new)):
        results_file(tmp_path / name, [case("a", status), case("b")])
    run = opconform(tmp_path, "diff", "old", "new", results=False)
    assert run.code == code
    assert words in run.out


def test_reports_of_other_runs_have_no_column_for_it(tmp_path):
    summary = report("markdown", results_file(tmp_path / "r.jsonl", [case("a")])).read_text()
    assert "tolerated" not in summary
    assert "inconclusive" not in summary


def test_pytest_gives_a_tolerated_case_as_xfailed(folder):
    options = ["probes=relu", f"case={NAN}", "backend=py:k.py", "level=practical"]
    command = [sys.executable, "-m", "pytest", "-rx", *(f"--opconform-{o}" for o in options)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "1 xfailed" in done.stdout
    assert "tolerated (edge)" in done.stdout

"""A red run says what to fix first."""

import dataclasses

from opconform._model.finding import Finding
from opconform._report.groups import FailureSorter
from support.harness import opconform
from support.reports import case

KERNELS = """
import numpy as np
from scipy import special

np.seterr(all="ignore")


def tanh(x):
    e = np.exp(2 * x)
    return (e - 1) / (e + 1)


def relu(x):
    return np.where(x > 0, x, np.zeros_like(x))


def erf(x):
    return (special.erf(x.astype("f8")) + 1e-7 * (x != 0)).astype(x.dtype)


def neg(x):
    return 0 - x
"""


def test_the_end_of_a_log_shows_the_serious_fault_and_its_cause(tmp_path):
    (tmp_path / "k.py").write_text(KERNELS)
    ops = [f"--op={name}" for name in ("erf", "neg", "relu", "tanh")]
    done = opconform(tmp_path, "run", *ops, "--backend=py:k.py", "--case=probe/*/value/float32/*")
    end = done.out.splitlines()[-30:]
    first, example, rerun, *others = end[end.index("what to fix, worst first:") + 1 : -1]
    assert first.startswith("  1. wrong: ")
    assert "(tanh; float32): exp-overflow: wrong for x above 44.4" in first
    assert "expected 1.0, got nan" in example
    assert "rerun: opconform run --op tanh --case" in rerun
    mild = ["edge", "accuracy", "accuracy", "convention"]  # that tanh also cancels near 0
    assert [line.split()[1] for line in others] == [f"{severity}:" for severity in mild]
    assert "(relu; float32): nan-lost" in others[0]
    # Its failures at huge inputs are milder, and are not set out a second time.
    assert done.out.count("  cause (exp-overflow)") == 1
    shown = [line.split()[1] for line in done.out.splitlines() if line.startswith("  severity: ")]
    assert shown == ["wrong", *mild]


def failure(name, severity, op="relu", cause=None, got="1.0", **more):
    result = case(name, "fail", op, cause=cause, **more)
    value = Finding("value", "wrong", {"severity": severity, "got": got})
    return dataclasses.replace(result, findings=(value, *result.findings[1:]))


def outline(*failures):
    return [(g.severity, g.name, g.count) for g in FailureSorter(failures).groups]


def test_one_crash_comes_before_many_signed_zeros():
    zeros = [failure(f"z{i}", "convention", cause="neg-zero") for i in range(45)]
    crash = dataclasses.replace(case("c", "crash"), findings=(Finding("crash", "SIGSEGV"),))
    assert outline(*zeros, crash) == [("memory", "crash", 1), ("convention", "neg-zero", 45)]


def test_a_group_never_mixes_severities():
    slight = [failure(f"a{i}", "accuracy", "gelu", elements=1) for i in range(51)]
    found = outline(*slight, failure("nan", "wrong", "gelu", got="nan"))
    assert found == [("wrong", "value", 1), ("accuracy", "value", 51)]


def test_a_grave_slip_in_one_formula_does_not_hide_behind_another():
    both = [
        ("tanh", "exp-overflow"),
        ("gelu", "exp-overflow"),
        ("abs", "offset"),
        ("neg", "offset"),
    ]
    found = outline(*(failure(op, "wrong", op, cause) for op, cause in both))
    assert found == [("wrong", "offset", 2), *[("wrong", "exp-overflow", 1)] * 2]


def test_failures_without_a_cause_join_the_one_that_they_look_like():
    named = failure("named", "wrong", cause="last-tile", elements=99)
    alike, other = failure("alike", "wrong", elements=1), failure("nan", "wrong", got="nan")
    pooled, apart = FailureSorter([alike, other, named]).groups
    assert (pooled.example, pooled.count, pooled.unconfirmed) == (named, 2, 1)
    assert apart.results == [other]


def test_a_faulty_remainder_is_one_group_whichever_way_it_shows():
    causes = ["body-tail", "body-tail", "last-tile", None]
    failures = (failure(f"case{i}", "wrong", cause=cause) for i, cause in enumerate(causes))
    assert outline(*failures) == [("wrong", "body-tail", 4)]


def test_a_stray_cause_gives_way_to_the_majority():
    many = [failure(f"case{i}", "wrong", cause="last-tile") for i in range(40)]
    stray, limit = (failure(c, "wrong", cause=c, elements=1) for c in ("attr-path", "size-limit"))
    nan = failure("nan", "wrong", cause="exp-overflow", got="nan")
    assert outline(*many, stray, limit, nan) == [
        ("wrong", "last-tile", 41),
        ("wrong", "exp-overflow", 1),
        ("wrong", "size-limit", 1),
    ]


def test_failures_join_no_cause_that_is_in_doubt():
    unnamed = [failure(f"u{i}", "wrong") for i in range(4)]
    tile, stride = (failure(name, "wrong", cause=name) for name in ("last-tile", "strided-in"))
    assert len(outline(tile, *unnamed)) == 2  # one case does not speak for so many
    assert len(outline(stride, unnamed[0])) == 2  # its control would have shown it
    assert len(outline(tile, failure("limit", "wrong", cause="size-limit"), unnamed[0])) == 3

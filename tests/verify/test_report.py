"""The arguments of `verify`, and its report. The kernels run in this process, for speed."""

import bdb
import subprocess
import sys

import numpy as np
import pytest
from bs4 import BeautifulSoup

import opconform
import opref
from opconform import verify
from support.reports import HOSTILE

FEW = "probe/neg/dtype/float32/*"


def here(kernel, op="neg", cases=FEW, **options):
    return verify(kernel, op, cases=cases, isolate=False, **options)


def mixed(x):
    """Loses the sign of a zero, and is grossly wrong at one size."""
    return (0 - x) + (x.size == 17)


@pytest.fixture(scope="module")
def failing():
    return here(mixed, cases=["probe/neg/value/float32/*", "probe/neg/size/float32/*"], seed=3)


def test_importing_the_package_imports_no_numpy():
    program = (
        "import opconform, sys; assert 'verify' in dir(opconform); print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
    assert all(getattr(opconform, name) for name in opconform.__all__)


def test_a_right_kernel_passes_in_silence(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    report = here(np.negative, cases=None, quick=True, dtypes=[np.float16, "bf16"])
    report.assert_ok()
    assert (bool(report), report.ok, report.failures) == (True, True, [])
    assert report.coverage.operators["neg"].dtypes.ran == ("float16", "bfloat16")
    assert {"layout", "size", "value"} <= set(report.coverage.operators["neg"].groups.ran)
    assert str(report).startswith("PASSED neg on negative: ")
    assert 'quick=True; dtypes=["bfloat16", "float16"]' in str(report)
    assert capfd.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == []


def test_failures_come_worst_first(failing):
    first, last = failing.failures[0], failing.failures[-1]
    assert (first.severity, first.findings[0].kind) == ("wrong", "value")
    assert (last.severity, last.cause) == ("convention", "neg-zero")
    assert str(failing).index("severity: wrong") < str(failing).index("severity: convention")
    assert not failing


def test_the_rerun_line_is_python_that_fails_alike(failing):
    first = failing.failures[0]
    assert first.rerun == f'opconform.verify(mixed, "neg", cases=["{first.id}"], seed=3)'
    assert f"rerun: {first.rerun}" in str(failing)
    (again,) = eval(first.rerun.replace("seed=", "isolate=False, seed=")).failures
    assert again.findings[0] == first.findings[0]
    assert here(mixed, cases=first, seed=3).failures == [again]


def test_no_option_of_the_command_line_is_mentioned():
    def partial(x):
        if x.ndim == 3:
            raise NotImplementedError("no rank 3")
        return x

    report = here(partial, cases=["probe/neg/size/float32/*", "probe/neg/rank/float32/*"])
    assert "not tested and not declared" in str(report)
    assert any(f.kind == "undiagnosed" for each in report.failures for f in each.findings)
    assert " --" not in f"{report} {[each.findings for each in report.failures]}"


def test_pytest_can_show_all_of_the_repr_and_assert_ok_has_the_rest(failing):
    assert len(repr(failing)) <= 240
    assert repr(failing).startswith("<FAILED neg on mixed: ")
    assert failing.failures[0].id in repr(failing)
    with pytest.raises(AssertionError) as raised:
        failing.assert_ok()
    assert str(raised.value) == str(failing)
    assert raised.traceback[-1].ishidden(raised)


def test_a_run_in_which_nothing_was_judged_is_not_ok():
    def declining(x):
        raise NotImplementedError

    report = here(declining)
    assert (report.ok, report.failures) == (False, [])
    with pytest.raises(AssertionError, match="no case was executed"):
        report.assert_ok()


def test_a_notebook_gets_all_text_escaped():
    def hostile(x):
        raise RuntimeError(" ".join(HOSTILE))

    hostile.__name__ = HOSTILE[1]
    page = BeautifulSoup(here(hostile)._repr_html_().encode(), "html.parser")
    ours = {"div", "p", "span", "b", "details", "summary", "pre", "table", "tr", "th", "td"}
    assert {tag.name for tag in page.find_all()} <= ours
    assert HOSTILE[0] in page.pre.text
    assert HOSTILE[1] in page.p.text


def test_known_failures_are_read_from_a_file(tmp_path):
    file = tmp_path / "known.toml"
    file.write_text(
        'format = 1\n[[known]]\nop = "neg"\nkind = "value"\nreason = "forgets the sign"\n'
    )
    report = here(lambda x: x, expect=file)
    assert (report.ok, report.counts.keys()) == (True, {"xfail"})
    assert [failure.status for failure in here(np.negative, expect=file).failures[:1]] == ["xpass"]


def test_a_closure_keeps_its_side_effects():
    seen = []
    assert here(lambda x: seen.append(x.dtype) or -x).ok
    assert set(seen) == {np.dtype(np.float32)}


@pytest.mark.parametrize("stop", [KeyboardInterrupt, bdb.BdbQuit])
def test_ctrl_c_and_leaving_the_debugger_end_the_call(stop):
    def kernel(x):
        raise stop

    with pytest.raises(stop):
        here(kernel)


def test_a_plain_reference_may_have_a_bundled_name():
    @opconform.reference(shapes="N")
    def neg(x):
        return 2 * x

    assert here(lambda x: x + x, neg).ok
    assert not here(np.negative, neg).ok
    assert here(np.negative).ok


def test_a_reference_that_cannot_be_traced_is_one_error():
    @opconform.reference(shapes="N")
    def late(x):
        return np.linalg.eigvals(np.diag(x)) if x.size == 17 else x

    with pytest.raises(opref.derived.Untraceable, match=r"test_report.py:\d+.*eigvals"):
        here(lambda x: x, late, cases="probe/late/size/float32/*")


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"kernel": 3}, TypeError, "kernel must be a function"),
        ({"kernel": opref.neg, "op": abs}, TypeError, "the kernel comes first"),
        ({"op": abs}, TypeError, r"opconform.reference\(function"),
        ({"op": "sofplus"}, ValueError, "did you mean softplus"),
        ({"dtypes": ["flaot16"]}, ValueError, "did you mean float16"),
        ({"dtypes": [16]}, TypeError, "dtypes must hold names"),
        ({"dtypes": []}, ValueError, "nothing would be tested"),
        ({"dtypes": "bool"}, ValueError, "neg takes no bool; it has float32"),
        ({"arrays": "jax"}, ValueError, "arrays must be 'numpy' or 'torch'"),
        ({"device": "cuda"}, ValueError, 'needs arrays="torch"'),
        ({"device": 0}, TypeError, "device must be"),
        ({"level": "practicle"}, ValueError, "did you mean practical"),
        ({"quick": "no"}, TypeError, "quick must be True or False"),
        ({"seed": 1.5}, TypeError, "seed must be a whole number"),
        ({"timeout": float("nan")}, ValueError, "timeout must be above 0"),
        ({"jobs": 0}, ValueError, "jobs must be at least 1"),
        ({"expect": "missing.toml"}, ValueError, "missing.toml"),
        ({"backward": True}, ValueError, "both written in PyTorch"),
        ({"cases": [1]}, TypeError, "cases must hold ids"),
        ({"cases": "probe/neg/sise/*"}, ValueError, r"cases=probe/neg/sise/\*: matches no case"),
    ],
)
def test_a_bad_argument_raises_before_the_kernel_is_called(arguments, error, words):
    calls = []
    with pytest.raises(error, match=words) as raised:
        verify(**{"kernel": calls.append, "op": "neg", "isolate": False} | arguments)
    assert " --" not in str(raised.value)
    assert calls == []

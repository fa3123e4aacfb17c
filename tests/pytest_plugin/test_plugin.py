"""The plug-in as a team meets it: pytest, run in a project of their own."""

import os
import subprocess
import sys
import tomllib
from xml.etree import ElementTree as ET

import pytest

from support.harness import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
MODULE = PROJECT["entry-points"]["pytest11"]["opconform"]

SIZES = {"right": 3, "wrong": 4, "dies": 5, "after": 6, "known": 7, "mended": 8, "hangs": 9}
ROWS = "testcase_name,op_name,input_shapes,input_dtypes\n" + "".join(
    [
        *(f'{name},relu,"({size},)",float32\n' for name, size in SIZES.items()),
        'lacking,tanh,"(3,)",float16\n',
        'garbled,relu,"(3,,",float32\n',
    ]
)
KERNELS = """
import os, time
def relu(x):
    if x.size == 5:
        os.kill(os.getpid(), 9)
    if x.size == 9:
        time.sleep(60)
    return x.clip(0) + (x.size in (4, 7))
"""
KNOWN = """format = 1
[[known]]
op = "relu"
cases = ["known", "mended"]
reason = "adds one"
"""
BACKEND = "--opconform-backend=py:kernels.py"


@pytest.fixture
def team(tmp_path):
    (tmp_path / "cases").mkdir()
    for name, text in {
        "cases/rows.csv": ROWS,
        "cases/prices.csv": "item,price\ntea,3\n",
        "kernels.py": KERNELS,
        "known.toml": KNOWN,
        "pytest.ini": "[pytest]\nfilterwarnings = error\n",
        "test_own.py": "def test_own(): pass",
    }.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def outcome(test):
    return " ".join(e.get("type", e.tag) for e in test if e.tag != "properties") or "pass"


def run(folder, *words):
    """The exit code, the output, and each test's outcome."""
    junit = folder / "junit.xml"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", MODULE, f"--junitxml={junit}", *words],
        cwd=folder,
        capture_output=True,
        text=True,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"},
    )
    tests = ET.parse(junit).iter("testcase") if junit.exists() else ()
    outcomes = {t.get("name"): outcome(t) for t in tests}
    return done.returncode, done.stdout + done.stderr, outcomes


def test_unasked_it_collects_nothing_and_imports_nothing(team):
    (team / "test_own.py").write_text(
        "import sys\ndef test_own():\n"
        "    ours = {m for m in sys.modules if m.startswith(('opconform', 'opref', 'numpy'))}\n"
        f"    assert ours == {{'opconform', {MODULE!r}}}"
    )
    assert run(team)[::2] == (0, {"test_own": "pass"})


def test_statuses_become_outcomes_and_a_crash_is_one_failed_test(team):
    words = BACKEND, "--opconform-expect=known.toml", "--opconform-seed=5"
    code, out, outcomes = run(team, "--opconform", *words, "-k", "not hangs", "-rsx")
    assert code == 1
    assert outcomes == {
        **dict.fromkeys(("right", "after", "test_own"), "pass"),
        **dict.fromkeys(("wrong", "dies", "mended", "garbled"), "failure"),
        "known": "pytest.xfail",
        "lacking": "pytest.skip",
    }
    assert "rows.csv:9: unsupported: kernels.py has no function tanh" in out
    assert "expects it: adds one" in out
    assert "died of signal SIGKILL" in out
    assert "nodes.py" not in out
    assert "Traceback" not in out
    rerun = next(line for line in out.splitlines() if "--case wrong" in line).split()
    assert " ".join(rerun[1:]) == (
        "opconform run cases/rows.csv --case wrong --backend py:kernels.py --seed 5 "
        "--expect known.toml"
    )


def test_ini_values_are_relative_to_their_file_and_options_win(team):
    (team / "pytest.ini").write_text(
        "[pytest]\nopconform_files = cases/*.csv\nopconform_backend = py:kernels.py\n"
        "opconform_timeout = 600"
    )
    _, out, outcomes = run(team / "cases", "rows.csv::hangs", "--opconform-timeout=1.5")
    assert outcomes == {"hangs": "failure"}
    assert "no answer within 1.5 s" in out


def test_a_conftest_marks_deselects_and_wraps_cases(team):
    (team / "conftest.py").write_text("""
import pytest
def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if getattr(item, "elements", None) not in (5, 9)]
    for item in items:
        marks = {"wrong": pytest.mark.xfail, "known": pytest.mark.skip}
        item.add_marker(marks.get(item.name, pytest.mark.filterwarnings("error")))
@pytest.fixture(autouse=True)
def elsewhere(request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    yield
    print("saw", request.node.name, request.node.result.status)
""")
    words = "-m", "opconform(op='relu')", "-k", "float32 and not garbled", "-s"
    code, out, outcomes = run(team, "--opconform", BACKEND, *words)
    assert (code, outcomes) == (
        0,
        dict.fromkeys(("right", "after", "mended"), "pass")
        | {"wrong": "pytest.xfail", "known": "pytest.skip"},
    )
    assert "saw wrong fail" in out


def test_xdist_runs_rows_and_the_probes_of_a_plugin(team):
    own = ROOT / "examples/own_operator"
    (team / "kernels.py").write_text(KERNELS + (own / "kernel.py").read_text())
    words = f"--opconform-plugin={own}/scaled_relu.py", "--opconform-probes=scaled_relu"
    chosen = "-k", "dies or after or (probe and rank/float32)", "cases"
    code, _, outcomes = run(team, "-p", "xdist", "-n2", "--opconform", BACKEND, *words, *chosen)
    assert (code, outcomes.pop("dies"), outcomes.pop("after")) == (1, "failure", "pass")
    assert {(name.split("/")[1], end) for name, end in outcomes.items()} == {
        ("scaled_relu", "pass")
    }


def test_skipping_every_case_is_no_success(team):
    code, out, outcomes = run(team, "--opconform", BACKEND, "-k", "lacking or test_own")
    assert (code, outcomes["whole run"]) == (1, "failure")
    assert "no case was executed" in out


@pytest.mark.parametrize("spread", [(), ("-p", "xdist", "-n2")])
def test_an_operator_that_was_asked_for_must_run(team, spread):
    words = "--opconform", "--opconform-probes=tanh", "-k", "right or probe", *spread
    code, out, outcomes = run(team, BACKEND, *words)
    assert code == 1
    assert outcomes == {"right": "pass", "probe/tanh": "pytest.skip", "whole run": "failure"}
    assert "never executed: tanh" in out


def test_support_can_be_required(team):
    words = "--opconform", BACKEND, "-k", "right or lacking"
    code, out, _ = run(team, *words)
    assert code == 0
    assert "1 of 2 cases are unsupported" in out
    code, out, outcomes = run(team, *words, "--opconform-require-supported")
    assert (code, outcomes) == (1, {"right": "pass", "lacking": "failure"})
    assert "--case lacking --backend py:kernels.py --require-supported" in out
    (team / "lacks.toml").write_text('format = 1\n[[profile.lacks]]\nop = "tanh"')
    words += "-o", "opconform_require_supported=true", "--opconform-expect=lacks.toml"
    assert run(team, *words)[::2] == (0, {"right": "pass", "lacking": "pytest.skip"})
    assert run(team, *words[:-1], "--opconform-expect=ascend-a2")[2]["right"] == "pass"


@pytest.mark.parametrize(
    ("option", "due", "words"),
    [
        ("seed=x", 4, "--opconform-seed: 'x' is not a whole number"),
        ("probes=rellu", 2, "did you mean relu?"),
        ("backend=py:absent.py", 1, "cannot load backend py:absent.py"),
    ],
)
def test_wrong_usage_is_said_once_and_plainly(team, option, due, words):
    code, out, outcomes = run(team, "--opconform", f"--opconform-{option}")
    assert code == due
    assert words in out
    assert len(outcomes) <= 1
    assert "Traceback" not in out


def test_an_answer_for_another_case_fails_the_test(team):
    (team / "conftest.py").write_text(
        "from dataclasses import replace\n"
        "from opconform._runner.workers.pool import WorkerPool\nrun = WorkerPool.run\n"
        "WorkerPool.run = lambda *args: (replace(result, id='other') for result in run(*args))"
    )
    code, out, outcomes = run(team, "--opconform", BACKEND, "-k", "right")
    assert (code, outcomes["right"]) == (1, "failure")
    assert "no result came back" in out


def test_filters_choose_among_all_files_and_probes(team):
    filters = "--opconform-case=r*t", "--opconform-case=probe/relu/dtype/*", "--opconform-quick"
    words = "--opconform", BACKEND, "--opconform-probes=relu", "--opconform-dtype=fp32"
    passes = dict.fromkeys(("right", "probe/relu/dtype/float32/ordinary", "test_own"), "pass")
    assert run(team, *words, *filters)[::2] == (0, passes)


def test_a_filter_that_matches_or_executes_nothing_fails_the_session(team):
    filters = (f"--opconform-case={name}" for name in ("right", "lack*", "wrung*"))
    code, out, outcomes = run(team, "--opconform", BACKEND, *filters)
    assert (code, outcomes["filters"], outcomes["whole run"]) == (1, "failure", "failure")
    assert "--case wrung*: matches no case" in out
    assert "no case was executed of those asked for by lack*" in out

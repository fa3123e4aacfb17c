"""A pytest session says what it covered, as `opconform run` does, and claims only what ran."""

import itertools
import os
import subprocess
import sys

import pytest

ROWS = """\
testcase_name,op_name,input_shapes,input_dtypes,layout
wide,relu,"((3,400),)",float32,transposed
half,relu,"((70,),)",float16,dense
wrong,relu,"((5,),)",float32,dense
whole,relu,"((900,),)",int32,reversed
"""
KERNELS = """\
def relu(x):
    if x.dtype.kind == "i":
        raise NotImplementedError("no integers")
    return x.clip(0) + (x.shape == (5,))

def picky(x):
    return -x
"""
WITHOUT_PROBES = """\
import dataclasses
import opref

fields = {f.name: getattr(opref.neg, f.name) for f in dataclasses.fields(opref.neg) if f.init}
fields |= {"forms": (), "signatures": opref.neg.signatures[:1], "specials": ()}
picky = opref.Operator(**fields | {"name": "picky", "arrange": lambda shape: []})
"""
PYTEST = "pytest -p opconform.pytest_plugin --opconform --opconform-backend=py:kernels.py"


@pytest.fixture
def run(tmp_path):
    for name, text in {"rows.csv": ROWS, "kernels.py": KERNELS, "pytest.ini": ""}.items():
        (tmp_path / name).write_text(text)

    def run(command):
        return subprocess.run(
            [sys.executable, "-m", *command.split()],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "300"},
        )

    return run


def coverage(done):
    """The lines of the coverage, by label."""
    _, found, rest = done.stdout.partition("coverage of ")
    assert found, done.stdout + done.stderr
    heading, *others = rest.splitlines()
    block = itertools.takewhile(lambda line: line.startswith("  "), others)
    return {"": heading, **dict(line.split(None, 1) for line in block)}


def test_xdist_adds_up_to_the_lines_of_the_command_line(run, tmp_path):
    options = "--opconform-probes=relu --opconform-quick --opconform-dtype=float16"
    ours = coverage(run(f"{PYTEST} {options} -p xdist -n2 --junitxml=junit.xml"))
    options = "--op relu --probes all --quick --dtype float16 --jobs 1"
    theirs = coverage(run(f"opconform run rows.csv --backend py:kernels.py {options}"))
    assert ours.pop("narrowed") == theirs.pop("narrowed").replace("--", "--opconform-")
    assert ours == theirs
    assert "opconform_result" not in (tmp_path / "junit.xml").read_text()


def test_deselected_and_skipped_cases_are_not_claimed(run, tmp_path):
    (tmp_path / "conftest.py").write_text(
        "def pytest_itemcollected(item):\n    if item.name == 'half':\n"
        "        item.add_marker('skip')"
    )
    lines = coverage(run(f"{PYTEST} rows.csv::half rows.csv::wrong rows.csv::wide -k half"))
    assert lines[""].endswith("judged in 0 of 1 case")
    assert lines["narrowed"] == (
        "case files without --opconform-probes; 3 cases deselected; 1 case without a result"
    )


def test_last_failed_claims_only_the_failure(run):
    lines = coverage(run(f"{PYTEST} --lf"))
    assert lines[""].endswith("judged in 3 of 4 cases")
    assert "N 5 to 400" in lines["dimensions"]
    assert "--last-failed" not in lines["narrowed"]  # nothing had failed, so everything ran
    lines = coverage(run(f"{PYTEST} --lf"))
    assert lines[""].endswith("judged in 1 of 1 case")
    assert "N 5;" in lines["dimensions"]
    assert lines["dtypes"].startswith("float32; not run: float16")
    assert "--last-failed" in lines["narrowed"]


def test_an_operator_without_probes_fails_beside_its_passing_row(run, tmp_path):
    (tmp_path / "picky.py").write_text(WITHOUT_PROBES)
    (tmp_path / "rows.csv").write_text(ROWS + 'own,picky,"((16,),)",float32,dense\n')
    done = run(f"{PYTEST} --opconform-plugin=picky.py --opconform-probes=picky -k picky")
    assert done.returncode == 1
    assert "1 failed, 1 passed" in done.stdout
    assert "picky has no probes" in done.stdout
    assert "rerun: opconform run --op picky --probes only" in done.stdout
    assert "rank" in coverage(done)["probes"]


def test_what_to_fix_comes_after_the_list_of_failures(run):
    lines = run(PYTEST).stdout.splitlines()
    start = lines.index("what to fix, worst first:")
    assert any(line.startswith("FAILED ") for line in lines[:start])
    assert lines[start + 1].startswith("  1. wrong: 1 case (relu; float32)")
    assert lines[-2].strip() == "case: wrong"

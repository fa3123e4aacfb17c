"""Reports straight from a run, and the paths that are refused."""

import signal
import subprocess
import sys
from xml.etree import ElementTree as ET

import pytest

from opconform._cli import main
from support.harness import opconform
from support.reports import case, results_file

ROWS = (
    "testcase_name,op_name,input_shapes,input_dtypes\n"
    'right,relu,"(3,)",float32\nwrong,relu,"(4,)",float32\nslow,relu,"(5,)",float32\n'
)
KERNELS = """
import pathlib, time
def relu(x):
    while x.size == 5 and pathlib.Path("wait").exists():
        time.sleep(0.05)
    return x.clip(0) + (x.size == 4)
"""
RUN = ("run", "cases/", "--backend", "py:kernels.py", "--jobs", "1")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases/rows.csv").write_text(ROWS)
    (tmp_path / "kernels.py").write_text(KERNELS)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def outcomes(path):
    return {c.get("name"): [e.tag for e in c] for c in ET.parse(path).iter("testcase")}


def test_a_failing_run_writes_every_report_without_a_results_file(folder):
    flags = [f"--{kind}=new/r.{kind}" for kind in ("junit", "html", "markdown", "csv")]
    assert opconform(folder, *RUN, *flags, results=False).code == 1
    assert outcomes("new/r.junit") == {"right": [], "wrong": ["failure"], "slow": []}
    for report in (folder / "new").iterdir():
        assert "opconform run cases/rows.csv --case wrong --backend" in report.read_text()


def test_ctrl_c_leaves_an_incomplete_report_and_resume_completes_it(folder):
    (folder / "wait").touch()
    (folder / "r.xml").write_text("an old, green report")
    command = [sys.executable, "-m", "opconform", *RUN, "--junit=r.xml", "--results=results.jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "wrong" in line)
        assert (folder / "r.xml").read_text() == ""
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130
    assert outcomes("r.xml") == {"right": [], "wrong": ["failure"], "whole run": ["error"]}
    (folder / "wait").unlink()
    assert opconform(folder, *RUN, "--junit=r.xml", "--resume").code == 1
    assert outcomes("r.xml") == {"right": [], "wrong": ["failure"], "slow": []}


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--csv cases/rows.csv", "it is a case file"),
        ("--html link", "needs that file"),
        ("--html old.jsonl", "it is a results file"),
        ("--html new.jsonl --results ./new.jsonl", "needs that file"),
        ("--html r --junit cases/../r", "names that file too"),
        ("--junit kernels.py/r.xml", "cannot write"),
        ("--junit cases/..", "cannot write"),
    ],
)
def test_a_bad_path_is_refused_before_the_run(folder, capsys, words, reason):
    results_file(folder / "old.jsonl", [case("a")])
    (folder / "link").symlink_to("kernels.py")

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = contents()
    assert main([*RUN, *words.split()]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), contents()) == ("", 1, before)
    assert reason in err


def test_report_replaces_its_own_output_but_not_its_input(folder, capsys):
    results_file(folder / "r.jsonl", [case("a")])
    for target, code in (("r.csv", 0), ("r.csv", 0), ("r.jsonl", 2), ("cases/rows.csv", 2)):
        assert main(["report", "r.jsonl", "--csv", target]) == code
    assert main(["report", "r.jsonl"]) == main(["report", "kernels.py", "--csv=x.csv"]) == 2
    assert "kernels.py:1: not a results file" in capsys.readouterr().err


def test_pandas_is_left_alone_unless_a_report_needs_it(folder):
    script = (
        f"import sys; from opconform._cli import main; main({[*RUN, '--case=right']});"
        "print({'pandas', 'jinja2'} & sys.modules.keys())"
    )
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "1 pass" in out
    assert out.endswith("set()\n")

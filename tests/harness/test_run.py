"""`opconform run` from the outside: statuses, exit codes and what it prints."""

import contextlib
import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support.harness import ROOT, compile_library, opconform

HEADER = "testcase_name,op_name,input_shapes,input_dtypes,input_data_ranges,precision_tolerances\n"
SIZES = {"wrong": 11, "crash": 12, "hang": 13, "exit": 14, "refuse": 15, "scratch": 16}


def write_rows(folder, *rows):
    (folder / "cases.csv").write_text(HEADER + "".join(f"{row}\n" for row in rows))
    return "cases.csv"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    library = compile_library(Path(__file__).with_name("faulty.c"), folder)
    rows = []
    for name, size in SIZES.items():
        rows.append(f'{name},hardtanh,"({size},)",float32,"(0.5,0.5)"')
        rows.append(f'after_{name},hardtanh,"({size + 20},)",float32')
    rows += ['half,hardtanh,"(3,)",float16', 'absent,isnan,"(3,)",float32']
    words = ["run", write_rows(folder, *rows), "--backend", f"lib:{library}", "--timeout", 3]
    return folder, opconform(folder, *words, "--jobs", 2)


def test_each_fault_gets_its_status_and_the_other_cases_finish(faulty):
    _, run = faulty
    assert run.statuses() == {
        "wrong": "fail",
        "crash": "crash",
        "hang": "timeout",
        "exit": "crash",
        "refuse": "fail",
        "scratch": "fail",
        "half": "unsupported",
        "absent": "unsupported",
        **{f"after_{name}": "pass" for name in SIZES},
    }
    assert run.code == 1
    assert run.header["format"] == 1
    assert (run.results["crash"]["file"], run.results["crash"]["line"]) == ("cases.csv", 4)


@pytest.mark.parametrize(
    "text",
    [
        "FAIL wrong  (cases.csv:2)",
        "1 of 11 elements of y are wrong",
        "worst at [4]: x=0.5",
        "expected 0.5, got 7.0, allowed error 0",
        "SIGSEGV",
        "exit code 3",
        "no answer within 3 s",
        "wrote 4 bytes past the workspace",
        "161002",
        r"no \x1b[31mthanks",
    ],
)
def test_the_report_says_what_went_wrong(faulty, text):
    assert text in faulty[1].out
    assert "\x1b" not in faulty[1].out


def test_the_rerun_command_repeats_just_that_failure(faulty):
    folder, run = faulty
    line = next(line for line in run.out.splitlines() if "--case wrong" in line)
    words = shlex.split(line)
    again = opconform(folder, *words[words.index("opconform") + 1 :])
    assert list(again.results) == ["wrong"]
    assert again.results["wrong"]["findings"] == run.results["wrong"]["findings"]


def test_all_samples_pass_and_unused_tolerances_are_noted_once(tmp_path):
    run = opconform(tmp_path, "run", ROOT / "tests/cases/samples")
    assert list(run.statuses().values()) == ["pass"] * 44
    assert run.code == 0
    assert run.err.count("tolerance columns") == 1


def test_a_misdeclared_output_draws_a_warning_with_its_place_and_the_rule_wins(tmp_path):
    run = opconform(tmp_path, "run", Path(__file__).with_name("misdeclared.csv"))
    assert list(run.statuses().values()) == ["pass"] * 4
    assert "misdeclared.csv:5: column output_shapes: output 0 is (142,)" in run.out


def test_bad_rows_and_huge_cases_do_not_stop_the_run(tmp_path):
    rows = [
        'good,hardtanh,"(5,)",float32',
        'typo,hardtan,"(5,)",float32',
        'broken,hardtanh,"(5,",float32',
        'huge,hardtanh,"(1000000,1000000)",float32',
    ]
    path = write_rows(tmp_path, *rows)
    run = opconform(tmp_path, "run", path)
    bad = {"typo": "unknown-op", "broken": "invalid"}
    assert (run.code, run.statuses()) == (1, {"good": "pass", "huge": "skipped", **bad})
    assert "1,000,000,000,000 elements" in run.out
    checked = opconform(tmp_path, "check", path)
    assert (checked.code, checked.statuses()) == (1, {"good": "ok", "huge": "ok", **bad})


def test_the_harness_s_own_time_is_not_charged_to_the_kernel(tmp_path):
    slow = "import time\ndef same(x):\n time.sleep(2)\n return x\n"
    (tmp_path / "golden.py").write_text(slow + "__golden__ = {'kernel': {'same': 'same'}}")
    (tmp_path / "kernel.py").write_text("def same(x): return x")
    columns = "op_name,input_shapes,input_dtypes,output_shapes,output_dtypes"
    (tmp_path / "cases.csv").write_text(f"{columns}\nsame,4,float32,4,float32\n")
    words = ["--plugin", "golden.py", "--backend", "py:kernel.py", "--timeout", 1]
    assert opconform(tmp_path, "run", "cases.csv", *words).code == 0


def test_a_run_that_executes_nothing_fails(tmp_path):
    path = write_rows(tmp_path, 'big,hardtanh,"(5,)",float32')
    run = opconform(tmp_path, "run", path, "--max-elements", 4)
    assert (run.code, run.statuses()) == (1, {"big": "skipped"})


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["missing.csv"], "no such file"),
        (["relu"], "did you mean --op relu?"),
        (["--op", "relu,neg"], "repeat --op"),
        (["cases.csv", "--backend", "mine.py"], "did you mean py:mine.py?"),
        (["cases.csv", "--backend", "cpux"], "did you mean cpu?"),
        (["cases.csv", "--backend", "lib:cases.csv"], "cannot load backend"),
        (["cases.csv", "--backend", "lib"], "lib:FILE.so"),
        (["cases.csv", "--op", "hardtahn"], "did you mean hardtanh?"),
        (["cases.csv", "--case", "god"], "did you mean good?"),
        (["cases.csv", "--jobs", "0"], "above 0"),
        (["cases.csv", "--results", "cases.csv"], "not a results file"),
    ],
)
def test_wrong_usage_is_one_line_and_exit_code_2(tmp_path, words, text):
    write_rows(tmp_path, 'good,hardtanh,"(5,)",float32')
    run = opconform(tmp_path, "run", *words, results=False)
    assert (run.code, run.err.count("\n")) == (2, 1)
    assert text in run.err
    assert (tmp_path / "cases.csv").read_text().startswith(HEADER)


def test_ops_lists_and_describes(tmp_path):
    assert "rand_zipfian" in opconform(tmp_path, "ops").results
    shown = opconform(tmp_path, "ops", "hardtanh_grad").out
    assert "hardtanh_grad(result, grad; min_val=-1.0, max_val=1.0) -> y" in shown


def test_a_terminal_gets_a_progress_bar(tmp_path):
    path = write_rows(tmp_path, 'good,hardtanh,"(5,)|(6,)",float32')
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "opconform", "run", path]
    env = os.environ | {"TERM": "xterm"}
    with (
        subprocess.Popen(command, cwd=tmp_path, stdout=writer, env=env),
        os.fdopen(reader, "rb", 0) as screen,
    ):
        os.close(writer)
        shown = b""
        with contextlib.suppress(OSError):  # a closed terminal reads as an error
            while chunk := screen.read(4096):
                shown += chunk
    assert b"0/2" in shown
    assert b"2 pass in" in shown


def test_cases_over_max_elements_are_counted_as_one_reason(tmp_path):
    (tmp_path / "a.csv").write_text("op_name,input_shapes,input_dtypes\nrelu,2|5|6|7,float32")
    run = opconform(tmp_path, "run", "a.csv", "--max-elements", 4, "--jobs", 1)
    assert "3 skipped: a tensor is over --max-elements 4" in run.out
    messages = [f["message"] for result in run.results.values() for f in result["findings"]]
    assert "a tensor has 7 elements, over --max-elements 4" in messages

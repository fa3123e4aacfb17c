"""The kernel that is judged is the one that the user has now, and every one of them."""

import os
from pathlib import Path

import pytest

from support.harness import compile_library, opconform

ROWS = 'testcase_name,op_name,input_shapes,input_dtypes\nn7,neg,"((7,),)",float32\n'


@pytest.mark.parametrize(
    ("wrong", "statuses"),
    [("none", ["pass", "pass"]), ("slow", ["fail", "fail"]), ("fast", ["pass", "fail"])],
)
def test_each_of_a_librarys_kernels_for_one_contract(tmp_path, wrong, statuses):
    library = compile_library(Path(__file__).with_name("twins.c"), tmp_path)
    (tmp_path / "rows.csv").write_text(ROWS + 'n8,neg,"((8,),)",float32\n')
    words = ("run", "rows.csv", "--backend", f"lib:{library}", "--jobs", 1)
    run = opconform(tmp_path, *words, env={"WRONG": wrong})
    assert [run.statuses()[name] for name in ("n7", "n8")] == statuses
    assert (f"this is {wrong}" in run.out) == (wrong != "none")


def test_a_known_failure_does_not_name_its_kernel(tmp_path):
    library = compile_library(Path(__file__).with_name("twins.c"), tmp_path)
    (tmp_path / "rows.csv").write_text(ROWS)
    (tmp_path / "known.toml").write_text(
        'format = 1\n[[known]]\nop = "neg"\nkind = "value"\nreason = "slow"\n'
    )
    words = (
        "run",
        "rows.csv",
        "--backend",
        f"lib:{library}",
        "--expect",
        "known.toml",
        "--jobs",
        1,
    )
    run = opconform(tmp_path, *words, "--probes", "none", env={"WRONG": "slow"})
    assert run.statuses() == {"n7": "xfail"}
    assert "this is slow" not in run.out


@pytest.mark.parametrize("edited", ["kernel.py", "helper.py"])
def test_an_edit_that_keeps_a_files_size_and_time(tmp_path, edited):
    (tmp_path / "rows.csv").write_text(ROWS)
    (tmp_path / "kernel.py").write_text("import helper\nneg = lambda x: +1 * helper.SIGN * x\n")
    (tmp_path / "helper.py").write_text("SIGN = -(+1)\n")
    words = ("run", "rows.csv", "--backend", "py:kernel.py", "--jobs", 1)
    caching = {"PYTHONDONTWRITEBYTECODE": ""}
    assert opconform(tmp_path, *words, env=caching).code == 0
    path = tmp_path / edited
    written = path.stat().st_mtime_ns
    path.write_text(path.read_text().replace("+1", "-1"))
    os.utime(path, ns=(written, written))
    assert opconform(tmp_path, *words, env=caching).statuses() == {"n7": "fail"}


@pytest.mark.parametrize("verdict", ["[]", "None", "{'pass': 'False'}"])
def test_a_golden_plugins_compare_must_give_a_verdict(tmp_path, verdict):
    (tmp_path / "rows.csv").write_text(
        "testcase_name,op_name,input_shapes,input_dtypes,output_shapes,output_dtypes\n"
        'row,own,"((7,),)",float32,"((7,),)",float32\n'
    )
    (tmp_path / "kernel.py").write_text("own = lambda x: x + 1\n")
    (tmp_path / "golden.py").write_text(
        "class OwnTestSpec:\n    def golden(x):\n        return x\n"
        f"    def compare(got, golden):\n        return {verdict}\n"
    )
    words = ("run", "rows.csv", "--plugin", "golden.py", "--backend", "py:kernel.py", "--jobs", 1)
    run = opconform(tmp_path, *words)
    assert run.statuses() == {"row": "error"}
    assert "its compare gave" in run.out


def test_fuzzing_fails_for_an_operator_that_never_ran(tmp_path):
    (tmp_path / "kernel.py").write_text("neg = lambda x: -x\n")
    words = ("fuzz", "--backend", "py:kernel.py", "--examples", 8, "--jobs", 1, "--op", "neg")
    assert opconform(tmp_path, *words).code == 0
    run = opconform(tmp_path, *words, "--op", "relu")
    assert run.code == 1
    assert "--op relu was asked for, and never executed" in run.out


def test_compare_data_takes_no_unspecified_output_for_evidence(tmp_path):
    words = ("gen-data", "div", "5", "int32", "--range", "((1, 9), (0, 0))")
    assert "earlier run" not in opconform(tmp_path, *words, results=False).err
    (tmp_path / "output_0_y.bin").write_bytes(bytes(20))
    run = opconform(tmp_path, "compare-data")
    assert (run.code, set(run.statuses().values())) == (1, {"skipped"})
    assert "output_0_y.bin" in opconform(tmp_path, *words, results=False).err


def test_rows_in_a_linked_folder_run_once(tmp_path):
    for name in ("cases", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "elsewhere/rows.csv").write_text(ROWS)
    for link, target in [("cases/a", "elsewhere"), ("cases/b", "elsewhere"), ("cases/c", "cases")]:
        (tmp_path / link).symlink_to(tmp_path / target)
    assert opconform(tmp_path, "check", "cases").statuses() == {"n7": "ok"}

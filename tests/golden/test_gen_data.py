"""gen_data writes files, a board computes, and compare_data judges."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from opconform._cli import main
from support.harness import ROOT


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def play_board(folder):
    """Answer every case with its golden."""
    cases = json.loads((folder / "manifest.json").read_text())["cases"]
    for output in (output for case in cases for output in case["outputs"]):
        shutil.copy(folder / output["golden"], folder / output["file"])
    return cases


def test_the_scripts_take_an_operator_a_shape_and_a_dtype(tmp_path):
    def script(name, *words):
        return subprocess.run([sys.executable, ROOT / "golden" / name, *words]).returncode

    assert script("gen_data.py", "hardtanh_grad", "(9, 40)", "fp16") == 0
    x, grad = (np.fromfile(f"input_{name}.bin", np.float16) for name in ("0_result", "1_grad"))
    assert x.size == 360
    np.where(np.abs(x) < 1, grad, 0).tofile("output_0_y.bin")
    assert script("compare_data.py") == 0
    grad.tofile("output_0_y.bin")
    assert script("compare_data.py") == 1


def test_the_seed_decides_the_data(tmp_path):
    for folder, seed in (("a", "1"), ("b", "1"), ("c", "2")):
        assert main(["gen-data", "isnan", "--shape", "33,65", "--seed", seed, "--out", folder]) == 0
    a, b, c = ((tmp_path / folder / "input_0_data.bin").read_bytes() for folder in "abc")
    assert a == b != c


def test_rows_get_a_folder_each(tmp_path):
    assert main(["gen-data", str(ROOT / "tests/cases/samples")]) == 0
    assert len(play_board(tmp_path)) == 44
    assert main(["compare-data"]) == 0


@pytest.mark.parametrize("op", ["mp_adamw_update", "multi_adamw_update", "rand_zipfian"])
def test_lists_states_and_random_draws_round_trip(tmp_path, op):
    assert main(["gen-data", op, "5,7", "bfloat16"]) == 0
    play_board(tmp_path)
    assert main(["compare-data"]) == 0


def test_outputs_are_judged_by_the_bound_and_not_by_bytes(tmp_path, capsys):
    assert main(["gen-data", "adamw_update", "64", "--attrs", "{'lr': 0.01}"]) == 0
    play_board(tmp_path)
    golden = np.fromfile("golden_0_out.bin", np.float32)
    np.nextafter(golden, np.float32(9)).tofile("output_0_out.bin")
    assert main(["compare-data"]) == 0
    assert main(["compare-data", "--compare", "binary"]) == 1
    (golden * np.float32(1.00002)).tofile("output_0_out.bin")
    assert main(["compare-data"]) == 1
    assert "allowed error" in capsys.readouterr().out


def test_file_names_and_ranges_are_the_callers(tmp_path):
    names = ["--input-name", "{dtype}_input_t_{op}.bin", "--golden-name", "golden.bin"]
    options = ["--range", "(3, 4, nan)", "--attrs", "{'max_val': inf}"]
    assert main(["gen-data", "hardtanh", "99", *names, *options]) == 0
    x = np.fromfile("float32_input_t_hardtanh.bin", np.float32)
    assert np.isnan(x).any()
    assert np.nanmin(x) == 3
    np.testing.assert_array_equal(np.fromfile("golden.bin", np.float32), x)
    play_board(tmp_path)
    assert main(["compare-data"]) == 0


@pytest.mark.parametrize(
    ("name", "content", "code", "text"),
    [
        ("output_0_y.bin", None, 1, "No such file"),
        ("output_0_y.bin", b"123", 1, "has 3 bytes; float32 (4,) takes 16"),
        ("input_0_x.bin", bytes(16), 1, "has changed since"),
        ("manifest.json", b'{"format": 1,\n "cases": [}', 2, "manifest.json:2:12"),
        ("manifest.json", b'{"format": 1, "cases": [{"op": "hardtanh"}]}', 1, "damaged"),
    ],
)
def test_a_bad_file_is_named(tmp_path, capsys, name, content, code, text):
    main(["gen-data", "hardtanh", "4"])
    play_board(tmp_path)
    (tmp_path / name).unlink() if content is None else (tmp_path / name).write_bytes(content)
    assert main(["compare-data"]) == code
    assert text in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["hardtan", "4"], "did you mean hardtanh"),
        (["hardtanh"], "--shape"),
        (["hardtanh", "4,x"], "--shape"),
        (["hardtanh", "4", "int8"], "float32, float16, bfloat16"),
        (["hardtanh", "4", "--attrs", "{'min': 0}"], "no attribute"),
        (["hardtanh", "4", "--range", "(a, b)"], "--range"),
        (["hardtanh_grad", "4", "--input-name", "x.bin"], "two files"),
    ],
)
def test_wrong_usage_is_explained(capsys, words, text):
    assert main(["gen-data", *words]) == 2
    assert text in capsys.readouterr().err

"""gen-data exports probes, the driver runs C kernels on them, and compare-data judges."""

import json
import os
import shutil
import subprocess
from collections import Counter

import pytest

from opconform._cli import main
from support.harness import ROOT

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
SOFTPLUS = ["--op=softplus", "--dtype=float32", "--max-elements=1500"]
GROUPS = [f"--case=probe/*/{group}/*" for group in ("dtype", "layout", "alias", "value", "empty")]


def build(folder, *flags, kernels="tests/golden/board_kernels.c", compiler=None):
    words = [compiler or os.environ.get("CC", "cc"), *STRICT, *flags, f"-I{folder}"]
    sources = [folder / "board.c", ROOT / kernels]
    subprocess.run([*words, *sources, "-o", folder / "driver", "-lm"], check=True)


def drive(folder, fault="", *words):
    command = [folder / "driver", *(words or [folder])]
    return subprocess.run(command, env={"FAULT": fault}, capture_output=True, text=True)


def compare(folder, *words):
    path = folder / "results.jsonl"
    code = main(["compare-data", str(folder), "--results", str(path), *words])
    return code, [json.loads(line) for line in path.read_text().splitlines()[1:]]


def statuses(results):
    return Counter(result["status"] for result in results)


def causes(results):
    found = (f for result in results for f in result.get("findings", ()) if f["kind"] == "cause")
    return {finding["detail"]["class"] for finding in found} - {None}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    assert main(["gen-data", *SOFTPLUS, *GROUPS, "--out", str(folder)]) == 0
    build(folder)
    return folder


@pytest.fixture
def data(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "data")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_example_builds_without_warnings_and_passes(data, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    build(data, "-O2", kernels="examples/board/softplus.c", compiler=compiler)
    assert drive(data).returncode == 0
    code, results = compare(data, "--require-supported")
    assert (code, set(statuses(results))) == (0, {"pass"})


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("overflow", "exp-overflow"),
        ("nan", "nan-lost"),
        ("overrun", "oob-write"),
        ("unwritten", "unwritten"),
        ("clobber", "clobber"),
        ("input-stride", "strided-in"),
        ("output-stride", "strided-out"),
        ("zeros", None),  # no overflow, though its results at large inputs are lost too
    ],
)
def test_a_fault_fails_with_its_cause(data, fault, cause):
    drive(data, fault)
    code, results = compare(data)
    assert (code, causes(results)) == (1, {cause} - {None})


def test_attributes_reach_the_kernel_and_it_may_decline(tmp_path):
    ops = ["--op=leaky_relu", "--op=softmax_v2", "--case=probe/*/attribute/*", GROUPS[0]]
    assert main(["gen-data", *ops, "--max-elements=1500", "--out", str(tmp_path)]) == 0
    build(tmp_path)
    drive(tmp_path)
    code, results = compare(tmp_path)
    assert (code, set(statuses(results))) == (0, {"pass", "unsupported"})
    assert any("leaky_relu/attribute" in x["id"] and x["status"] == "pass" for x in results)
    assert compare(tmp_path, "--require-supported")[0] == 1


def test_levels_drafts_and_reports_work_as_in_a_run(data):
    drive(data, "nan")
    code, results = compare(data, "--level=practical", "--junit", str(data / "junit.xml"))
    assert (code, set(statuses(results))) == (0, {"pass", "tolerated"})
    assert b"<testcase" in (data / "junit.xml").read_bytes()
    assert compare(data)[0] == 1
    assert main(["expect", str(data / "results.jsonl"), "-o", str(data / "known.toml")]) == 0
    code, results = compare(data, "--expect", str(data / "known.toml"))
    assert (code, set(statuses(results))) == (0, {"pass", "xfail"})
    drive(data, "overflow")
    assert compare(data, "--expect", str(data / "known.toml"))[0] == 1


def test_a_profiles_padding_may_be_written(data):
    drive(data, "overrun")  # by up to 12 bytes
    for padding, due in (("{ multiple = 16 }", "pass"), ("2", "fail"), ("1024", "error")):
        (data / "chip.toml").write_text(f"format = 1\n[profile]\npadding = {padding}")
        _, (result,) = compare(data, f"--expect={data}/chip.toml", "--case=probe/*/dtype/*")
        assert result["status"] == due
    profile = f"--expect={data}/chip.toml"
    assert main(["gen-data", "softplus", "7", "--guards", profile, f"--out={data}"]) == 0
    drive(data, "overrun")
    assert compare(data, profile)[0] == 0


def test_the_driver_goes_on_after_a_crash(data):
    drive(data)  # whose results must not pass for those of the next run
    assert drive(data, "crash").returncode < 0
    found = statuses(compare(data)[1])
    assert found["crash"] == 1
    assert found["error"] > 0
    while drive(data, "crash", "--resume", data).returncode < 0:
        pass
    code, results = compare(data)
    assert (code, set(statuses(results))) == (1, {"pass", "crash"})
    crashed = next(result["id"] for result in results if result["status"] == "crash")
    assert "ran 1 case" in drive(data, "status", data, crashed).stdout
    code, (result,) = compare(data, "--case", crashed)
    assert result["findings"][0]["detail"]["status"] == -22


@pytest.mark.parametrize(
    ("name", "change", "status", "text"),
    [
        ("00001.out", None, "error", "has not reached this case"),
        ("00001.out", lambda x: x[:-5], "error", "cut short"),
        ("00001.out", lambda x: x.replace(b"\n", b"\r\n"), "error", "text mode"),
        ("00001.out", lambda x: b"opconform " + b"0" * 53 + x[63:], "error", "another export"),
        ("00001.out", lambda _: b"status -1\nopconform " + b"0" * 53, "error", "another export"),
        ("00001.in", lambda x: x[::-1], "invalid", "has changed since"),
    ],
)
def test_a_bad_file_is_no_verdict_on_the_kernel(data, name, change, status, text):
    drive(data)
    path = data / "cases" / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    code, (result,) = compare(data, "--case=probe/softplus/dtype/*")
    assert (code, result["status"]) == (1, status)
    assert text in result["findings"][0]["message"]


def test_the_drivers_limits_are_said(data, capsys):
    build(data, "-DBOARD_MEMORY_BYTES=2048", "-DBOARD_TEXT_BYTES=190")
    assert drive(data).returncode == 0
    assert set(statuses(compare(data)[1])) == {"pass", "skipped"}
    assert "BOARD_MEMORY_BYTES" in capsys.readouterr().out
    text = (data / "manifest.txt").read_text()
    (data / "manifest.txt").write_text(text[: text.rindex("case ")])
    assert "damage" in drive(data).stderr


def test_what_is_left_out_is_said_twice(tmp_path, capsys):
    groups = [f"--case=probe/*/{group}/*" for group in ("dtype", "invalid", "fence", "size")]
    assert main(["gen-data", *SOFTPLUS[:2], *groups, "--max-bytes=2K", "--out", str(tmp_path)]) == 0
    reasons = ["invalid calls", "in need of protected pages", "over --max-bytes 2,048"]
    said = capsys.readouterr().out
    assert main(["compare-data", str(tmp_path)]) == 2
    assert "run the driver" in capsys.readouterr().err
    build(tmp_path)
    drive(tmp_path)
    assert compare(tmp_path)[0] == 0
    covered = " ".join(capsys.readouterr().out.split())
    assert all(reason in said and f"not exported ({reason})" in covered for reason in reasons)


def test_a_single_case_gets_guards_on_request(tmp_path):
    assert main(["gen-data", "softplus", "7", "--guards", "--out", str(tmp_path)]) == 0
    build(tmp_path)
    for fault, code in (("", 0), ("overrun", 1)):
        drive(tmp_path, fault)
        assert compare(tmp_path)[0] == code


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ([], "name what to write"),
        (["softplus", "7", "--probes=all"], "--op softplus"),
        (["softplus", "7", "--guard-bytes=100"], "a multiple of 64"),
        (["softplus", "7", "--guards", "--input-name=x.bin"], "one file for each case"),
        (["softplus", "7", "--guards"], "board.c is not the driver"),
    ],
)
def test_wrong_usage_is_explained(tmp_path, capsys, words, text):
    (tmp_path / "board.c").write_text("the user's own")
    assert main(["gen-data", *words, "--out", str(tmp_path)]) == 2
    assert text in capsys.readouterr().err
    assert (tmp_path / "board.c").read_text() == "the user's own"

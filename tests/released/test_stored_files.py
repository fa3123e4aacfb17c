"""What a release wrote, and what users wrote against it, works as it did."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import opref
from opconform._golden.frozen import drift  # nothing public reads frozen vectors
from released.pin import KERNELS, RELEASES
from support.harness import ROOT, opconform


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def folder(request, tmp_path):
    """A scratch copy of a release's folder."""
    return Path(shutil.copytree(request.param, tmp_path / "release"))


def statuses(path):
    records = map(json.loads, path.read_text().splitlines())
    return {record["id"]: record["status"] for record in records if "status" in record}


def stored(folder, name):
    return statuses(folder / f"written/{name}.jsonl")


def failing(found):
    return {name: status for name, status in found.items() if status in ("fail", "crash")}


def test_rows_get_the_verdicts_that_they_got(folder):
    run = opconform(folder, "run", "rows.csv", *KERNELS)
    assert (run.code, run.statuses()) == (1, stored(folder, "whole"))
    diff = ("diff", "written/whole.jsonl", "results.jsonl", "--ulps", "inf")
    assert opconform(folder, *diff, results=False).code == 0


@pytest.mark.parametrize("name", ["whole", "expected", "probes"])
def test_results_become_reports(folder, name):
    reports = ("--csv=r.csv", "--junit=r.xml", "--html=r.html", "--markdown=r.md")
    assert opconform(folder, "report", f"written/{name}.jsonl", *reports, results=False).code == 0
    with (folder / "r.csv").open(encoding="utf-8-sig") as table:
        assert {row["id"]: row["status"] for row in csv.DictReader(table)} == stored(folder, name)
    cases = ElementTree.parse(folder / "r.xml").iter("testcase")
    assert {case.get("name") for case in cases} == stored(folder, name).keys()
    page = (folder / "r.html").read_text()
    assert all(case_id.split("/")[-1] in page for case_id in failing(stored(folder, name)))


def test_a_broken_off_run_is_resumed(folder):
    shutil.copy(folder / "written/broken_off.jsonl", folder / "results.jsonl")
    kept = (folder / "results.jsonl").read_text().splitlines()[1:-1]
    run = opconform(folder, "run", "rows.csv", *KERNELS, "--resume")
    assert (run.code, run.statuses()) == (1, stored(folder, "whole")), run.err
    assert set(kept) < set((folder / "results.jsonl").read_text().splitlines())


def test_shards_are_merged(folder):
    run = opconform(folder, "merge", "written/shard1.jsonl", "written/shard2.jsonl")
    assert (run.code, run.statuses()) == (1, stored(folder, "whole")), run.err


@pytest.mark.parametrize("name", ["whole", "probes"])
def test_stored_failures_are_run_again(folder, name):
    run = opconform(folder, "run", "--rerun-failed", f"written/{name}.jsonl", "--jobs", 1)
    assert (run.code, run.statuses()) == (1, failing(stored(folder, name))), run.err


@pytest.mark.parametrize("drafted", ["written/drafted.toml", "again.toml"])
def test_a_draft_excuses_the_stored_failures(folder, drafted):
    if not (folder / drafted).exists():
        opconform(folder, "expect", "written/whole.jsonl", "-o", drafted, results=False)
    run = opconform(folder, "run", "rows.csv", *KERNELS, "--expect", drafted)
    whole = stored(folder, "whole")
    assert (run.code, run.statuses()) == (0, whole | dict.fromkeys(failing(whole), "xfail"))


def test_every_key_of_an_expectations_file_has_its_effect(folder):
    run = opconform(folder, "run", "rows.csv", *KERNELS, "--expect=every_key.toml", "--soc=Chip1")
    assert (run.code, run.statuses()) == (0, stored(folder, "expected")), run.out + run.err


def test_fuzzed_rows_still_tell_a_wrong_kernel_from_a_right_one(folder):
    wrong = opconform(folder, "run", "written/fuzzed", *KERNELS)
    assert list(wrong.statuses().values()) == ["fail"] * len([*folder.glob("written/fuzzed/*")])
    assert opconform(folder, "run", "written/fuzzed", "--jobs", 1).code == 0


def test_golden_data_is_compared(folder):
    data = folder / "written/data"
    cases = json.loads((data / "manifest.json").read_text())["cases"]
    outputs = [output for case in cases for output in case["outputs"]]
    for output in outputs:
        shutil.copy(data / output["golden"], data / output["file"])
    script = [sys.executable, ROOT / "golden/compare_data.py", data]
    assert subprocess.run(script, capture_output=True).returncode == 0
    for output in outputs:
        (data / output["file"]).write_bytes(bytes((data / output["golden"]).stat().st_size))
    run = opconform(folder, "compare-data", data)
    assert (run.code, run.statuses()) == (1, {case["id"]: "fail" for case in cases})


def test_frozen_vectors_are_read(folder):
    assert not list(drift(opref.hardtanh_grad, folder / "written/frozen.json"))


@pytest.mark.parametrize("backend", ["py:kernel.py", "lib:kernel.so"])
def test_the_scaffold_passes_its_rows_and_probes(folder, backend):
    scaffold = folder / "written/my_gate"
    compiler = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "kernel.c", "-o", "kernel.so"]
    subprocess.run(compiler, cwd=scaffold, check=True)  # against the header that lies beside it
    options = ("--plugin=my_gate.py", "--op=my_gate", "--probes=all", "--max-elements=5000")
    run = opconform(scaffold, "run", "my_gate.csv", *options, "--backend", backend, "--jobs", 1)
    assert run.code == 0, run.out + run.err
    passed = [name for name, status in run.statuses().items() if status == "pass"]
    assert {name.split("/")[0] for name in passed} == {"basic", "edges", "probe"}


def on_the_board(folder, *words):
    path = os.pathsep.join(filter(None, [str(folder / "vendor"), os.environ.get("PYTHONPATH")]))
    return opconform(folder / "vendor", "run", *words, "--jobs", 1, env={"PYTHONPATH": path})


def test_a_registered_backend_is_served(folder):
    run = on_the_board(folder, "rows.csv", "aclnn_rows.csv", "--backend=board", "--devices=1")
    others = {name: status for name, status in run.statuses().items() if status != "pass"}
    assert others == {"narrow": "unsupported", "unlucky": "fail", "other": "unsupported"}, run.out
    assert len(run.results) == 9
    assert run.header["runtime"] == "board, right"
    assert set((folder / "vendor/board.log").read_text().splitlines()) == {
        "device 1",
        "neg True None None",
        "neg False None None",
        "neg False aclnnNeg (1,)",
        "declined hardtanh ['max_val', 'min_val'] ['max_val']",
        "closed",
    }


def test_a_registered_backend_gets_its_argument_and_invalid_calls(folder):
    expected = {"invalid/float32/x-null": "pass", "invalid/float32/out-shape": "pass"}
    expected |= {"size/float32/17": "fail"}
    cases = (f"--case=probe/neg/{name}" for name in expected)
    run = on_the_board(folder, *cases, "--backend=board:wrong")
    assert run.statuses() == {f"probe/neg/{name}": status for name, status in expected.items()}


def test_pytest_takes_the_released_options(folder):
    values = {"backend": "py:kernels.py", "expect": "every_key.toml", "soc": "Chip1", "seed": 0}
    values |= {"timeout": 100, "compare": "bound", "max-elements": 1000}
    options = [f"--opconform-{name}={value}" for name, value in values.items()]
    command = [sys.executable, "-m", "pytest", "-q", "--opconform", *options, "rows.csv"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    expected = list(stored(folder, "expected").values())
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{expected.count('pass')} passed" in done.stdout
    assert f"{expected.count('xfail')} xfailed" in done.stdout


def test_pytest_takes_the_released_comparisons(folder):
    fact = json.loads((folder / "written/surface.json").read_text())["$ opconform run --compare"]
    modes = [item for item in fact["holds"] if " " not in item]
    script = (
        "import pytest, sys\n"
        "words = ['--opconform', '--collect-only', 'rows.csv', '--opconform-compare']\n"
        "print(*[int(pytest.main([*words, mode])) for mode in sys.argv[1:]])"
    )
    command = [sys.executable, "-c", script, *modes, "nonsense"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    *accepted, refused = done.stdout.splitlines()[-1].split()
    assert (accepted, refused != "0") == (["0"] * len(modes), True)

"""A team adopts the tool with today's failures, through the command line."""

import shutil
import tomllib
from pathlib import Path

import pytest

from opconform._cli import main
from support.harness import opconform

KERNEL = """
import os
import numpy as np

def relu(x):
    if x.shape == (13,):
        os.abort()
    if x.shape == (4,) and "WORSE" in os.environ:
        return x + 1
    return np.where(x > 0 if "FIXED" not in os.environ else ~(x <= 0), x, 0).astype(x.dtype)
"""
ROWS = """testcase_name,op_name,input_shapes,input_dtypes
fine,relu,"(4,)",float32
dies,relu,"(13,)",float32
"""
RUN = ("run", "rows.csv", "--backend", "py:kernel.py", "--jobs", "1")
PROBES = ("--probes", "all", "--op", "relu", "--max-elements", "3000")


@pytest.fixture(scope="module")
def drafted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    (folder / "kernel.py").write_text(KERNEL)
    (folder / "rows.csv").write_text(ROWS)
    (folder / "profile.toml").write_text("format = 1\nprofile.refuses_empty = true")
    first = opconform(folder, *RUN, *PROBES, "--expect", "profile.toml")
    assert first.code == 1
    (folder / "results.jsonl").rename(folder / "first.jsonl")
    assert opconform(folder, "expect", "first.jsonl", "-o", "x.toml", results=False).code == 0
    return folder, first


@pytest.fixture
def team(drafted, tmp_path, monkeypatch):
    shutil.copytree(drafted[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_draft_declares_exactly_todays_failures(team, drafted):
    run = opconform(team, *RUN, *PROBES, "--expect", "x.toml")
    assert run.code == 0
    assert run.statuses() == {
        name: "xfail" if status in ("fail", "crash") else status
        for name, status in drafted[1].statuses().items()
    }
    assert "profile: refuses empty tensors" in run.out
    assert run.header["expectations"]["traits"] == ["refuses empty tensors"]
    entries = tomllib.loads(Path("x.toml").read_text())["known"]
    (nan,) = [entry for entry in entries if entry.get("cause") == "nan-lost"]
    assert "x=nan, expected nan, got 0.0" in nan["reason"]
    assert "cases" not in nan


def test_a_new_failure_and_a_fix_both_fail_the_run(team):
    run = opconform(team, *RUN, "--expect", "x.toml", env={"WORSE": "1"})
    assert (run.code, run.statuses()) == (1, {"fine": "fail", "dies": "xfail"})
    name = tomllib.loads(Path("x.toml").read_text())["known"][-1]["example"]
    run = opconform(team, *RUN, "--case", name, "--expect", "x.toml", env={"FIXED": "1"})
    assert (run.code, run.statuses()) == (1, {name: "xpass"})
    assert "expects a failure, but it passes" in run.out


def test_a_stale_entry_survives_shards_and_a_changed_file_is_another_run(team, capsys):
    with Path("x.toml").open("a") as file:
        file.write('\n[[known]]\nop = "relu"\ncases = "gone"\nreason = "old"\n')
    for shard in (1, 2):
        main([*RUN, "--expect", "x.toml", "--shard", f"{shard}/2", "--results", f"{shard}.jsonl"])
    capsys.readouterr()
    assert main(["merge", "1.jsonl", "2.jsonl"]) == 1
    assert "1 pass, 1 invalid, 1 xfail" in capsys.readouterr().out
    again = [*RUN, "--shard", "1/2", "--results", "1.jsonl", "--resume", "--expect"]
    shutil.copy("x.toml", "moved.toml")
    assert main([*again, "moved.toml"]) != 2
    Path("x.toml").write_text(Path("x.toml").read_text().replace("gone", "fine"))
    assert main([*again, "x.toml"]) == 2
    assert main(["merge", "1.jsonl", "first.jsonl"]) == 2
    assert capsys.readouterr().err.count("other expectations") == 2


def test_a_case_that_fails_in_one_of_two_runs_fails_sometimes(team, capsys):
    opconform(team, *RUN, "--expect", "x.toml", env={"WORSE": "1"})
    assert main(["expect", "first.jsonl", "results.jsonl"]) == 0
    entries = tomllib.loads(capsys.readouterr().out)["known"]
    unsteady = [entry for entry in entries if entry.get("sometimes") and "example" not in entry]
    assert [entry["cases"] for entry in unsteady] == ["fine"]


def test_a_draft_never_overwrites_silently(team, capsys):
    Path("mine.toml").write_text("mine")
    assert main(["expect", "first.jsonl", "-o", "mine.toml"]) == 2
    assert "--force" in capsys.readouterr().err
    assert Path("mine.toml").read_text() == "mine"
    assert main(["expect", "first.jsonl", "-o", "first.jsonl", "--force"]) == 2
    assert main(["expect", "first.jsonl", "-o", "mine.toml", "--force"]) == 0
    assert Path("mine.toml").read_text() == Path("x.toml").read_text()

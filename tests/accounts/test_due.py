"""Each case that is due comes back once, and what was asked for is executed."""

from dataclasses import replace
from pathlib import Path

import pytest

from opconform._runner.workers.pool import WorkerPool

MISHAPS = {
    "missing": (lambda a, b, c: [a, b], {"c"}),
    "repeated": (lambda a, b, c: [a, b, c, a], {"a"}),
    "one for all": (lambda a, b, c: [a, a, a], {"a", "b", "c"}),
    "foreign": (lambda a, b, c: [a, b, c, replace(a, id="z")], {"z"}),
    "renamed": (lambda a, b, c: [a, b, replace(c, id="z")], {"c", "z"}),
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_workers_that_lose_count_make_the_run_red(team, monkeypatch, mishap):
    garble, blamed = MISHAPS[mishap]
    run = WorkerPool.run
    monkeypatch.setattr(WorkerPool, "run", lambda pool, batches, last: garble(*run(pool, batches)))
    team.is_red_everywhere()
    errors = [record for record in team.records()[1:] if record["status"] == "error"]
    assert {record["id"] for record in errors} == blamed
    assert {record["findings"][0]["kind"] for record in errors} == {"accounting"}


@pytest.mark.parametrize(
    "edit",
    [
        lambda a, b, c: [a, c],
        lambda a, b, c: [a, a, c],
        lambda a, b, c: [a, b, c, b | {"status": "pass"}],
        lambda a, b, c: [a, c, b | {"status": "pass", "id": "z"}],
    ],
)
def test_an_edited_file_stays_red(team, edit):
    team.kernel(wrong=(4,))
    team.run()
    header, *results = team.records()
    team.write([header, *edit(*results)])
    team.file_is_red()
    assert team.rerun().code == 1
    assert team.run("--resume").code == 1


def test_a_whole_run_is_green_everywhere(team):
    assert team.run().code == team("merge a.jsonl --results b.jsonl").code == 0
    assert team.reported("a.jsonl") == team.reported("b.jsonl") == "green"
    assert team.run("--resume").code == team("diff a.jsonl b.jsonl").code == 0


def test_files_that_were_concatenated_or_have_a_bad_header_are_refused(team):
    team.run()
    header, *results = team.records()
    team.write([header, *results, header, *results])
    assert "a.jsonl:5: another run starts here" in team("merge a.jsonl").text
    for damage in ({"suite_cases": "3"}, {"filters": []}, {"paths": [1]}, {"timeout": "x"}):
        team.write([header | damage, *results])
        said = team("merge a.jsonl")
        assert said.code == 2
        assert "a.jsonl:1: not a results file" in said.text


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("n,relu,6", ""),  # no row of neg
        ("n,neg,3", ""),  # no function
        ("n,neg,99", "--max-elements 9"),
        ("n,neg,3", "--case a"),
    ],
)
def test_an_operator_that_was_asked_for_must_run(team, row, words):
    team.rows("a,relu,3", row)
    team.kernel(more="def neg(x): return -x" if words else "")
    assert "never executed: neg" in team.is_red_everywhere(f"--op relu --op neg {words}")
    assert "never executed: `neg`" in Path("r.md").read_text()
    assert team.rerun("--max-elements 9").code == 1


def test_a_case_that_was_asked_for_must_run(team):
    team.kernel(declines=(4,))
    assert "never executed: b" in team.is_red_everywhere("--case a --case b")
    team.kernel()
    assert team.rerun().code == team("merge a.jsonl b.jsonl").code == 0


def test_passed_refusals_alone_do_not_show_that_an_operator_runs(team):
    assert team("run --op relu --probes only --jobs 1 --results a.jsonl").code == 0
    header, *results = team.records()
    refusal = next(record["id"] for record in results if "/invalid/" in record["id"])
    team.write([header, *(r if r["id"] == refusal else r | {"status": "skipped"} for r in results)])
    team.file_is_red()
    assert team(f"run --op relu --case {refusal} --jobs 1").code == 0


@pytest.mark.parametrize(("declines", "verdict"), [((), "green"), ((3,), "red")])
def test_only_all_shards_together_answer_for_an_operator(team, declines, verdict):
    team.rows(*(f"r{i},relu,3" for i in range(5)), *(f"n{i},neg,3" for i in range(9)))
    team.kernel(declines=declines, more="def neg(x): return -x")
    for i in (1, 2, 3):
        assert team.run(f"--op relu --op neg --shard {i}/3", to=f"{i}.jsonl").code == 0
    assert team.reported("1.jsonl 2.jsonl 3.jsonl") == verdict
    assert team("merge 1.jsonl 2.jsonl 3.jsonl").code == (verdict == "red")


def test_joining_or_resuming_forgets_no_operator_that_was_asked_for(team):
    assert team.run("--op relu").code == 0
    assert team.run("--op relu --op neg", to="b.jsonl").code == 1
    assert team("merge a.jsonl b.jsonl").code == 1
    assert team.run("--op relu --resume", to="b.jsonl").code == 2


def test_a_run_that_cannot_start_leaves_no_green_report(team):
    team.run("--junit r.xml")
    Path("k.py").write_text("raise ImportError")
    assert (team.run("--junit r.xml").code, Path("r.xml").read_text()) == (2, "")


def test_a_shard_that_no_case_fell_to_is_green_but_is_not_the_whole(team):
    team.rows("a,relu,3")
    assert [team.run(f"--op relu --shard {i}/2", to=f"{i}.jsonl").code for i in (1, 2)] == [0, 0]
    empty = next(name for name in ("1.jsonl", "2.jsonl") if not team.statuses(name))
    assert "only part of the suite" in team(f"report {empty} --markdown r.md").text
    assert team(f"merge {empty}").code == 1
    assert team.run("--op relu --op neg --shard 1/2").code == 1  # no shard has a case of neg

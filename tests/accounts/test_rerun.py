"""`--rerun-failed` and `merge`: a red case stays red until it is seen to pass."""

import os
from pathlib import Path

import pytest

from opconform._model.finding import Finding
from opconform._model.result import Result, Status
from opconform._site.evidence import read_evidence
from support.reports import case, results_file


@pytest.fixture
def failed(team):
    team.kernel(wrong=(4, 5))
    assert team.run().code == 1
    team.kernel()
    return team


def test_a_fix_clears_the_failures_in_a_rerun_and_in_the_merge(failed):
    assert failed.rerun().code == 0
    assert failed.statuses("b.jsonl") == {"b": "pass", "c": "pass"}
    said = failed("merge a.jsonl b.jsonl --results c.jsonl")
    assert (said.code, failed.reported("c.jsonl")) == (0, "green")
    assert "different builds (k.py)" in said.text


@pytest.mark.parametrize("rows", [[], ["renamed,relu,4"], ["b,relu,9"]])
def test_a_red_case_that_is_gone_stays_red(failed, rows):
    failed.rows("a,relu,3", "c,relu,5", *rows)
    for earlier, later in ("ab", "bc"):
        said = failed.rerun(of=f"{earlier}.jsonl", to=f"{later}.jsonl")
        assert (said.code, failed.statuses(f"{later}.jsonl")["b"]) == (1, "error")
        assert f"it was red in {earlier}.jsonl" in said.text
        assert "rerun:" not in said.text
        assert failed.reported(f"{later}.jsonl") == "red"


def test_an_id_that_only_counts_rows_is_not_trusted_after_an_edit(team):
    team.rows("relu,3", "relu,4", named=False)
    team.kernel(wrong=(4,))
    team.run()
    team.kernel()
    assert team.rerun().code == 0
    team.rows("relu,3", "relu,4", "relu,4", named=False)
    assert "only counts rows" in team.rerun().text


@pytest.mark.parametrize(("declines", "words"), [((5,), ""), ((), "--max-elements 4")])
def test_a_red_case_that_is_not_executed_again_stays_red(failed, declines, words):
    failed.kernel(declines=declines)
    said = failed.rerun(words)
    assert (said.code, failed.statuses("b.jsonl")) == (1, {"b": "pass", "c": "fail"})
    assert "this is the result in a.jsonl; now the case is" in said.text


def test_typed_filters_narrow_the_rerun_and_say_so(failed):
    said = failed.rerun("--case b")
    assert (said.code, failed.statuses("b.jsonl")) == (0, {"b": "pass"})
    assert "leave out 1 red case" in said.text


def test_what_an_incomplete_shard_lacks_is_run_too(team):
    team.rows(*(f"r{i},relu,3" for i in range(12)))
    team.run("--shard 1/2")
    header, first, *lost = team.records()
    team.write([header, first])
    assert team.rerun().code == 0
    assert team.statuses("b.jsonl").keys() == {record["id"] for record in lost}


def test_an_unfinished_run_is_not_finished_by_deleting_the_rest(team):
    team.run()
    team.write(team.records()[:2])
    team.rows("a,relu,3")
    assert team.rerun().code == 1


def test_a_new_row_of_an_operator_that_never_ran_is_rerun(team):
    team.kernel(wrong=(4,))
    team.run("--op relu --op neg")
    team.kernel()
    team.rows("a,relu,3", "b,relu,4", "n,neg,3")
    assert (team.rerun().code, team.statuses("b.jsonl")) == (1, {"b": "pass", "n": "unsupported"})


def test_a_stale_entry_is_followed_as_it_moves_and_clears_when_removed(team):
    entry = '[[known]]\nop = "relu"\ncases = "nothing"\nreason = "r"\n'
    Path("x.toml").write_text(f"format = 1\n{entry}")
    assert team.run("--expect x.toml").code == 1
    Path("x.toml").write_text(f"format = 1\n\n\n{entry}")
    assert (team.rerun().code, team.statuses("b.jsonl")) == (1, {"known:4": "invalid"})
    Path("x.toml").write_text("format = 1\n")
    assert team.rerun().code == 0


def test_a_rerun_has_the_variables_of_its_run(failed, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    os.environ.pop("OPCONFORM_THREADS", None)
    header, *results = failed.records()
    failed.write([header | {"environment": {"OPCONFORM_THREADS": "3"}}, *results])
    failed.rerun()
    assert failed.records("b.jsonl")[0]["environment"]["OPCONFORM_THREADS"] == "3"


OPEN = Result("c", "relu", Status.SKIPPED, findings=(Finding("unspecified", "left open"),))


@pytest.mark.parametrize(
    ("earlier", "later", "stands"),
    [
        ("fail", case("c", "skipped"), "fail"),
        ("crash", case("c", "unsupported"), "crash"),
        ("invalid", case("c", "skipped"), "invalid"),
        ("pass", case("c", "skipped"), "pass"),
        ("xfail", case("c", "unsupported"), "xfail"),
        ("skipped", case("c", "fail"), "fail"),
        ("pass", case("c", "error"), "error"),
        ("fail", case("c", "pass"), "pass"),
        ("crash", OPEN, "skipped"),  # the kernel was called, and did no harm
    ],
)
def test_which_of_two_results_stands(team, earlier, later, stands):
    files = [
        results_file(Path(name), [case("other"), result])
        for name, result in (("a.jsonl", case("c", earlier)), ("b.jsonl", later))
    ]
    code = team("merge a.jsonl b.jsonl --results c.jsonl").code
    assert team.statuses("c.jsonl")["c"] == stands
    assert code == (stands in ("fail", "crash", "invalid", "error"))
    (backend,) = read_evidence(files)
    assert backend.total.counts["failed"] == (stands in ("fail", "crash", "xfail"))


def test_expect_knows_that_a_skip_mends_no_bad_row(team):
    results_file(Path("a.jsonl"), [case("c", "invalid")])
    results_file(Path("b.jsonl"), [case("c", "skipped")])
    assert team("expect a.jsonl b.jsonl").code == 1


def test_diff_takes_no_broken_off_run_for_an_unchanged_one(team):
    results_file(Path("a.jsonl"), [case("a")], cases=2)
    assert team("diff a.jsonl a.jsonl").code == 1


def test_diff_knows_that_an_unspecified_probe_was_run(team):
    results_file(Path("a.jsonl"), [case("a"), case("c")])
    results_file(Path("b.jsonl"), [case("a"), OPEN])
    assert team("diff a.jsonl b.jsonl").code == 0

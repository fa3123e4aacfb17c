"""`--require-supported`, and operators that the backend has no function for."""

import shlex
from pathlib import Path

from opconform._site.evidence import EVERY_DTYPE, read_evidence

FLAG = "--require-supported"


def test_unsupported_cases_are_said_and_on_request_are_red(team):
    team.kernel(declines=(4, 5))
    said = team.run("--markdown r.md")
    assert said.code == 0
    assert "2 not tested and not declared" in said.text
    assert "2 unsupported and not tested" in Path("r.md").read_text()
    assert team.run(f"{FLAG} --resume").code == 2
    assert team.rerun(FLAG).code == 1

    text = team.is_red_everywhere(FLAG)
    assert team.statuses() == {"a": "pass", "b": "unsupported", "c": "unsupported"}
    assert "2 cases are unsupported for one reason" in text
    assert team.run("--resume").code == 2
    assert team.run(f"{FLAG} --resume").code == team.rerun().code == 1
    command = next(line for line in text.splitlines() if "rerun:" in line)
    assert FLAG in shlex.split(command)
    team.kernel()
    assert team.rerun().code == team("merge a.jsonl b.jsonl").code == 0


def test_the_entry_that_is_suggested_declares_the_case(team):
    team.rows("a,relu,3", "t,tanh,3")
    assert team.run(FLAG).code == 1
    advice = team.records()[-1]["findings"][-1]["message"]
    Path("x.toml").write_text("format = 1\n" + advice[advice.index("[[") :])
    assert team.rerun("--expect x.toml").code == 0
    assert team.run(f"{FLAG} --expect x.toml").code == 0
    assert team.reported("a.jsonl") == "green"


def test_a_row_that_cannot_become_a_case_counts_as_unsupported(team):
    Path("rows.csv").write_text(
        "testcase_name,op_name,input_shapes,input_dtypes\na,relu,3,float32\nz,neg,3,hifloat4"
    )
    assert team.run().code == 0
    team.is_red_everywhere(FLAG)
    advice = team.records()[1]["findings"][-1]["message"]
    Path("x.toml").write_text("format = 1\n" + advice[advice.index("[[") :])
    assert team.run(f"{FLAG} --expect x.toml").code == 0


def test_one_result_stands_for_the_probes_of_an_operator_without_a_function(team):
    team.rows("a,relu,3", "n,neg,3")
    assert team.run("--op neg --probes all").code == 1
    assert team.statuses() == {"n": "unsupported", "probe/neg": "unsupported"}
    (backend,) = read_evidence([Path("a.jsonl")])
    assert backend.by_operator["neg"][EVERY_DTYPE].outcome == "unsupported"

    Path("x.toml").write_text('format = 1\n[[profile.lacks]]\nop = "neg"')
    team.run("--op neg --probes all --expect x.toml", to="b.jsonl")
    assert {r["findings"][0]["detail"]["declared"] for r in team.records("b.jsonl")[1:]} == {
        "profile"
    }


def test_a_message_declares_that_result_only_if_nothing_narrows_the_entry(team):
    def kinds(keys):
        Path("x.toml").write_text(f"format = 1\n[[profile.lacks]]\n{keys}")
        team.run(f"--op neg --probes only {FLAG} --expect x.toml", paths="")
        return [finding["kind"] for finding in team.records()[1]["findings"]]

    assert kinds('message = "* has no function *"') == ["unsupported"]
    for keys in ('"other words"', '"* has no *"\nop = "abs"', '"* has no *"\ndtype = "int8"'):
        assert kinds(f"message = {keys}") == ["unsupported", "undeclared"]


def test_its_probes_are_rerun_once_it_has_one_and_can_be_named(team):
    team.run(f"--op logical_not --probes only {FLAG}", paths="")
    team.kernel(more="def logical_not(x): return x == 0")
    assert team.rerun().code == 0
    probes = team.statuses("b.jsonl")
    assert len(probes) > 10
    assert "probe/logical_not" not in probes
    assert team("diff a.jsonl b.jsonl").code == 0
    said = team("diff b.jsonl a.jsonl --allow-vanished")
    assert said.code == 1
    assert "no longer run" in said.text
    assert "vanished" not in said.text

    team.kernel()
    team.run(f"--case {min(probes)}", paths="")
    assert team.statuses() == {min(probes): "unsupported"}


def test_a_file_from_a_release_with_fewer_probes_resumes(team):
    Path("rows.csv").write_text(
        "testcase_name,op_name,input_shapes,input_dtypes\na,logical_not,3,bool"
    )
    team.kernel(more="def logical_not(x): return x == 0")
    words = "--op logical_not --probes all"
    team.run(words)
    ids = team.statuses().keys()
    header, *results = team.records()
    for name in ("lacking", "contents", "data", "ids", "suite_ids", "asked"):
        del header[name]
    row, probe = (next(r for r in results if r["file"] == file) for file in ("rows.csv", None))
    header |= {"suite": "other", "cases": 9, "suite_cases": 9}
    team.write([header, row | {"status": "skipped"}, probe | {"status": "fail"}])
    assert team.run(f"{words} --seed 1 --resume").code == 2
    assert team.run(f"{words} --resume").code == 1
    assert team.statuses().keys() == ids
    assert (team.statuses()["a"], team.statuses()[probe["id"]]) == ("pass", "fail")
    assert "1 case failed, in 1 group;" in team("report a.jsonl --markdown r.md").text


def test_a_file_that_has_such_probes_resumes_with_them(team):
    words = "--op logical_not --probes only"
    team.kernel(more="def logical_not(x): return x == 0")
    team.run(words, paths="")
    header, first, *others = team.records()
    del header["lacking"], header["contents"]
    team.write([header, first])
    team.kernel()
    team.run(f"{words} --resume", paths="")
    assert team.statuses().keys() == {record["id"] for record in (first, *others)}

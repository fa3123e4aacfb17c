import re
from dataclasses import replace

import pytest

from opconform._cli import main
from opconform._model.finding import Finding
from support.reports import HOSTILE, case, results_file


@pytest.fixture
def diff(tmp_path, capsys):
    def run(old, new, *words, **header):
        files = [
            results_file(tmp_path / "old.jsonl", [case("same"), *old]),
            results_file(tmp_path / "new.jsonl", [case("same"), *new], **header),
        ]
        return main(["diff", *map(str, files), *words]), capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("old", "new", "summary"),
    [
        ("pass", "pass", "no regression: nothing changed"),
        ("fail", "crash", "no regression: nothing changed"),
        ("fail", "xfail", "no regression: nothing changed"),
        ("fail", "pass", "no regression: 1 fixed"),
        ("xfail", "xpass", "no regression: 1 fixed"),
        (None, "pass", "no regression: 1 added"),
        ("unsupported", "pass", "no regression: 1 added"),
        ("pass", "timeout", "regression: 1 newly failing"),
        ("pass", "xfail", "regression: 1 newly failing"),
        ("xfail", "fail", "regression: 1 newly failing"),
        ("unsupported", "fail", "regression: 1 newly failing"),
        (None, "invalid", "regression: 1 newly failing"),
        ("pass", "unsupported", "regression: 1 no longer run"),
        ("fail", "skipped", "regression: 1 no longer run"),
        ("pass", None, "regression: 1 vanished"),
    ],
)
def test_changes_of_status(diff, old, new, summary):
    code, out = diff(*([case("c", status)] if status else [] for status in (old, new)))
    assert (code, out.splitlines()[-1]) == (int(summary.startswith("regression")), summary)


def test_accuracy(diff):
    old, new = [case("c", max_ulp=1)], [case("c", max_ulp=3)]
    code, out = diff(old, new)
    assert code == 1
    assert "accuracy worse (1)\n  c: 1 -> 3 ULP" in out
    assert diff(new, old)[0] == diff(old, new, "--ulps", "2")[0] == diff(old, new, seed=1)[0] == 0


def test_cases_may_be_removed_but_a_run_may_not_break_off(diff):
    assert diff([case("c")], [], "--allow-vanished")[0] == 0
    assert diff([case("c")], [], "--allow-vanished", cases=2)[0] == 1


def test_long_lists_are_grouped_unless_all_is_asked_for(diff):
    failures = [case(f"c{i}", "fail") for i in range(30)]
    assert diff([], failures[:20])[1].count("rerun: opconform run cases.csv --case c") == 20
    assert diff([], failures)[1].count("rerun: opconform run cases.csv --case c") == 1
    assert diff([], failures, "--all")[1].count("rerun: ") == 30


def test_a_long_list_buries_no_defect(diff):
    crashes = [graded(f"a{i}", "memory", "crash") for i in range(30)]
    known = [graded("known", "wrong", "xfail", "op0")]
    others = [graded(f"b{i}", "wrong", op=f"op{i}") for i in range(25)]
    _, out = diff([case("known")], [graded("z", "edge"), *known, *others, *crashes])
    groups = re.findall(r"^  (\w+ \(\w+\)): (\d+) cases? \((\w+)", out, re.M)
    assert groups[0] == ("crash (memory)", "30", "relu")
    assert set(groups[1:-2]) == {("fail (wrong)", "1", f"op{i}") for i in range(25)}
    assert groups[-2:] == [("xfail (wrong)", "1", "op0"), ("fail (edge)", "1", "relu")]


def test_other_long_lists_give_each_operators_worst_case(diff):
    def run(scale):
        many = [case(f"r{i}", op="relu", max_ulp=scale * (10 + i)) for i in range(30)]
        return [*many, case("t", op="tanh", max_ulp=scale)]

    assert diff(run(0), run(1))[1].splitlines()[1:4] == [
        "  r29: 0 -> 39 ULP (and 29 more of relu)",
        "  t: 0 -> 1 ULP",
        "  --all lists each case",
    ]
    gone = [case(f"c{i:02}", op=f"op{i}") for i in range(22)]
    assert "  ... and 2 more, of op20, op21\n" in diff(gone, [])[1]


def test_a_percentage_may_have_its_sign(diff):
    old, new = [case("c", bound_used=0.1)], [case("c", bound_used=0.4)]
    assert [diff(old, new, "--share", share)[0] for share in ("29%", "31%", "31 %")] == [1, 0, 0]
    assert diff(old, old, "--slowdown", "10%")[0] == 0


@pytest.mark.parametrize("value", ["ten", "", "%", "-1", "nan", "2x", "5%%"])
@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("diff a b --share", "percentage"),
        ("diff a b --slowdown", "percentage"),
        ("diff a b --ulps", "number"),
        ("run --timeout", "number of seconds"),
    ],
)
def test_a_bad_number_is_told_what_is_wanted(capsys, words, wanted, value):
    assert main(f"{words}={value}".split()) == 2
    assert f"{value!r} is not a {wanted} " in capsys.readouterr().err


def test_names_cannot_steer_the_terminal(diff):
    _, out = diff([], [case(text, "fail", text=text) for text in HOSTILE])
    assert r"esc\x1b[31m" in out
    assert out.replace("\n", "").isprintable()


def graded(name, severity, status="fail", op="relu"):
    finding = Finding("value", "wrong", {"severity": severity})
    return replace(case(name, status, op), findings=(finding,))


def test_the_worst_come_first_and_operators_take_turns(diff):
    trivial = [graded(f"a{i}", "convention") for i in range(30)]
    wrong = [graded("b0", "wrong"), graded("b1", "wrong"), graded("c", "wrong", op="tanh")]
    _, out = diff([], [*trivial, *wrong, graded("z", "memory")], "--all")
    assert re.findall(r"^  (\w+): absent", out, re.M)[:5] == ["z", "b0", "c", "b1", "a0"]
    assert "z: absent -> fail (memory)" in out
    assert out.splitlines()[-2].endswith("1 memory, 3 wrong, 30 convention")


@pytest.mark.parametrize("status", ["fail", "xfail", "tolerated"])
def test_a_change_of_severity_shows(diff, status):
    mild, grave = ([graded("c", severity, status)] for severity in ("accuracy", "edge"))
    code, out = diff(mild, [*grave, graded("new", "convention")])
    assert out.startswith(f"more severe (1)\n  c: {status} (accuracy) -> {status} (edge)")
    assert code == diff(mild, grave)[0] == 1
    code, out = diff(grave, mild)
    assert (code, out.splitlines()[-1]) == (0, "no regression: 1 less severe")


def test_accuracy_goes_by_the_share_of_the_bound(diff):
    old, new = [case("c", bound_used=0.1, max_ulp=9e43)], [case("c", bound_used=0.4, max_ulp=2)]
    code, out = diff(old, new)
    assert (code, out.splitlines()[1]) == (1, "  c: 10% -> 40% of the bound")
    assert diff(old, new, "--share", "31")[0] == diff(old, new, seed=1)[0] == diff(new, old)[0] == 0
    old = [case("c", bound_used=0.1, max_ulp=1)]
    assert "10% -> 40% of the bound, 1 -> 2 ULP" in diff(old, new)[1]
    assert diff(old, new, "--ulps", "1")[0] == 0

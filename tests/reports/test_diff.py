import pytest

from opconform._cli import main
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


def test_long_lists_are_cut_unless_all_is_asked_for(diff):
    failures = [case(f"c{i}", "fail") for i in range(30)]
    assert diff([], failures)[1].count("rerun: opconform run cases.csv --case c") == 20
    assert diff([], failures, "--all")[1].count("rerun: ") == 30


def test_names_cannot_steer_the_terminal(diff):
    _, out = diff([], [case(text, "fail", text=text) for text in HOSTILE])
    assert r"esc\x1b[31m" in out
    assert out.replace("\n", "").isprintable()

"""Stored timings: when they differ, and what `diff` and the table say of them."""

import json
import re

import pytest

from opconform._cli import main
from opconform._model.errors import UsageError
from opconform._model.timing import RoundTimes, Timing
from opconform._report import speed
from opconform._report.results_file import read_results
from opconform._report.runs import Run
from support.reports import HOSTILE, case, results_file


def timing(*calls, waited=0, yardstick=1e-5, size=4000):
    """Of calls that took so many microseconds."""
    seconds = [each * 1e-6 for each in calls]
    return Timing.of_rounds([RoundTimes(seconds, waited, yardstick)], size, "the kernel")


def test_the_median_and_its_quartiles_pool_the_rounds():
    found = Timing.of_rounds([RoundTimes([1, 2, 3], 0, 7), RoundTimes([4, 900], 0, 6)], 12, "")
    assert (found.low, found.median, found.high, found.rounds) == (2, 3, 4, (2, 452))
    assert (found.calls, found.floor, found.yardstick, found.bytes_per_second) == (5, 1, 6, 4)


@pytest.mark.parametrize(
    ("old", "new", "slower"),
    [
        (timing(100, 101, 102), timing(120, 121, 122), True),
        (timing(100, 101, 102), timing(108, 109, 110), False),
        (timing(100, 101, 102), timing(100, 300, 300, 300), False),  # one call was undisturbed
        (timing(100, 100, 200, 200), timing(140, 140), False),
        (timing(100, 100, 400, 400), timing(200, 200), True),  # the baseline was disturbed
        (timing(100, 100, 400, 400), timing(200, 200, yardstick=1.5e-5), False),
        (timing(100, 100, 400, 400), timing(200, 200, waited=1.5), False),  # threads on one CPU
        (timing(100, 190, 190, 400, 400), timing(200, 200), False),  # one lucky call
        (timing(535, 535, 600), timing(1600, 1600, 6400, 6400, waited=0.6), True),
        (timing(1600), timing(1600, 1600, 6400, 6400, waited=0.6), False),
        (timing(100), timing(150, yardstick=1.5e-5), False),  # so was the machine
        (timing(100), timing(300, yardstick=1.5e-5), True),
        (timing(100), timing(100, yardstick=0.5e-5), False),
        (timing(9000), timing(18000), True),
        (timing(9000), timing(18000, waited=0.5), False),  # it shared its CPU
        (timing(20), timing(8000, waited=1.5), False),  # its threads waited for each other
        (timing(20), timing(40, waited=0.5), True),  # too short to have lost its CPU each time
    ],
)
def test_a_slowdown_must_be_beyond_the_noise(old, new, slower):
    assert new.slower_than(old) is slower


@pytest.fixture
def diff(tmp_path, capsys):
    def run(old, new, *words, **header):
        files = [
            results_file(tmp_path / "old.jsonl", old),
            results_file(tmp_path / "new.jsonl", new, **header),
        ]
        return main(["diff", *map(str, files), *words]), "".join(capsys.readouterr()[::-1])

    return run


def timed(*times, status="pass", **more):
    return [case(f"c{i}", status, timing=timing(t, **more)) for i, t in enumerate(times)]


def test_diff_lists_slowdowns_worst_first(diff):
    old, new = timed(100, 100, 100, 100), timed(150, 4000, 104, 50)
    code, out = diff(old, new)
    listed = "  c1: 100 us -> 4.00 ms, 40.0x slower\n  c0: 100 us -> 150 us, 1.50x slower\n"
    assert (code, out) == (1, f"slower (2)\n{listed}\nregression: 2 slower, 1 faster\n")
    assert diff(old, new, "--allow-slower") == (0, out.replace("regression", "no regression"))
    assert "1 slower" in diff(old, new, "--slowdown", "60")[1]


def test_one_round_of_competing_threads_leaves_only_the_strict_rule():
    def rounds(*waits):
        return Timing.of_rounds([RoundTimes([2e-4], each, 1e-5) for each in waits], 4000, "")

    old = timing(100, 100, 400, 400)
    assert rounds(0, 0, 0.9).slower_than(old)
    assert not rounds(0, 0, 0.9).slower_than(old, margin=1.2)
    assert not rounds(0, 0, 1.6).slower_than(old)


def test_a_disturbed_baseline_does_not_make_a_slowdown_read_as_faster(diff):
    disturbed = [case("c0", timing=timing(100, 100, 400, 400))]
    assert "2.00x slower in the lower quartile" in diff(disturbed, timed(200))[1]
    assert "2.00x faster in the lower quartile" in diff(timed(200), disturbed, "--all")[1]


def test_a_far_longer_median_is_never_within_the_noise(diff):
    old = timed(100, 900)
    new = [case("c0", timing=timing(100, 300, 300, 300)), timed(0, 930)[1]]
    found = speed.table([Run.of({"backend": "old"}, old), Run.of({}, new)])
    changes = [row.cells[-1] for row in found.rows if row.run]
    assert changes == ["too noisy to tell (3.00x)", "within noise (1.03x)"]
    assert "0 slower, 0 faster, 1 too noisy to tell, 1 within the noise" in found.summary
    listed = "too noisy to tell (1)\n  c0: 100 us -> 300 us, perhaps 3.00x slower\n"
    assert diff(old, new) == (0, f"{listed}\nno regression: 1 too noisy to tell\n")
    assert "perhaps 3.00x faster" in diff(new, old)[1]


def test_diff_compares_only_what_compares(diff):
    assert diff(timed(100), timed(400, size=16000)) == (0, "no regression: nothing changed\n")
    assert "faster" not in diff(timed(100), timed(1, status="fail"))[1]
    assert "only one run was timed" in diff([case("c0")], timed(100))[1]
    assert "different machines" in diff(timed(100), timed(100), machine="another")[1]
    assert "busy during 1 timing" in diff(timed(100), timed(100, waited=0.6))[1]


def test_the_first_run_is_the_baseline_of_the_others():
    theirs = Run.of({"backend": "theirs"}, timed(100, 100, 100))
    mine = Run.of({"backend": "mine"}, [*timed(900, 20, 102)[:2], timed(1, 1, 1, status="fail")[2]])
    found = speed.table([theirs, mine])
    assert [(row.id, row.run) for row in found.rows if row.slower] == [("c0", 1)]
    assert dict(zip(found.columns, found.rows[0].cells, strict=True)) == {
        "case": "c0",
        "backend": "mine",
        "median": "900 us",
        "quartiles": "-0% +0%",
        "bandwidth": "4.44 MB/s",
        "baseline": "100 us",
        "change": "9.00x slower",
    }
    assert "Against theirs: 1 slower, 1 faster, 0 within the noise; 1.34x" in found.summary
    assert [row.run for row in found.rows if row.id == "c2"] == [0]
    assert speed.table([Run.of({}, [case("untimed")])]) is None


def test_a_tolerated_case_says_so():
    found = speed.table([Run.of({}, timed(100, status="tolerated"))])
    assert found.rows[0].cells[found.columns.index("status")] == "tolerated"


def test_names_cannot_steer_the_terminal():
    text = "".join(HOSTILE)
    results = [case(text, timing=Timing(1, 1, 1, covers=text, baseline=Timing(1, 1, 1)))]
    assert "".join(speed.lines({"time": True, "baseline": text}, results)).isprintable()


def test_a_timing_is_read_back_whole(tmp_path):
    whole = Timing(**vars(timing(1, 2, 3, waited=0.3)) | {"baseline": timing(4)})
    path = results_file(tmp_path / "r.jsonl", [case("c", timing=whole)])
    assert read_results(path).results[0].timing == whole


@pytest.mark.parametrize(
    "damage",
    [
        *(
            {"median": value}
            for value in (0, -1, "1", None, float("nan"), float("inf"), 10**400, 9)
        ),
        *({name: "x"} for name in ("rounds", "calls", "bytes", "floor", "waited", "yardstick")),
        {"most_waited": -1},
        {"baseline": [1]},
        {"baseline": {"low": 1}},
        {"bytes": -1},
    ],
)
def test_a_damaged_timing_is_refused_with_its_line(tmp_path, damage):
    path = results_file(tmp_path / "r.jsonl", timed(100))
    header, record = map(json.loads, path.read_text().splitlines())
    record["timing"] |= damage
    path.write_text(f"{json.dumps(header)}\n{json.dumps(record)}\n")
    with pytest.raises(UsageError, match=re.escape(f"{path}:2: not a result")):
        read_results(path)

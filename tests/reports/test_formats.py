"""JUnit, Markdown and CSV, each read back by a parser that is not ours."""

import csv
import re
from xml.etree import ElementTree as ET

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from opconform._model.result import Status
from opconform._model.timing import Timing
from support.reports import HOSTILE, case, hostile_file, report, results_file

# What the strictest schema in use, that of Jenkins's xunit plug-in, allows of what we might write.
ATTRIBUTES = {
    "testsuites": {"name", "time", "tests", "failures", "errors"},
    "testsuite": {"name", "tests", "failures", "errors", "skipped", "time", "timestamp"},
    "properties": set(),
    "property": {"name", "value"},
    "testcase": {"name", "classname", "time"},
    **{tag: {"type", "message"} for tag in ("failure", "error", "skipped")},
}


def junit_outcomes(path):
    cases = (case for suite in JUnitXml.fromfile(str(path)) for case in suite)
    return {c.name: "".join(type(result).__name__ for result in c.result) for c in cases}


def rows_of(path, **dialect):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


def test_junit_maps_every_status_and_counts_them(tmp_path):
    path = report("junit", results_file(tmp_path / "r.jsonl", [case(s, s) for s in Status]))
    assert junit_outcomes(path) == {
        **dict.fromkeys(("pass", "ok"), ""),
        **dict.fromkeys(("fail", "crash", "timeout", "xpass"), "Failure"),
        **dict.fromkeys(("invalid", "unknown-op", "error"), "Error"),
        **dict.fromkeys(("unsupported", "skipped", "xfail"), "Skipped"),
        **dict.fromkeys(("tolerated", "inconclusive"), "Skipped"),
    }
    (suite,) = root = ET.parse(path).getroot()
    assert [int(suite.get(n)) for n in ("tests", "failures", "errors", "skipped")] == [14, 4, 3, 5]
    assert all(element.attrib.keys() <= ATTRIBUTES[element.tag] for element in root.iter())


@pytest.mark.parametrize(
    ("results", "due", "words"),
    [([case("a")], 3, "2 of 3 cases have no result"), ([case("a", "skipped")], 1, "No case was"),
     ([], 5, "5 of 5 cases"), ([], 0, "No case was")],
)  # fmt: skip
def test_a_broken_off_or_empty_run_is_never_green(tmp_path, results, due, words):
    file = results_file(tmp_path / "r.jsonl", results, cases=due)
    assert junit_outcomes(report("junit", file))["whole run"] == "Error"
    for kind in ("junit", "markdown", "html", "csv"):
        assert words in report(kind, file).read_text()
    assert rows_of(report("csv", file))[-1][4] == "incomplete"


def test_the_rerun_command_is_that_of_the_run_not_of_the_reader(tmp_path, monkeypatch):
    monkeypatch.setenv("OPCONFORM_THREADS", "7")
    header = {"backend": "lib:my lib.so", "seed": 3, "environment": {"OPCONFORM_ISA": "avx2"}}
    file = results_file(tmp_path / "r.jsonl", [case("a/b", "fail")], **header)
    due = "OPCONFORM_ISA=avx2 opconform run cases.csv --case a/b --backend 'lib:my lib.so' --seed 3"
    assert ET.parse(report("junit", file)).find(".//failure").text.endswith(f"rerun: {due}")


def test_shards_are_joined_and_a_missing_one_shows(tmp_path):
    files = [
        results_file(tmp_path / f"{i}.jsonl", [case(f"c{i}")], shard=f"{i}/3", suite_cases=3)
        for i in (1, 2, 3)
    ]
    assert len(ET.parse(report("junit", *files)).getroot()) == 1
    assert junit_outcomes(report("junit", *files)) == {"c1": "", "c2": "", "c3": ""}
    assert "1 of 3 cases have no result" in report("markdown", *files[:2]).read_text()


def test_two_runs_of_one_backend_are_told_apart(tmp_path):
    files = [results_file(tmp_path / name, [case("a")]) for name in ("old.jsonl", "new.jsonl")]
    names = [suite.name for suite in JUnitXml.fromfile(str(report("junit", *files)))]
    assert names == [f"cpu ({file})" for file in files]


def test_junit_keeps_hostile_text_as_text(tmp_path):
    names = junit_outcomes(report("junit", hostile_file(tmp_path)))
    assert len(names) == 2 * len(HOSTILE)
    assert names[f"{HOSTILE[0]}fail"] == "Failure"
    assert r"nul\x00 esc\x1b[31m cr\r \ufffe \u202e lone\udc80\ud800 算子fail" in names


def test_markdown_keeps_hostile_text_in_code(tmp_path):
    source = report("markdown", hostile_file(tmp_path)).read_text()
    page = MarkdownIt("commonmark").enable("table").render(source)
    outside = re.sub(r"<code[^>]*>[^<]*</code>", "", page)
    assert not re.search("script|img|bold|link|heading|SUM|`|算子", outside)
    assert "&lt;/script&gt;" in page
    assert page.count("<details>") == page.count("</details>") == 1
    # A stray | would push the numbers out of their columns.
    assert len(re.findall(r'<td style="text-align:right">1</td>', page)) == 2 * len(HOSTILE)


def test_markdown_groups_by_cause_and_shows_the_smallest_case(tmp_path):
    results = [
        case("large", "fail", "relu", cause="nan-lost", severity="edge", elements=99),
        case("small", "fail", "tanh", cause="nan-lost", severity="edge", elements=3),
        case("other", "fail", "relu", cause="cancel"),
    ]
    summary = report("markdown", results_file(tmp_path / "r.jsonl", results)).read_text()
    assert "3 cases failed, in 2 groups" in summary
    assert "**edge, 2 cases**: `nan-lost` in `relu, tanh; float32`" in summary
    assert "--case small" in summary
    assert "--case large" not in summary


@pytest.fixture
def graded(tmp_path):
    """Two backends, whose worst failures are last by id, by number and by file."""
    mild = [case(f"a{i}", "fail", "abs", severity="convention") for i in range(3)]
    mild += [case("b", "fail", "erf", severity="accuracy"), case("a", max_ulp=8.9e43)]
    grave = [
        case("c", "tolerated", severity="edge"),
        case("d", "fail", "abs", severity="wrong"),
        case("e", "crash", "tanh", kind="crash"),
    ]
    return [
        results_file(tmp_path / f"{name}.jsonl", results, backend=name)
        for name, results in (("mild", mild), ("grave", grave))
    ]


def test_every_format_puts_the_worst_first(graded):
    suites = ET.parse(report("junit", *graded)).getroot()
    names = [[case.get("name") for case in suite.iter("testcase")] for suite in suites]
    assert names == [["b", "a0", "a1", "a2", "a"], ["e", "d", "c"]]
    assert suites[1].find(".//failure").get("message").startswith("crash (memory): ")
    ids = [row[1] for row in rows_of(report("csv", *graded))[1:]]
    assert ids == ["e", "d", "b", "a0", "a1", "a2", "c", "a"]
    summary = report("markdown", *graded).read_text()
    severities = re.findall(r"\*\*(\w+), \d", summary)
    assert severities == ["memory", "wrong", "accuracy", "convention", "edge"]
    assert summary.index("### Tolerated") < summary.index("**edge")
    assert re.findall(r"^\| `(abs|erf|tanh)`", summary, re.M) == ["erf", "abs", "tanh", "abs"]


@pytest.mark.parametrize("kind", ["markdown", "csv", "html"])
def test_the_ulps_that_an_old_file_counted_in_cancellation_are_not_shown(graded, kind):
    assert not re.search(r"8\.9e\+?43", report(kind, *graded).read_text())


def test_slowdowns_are_marked_and_come_first(tmp_path):
    def timed(name, seconds, baseline):
        other = Timing(baseline, baseline, baseline, bytes=8)
        return case(name, timing=Timing(seconds, seconds, seconds, bytes=8, baseline=other))

    file = results_file(tmp_path / "r.jsonl", [timed("a", 4, 4), timed("b", 2, 1)], baseline="old")
    rows = re.findall(r"^\| (🔺 )?`([ab])`", report("markdown", file).read_text(), re.M)
    assert rows == [("🔺 ", "b"), ("", "a")]
    titles, *rows = rows_of(report("csv", file))
    same, slower = (dict(zip(titles, row, strict=True)) for row in rows)
    assert (same["slower"], slower["slower"]) == ("", "slower")
    names = ("time_median", "baseline_median", "bytes_per_second")
    assert [float(slower[name]) for name in names] == [2, 1, 4]
    page = report("html", file).read_text()
    assert page.index('<tr class="slower">') < page.index("?case=b") < page.index("?case=a")


def test_markdown_stays_within_what_github_shows(tmp_path):
    results = [case(f"c{i}", "fail", f"op{i}", text="算" * 9000) for i in range(25)]
    files = [results_file(tmp_path / f"{i}.jsonl", results, backend=f"b{i}") for i in range(3)]
    summary = report("markdown", *files).read_bytes()
    assert 900_000 < len(summary) < 2**20
    assert summary.count(b"```") % 2 == 0
    assert b"left out" in summary[-100:]


def test_csv_has_a_row_per_case_with_numbers_as_numbers(tmp_path):
    results = [case("a", max_ulp=1.5), case("算", "fail", cause="cancel", line=None)]
    path = report("csv", results_file(tmp_path / "r.jsonl", results))
    titles, *rows = rows_of(path, quoting=csv.QUOTE_NONNUMERIC)
    bad, good = (dict(zip(titles, row, strict=True)) for row in rows)
    assert (good["id"], good["max_ulp"], good["line"]) == ("a", 1.5, 2)
    assert (bad["id"], bad["cause"], bad["line"]) == ("算", "cancel", "")
    assert bad["rerun"].startswith("opconform run cases.csv")


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_csv_cell_is_a_formula_however_it_is_split(tmp_path, delimiter):
    path = report("csv", hostile_file(tmp_path))
    cells = [cell for row in rows_of(path, delimiter=delimiter) for cell in row]
    assert any("=1+1" in cell for cell in cells)
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]

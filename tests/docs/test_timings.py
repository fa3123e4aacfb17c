"""The published timings, their tables, and the README's figures. Nothing here is timed."""

import dataclasses
import importlib

import pytest

from support.harness import ROOT


@pytest.fixture
def report(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("report")


def test_the_readme_gives_the_figures_of_the_file(report):
    published = report.published
    s = published.summarise(published.read(), 24)
    readme = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    assert f"a median of {s.median:.1f}x and a geometric mean of {s.mean:.1f}x" in readme
    assert f"{s.slower} of {s.rows} rows are slower" in readme
    rest = f"{s.mean_of_the_rest:.1f}x without the {s.lopsided} rows of {published.LOPSIDED}x"
    assert rest in readme


def test_saved_pieces_become_a_file_and_its_tables(report, tmp_path):
    saved, file = tmp_path / "figures.jsonl", tmp_path / "kernels.csv"
    fast = report.Figure("abs", "", "float32", 24, 0.001, 0.002, 1.2, None, None, "A machine.")
    for changes in (
        {"peer": 0.0001},  # timed again below
        {"op": "neg", "dtype": "int32", "peer": 0.0005},
        {"op": "add_n", "peer": None},
        {"op": "mat_mul_v3", "dtype": "float16", "peer": 0.027},
        {"label": "first axis, 64 columns", "peer": 0.004},
        {},
    ):
        report.save(dataclasses.replace(fast, **changes), saved)
    report.publish(list(report.load(saved).values()), file)

    published = report.published
    timings = published.read(file)
    assert published.machine_file(file).read_text() == "A machine.\n"
    assert published.summary_table(timings).splitlines()[2:] == [
        "| 2^24 | 3 | 2.00x | 3.00x | 1 | 0.50x | 1 | 1.00x |"
    ]
    assert published.full_tables(timings).splitlines()[4:] == [
        "| `abs` | 2.00x · 1 · 120% |  |  |",
        "| `abs`, first axis, 64 columns | 4.00x · 1 · 120% |  |  |",
        "| `add_n` | no peer · 1 · 120% |  |  |",
        "| `mat_mul_v3` |  | 27.00x · 1 · 120% |  |",
        "| `neg` | int32: **0.50x** · 1 · 120% |  |  |",
    ]


def test_rows_of_real_models_have_a_table_and_goals_of_their_own(report, tmp_path):
    published = report.published
    key = "rope", "Llama", "float32", published.MODEL_SIZE
    figure = report.Figure(*key, 0.001, 0.004, 0.6, "RoPE", 3, "A machine.", 0.7)
    assert "| model | 3x, 70% of copy | 0 of 1 |" in report.summary([figure])
    assert not dataclasses.replace(figure, copy_share=0.7).missed

    report.publish([figure], tmp_path / "kernels.csv")
    timings = published.read(tmp_path / "kernels.csv")
    assert published.summary_table(timings).splitlines()[2:] == []
    goals = published.goals_file(tmp_path / "kernels.csv").read_text()
    assert "`rope`, Llama float32 4.00x, 60% of copy" in goals
    assert published.full_tables(timings).startswith("### Real models' shapes")

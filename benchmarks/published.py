"""The kernels' published timings: their CSV file, and the tables that the site makes of it."""

from __future__ import annotations

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

FILE = Path(__file__).parent / "results" / "kernels.csv"
COLUMNS = ("float32", "float16", "bfloat16")
# Speed-ups from here on weigh heavily in a mean, so the summary also gives it without them.
LOPSIDED = 5
# In place of a power of two, for the rows that have the shapes of real models.
MODEL_SIZE = 0


class Timing(NamedTuple):
    """One line of the file."""

    op: str
    variation: str  # empty for the operator's first declared call
    dtype: str
    log2_elements: int
    milliseconds: float
    speedup: float | None  # over PyTorch, if it has the function
    share_of_copy: float


class Summary(NamedTuple):
    """The speed-ups at one size, without the variations, which would count an operator twice."""

    rows: int
    median: float
    mean: float
    slower: int
    least: float
    lopsided: int
    mean_of_the_rest: float


def machine_file(path: Path) -> Path:
    return path.with_suffix(".machine.txt")


def goals_file(path: Path) -> Path:
    """The table of goals and shortfalls, which needs more than the CSV file keeps."""
    return path.with_suffix(".goals.md")


def write(timings: Iterable[Timing], machine: str, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([Timing._fields, *sorted(timings)])
    machine_file(path).write_text(f"{machine}\n", encoding="utf-8")


def read(path: Path = FILE) -> list[Timing]:
    with path.open(encoding="utf-8", newline="") as file:
        _, *lines = csv.reader(file)
    return [
        Timing(op, how, dtype, int(power), float(ms), float(gain) if gain else None, float(share))
        for op, how, dtype, power, ms, gain, share in lines
    ]


def summarise(timings: Iterable[Timing], power: int) -> Summary:
    gains = [
        t.speedup for t in timings if t.speedup and t.log2_elements == power and not t.variation
    ]
    rest = [gain for gain in gains if gain < LOPSIDED]
    return Summary(
        rows=len(gains),
        median=median(gains),
        mean=geometric_mean(gains),
        slower=sum(gain < 1 for gain in gains),
        least=min(gains),
        lopsided=len(gains) - len(rest),
        mean_of_the_rest=geometric_mean(rest),
    )


def summary_table(timings: Sequence[Timing]) -> str:
    heading = (
        *("Elements", "Rows", "Median", "Geometric mean", "Slower than PyTorch", "Least"),
        *(f"{LOPSIDED}x or more", "Mean without those"),
    )
    lines = []
    for power in _powers(timings):
        s = summarise(timings, power)
        lines.append(
            (
                *(f"2^{power}", s.rows, f"{s.median:.2f}x", f"{s.mean:.2f}x", s.slower),
                *(f"{s.least:.2f}x", s.lopsided, f"{s.mean_of_the_rest:.2f}x"),
            )
        )
    return _table(heading, lines)


def full_tables(timings: Sequence[Timing]) -> str:
    """A section for each size, with a line for each operator and a column for each float dtype."""
    sections = []
    for power in sorted({t.log2_elements for t in timings}, key=lambda p: (p != MODEL_SIZE, -p)):
        cells: dict[str, dict[str, str]] = defaultdict(dict)
        for t in timings:
            if t.log2_elements == power:
                name = f"`{t.op}`, {t.variation}" if t.variation else f"`{t.op}`"
                cells[name][t.dtype if t.dtype in COLUMNS else COLUMNS[0]] = _cell(t)
        lines = [(name, *(row.get(dtype, "") for dtype in COLUMNS)) for name, row in cells.items()]
        title = "Real models' shapes" if power == MODEL_SIZE else f"2^{power} elements"
        sections.append(f"### {title}\n\n{_table(('Operator', *COLUMNS), lines)}")
    return "\n\n".join(sections)


def _powers(timings: Iterable[Timing]) -> list[int]:
    return sorted({t.log2_elements for t in timings} - {MODEL_SIZE}, reverse=True)


def _cell(t: Timing) -> str:
    dtype = "" if t.dtype in COLUMNS else f"{t.dtype}: "
    gain = f"{t.speedup:.2f}x" if t.speedup else "no peer"
    if t.speedup and t.speedup < 1:
        gain = f"**{gain}**"
    return f"{dtype}{gain} · {t.milliseconds:.3g} · {t.share_of_copy:.0%}"


def _table(heading: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    rule = ["---", *("--:" for _ in heading[1:])]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in (heading, rule, *lines))

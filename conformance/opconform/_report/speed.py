"""The timings of a run beside those of its baseline, as one table for every kind of report."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opconform._model.result import FAULTS, Result, Status
from opconform._model.timing import MARGIN, TIMING, Pace, Timing
from opconform._report import text
from opconform._report.runs import Run
from opconform._report.words import counted

_MOST_LINES = 10
_MOST_REASONS = 3
_MOST_WAITED = 0.2
_TIME_UNITS = ((1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))
_RATE_UNITS = ((1e12, "TB/s"), (1e9, "GB/s"), (1e6, "MB/s"), (1e3, "kB/s"), (1, "B/s"))


@dataclass(frozen=True)
class SpeedRow:
    """`run` is the position of the run that the case belongs to. The first cell is its id."""

    id: str
    cells: list[str]
    slower: bool
    run: int = 0


@dataclass(frozen=True)
class SpeedTable:
    """Slowdowns come first, the worst at the top, then possible ones, then the longest times."""

    sentences: list[str]
    columns: list[str]
    rows: list[SpeedRow]

    @property
    def summary(self) -> str:
        return " ".join(self.sentences)


@dataclass(frozen=True)
class _Timed:
    """One case of the run at position `run`."""

    result: Result
    timing: Timing
    baseline: Timing | None
    run: int

    @property
    def pace(self) -> Pace | None:
        return self.timing.pace(self.baseline) if self.baseline else None

    @property
    def slower(self) -> bool:
        return self.pace is Pace.SLOWER

    @property
    def change(self) -> str:
        if self.baseline is None:
            return ""
        if self.pace in (Pace.SLOWER, Pace.FASTER):
            return factor(self.timing, self.baseline)
        return f"{self.pace} ({_figure(self.timing.median / self.baseline.median)}x)"

    @property
    def order(self) -> tuple[float, ...]:
        ratio = self.timing.median / self.baseline.median if self.baseline else 1
        suspect = self.slower or (self.pace is Pace.UNCLEAR and ratio > 1)
        return not self.slower, -ratio if suspect else 0, -self.timing.median


def timing_of(result: Result | None) -> Timing | None:
    """None if the case fails, whatever a file says."""
    return result.timing if result and not result.red else None


def table(runs: Sequence[Run]) -> SpeedTable | None:
    """None if no run was timed. The first timed run is the baseline of those that have none."""
    timed = {i: run for i, run in enumerate(runs) if _was_timed(run)}
    if not timed:
        return None
    first = next(iter(timed.values()))
    cases: list[_Timed] = []
    sentences: list[str] = []
    for i, run in timed.items():
        other = None if run is first or run.header.get("baseline") else first
        own = list(_timed_cases(run, i, other))
        cases += own
        name = other.label if other else text.one_line(run.header.get("baseline") or "", 200)
        sentences += _sentences(run, own, name)
        sentences += (f"Note: {caveat}." for caveat in (caveats(other, run) if other else ()))
    columns = [
        "case",
        "backend",
        "status",
        "median",
        "quartiles",
        "bandwidth",
        "baseline",
        "change",
    ]
    used = {
        "backend": len(timed) > 1,
        "status": any(case.result.status is not Status.PASS for case in cases),
        **dict.fromkeys(("baseline", "change"), any(case.baseline for case in cases)),
    }
    columns = [name for name in columns if used.get(name, True)]
    rows = []
    for case in sorted(cases, key=lambda case: case.order):
        cells = _cells(case, runs[case.run].label)
        rows.append(SpeedRow(case.result.id, [cells[c] for c in columns], case.slower, case.run))
    return SpeedTable(sentences, columns, rows)


def lines(header: Mapping[str, Any], results: Sequence[Result]) -> Iterator[str]:
    """The top of one run's table, for a terminal."""
    if not header.get("time") or (found := table([Run.of(header, results)])) is None:
        return
    yield f"speed: {found.sentences[0]}"
    yield from (f"  {sentence}" for sentence in found.sentences[1:])
    rows = [found.columns, *(row.cells for row in found.rows[:_MOST_LINES])] if found.rows else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:  # ids may be long, so they go last
        yield "  ".join(["", *map(str.rjust, cells, widths[1:]), name])
    if (more := len(found.rows) - _MOST_LINES) > 0:
        yield f"  ... and {more:,} more, which the results keep"


def _was_busy(timing: Timing | None) -> bool:
    return timing is not None and timing.waited > _MOST_WAITED


def duration(seconds: float) -> str:
    return _in_units(seconds, _TIME_UNITS)


def factor(timing: Timing, baseline: Timing) -> str:
    """That of the medians, unless noise has brought them level or swapped them."""
    ratio, where = timing.median / baseline.median, ""
    low = timing.low / baseline.low
    if ratio <= 1 + MARGIN < low or 1 / ratio <= 1 + MARGIN < 1 / low:
        ratio, where = low, " in the lower quartile"
    return f"{_figure(max(ratio, 1 / ratio))}x {'slower' if ratio > 1 else 'faster'}{where}"


def caveats(old: Run, new: Run) -> Iterator[str]:
    """What makes the times of two runs hard to compare."""
    timed = [any(result.timing for result in run.results) for run in (old, new)]
    was, now = (text.one_line(run.header.get("machine", ""), 200) for run in (old, new))
    if any(timed) and not all(timed):
        yield "only one run was timed, so speed is not compared"
    elif was != now and all(timed):
        yield f"the runs were timed on different machines: {was}, and {now}"
    if all(timed) and (busy := sum(_was_busy(r.timing) for r in (*old.results, *new.results))):
        yield f"the machine was busy during {counted(busy, 'timing')}, which may hide a slowdown"


def _was_timed(run: Run) -> bool:
    return bool(run.header.get("time")) or any(result.timing for result in run.results)


def _timed_cases(run: Run, position: int, other: Run | None) -> Iterator[_Timed]:
    others = {result.id: result for result in other.results} if other else {}
    for result in run.results:
        if timing := timing_of(result):
            baseline = timing.baseline or timing_of(others.get(result.id))
            comparable = baseline and baseline.is_comparable(timing)
            yield _Timed(result, timing, baseline if comparable else None, position)


def _sentences(run: Run, cases: Sequence[_Timed], baseline: str) -> Iterator[str]:
    yield f"{counted(len(cases), 'case')} timed on {run.label}{_covered(c.timing for c in cases)}."
    if pairs := [(case.timing, case.baseline) for case in cases if case.baseline]:
        paces = Counter(case.pace for case in cases)
        unclear = f"{paces[Pace.UNCLEAR]:,} {Pace.UNCLEAR}, " if paces[Pace.UNCLEAR] else ""
        mean = statistics.geometric_mean(own.median / other.median for own, other in pairs)
        differs = pairs[0][0].covers != pairs[0][1].covers
        yield (
            f"Against {baseline}{_covered(other for _, other in pairs if differs)}: "
            f"{paces[Pace.SLOWER]:,} slower, {paces[Pace.FASTER]:,} faster, {unclear}"
            f"{paces[Pace.ALIKE]:,} within the noise; "
            f"{_figure(mean)}x its time in the geometric mean."
        )
    if busy := sum(_was_busy(case.timing) or _was_busy(case.baseline) for case in cases):
        yield f"The machine was busy during {busy:,} of them, so times may be too long."
    if any(result.red and result.status in FAULTS for result in run.results):
        yield "Cases that fail are not timed."
    remarks = Counter(
        text.one_line(finding.message, 120)
        for result in run.results
        for finding in result.findings
        if finding.kind == TIMING and result.status not in FAULTS
    )
    for remark, count in remarks.most_common(_MOST_REASONS):
        yield f"{counted(count, 'case')}: {remark}."


def _covered(timings: Iterable[Timing]) -> str:
    covers = next((timing.covers for timing in timings), "")
    return f" ({text.one_line(covers, 200)})" if covers else ""


def _cells(case: _Timed, label: str) -> dict[str, str]:
    timing, baseline, median = case.timing, case.baseline, case.timing.median
    return {
        "case": text.one_line(case.result.id),
        "backend": label,
        "status": case.result.status,
        "median": duration(median),
        "quartiles": f"-{1 - timing.low / median:.0%} +{timing.high / median - 1:.0%}",
        "bandwidth": _in_units(timing.bytes_per_second, _RATE_UNITS) if timing.bytes else "",
        "baseline": duration(baseline.median) if baseline else "",
        "change": case.change,
    }


def _in_units(value: float, units: Sequence[tuple[float, str]]) -> str:
    size, name = next((unit for unit in units if value >= 0.9995 * unit[0]), units[-1])
    return f"{_figure(value / size)} {name}"


def _figure(value: float) -> str:
    """Three digits, and no exponent for a large value."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"

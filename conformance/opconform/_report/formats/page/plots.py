"""Chooses the points of the page's plots: one plot for each run, operator and dtype."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any

from opconform._model.measures import CurvePoint
from opconform._model.result import Result, Status
from opconform._report import text
from opconform._report.formats import tables
from opconform._report.formats.ordering import gravity
from opconform._report.runs import Outcome, Run, outcome_of

_BANDS = 16  # for each unit of the input axis; a plot keeps the worst point of each band


class PlotKind(StrEnum):
    """What a plot shows. The first that an operator has points for is drawn."""

    BY_INPUT = "input"
    # Old results, and those judged by another rule, have errors in ULPs and no bound.
    ULPS_BY_INPUT = "ulp"
    BY_SIZE = "size"


def plots(runs: Sequence[Run], numbers: Mapping[str, int]) -> list[dict[str, Any]]:
    """The one with the worst failure first, and then by error. `numbers` has each id's case."""
    found = []
    for position, run in enumerate(runs):
        kinds, parts = _kinds(run), defaultdict(list)
        for result in run.results:
            parts[tables.op_of(result), tables.dtype_of(result)].append(result)
        for (op, dtype), results in parts.items():
            if not (points := _worst_points(kinds[op], results)):
                continue
            worst = min(results, key=gravity)
            plot = {
                "run": position,
                "op": op,
                "dtype": dtype,
                "kind": kinds[op],
                "severity": worst.severity if worst.red else None,
                "tally": Counter(map(outcome_of, results)),
                "points": [_record(point, numbers[result.id]) for point, result in points],
            }
            found.append(((*gravity(worst), -points[-1][0].share), plot))
    return [plot for _, plot in sorted(found, key=lambda pair: pair[0])]


def _kinds(run: Run) -> dict[str, PlotKind]:
    by_input = {tables.op_of(r) for r in run.results if r.curve}
    in_ulps = {tables.op_of(r) for r in run.results if r.errors and r.bound_used is None}
    kinds = dict.fromkeys(in_ulps, PlotKind.ULPS_BY_INPUT) | dict.fromkeys(
        by_input, PlotKind.BY_INPUT
    )
    return defaultdict(lambda: PlotKind.BY_SIZE, kinds)


def _worst_points(kind: PlotKind, results: Sequence[Result]) -> list[tuple[CurvePoint, Result]]:
    """In the order of drawing: the largest error last, and of equal ones the worst failure."""
    worst: dict[tuple[Outcome, object], tuple[CurvePoint, Result]] = {}
    for result in sorted(results, key=lambda r: (gravity(r), r.elements or 0)):
        outcome = outcome_of(result)
        for point in _points(kind, result):
            key = outcome, _band(point.x)
            if key not in worst or point.share > worst[key][0].share:
                worst[key] = point, result
    return sorted(worst.values(), key=lambda pair: pair[0].share, reverse=True)[::-1]


def _points(kind: PlotKind, result: Result) -> Iterator[CurvePoint]:
    """A point's case has the point's own verdict: a failing case gives only its wrong elements."""
    passed = result.status is Status.PASS
    if kind is PlotKind.ULPS_BY_INPUT:
        for x, ulps in result.errors:
            if math.isfinite(x) and 0 < ulps < (text.MOST_ULPS if passed else math.inf):
                yield CurvePoint(x, ulps)
        return
    whole = [CurvePoint(result.elements or 1, result.bound_used or 0)]
    for point in result.curve if kind is PlotKind.BY_INPUT else whole:
        if point.share and (point.share <= 1) == passed:
            yield point


def _band(x: float) -> object:
    """About evenly spaced along the axis that plots.js draws."""
    if not (x and math.isfinite(x)):
        return str(x)
    return x < 0, round(math.asinh(math.log10(abs(x))) * _BANDS)


def _record(point: CurvePoint, case: int) -> list[float | str]:
    x, share, *values = point.record()
    return [case, x, share, *(text.one_line(value, 60) for value in values)]

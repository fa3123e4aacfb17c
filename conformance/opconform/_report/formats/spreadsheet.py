"""A CSV export in which no cell can be taken for a formula."""

import csv
import re
from collections.abc import Sequence

import pandas as pd

from opconform._model.result import Result, Status, cause_of
from opconform._report import speed, text
from opconform._report.formats.ordering import gravity, worst_first
from opconform._report.runs import Outcome, Run, outcome_of

_TEXTS = ("backend", "id", "op", "dtype", "status", "cause", "findings", "rerun", "file")
_NUMBERS = ("line", "elements", "seconds", "max_ulp")
_LATER = ("outcome", "severity", "bound_used", "worst")
_TIMES = ("time_median", "time_low", "time_high", "bytes_per_second", "baseline_median", "slower")
# A spreadsheet that splits at semicolons ignores the quotes, so a cell may start within a field.
_FORMULA = re.compile(r'(^|[;\n])(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])')
_MOST_CHARACTERS = 32_000  # in one of Excel's cells


def render(runs: Sequence[Run]) -> bytes:
    timed = speed.table(runs)
    slower = {(row.run, row.id) for row in timed.rows if row.slower} if timed else set()
    results = [(i, result) for i, run in enumerate(runs) for result in worst_first(run)]
    rows = [
        _row(runs[i], result) | _times(result, slower=(i, result.id) in slower)
        for i, result in sorted(results, key=lambda pair: gravity(pair[1]))
    ]
    rows += [
        {
            "backend": _inert(run.label),
            "status": "incomplete",
            "findings": _inert(str(shortfall)),
            "outcome": Outcome.FAILED.value,
        }
        for run in runs
        for shortfall in run.shortfalls
    ]
    table = pd.DataFrame(rows, columns=[*_TEXTS, *_NUMBERS, *_LATER, *_TIMES], dtype=object)
    # Without the byte order mark, Excel does not read UTF-8.
    written = table.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\r\n")
    return written.encode("utf-8-sig")


def _row(run: Run, result: Result) -> dict[str, object]:
    cause = cause_of(result)
    names = (result.id, result.op, result.dtype, result.status, cause and cause.defect)
    texts = (
        run.label,
        *(text.one_line(name or "") for name in names),
        text.findings(result),
        run.rerun(result),
        text.one_line(result.file or ""),
    )
    numbers = {name: getattr(result, name) for name in _NUMBERS}
    if result.status is Status.PASS:
        _, numbers["max_ulp"] = text.largest_errors([result])
    cells = dict(zip(_TEXTS, map(_inert, texts), strict=True))
    severity = result.severity.value if result.severity else ""
    worst = _inert(text.worst_element(result))
    later = (outcome_of(result).value, severity, result.bound_used, worst)
    return cells | numbers | dict(zip(_LATER, later, strict=True))


def _times(result: Result, *, slower: bool) -> dict[str, object]:
    if not (timing := speed.timing_of(result)):
        return {}
    rate = round(timing.bytes_per_second) if timing.bytes else None
    baseline = timing.baseline.median if timing.baseline else None
    values = (timing.median, timing.low, timing.high, rate, baseline, "slower" if slower else "")
    return dict(zip(_TIMES, values, strict=True))


def _inert(cell: str) -> str:
    return text.clipped(_FORMULA.sub(r"\1'", cell), _MOST_CHARACTERS)

"""A CSV export in which no cell can be taken for a formula."""

import csv
import re
from collections.abc import Sequence

import pandas as pd

from opconform._model.result import Result, cause_of
from opconform._report import text
from opconform._report.runs import Outcome, Run, outcome_of

_TEXTS = ("backend", "id", "op", "dtype", "status", "cause", "findings", "rerun", "file")
_NUMBERS = ("line", "elements", "seconds", "max_ulp")
# A spreadsheet that splits at semicolons ignores the quotes, so a cell may start within a field.
_FORMULA = re.compile(r'(^|[;\n])(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])')
_MOST_CHARACTERS = 32_000  # in one of Excel's cells


def render(runs: Sequence[Run]) -> bytes:
    rows = [_row(run, result) for run in runs for result in run.results]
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
    table = pd.DataFrame(rows, columns=[*_TEXTS, *_NUMBERS, "outcome", "severity"], dtype=object)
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
    cells = dict(zip(_TEXTS, map(_inert, texts), strict=True))
    severity = result.severity.value if result.severity else ""
    return cells | numbers | {"outcome": outcome_of(result).value, "severity": severity}


def _inert(cell: str) -> str:
    return text.clipped(_FORMULA.sub(r"\1'", cell), _MOST_CHARACTERS)

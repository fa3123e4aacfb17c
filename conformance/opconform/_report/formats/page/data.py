"""What the page's script reads. It is laid out in columns, which compress and search well."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from opconform._model.result import Result
from opconform._report import text
from opconform._report.formats import tables
from opconform._report.runs import Outcome, Run, outcome_of, outcomes_in


def payload(runs: Sequence[Run], table: pd.DataFrame) -> dict[str, Any]:
    """`table` is `tables.cases(runs)`. Every column has an entry for each of its `case` numbers."""
    cases: dict[str, Result] = {}
    for run in runs:
        for result in run.results:
            cases.setdefault(result.id, result)
    firsts = table.drop_duplicates("case")
    texts = {"": 0}  # many cases have the same findings
    columns = [_columns(run, list(cases), texts) for run in runs]
    return {
        "outcomes": outcomes_in(runs),
        "id": [text.one_line(name) for name in cases],
        "op": firsts["op"].tolist(),
        "dtype": firsts["dtype"].tolist(),
        "place": [text.place(result) for result in cases.values()],
        "elements": [result.elements for result in cases.values()],
        "runs": columns,
        "texts": list(texts),
        "plots": _plots(table),
    }


def _columns(run: Run, ids: Sequence[str], texts: dict[str, int]) -> dict[str, Any]:
    by_id = {result.id: result for result in run.results}
    groups = {r.id: number for number, group in enumerate(run.groups) for r in group.results}
    results = [by_id.get(name) for name in ids]
    return {
        "label": run.label,
        "status": [r and r.status for r in results],
        "outcome": [outcome_of(r) if r else Outcome.NOT_RUN for r in results],
        "ulp": [r and r.max_ulp for r in results],
        "seconds": [r and r.seconds and round(r.seconds, 4) for r in results],
        "group": [groups.get(name) for name in ids],
        "text": [texts.setdefault(text.findings(r), len(texts)) if r else 0 for r in results],
        "rerun": [r and run.rerun(r) for r in results],
    }


def _plots(table: pd.DataFrame) -> list[dict[str, Any]]:
    """An error plot for each operator and dtype, the one with the largest error first."""
    return [
        {"op": op, "dtype": dtype, **{n: points[n].tolist() for n in ("run", "case", "x", "ulp")}}
        for (op, dtype), points in tables.curves(table).groupby(["op", "dtype"], sort=False)
    ]

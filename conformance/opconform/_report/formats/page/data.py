"""What the page's script reads. It is laid out in columns, which compress and search well."""

from collections.abc import Sequence
from typing import Any

from opconform._model.result import Result, Status
from opconform._model.severity import Severity
from opconform._report import text
from opconform._report.formats import tables
from opconform._report.formats.page.listing import Listing
from opconform._report.formats.page.plots import plots
from opconform._report.runs import Outcome, Run, outcome_of, outcomes_in
from opref.dtypes import DTYPES


def payload(runs: Sequence[Run], listing: Listing) -> dict[str, Any]:
    """Every column has an entry for each id that any run has."""
    cases: dict[str, Result] = {}
    for run in runs:
        for result in run.results:
            cases.setdefault(result.id, result)
    groups = [*listing.failures, *listing.tolerated]
    group_of = {(run, r.id): n for n, (run, group) in enumerate(groups) for r in group.results}
    reason_of = {(why.run, r.id): why.number for why in listing.reasons for r in why.results}
    texts = {"": 0}  # many cases have the same findings
    columns = [
        _columns(run, list(cases), texts)
        | {
            "group": [group_of.get((position, name)) for name in cases],
            "reason": [reason_of.get((position, name)) for name in cases],
        }
        for position, run in enumerate(runs)
    ]
    return {
        "outcomes": outcomes_in(runs),
        "severities": list(Severity),
        "keywords": [*Status, *Outcome, *Severity],
        "dtypes": list(DTYPES),
        "groups": [{"run": run, "words": f"{g.name}: {g.summary}"} for run, g in groups],
        "reasons": [{"run": why.run, "words": why.words} for why in listing.reasons],
        "id": [text.one_line(name) for name in cases],
        "op": [tables.op_of(result) for result in cases.values()],
        "dtype": [tables.dtype_of(result) for result in cases.values()],
        "place": [text.place(result) for result in cases.values()],
        "elements": [result.elements for result in cases.values()],
        "runs": columns,
        "texts": list(texts),
        "plots": plots(runs, {name: number for number, name in enumerate(cases)}),
    }


def _columns(run: Run, ids: Sequence[str], texts: dict[str, int]) -> dict[str, Any]:
    by_id = {result.id: result for result in run.results}
    results = [by_id.get(name) for name in ids]
    return {
        "label": run.label,
        "missing": run.missing,
        "status": [r and r.status for r in results],
        "outcome": [outcome_of(r) if r else Outcome.NOT_RUN for r in results],
        "severity": [r and r.severity for r in results],
        "error": [r and _error(r) for r in results],
        "accuracy": [r and text.accuracy([r]) for r in results],
        # The findings of a case with wrong values name an element themselves.
        "worst": [text.worst_element(r) if r and (r.bound_used or 0) <= 1 else "" for r in results],
        "seconds": [r and r.seconds and round(r.seconds, 4) for r in results],
        "text": [texts.setdefault(text.findings(r), len(texts)) if r else 0 for r in results],
        "rerun": [r and run.rerun(r) for r in results],
    }


def _error(result: Result) -> float | None:
    """What "largest error first" goes by."""
    used, ulps = text.largest_errors([result])
    return ulps if used is None else used

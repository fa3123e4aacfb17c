"""The HTML report: one file that needs no network.

The verdict, the causes and the matrix are plain HTML, which shows where scripts are blocked. The
cases and the plots' points travel as compressed JSON, from which a script draws what is in view.
"""

import base64
import gzip
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import resources
from urllib.parse import urlencode

import jinja2

from opconform._model.severity import Severity
from opconform._report import speed, text
from opconform._report.coverage import wording
from opconform._report.formats import tables
from opconform._report.formats.ordering import PlacedGroup
from opconform._report.formats.page.data import payload
from opconform._report.formats.page.listing import listing_of
from opconform._report.runs import Outcome, Run, headline, outcomes_in
from opconform._report.words import counted

# How many of each are in view at first, and how many the page holds. The list of cases has all.
_FIRST = {"groups": 8, "reasons": 5, "timings": 15}
_MOST = {"groups": 300, "reasons": 2000, "timings": 2000, "operators": 500, "dtypes": 32}
_SCRIPTS = ("common", "address", "search", "filters", "cases", "plots", "scrolling", "main")
_SIGNS = dict(zip(Outcome, "✕!≈✓?∅○", strict=True))
_MEANINGS = {
    Severity.MEMORY: "crashes, hangs or breaks a memory check",
    Severity.WRONG: "grossly wrong on ordinary inputs, or refuses a valid call",
    Severity.EDGE: "wrong only at NaN, inf, subnormal or huge values, or accepts an invalid call",
    Severity.ACCURACY: "outside the bound, but by little",
    Severity.CONVENTION: "the sign of a zero, or a named variant",
}


def render(runs: Sequence[Run]) -> bytes:
    listing = listing_of(runs)
    data = json.dumps(payload(runs, listing), separators=(",", ":"), allow_nan=False)
    script = "".join(_asset(f"{name}.js") for name in _SCRIPTS)
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"number": "{:,}".format, "slug": lambda name: name.replace(" ", "-")}
    environment.globals |= {
        "runs": runs,
        "several": len(runs) > 1,
        "text": text,
        "wording": wording,
        "counted": counted,
        "first": _FIRST,
        "most": _MOST,
        "meanings": _MEANINGS,
        "by_severity": _by_severity,
        "cases_link": lambda run=None, **filters: _link(run if runs[1:] else None, **filters),
    }
    page = environment.get_template("page.html").render(
        headline=headline(runs),
        listing=listing,
        matrix=_matrix(runs) if any(run.results for run in runs) else None,
        speed=speed.table(runs),
        signs={outcome: _SIGNS[outcome] for outcome in outcomes_in(runs)},
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=base64.b64encode(gzip.compress(data.encode(), 6, mtime=0)).decode(),
    )
    return page.encode()


def _link(run: int | None, **filters: object) -> str:
    """The address of the cases that pass some filters, as address.js reads it."""
    return "#cases?" + urlencode(filters if run is None else {"run": run, **filters})


def _by_severity(groups: Iterable[PlacedGroup], run: int | None = None) -> dict[Severity, int]:
    """The cases of these groups, or of those of one run, counted with the worst severity first."""
    found: Counter[Severity] = Counter()
    for position, group in groups:
        if group.severity and run in (None, position):
            found[group.severity] += len(group.results)
    return found


def _matrix(runs: Sequence[Run]) -> dict[str, object]:
    table = tables.with_absent(tables.cases(runs), len(runs))
    ops, failed = tables.operators(table), table[table["outcome"] == Outcome.FAILED.value]
    return {
        "ops": ops[: _MOST["operators"]],
        "more": max(len(ops) - _MOST["operators"], 0),
        "dtypes": tables.dtypes(table)[: _MOST["dtypes"]],
        "failing_dtypes": set(failed["dtype"]),
        "cells": tables.counts(table, "run", "op", "dtype").to_dict("index"),
        "failures": failed.groupby(["run", "op"]).size().to_dict(),
        "severities": tables.worst_severities(table, "run", "op"),
        "accuracy": [tables.passing_accuracy(run) for run in runs],
    }


def _asset(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text("utf-8")

"""The HTML report: one file that needs no network.

The verdict, the causes and the matrix are plain HTML, which shows where scripts are blocked. The
cases and the plots' points travel as compressed JSON, from which a script draws what is in view.
"""

import base64
import gzip
import hashlib
import json
from collections.abc import Sequence
from importlib import resources

import jinja2
import pandas as pd

from opconform._report import text
from opconform._report.coverage import wording
from opconform._report.formats import tables
from opconform._report.formats.page.data import payload
from opconform._report.runs import Outcome, Run, headline, outcomes_in
from opconform._report.words import counted

_FIRST_GROUPS = 8
_MOST_GROUPS = 100  # for each run; the list of cases has the rest
_MOST_OPERATORS = 500
_MOST_DTYPES = 32
_MOST_REASONS = 30
_SIGNS = dict(zip(Outcome, "✕!≈✓?∅○", strict=True))


def render(runs: Sequence[Run]) -> bytes:
    table = tables.cases(runs)
    data = json.dumps(payload(runs, table), separators=(",", ":"), allow_nan=False)
    script = "".join(map(_asset, ("common.js", "cases.js", "plots.js", "main.js")))
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"number": "{:,}".format, "slug": lambda name: name.replace(" ", "-")}
    page = environment.from_string(_asset("page.html")).render(
        runs=runs,
        headline=headline(runs),
        matrix=_matrix(table, len(runs)) if len(table) else None,
        signs={outcome: _SIGNS[outcome] for outcome in outcomes_in(runs)},
        text=text,
        wording=wording,
        most_operators=_MOST_OPERATORS,
        counted=counted,
        first_groups=_FIRST_GROUPS,
        most_groups=_MOST_GROUPS,
        most_reasons=_MOST_REASONS,
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=base64.b64encode(gzip.compress(data.encode(), 6, mtime=0)).decode(),
    )
    return page.encode()


def _matrix(results: pd.DataFrame, runs: int) -> dict[str, object]:
    table = tables.with_absent(results, runs)
    ops = tables.operators(table)
    return {
        "ops": ops[:_MOST_OPERATORS],
        "more": max(len(ops) - _MOST_OPERATORS, 0),
        "dtypes": tables.dtypes(table)[:_MOST_DTYPES],
        "cells": tables.counts(table, "run", "op", "dtype").to_dict("index"),
        "worst": results.groupby(["run", "op"])["max_ulp"].max().to_dict(),
    }


def _asset(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text("utf-8")

"""The reports' tables. Only printable text enters them: Arrow's strings refuse lone surrogates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from opconform._report.runs import Outcome, Run, outcome_of
from opconform._report.text import one_line
from opref.dtypes import DTYPES, is_float

NO_NAME = "(none)"
_BANDS_PER_E = 12  # a plot keeps the worst point of each band of inputs
_FIRST_DTYPES = tuple(name for name, t in DTYPES.items() if is_float(name) and t.bits >= 16)


def cases(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each result. `run` is a position in `runs`, and equal ids have an equal `case`."""
    numbers: dict[str, int] = {}
    rows = [
        (
            position,
            numbers.setdefault(r.id, len(numbers)),
            one_line(r.op or NO_NAME, 100),
            one_line(r.dtype or NO_NAME, 40),
            outcome_of(r).value,
            r.max_ulp,
            r.errors,
        )
        for position, run in enumerate(runs)
        for r in run.results
    ]
    columns = ["run", "case", "op", "dtype", "outcome", "max_ulp", "errors"]
    return pd.DataFrame(rows, columns=columns).astype({"max_ulp": float})


def with_absent(table: pd.DataFrame, runs: int) -> pd.DataFrame:
    """Adds as "not run" the cases that only other runs have."""
    known = table.drop_duplicates("case")[["case", "op", "dtype"]]
    absent = [
        known[~known["case"].isin(table.loc[table["run"] == run, "case"])].assign(
            run=run, outcome=Outcome.NOT_RUN.value
        )
        for run in range(runs)
    ]
    return pd.concat([table, *(part for part in absent if len(part))], ignore_index=True)


def counts(table: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """A row for each value of the keys, and a column for each outcome."""
    sizes = table.groupby([*keys, "outcome"]).size().unstack(fill_value=0)
    return sizes.reindex(columns=[outcome.value for outcome in Outcome], fill_value=0)


def operators(table: pd.DataFrame) -> list[str]:
    """The operators' names, those with most failures first."""
    failures = counts(table, "op")[Outcome.FAILED.value]
    return list(failures.sort_values(ascending=False, kind="stable").index)


def dtypes(table: pd.DataFrame) -> list[str]:
    """The usual floats first, then the others by family and width."""
    found = set(table["dtype"])
    others = sorted(found - {*_FIRST_DTYPES}, key=lambda d: (d == NO_NAME, d[:3], len(d), d))
    return [name for name in _FIRST_DTYPES if name in found] + others


def curves(table: pd.DataFrame) -> pd.DataFrame:
    """Points `x` and `ulp` for each operator, dtype and run, with the case that each comes from."""
    points = table[["op", "dtype", "run", "case", "errors"]].explode("errors").dropna()
    pairs = np.array(points["errors"].tolist(), dtype=float).reshape(-1, 2)
    points = points.drop(columns="errors").assign(x=pairs[:, 0], ulp=pairs[:, 1])
    points = points[np.isfinite(pairs).all(axis=1) & (pairs[:, 1] > 0)]
    points = points.assign(band=np.round(np.arcsinh(points["x"]) * _BANDS_PER_E))
    points = points.sort_values("ulp", ascending=False, kind="stable")
    worst: pd.DataFrame = points.drop_duplicates(["op", "dtype", "run", "band"])
    return worst

"""The reports' tables. Only printable text enters them: Arrow's strings refuse lone surrogates."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from opconform._model.result import Result, Status
from opconform._model.severity import Severity, rank
from opconform._report import text
from opconform._report.runs import Outcome, Run, outcome_of
from opref.dtypes import DTYPES, is_float

NO_NAME = "(none)"
_FIRST_DTYPES = tuple(name for name, t in DTYPES.items() if is_float(name) and t.bits >= 16)
# Ranks of severity: of a failure that has none, such as a bad row, and of what did not fail.
_UNGRADED = rank(None)
_GREEN = _UNGRADED + 1


def op_of(result: Result) -> str:
    return text.one_line(result.op or NO_NAME, 100)


def dtype_of(result: Result) -> str:
    return text.one_line(result.dtype or NO_NAME, 40)


def cases(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each result. `run` is a position in `runs`, and equal ids have an equal `case`."""
    numbers: dict[str, int] = {}
    rows = [
        (
            position,
            numbers.setdefault(r.id, len(numbers)),
            op_of(r),
            dtype_of(r),
            outcome_of(r).value,
            rank(r.severity) if r.red else _GREEN,
        )
        for position, run in enumerate(runs)
        for r in run.results
    ]
    return pd.DataFrame(rows, columns=["run", "case", "op", "dtype", "outcome", "rank"])


def with_absent(table: pd.DataFrame, runs: int) -> pd.DataFrame:
    """Adds as "not run" the cases that only other runs have."""
    known = table.drop_duplicates("case")[["case", "op", "dtype"]]
    absent = [
        known[~known["case"].isin(table.loc[table["run"] == run, "case"])].assign(
            run=run, outcome=Outcome.NOT_RUN.value, rank=_GREEN
        )
        for run in range(runs)
    ]
    return pd.concat([table, *(part for part in absent if len(part))], ignore_index=True)


def counts(table: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """A row for each value of the keys, and a column for each outcome."""
    sizes = table.groupby([*keys, "outcome"]).size().unstack(fill_value=0)
    return sizes.reindex(columns=[outcome.value for outcome in Outcome], fill_value=0)


def worst_severities(table: pd.DataFrame, *keys: str) -> dict[object, Severity]:
    """For each value of the keys that has a failure with a severity."""
    ranks = table[table["rank"] < _UNGRADED].groupby(list(keys))["rank"].min()
    return {key: list(Severity)[worst] for key, worst in ranks.items()}


def operators(table: pd.DataFrame) -> list[str]:
    """The operators' names: by their worst severity, and then by their failures."""
    failures = counts(table, "op")[Outcome.FAILED.value]
    worst = table.groupby("op")["rank"].min()
    return sorted(failures.index, key=lambda op: (worst[op], -failures[op]))


def dtypes(table: pd.DataFrame) -> list[str]:
    """Those with failures by their worst severity; then the usual floats, and then by family."""
    worst = {str(name): least for name, least in table.groupby("dtype")["rank"].min().items()}
    others = sorted(worst.keys() - {*_FIRST_DTYPES}, key=lambda d: (d == NO_NAME, d[:3], len(d), d))
    usual = [name for name in _FIRST_DTYPES if name in worst]
    return sorted(usual + others, key=worst.__getitem__)


def passing_accuracy(run: Run) -> dict[str, str]:
    """For each operator, the largest error among its passing cases, in words."""
    passing = defaultdict(list)
    for result in run.results:
        if result.status is Status.PASS:
            passing[op_of(result)].append(result)
    return {op: text.accuracy(results) for op, results in passing.items()}

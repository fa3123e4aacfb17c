"""Tells failures apart, shrinks one, and proves that its row reproduces it."""

import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np

from opconform._casefiles import format_case, read_cases
from opconform._expectations.known import kinds_of
from opconform._fuzz.search import Round, StopSearch
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.result import BAD, Result, cause_of
from opconform._model.sources import Values
from opref import Operator
from opref.dtypes import bits

Run: TypeAlias = Callable[[Case], Result]


@dataclass(frozen=True)
class Symptom:
    """Failures with equal symptoms count as one."""

    op: str
    kinds: frozenset[str]
    cause: str | None

    @classmethod
    def of(cls, result: Result) -> Self:
        cause = cause_of(result)
        return cls(result.op, kinds_of(result), cause.defect if cause else None)

    def shown_by(self, result: Result) -> bool:
        """Whether `result` fails alike. A smaller case may lack the cause, but have no other."""
        other = Symptom.of(result)
        same_cause = self.cause == other.cause or None in (self.cause, other.cause)
        return result.status in BAD and other.kinds == self.kinds and same_cause


@dataclass(frozen=True)
class Failure:
    """A failing case as it was drawn. `earlier` has the results of its whole round, by id."""

    case: Case
    result: Result
    round: Round
    earlier: Mapping[str, Result]


def shrunk(failure: Failure, run: Run, seconds: float) -> tuple[Case, Result]:
    symptom, deadline = Symptom.of(failure.result), time.monotonic() + seconds
    best, known = (failure.case, failure.result), dict(failure.earlier)
    reached = False

    def fails(case: Case) -> bool:
        nonlocal best, reached
        # Another failure of the round may come first, and may have another cause.
        reached |= case.id == failure.case.id
        if not reached:
            return False
        if case.id not in known:
            if time.monotonic() > deadline:
                raise StopSearch
            known[case.id] = run(case)
        if not symptom.shown_by(known[case.id]):
            return False
        best = min((case, known[case.id]), best, key=lambda pair: _complexity(pair[0]))
        return True

    failure.round.shrink(fails)
    return best


def confirmed(
    failure: Failure, smallest: Case, op: Operator, run: Run
) -> tuple[Case, Result, str | None]:
    """The smallest case whose row fails when it is read back, its result and that row."""
    symptom, row = Symptom.of(failure.result), None
    for case in (smallest, failure.case):
        try:
            row = format_case(case, op)
            again = _read_back(row, op)
        except ValueError as error:
            row, doubt = None, f"no row can express this case: {error}"
            continue
        if symptom.shown_by(result := run(again)):
            return again, result, row
        doubt = "the row did not fail when it was run again: suspect a race, or an earlier call"
    findings = (*failure.result.findings, Finding("warning", doubt))
    return failure.case, replace(failure.result, findings=findings), row


def _read_back(row: str, op: Operator) -> Case:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.csv")
        path.write_text(row, encoding="utf-8")
        (item,) = read_cases([path], {op.name: op}, note=lambda _: None)
    if isinstance(item, Result):
        raise ValueError(item.findings[0].message)
    return item.with_origin(file=None, line=None, warnings=())


def _complexity(case: Case) -> tuple[int, ...]:
    tensors = case.tensors
    sources = (tensor.source for tensor in tensors)
    return (
        sum(tensor.size for tensor in tensors),
        sum(len(tensor.shape) + bool(tensor.view) for tensor in tensors) + len(case.aliases),
        len(case.attrs),
        sum(np.unique(bits(s.array)).size for s in sources if isinstance(s, Values)),
    )

"""Names the cause of a failure, from the wrong elements and from reruns with one thing changed.

A rule speaks only when its evidence rules the other causes out. Otherwise nothing is said.
"""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from opconform._judge.check_case import Evidence
from opconform._judge.diagnosis import elements, placement, shape
from opconform._judge.diagnosis.inquiry import Attempt, Inquiry
from opconform._judge.diagnosis.reach import carried_back
from opconform._judge.diagnosis.wrong import Wrong
from opconform._model.case import Case
from opconform._model.causes import Cause, from_memory_checks
from opconform._model.finding import Finding
from opconform._model.result import FAULTS, Result, Status
from opref import Operator

__all__ = ["Attempt", "Diagnosis", "diagnose", "diagnose_death", "in_elements"]


@dataclass(frozen=True)
class Diagnosis:
    """`findings` are of kind `cause` and `variant`. The first cause with a class leads.

    Attributes:
        proved: Gives the causes that hold for the case as it is, with their elements. The
            findings may be about a plainer case.
    """

    findings: list[Finding]
    proved: Callable[[], Sequence[Cause]] = tuple


def diagnose(case: Case, op: Operator, evidence: Evidence, attempt: Attempt) -> Diagnosis:
    if case.conditions.refusal:
        return Diagnosis([])
    try:
        with np.errstate(all="ignore"):
            return _diagnosis(Inquiry(case, op, evidence, attempt))
    except Exception as error:  # the verdict stands without a cause
        message = f"diagnosing {op.name} failed: {type(error).__name__}: {error}"
        return Diagnosis([Finding("warning", message)])


def in_elements(inquiry: Inquiry) -> list[Cause]:
    """For a piece of a large case: the class that its wrong elements show, if any."""
    wrong = Wrong.of(inquiry)
    if wrong is None:
        return []
    return _gathered(itertools.islice((c for c in elements.by_rule(wrong) if c.defect), 1))


def _gathered(causes: Iterator[Cause]) -> list[Cause]:
    try:
        with np.errstate(all="ignore"):
            return list(causes)
    except Exception:  # without a cause, less is excused
        return []


def diagnose_death(
    case: Case, op: Operator, result: Result, run: Callable[[Case], Result]
) -> Result:
    """Add causes to a crash or a timeout. `run` gives each control to a fresh worker."""
    hangs = 0

    def attempt(control: Case) -> Evidence | None:
        nonlocal hangs
        # Every control that hangs costs a whole timeout.
        outcome = None if hangs else run(control)
        if outcome is None or outcome.status not in (Status.PASS, Status.XFAIL, *FAULTS):
            return None
        if outcome.status is Status.XFAIL:  # all that is left is known
            return Evidence([])
        hangs += outcome.status is Status.TIMEOUT
        return Evidence([f for f in outcome.findings if f.kind != "warning"])

    if result.status not in FAULTS:
        return result
    found = diagnose(case, op, Evidence(list(result.findings)), attempt).findings
    return replace(result, findings=(*result.findings, *found))


def _diagnosis(inquiry: Inquiry) -> Diagnosis:
    original = copy.copy(inquiry)
    # Each of these either explains the failure, or leaves a plainer case that still fails.
    for suspect in placement.SUSPECTS:
        if found := suspect(inquiry):
            placed = [replace(found, of_place=True)]
            return Diagnosis([found.finding()], placed.copy)
    causes = [*shape.causes(inquiry)] or [*elements.causes(inquiry)]
    seen = [*from_memory_checks(inquiry.evidence.findings)]
    if not any(cause.defect for cause in causes):
        causes = [*shape.attributes(inquiry), *causes]
    # What a memory check saw outranks what a control suggests, but a skipped tile says more.
    skips_tile = inquiry.shows("unwritten") and any(c.defect == "last-tile" for c in causes)
    causes = causes + seen if skips_tile else seen + causes
    findings = [*(cause.finding() for cause in causes), *elements.variants(inquiry)]
    # This may take more controls, so it waits until an entry asks.
    return Diagnosis(findings, cache(lambda: _gathered(carried_back(causes, inquiry, original))))

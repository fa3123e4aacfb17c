"""Names the cause of a failure, from the wrong elements and from reruns with one thing changed.

A rule speaks only when its evidence rules the other causes out. Otherwise nothing is said.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opconform._case import Case
from opconform._diagnosis import elements, placement, shape
from opconform._diagnosis.causes import CLASSES, Cause, cause_of, from_memory_checks, group_key
from opconform._diagnosis.inquiry import Attempt, Inquiry
from opconform._examination import Evidence
from opconform._result import FAULTS, Finding, Result, Status
from opref import Operator

__all__ = ["CLASSES", "Attempt", "Cause", "cause_of", "diagnose", "diagnose_death", "group_key"]


def diagnose(case: Case, op: Operator, evidence: Evidence, attempt: Attempt) -> list[Finding]:
    """Findings of kind `cause` and `variant`. The first cause with a class leads."""
    if case.conditions.refusal:
        return []
    try:
        with np.errstate(all="ignore"):
            return _findings(Inquiry(case, op, evidence, attempt))
    except Exception as error:  # the verdict stands without a cause
        return [Finding("warning", f"diagnosing {op.name} failed: {type(error).__name__}: {error}")]


def diagnose_death(
    case: Case, op: Operator, result: Result, run: Callable[[Case], Result]
) -> Result:
    """Add causes to a crash or a timeout. `run` gives each control to a fresh worker."""
    hangs = 0

    def attempt(control: Case) -> Evidence | None:
        nonlocal hangs
        # Every control that hangs costs a whole timeout.
        outcome = None if hangs else run(control)
        if outcome is None or outcome.status not in (Status.PASS, *FAULTS):
            return None
        hangs += outcome.status is Status.TIMEOUT
        return Evidence([f for f in outcome.findings if f.kind != "warning"])

    if result.status not in FAULTS:
        return result
    found = diagnose(case, op, Evidence(list(result.findings)), attempt)
    return replace(result, findings=(*result.findings, *found))


def _findings(inquiry: Inquiry) -> list[Finding]:
    # Each of these either explains the failure, or leaves a plainer case that still fails.
    for suspect in placement.SUSPECTS:
        if found := suspect(inquiry):
            return [found.finding()]
    causes = [*shape.causes(inquiry)] or [*elements.causes(inquiry)]
    seen = [*from_memory_checks(inquiry.evidence.findings)]
    if not any(cause.defect for cause in causes):
        causes = [*shape.attributes(inquiry), *causes]
    # What a memory check saw outranks what a control suggests, but a skipped tile says more.
    skips_tile = inquiry.shows("unwritten") and any(c.defect == "last-tile" for c in causes)
    causes = causes + seen if skips_tile else seen + causes
    return [*(cause.finding() for cause in causes), *elements.variants(inquiry)]

"""Names the cause of a failure, from the wrong elements and from reruns with one thing changed.

Such a rerun is a control. The rules are heuristics: each tests for the marks of one kind of defect,
and does not exclude the others. So they are tried in a fixed order, and the first that fits wins:

1. `placement`: an earlier call, a fence, huge offsets, aliasing, views.
2. `shape`: no elements, a trapping division, the rank, the size.
3. `elements`: the values and the errors of the wrong elements, by the rules that it lists.
4. `shape.attributes`, if no class has been named so far.

Unless placement explains the failure, what the memory checks saw is added. If no rule fits, no
cause is given. Rules know an operator from its structure and its `traits`, never from its prose.
"""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from opconform._judge.diagnosis import elements, placement, shape
from opconform._judge.diagnosis.attribution import valid_for_original
from opconform._judge.diagnosis.context import Attempt, FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches
from opconform._judge.evidence import Evidence
from opconform._model.case import Case
from opconform._model.causes import Cause, from_memory_checks
from opconform._model.finding import Finding
from opconform._model.result import FAULTS, Result, Status
from opref import Operator

__all__ = ["Attempt", "Diagnosis", "class_of_piece", "diagnose", "diagnose_crash"]


@dataclass(frozen=True)
class Diagnosis:
    """What was found out about one failure.

    Attributes:
        findings: Of kind `cause` and `variant`. The first cause with a class is the main one.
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
            return _diagnosis(FailureContext(case, op, evidence, attempt))
    except Exception as error:  # the verdict stands without a cause
        message = f"diagnosing {op.name} failed: {type(error).__name__}: {error}"
        return Diagnosis([Finding("warning", message)])


def class_of_piece(context: FailureContext) -> list[Cause]:
    """For a piece of a large case: the class that its wrong elements show, if any."""
    wrong = Mismatches.of(context)
    if wrong is None:
        return []
    return _listed_or_empty(itertools.islice((c for c in elements.by_rule(wrong) if c.defect), 1))


def _listed_or_empty(causes: Iterator[Cause]) -> list[Cause]:
    try:
        with np.errstate(all="ignore"):
            return list(causes)
    except Exception:  # without a cause, less is excused
        return []


def diagnose_crash(
    case: Case, op: Operator, result: Result, run: Callable[[Case], Result]
) -> Result:
    """Add causes to a crash or a timeout. `run` gives each control to a fresh worker."""
    hung = False

    def attempt(control: Case) -> Evidence | None:
        nonlocal hung
        # Every control that hangs costs a whole timeout.
        outcome = None if hung else run(control)
        harmless = (Status.XFAIL, Status.INCONCLUSIVE)  # all that is left is known, or nothing is
        if outcome is None or outcome.status not in (Status.PASS, *harmless, *FAULTS):
            return None
        if outcome.status in harmless:
            return Evidence([])
        hung = outcome.status is Status.TIMEOUT
        return Evidence([f for f in outcome.findings if f.kind != "warning"])

    if result.status not in FAULTS:
        return result
    found = diagnose(case, op, Evidence(list(result.findings)), attempt).findings
    return replace(result, findings=(*result.findings, *found))


def _diagnosis(context: FailureContext) -> Diagnosis:
    original = copy.copy(context)
    # Each of these either explains the failure, or leaves a plainer case that still fails.
    for rule in placement.RULES:
        if found := rule(context):
            placed = [replace(found, of_place=True)]
            return Diagnosis([found.finding()], placed.copy)
    causes = [*shape.causes(context)] or [*elements.causes(context)]
    seen = [*from_memory_checks(context.evidence.findings)]
    if not any(cause.defect for cause in causes):
        causes = [*shape.attributes(context), *causes]
    # What a memory check saw outranks what a control suggests, but a skipped tile says more.
    skips_tile = context.shows("unwritten") and any(c.defect == "last-tile" for c in causes)
    causes = causes + seen if skips_tile else seen + causes
    findings = [*(cause.finding() for cause in causes), *elements.variants(context)]
    # Proving the causes may take more controls, so it waits until a known failure needs it.
    return Diagnosis(
        findings, cache(lambda: _listed_or_empty(valid_for_original(causes, context, original)))
    )

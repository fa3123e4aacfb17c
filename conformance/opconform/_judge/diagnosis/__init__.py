"""Names the cause of a failure, from the wrong elements and from reruns with one thing changed.

Such a rerun is a control. A rule names a class only if controls confirm it, or if a model of the
fault reproduces the kernel's output. Otherwise it gives what it observed, or nothing. Rules do not
exclude each other, so they are tried in a fixed order, and the first that fits wins:

1. `placement`: an earlier call and its `caches`, a fence, huge offsets, aliasing, views.
2. `uninitialised` memory, and what the memory checks saw.
3. `shape`: no elements, a trapping division, broadcasting, the rank, the `sizes`.
4. `elements`: the values and the errors of the gravest wrong elements, by the rules that it lists.

Rules know an operator from its structure and its `traits`, never from its prose.
"""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from opconform._judge.diagnosis import elements, integers, placement, shape, uninitialised
from opconform._judge.diagnosis.attribution import valid_for_original
from opconform._judge.diagnosis.context import Attempt, FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches
from opconform._judge.evidence import Evidence
from opconform._model.case import Case
from opconform._model.causes import OF_SHAPE, Cause, with_broader
from opconform._model.finding import Finding
from opconform._model.result import FAULTS, Result, Status
from opconform._model.storage import PLAIN
from opref import Operator
from opref.dtypes import DTYPES, is_complex

__all__ = ["Attempt", "Diagnosis", "class_of_piece", "diagnose", "diagnose_crash", "diagnose_in"]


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
    return diagnose_in(FailureContext(case, op, evidence, attempt))


def diagnose_in(context: FailureContext) -> Diagnosis:
    case, op = context.case, context.op
    # A control has other shapes and views, which a blocked tensor cannot take.
    if case.conditions.refusal or any(tensor.format != PLAIN for tensor in case.tensors):
        return Diagnosis([])
    if any(DTYPES[tensor.dtype].table for tensor in case.tensors):  # the rules compute in the dtype
        return Diagnosis([])
    try:
        with np.errstate(all="ignore"):
            return _diagnosis(context)
    except Exception as error:  # the verdict stands without a cause
        message = f"diagnosing {op.name} failed: {type(error).__name__}: {error}"
        return Diagnosis([Finding("warning", message)])


def class_of_piece(context: FailureContext) -> list[Cause]:
    """For a piece of a large case: the class that its wrong elements show, if any."""
    wrong = Mismatches.of(context)
    if wrong is None:
        return []
    named = (cause for cause in elements.by_rule(wrong) if cause.defect)
    return _listed_or_empty(with_broader(itertools.islice(named, 1)))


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
        # All that is left is known or tolerated, or nothing is.
        harmless = (Status.XFAIL, Status.TOLERATED, Status.INCONCLUSIVE)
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
            placed = [replace(_as_proved(found, original, context), of_place=True)]
            return Diagnosis([found.finding()], placed.copy)
    unwritten = uninitialised.cause(context)
    seen = [unwritten] if unwritten else [*uninitialised.seen_by_memory_checks(context)]
    if any(is_complex(tensor.dtype) for tensor in context.case.tensors):
        causes = []  # the other rules reason about real numbers
    elif found := integers.of_indices(context) or shape.cause(context):
        causes = [_as_proved(found, original, context)]
    else:
        causes = [] if unwritten else [*elements.causes(context)]
    causes = _with_memory_checks(causes, seen)
    # Milder elements often have the same cause, which is said once.
    told: dict[str, Cause] = {}
    for cause in causes:
        told.setdefault(cause.defect or cause.message, cause)
    findings = [*(cause.finding() for cause in told.values()), *elements.variants(context)]
    # Proving the causes may take more controls, so it waits until a known failure needs it.
    return Diagnosis(
        findings,
        cache(
            lambda: _listed_or_empty(with_broader(valid_for_original(causes, context, original)))
        ),
    )


def _as_proved(cause: Cause, original: FailureContext, context: FailureContext) -> Cause:
    """If its controls still showed a milder defect, it accounts only for the gravest elements."""
    if not context.overlooked or cause.elements is not None:
        return cause
    wrong = Mismatches.of(original)
    return replace(cause, elements={wrong.position: wrong.mask} if wrong else {})


def _with_memory_checks(causes: list[Cause], seen: list[Cause]) -> list[Cause]:
    """What a memory check saw comes first, but a skipped tile says more than `unwritten` does."""
    if not (seen and causes):
        return seen or causes
    first, *others = seen
    if first.defect == "unwritten" and causes[0].defect == "last-tile":
        return [*causes, *seen]
    if causes[0].defect in OF_SHAPE:  # the first cause is often all that is read
        first = replace(first, message=f"{first.message}; {causes[0].message}")
    return [first, *others, *causes]

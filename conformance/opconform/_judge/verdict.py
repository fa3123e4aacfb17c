"""Runs one case on a backend and gives the verdict."""

import itertools
import time
from collections.abc import Callable
from dataclasses import replace

from opconform._backends import blindness
from opconform._backends.base import Backend, Inapplicable, Unsupported
from opconform._checks.declaration import contradiction, reference_fault
from opconform._checks.grading import regraded_by_variants
from opconform._checks.profiled import under_profile
from opconform._checks.sharpness import ALL_OPEN
from opconform._data.unspecified import NO_EVIDENCE
from opconform._judge.adaptation import adapted
from opconform._judge.check_case import check_case
from opconform._judge.diagnosis import Attempt, Diagnosis
from opconform._judge.diagnosis import diagnose as by_controls
from opconform._judge.evidence import Evidence
from opconform._judge.examples import Examples
from opconform._judge.failed_outputs import ResultWithOutputs
from opconform._judge.known_failures.filtering import KnownFailureFilter
from opconform._judge.known_failures.survey import survey
from opconform._judge.known_failures.verdict import undiagnosed_verdict, verdict
from opconform._judge.long_sums import PROVES_LITTLE
from opconform._memory.buffers import NoRoom
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.profile.declared import DECLARED
from opconform._model.result import Result, Status, result_of
from opconform._model.settings import Settings
from opconform._model.survey import with_survey
from opconform._model.user_code import UserCodeError
from opref import Operator


def judge_case(
    case: Case,
    op: Operator,
    backend: Backend,
    settings: Settings,
    examples: Examples | None = None,
    on_control: Callable[[int], None] = lambda number: None,
    diagnose: Callable[[Case, Operator, Evidence, Attempt], Diagnosis] = by_controls,
) -> Result:
    """A failure is diagnosed, unless it is like enough of the `examples`.

    `on_control` gets the place of each control before it runs, since one may end the process.
    """
    started, accuracy, sharpness, surveyed = time.perf_counter(), None, None, None
    blindness.take()  # what an earlier case left
    stated = case
    case, op = adapted(case, op, backend)
    profile, declared = case.options.profile, op
    try:
        op = under_profile(op, profile)
        evidence = _with_variants(check_case(case, op, backend, settings), op)
        findings, accuracy, sharpness = evidence.findings, evidence.accuracy, evidence.sharpness
        if findings and (fault := contradiction(declared)):
            return result_of(case, Status.ERROR, Finding("plugin", fault))
        if profile and evidence.refused and (excuse := profile.excuse(case.call, findings)):
            finding = Finding("unsupported", excuse, dict(DECLARED))
            return result_of(case, Status.UNSUPPORTED, finding)
        if findings and not case.options.diagnosed:
            status = Status.FAIL
        elif findings:
            attempt = _controls(case, op, backend, settings, started, on_control)
            descriptions = profile.known if profile else ()
            known = KnownFailureFilter(descriptions, op, backend, settings, attempt)
            remark = examples.instead_of_diagnosis(case, findings) if examples else None
            spared = remark and undiagnosed_verdict(case, evidence, remark, known)
            status, findings = spared or verdict(
                case, evidence, diagnose(case, op, evidence, attempt), known
            )
            if status is not Status.TOLERATED:
                surveyed = survey(case, declared, evidence, settings)
        else:
            status, findings = _without_fault(evidence, op, settings)
    except Unsupported as reason:
        status, findings = Status.UNSUPPORTED, [_declined(case, reason)]
    except NoRoom as reason:
        status, findings = Status.SKIPPED, [Finding("too-large", str(reason))]
    except UserCodeError as error:
        status, findings = Status.ERROR, [Finding("plugin", f"the plug-in failed: {error}")]
    except Exception as error:
        status, findings = Status.ERROR, [_unexpected(error, declared, case)]
    measured = accuracy.result_fields if accuracy else {}
    seconds = round(time.perf_counter() - started, 6)
    result = result_of(case, status, *findings, seconds=seconds, **measured)
    result = with_survey(result, surveyed) if surveyed else result
    result = result.with_blindness(blindness.take())
    result = result.with_open_counts(sharpness.counts if sharpness and op.derived else ())
    if case.options.keep_outputs and status is Status.FAIL:
        # A dump draws the case's own inputs again, which a twin's outputs do not belong to.
        alien = evidence.of_twin or len(case.outputs) < len(stated.outputs)
        return ResultWithOutputs(**vars(result), outputs=() if alien else evidence.outputs)
    return result


def _with_variants(evidence: Evidence, op: Operator) -> Evidence:
    """Variants are tried here as well as by the diagnosis, which some failures go without."""
    if not (evidence.findings and evidence.call):
        return evidence
    arrays = evidence.inputs, evidence.outputs
    findings = regraded_by_variants(evidence.findings, op, evidence.call, *arrays)
    return replace(evidence, findings=findings)


def _without_fault(
    evidence: Evidence, op: Operator, settings: Settings
) -> tuple[Status, list[Finding]]:
    """A pass, unless a wrong kernel would have passed as well."""
    if evidence.all_unspecified:
        return (Status.INCONCLUSIVE, [ALL_OPEN]) if op.derived else (Status.SKIPPED, [NO_EVIDENCE])
    if settings.compare == "bound" and evidence.sharpness and (doubt := evidence.sharpness.doubt):
        return (Status.INCONCLUSIVE, [doubt]) if op.derived else (Status.PASS, [PROVES_LITTLE])
    return Status.PASS, []


def _unexpected(error: Exception, op: Operator, case: Case) -> Finding:
    if fault := reference_fault(error, op, case):
        return Finding("plugin", fault)
    message = f"the harness failed, not the backend: {type(error).__name__}: {error}"
    return Finding("harness", message)


def _declined(case: Case, reason: Unsupported) -> Finding:
    detail = {}
    if isinstance(reason, Inapplicable):
        detail = {"declared": "abilities"}
    elif (profile := case.options.profile) and profile.foresees(case.call, str(reason)):
        detail = dict(DECLARED)
    return Finding("unsupported", str(reason), detail)


def _controls(
    case: Case,
    op: Operator,
    backend: Backend,
    settings: Settings,
    started: float,
    on_control: Callable[[int], None],
) -> Attempt:
    """The function with which a diagnosis runs its controls.

    They share the case's time limit, and must not turn a failure into a timeout. So each must be
    able to end in the first half of it, even if it takes twice as long as the case did.
    """
    last_start = started + settings.timeout / 2 - 2 * (time.perf_counter() - started)
    numbers = itertools.count(1)

    def attempt(control: Case) -> Evidence | None:
        number = next(numbers)
        if time.perf_counter() > last_start or number in case.options.fatal_controls:
            return None
        if (profile := case.options.profile) and profile.rules_out(control.id, control.call, op):
            return None
        on_control(number)
        try:
            return check_case(control, op, backend, settings)
        except Exception:  # unsupported, or not valid after the change: it proves nothing
            return None

    return attempt

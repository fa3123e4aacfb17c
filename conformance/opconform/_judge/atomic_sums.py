"""Judges a kernel whose sums are added in another order on each run, as atomics add them."""

from collections.abc import Sequence
from dataclasses import replace

from opconform._checks.accuracy import Accuracy
from opconform._checks.chunks import wrong_chunks
from opconform._checks.pieces import is_chunked
from opconform._checks.values import wrong_values
from opconform._data import Drawn, expect
from opconform._judge.guarded_call import CallOutcome
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.profile.declared import WITHIN_THE_BOUND
from opconform._model.settings import Settings

_ADVICE = ", all within the bound; if its sums are atomic, list it under the profile's atomic_sums"


def among_unequal_runs(
    case: Case,
    drawn: Drawn,
    runs: Sequence[CallOutcome],
    unsteady: list[Finding],
    settings: Settings,
) -> tuple[CallOutcome, list[Finding]]:
    """The run whose values are to be judged, and which of the findings about them all remain.

    A few runs of a kernel with atomics can follow their poisons by chance, so `dirty-read` too
    goes if every run is within the bound. Poison that leaks is far outside it.
    """
    if drawn.op.elementwise or drawn.op.random:  # these have no sums
        return runs[0], unsteady
    profile = case.options.profile
    wrong = next((run for run in runs if _is_wrong(case, drawn, run, settings)), None)
    if profile and profile.atomic_sums and profile.atomic_sums.covers(case.op):
        leaks = [finding for finding in unsteady if finding.kind == "dirty-read"]
        return (wrong, leaks) if wrong else (runs[0], [])
    return runs[0], unsteady if wrong else list(map(_advised, unsteady))


def _is_wrong(case: Case, drawn: Drawn, run: CallOutcome, settings: Settings) -> bool:
    op, inputs, tolerances = drawn.op, drawn.inputs, case.conditions.tolerances
    if is_chunked(case, op, settings.compare):
        return any(wrong_chunks(op, drawn.call, inputs, run.outputs, (), Accuracy()))
    is_own = case.conditions.goldens or op.joint
    estimates = expect(case, op, drawn.call, inputs, run.outputs) if is_own else drawn.estimates
    return any(wrong_values(op, inputs, estimates, run.outputs, settings.compare, tolerances))


def _advised(finding: Finding) -> Finding:
    if finding.kind != "nondeterministic":
        return finding
    return replace(finding, message=finding.message + _ADVICE, detail=dict(WITHIN_THE_BOUND))

"""Judges a backend's refusals: of a call that is valid, and of one that is not."""

from collections.abc import Iterator, Sequence

from opconform._backends.base import (
    Ability,
    Backend,
    Inapplicable,
    Rejected,
)
from opconform._backends.host_code import HasHostCode
from opconform._checks import memory
from opconform._data import rng_for, unprepared
from opconform._judge.guarded_call import CallOutcome, GuardedCall
from opconform._judge.lacking_dtypes import admit_refusal
from opconform._judge.repeats import poisoned_runs
from opconform._memory.poison import POISONS
from opconform._model.case import Case
from opconform._model.finding import Finding
from opref import Operator

_INVALID, _NO_KERNEL = 161002, 561003  # as opconform.h and aclnn number them


def refusal_of_valid_call(runs: Sequence[CallOutcome], backend: Backend) -> Iterator[Finding]:
    refusals = [run.refusal for run in runs if run.refusal]
    if isinstance(error := refusals[0], Rejected):
        message = f"a valid call failed: {error}"
        if error.status == _INVALID and not isinstance(backend, HasHostCode):
            message += f"; if the kernel lacks the dtype, answer {_NO_KERNEL} or say so in --expect"
        yield Finding("rejected", message, {"status": error.status})
    if len(refusals) < len(runs):
        message = f"the same call was refused in {len(refusals)} of {len(runs)} runs: {error}"
        yield Finding("nondeterministic", message)


def invalid_call(
    case: Case, op: Operator, backend: Backend, status: int, reason: str
) -> list[Finding]:
    if Ability.STATUS_CODES not in backend.abilities:
        raise Inapplicable("the backend has no status codes to refuse an invalid call with")
    attrs = {a.name: a.coerce(case.attrs.get(a.name, a.default)) for a in op.attrs}
    guarded = GuardedCall(case, op, attrs, unprepared(case, rng_for(case.id, 0)))
    runs = poisoned_runs(guarded, backend, len(POISONS))
    if not any(run.findings for run in runs):  # or any call at all would be refused rightly
        admit_refusal(case, op, backend, runs[0].refusal)
    findings = []
    for run in runs:
        if run.refusal is None:
            message = f"accepted a call that must be refused with {status}: {reason}"
            findings.append(Finding("not-refused", message, {"expected": status}))
        elif isinstance(run.refusal, Rejected) and (given := run.refusal.status) != status:
            message = f"refused with {given}, where the contract says {status}: {reason}"
            findings.append(Finding("wrong-status", message, {"status": given, "expected": status}))
        findings += run.findings
    return memory.distinct(findings)

"""Makes a case's calls and applies every check to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from opconform._backends import float_modes
from opconform._backends.base import (
    Ability,
    Backend,
    Faulted,
    ManyKernels,
    Rejected,
    TakesEncoded,
    Unsupported,
)
from opconform._checks import memory
from opconform._checks.accuracy import Accuracy
from opconform._checks.bias import biased
from opconform._checks.chunks import is_chunked, pieces, wrong_chunks
from opconform._checks.values import excusing, wrong_values
from opconform._data import Drawn, choose, expect, rng_for, sized, unprepared
from opconform._data.steering import specified_twin
from opconform._data.unspecified import all_unspecified, any_unspecified
from opconform._judge.guarded_call import CallOutcome, GuardedCall
from opconform._judge.repeats import compare_runs, same_draws
from opconform._memory.poison import NAN, POISONS
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.settings import Settings
from opconform._model.tensor import Memory
from opref import Operator
from opref.bounds import Estimate
from opref.dtypes import Array
from opref.spec import Call, Inputs, Outputs, Slots

# A larger case is judged in pieces, and the reference of the whole may not fit in memory.
_MOST_FOR_A_TWIN = 1 << 23
_TWIN = Finding("warning", "judged on other data, since the case's own has unspecified inputs")
_NO_INPUTS: Inputs[Array | None] = Slots((), ())
_NO_OUTPUTS: Outputs[Array] = Slots((), ())


@dataclass(frozen=True)
class Evidence:
    """The findings and, if the call returned outputs, what they rest on.

    Attributes:
        unwritten: For each output, a mask of the elements that were never written, if any.
        all_unspecified: The contract leaves every output element open, so any values would pass.
        refused: The backend cleanly refused a valid call, and that is the only finding.
        of_twin: The arrays are not the case's own, but those of a call that stood in for it.
    """

    findings: list[Finding]
    call: Call | None = None
    inputs: Inputs[Array | None] = _NO_INPUTS
    outputs: Outputs[Array] = _NO_OUTPUTS
    estimates: Sequence[Estimate] = ()
    accuracy: Accuracy | None = None
    unwritten: Sequence[Array | None] = ()
    all_unspecified: bool = False
    refused: bool = False
    of_twin: bool = False


class Inapplicable(Unsupported):
    """The case needs an `Ability` that this kind of backend lacks, whatever its kernels can do."""


def check_case(case: Case, op: Operator, backend: Backend, settings: Settings) -> Evidence:
    """Of the first kernel that fails, if any. Raises `Unsupported` if none can make the call."""
    passed, declined = None, None
    for name in backend.each_kernel(op) if isinstance(backend, ManyKernels) else ():
        try:
            passed = _one_kernel(case, op, backend, settings)
        except Unsupported as reason:
            declined = reason
            continue
        if passed.findings:
            which = Finding("warning", f"of the kernels for {op.name}, this is {name}")
            return replace(passed, findings=[*passed.findings, which])
    if declined and not passed:
        raise declined
    return passed or _one_kernel(case, op, backend, settings)


def _one_kernel(case: Case, op: Operator, backend: Backend, settings: Settings) -> Evidence:
    if Ability.HOST_MEMORY not in backend.abilities and any(
        tensor.memory is not Memory.GUARDED for tensor in case.tensors
    ):
        raise Inapplicable("the backend does not run on the harness's own memory")
    if encoded := [tensor for tensor in case.tensors if tensor.is_encoded]:
        if not isinstance(backend, TakesEncoded):
            raise Unsupported("the backend takes no packed or blocked tensors")
        if any(tensor.view for tensor in encoded):
            raise Inapplicable("a packed or blocked tensor has no views")
    backend.admit(case)
    if case.conditions.refusal:
        return Evidence(_invalid_call(case, op, backend, *case.conditions.refusal))
    if earlier := case.conditions.earlier:  # other probes judge such a call
        first = choose(replace(earlier, id=case.id), op, settings.seed)
        _runs(GuardedCall(sized(earlier, first), op, first.call.attrs, first.inputs), backend, 1)
    drawn = choose(case, op, settings.seed)
    evidence = _valid_call(case, drawn, backend, settings)
    if evidence.refused or (evidence.all_unspecified and not evidence.findings):
        return _beside_unspecified(case, drawn, evidence, backend, settings)
    return evidence


def _beside_unspecified(
    case: Case, drawn: Drawn, evidence: Evidence, backend: Backend, settings: Settings
) -> Evidence:
    """A kernel may refuse unspecified inputs, or return anything for them. That says nothing of
    it, so the verdict is that of the same call without them.
    """
    if case.outputs[0].size > _MOST_FOR_A_TWIN or not any_unspecified(drawn):
        return evidence
    void = all_unspecified(case, drawn.estimates)
    # A probe about particular values must not pass on others.
    twin = None if void and case.conditions.steered else specified_twin(case, drawn, settings.seed)
    if twin is None:
        return Evidence([], all_unspecified=True) if void else evidence
    evidence = _valid_call(case.with_conditions(goldens={}), twin, backend, settings)
    findings = [*evidence.findings, _TWIN] if evidence.findings else []
    return replace(evidence, findings=findings, of_twin=True)


def _valid_call(case: Case, drawn: Drawn, backend: Backend, settings: Settings) -> Evidence:
    case = sized(case, drawn)
    conditions, op, call, inputs = case.conditions, drawn.op, drawn.call, drawn.inputs
    guarded, before = GuardedCall(case, op, call.attrs, inputs), None
    if conditions.reused:
        other = choose(case, op, settings.seed + 1)
        guarded.load(other.call.attrs, other.inputs)
        (before,) = _runs(guarded, backend, 1)
        guarded.load(call.attrs, inputs)
    # Two poisons show whatever goes straight into a result, and a row may be large and slow.
    direct = op.elementwise and not (case.aliases or case.conditions.steered)
    runs = _runs(guarded, backend, max(conditions.runs, 2 if direct else len(POISONS)))
    findings = memory.distinct(finding for run in runs for finding in run.findings)
    if any(run.refusal for run in runs):
        clean = not findings and not any(isinstance(run.refusal, Faulted) for run in runs)
        findings += _refusal_of_valid_call(runs)
        return Evidence(findings, refused=clean and all(run.refusal for run in runs))
    outputs = runs[0].outputs
    # Poison is no result, so it is not reported a second time as a wrong value.
    unsteady, unwritten = compare_runs(guarded, backend, runs)
    findings += unsteady
    accuracy = Accuracy()
    if is_chunked(case, op, settings.compare):
        findings += wrong_chunks(op, call, inputs, outputs, unwritten, accuracy)
        parts = pieces(op, call, inputs, outputs, [None] * len(outputs))
        void = all(all_unspecified(case, piece.estimates) for piece in parts)
        return Evidence(findings, outputs=outputs, accuracy=accuracy, all_unspecified=void)
    own = case.conditions.goldens or op.random
    estimates = expect(case, op, call, inputs, outputs) if own else drawn.estimates
    void = all_unspecified(case, estimates)
    estimates = excusing(estimates, unwritten)
    findings += wrong_values(
        op, inputs, estimates, outputs, settings.compare, case.conditions.tolerances
    )
    if before and not findings:
        findings += same_draws(guarded, estimates, before, runs[0])
    admitted = not findings and settings.compare == "bound" and not case.origin.plugin
    accuracy.add(op, inputs, estimates, outputs, admitted=admitted)
    if conditions.unbiased and settings.compare == "bound":
        for buffer, estimate, got in zip(guarded.outputs, estimates, outputs, strict=True):
            findings += biased(buffer.label, estimate, got)
    if conditions.float_modes:
        unusual = guarded.run(backend, NAN, toward_zero=True).findings
        findings += memory.distinct(unusual, beside=findings)
        if modes := float_modes.left_by_loading:
            findings.append(Finding("fp-env", f"loading the backend left {modes} set"))
    return Evidence(findings, call, inputs, outputs, estimates, accuracy, unwritten, void)


def _runs(guarded: GuardedCall, backend: Backend, count: int) -> list[CallOutcome]:
    """Raises `Unsupported` if the backend says so at once, and has touched nothing."""
    first = guarded.run(backend, POISONS[0])
    if isinstance(first.refusal, Unsupported) and not first.findings:
        raise first.refusal
    return [first, *(guarded.run(backend, POISONS[i % len(POISONS)]) for i in range(1, count))]


def _refusal_of_valid_call(runs: Sequence[CallOutcome]) -> Iterator[Finding]:
    refusals = [run.refusal for run in runs if run.refusal]
    if isinstance(error := refusals[0], Rejected):
        message = f"a valid call failed: {error}"
        if error.status == 161002:
            message += "; if the kernel lacks the dtype, answer 561003 or say so in --expect"
        yield Finding("rejected", message, {"status": error.status})
    if len(refusals) < len(runs):
        message = f"the same call was refused in {len(refusals)} of {len(runs)} runs: {error}"
        yield Finding("nondeterministic", message)


def _invalid_call(
    case: Case, op: Operator, backend: Backend, status: int, reason: str
) -> list[Finding]:
    if Ability.STATUS_CODES not in backend.abilities:
        raise Inapplicable("the backend has no status codes to refuse an invalid call with")
    attrs = {a.name: a.coerce(case.attrs.get(a.name, a.default)) for a in op.attrs}
    guarded = GuardedCall(case, op, attrs, unprepared(case, rng_for(case.id, 0)))
    runs = _runs(guarded, backend, len(POISONS))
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

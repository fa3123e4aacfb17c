"""Makes a case's calls and applies every check to them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from opconform._backends import float_modes
from opconform._backends.base import (
    Ability,
    Backend,
    Faulted,
    Inapplicable,
    ManyKernels,
    TakesEncoded,
    Unsupported,
)
from opconform._checks import memory
from opconform._checks.accuracy import Accuracy
from opconform._checks.bias import biased
from opconform._checks.chunks import wrong_chunks
from opconform._checks.pieces import is_chunked, pieces
from opconform._checks.sharpness import Sharpness
from opconform._checks.values import excusing, wrong_values
from opconform._data import Drawn, choose, expect, sized
from opconform._data.steering import specified_twin
from opconform._data.unspecified import all_unspecified, any_unspecified
from opconform._judge import padding
from opconform._judge.atomic_sums import among_unequal_runs
from opconform._judge.evidence import Evidence
from opconform._judge.guarded_call import CallOutcome, GuardedCall
from opconform._judge.lacking_dtypes import admit_refusal
from opconform._judge.long_sums import has_long_sums
from opconform._judge.optional_dtypes import admit_dtypes
from opconform._judge.refusals import invalid_call, refusal_of_valid_call
from opconform._judge.repeats import compare_runs, poisoned_runs, same_draws
from opconform._memory.poison import NAN, POISONS
from opconform._model.case import Case
from opconform._model.finding import KERNEL, Finding
from opconform._model.settings import Settings
from opconform._model.tensor import Memory
from opref import Operator
from opref.dtypes import Array

# A larger case is judged in pieces, and the reference of the whole may not fit in memory.
_MOST_FOR_A_TWIN = 1 << 23
_TWIN = Finding("warning", "judged on other data, since the case's own has unspecified inputs")


def check_case(case: Case, op: Operator, backend: Backend, settings: Settings) -> Evidence:
    """Of the first kernel that fails, if any. Raises `Unsupported` if none can make the call."""
    passed, declined = None, None
    for name in backend.each_kernel(op) if isinstance(backend, ManyKernels) else ():
        try:
            passed = _one_kernel(case, op, backend, settings, name)
        except Unsupported as reason:
            declined = reason
            continue
        if passed.findings:
            text = f"of the kernels for {op.name}, this is {name}"
            which = Finding("warning", text, {KERNEL: name})
            return replace(passed, findings=[*passed.findings, which])
    if declined and not passed:
        raise declined
    return passed or _one_kernel(case, op, backend, settings)


def _one_kernel(
    case: Case, op: Operator, backend: Backend, settings: Settings, kernel: str = ""
) -> Evidence:
    admit_dtypes(case, op, backend, kernel)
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
        return Evidence(invalid_call(case, op, backend, *case.conditions.refusal))
    if earlier := case.conditions.earlier:  # other probes judge such a call
        first = choose(replace(earlier, id=case.id), op, settings.seed)
        poisoned_runs(
            GuardedCall(sized(earlier, first), op, first.call.attrs, first.inputs), backend, 1
        )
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
    if max(tensor.size for tensor in case.tensors) > _MOST_FOR_A_TWIN or not any_unspecified(drawn):
        return evidence
    void = all_unspecified(case, drawn.op, drawn.estimates)
    # A probe about particular values must not pass on others.
    twin = None if void and case.conditions.steered else specified_twin(case, drawn, settings.seed)
    if twin is None:
        return Evidence([], all_unspecified=True) if void else evidence
    evidence = _valid_call(case.with_conditions(goldens={}), twin, backend, settings)
    # Nearly any data has a few open results under a derived bound, and they explain no refusal.
    remarks = [] if evidence.refused and drawn.op.derived else [_TWIN]
    findings = [*evidence.findings, *remarks] if evidence.findings else []
    return replace(evidence, findings=findings, of_twin=True)


def _leaks_of_padding(
    guarded: GuardedCall, backend: Backend, clean: Sequence[Array]
) -> Iterator[Finding]:
    for byte in POISONS:
        dirty = guarded.with_dirty_padding(backend, byte) or clean
        for buffer, before, after in zip(guarded.outputs, clean, dirty, strict=True):
            yield from padding.leaked(buffer.label, before, after)


def _refused(
    case: Case, op: Operator, backend: Backend, runs: list[CallOutcome], findings: list[Finding]
) -> Evidence:
    clean = not findings and not any(isinstance(run.refusal, Faulted) for run in runs)
    if refused := clean and all(run.refusal for run in runs):
        admit_refusal(case, op, backend, runs[0].refusal)
    return Evidence([*findings, *refusal_of_valid_call(runs, backend)], refused=refused)


def _valid_call(case: Case, drawn: Drawn, backend: Backend, settings: Settings) -> Evidence:
    case = sized(case, drawn)
    conditions, op, call, inputs = case.conditions, drawn.op, drawn.call, drawn.inputs
    guarded, before = GuardedCall(case, op, call.attrs, inputs), None
    if conditions.reused:
        other = choose(case, op, settings.seed + 1)
        guarded.load(other.call.attrs, other.inputs)
        (before,) = poisoned_runs(guarded, backend, 1)
        guarded.load(call.attrs, inputs)
    # Two poisons show whatever goes straight into a result, and a row may be large and slow.
    direct = op.elementwise and not case.aliases and (conditions.briefly or not conditions.steered)
    runs = poisoned_runs(guarded, backend, max(conditions.runs, 2 if direct else len(POISONS)))
    findings = memory.distinct(finding for run in runs for finding in run.findings)
    if any(run.refusal for run in runs):
        return _refused(case, op, backend, runs, findings)
    # Poison is no result, so it is not reported a second time as a wrong value.
    unsteady, unwritten = compare_runs(guarded, backend, runs, drawn)
    if not (findings or unsteady) and padding.may_hold_anything(case, op):
        findings += memory.distinct(_leaks_of_padding(guarded, backend, runs[0].outputs))
    judged = runs[0]
    if unsteady and all(mask is None for mask in unwritten):
        judged, unsteady = among_unequal_runs(case, drawn, runs, unsteady, settings)
    findings += unsteady
    outputs = judged.outputs
    # Whatever evaluates the call again must judge the same outputs together.
    call = replace(call, observed=tuple(outputs)) if op.joint else call
    accuracy = Accuracy.for_case(case, op, settings.compare)
    # What was never written is excused below, and must not count as open.
    doubted = op.derived or has_long_sums(case, op)
    sharpness = Sharpness() if doubted and all(mask is None for mask in unwritten) else None
    if is_chunked(case, op, settings.compare):
        findings += wrong_chunks(op, call, inputs, outputs, unwritten, accuracy, sharpness)
        parts = pieces(op, call, inputs, outputs)
        void = all(all_unspecified(case, op, piece.estimates) for piece in parts)
        return Evidence(
            findings, outputs=outputs, accuracy=accuracy, all_unspecified=void, sharpness=sharpness
        )
    own = case.conditions.goldens or op.random or op.joint
    estimates = expect(case, op, call, inputs, outputs) if own else drawn.estimates
    void = all_unspecified(case, op, estimates)
    if sharpness:
        sharpness.add(estimates, outputs)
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
    return Evidence(
        findings, call, inputs, outputs, estimates, accuracy, unwritten, void, sharpness=sharpness
    )

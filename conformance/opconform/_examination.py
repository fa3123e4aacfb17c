"""Makes a case's calls and applies every check to them."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from opconform import _float_modes
from opconform._backends.base import Ability, Backend, Rejected, Unsupported
from opconform._buffers import POISONS
from opconform._case import Case, Memory
from opconform._checks import memory
from opconform._checks.accuracy import Accuracy
from opconform._checks.bias import biased
from opconform._checks.chunks import is_chunked, wrong_chunks
from opconform._checks.values import excusing, wrong_values
from opconform._data import draw, expect, rng_for, unprepared
from opconform._result import Finding
from opconform._settings import Settings
from opconform._trial import Outcome, Trial
from opref import Operator
from opref._dtypes import Array, bits
from opref._estimate import Estimate
from opref._parts import Call


@dataclass(frozen=True)
class Evidence:
    """The findings and, if the call returned outputs, what they rest on.

    Attributes:
        unwritten: For each output, a mask of the elements that were never written, if any.
        all_unspecified: The contract leaves every output element open, so any values would pass.
    """

    findings: list[Finding]
    call: Call | None = None
    inputs: Sequence[Array | None] = ()
    outputs: Sequence[Array] = ()
    estimates: Sequence[Estimate] = ()
    accuracy: Accuracy | None = None
    unwritten: Sequence[Array | None] = ()
    all_unspecified: bool = False


class Inapplicable(Unsupported):
    """The case needs an `Ability` that this kind of backend lacks, whatever its kernels can do."""


def examine(case: Case, op: Operator, backend: Backend, settings: Settings) -> Evidence:
    """Raises `Unsupported` if the backend cannot make the call."""
    if Ability.HOST_MEMORY not in backend.abilities and any(
        tensor.memory is not Memory.GUARDED for tensor in case.tensors
    ):
        raise Inapplicable("the backend does not run on the harness's own memory")
    backend.admit(case)
    if case.conditions.refusal:
        return Evidence(list(_invalid_call(case, op, backend, *case.conditions.refusal)))
    if earlier := case.conditions.earlier:
        call, inputs = draw(dataclasses.replace(earlier, id=case.id), op, settings.seed)
        with contextlib.suppress(Rejected):  # other probes judge such a call
            Trial(earlier, op, call.attrs, inputs).run(backend, POISONS[0])
    try:
        return _valid_call(case, op, backend, settings)
    except Rejected as error:
        message = f"a valid call failed: {error}"
        if error.status == 161002:
            message += "; if the kernel lacks the dtype, answer 561003 or say so in --expect"
        return Evidence([Finding("rejected", message, {"status": error.status})])


def _valid_call(case: Case, op: Operator, backend: Backend, settings: Settings) -> Evidence:
    conditions = case.conditions
    call, inputs = draw(case, op, settings.seed)
    trial = Trial(case, op, call.attrs, inputs)
    runs = [trial.run(backend, POISONS[i % 2]) for i in range(conditions.runs)]
    # A store of the very byte that one run was poisoned with shows in the other.
    findings = next((run.findings for run in runs if run.findings), [])
    outputs = runs[0].outputs
    # Poison is no result, so it is not reported a second time as a wrong value.
    unwritten: list[Array | None] = [None] * len(outputs)
    for i in range(len(outputs)):
        findings += _compare_runs(trial, backend, runs, i, unwritten)
    accuracy = Accuracy()
    if is_chunked(case, op, settings.compare):
        findings += wrong_chunks(op, call, inputs, outputs, unwritten, accuracy)
        return Evidence(findings, outputs=outputs, accuracy=accuracy)
    estimates = excusing(expect(case, op, call, inputs, outputs), unwritten)
    findings += wrong_values(op, inputs, estimates, outputs, settings.compare, case.tolerances)
    admitted = not findings and settings.compare == "bound" and not case.plugin
    accuracy.add(op, inputs, estimates, outputs, admitted=admitted)
    if conditions.unbiased and settings.compare == "bound":
        for buffer, estimate, got in zip(trial.outputs, estimates, outputs, strict=True):
            findings += biased(buffer.label, estimate, got)
    if conditions.float_modes:
        if modes := _float_modes.left_by_loading:
            findings.append(Finding("fp-env", f"loading the backend left {modes} set"))
        findings = findings or trial.run(backend, POISONS[0], toward_zero=True).findings
    return Evidence(findings, call, inputs, outputs, estimates, accuracy, unwritten)


def _compare_runs(
    trial: Trial, backend: Backend, runs: Sequence[Outcome], i: int, unwritten: list[Array | None]
) -> Iterator[Finding]:
    """Judge output `i` by how it differs between runs. Notes what was never written."""
    one, other, *later = (run.outputs[i] for run in runs)
    if all(got is one for got in (other, *later)):
        return
    differs = np.asarray(bits(one) != bits(other))
    for got in later:
        differs |= bits(one) != bits(got)
    label, missing = trial.outputs[i].label, memory.unwritten([one, other])
    if missing.any():
        yield memory.never_wrote(label, missing)
        unwritten[i] = missing
    if (differs := differs & ~missing).any():
        # Old memory is to blame only if each poison always gives the same result.
        again = (trial.run(backend, POISONS[k % 2]).outputs[i] for k in range(4))
        repeatable = all(
            np.array_equal(bits(got), bits((one, other)[k % 2]))
            for results in (later, again)
            for k, got in enumerate(results)
        )
        yield memory.unsteady(label, differs, repeatable=repeatable)


def _invalid_call(
    case: Case, op: Operator, backend: Backend, status: int, reason: str
) -> Iterator[Finding]:
    if Ability.STATUS_CODES not in backend.abilities:
        raise Inapplicable("the backend has no status codes to refuse an invalid call with")
    attrs = {a.name: a.coerce(case.attrs.get(a.name, a.default)) for a in op.attrs}
    try:
        Trial(case, op, attrs, unprepared(case, rng_for(case.id, 0))).run(backend, POISONS[0])
    except Rejected as error:
        if error.status != status:
            message = f"refused with {error.status}, where the contract says {status}: {reason}"
            yield Finding("wrong-status", message, {"status": error.status, "expected": status})
    else:
        message = f"accepted a call that must be refused with {status}: {reason}"
        yield Finding("not-refused", message, {"expected": status})

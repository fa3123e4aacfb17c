"""Runs one case on a backend and gives the verdict."""

import dataclasses
import time
from collections.abc import Iterator

import numpy as np

from opconform._backends.base import Backend, Rejected, Unsupported
from opconform._buffers import POISONS
from opconform._case import Case
from opconform._checks import memory
from opconform._checks.values import wrong_values
from opconform._data import draw, expect
from opconform._result import Finding, Result, Status, result_of
from opconform._settings import Settings
from opconform._trial import Trial
from opref import Operator
from opref._dtypes import bits


def execute(case: Case, op: Operator, backend: Backend, settings: Settings) -> Result:
    started = time.perf_counter()
    try:
        findings = list(_findings(case, op, backend, settings))
        status = Status.FAIL if findings else Status.PASS
    except Unsupported as reason:
        status, findings = Status.UNSUPPORTED, [Finding("unsupported", str(reason))]
    except Rejected as error:
        message = f"a valid call failed: {error}"
        status, findings = Status.FAIL, [Finding("rejected", message, {"status": error.status})]
    except Exception as error:
        message = f"the harness failed, not the backend: {type(error).__name__}: {error}"
        status, findings = Status.ERROR, [Finding("harness", message)]
    return result_of(case, status, *findings, seconds=round(time.perf_counter() - started, 6))


def _findings(case: Case, op: Operator, backend: Backend, settings: Settings) -> Iterator[Finding]:
    call, inputs = draw(case, op, settings.seed)
    trial = Trial(case, op, call.attrs, inputs)
    first, second = (trial.run(backend, poison) for poison in POISONS)
    # A store of the very byte that one run was poisoned with shows in the other.
    yield from first.findings or second.findings

    estimates = expect(case, op, call, inputs, first.outputs)
    for i, (one, other) in enumerate(zip(first.outputs, second.outputs, strict=True)):
        differs = np.asarray(bits(one) != bits(other))
        if not differs.any():
            continue
        label, missing = trial.outputs[i].label, memory.unwritten([one, other])
        if missing.any():
            yield memory.never_wrote(label, missing)
            # Poison is no result, so it is not reported a second time as a wrong value.
            excused = missing | estimates[i].unspecified
            estimates[i] = dataclasses.replace(estimates[i], unspecified=excused)
        if (differs := differs & ~missing).any():
            again = (trial.run(backend, POISONS[0]).outputs[i] for _ in range(3))
            repeatable = all(np.array_equal(bits(one), bits(x)) for x in again)
            yield memory.unsteady(label, differs, repeatable=repeatable)
    yield from wrong_values(op, inputs, estimates, first.outputs, settings.compare, case.tolerances)

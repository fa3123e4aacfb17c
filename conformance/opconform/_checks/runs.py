"""Judges outputs by how they differ between runs of one call under several poisons."""

from collections.abc import Sequence

import numpy as np

from opconform._backends.base import Backend
from opconform._buffers import untouched
from opconform._checks import memory
from opconform._poison import POISONS
from opconform._result import Finding
from opconform._trial import Outcome, Trial
from opref._dtypes import Array, bits


def compare_runs(
    trial: Trial, backend: Backend, runs: Sequence[Outcome]
) -> tuple[list[Finding], list[Array | None]]:
    """The findings, and for each output a mask of what was never written, if anything."""
    findings = []
    unwritten: list[Array | None] = [None] * len(trial.outputs)
    for i, buffer in enumerate(trial.outputs):
        first, *later = (run.outputs[i] for run in runs)
        if all(got is first for got in later):
            continue
        differs, missing = np.zeros(first.shape, bool), np.ones(first.shape, bool)
        for run in runs:
            differs |= bits(run.outputs[i]) != bits(first)
            missing &= untouched(buffer, run.poison, run.outputs[i])
        if missing.any():
            findings.append(memory.never_wrote(buffer.label, missing))
            unwritten[i] = missing
        if (differs := differs & ~missing).any():
            repeatable = _follows_the_poison(trial, backend, runs, i)
            findings.append(memory.unsteady(buffer.label, differs, repeatable=repeatable))
    return findings, unwritten


def _follows_the_poison(trial: Trial, backend: Backend, runs: Sequence[Outcome], i: int) -> bool:
    """Old memory is to blame only if each poison always gives the same output."""
    first = {run.poison: run.outputs[i] for run in reversed(runs)}
    again = (trial.run(backend, poison) for poison in POISONS)
    return all(
        np.array_equal(bits(run.outputs[i]), bits(first[run.poison]))
        for some in (runs, again)
        for run in some
    )

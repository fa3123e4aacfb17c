"""Judges outputs by how they differ between runs: under several poisons, or two seeds."""

from collections.abc import Iterator, Sequence

import numpy as np

from opconform._backends.base import Backend, Unsupported
from opconform._checks import memory
from opconform._data import Drawn
from opconform._judge.guarded_call import CallOutcome, GuardedCall
from opconform._memory.buffers import untouched
from opconform._memory.poison import POISONS, SMALL
from opconform._model.finding import Finding
from opref.bounds import Estimate
from opref.dtypes import Array, bits


def poisoned_runs(guarded: GuardedCall, backend: Backend, count: int) -> list[CallOutcome]:
    """Raises `Unsupported` if the backend says so at once, and has touched nothing."""
    first = guarded.run(backend, POISONS[0])
    if isinstance(first.refusal, Unsupported) and not first.findings:
        raise first.refusal
    return [first, *(guarded.run(backend, POISONS[i % len(POISONS)]) for i in range(1, count))]


def compare_runs(
    guarded: GuardedCall, backend: Backend, runs: Sequence[CallOutcome], drawn: Drawn
) -> tuple[list[Finding], list[Array | None]]:
    """The findings, and for each output a mask of what was never written, if anything."""
    findings = []
    unwritten: list[Array | None] = [None] * len(guarded.outputs)
    for i, buffer in enumerate(guarded.outputs):
        first, *later = (run.outputs[i] for run in runs)
        if all(got is first for got in later):
            continue
        differs, missing = np.zeros(first.shape, bool), np.ones(first.shape, bool)
        for run in runs:
            differs |= bits(run.outputs[i]) != bits(first)
            missing &= untouched(buffer, run.poison, run.outputs[i])
        if drawn.call.outputs.parts[i].partial:
            is_due = np.logical_not(drawn.estimates[i].unspecified)
            differs, missing = differs & is_due, missing & is_due
        if missing.any():
            missing &= _still_untouched(guarded, backend, i)
        if missing.any():
            findings.append(memory.never_wrote(buffer.label, missing))
            unwritten[i] = missing
        if (differs := differs & ~missing).any():
            repeatable = _follows_the_poison(guarded, backend, runs, i)
            findings.append(memory.unsteady(buffer.label, differs, repeatable=repeatable))
    return findings, unwritten


def _still_untouched(guarded: GuardedCall, backend: Backend, i: int) -> Array:
    """A kernel that adds to its output leaves every poison as it was, but not a small number."""
    run = guarded.run(backend, SMALL)
    return (
        untouched(guarded.outputs[i], SMALL, run.outputs[i]) if run.outputs else np.ones((), bool)
    )


def same_draws(
    guarded: GuardedCall, estimates: Sequence[Estimate], one: CallOutcome, other: CallOutcome
) -> Iterator[Finding]:
    """The runs had different seeds. Only a few draws, or few values, can agree by chance."""
    for buffer, estimate, a, b in zip(
        guarded.outputs, estimates, one.outputs, other.outputs, strict=True
    ):
        if estimate.test and a.tobytes() == b.tobytes() and np.unique(bits(a)).size >= 32:
            label = buffer.label.removeprefix("output ")
            message = f"{label}: another seed gives the very same draws"
            yield Finding("distribution", message, {"output": label})


def _follows_the_poison(
    guarded: GuardedCall, backend: Backend, runs: Sequence[CallOutcome], i: int
) -> bool:
    """Old memory is to blame only if each poison always gives the same output."""
    first = {run.poison: run.outputs[i] for run in reversed(runs)}
    again = (guarded.run(backend, poison) for poison in [*first, *first])
    return all(
        np.array_equal(bits(run.outputs[i]), bits(first[run.poison]))
        for some in (runs, again)
        for run in some
    )

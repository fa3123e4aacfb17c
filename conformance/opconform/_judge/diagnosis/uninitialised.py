"""Finds out which memory a kernel reads that nobody gave a value, and tells that from a race."""

from collections.abc import Iterator

import numpy as np

from opconform._backends import fresh_memory
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches
from opconform._judge.diagnosis.shape import with_elements
from opconform._judge.evidence import Evidence
from opconform._memory.poison import HIGH, SMALL
from opconform._model.case import Case
from opconform._model.causes import Cause, from_memory_checks
from opref.dtypes import bits

_FILLS = (HIGH, SMALL)


def cause(context: FailureContext) -> Cause | None:
    """With fresh memory filled, equal calls agree, and the results follow the filling."""
    wrong = Mismatches.of(context)
    if not (context.shows("nondeterministic") or (wrong and wrong.gross)):
        return None
    if context.shows("unwritten", "dirty-read") or not context.evidence.outputs:
        return None
    one, other = (_filled(context, context.case, byte) for byte in _FILLS)
    if not (one and other and one.outputs and other.outputs) or _is_unsteady(one, other):
        return None
    pairs = zip(one.outputs, other.outputs, strict=True)
    differing = [np.asarray(bits(a) != bits(b)) for a, b in pairs]
    if not any(mask.any() for mask in differing):
        return None
    again = _filled(context, context.case, _FILLS[0])
    if not (again and [x.tobytes() for x in again.outputs] == [x.tobytes() for x in one.outputs]):
        return None
    # The other rules need a kernel that answers alike each time.
    context.evidence, attempt = one, context.attempt

    def steady_attempt(control: Case) -> Evidence | None:
        with fresh_memory.filled_with(_FILLS[0]):
            return attempt(control)

    context.attempt = steady_attempt
    found = zip(other.outputs, differing, strict=True)
    if all((got[mask].view(np.uint8) == _FILLS[1]).all() for got, mask in found):
        return Cause("unwritten", "returns memory that it allocated and never wrote")
    return Cause("dirty-read", "uses memory that it allocated and has not written")


def seen_by_memory_checks(context: FailureContext) -> Iterator[Cause]:
    # Without an element to read, no thread has anything to race for.
    idle = any(not tensor.size for tensor in context.data.values())
    seen = [*from_memory_checks(context.evidence.findings)]
    # A kernel that adds to its output seems not to write the elements to which it adds 0.
    if context.shows("dirty-read"):
        seen.sort(key=lambda cause: cause.defect == "unwritten")
    elif context.shows("unwritten") and _adds_to_its_output(context):
        yield Cause("dirty-read", "adds to what its output held, even a sum of no terms")
    for cause in seen:
        if cause.defect == "dirty-read" and _reads_around_inputs(context):
            yield Cause("oob-read", "bytes outside an input reach the result", elements={})
        elif not (idle and cause.defect == "race"):
            yield cause


def _adds_to_its_output(context: FailureContext) -> bool:
    longer = context.about(with_elements(context))
    return bool(longer and longer.shows("dirty-read") and not _reads_around_inputs(longer))


def _reads_around_inputs(context: FailureContext) -> bool:
    """Whether the results are steady once only the outputs' and the workspace's poison changes."""
    steady = context.attempt(context.case.with_conditions(around_inputs=HIGH))
    unsteady = ("dirty-read", "nondeterministic", "crash", "timeout")
    return steady is not None and not any(f.kind in unsteady for f in steady.findings)


def _filled(context: FailureContext, case: Case, byte: int) -> Evidence | None:
    with fresh_memory.filled_with(byte):
        return context.attempt(case)


def _is_unsteady(*runs: Evidence) -> bool:
    return any(finding.kind == "nondeterministic" for run in runs for finding in run.findings)

"""Tells memory that a kernel allocated and never wrote from a race, and from wrong arithmetic."""

import numpy as np

from opconform._backends import fresh_memory
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches
from opconform._judge.evidence import Evidence
from opconform._memory.poison import HIGH, SMALL
from opconform._model.case import Case
from opconform._model.causes import Cause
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


def _filled(context: FailureContext, case: Case, byte: int) -> Evidence | None:
    with fresh_memory.filled_with(byte):
        return context.attempt(case)


def _is_unsteady(*runs: Evidence) -> bool:
    return any(finding.kind == "nondeterministic" for run in runs for finding in run.findings)

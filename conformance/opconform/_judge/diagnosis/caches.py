"""Finds a kernel that keeps data from an earlier call. Any other control would pass by luck."""

import zlib

import numpy as np

from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.data import Cyclic
from opconform._judge.diagnosis.dimensions import Dimensions, Sizes
from opconform._judge.diagnosis.mismatches import WIDEST_VECTOR, Mismatches
from opconform._judge.diagnosis.trials import Trials
from opconform._model.causes import Cause

_NEW_LENGTHS = (128, 16)  # to choose from: fewer, if that many make a control too large
_TURNS, _WHOLE_TILES = 7, 256


def by_address(context: FailureContext) -> Cause | None:
    """New values at old addresses go wrong, and the case's own are right at new sizes."""
    wrong = None if context.shows("nondeterministic") else Mismatches.of(context)
    if not (wrong and wrong.gross):
        return None
    dimensions = Dimensions(context)
    if not all(dimensions.sizes or [0]):
        return None
    trials = Trials(context, dimensions, {i: context.ordinary(i) for i in context.data}, "/reused")
    *others, last = trials.unused_sizes
    # By turns, at lengths with the same remainders, so that neither a size nor luck is to blame.
    for turn in range(_TURNS):
        sizes = (*others, last + turn * _WHOLE_TILES)
        if not (trials.passes(sizes) if turn % 2 else _is_far_off_when_reused(trials, sizes)):
            return None
    text = "wrong after a call with other values at the same addresses"
    if not right_at_new_sizes(context):
        return Cause(None, f"the kernel is {text}, so no control can show another cause")
    return Cause("stale-cache", f"right as a first call, {text}: a cache misses that they changed")


def _is_far_off_when_reused(trials: Trials, sizes: Sizes) -> bool:
    case = trials.case(sizes)
    failing = trials.context.about(case and case.with_conditions(reused=True))
    wrong = failing and Mismatches.of(failing)
    return bool(
        wrong and trials.context.is_wrong(wrong.context.evidence) and not wrong.error_is_small
    )


def right_at_new_sizes(context: FailureContext) -> bool:
    """With the case's own values, and its remainders, or a faulty tail would be cured too."""
    dimensions = Dimensions(context)
    if not (context.evidence.inputs and all(dimensions.sizes or [0])):
        return False
    values = {i: Cyclic(np.asarray(context.evidence.inputs[i])) for i in context.data}
    *others, last = dimensions.sizes
    trials = Trials(context, dimensions, values)
    number = zlib.crc32(context.case.id.encode(errors="replace"))
    new = ((*others, last + (1 + number % n) * WIDEST_VECTOR) for n in _NEW_LENGTHS)
    return context.passes(next(filter(None, map(trials.case, new)), None))


def by_shape(trials: Trials) -> Cause | None:
    """At sizes that no call has had, the first data is right, and only the first."""
    sizes = trials.unused_sizes
    if not trials.passes(sizes):
        return None
    for other in (trials.redrawn(), trials.redrawn().redrawn()):
        later = other.about(sizes) if other.fails(sizes) else None
        wrong = later and Mismatches.of(later)
        if not (wrong and wrong.gross and wrong.mask.mean() > 1 / 2):
            return None
    if not trials.passes(sizes):
        return None
    text = "right for the first data that a shape gets, and wrong for any other"
    return Cause("stale-cache", f"{text}: a cache knows a tensor by its shape alone")

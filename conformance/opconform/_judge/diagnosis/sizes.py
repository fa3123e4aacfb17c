"""Causes that lie in the size of a dimension: its remainder, or a limit. They explain crashes too.

A control can pass by luck, so each claim rests on several, on both sides of it.
"""

import bisect
import itertools
import math
from collections.abc import Iterator

import numpy as np

from opconform._judge.diagnosis import caches, padding
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.data import Cyclic, Rising
from opconform._judge.diagnosis.dimensions import Dimensions, Sizes, changed
from opconform._judge.diagnosis.extremes import tie_index
from opconform._judge.diagnosis.mismatches import WIDEST_VECTOR, Mismatches
from opconform._judge.diagnosis.narrow_steps import NARROW, lacks_only_precision
from opconform._judge.diagnosis.trials import Trials
from opconform._model.causes import Cause
from opref.dtypes import round_to

# The first of each that is cheap is tried: a multiple of the usual tiles, and of 3 and 5 cores.
_ROUND_LENGTHS = ((4096, 1024, 256), (3840, 960))
_LONGEST_TILE = 16384
_CHEAP = 2**14  # as a product of all sizes
_FEW_WRONG = 1 / 8
_STEPS = (1, 2, 8, 64)  # between the valid lengths of a dimension
_LEAST_LIMIT = 16  # below it, a kernel is simply wrong and gets a few sizes right


def cause(context: FailureContext) -> Cause | None:
    dimensions = Dimensions(context)
    if context.shows("timeout") or not dimensions.sizes or 0 in dimensions.sizes:
        return None
    if _is_scattered(context) or _is_a_tie(context):
        return None
    own = None
    if context.evidence.inputs:
        values = {i: Cyclic(np.asarray(context.evidence.inputs[i])) for i in context.data}
        own = Trials(context, dimensions, values)
    for falls in (False,) if context.op.elementwise else (False, True):
        data = {i: Rising(context.ordinary(i), falls) for i in context.data}
        if (trials := Trials(context, dimensions, data)).clearly_fails(dimensions.sizes):
            return _on_any_data(trials, own)
    if not (own and context.op.accumulates):
        return None
    return _on_its_own_data(own) or _in_float32(context)


def _in_float32(context: FailureContext) -> Cause | None:
    """A term or two of a long sum hardly show in 16 bits, and clearly in float32."""
    wrong = Mismatches.of(context)
    if not (wrong and wrong.dtype in NARROW and wrong.error_is_small):
        return None
    wide = context.about(context.in_dtype("float32", NARROW))
    if not (wide and wide.evidence.outputs):
        return None
    rounded = round_to(wide.evidence.outputs[wrong.position], wrong.dtype)
    return cause(wide) if (rounded == wrong.output)[wrong.mask].all() else None


def _on_any_data(trials: Trials, own: Trials | None) -> Cause | None:
    """`own` has the case's data, whose failure may be another one, which no size cures."""
    failing = trials.about(trials.dimensions.sizes)
    if failing is None or _is_a_tie(failing) or lacks_only_precision(failing):
        return None
    if stale := caches.by_shape(trials):
        return stale
    sizes, needed = trials.shrunk()
    for dimension, even in _round_sizes(sizes, needed):
        if _only_remainders_fail(trials, sizes, even) and not (own and own.fails(even)):
            return _remainder(trials, sizes, dimension, even)
    return _limit(trials, sizes, needed[0], own) if needed else None


def _on_its_own_data(own: Trials) -> Cause | None:
    """Padding with zeros, say, spoils a maximum only where all the values are negative.

    Such data may also just be kinder to rounding at a round size, so this takes a model.
    """
    if not own.clearly_fails(own.dimensions.sizes):
        return None
    sizes, needed = own.shrunk()
    for d, even in itertools.islice(_round_sizes(sizes, needed), len(sizes) + 1):
        if d is not None and own.passes(even) and (how := padding.modelled(own, sizes, d)):
            return Cause("padding", f"{_observed(own, d, even)}: {how}")
    return None


def _is_a_tie(context: FailureContext) -> bool:
    """Longer slices have more ties, which is no limit of size."""
    wrong = Mismatches.of(context)
    return bool(wrong and tie_index(wrong))


def _is_scattered(context: FailureContext) -> bool:
    """Whether few sums are wrong, here and there. A wrong length spoils all, or a block of them."""
    gravest, wrong = Mismatches.of(context), Mismatches.of_any_severity(context)
    if not (gravest and wrong and context.op.accumulates) or wrong.estimate.error is None:
        return False
    return wrong.mask.mean() < _FEW_WRONG and gravest.error_is_small and not wrong.location()


def _round_sizes(sizes: Sizes, needed: list[int]) -> Iterator[tuple[int | None, Sizes]]:
    """Each dimension alone at a short round size, then at longer ones, and then all of them."""
    order = [*needed, *(d for d in reversed(range(len(sizes))) if d not in needed)]
    powers = tuple(max(WIDEST_VECTOR, 1 << (n - 1).bit_length()) for n in sizes)
    yield from ((d, changed(sizes, d, powers[d])) for d in order if powers[d] != sizes[d])
    # These cost more, so they go to the likeliest dimensions: a row's, and the outermost.
    likeliest = dict.fromkeys([*order[:2], 0])
    for lengths, d in itertools.product(_ROUND_LENGTHS, likeliest):
        longer = (changed(sizes, d, -(-sizes[d] // length) * length) for length in lengths)
        even = next((s for s in longer if math.prod(s) <= max(_CHEAP, 2 * math.prod(sizes))), None)
        if even and even[d] not in (sizes[d], powers[d]):
            yield d, even
    if len(sizes) > 1 and powers != sizes and not needed:
        yield None, powers


def _only_remainders_fail(trials: Trials, sizes: Sizes, even: Sizes) -> bool:
    """Right at round sizes, and wrong at one between them that has the case's own remainder."""
    pairs = list(zip(sizes, even, strict=True))
    longer = tuple(n if n == whole else n + whole for n, whole in pairs)
    double = tuple(n if n == whole else 2 * whole for n, whole in pairs)
    again = trials.redrawn()
    if not (trials.passes(even) and trials.fails(longer)) or again.fails(double):
        return False
    return again.passes(even) and again.fails(sizes) and again.redrawn().passes(even)


def _remainder(trials: Trials, sizes: Sizes, dimension: int | None, even: Sizes) -> Cause:
    text = "right when all sizes are round"
    if dimension is not None:
        text = _observed(trials, dimension, even)
        # After a whole tile, so that a reordering changes what the partial one holds.
        longer = changed(sizes, dimension, sizes[dimension] + even[dimension])
        if how := padding.modelled(trials, sizes, dimension) or padding.inferred(
            trials, longer, dimension
        ):
            return Cause("padding", f"{text}: {how}")
        # Three whole tiles are no power of two. A tree that halves its input goes wrong there too.
        tile = even[dimension] // 4 if even[dimension] > _LONGEST_TILE else even[dimension]
        if trials.fails(changed(even, dimension, 3 * tile)):
            return Cause(None, f"{text}, but only at powers of two")
    elif trials.fails((*even[:-1], 3 * even[-1])):
        return Cause(None, "right when all sizes are powers of two")
    wrong = Mismatches.of(trials.context)
    place = wrong.location() if wrong and not wrong.mask.all() else None
    return Cause(
        "last-tile", "; ".join(filter(None, (place, text))) + ": a partial tile is mishandled"
    )


def _observed(trials: Trials, dimension: int, even: Sizes) -> str:
    wrong = trials.dimensions.in_words(dimension, trials.dimensions.sizes)
    return f"wrong at {wrong}, and right at round sizes such as {even[dimension]:,}"


def _limit(trials: Trials, sizes: Sizes, dimension: int, own: Trials | None) -> Cause | None:
    """Right up to some length and wrong from there on, which bisection finds."""

    def at(length: int) -> Sizes:
        return changed(sizes, dimension, length)

    longest = sizes[dimension]
    if not (step := next((n for n in _STEPS if trials.case(at(longest - n))), None)):
        return None
    lengths = range(longest % step or step, longest, step)
    found = bisect.bisect_left(lengths, True, key=lambda n: trials.fails(at(n)))
    first, again = lengths.start + found * step, trials.redrawn()
    right = (first - step, first // 2 // step * step)
    if right[0] < _LEAST_LIMIT or (own and own.fails(at(right[0]))):
        return None
    if not (again.fails(at(first)) and all(again.passes(at(n)) for n in right)):
        return None
    # A fault in the second partial tile also begins at some length, but spares round ones.
    beyond = (first + step, 1 << first.bit_length(), -(-first // 1024) * 1024)
    if any(again.passes(at(n)) for n in beyond):
        return None
    case = trials.case(at(first))
    shape = f", as with the shape {list(case.tensors[0].shape)}" if case else ""
    text = f"wrong from {trials.dimensions.in_words(dimension, at(first))} on{shape}"
    return Cause("size-limit", f"{text}, and right below: a limit of a launch, block or buffer")

"""Causes that lie in the size of a dimension: its remainder, or a limit. They explain crashes too.

A control can pass by luck, so each claim rests on several, on both sides of it.
"""

import bisect
import itertools
import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.data import Cyclic, Rising
from opconform._judge.diagnosis.dimensions import Dimensions, Sizes, changed
from opconform._judge.diagnosis.extremes import tie_index
from opconform._judge.diagnosis.mismatches import Mismatches
from opconform._judge.diagnosis.narrow_steps import lacks_only_precision
from opconform._judge.diagnosis.padding import MODELLED, padding
from opconform._judge.evidence import Evidence
from opconform._model.case import Case
from opconform._model.causes import Cause
from opconform._model.severity import gravest
from opconform._model.tensor import Source

# In multiples of the allowed error. One size may bring out a smaller error by chance.
_CLEAR_EXCESS = 8
_SHORT = (3, 4, 8, 16)  # the first of these that is valid stands in for a length that is no matter
_VECTOR = 64
# The first of each that is cheap is tried: a multiple of the usual tiles, and of 3 and 5 cores.
_ROUND_LENGTHS = ((4096, 1024, 256), (3840, 960))
_CHEAP = 2**16  # as a product of all sizes
_FEW_WRONG = 1 / 8
_UNUSED_SIZES = 300
_LEAST_LIMIT = 16  # below it, a kernel is simply wrong and gets a few sizes right


@dataclass(frozen=True)
class _Trials:
    """Runs the case at other sizes, on one kind of data. `salt` gives another draw of that kind."""

    context: FailureContext
    dimensions: Dimensions
    data: Mapping[int, Source]
    salt: str = ""

    def case(self, sizes: Sizes) -> Case | None:
        case = self.dimensions.case(sizes, self.data)
        return case and replace(case, id=case.id + self.salt)

    def run(self, sizes: Sizes) -> Evidence | None:
        return self.context.attempt(case) if (case := self.case(sizes)) else None

    def passes(self, sizes: Sizes) -> bool:
        return self.context.is_right(self.run(sizes))

    def fails(self, sizes: Sizes) -> bool:
        return self.context.is_wrong(self.run(sizes))

    def clearly_fails(self, sizes: Sizes) -> bool:
        evidence = self.run(sizes)
        finding = gravest(evidence.findings) if evidence else None
        if finding is None or finding.kind == "bias" or not self.context.is_wrong(evidence):
            return False
        return bool(
            finding.detail.get("excess", np.inf) >= _CLEAR_EXCESS or _is_exact(finding.detail)
        )


def _is_exact(detail: Mapping[str, object]) -> bool:
    """Whether a wrong element is an integer's, in which an error of 1 is as clear as any."""
    return str(detail["expected"]).lstrip("-").isdigit() or detail["expected"] in ("True", "False")


def cause(context: FailureContext) -> Cause | None:
    dimensions = Dimensions(context)
    if context.shows("timeout") or not dimensions.sizes or 0 in dimensions.sizes:
        return None
    if _is_scattered(context) or _is_a_tie(context):
        return None
    values = {
        i: x
        for i in context.data
        if context.evidence.inputs and (x := context.evidence.inputs[i]) is not None
    }
    own = _Trials(context, dimensions, {i: Cyclic(x) for i, x in values.items()})
    for falls in (False,) if context.op.elementwise else (False, True):
        data = {i: Rising(context.ordinary(i), falls) for i in context.data}
        trials = _Trials(context, dimensions, data)
        if trials.clearly_fails(dimensions.sizes):
            failing = context.about(trials.case(dimensions.sizes))
            if failing is None or _is_a_tie(failing) or lacks_only_precision(failing):
                return None
            if stale := _stale_data(trials):
                return stale
            sizes, needed = _shrunk(trials)
            # The case's own failure may be another one, which that size does not cure.
            found = _remainder(trials, sizes, needed, own if values else None)
            return found or _limit(trials, sizes, needed, own if values else None)
    # Padding with zeros, say, spoils a maximum only where all the values are negative.
    if values and context.op.accumulates and own.clearly_fails(dimensions.sizes):
        found = _remainder(own, *_shrunk(own), None)
        # Such data may also just be kinder to rounding at a round size, so it takes the model.
        return found if found and MODELLED in found.message else None
    return None


def _is_a_tie(context: FailureContext) -> bool:
    """Longer slices have more ties, which is no limit of size."""
    wrong = Mismatches.of(context)
    return bool(wrong and tie_index(wrong))


def _is_scattered(context: FailureContext) -> bool:
    """Whether few sums are wrong, here and there. A wrong length spoils all, or a block of them."""
    parts = Mismatches.by_severity(context)
    if not parts or parts[0].estimate.error is None or not context.op.accumulates:
        return False
    wrong = replace(parts[0], mask=np.any([part.mask for part in parts], axis=0))
    return wrong.mask.mean() < _FEW_WRONG and parts[0].error_is_small and not wrong.location()


def _stale_data(trials: _Trials) -> Cause | None:
    """At sizes that no call has had, the first data is right, and only the first."""
    context, sizes = trials.context, trials.dimensions.sizes
    spread = zlib.crc32(context.case.id.encode(errors="replace")) % _UNUSED_SIZES
    last = len(sizes) - 1
    unused = changed(tuple(min(n, _SHORT[0]) for n in sizes), last, 2 * (_UNUSED_SIZES + spread))
    if not trials.passes(unused):
        return None
    for salt in ("/second", "/third"):
        later = context.about(replace(trials, salt=salt).case(unused))
        wrong = later and Mismatches.of(later)
        if not (wrong and wrong.gross and wrong.mask.mean() > 1 / 2):
            return None
    if not trials.passes(unused):
        return None
    text = "right for the first data that a shape gets, and wrong for any other"
    return Cause("stale-cache", f"{text}: a cache knows a tensor by its shape alone")


def _shrunk(trials: _Trials) -> tuple[Sizes, list[int]]:
    """Small sizes that still fail, and the dimensions that had to stay long, the longest first."""
    sizes, needed = trials.dimensions.sizes, []
    for dimension in sorted(range(len(sizes)), key=lambda d: -sizes[d]):
        shorter = (changed(sizes, dimension, n) for n in _SHORT if n < sizes[dimension])
        if short := next((each for each in shorter if trials.case(each)), None):
            if trials.clearly_fails(short):
                sizes = short
            else:
                needed.append(dimension)
    return sizes, needed


def _remainder(
    trials: _Trials, sizes: Sizes, needed: list[int], own: _Trials | None
) -> Cause | None:
    """Right at round sizes, and wrong at a size between them with the case's own remainder."""
    for dimension, even in _round_sizes(sizes, needed):
        if not trials.passes(even):
            continue
        pairs = list(zip(sizes, even, strict=True))
        longer = tuple(n if n == whole else n + whole for n, whole in pairs)
        double = tuple(n if n == whole else 2 * whole for n, whole in pairs)
        if not trials.fails(longer) or trials.fails(double) or (own and own.fails(even)):
            continue
        failing = trials.context.about(trials.case(sizes))
        if dimension is None:
            return Cause("last-tile", _located(trials.context, "right when all sizes are round"))
        wrong = trials.dimensions.in_words(dimension, trials.dimensions.sizes)
        text = f"wrong at {wrong}, and right at round sizes such as {even[dimension]:,}"
        if failing and (how := padding(failing, trials.dimensions, sizes, dimension)):
            return Cause("padding", f"{text}: {how}")
        return Cause("last-tile", _located(trials.context, f"{text}: a partial tile is mishandled"))
    return None


def _round_sizes(sizes: Sizes, needed: list[int]) -> Iterator[tuple[int | None, Sizes]]:
    """Each dimension alone at a short round size, then all of them, then each at longer ones."""
    order = [*needed, *(d for d in reversed(range(len(sizes))) if d not in needed)]
    powers = tuple(max(_VECTOR, 1 << (n - 1).bit_length()) for n in sizes)
    yield from ((d, changed(sizes, d, powers[d])) for d in order if powers[d] != sizes[d])
    for lengths, d in itertools.product(_ROUND_LENGTHS, order):
        longer = (changed(sizes, d, -(-sizes[d] // length) * length) for length in lengths)
        even = next((s for s in longer if math.prod(s) <= max(_CHEAP, 2 * math.prod(sizes))), None)
        if even and even[d] not in (sizes[d], powers[d]):
            yield d, even
    if len(sizes) > 1 and powers != sizes:
        yield None, powers


def _located(context: FailureContext, text: str) -> str:
    wrong = Mismatches.of(context)
    place = wrong.location() if wrong and not wrong.mask.all() else None
    return f"{place}; {text}" if place else text


def _limit(trials: _Trials, sizes: Sizes, needed: list[int], own: _Trials | None) -> Cause | None:
    """Right up to some length and wrong from there on, which bisection finds."""
    if not needed:
        return None
    dimension = needed[0]
    valid = next(
        (s for s in (1, 2, 8, 64) if trials.case(changed(sizes, dimension, sizes[dimension] - s))),
        None,
    )
    if valid is None:
        return None
    lengths = range(sizes[dimension] % valid or valid, sizes[dimension] + 1, valid)

    def at(length: int) -> Sizes:
        return changed(sizes, dimension, length)

    first = lengths[
        bisect.bisect_left(lengths, True, hi=len(lengths) - 1, key=lambda n: trials.fails(at(n)))
    ]
    last_right = first - valid
    if last_right < _LEAST_LIMIT:
        return None
    again = replace(trials, salt="/again")
    sharp = again.passes(at(last_right)) and again.fails(at(first))
    beyond = (first + valid, 1 << first.bit_length())
    if (
        not sharp
        or any(again.passes(at(n)) for n in beyond)
        or again.fails(at(last_right // 2 + 1))
    ):
        return None
    if own and own.fails(at(last_right)):
        return None
    words = trials.dimensions.in_words(dimension, at(first))
    case = trials.case(at(first))
    shape = f", as with the shape {list(case.tensors[0].shape)}" if case else ""
    return Cause(
        "size-limit",
        f"wrong from {words} on{shape}, and right below: a limit of a launch, a block or a buffer",
    )

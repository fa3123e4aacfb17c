"""Finds the values of one input at which an operator is wrong, if its values are what decides."""

import decimal
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opconform._checks.symptoms import inside
from opconform._model.profile.symptoms import Interval
from opconform._model.severity import Severity
from opconform._model.survey import Group, InputValues, SeenSizes

_ORDINARY = np.linspace(-2, 2, 400)
_SMALL, _LARGE = 1e-2, 8.0
# The least room beyond the values that were seen, for ordinary ones and for the others.
_NEAR, _FAR = 1.02, 1.5
_LARGEST_SHARE_OF_ORDINARY = 0.6
_FEWEST_ORDINARY, _FEWEST_EXTREME = 16, 4


def deciding_input(groups: Sequence[Group], *, elementwise: bool) -> dict[str, list[Any]] | None:
    """The value for the key `inputs`: the input that leaves out most ordinary data, if any does."""
    by_name: dict[str, list[InputValues]] = defaultdict(list)
    for group in groups:
        for values in group.inputs:
            by_name[values.name].append(values)
    wrong = sum(group.count for group in groups)
    # Only a case with both right and wrong elements shows that values decide, and not the call.
    right = sum(group.right for group in groups if group.right >= group.count / 16)
    grave = any(group.severity == Severity.WRONG for group in groups)
    found = []
    for name, seen in by_name.items():
        if len(seen) != len(groups):  # a list of tensors, or an optional one
            continue
        intervals = _widened(seen) if elementwise else _of_largest(seen)
        ordinary = float(inside(_ORDINARY, intervals).mean())
        purity = wrong / max(1, sum(values.inside for values in seen))
        if ordinary:
            decides = purity >= 0.8 and min(wrong, right) >= _FEWEST_ORDINARY
        else:
            decides = not (grave and elementwise) or (purity >= 0.5 and wrong >= _FEWEST_EXTREME)
        if decides and ordinary <= _LARGEST_SHARE_OF_ORDINARY and not (ordinary and not grave):
            found.append((ordinary, -purity, name, intervals))
    if not found:
        return None
    *_, name, intervals = min(found, key=lambda each: each[:3])
    return _as_key(name, intervals)


def sole_input(groups: Sequence[Group]) -> dict[str, list[Any]] | None:
    """The same for an elementwise operator of one input, however much ordinary data it takes in."""
    seen = [values for group in groups for values in group.inputs]
    if len(seen) != len(groups) or len({values.name for values in seen}) != 1:
        return None
    return _as_key(seen[0].name, _widened(seen))


def _as_key(name: str, intervals: Sequence[Interval]) -> dict[str, list[Any]]:
    return {name: [low if not low < high else [low, high] for low, high in intervals]}


def _widened(seen: Sequence[InputValues]) -> tuple[Interval, ...]:
    """Each stretch reaches to the nearest values at which the result was right."""
    alike: dict[tuple[int, bool], list[SeenSizes]] = defaultdict(list)
    for stretch in (stretch for values in seen for stretch in values.stretches):
        alike[stretch.sign, stretch.low < 1].append(stretch)
    found = list(_points(seen))
    for (sign, _), stretches in alike.items():
        low, high = min(each.low for each in stretches), max(each.high for each in stretches)
        below = max((x.below for x in stretches if x.below and x.below < low), default=0.0)
        above = min((x.above for x in stretches if x.above and x.above > high), default=math.inf)
        # Other data may be more extreme than any here.
        low = 0.0 if low < _SMALL else min(below, low / _room(low))
        high = math.inf if high > _LARGE else max(above, high * _room(high))
        low, high = _rounded(low, decimal.ROUND_DOWN), _rounded(high, decimal.ROUND_UP)
        found.append((low, high) if sign > 0 else (-high, -low + 0.0))
    return _merged(found)


def _of_largest(seen: Sequence[InputValues]) -> tuple[Interval, ...]:
    """For whole tensors, whose largest value may have either sign, or be hidden by a NaN."""
    found = list(_points(seen))
    sizes = [stretch.low for values in seen for stretch in values.stretches]
    if sizes or any(math.isinf(low) for low, _ in found):
        low = _rounded(min(sizes, default=math.inf) / 2, decimal.ROUND_DOWN)
        low = low if low >= _LARGE else 0.0
        found += [(-math.inf, -low), (low, math.inf), (math.nan, math.nan)]
    return _merged(found)


def _points(seen: Sequence[InputValues]) -> Iterator[Interval]:
    points = sorted({text for values in seen for text in values.points})
    return ((float(text), float(text)) for text in points)


def _room(size: float) -> float:
    return _NEAR if _SMALL <= size <= _LARGE else _FAR


def _rounded(size: float, rounding: str) -> float:
    return float(decimal.Context(2, rounding).create_decimal(repr(size)))


def _merged(intervals: Sequence[Interval]) -> tuple[Interval, ...]:
    found: list[Interval] = []
    for low, high in sorted(each for each in intervals if not math.isnan(each[0])):
        if found and low <= found[-1][1]:
            found[-1] = found[-1][0], max(found[-1][1], high)
        else:
            found.append((low, high))
    return (*found, *[each for each in intervals if math.isnan(each[0])][:1])

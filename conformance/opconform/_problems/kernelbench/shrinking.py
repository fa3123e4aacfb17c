"""Chooses smaller sizes for a problem, one valid step at a time."""

import contextlib
import io
import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from opconform._problems.kernelbench.cost import Cost, cost_of
from opconform._problems.kernelbench.program import ProblemSource

_Measure: TypeAlias = Callable[[Cost], float]

# What a problem is shrunk towards. The bound of a sum grows with its length, and the terms of a
# matrix product cancel, so those are kept shorter still.
_ELEMENTS, _FOLD, _PRODUCT = 12_000, 500, 128
# Nothing is shrunk below these: with fewer, faults hide and a normalisation is ill-conditioned.
_LEAST_SIZE, _LEAST_FOLD = 3, 8
_SMALL = 12  # below this, a size may go down by one at a time
_FACTORS = (1, 2, 3, 4, 8, 16, 32, 64)  # of which a size may have to be a multiple
# These make the problem what it is, so they change only if nothing else is enough.
_DEFINING = re.compile(r"(?i)kernel|stride|pad|dilation|pool")
_BATCH_WEIGHT = 8  # a long batch shows less than a long axis of any other kind


def shrunk(
    program: ProblemSource, fixed: Mapping[str, Any], cost: Cost
) -> tuple[dict[str, Any], Cost]:
    """The values to run the program with, which include the `fixed` ones, and their cost."""
    search = _SizeSearch(program, fixed, cost)
    # A trial that is not valid may warn of it, and the problem may print.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        free = [key for key in search.sizes if not _DEFINING.search(key)]
        search.descend(free, _excess, least_axis=2)
        # Pools may leave only one element of an axis, if the sums before them are still too long.
        search.descend(free, _excess_of_folds, least_axis=1)
        if not search.cost.fits:
            search.descend(list(search.sizes), _excess, least_axis=1)
    changed = {key: n for key, n in search.sizes.items() if n != program.sizes[key]}
    return changed | {**fixed}, search.cost


def _excess(cost: Cost) -> float:
    pairs = [
        *((math.prod(shape), _ELEMENTS) for shape in cost.shapes),
        *((terms, _FOLD) for terms in cost.folds),
        *((terms, _PRODUCT) for terms in cost.products),
    ]
    return sum(math.log(size / most) for size, most in pairs if size > most)


def _excess_of_folds(cost: Cost) -> float:
    return sum(math.log(terms / _FOLD) for terms in cost.folds if terms > _FOLD)


class _SizeSearch:
    def __init__(self, program: ProblemSource, fixed: Mapping[str, Any], cost: Cost) -> None:
        self._program, self._fixed, self.cost = program, fixed, cost
        self.sizes = {
            key: size
            for key, size in program.sizes.items()
            if size > _LEAST_SIZE and key not in fixed and key.partition("[")[0] not in fixed
        }

    def descend(self, keys: list[str], excess: _Measure, least_axis: int) -> None:
        """The largest first. One that was stuck may move once others have."""
        moved = True
        while moved:
            moved, free = False, list(keys)
            while free and excess(self.cost):
                key = max(free, key=self._weight)
                if self._step(key, keys, excess, least_axis):
                    moved = True
                else:
                    free.remove(key)

    def _weight(self, key: str) -> int:
        return self.sizes[key] * (_BATCH_WEIGHT if "batch" in key.lower() else 1)

    def _step(self, key: str, keys: list[str], excess: _Measure, least_axis: int) -> bool:
        for change in self._changes(key, keys):
            if (cost := self._tried(change)) is None or _degenerates(self.cost, cost, least_axis):
                continue
            if cost.is_whole == self.cost.is_whole and excess(cost) >= excess(self.cost):
                return False  # it is no size, or none of what is too large
            self.sizes, self.cost = self.sizes | change, cost
            return True
        return False

    def _changes(self, key: str, keys: list[str]) -> Iterator[dict[str, int]]:
        """The most awkward sizes first: alone, with its equals, and then with a divisor of it."""
        size = self.sizes[key]
        equals = [other for other in keys if self.sizes[other] == size]
        divisors = [other for other in keys if other != key and size % self.sizes[other] == 0]
        factors = sorted({*_FACTORS, *(self.sizes[other] for other in divisors)})
        target = size // 4 if size > 256 else size * 2 // 3
        smaller = (self._multiple(factor, target) for factor in factors)
        for new in dict.fromkeys(
            [*smaller, size // 2, *(size - n for n in (2, 1) if size < _SMALL)]
        ):
            if _LEAST_SIZE <= new < size:
                yield {key: new}
                if len(equals) > 1:
                    yield dict.fromkeys(equals, new)
        halves = {other: self.sizes[other] // 2 for other in (key, *divisors)}
        for others in (*([other] for other in divisors), *([divisors] if divisors else [])):
            if min(halves[other] for other in others) > 1:
                yield {other: halves[other] for other in (key, *others)}

    def _multiple(self, factor: int, target: int) -> int:
        """An odd multiple up to the target, and if possible one that no other size has."""
        odd = [factor * n for n in range((target // factor - 1) | 1, 0, -2)[:4]]
        unused = (n for n in odd if n >= _LEAST_SIZE and n not in self.sizes.values())
        return next(unused, odd[0] if odd else 0)

    def _tried(self, change: Mapping[str, int]) -> Cost | None:
        try:
            return cost_of(self._program, {**self.sizes, **change, **self._fixed})
        except Exception:
            return None


def _degenerates(before: Cost, after: Cost, least_axis: int) -> bool:
    """Whether an axis or a reduction has all but vanished. A loop may change the steps' number."""
    if len(before.shapes) != len(after.shapes):
        return not all(map(all, after.shapes))
    shapes = zip(before.shapes, after.shapes, strict=True)
    axes = (pair for old, new in shapes for pair in zip(old, new, strict=False))
    sums = zip(before.folds + before.products, after.folds + after.products, strict=False)
    return any(new < min(old, least_axis) for old, new in axes) or any(
        new < min(old, _LEAST_FOLD) for old, new in sums
    )

"""For an elementwise operator: the range of one input over which the kernel is wrong."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from opconform._data import choose
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches, as_float64, ranks_in
from opconform._model.severity import Severity, rank
from opref.dtypes import Array, dtype_name, finfo, is_float, round_to

_POINTS = 2048  # of a sweep: a whole number of vectors and tiles
_REFINEMENTS = 2


@dataclass(frozen=True)
class WrongRange:
    """Magnitudes of one input, on one side of zero, at all of which the result is wrong.

    Attributes:
        position, name: Those of the input.
        low, high: The least and the greatest. They are 0 and infinity if it has no such end.
        x, got, exact: The points of a sweep that lie in it, by size, with their results.
    """

    position: int
    name: str
    negative: bool
    low: float
    high: float
    x: Array
    got: Array
    exact: Array

    def holds(self, wrong: Mismatches) -> bool:
        """Whether all these elements lie in it, or in its mirror image if it starts far from 0."""
        x = as_float64(wrong.operands[self.position])
        on_its_side = self.low >= 1 or (np.signbit(x) == self.negative).all()
        return bool(on_its_side and ((np.abs(x) >= self.low / 2) & (np.abs(x) <= self.high)).all())

    def __str__(self) -> str:
        sign = -1 if self.negative else 1
        if self.high == np.inf and self.low:
            side = "below" if self.negative else "above"
            return f"wrong for {self.name} {side} {sign * self.low:.3g}"
        if not self.low and self.high == np.inf:
            return f"wrong for {'negative' if self.negative else 'positive'} {self.name}"
        low, high = sorted((sign * self.low + 0.0, sign * self.high + 0.0))
        return f"wrong for {self.name} between {low:.3g} and {high:.3g}"


def wrong_ranges(wrong: Mismatches, mildest: Severity) -> Iterator[WrongRange]:
    """Around one wrong element, for each float input in turn. The others keep their values.

    Errors that are milder than `mildest` count as right.
    """
    context = wrong.context
    floats = [i for i in context.data if is_float(dtype_name(wrong.operands[i].dtype))]
    if not floats:
        return
    sizes = np.abs([as_float64(wrong.operands[i]) for i in floats])
    oddness = np.nan_to_num(np.abs(np.log(sizes)), nan=np.inf, posinf=1e300)
    element = int(np.argmin(oddness.sum(axis=0)))
    held = {i: np.repeat(wrong.operands[i][element], _POINTS) for i in context.data}
    for i in (floats[k] for k in np.argsort(-oddness[:, element], kind="stable")[:3]):
        if found := _Sweep(context, wrong.position, held, i, mildest).range():
            yield found


@dataclass(frozen=True)
class _Sweep:
    """Calls in which the input `moving` runs through a range, and the others are `held`."""

    context: FailureContext
    position: int
    held: Mapping[int, Array]
    moving: int
    mildest: Severity

    def range(self) -> WrongRange | None:
        start, info = float(self.held[self.moving][0]), finfo(self._dtype)
        if np.isnan(start) or not start:
            return None
        least, most = math.log2(info.smallest_subnormal), math.log2(info.max)
        grid = np.minimum(np.exp2(np.linspace(least, most, _POINTS - 2)), float(info.max))
        x, got, exact, bad = self._at(np.sort([*grid, np.inf, abs(start)]))
        here = int(np.searchsorted(x, abs(start)))
        if not bad.size or not bad[here]:
            return None
        right = np.flatnonzero(~bad)
        first = int(right[right < here].max(initial=-1)) + 1
        last = int(right[right > here].min(initial=x.size)) - 1
        low = self._edge(x[first - 1], x[first]) if first else 0.0
        high = self._edge(x[last + 1], x[last]) if last < x.size - 2 else np.inf
        name, inside = self.context.case.inputs.labels[self.moving], slice(first, last + 1)
        return WrongRange(
            self.moving, name, start < 0, low, high, x[inside], got[inside], exact[inside]
        )

    @property
    def _dtype(self) -> str:
        return dtype_name(self.held[self.moving].dtype)

    def _edge(self, right: float, wrong: float) -> float:
        """The wrong size next to the right ones, between two that are known to be so."""
        for _ in range(_REFINEMENTS if np.isfinite(wrong) else 0):
            x, _, _, bad = self._at(np.linspace(right, wrong, _POINTS))
            if not bad.size or bad[0] or not bad[-1]:
                break
            edge = int(np.flatnonzero(~bad)[-1])
            right, wrong = x[edge], x[edge + 1]
        return float(wrong)

    def _at(self, sizes: Array) -> tuple[Array, Array, Array, Array]:
        """The sizes as rounded, the results, the right ones, and which are wrong alike."""
        values = round_to(np.copysign(sizes, float(self.held[self.moving][0])), self._dtype)
        case = self.context.as_vector({**self.held, self.moving: values})
        evidence, x = self.context.attempt(case), np.abs(as_float64(values))
        if not (evidence and evidence.outputs) or evidence.of_twin:
            return x, x[:0], x[:0], np.zeros(0, bool)
        if not evidence.estimates:  # it was judged in pieces
            drawn = choose(case, self.context.op, seed=0)
            evidence = replace(evidence, inputs=drawn.inputs, estimates=drawn.estimates)
        ranks = ranks_in(self.context.op, evidence, self.position)
        got, exact = evidence.outputs[self.position], evidence.estimates[self.position].value
        return x, as_float64(got), as_float64(exact), ranks <= rank(self.mildest)

"""Measures the errors of a case's outputs, whatever the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from opconform._checks.modes import distance
from opconform._checks.place import Place
from opconform._checks.shares import Errors, errors_of, spacing
from opconform._checks.values import SelfJudging, broadcasts, lined_up_inputs, show
from opconform._model.case import Case
from opconform._model.measures import UNBOUNDED, CurvePoint, Element
from opref import Operator
from opref.bounds import Estimate
from opref.dtypes import Array, dtype_name, finfo, holds_complex, is_float, round_to, widen
from opref.spec import Inputs, Outputs

_ENOUGH_FOR_A_CURVE = 256
# A bound wider than this many ULPs is set by the terms that cancel, and not by the result.
_WIDEST_RELATIVE_BOUND = 64
# A curve has a point for each sign of the input, between each two of these exponents.
_BAND_EDGES = (-1022, -126, -40, -14, -4, -2, 0, 2, 4, 6, 8, 14, 40, 100, 128, 1024)
_BAND_OF_EXPONENT = np.searchsorted(_BAND_EDGES, np.arange(2048) - 1023, side="right")
_BANDS = len(_BAND_EDGES) + 1
_BAND_OF_HEAD = np.concatenate([_BAND_OF_EXPONENT, _BAND_OF_EXPONENT + _BANDS])
_BAND_OF_NAN = 2 * _BANDS


@dataclass
class Accuracy:
    """The largest errors of a case. Results that the contract leaves open do not count.

    Attributes:
        by_bound: Whether the bound gives the verdict. Another rule may let elements miss it.
    """

    by_bound: bool = True
    bound_used: float | None = None
    worst: Element | None = None
    _worst_rank: tuple[float, float] = (0.0, 0.0)
    _ulps: float | None = None
    # How many more of the inexact elements have an error in ULPs than have none.
    _lead_of_relative: int = 0
    _points: dict[int, tuple[CurvePoint, float | None]] = field(default_factory=dict)

    @classmethod
    def for_case(cls, case: Case, op: Operator, compare: str) -> Self:
        has_standard = any(each.standard for each in case.conditions.tolerances)
        return cls(compare == "bound" and not has_standard and not isinstance(op, SelfJudging))

    @property
    def max_ulp(self) -> float | None:
        """None where ULPs do not describe most of the errors."""
        return self._ulps if self._lead_of_relative >= 0 else None

    @property
    def result_fields(self) -> dict[str, Any]:
        points = [self._points[band] for band in sorted(self._points)]
        errors = sorted((p.x, ulps) for p, ulps in points if ulps and np.isfinite(p.x))
        fields = {"max_ulp": self.max_ulp, "errors": tuple(errors)}
        if not self.by_bound:
            return fields
        curve = tuple(point for point, _ in points)
        return fields | {"bound_used": self.bound_used, "worst": self.worst, "curve": curve}

    def add(
        self,
        op: Operator,
        inputs: Inputs[Array | None],
        estimates: Sequence[Estimate],
        outputs: Outputs[Array],
        *,
        admitted: bool,
        places: Sequence[Place] = (),
    ) -> None:
        """Measure more outputs, which are known to be within the bound if they were `admitted`.

        If they are pieces, they lie at `places` in the whole.
        """
        places = places or [Place(got.shape) for got in outputs]
        each = zip(outputs.labels, estimates, outputs, places, strict=True)
        for label, estimate, got, within in each:
            if not got.size or estimate.test:
                continue
            self.bound_used = self.bound_used or 0.0
            if is_float(dtype_name(got.dtype)):
                self._ulps = self._ulps or 0.0
            if not (errors := errors_of(estimate, got, admitted=admitted)):
                continue
            ulps = self._add_ulps(errors)
            if (i := self._new_worst(errors)) is not None:
                place = errors.places[i]
                given = lined_up_inputs(op, inputs, label, got.shape).items()
                self.worst = Element(
                    label,
                    within.index(place),
                    tuple((name, show(x.flat[place])) for name, x in given),
                    *_expected_and_got(errors, i),
                    f"{errors.allowed[i]:.3g}",
                )
            x = inputs[main_position(op)] if op.elementwise and len(inputs) else None
            if x is not None and not holds_complex(x) and broadcasts(x.shape, got.shape):
                self._add_points(np.broadcast_to(x, got.shape), errors, ulps)

    @np.errstate(all="ignore")
    def _add_ulps(self, errors: Errors) -> Array:
        """Each element's error in ULPs, or 0 where that says nothing."""
        dtype = dtype_name(errors.got.dtype)
        if not is_float(dtype):
            return np.zeros(errors.places.size)
        right = widen(round_to(errors.expected, dtype))
        steps = spacing(np.abs(right), dtype)
        ulps = np.abs(widen(errors.got) - right) / steps
        measured = np.isfinite(ulps) & ~errors.by_choice
        widest = min(_WIDEST_RELATIVE_BOUND, 2 ** (finfo(dtype).nmant - 2))
        # A wrong element always counts, since a known failure's budget is held against it.
        counted = measured & ((errors.allowed <= widest * steps) | (errors.wrong & self.by_bound))
        if not self.by_bound:  # an absolute tolerance admits any number of ULPs near zero
            counted &= ulps <= 2.0 ** (finfo(dtype).nmant - 2)
        ulps = np.where(counted, ulps, 0)
        self._ulps = max(self._ulps or 0.0, _short(ulps.max()))
        self._lead_of_relative += int(2 * np.count_nonzero(counted) - np.count_nonzero(measured))
        return ulps

    def _new_worst(self, errors: Errors) -> int | None:
        """The position of an element that is worse than all before it."""
        i = int(errors.shares.argmax())
        share, size = float(errors.shares[i]), 0.0
        if share == UNBOUNDED:  # then the error itself decides
            with np.errstate(all="ignore"):
                sizes = distance(errors.got, errors.expected)
            i = int(np.where(errors.shares == share, sizes, -1).argmax())
            size = float(sizes[i])
        if (share, size) <= self._worst_rank:
            return None
        self.bound_used, self._worst_rank = _short(share), (share, size)
        return i

    @np.errstate(all="ignore")  # a signalling NaN
    def _add_points(self, given: Array, errors: Errors, ulps: Array) -> None:
        shares = errors.shares
        if given.size < _ENOUGH_FOR_A_CURVE:
            if not errors.wrong.any():
                return
            shares = np.where(errors.wrong, shares, 0)
        values = given.take(errors.places)
        x = np.asarray(widen(values), np.float64)
        bands = _BAND_OF_HEAD.take((x.view(np.uint64) >> np.uint64(52)).view(np.int64))
        bands[np.isnan(x)] = _BAND_OF_NAN
        tops = np.zeros(_BAND_OF_NAN + 1)
        np.maximum.at(tops, bands, shares)
        ties = np.flatnonzero(shares == tops.take(bands))[::-1]
        firsts = np.zeros(tops.size, int)
        firsts[bands.take(ties)] = ties
        for band in np.flatnonzero(tops).tolist():
            i, share = int(firsts[band]), _short(tops[band], 3)
            if band in self._points and share <= self._points[band][0].share:
                continue
            if errors.wrong[i]:  # with all the digits that it takes to find the input again
                exact = float(x[i]) if values.dtype == bool else float(show(values[i]))
                point = CurvePoint(exact, _short(tops[band]), *_expected_and_got(errors, i))
            else:
                point = CurvePoint(_short(x[i], 5) if abs(x[i]) < UNBOUNDED else float(x[i]), share)
            self._points[band] = point, _short(ulps[i])


def main_position(op: Operator) -> int:
    """The input that a plot runs along: for a gradient, the forward value."""
    name = op.gradient and (op.gradient.x or op.gradient.y)
    return next((i for i, part in enumerate(op.inputs) if part.name == name), 0)


def _expected_and_got(errors: Errors, i: int) -> tuple[str, str]:
    expected = round_to(errors.expected[i : i + 1], dtype_name(errors.got.dtype))
    return show(expected[0, ...]), show(errors.got[i, ...])


def _short(size: float, digits: int = 4) -> float:
    return float(f"{min(size, UNBOUNDED):.{digits}g}")

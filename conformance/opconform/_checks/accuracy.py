"""Measures how far outputs lie from the correctly rounded result, whatever the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opconform._checks.modes import distance, in_span, ulp
from opref import Operator
from opref.bounds import Estimate, margin
from opref.dtypes import Array, bits, dtype_name, is_float, round_to, widen

_ENOUGH_FOR_A_CURVE = 256


@dataclass
class Accuracy:
    """The worst error in ULPs, overall and for each sign and size of the main input.

    NaNs, infinities and unspecified results have no distance, and do not count.
    """

    max_ulp: float | None = None
    _worst: dict[int, tuple[float, float]] = field(default_factory=dict)

    @property
    def errors(self) -> tuple[tuple[float, float], ...]:
        return tuple(sorted((float(f"{x:.6g}"), _short(e)) for x, e in self._worst.values()))

    @property
    def result_fields(self) -> dict[str, Any]:
        return {"max_ulp": self.max_ulp, "errors": self.errors}

    def add(
        self,
        op: Operator,
        inputs: Sequence[Array | None],
        estimates: Sequence[Estimate],
        outputs: Sequence[Array],
        *,
        admitted: bool,
    ) -> None:
        """Measure more outputs. If they were `admitted`, exact ones need no measuring."""
        for estimate, got in zip(estimates, outputs, strict=True):
            dtype = dtype_name(got.dtype)
            if not got.size or estimate.test or not is_float(dtype):
                continue
            self.max_ulp = self.max_ulp or 0.0
            if admitted and estimate.error is None:
                continue
            golden = round_to(estimate.value, dtype)
            off = np.asarray(bits(got) != bits(golden))
            if estimate.unspecified is not False:
                off &= ~np.asarray(estimate.unspecified)
            for other in estimate.alternatives:
                off &= bits(got) != bits(round_to(other, dtype))
            if estimate.span:
                off &= ~_on_another_branch(estimate, got, golden)
            places = off.ravel().nonzero()[0]  # far faster to pick by than a mask
            if not places.size:
                continue
            right = widen(golden.take(places))
            with np.errstate(all="ignore"):
                errors = np.abs(widen(got.take(places)) - right) / ulp(right, dtype)
            errors[~np.isfinite(errors)] = 0
            self.max_ulp = max(self.max_ulp, _short(errors.max()))
            x = inputs[main_position(op)] if op.elementwise else None
            if x is not None and x.shape == got.shape and x.size >= _ENOUGH_FOR_A_CURVE:
                self._add_points(widen(x.take(places)).astype(np.float64), errors)

    def _add_points(self, x: Array, errors: Array) -> None:
        with np.errstate(invalid="ignore"):  # a signalling NaN
            finite = np.isfinite(x)  # frexp warns of a signalling NaN
        x, errors = np.where(finite, x, 0), np.where(finite, errors, 0)
        bands = np.where(x < 0, -1, 1) * (np.clip(np.frexp(x)[1], -4, 7) // 2 + 3)
        for band in (np.flatnonzero(np.bincount(bands + 6)) - 6).tolist():
            i = np.argmax(np.where(bands == band, errors, 0))
            if bands[i] == band and errors[i] > self._worst.get(band, (0, 0))[1]:
                self._worst[band] = float(x[i]), float(errors[i])


def main_position(op: Operator) -> int:
    """The input that a plot runs along: for a gradient, the forward value."""
    name = op.gradient and (op.gradient.x or op.gradient.y)
    return next((i for i, part in enumerate(op.inputs) if part.name == name), 0)


@np.errstate(all="ignore")
def _on_another_branch(estimate: Estimate, got: Array, golden: Array) -> Array:
    """Where a span admits a result that rounding does not explain. That is a choice, no error."""
    dtype = dtype_name(got.dtype)
    rounding = margin(estimate, dtype) + ulp(widen(golden), dtype)
    return np.asarray(in_span(estimate, got) & (distance(got, golden) > rounding))


def _short(error: float) -> float:
    return float(f"{min(error, 1e300):.4g}")

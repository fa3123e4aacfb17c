"""Whether a derived bound is narrow enough on a case's data for a pass to show anything."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opconform._model.call_facts import OpenCount
from opconform._model.finding import Finding
from opref.bounds import Estimate, compute_type, margin, rejected
from opref.dtypes import Array, dtype_name, is_float, round_to, widen

TOO_WIDE = Finding("inconclusive", "the bound is so wide here that all zeros would pass too")
ALL_OPEN = Finding("inconclusive", "the reference leaves the result open for all of these inputs")

_GLANCE = 8  # elements, which nearly always settle it


@dataclass
class Sharpness:
    """Adds up the outputs of one case, whole or in pieces."""

    _rejects_zeros: bool = False
    _only_zeros: bool = True
    _open: Counter[str] = field(default_factory=Counter)
    _total: Counter[str] = field(default_factory=Counter)

    @property
    def counts(self) -> tuple[OpenCount, ...]:
        return tuple(OpenCount(dtype, self._open[dtype], n) for dtype, n in self._total.items())

    @property
    def doubt(self) -> Finding | None:
        """Why a pass is no evidence, if it is none. A result that is truly zero is evidence."""
        if self._rejects_zeros or self._only_zeros:
            return None
        return ALL_OPEN if self._open.total() == self._total.total() else TOO_WIDE

    def add(self, estimates: Sequence[Estimate], outputs: Sequence[Array]) -> None:
        for estimate, got in zip(estimates, outputs, strict=True):
            if not got.size:
                continue
            dtype = dtype_name(got.dtype)
            self._total[dtype] += got.size
            if estimate.unspecified is not False:
                mask = np.broadcast_to(estimate.unspecified, got.shape)
                self._open[dtype] += int(np.count_nonzero(mask))
            self._rejects_zeros = self._rejects_zeros or _rejects_zeros(estimate, got.dtype)
            if self._only_zeros and not self._rejects_zeros:
                self._only_zeros = _is_zero(estimate, dtype)


def _rejects_zeros(estimate: Estimate, dtype: np.dtype[Any]) -> bool:
    if estimate.test:
        return True
    size = estimate.value.size
    tries = [slice(None, None, size // _GLANCE)] if size > 2 * _GLANCE else []
    parts = (_part(estimate, places) for places in (*tries, slice(None)))
    return any(rejected(part, np.zeros(part.value.shape, dtype)).any() for part in parts)


def _part(estimate: Estimate, places: slice) -> Estimate:
    """Some elements of the flattened estimate, with either sign allowed for a zero."""

    def pick(values: Any) -> Any:
        if values is None or isinstance(values, int | float):
            return values
        return np.broadcast_to(values, estimate.value.shape).flat[places]

    return Estimate(
        pick(estimate.value),
        pick(estimate.error),
        pick(estimate.underflow),
        False,
        pick(estimate.unspecified),
        tuple(map(pick, estimate.alternatives)),
        others=tuple(_part(other, places) for other in estimate.others),
        span=estimate.span and (pick(estimate.span[0]), pick(estimate.span[1])),
    )


def _is_zero(estimate: Estimate, dtype: str) -> bool:
    """Whether every result is zero, once rounded or but for the reference's own rounding errors."""
    zero = widen(round_to(estimate.value, dtype)) == 0
    if is_float(dtype) and dtype != "float64":
        noise = margin(estimate, dtype) * float(np.finfo(np.float64).eps / compute_type(dtype).eps)
        zero = zero | (np.isfinite(noise) & (np.abs(estimate.value) <= noise))
    return bool(np.all(zero) and not np.any(estimate.unspecified))

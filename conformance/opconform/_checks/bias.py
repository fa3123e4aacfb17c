"""The signed error of narrow outputs, which a bound on each element cannot see."""

from collections.abc import Iterator

import numpy as np

from opconform._checks.modes import ulp
from opconform._model.finding import Finding
from opref.bounds import Estimate
from opref.dtypes import (
    DTYPES,
    Array,
    dtype_name,
    is_float,
    round_to,
    widen,
)

# Truncation moves half of the inexact results by a step. A kernel that computes in float32 moves
# few, and to either side.
_MOST_LEAN = 0.25
_FEWEST = 200


def lean(estimate: Estimate, got: Array) -> tuple[float, int]:
    """By how many steps the inexact results exceed the nearest in size, on average; their count."""
    dtype = dtype_name(got.dtype)
    with np.errstate(all="ignore"):
        nearest = widen(round_to(estimate.value, dtype))
        steps = (np.abs(widen(got)) - np.abs(nearest)) / ulp(nearest, dtype)
    # Where terms cancel, a right kernel may be many steps off, and not by rounding.
    counted = (nearest != estimate.value) & (np.abs(steps) <= 1) & ~np.asarray(estimate.unspecified)
    count = int(np.count_nonzero(counted))
    return (float(steps[counted].mean()) if count else 0.0), count


def biased(label: str, estimate: Estimate, got: Array) -> Iterator[Finding]:
    # float32 is left out: multiplying by a rounded reciprocal is right, and always leans.
    dtype = dtype_name(got.dtype)
    if not is_float(dtype) or DTYPES[dtype].bits > 16:
        return
    mean, count = lean(estimate, got)
    if count >= _FEWEST and abs(mean) > _MOST_LEAN:
        side = "toward zero" if mean < 0 else "away from zero"
        message = (
            f"{count} inexact elements of {label} lean {side} by {abs(mean):.2f} ULP on average"
        )
        yield Finding("bias", message, {"mean": round(mean, 3)})

"""Turns the enclosure of an output into the `Estimate` that judges a kernel."""

import numpy as np

from opref._propagation.enclosure import NO_CHOICE, Enclosure, either, is_set
from opref._propagation.rules import casts
from opref._propagation.rules.decisions import stepped
from opref._propagation.rules.movement import spread_over
from opref._propagation.trace import current
from opref.bounds import Estimate, compute_type
from opref.bounds._precision import Precision, precision
from opref.dtypes import DTYPES, is_float


def estimate_of(x: Enclosure, dtype: str) -> Estimate:
    if current().lost:
        x = x.but(open=True)
    if dtype == "bool":
        x = casts.as_bool(x)
        return Estimate(x.value, unspecified=_mask(x))
    return _of_floats(casts.as_floats(x), dtype) if is_float(dtype) else _of_integers(x, dtype)


def _mask(x: Enclosure) -> np.ndarray[tuple[int, ...], np.dtype[np.bool_]] | bool:
    return spread_over(x.open, x.value) if is_set(x.open) else False


def _of_floats(x: Enclosure, dtype: str) -> Estimate:
    if is_set(x.shared):  # a last cast to the output's dtype is the rounding that every result has
        out = Precision.of(dtype)
        reach = x.absolute + x.error + np.abs(x.skew)
        own = casts.MARK * (reach * out.u + out.tiny / 2) * (1 + 1e-9)
        x = x.but(shared=np.where(x.shared <= own, 0, x.shared))
    radius = x.radius
    if not is_set(radius):
        return Estimate(x.value, signed_zero=False, unspecified=_mask(x))
    if not np.max(radius, initial=0) <= current().compute.largest:
        x = x.but(open=either(x.open, ~(radius <= current().compute.largest)))
    span = x.limits(radius) if is_set(x.skew) else None
    if span:
        radius = np.maximum(radius - np.abs(x.skew), 0)
    # Under a profile that narrows the compute type, errors count in the unit of that type.
    unit = float(compute_type(dtype).eps) / 2 * max(precision().u * 2.0**24, 1)
    return Estimate(x.value, radius / unit, 0.0, False, _mask(x), span=span)


def _of_integers(x: Enclosure, dtype: str) -> Estimate:
    if x.is_float:  # as everywhere, a float result is rounded to the nearest, and saturates
        least, greatest = DTYPES[dtype].limits
        x = x if x.grain >= 1 else stepped(np.rint, x)
        if not (least <= x.extent[0] and x.extent[1] <= greatest):
            x = stepped(lambda values: np.clip(values, least, greatest), x)
    x = casts.as_integers(x, dtype)
    if x.is_given:
        return Estimate(x.value, unspecified=_mask(x))
    low, high = x.limits()
    if x.choices:
        listed = x.choices[0] != NO_CHOICE
        low, high = (np.where(listed, x.value, end) for end in (low, high))
    choices = tuple(np.where(other == NO_CHOICE, x.value, other) for other in x.choices)
    rankings = x.rankings if x.choices else None
    return Estimate(
        x.value, unspecified=_mask(x), alternatives=choices, span=(low, high), rankings=rankings
    )

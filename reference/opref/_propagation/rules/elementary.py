"""Elementary functions, with the ULP limits of the catalogue."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from opref._propagation.enclosure import (
    Enclosure,
    Field,
    about_centres,
    constant,
    either,
    is_set,
    plus,
)
from opref._propagation.rules import arithmetic
from opref._propagation.trace import current
from opref.dtypes import Array

_MOST_NARROW_ULPS = 2  # OpenCL's limit for most functions of a 16-bit float
_POW_ULPS = 16


@dataclass(frozen=True)
class Curve:
    """A function of one argument.

    Attributes:
        ulps: A kernel's own error. One ULP is up to 2u relatively.
        shape: How to find the most that the function moves over an interval. A "monotone" one
            does so at either end, a "convex" rising one at the upper and a "concave" at the lower.
            A "wave" has a slope of 1 at most.
        turns: The points at which a function that is otherwise monotone turns.
        absolute: A further error in units of u, given the argument and the result.
        exponential: Kernels build it from exp.
        overflows: An infinite result for a finite argument is an overflow, and no pole.
        positive: It is never negative.
    """

    function: Callable[[Array], Array]
    ulps: float
    shape: Literal["monotone", "convex", "concave", "wave"] = "monotone"
    turns: tuple[float, ...] = ()
    absolute: Callable[[Array, Array], Array] | None = None
    exponential: bool = False
    overflows: bool = False
    positive: bool = False


def _special(name: str) -> Callable[[Array], Array]:
    def function(x: Array) -> Array:
        from scipy import special  # slow to import

        return np.asarray(getattr(special, name)(x))

    return function


def _left_half(x: Array, s: Array) -> Array:
    """(1 + tanh(x / 2)) / 2 cancels, until tanh is -1 and the result is 0."""
    return np.where(x < -32, s / current().compute.u, 5 * np.maximum(1 - 2 * s, 0))


_GROWING = {"exponential": True, "overflows": True}
CURVES = {
    "exp": Curve(np.exp, 3, "convex", positive=True, **_GROWING),  # type: ignore[arg-type]
    "exp2": Curve(np.exp2, 3, "convex", positive=True, **_GROWING),  # type: ignore[arg-type]
    "expm1": Curve(np.expm1, 3, "convex", **_GROWING),  # type: ignore[arg-type]
    "sinh": Curve(np.sinh, 4, **_GROWING),  # type: ignore[arg-type]
    "cosh": Curve(np.cosh, 4, positive=True, **_GROWING),  # type: ignore[arg-type]
    "tanh": Curve(np.tanh, 5, exponential=True),
    "expit": Curve(_special("expit"), 4, absolute=_left_half, exponential=True, positive=True),
    "erf": Curve(_special("erf"), 16, exponential=True),
    "erfc": Curve(_special("erfc"), 16, exponential=True, positive=True),
    "log": Curve(np.log, 3, "concave"),
    "log2": Curve(np.log2, 3, "concave"),
    "log10": Curve(np.log10, 3, "concave"),
    "log1p": Curve(np.log1p, 2, "concave"),
    "sqrt": Curve(np.sqrt, 3, positive=True),
    "rsqrt": Curve(lambda x: 1 / np.sqrt(x), 2, positive=True),
    "cbrt": Curve(np.cbrt, 2),
    "sin": Curve(np.sin, 4, "wave"),
    "cos": Curve(np.cos, 4, "wave"),
    "arcsin": Curve(np.arcsin, 4),
    "arccos": Curve(np.arccos, 4, positive=True),
    "arctan": Curve(np.arctan, 5),
    "arcsinh": Curve(np.arcsinh, 4),
    "arccosh": Curve(np.arccosh, 4, positive=True),
    "arctanh": Curve(np.arctanh, 5),
}


@about_centres
def applied(curve: Curve, x: Enclosure) -> Enclosure:
    trace = current()
    trace.exponential |= curve.exponential
    value = np.asarray(curve.function(x.value), np.float64)
    if curve.exponential and x.relative:  # the change of base may be folded into each term
        x = x.but(relative=x.relative + trace.rounding)
    result = Enclosure(value, relative=_own_error(curve.ulps), nonnegative=curve.positive)
    unsure: Field = False
    if is_set(spread := x.spread):
        result.error, unsure = _settled(_movement(curve, x, spread, value), x, value)
    if curve.exponential and curve.positive and not (trace.underflowed or value.all()):
        trace.underflowed = bool(np.any((value == 0) & np.isfinite(x.value)))
    if trace.underflowed and not result.is_finite:
        unsure = either(unsure, _false_zeros(x) & np.isinf(value))
    if curve.absolute:
        own = np.nan_to_num(curve.absolute(x.value, value)) * trace.compute.u
        result.error = plus(result.error, own)
    highest = result.peak + float(np.max(result.error, initial=0))
    if not highest <= trace.compute.largest or (curve.overflows and not result.is_finite):
        too_large = np.abs(value) + result.error > trace.compute.largest
        is_pole = np.isinf(value) & (not curve.overflows)
        unsure = either(unsure, too_large & np.isfinite(x.value) & ~is_pole)
    result.open = either(x.open, unsure)
    return result


def _false_zeros(x: Enclosure) -> Field:
    """Those that may stand for a tiny number, which a logarithm or a root brings back in range."""
    return current().underflowed and not x.is_given and x.value == 0


def _own_error(ulps: float) -> float:
    u = current().compute.u
    return 2 * u * (min(ulps, _MOST_NARROW_ULPS) if u > 2.0**-24 else ulps)


def _movement(curve: Curve, x: Enclosure, spread: Array, value: Array) -> Array:
    """How far the function moves as its argument does."""
    if curve.shape == "wave":
        return np.asarray(np.minimum(spread, 2) + 0 * value)
    if curve.shape == "convex":
        moved = np.asarray(curve.function(x.value + spread))
        moved -= value
        return moved
    low, high = x.but(grain=0.0).limits(spread)
    if curve.shape == "concave" and not np.isnan(value).any():
        return np.asarray(value - curve.function(low))
    points = (low, high, *(np.clip(turn, low, high) for turn in curve.turns))
    results = [curve.function(point) for point in points]
    # Outside the domain at every point, NaN is certain.
    certain = np.all([(y == value) | (np.isnan(y) & np.isnan(value)) for y in results], 0)
    return np.where(certain, 0, np.max([np.abs(y - value) for y in results], 0))


def _settled(error: Array, x: Enclosure, value: Array) -> tuple[Array, Field]:
    """The finite part of an error, and the results that it leaves open."""
    if np.isfinite(error.max(initial=0)):
        return error, False
    unknown = ~np.isfinite(error)
    return np.where(unknown, 0, error), unknown & np.isfinite(x.value) & (x.spread != 0)


def power(base: Enclosure, exponent: Enclosure, *, literal: bool) -> Enclosure:
    """Only for a `literal` exponent can a kernel be held to a product or a root in its place."""
    number = exponent.value.item() if exponent.value.ndim == 0 and exponent.is_given else None
    if literal and number in (1, 2):
        return base if number == 1 else arithmetic.square(base)
    if literal and number is not None and abs(number) == 0.5:
        return applied(CURVES["sqrt" if number > 0 else "rsqrt"], base)
    if literal and number == -1:
        return arithmetic.divide(constant(1.0), base)
    result = on_corners(np.power, base, exponent, _POW_ULPS)
    if exponent.value.ndim:  # a table of powers is usually made as exp(exponent * log(base))
        current().exponential = True
        logs = np.nan_to_num(np.abs(np.log(result.absolute)), posinf=0)
        result = result.but(
            error=plus(result.error, 8 * current().compute.u * logs * result.absolute)
        )
    is_even = number is not None and number % 2 == 0
    unsure = either(result.open, _false_zeros(base) & (exponent.value < 1))
    return result.but(nonnegative=is_even or base.is_nonnegative, open=unsure)


@about_centres
def on_corners(
    function: Callable[[Array, Array], Array], a: Enclosure, b: Enclosure, ulps: float
) -> Enclosure:
    """A function that is monotone in each argument, on either side of zero."""
    value = np.asarray(function(a.value, b.value))
    error, unsure = np.zeros(value.shape), either(a.open, b.open)
    for x, y in itertools.product(_points(a), _points(b)):
        moved = function(x, y)
        same = (moved == value) | (np.isnan(moved) & np.isnan(value))
        error = np.maximum(error, np.where(same, 0, np.abs(moved - value)))
    finite = np.isfinite(a.value) & np.isfinite(b.value) & (a.value != 0)
    too_large = (np.abs(value) + error > current().compute.largest) & finite
    unsure = either(unsure, ~np.isfinite(error), too_large)
    return Enclosure(value, None, _own_error(ulps), np.nan_to_num(error, posinf=0), open=unsure)


def _points(x: Enclosure) -> list[Array]:
    if x.is_given or (x.once is True and x.grain):
        return [x.value]
    low, high = x.limits(x.spread)
    return [low, high, np.clip(0, low, high)]

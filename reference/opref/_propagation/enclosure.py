"""An array of float64 values, with what a right kernel may have in their place."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from opref._propagation.trace import current
from opref.dtypes import Array, round_to, widen

# A number stands for an array that is full of it, which spares a pass over memory.
Field: TypeAlias = Any

NO_CHOICE = -1
_BLOCK = 4096


@dataclass(eq=False)
class Enclosure:
    """Nothing changes one once it is made. Its arrays broadcast to `value`.

    A kernel's result lies within ``relative * size + error + shared`` of ``value + skew``, and
    underflow adds ``tiny * gain`` for each rounding that `relative` stands for.

    Attributes:
        value: float64, or integers or bools in their own type.
        size: That of the terms before they cancel, without those that are not finite. None if it
            is that of `value`. It outlives each step, since a kernel may order the steps otherwise.
        relative: The roundings so far, as a share of `size`.
        error: What has come through a function, where the terms are no longer apart.
        shared: What rounding to a narrow type adds. Equal values get equal shares of it.
        skew: Set where a step or a branch leaves the kernel's result to one side of `value`.
        gain: The largest partial product of the factors so far, if that exceeds `size`.
        once: Where the kernel must have `value`, correctly rounded. The fields above then only
            count once a further step is inexact.
        grain: If not 0, a power of two that divides every term, and so every possible result.
        open: Where any result passes. For a bool, that is where it is too close to call.
        nonnegative: No result is below zero.
        choices: For an index, the others that could be picked. If the first holds `NO_CHOICE`,
            they were too many to list.
        rankings: Beside `choices` from a sort, the number of the slice that each index ranks.
    """

    value: Array
    size: Array | None = None
    relative: float = 0.0
    error: Field = 0.0
    shared: Field = 0.0
    skew: Field = 0.0
    gain: Field = 1.0
    once: Field = False
    grain: float = 0.0
    open: Field = False
    nonnegative: bool = False
    choices: tuple[Array, ...] = ()
    rankings: Array | None = None

    def __post_init__(self) -> None:
        self.value = np.asarray(self.value)

    def but(self, **changes: Any) -> "Enclosure":
        own = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return Enclosure(**own | changes)

    @property
    def is_float(self) -> bool:
        return self.value.dtype.kind == "f"

    @property
    def is_given(self) -> bool:
        """Whether it is like an input: no arithmetic has made it, and every kernel has it."""
        return not (self.relative or is_set(self.error) or is_set(self.shared))

    @property
    def is_skewed(self) -> bool:
        return is_set(self.skew)

    @cached_property
    def is_uniform(self) -> bool:
        """Whether `value` is its only array, so that moving that is enough."""
        fields = (self.size, self.error, self.shared, self.skew, self.gain, self.once, self.open)
        return not (self.choices or any(isinstance(x, np.ndarray | np.generic) for x in fields))

    @property
    def is_sure(self) -> bool:
        """Whether every right kernel has exactly `value`."""
        if self.open is False and self.is_given:
            return True
        return not (np.any(self.open) or np.any(self.radius))

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest value, and 0. Both are NaN if any value is."""
        return float(self.value.min(initial=0)), float(self.value.max(initial=0))

    @cached_property
    def is_finite(self) -> bool:
        """A rule that knows may set it, which spares two passes over memory."""
        return all(map(math.isfinite, self.extremes))

    @property
    def is_nonnegative(self) -> bool:
        return self.nonnegative or (self.is_given and self.extremes[0] >= 0)

    @property
    def absolute(self) -> Array:
        """The values' sizes, with 0 for those that are not finite. It is not to be written to."""
        if self.is_finite:
            return self.value if self.is_nonnegative else np.abs(self.value)
        sizes = np.asarray(np.abs(self.value))
        np.copyto(sizes, 0, where=~np.isfinite(sizes))
        return sizes

    @property
    def magnitude(self) -> Array:
        return self.absolute if self.size is None else self.size

    @cached_property
    def peak(self) -> float:
        """The greatest `magnitude`."""
        if self.size is None and self.is_finite and not self.nonnegative:
            return max(-self.extremes[0], self.extremes[1])
        return float(self.magnitude.max(initial=0))

    @property
    def floor(self) -> Field:
        """What underflow may cost an element that has any terms but zeros."""
        compute = current().compute
        return self.gain * (max(self.relative / compute.u, 1) * compute.tiny)

    @property
    def spread(self) -> Field:
        """The error about the centre that a further inexact step must reckon with."""
        if not self.relative:
            return plus(self.error, self.shared)
        size = self.magnitude
        total = np.asarray(size * self.relative)
        total += self.floor
        if not size.all():
            total *= size != 0
        for other in (self.error, self.shared):
            if is_set(other):
                total += other
        return total

    @property
    def radius(self) -> Field:
        """The error about the centre, if this is the result or decides a branch."""
        if self.is_given or self.once is False:
            return self.spread
        rounded: Field = 0.0
        if self.is_float and not self.grain:
            rounded = np.asarray(round_to(self.value, current().compute.dtype) - self.value)
            np.abs(rounded, out=rounded)
            if not np.isfinite(rounded.max(initial=0)):
                np.copyto(rounded, 0, where=~np.isfinite(rounded))
            if current().compute.tiny == current().compute.normal:  # subnormals are flushed
                rounded = np.where(self.absolute < current().compute.tiny, self.absolute, rounded)
        return rounded if self.once is True else np.where(self.once, rounded, self.spread)

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The least and the greatest of all `limits`, and 0."""
        low, high = self.limits()
        return float(np.min(low, initial=0)), float(np.max(high, initial=0))

    def limits(self, radius: Field = None) -> tuple[Array, Array]:
        """The least and the greatest result of a right kernel, as float64."""
        is_spare = radius is None and self.once is False and self.relative > 0
        radius = self.radius if radius is None else radius
        centre = plus(self.value.astype(np.float64, copy=False), self.skew)
        if not is_set(radius):
            return centre, centre
        low = np.asarray(centre - radius)
        high = np.asarray(np.add(centre, radius, out=radius if is_spare else None))
        if self.grain:
            low, high = (
                f(x / self.grain) * self.grain for f, x in ((np.ceil, low), (np.floor, high))
            )
        return (np.maximum(low, 0, out=np.asarray(low)) if self.nonnegative else low), high

    @cached_property
    def known_grain(self) -> float:
        """`grain`, which for given values is measured. It is 0 if it is too fine to be of use."""
        if not self.is_given:
            return self.grain
        return _grain_of(self.value if self.is_finite else self.absolute, self.peak)

    def folded(self) -> "Enclosure":
        """The same enclosure, with no terms left for a later step to rearrange."""
        if not self.relative:
            return self
        return self.but(size=None, relative=0.0, error=self.spread, shared=0.0, gain=1.0)


def is_set(field: Field) -> bool:
    """False only for the plain 0 or False. An array counts, whatever it holds."""
    return isinstance(field, np.ndarray | np.generic) or bool(field)


def plus(*fields: Field) -> Field:
    present = [field for field in fields if is_set(field)]
    return functools.reduce(np.add, present) if present else 0.0


def either(*masks: Field) -> Field:
    """The union of some masks, as False if it is empty."""
    present = [mask for mask in masks if mask is not False and np.any(mask)]
    return functools.reduce(np.logical_or, present) if present else False


def given(values: Array) -> Enclosure:
    """Values that the kernel is handed, or that it holds exactly."""
    return Enclosure(widen(values), once=True)


def constant(values: Any) -> Enclosure:
    """Numbers from the reference's own code. A kernel has them rounded to its compute type."""
    array = widen(np.asarray(values))
    if array.dtype.kind != "f":
        return Enclosure(array, once=True)
    array = array.astype(np.float64, copy=False)
    held = widen(round_to(array, current().compute.dtype))
    if np.array_equal(held, array, equal_nan=True):
        return Enclosure(array, once=True)
    array = np.where(np.isfinite(held), array, held)
    is_positive = bool((array >= 0).all())
    return Enclosure(array, relative=current().rounding, once=True, nonnegative=is_positive)


class Stretch(Enclosure):
    """Any result from `ends[0]` to `ends[1]`, which are finite and somewhere apart.

    Steps, clamps and casts go from ends to ends. Only arithmetic needs the centre and the radius.
    """

    def __init__(
        self, value: Array, ends: tuple[Array, Array], grain: float = 0.0, open: Field = False
    ) -> None:
        self.value, self.ends, self.grain, self.open = np.asarray(value), ends, grain, open

    is_given = False
    is_skewed = True
    is_uniform = False

    @cached_property
    def error(self) -> Array:
        low, high = self.ends
        # With room for float64's own rounding of the centre, unless that is exact.
        return np.asarray((high - low) * (0.5 if self.grain else 0.5 + 2.0**-40))

    @cached_property
    def skew(self) -> Array:
        low, high = self.ends
        return np.asarray((low - self.value) + (high - low) / 2)

    @cached_property
    def once(self) -> Array:
        return np.asarray(self.ends[0] == self.ends[1])

    def limits(self, radius: Field = None) -> tuple[Array, Array]:
        return self.ends


def between(
    value: Array, low: Array, high: Array, grain: float = 0.0, open: Field = False
) -> Enclosure:
    """Any result from `low` to `high`. It is open where they differ and one is not finite."""
    stretch = Stretch(value, (low, high), grain, open)
    if math.isfinite(sum(stretch.extent)):
        if np.any(low != high):
            return stretch
        return Enclosure(value, once=True, grain=grain, open=open)
    finite = np.isfinite(high - low)
    settled = (low == high) | (np.isnan(low) & np.isnan(high) & np.isnan(value))
    centre, low, high = (np.where(finite, x, 0) for x in (value, low, high))
    rest = (
        Stretch(centre, (low, high), grain)
        if np.any(low != high)
        else Enclosure(centre, once=True, grain=grain)
    )
    return rest.but(value=value, open=either(open, ~(finite | settled)))


def about_centres(rule: Callable[..., Enclosure]) -> Callable[..., Enclosure]:
    """Lets a rule that knows only errors about the value take enclosures with a skew."""

    @functools.wraps(rule)
    def applied(*args: Any, **keywords: Any) -> Enclosure:
        if not any(isinstance(x, Enclosure) and x.is_skewed for x in args):
            return rule(*args, **keywords)

        def each(change: Callable[[Enclosure], Enclosure]) -> Enclosure:
            return rule(*(change(x) if isinstance(x, Enclosure) else x for x in args), **keywords)

        about = each(lambda x: x.but(value=plus(x.value, x.skew), skew=0.0))
        value = each(lambda x: given(x.value)).value
        skew = np.asarray(about.value - value)
        unknown = ~np.isfinite(skew)
        np.copyto(skew, 0, where=unknown)
        differs = unknown & (about.value != value) & ~(np.isnan(value) & np.isnan(about.value))
        size = about.magnitude if about.relative else None
        # A kernel is at one end of such a range, and rounds by the size of that end.
        error = about.error * (1 + 2 * about.relative)
        skew, unsure = plus(skew, about.skew), either(about.open, differs)
        return about.but(value=value, size=size, error=error, skew=skew, open=unsure)

    return applied


def _grain_of(values: Array, peak: float) -> float:
    """The largest power of two that divides all values, unless it is below a step of `peak`."""
    if not peak:
        return 1.0
    trace = current()
    step = math.ldexp(min(trace.compute.u, trace.accumulate.u), math.frexp(peak)[1])
    if not step:
        return 0.0
    flat, bits, start = values.ravel("K"), 0, 0
    while start < flat.size:  # most data is found out in its first block
        block = flat[start : (start := 2 * start + _BLOCK)] / step
        whole = block.astype(np.int64)
        if (whole != block).any():
            return 0.0
        bits |= int(np.bitwise_or.reduce(whole))
    return step * (bits & -bits)

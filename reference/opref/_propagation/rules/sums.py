"""Sums, contractions and long products, in any order."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from opref._propagation.enclosure import Enclosure, Field, about_centres, either, is_set, plus
from opref._propagation.rules import arithmetic
from opref._propagation.rules.arithmetic import compounded, gain_of, may_vanish, reach_of
from opref._propagation.rules.casts import narrowed
from opref._propagation.rules.movement import spread_over
from opref._propagation.trace import SHORT_PRODUCTS, current
from opref.dtypes import Array

# Each result of such a function is a sum of elements, or of products of two, with no other sign.
Linear: TypeAlias = Callable[[Array], Array]
Bilinear: TypeAlias = Callable[[Array, Array], Array]
Axes: TypeAlias = tuple[int, ...]

_GLANCE = 256  # elements, which tell well enough whether an array is sparse
_MEAN = 4  # more roundings, for a running mean or for scaling each term


@about_centres
def summed(adder: Linear, x: Enclosure, terms: int | Array, *, weighted: bool = False) -> Enclosure:
    """`terms` is how many each result has at most. If they are `weighted`, no sum is exact."""
    trace, most = current(), int(np.max(terms, initial=0))
    trace.folds.append(most)
    value = np.asarray(adder(x.value))
    alike = x.size is None and x.is_nonnegative and x.is_finite
    size = value if alike else np.asarray(adder(x.magnitude))
    error, gain = plus(x.error, x.shared), x.gain
    if type(gain) is not float:
        error, gain = plus(error, x.floor * (x.magnitude != 0)), 1.0
    result = Enclosure(
        value,
        None if alike else size,
        x.relative + (_MEAN * trace.compute.u if weighted else 0),
        adder(spread_over(error, x.value)) if is_set(error) else 0.0,
        gain=gain,
        open=_reached(adder, x.open, x),
        nonnegative=x.is_nonnegative,
    )
    if isinstance(terms, int) and not weighted and _is_sparse(x):
        terms = int(np.max(adder(_counted(x)), initial=0))
    if weighted and x.size is not None and (likely := likely_roundings(most)) < most:
        # As written it adds values. A kernel that averages their terms first has a longer way.
        own = compounded(most - likely, trace.accumulate.u) * adder(reach_of(x))
        result.error, terms = plus(result.error, own), likely
    _add_roundings(result, size, terms)
    if not (x.is_finite or trace.keeps_nan):
        made = np.isnan(value) & ~_reached(adder, np.isnan(x.value), x)
        # A running mean takes an infinity from itself.
        runs = weighted and not x.is_nonnegative and np.isinf(value)
        result.open = either(result.open, made, runs)
    # A kernel adds before it scales, so a mean overflows where its sum does.
    _open_overflows(result, size * most if weighted else size)
    if not weighted and (grain := x.known_grain):
        return arithmetic.with_grain(result, grain, (x,), trace.accumulate)
    return result


def likely_roundings(count: int) -> int:
    """An allowance for a rewrite, and no proof: errors of either sign grow as the root."""
    return min(count, math.ceil(4 * math.sqrt(count)))


def _is_sparse(x: Enclosure) -> bool:
    """Adding a zero rounds nothing, so then it pays to count the terms."""
    some = (
        x.value.flat[:: x.value.size // _GLANCE * 2 + 1] if x.value.size > _GLANCE**2 else x.value
    )
    return bool(4 * np.count_nonzero(some) < some.size)


def _counted(x: Enclosure) -> Array:
    return np.asarray((x.value != 0) | (x.spread != 0), np.float64)


def _reached(adder: Linear, mask: Field, x: Enclosure) -> Field:
    """The results that have a term at which `mask` is set."""
    return adder(spread_over(mask, x.value).astype(np.float64)) > 0 if is_set(mask) else False


def _add_roundings(result: Enclosure, size: Array, terms: int | Array) -> None:
    trace = current()
    u, grown = trace.accumulate.u, 1 + result.relative
    if trace.products and trace.products.dtype in SHORT_PRODUCTS:
        u = max(u, 2.0**-23)  # such hardware cuts its sums off too
    if isinstance(terms, np.ndarray):
        own = np.expm1(np.minimum(terms * u, 600)) * grown * size
        result.error, result.relative = plus(result.error, own), result.relative + trace.rounding
    else:
        result.relative += compounded(max(terms, 1), u) * grown
    if trace.accumulate.tiny > trace.compute.tiny:
        result.error = plus(result.error, terms * trace.accumulate.tiny * (size != 0))


def _open_overflows(result: Enclosure, reach: Array) -> None:
    trace = current()
    room = min(trace.compute.largest, trace.accumulate.largest) / (1 + min(result.relative, 1))
    if not reach.max(initial=0) <= room:
        result.open = either(result.open, ~(reach <= room))


@about_centres
def contracted(
    contract: Bilinear, a: Enclosure, b: Enclosure, terms: int, axes: tuple[Axes, Axes] = ((), ())
) -> Enclosure:
    """Sums of `terms` products each. `axes` are those that each operand is summed along."""
    trace, direct = current(), a.is_given and b.is_given
    trace.folds.append(terms)
    if trace.products:
        a, b = (narrowed(x, trace.products, 1) for x in (a, b))
    value, operands = np.asarray(contract(a.value, b.value)), (a, b)
    unsure = _order_matters(contract, a, b, value, direct=direct)
    gains = gain_of(a), gain_of(b)
    if a.size is not None and b.size is not None:
        a, b = a.folded(), b.folded()
    alike = a.is_nonnegative and b.is_nonnegative
    plain = alike and all(x.size is None and x.is_finite for x in (a, b))
    size = value if plain else np.asarray(contract(a.magnitude, b.magnitude))
    result = Enclosure(
        value,
        None if plain else size,
        a.relative + b.relative + a.relative * b.relative + trace.accumulate.u,
        plus(_carried(contract, a, b, axes[0]), _carried(_swapped(contract), b, a, axes[1])),
        open=unsure,
        nonnegative=alike,
    )
    if _is_sparse(a) or _is_sparse(b):
        terms = int(np.max(contract(_counted(a), _counted(b)), initial=0))
    _add_roundings(result, size, terms)
    _open_overflows(result, size)
    if all(type(gain) is float for gain in gains):
        result.gain = gains[0] * gains[1]
    else:  # a kernel may sum before a factor scales the terms down, as attention's do
        reach = contract(spread_over(gains[0], a.value), spread_over(gains[1], b.value))
        result.error = plus(result.error, reach * (result.floor / max(terms, 1)) * (size != 0))
        if not direct:
            _open_overflows(result, reach)
    if (grain := operands[0].known_grain) and (grain := grain * operands[1].known_grain):
        return arithmetic.with_grain(result, grain, operands, trace.accumulate)
    return result


def _swapped(contract: Bilinear) -> Bilinear:
    return lambda b, a: contract(a, b)


def _carried(contract: Bilinear, source: Enclosure, factor: Enclosure, axes: Axes) -> Field:
    """What the error of `source` becomes.

    Equal values round alike. So where all that are summed over are equal, or masked to zero, their
    rounding is one common factor, and it cancels as the other operand does.
    """
    own = plus(source.error, source.shared)
    common: Field = 0.0
    # A few such slices, as the first row under a causal mask is, are not worth the work.
    if is_set(source.shared) and axes and 4 * (level := _is_level(source, axes)).sum() > level.size:
        shared = spread_over(source.shared, source.value)
        signed = np.where(np.isfinite(factor.value), factor.value, 0)
        common = np.abs(contract(shared * level, signed))
        if is_set(spread := factor.spread):
            common += contract(shared * level, spread_over(spread, factor.value))
        own = plus(source.error, shared * ~level)
    if not is_set(own):
        return common
    return plus(common, contract(spread_over(own, source.value), reach_of(factor)))


def _is_level(x: Enclosure, axes: Axes) -> Array:
    counted = spread_over(x.shared, x.value) != 0
    high = x.value.max(axes, keepdims=True, where=counted, initial=-np.inf)
    return np.asarray(((x.value == high) | ~counted).all(axes, keepdims=True))


def _order_matters(
    contract: Bilinear, a: Enclosure, b: Enclosure, value: Array, *, direct: bool
) -> Field:
    """The open results. A tile that is masked to zero may be skipped, whatever it would meet."""
    masks: list[Field] = []
    for function, x, y in ((contract, a, b), (_swapped(contract), b, a)):

        def meets(own: Field, other: Field, f: Bilinear = function, x: Enclosure = x,
                  y: Enclosure = y) -> Array:  # fmt: skip
            pair = spread_over(own, x.value), spread_over(other, y.value)
            return np.asarray(f(*(mask.astype(np.float64) for mask in pair)) > 0)

        if is_set(x.open):
            masks.append(meets(x.open, True))
        if not x.is_finite:
            masks.append(meets(np.isinf(x.value), may_vanish(y)))
            masks.append(meets(np.isinf(x.value), True) & np.isnan(value))
            masks.append(not direct and meets(np.isnan(x.value), y.value == 0))
    return either(*masks)


@about_centres
def multiplied(
    multiplier: Callable[[Array], Array], adder: Linear, x: Enclosure, terms: int
) -> Enclosure:
    """Products of up to `terms` elements, of which `adder` gives the sums."""
    trace = current()
    trace.folds.append(terms)
    value, sizes = np.asarray(multiplier(x.value)), np.where(np.isfinite(x.value), x.absolute, 1)
    error = 0.0
    if is_set(spread := x.spread):
        error = np.abs(multiplier(sizes + spread) - multiplier(sizes))
    gain = np.asarray(multiplier(np.maximum(sizes + spread, 1)))
    relative = compounded(max(terms, 1), trace.accumulate.u)
    wild = _reached(adder, either(np.isinf(x.value)), x)
    unsure = either(_reached(adder, x.open, x), wild, ~(gain <= trace.compute.largest / 2))
    # float64 may underflow as well, so the floor is owed even where the value is 0.
    lost = gain * (terms * trace.compute.tiny) * ~np.asarray(_reached(adder, sizes == 0, x))
    error = plus(error * (1 + relative), lost)
    return Enclosure(value, None, relative, error, open=unsure, nonnegative=x.is_nonnegative)

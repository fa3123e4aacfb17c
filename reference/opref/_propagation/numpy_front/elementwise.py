"""numpy's and scipy's elementwise functions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opref._propagation.enclosure import Enclosure, either, given, plus
from opref._propagation.numpy_front.array import RULES, TracedArray, float_name, rule_for, traced
from opref._propagation.numpy_front.operands import computed, enclosures, floats
from opref._propagation.rules import arithmetic, casts, decisions, elementary
from opref._propagation.rules.movement import select
from opref._propagation.trace import current
from opref.bounds._precision import Precision
from opref.dtypes import is_float

_ARITHMETIC: dict[np.ufunc, Callable[..., Enclosure]] = {
    np.add: arithmetic.add,
    np.subtract: arithmetic.subtract,
    np.multiply: arithmetic.multiply,
    np.true_divide: arithmetic.divide,
    np.negative: arithmetic.negate,
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.absolute: arithmetic.absolute,
    np.fabs: arithmetic.absolute,
    np.square: arithmetic.square,
    np.arctan2: lambda y, x: elementary.on_corners(np.arctan2, y, x, 6),
    np.hypot: lambda x, y: elementary.on_corners(np.hypot, x, y, 4),
    **{f: partial(decisions.stepped, f) for f in (np.rint, np.floor, np.ceil, np.trunc, np.sign)},
    np.floor_divide: lambda a, b: decisions.stepped(np.floor, arithmetic.divide(a, b)),
}
_RELATIONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_LOGIC = {
    np.bitwise_and: np.logical_and,
    np.bitwise_or: np.logical_or,
    np.bitwise_xor: np.logical_xor,
    np.invert: np.logical_not,
}


def _compare(relation: np.ufunc, a: Any, b: Any) -> TracedArray:
    pair = [traced(x).read() for x in (a, b)]
    is_plain = not any(x.is_float for x in pair)
    return TracedArray.of(decisions.compare(relation, *(pair if is_plain else floats((a, b)))))


def _logical(relation: np.ufunc, *operands: Any) -> TracedArray:
    bools = (casts.as_bool(traced(x).read()) for x in operands)
    return TracedArray.of(decisions.logical(relation, *bools))


def _bitwise(ufunc: np.ufunc, *operands: Any) -> TracedArray:
    found = enclosures(operands)
    if ufunc in _LOGIC and all(x.value.dtype.kind == "b" for x in found):
        return _logical(_LOGIC[ufunc], *operands)
    unsure = either(*(either(x.open, np.asarray(x.radius) != 0) for x in found))
    return TracedArray.of(given(ufunc(*(x.value for x in found))).but(open=unsure))


def _extreme(ufunc: np.ufunc, *operands: Any) -> TracedArray:
    return TracedArray.of(decisions.extreme(ufunc, *enclosures(operands)), float_name(*operands))


def _remainder(ufunc: np.ufunc, step: np.ufunc, a: Enclosure, b: Enclosure) -> Enclosure:
    if a.is_given and b.is_given:
        value, unsure = ufunc(a.value, b.value), either(a.open, b.open)
        return Enclosure(value, relative=current().rounding, once=True, open=unsure)
    whole = decisions.stepped(step, arithmetic.divide(a, b))
    return arithmetic.subtract(a, arithmetic.multiply(whole, b))


def _power(ufunc: np.ufunc, base: Any, exponent: Any) -> TracedArray:
    rule = partial(elementary.power, literal=not isinstance(exponent, TracedArray))
    return computed(rule, ufunc, base, exponent)


def curve_rule(curve: elementary.Curve) -> Callable[[Any], TracedArray]:
    return lambda x: computed(partial(elementary.applied, curve), None, x)


def _on_floats(rule: Callable[[Enclosure], Enclosure], x: Any) -> TracedArray:
    return TracedArray.of(rule(*floats([x])))


RULES.update({f: partial(computed, rule, f) for f, rule in _ARITHMETIC.items()})
RULES.update({name: curve_rule(curve) for name, curve in elementary.CURVES.items()})
RULES.update({f: partial(_power, f) for f in (np.power, np.float_power)})
RULES.update({f: partial(_compare, f) for f in _RELATIONS})
RULES.update({f: partial(_logical, f) for f in _LOGIC.values()})
RULES.update({f: partial(_bitwise, f) for f in (*_LOGIC, np.left_shift, np.right_shift)})
RULES.update({f: partial(_extreme, f) for f in (np.maximum, np.minimum, np.fmax, np.fmin)})
for _test in (np.isnan, np.isinf, np.isfinite):
    RULES[_test] = partial(_on_floats, partial(decisions.classified, _test))
RULES[np.signbit] = partial(_on_floats, decisions.is_negative)
for _ufunc, _step in ((np.remainder, np.floor), (np.fmod, np.trunc)):
    RULES[_ufunc] = partial(computed, partial(_remainder, _ufunc, _step), _ufunc)


def power_of_two(exponent: Any) -> TracedArray:
    """Exact, for whole exponents."""
    return computed(partial(decisions.stepped, np.exp2, whole=False), None, exponent)


@rule_for(np.frexp)
def frexp(x: TracedArray) -> tuple[TracedArray, TracedArray]:
    step = partial(decisions.stepped, lambda sizes: np.frexp(sizes)[1] * 1.0)
    exponent = computed(step, None, np.abs(x)).astype(np.int32)
    return x / power_of_two(exponent), exponent


@rule_for(np.logaddexp)
def logaddexp(a: Any, b: Any) -> Any:
    top = _extreme(np.maximum, a, b)
    rest = np.log1p(np.exp(-np.abs(traced(a) - b)))
    if traced(a).size > 1 and traced(b).size > 1:  # no softplus, so log(1 + e) will do for it
        held = rest.read()
        rest = TracedArray.of(held.but(error=plus(held.error, 4 * current().rounding)), rest.name)
    return where(np.isinf(top), top, top + rest)


@rule_for(np.where)
def where(condition: Any, *branches: Any) -> Any:
    condition = traced(condition)
    if not branches:
        return np.nonzero(condition)
    if is_float(condition.name) and condition.read().is_given:
        raise TypeError(f"an array of {condition.name} is used as a condition")
    chosen = select(casts.as_bool(condition.read()), *enclosures(branches))
    return TracedArray.of(chosen, float_name(*branches))


@rule_for(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


@rule_for(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if type(low) is type(high) is int and traced(a).read().grain == 1:  # codes, which mostly fit
        codes = traced(a).read()
        if not (low <= codes.extent[0] and codes.extent[1] <= high):
            codes = decisions.extreme(lambda x: np.clip(x, low, high), codes)
        return TracedArray.of(codes, float_name(a))
    raised = traced(a) if low is None else _extreme(np.maximum, a, low)
    result = raised.copy() if high is None else _extreme(np.minimum, raised, high)
    if isinstance(low, TracedArray) or isinstance(high, TracedArray):
        return result
    return TracedArray.of(casts.still_exact(traced(a).read(), result.read()), result.name)


@rule_for(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    if not is_float(a.name) and decimals >= 0:
        return a.copy()
    return np.rint(a * 10.0**decimals) / 10.0**decimals if decimals else np.rint(a)


@rule_for(np.nan_to_num)
def nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    largest = Precision.of(x.name if x.name != "float64" else current().compute.dtype).largest
    result = where(np.isnan(x), nan, x)
    result = where(x == np.inf, largest if posinf is None else posinf, result)
    result = where(x == -np.inf, -largest if neginf is None else neginf, result)
    return result if copy else x.assign(result)


@rule_for(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    total: Any = 0.0
    for coefficient in p:
        total = total * traced(x) + coefficient
    return total


# In terms of the others. scipy's go by name, since it is slow to import.
RULES.update(
    {
        np.reciprocal: lambda x: 1 / x,
        np.tan: lambda x: np.sin(x) / np.cos(x),
        np.deg2rad: lambda x: x * (math.pi / 180),
        np.rad2deg: lambda x: x * (180 / math.pi),
        np.divmod: lambda a, b: (a // b, a % b),
        np.ldexp: lambda x, n: x * power_of_two(n),
        np.copysign: lambda x, y: where(np.signbit(y), -np.abs(x), np.abs(x)),
        np.heaviside: lambda x, at_0: where(x == 0, at_0, (np.sign(x) + 1) / 2),
        np.isneginf: lambda x: x == -np.inf,
        np.isposinf: lambda x: x == np.inf,
        np.fix: np.trunc,
        np.real: lambda x: x,
        np.astype: lambda x, dtype, copy=True: x.astype(dtype),
        "ndtr": lambda x: (1 + RULES["erf"](x * math.sqrt(0.5))) / 2,
        "log_expit": lambda x: -logaddexp(0.0, -x),
        "logit": lambda x: np.log(x / (1 - x)),
        "xlogy": lambda x, y: where((x == 0) & ~np.isnan(y), 0.0, x * np.log(y)),
    }
)

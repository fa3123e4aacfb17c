"""The comparison modes: the contract's derived bound, and TTK's rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from opconform._model.case import Tolerance
from opref.bounds import Estimate, margin, rejected
from opref.dtypes import (
    DTYPES,
    Array,
    bits,
    cast_to,
    components,
    dtype_name,
    finfo,
    holds_complex,
    is_float,
    round_to,
    widen,
)


@dataclass(frozen=True)
class Mismatch:
    """A failed comparison: the elements to blame, the error each may have, and the rule broken."""

    wrong: Array
    allowed: Array | float
    rule: str = ""


Mode = Callable[[Estimate, Array, Tolerance], Mismatch | None]


@dataclass(frozen=True)
class _Defaults:
    """What TTK's rules allow a dtype, unless a row or a plug-in says otherwise.

    Attributes:
        mixed: rtol, atol, and the floor of the cap on the largest error.
        close: Both rtol and ptol.
    """

    mixed: tuple[float, float, float] = (2**-10, 2**-16, 0.01)
    close: float = 1e-4
    stat_rel_err: float = 2**-13


_WIDE = _Defaults()
_NARROW = {
    "float16": _Defaults((2**-9, 2**-9, 0.1), 1e-3, 2**-10),
    "bfloat16": _Defaults((2**-6, 2**-6, 1.0), 1e-3, 2**-7),
    "float8_e4m3fn": _Defaults((2**-2, 2**-4, 1.0), 0.25, 2**-3),
    "float8_e5m2": _Defaults((2**-1, 2**-3, 0.1), 0.5, 2**-2),
}


def ulp(values: Array, dtype: str) -> Array:
    """The spacing of `dtype` at each of the float64 `values`."""
    if dtype in DTYPES and (table := DTYPES[dtype].table):
        return table.spacing(values)
    info = finfo(dtype)
    exponent = np.frexp(np.maximum(np.abs(values), float(info.tiny)))[1]
    return np.asarray(np.ldexp(float(info.eps), exponent - 1))


def distance(got: Array, golden: Array) -> Array:
    """abs(got - golden): 0 where both are NaN or the same infinity, else infinite for those."""
    if holds_complex(got):
        return np.asarray(distance(components(widen(got)), components(widen(golden))).max(axis=-1))
    got, golden = cast_to(got, "float64"), cast_to(golden, "float64")
    same = (got == golden) | (np.isnan(got) & np.isnan(golden))
    return np.where(same, 0.0, np.nan_to_num(np.abs(got - golden), nan=np.inf, posinf=np.inf))


@np.errstate(all="ignore")
def allowed_error(estimate: Estimate, got: Array) -> Array:
    """How far from the value the bound reaches, on the side where each element of `got` lies."""
    allowed = margin(estimate, dtype_name(got.dtype))
    if not estimate.span:
        return allowed
    (low, high), value = estimate.span, estimate.value.astype(np.float64)
    reach = np.where(cast_to(got, "float64") < value, value - low, high - value)
    return np.asarray(np.fmax(allowed, np.where(low < high, reach, 0)))


@np.errstate(all="ignore")
def in_span(estimate: Estimate, got: Array) -> Array:
    """A mask of the elements that lie in the estimate's span."""
    if not estimate.span:
        return np.zeros(got.shape, bool)
    only_span = Estimate(estimate.value, span=estimate.span)
    return np.asarray(~rejected(only_span, got) & (estimate.span[0] < estimate.span[1]))


def _bound(estimate: Estimate, got: Array, _: Tolerance) -> Mismatch | None:
    wrong = rejected(estimate, got)
    if not np.count_nonzero(wrong):
        return None
    return Mismatch(wrong, allowed_error(estimate, got))


def _binary(estimate: Estimate, got: Array, _: Tolerance) -> Mismatch | None:
    golden = round_to(estimate.value, dtype_name(got.dtype))
    both_nan = (got != got) & (golden != golden)
    wrong = np.asarray((bits(got) != bits(golden)) & ~both_nan & _judged(estimate, got))
    return Mismatch(wrong, 0.0, "binary needs equal bytes") if wrong.any() else None


def _close(estimate: Estimate, got: Array, given: Tolerance) -> Mismatch | None:
    dtype = dtype_name(got.dtype)
    default = _NARROW.get(dtype, _WIDE).close
    rtol, ptol = (default if x is None else x for x in (given.rtol, given.ptol))
    atol = 1e-8 if given.atol is None else given.atol
    golden = widen(round_to(estimate.value, dtype))
    allowed = atol + rtol * _finite_size(golden)
    wrong = np.asarray((distance(got, golden) > allowed) & _judged(estimate, got))
    if np.count_nonzero(wrong) / got.size <= ptol:
        return None
    return Mismatch(wrong, allowed, f"close lets {ptol * 100:g}% miss rtol {rtol:g}, atol {atol:g}")


def _mixed(estimate: Estimate, got: Array, given: Tolerance) -> Mismatch | None:
    dtype, own = dtype_name(got.dtype), given.standard or {}
    rtol, atol, floor = _NARROW.get(dtype, _WIDE).mixed
    rtol, atol = own.get("rtol", rtol), own.get("atol", atol)
    share = own.get("required_matched_ratio", 0.99)
    golden = _unrounded(estimate, dtype)
    error = np.where(_judged(estimate, got), distance(got, golden), 0.0)
    allowed = atol + rtol * _finite_size(golden)
    wrong = np.asarray(error > allowed)
    if np.count_nonzero(~wrong) / got.size < share:
        rule = f"mixed needs {share * 100:g}% within rtol {rtol:g}, atol {atol:g}"
        return Mismatch(wrong, allowed, rule)
    cap = max(floor, 32 * float(ulp(_finite_size(golden).flat[np.argmax(error)], dtype)))
    cap = own.get("max_abs_error_limit", cap)
    if error.max() > cap:
        return Mismatch(np.asarray(error > cap), cap, f"mixed caps every error at {cap:g}")
    return None


def _cosine(estimate: Estimate, got: Array, given: Tolerance) -> Mismatch | None:
    rtol = 0.01 if given.rtol is None else given.rtol
    golden = widen(round_to(estimate.value, dtype_name(got.dtype)))
    judged = np.broadcast_to(_judged(estimate, got), got.shape)
    if not judged.any():
        return None
    a, g = (x[judged] / np.abs(x[judged]).max() for x in (widen(got), golden))
    similarity = np.sum(a * g) / np.sqrt(np.sum(a * a) * np.sum(g * g))
    if 1 - similarity <= rtol:
        return None
    rule = f"cosine needs a similarity of {1 - rtol:g}, and it is {similarity:.6g}"
    if np.isnan(similarity):
        rule = "cosine fails whenever a side is all zero or not finite"
    return Mismatch(np.asarray((distance(got, golden) > 0) & judged), 0.0, rule)


def _stat_rel_err(estimate: Estimate, got: Array, given: Tolerance) -> Mismatch | None:
    dtype = dtype_name(got.dtype)
    limit = (given.standard or {}).get("threshold", _NARROW.get(dtype, _WIDE).stat_rel_err)
    golden = widen(round_to(estimate.value, dtype))
    scale = _finite_size(golden) + 1e-7
    error = np.where(_judged(estimate, got), distance(got, golden), 0.0) / scale
    if error.mean() < limit and error.max() < 10 * limit:
        return None
    rule = f"stat_rel_err needs a mean relative error below {limit:g}, and none ten times that"
    return Mismatch(np.asarray(error >= limit), limit * scale, rule)


def _quant(estimate: Estimate, got: Array, given: Tolerance) -> Mismatch | None:
    golden, ptol = round_to(estimate.value, dtype_name(got.dtype)), given.ptol or 0
    if is_float(dtype := dtype_name(got.dtype)) and DTYPES[dtype].bits <= 8:  # by their codes
        got, golden = got.view(np.int8), golden.view(np.int8)
        ptol = 1e-3 if given.ptol is None else ptol
    wrong = np.asarray((distance(got, golden) > 1) & ~np.asarray(estimate.unspecified))
    if np.count_nonzero(wrong) / got.size <= ptol:
        return None
    return Mismatch(wrong, 1.0, f"quant lets {ptol * 100:g}% differ by more than 1")


def _unrounded(estimate: Estimate, dtype: str) -> Array:
    """The wide golden, but infinite where the output's dtype overflows."""
    rounded = widen(round_to(estimate.value, dtype))
    return np.where(np.isfinite(rounded), estimate.value, rounded)


def _judged(estimate: Estimate, got: Array) -> Array:
    """A mask of the elements to compare, which leaves out what the contract leaves open."""
    excused = np.asarray(estimate.unspecified)
    for other in estimate.alternatives:
        excused = excused | (bits(got) == bits(round_to(other, dtype_name(got.dtype))))
    if estimate.span and not is_float(dtype_name(got.dtype)):  # no tolerance stands in for it
        excused = excused | in_span(estimate, got)
    return ~excused


def _finite_size(values: Array) -> Array:
    return np.where(np.isfinite(values), np.abs(values), 0.0)


MODES: Mapping[str, Mode] = {
    "bound": _bound,
    "close": _close,
    "mixed": _mixed,
    "binary": _binary,
    "cosine": _cosine,
}
_ALL_MODES = {**MODES, "stat_rel_err": _stat_rel_err, "quant": _quant, "requant": _quant}


@np.errstate(all="ignore")
def compare(mode: str, estimate: Estimate, got: Array, tolerance: Tolerance) -> Mismatch | None:
    if not got.size:
        return None
    own = (tolerance.standard or {}).get("mode")  # a golden plug-in's, which derives no bound
    # A rule for floats has nothing to say of quantised codes.
    if own and (mode == "bound" or (own == "quant" and mode != "binary")):
        mode = own
    if mode not in ("bound", "quant") and not is_float(dtype_name(got.dtype)):
        mode = "binary"
    return _ALL_MODES[mode](estimate, got, tolerance)

"""The values of a dtype that kernels get wrong, by kind. Each kind has ordinary company."""

import functools
import math
from collections.abc import Iterable
from math import inf, nan

import numpy as np

from opref.dtypes import (
    DTYPES,
    Array,
    bits,
    finfo,
    from_bits,
    is_complex,
    is_float,
    round_to,
    widen,
)

FLOAT_KINDS = ("special", "subnormal", "small", "large", "extreme", "tie", "wide")
INTEGER_KINDS = ("signs", "zero", "extreme", "wide")
ALL_KINDS = tuple(dict.fromkeys(FLOAT_KINDS + INTEGER_KINDS))

# Around where exp overflows or vanishes in float16, float32 and float64, alone or squared.
_LARGE = (4.5, 6, 9, 11, 12, 17, 20, 45, 80, 88, 89, 100, 104, 200, 720, 1e4)
# The fraction bits of float8, bfloat16, float16 and float32.
_FRACTIONS = (2, 3, 7, 10, 23)


def kinds_of(dtypes: Iterable[str]) -> list[str]:
    found = {
        k for t in dtypes for k in (FLOAT_KINDS if is_float(t) or is_complex(t) else INTEGER_KINDS)
    }
    return [kind for kind in ALL_KINDS if kind in found]


@functools.cache
def pool(kind: str, dtype: str) -> Array:
    if dtype == "bool":
        return np.array([False, True])
    if is_complex(dtype):  # each value as the real part, and as the imaginary part beside another
        parts = pool(kind, DTYPES[dtype].component.name)
        return np.stack([parts, np.roll(parts, 3)], axis=-1).view(DTYPES[dtype].numpy).ravel()
    return distinct(held(_floats(kind, dtype) if is_float(dtype) else _ints(kind, dtype), dtype))


def held(numbers: Iterable[float], dtype: str) -> Array:
    """`numbers` in `dtype`, without those that an integer type has no room for."""
    if not DTYPES[dtype].is_integer:
        return round_to(np.array(list(numbers), np.float64), dtype)
    least, greatest = DTYPES[dtype].limits
    return np.array([int(x) for x in numbers if least <= x <= greatest], DTYPES[dtype].numpy)


def around(points: Iterable[float], dtype: str) -> Array:
    """The value of `dtype` nearest to each point, and two neighbours on either side."""
    steps = range(-2, 3)
    if is_complex(dtype):
        return round_to(around(points, DTYPES[dtype].component.name), dtype)
    if not is_float(dtype):
        whole = (round(x) + step for x in points if math.isfinite(x) for step in steps)
        return distinct(held(whole, dtype))
    nearest = held(points, dtype)
    patterns = bits(nearest)
    near = np.concatenate([patterns + np.array(step).astype(patterns.dtype) for step in steps])
    values = from_bits(near, dtype)
    # Stepping down from zero wraps to NaN; what lies below it is the other sign.
    tiny = values[np.tile(widen(nearest) == 0, len(steps))]
    values = np.concatenate([values, round_to(-widen(tiny), dtype)])
    return distinct(values[~np.isnan(widen(values))])


def distinct(values: Array) -> Array:
    return np.asarray(values[np.sort(np.unique(bits(values), return_index=True)[1])])


def _both_signs(*magnitudes: float) -> list[float]:
    return [signed for x in magnitudes for signed in (x, -x)]


def _floats(kind: str, dtype: str) -> list[float]:
    info = finfo(dtype)
    most, tiny, eps = float(info.max), float(info.tiny), float(info.eps)
    least = float(info.smallest_subnormal) if DTYPES[dtype].table else tiny * eps
    match kind:
        case "special":
            return [nan, *_both_signs(inf, 0.0, 1, 0.5), 2, -3]
        case "subnormal":
            edges = (least, tiny / 4 + least, tiny - least, tiny, math.sqrt(tiny) / 3)
            return [*_both_signs(*edges, 1), 1.5 * tiny, 0.5, 64]
        case "small":
            small = (1.1 * 10.0**-k for k in (2, 3, 4, 5, 6, 8, 12, 18, 30))
            return _both_signs(*(x for x in small if x > tiny), 1, 1 + eps, 1 - eps)
        case "large":
            return [*_both_signs(*(x for x in _LARGE if x < most)), 1, -0.5]
        case "extreme":
            return _both_signs(most, 0.6 * most, 2 * most**0.5, 2 * most ** (1 / 3), 1, 0.5, 2)
        case "tie":
            narrower = (2.0**-n for n in _FRACTIONS if n < info.nmant)
            midpoints = [1 + k * ulp / 2 for ulp in narrower for k in (1, 3)]
            beside = [x + step for x in midpoints for step in (eps, -eps)]
            halves = (0.5, 1.5, 2.5, 0.5 - eps / 4, 1 / eps - 0.5, 1 / eps - 1.5, 1 / eps + 1)
            sums = (1, 1 + eps, 1 + 3 * eps, eps / 2, 0.25, 25)
            return [*_both_signs(*halves, *midpoints), *beside, *sums]
        case "wide":
            odd = (2.0 ** (n + 1) + 1 for n in (*_FRACTIONS, 31) if n < info.nmant)
            return [*_both_signs(1 + eps, 2 / eps - 1, math.pi), *odd, 1, 0.1]
    return [1, -1, 0.5, 2, -3]


def _ints(kind: str, dtype: str) -> list[float]:
    least, greatest = DTYPES[dtype].limits
    match kind:
        case "zero":
            return [0, *_both_signs(1, 7)]
        case "extreme":
            return [least or 1, least + 1, greatest, greatest - 1, greatest // 2 + 1, -1, 2]
        case "wide":  # beyond float types, and just past the ties of a detour through float32
            odd = (2**n + k for n in (8, 11, 24, 32, 53) for k in (0, 1, 3))
            return [*_both_signs(*odd, 2**30 + 2**22 + 1, 2**62 + 2**38 + 1), 1, 3]
    return _both_signs(1, 2, 3, 5, 6, 7)

"""CANN's 64-bit scales, which its matrix unit applies as it writes a result out.

Bits 13 to 31 are the top of a float32. Bits 37 to 45 are a signed offset, for an int8 result.
"""

import math
from typing import Any

import numpy as np

from opref._families.cube import shortened
from opref._families.linear_maps import values_of
from opref._families.marks import unspecified
from opref._ops._math import holds_floats
from opref._ops.quantisation._codes import code_limits, encoded
from opref.declare import Array
from opref.dtypes import DTYPES, is_float, widen

PACKED = ("uint64", "int64")
PACKED_SCALES = (
    "A scale of 64 bits is packed: bits 13 to 31 are the top 19 of a float32, and bits 37 to 45 a "
    "signed offset that is added to an int8 result."
)

_SCALE_BITS, _OFFSET_SHIFT, _IS_SIGNED = 0xFFFFE000, 37, 1 << 46
_OFFSETS = 512  # nine bits, which is also all that a scaled sum keeps before the offset
_USUAL_RESULT = 32


def factors(scale: Any) -> Any:
    """What a scale multiplies by, whether or not it is packed."""
    if holds_floats(scale):
        return scale
    low = (values_of(scale).astype(np.uint64) & _SCALE_BITS).astype(np.uint32)
    return np.asarray(low).view(np.float32).astype(np.float64)


def to_int8(sums: Any, scale: Any, offset: Any) -> Any:
    """A packed scale has its own offset. Float ones are packed first, which rounds both."""
    half = _OFFSETS // 2
    if holds_floats(scale):
        added = 0 if offset is None else np.clip(np.rint(values_of(offset)), -half, half - 1)
        scale = shortened(scale)
    else:
        field = (values_of(scale).astype(np.int64) >> _OFFSET_SHIFT) % _OFFSETS
        added = (field ^ half) - half
    steps = np.clip(encoded(sums * factors(scale), "int32"), -half, half - 1)
    return np.clip(steps + added, *code_limits("int8"))


def within_range(y: Any, dtype: str) -> Any:
    """Past the end of an 8-bit float, chips saturate or not as their mode says."""
    if DTYPES[dtype].bits > 8 or not is_float(dtype):
        return y
    return unspecified(y, np.abs(values_of(y)) > code_limits(dtype)[1])


def drawn_scales(
    like: Array, usual_sum: float, rng: "np.random.Generator", offsets: Array | None = None
) -> Array:
    """Packed scales of either sign, at which a sum of that size fits every result's dtype."""
    exponent = math.frexp(_USUAL_RESULT / usual_sum)[1] if 0 < usual_sum < math.inf else 0
    sizes = np.ldexp(rng.uniform(0.25, 1, like.shape), min(max(exponent, -100), 100))
    scales = np.asarray(sizes * rng.choice((1, 1, 1, -1), like.shape), np.float32)
    words = (scales.view(np.uint32) & _SCALE_BITS).astype(np.int64)
    if offsets is not None:
        whole = np.clip(np.rint(np.nan_to_num(widen(offsets))), -_OFFSETS // 2, _OFFSETS // 2 - 1)
        fields = np.resize(whole.astype(np.int64), like.shape) % _OFFSETS
        words = words | fields << _OFFSET_SHIFT | _IS_SIGNED
    return np.asarray(words).astype(like.dtype)


@np.errstate(all="ignore")
def usual_sum(a: Array, b: Array, terms: int) -> float:
    """The size of a sum of so many products of their elements, by a glance at each."""
    if not (a.size and b.size):
        return 0.0
    some = (widen(x.flat[:: x.size // 1024 + 1]).astype(np.float64) for x in (a, b))
    (mean_a, power_a), (mean_b, power_b) = ((x.mean(), np.square(x).mean()) for x in some)
    return float(abs(mean_a * mean_b) * terms + np.sqrt(power_a * power_b * terms))

"""The rule for kernels that overflow on the way to a finite result."""

from functools import partial

import numpy as np

from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._model.causes import Cause
from opref.declare import Trait
from opref.dtypes import Array, dtype_name, finfo, is_float

# No exponential overflows below this: exp does in float16 from 11 on, and the argument of gelu's
# tanh passes float32's limit of 88 at 10.
_LARGE = 4
# Controls clip the inputs to a moderate size: past where exp overflows in the tensor's own type,
# and short of where a sum, a square or a cube does.
_MODERATE = 1000
_MODERATE_IN_FLOAT16 = 30
# A float32 exp overflows at 88. These lie on either side, and between where a cube (41) and a
# square (256) overflow float16.
_AROUND_FLOAT32_EXP = (80, 200)


def intermediate_overflow(wrong: Mismatches) -> Cause | None:
    """A result is lost only at large inputs. An exponential loses it at moderate ones already."""
    context = wrong.context
    lost = ~np.isfinite(wrong.got) | (wrong.got == 0)
    if not (np.isfinite(wrong.expected) & lost).any() or not wrong.only_at(_is_large):
        return None
    exponential = Trait.EXPONENTIAL in wrong.traits
    right_if_moderate = context.passes(context.with_inputs(_clipped))
    if exponential and right_if_moderate and wrong.dtype == "float16":
        below, above = (
            context.with_inputs(partial(_clipped, float16_limit=limit))
            for limit in _AROUND_FLOAT32_EXP
        )
        right_if_moderate = not (context.passes(below) and context.fails(above))
    if exponential and not right_if_moderate:
        return Cause("exp-overflow", "wrong only for large inputs, whose exponential overflows")
    if right_if_moderate and wrong.only_at(_cube_overflows):
        text = "wrong only for inputs near the largest float"
        return Cause("mid-overflow", f"{text}: an intermediate overflows though the result fits")
    return None


def _is_large(x: Array) -> Array:
    return np.asarray(np.abs(as_float64(x)) >= _LARGE) & is_float(dtype_name(x.dtype))


def _cube_overflows(x: Array) -> Array:
    dtype = dtype_name(x.dtype)
    limit = float(finfo(dtype).max) ** (1 / 3) if is_float(dtype) else np.inf
    return np.asarray(np.abs(as_float64(x)) >= limit)


def _clipped(x: Array, float16_limit: float = _MODERATE_IN_FLOAT16) -> Array:
    if not is_float(dtype := dtype_name(x.dtype)):
        return x
    limit = float16_limit if dtype == "float16" else _MODERATE
    return np.clip(as_float64(x), -limit, limit)

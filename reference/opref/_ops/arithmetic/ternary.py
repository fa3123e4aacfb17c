"""Broadcasting operators on three tensors."""

from math import inf, nan

import numpy as np

from opref._families.general import Declarer
from opref._ops._math import holds_floats
from opref._ops._products import ANY_ORDER, also_admitting, plus, product
from opref.bounds._precision import precision
from opref.bounds._sums import overflows
from opref.declare import (
    FLOATS,
    Array,
    Estimate,
    Example,
    Input,
    Signature,
    Special,
    elementwise,
    signatures,
)

_HALVES = ("float16", "bfloat16")


@elementwise(
    Input("condition", "Picks x1 where it holds."),
    "x1",
    "x2",
    dtypes=(),
    signatures=signatures("bool T T -> T", T=(*FLOATS, "int8", "uint8", "int32", "int64")),
    broadcast=True,
    family="logical",
    formula="y = x1 if condition, else x2",
    specials=(Special((1, -0.0, nan), -0.0), Special((0, inf, 2), 2)),
    example=Example(([1, 0, 1], [[1, 2, 3], [4, 5, 6]], [-1])),
)
def select_v2(condition: Array, x1: Array, x2: Array) -> Array:
    """Pick each element from x1 or x2. The one that is not picked has no effect, even if NaN."""
    return np.where(condition, x1, x2)


def _clip(formula: str, *, reversed_gives: float) -> Declarer:
    return elementwise(
        "x",
        Input("clip_value_min", "The lower bound, lo."),
        Input("clip_value_max", "The upper bound, hi."),
        dtypes=(*FLOATS, "int32", "int64"),
        signatures=[Signature((each,) * 3, (each,), optional=True) for each in ("int8", "uint8")],
        broadcast=True,
        family="arithmetic",
        formula=f"lo = clip_value_min, hi = clip_value_max\n{formula}",
        specials=(
            Special((0, 2, -2), reversed_gives),
            Special((nan, -1, 1), nan),
            Special((0, nan, 1), nan),
            Special((0, -1, nan), nan),
            Special((-0.0, -1, 1), -0.0),
        ),
        example=Example(([-2, 0.5, 2, 0], [-1, -1, -1, 3], [1])),
    )


def _clipped(value: Array, *inputs: Array) -> Estimate:
    """A zero result may have either sign where the inputs hold both +0 and -0."""
    rivals = ((x == value) & (np.signbit(x) != np.signbit(value)) for x in inputs)
    return Estimate(value, signed_zero=np.asarray(sum(rivals) == 0))


@_clip("y = max(min(x, hi), lo)", reversed_gives=2)
def clip_by_value(x: Array, lo: Array, hi: Array) -> Estimate:
    """Limit x to a range. If the bounds are reversed, the lower one wins.

    A NaN in any input gives NaN. Between -0 and +0, either passes.
    """
    return _clipped(np.maximum(np.minimum(x, hi), lo), x, lo, hi)


@_clip("y = min(max(x, lo), hi)", reversed_gives=-2)
def clip_by_value_v2(x: Array, lo: Array, hi: Array) -> Estimate:
    """Limit x to a range. If the bounds are reversed, the upper one wins.

    A NaN in any input gives NaN. Between -0 and +0, either passes.
    """
    return _clipped(np.minimum(np.maximum(x, lo), hi), x, lo, hi)


@elementwise(
    "start",
    "end",
    Input("weight", "The share w of end. It is not clamped.", domain=(-0.5, 1.5)),
    signatures=signatures("H H float32 -> H", H=_HALVES),
    broadcast=True,
    family="arithmetic",
    formula="w = weight, d = end - start\ny = start + w * d if w < 0.5, else end + (w - 1) * d",
    bound=(
        "3u * ((1 + abs(w)) * abs(start) + 3 * abs(w) * abs(end)). That covers the three roundings "
        "of (w - 1) * d wherever abs(w) >= 0.5, so it admits either form, and also "
        "(1 - w) * start + w * end. Where an input is infinite or a term overflows float32, the "
        "infinity or NaN that any of these forms gives passes."
    ),
    boundaries={"weight": (-0.5, 0, 0.5, 1)},
    specials=(Special((1, 3, 0), 1), Special((1, 3, 2), 5), Special((1, 3, nan), nan)),
    example=Example(([0], [10], [0, 0.25, 1, 1.5])),
)
def lerp(start: Array, end: Array, w: Array) -> Estimate:
    """Interpolate linearly from start to end, or extrapolate beyond them."""
    size = (1 + np.abs(w)) * np.abs(start) + 3 * np.abs(w) * np.abs(end)
    low, high, _ = _lerp_forms(start, end, w)
    estimate = Estimate(np.where(w < 0.5, low, high), 3 * size, underflow=3, signed_zero=False)
    extreme = ~np.isfinite(size) | overflows(size + np.abs(end))
    if extreme.any():
        for form in _lerp_forms(*(x.astype(precision().dtype) for x in (start, end, w))):
            estimate = also_admitting(estimate, extreme & ~np.isfinite(form), form)
        # A fused multiply-add overflows in d alone.
        d = (end - start).astype(precision().dtype)
        for fused in (start + w * d, end + (w - 1) * d):
            estimate = also_admitting(estimate, extreme & ~np.isfinite(fused), fused)
    return estimate


def _lerp_forms(start: Array, end: Array, w: Array) -> tuple[Array, Array, Array]:
    d = end - start
    return start + w * d, end + (w - 1) * d, (1 - w) * start + w * end


def _scaled_sum(term: str, dtypes: tuple[str, ...], count: int, *specials: Special) -> Declarer:
    return elementwise(
        "input_data",
        "x1",
        "x2",
        Input("value", "The scale, as a tensor of one element.", scalar=True),
        dtypes=dtypes,
        signatures=signatures("H H H float32 -> H", H=_HALVES),
        broadcast=True,
        family="arithmetic",
        formula=f"y = input_data + {term}",
        bound=f"u * (abs(input_data) + {count} * abs({term})), by counting roundings. {ANY_ORDER}",
        specials=specials,
        example=Example(([1, 2], [3, 4], [2, -8], [0.5])),
    )


@_scaled_sum("value * x1 * x2", (*FLOATS, "int32"), 4, Special((1, inf, 2, 0), nan))
def addcmul(input_data: Array, x1: Array, x2: Array, value: Array) -> Array | Estimate:
    """Add a scaled product to input_data. Integers wrap."""
    if not holds_floats(value):
        return np.asarray(input_data + value.flat[0] * x1 * x2)
    return plus(input_data, product(value.flat[0], x1, x2))


@_scaled_sum("value * x1 / x2", FLOATS, 8, Special((1, 2, -0.0, 3), -inf))
def addcdiv(input_data: Array, x1: Array, x2: Array, value: Array) -> Estimate:
    """Add a scaled quotient to input_data. A zero divisor gives an infinity or NaN."""
    return plus(input_data, product(value.flat[0], x1, 1 / x2, roundings=4))

"""Evenly spaced numbers between two ends."""

import math
from collections.abc import Iterator

import numpy as np

from opref._ops._math import holds_floats
from opref._ops.indexing._moving import first, moving, one_value, result_shape
from opref.bounds._precision import precision
from opref.bounds._sums import headroom
from opref.declare import (
    FLOATS,
    Array,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Sample,
    Shape,
    Variant,
)

_ROUNDINGS = 10


def _calls(shape: Shape) -> Iterator[Sample]:
    for count in dict.fromkeys((min(math.prod(shape), 2**31 - 1), 2, 1)):
        yield Sample(((1,), (1,), (1,)), values={"num": [count]})


def _spaced(start: Array, stop: Array, num: Array, *, rounds: bool) -> Estimate:
    count, limits = one_value("num", num), precision()
    wide = start.dtype if holds_floats(start) else np.dtype(np.float64)
    low, high = first(start).astype(wide), first(stop).astype(wide)
    size, steps = np.abs(low) + np.abs(high), max(count - 1, 1)
    places = np.arange(count)
    value = np.where(places == steps, high, low + places * (high - low) / steps)
    inner = (places > 0) & (places < steps)
    error = np.where(inner, _ROUNDINGS * size, 0)
    if holds_floats(start):
        lost = np.asarray(not size <= headroom(_ROUNDINGS))
        return Estimate(value, error, inner * count, signed_zero=False, unspecified=lost)
    if size * limits.u > 1:  # float32 holds not even the ends
        error = _ROUNDINGS * size
    elif (high - low) % steps == 0:
        return Estimate(value.astype(start.dtype))
    ends = np.iinfo(start.dtype)
    least, most = (np.clip(value + k * limits.u * error, ends.min, ends.max) for k in (-1, 1))
    if rounds:
        value, least, most = (x + np.copysign(0.5, x) for x in (value, least, most))
    span = least.astype(start.dtype), most.astype(start.dtype)
    return Estimate(value.astype(start.dtype), span=span)


@moving(
    # A lone value is often an end of its domain, so the two domains share none.
    Input("start", "The first value.", scalar=True, domain=(-100, 90)),
    Input("stop", "The last value.", scalar=True, domain=(7, 60)),
    Input("num", "How many values there are.", const=True),
    output=Output("output"),
    dtypes="T T I -> T",
    taken=(*FLOATS, "int8", "uint8", "int16", "int32"),
    shapes=lambda start, stop, num: [result_shape([one_value("num", num)])],
    arrange=_calls,
    forms=(Form("1, 1, 1", values={"num": [70]}),),
    unprobed={"model": "its shape is given by a value, and has no named dimension"},
    formula="output[i] = start + i * (stop - start) / (num - 1)",
    bound=(
        f"The two ends are exact. Between them the error is at most {_ROUNDINGS}u * (abs(start) + "
        "abs(stop)): 5 roundings for the division, and one each for the difference, the two "
        "counts, the product and the sum. That admits stepping from either end. An integer result "
        "is the truncation of any such number, and is exact if the step is whole and float32 holds "
        "every term. All is unspecified unless abs(start) + abs(stop) is finite in float32."
    ),
    constraints=("num holds one value, which is not negative.",),
    variants=(
        Variant(
            "rounds_int16",
            "An int16 result is rounded to nearest, as by CANN's kernel before the 950.",
            lambda start, stop, num: _spaced(start, stop, num, rounds=start.dtype == np.int16),
        ),
    ),
    example=Example((1.0, 2.0, 5)),
)
def lin_space(start: Array, stop: Array, num: Array) -> Estimate:
    """Count from start to stop in equal steps. If num is 1, the result is start."""
    return _spaced(start, stop, num, rounds=False)

"""What a contract admits from a kernel that takes subnormal inputs for zero."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from opref import Operator
from opref.bounds import Estimate
from opref.dtypes import Array, finfo, is_float, widen
from opref.spec import Call

Evaluate = Callable[[Sequence[Array | None]], list[Estimate]]

_MOST_ALONE = 3


def flushed_readings(
    op: Operator,
    call: Call,
    inputs: Sequence[Array | None],
    dtypes: Collection[str],
    evaluate: Evaluate,
    usual: Sequence[Estimate],
) -> Iterator[list[Estimate]]:
    """The outputs with subnormals of `dtypes` flushed: in all inputs, and in each of a few alone.

    `usual` are the outputs that `evaluate` gives for the inputs as they are.
    """
    small = {}
    for i, (spec, x) in enumerate(zip(call.inputs, inputs, strict=True)):
        if spec and x is not None and spec.dtype in dtypes:
            mask = (x != 0) & (np.abs(x) < float(finfo(spec.dtype).tiny))
            if mask.any():
                small[i] = mask
    ways = [small] if small else []
    if 1 < len(small) <= _MOST_ALONE:
        ways += [{i: mask} for i, mask in small.items()]
    for way in ways:
        at_zero, mirrored, twice = (evaluate(_scaled(inputs, way, by)) for by in (0, -1, -2))
        yield at_zero
        among_many = not op.elementwise or len(way) > 2
        each = zip(usual, at_zero, mirrored, twice, call.outputs, strict=True)
        yield [
            _across_the_branch(own, zero, once, double, spec.dtype, among_many=among_many)
            for own, zero, once, double, spec in each
        ]


def _scaled(
    inputs: Sequence[Array | None], masks: dict[int, Array], factor: int
) -> list[Array | None]:
    return [
        np.where(masks[i], x * factor, x) if x is not None and i in masks else x
        for i, x in enumerate(inputs)
    ]


@np.errstate(all="ignore")
def _across_the_branch(
    usual: Estimate,
    at_zero: Estimate,
    mirrored: Estimate,
    twice: Estimate,
    dtype: str,
    *,
    among_many: bool,
) -> Estimate:
    """The result if a comparison sees zero, and the branch that it takes gets the value itself.

    That may be the branch for the other sign. So near zero it is a straight line, whose value at x
    is the reflection of its value at -x. A jump at zero has no such reading.

    With `among_many`, several subnormals tie in a maximum or the like, and any of them may win.
    """
    if not is_float(dtype) or usual.test or mirrored.value.shape != usual.value.shape:
        return at_zero
    value, centre = widen(usual.value), widen(at_zero.value)
    step = widen(mirrored.value) - centre
    # A float64 step may have been rounded to a subnormal.
    slack = np.abs(step) / 4 + np.finfo(np.float64).smallest_subnormal * (centre == 0)
    straight = np.abs(widen(twice.value) - centre - 2 * step) <= slack
    reflected = np.where(straight & (step != 0), centre - step, centre)
    span = None
    if among_many and usual.error is None:
        tie = straight & (centre == 0)
        low, high = (np.where(tie, end(value, reflected), 0) for end in (np.fmin, np.fmax))
        span = low, high
    if mirrored.error is None:
        return Estimate(reflected, span=span)
    error, underflow = (np.where(straight, x, 0) for x in (mirrored.error, mirrored.underflow))
    return Estimate(reflected, error, underflow)

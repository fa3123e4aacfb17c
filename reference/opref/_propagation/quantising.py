"""The rules behind `opref._families.steps` and `marks.unspecified`, for numpy's traced arrays."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opref._propagation.enclosure import between, either, given
from opref._propagation.numpy_front import TracedArray, traced
from opref._propagation.rules import casts, decisions
from opref._propagation.trace import current
from opref.dtypes import Array


def stepped(x: TracedArray, step: Callable[[Array], Array], *, whole: bool) -> TracedArray:
    return TracedArray.of(decisions.stepped(step, casts.as_floats(x.read()), whole=whole))


def exact(x: TracedArray) -> TracedArray:
    return TracedArray.of(given(x.read().value).but(open=x.read().open), x.name)


def unspecified(x: TracedArray, where: Any) -> TracedArray:
    if (mask := _possibly(where)) is False:
        return x
    held = x.read()
    return TracedArray.of(held.but(open=either(held.open, np.broadcast_to(mask, x.shape))), x.name)


def or_between(x: TracedArray, low: float, high: float, where: Any) -> TracedArray:
    if (mask := _possibly(where)) is False:
        return x
    held = casts.as_floats(x.read())
    least, most = held.limits()
    least, most = (
        np.where(mask, np.fmin(least, low), least),
        np.where(mask, np.fmax(most, high), most),
    )
    return TracedArray.of(between(held.value, least, most, open=held.open))


@contextlib.contextmanager
def short_sums(bits: int) -> Iterator[None]:
    trace = current()
    usual = trace.accumulate
    trace.accumulate = replace(usual, u=max(usual.u, 2.0**-bits))
    try:
        yield
    finally:
        trace.accumulate = usual


def _possibly(condition: Any) -> Any:
    """Where it holds or is too close to call, as False if that is nowhere."""
    held = traced(condition).read()
    return either(held.value, held.open)

"""Results of a chip that has no infinity or NaN: it gives the largest number, and zero."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from opref.bounds import Estimate
from opref.dtypes import Array, finfo
from opref.spec import Call


def saturated_inputs(
    call: Call, inputs: Sequence[Array | None], dtypes: Collection[str]
) -> list[Array | None] | None:
    """As such a chip may read them, or None if that changes nothing."""
    read = [
        _saturated(x, spec.dtype)
        if x is not None and spec and spec.dtype in dtypes and not np.isfinite(x).all()
        else x
        for x, spec in zip(inputs, call.inputs, strict=True)
    ]
    return None if all(one is other for one, other in zip(read, inputs, strict=True)) else read


def or_saturated(estimate: Estimate, dtype: str) -> Estimate:
    """Also admits the saturated form of each infinity, NaN and overflow that it admits."""
    if estimate.test:
        return estimate
    top, more = float(finfo(dtype).max), []
    for value in _values(estimate):
        if not (fits := np.abs(value) <= top).all():
            # Elsewhere it repeats a result that passes anyway.
            saturated = np.where(fits, estimate.value, _saturated(value, dtype))
            more.append(Estimate(saturated, signed_zero=fits))
    return replace(estimate, others=(*estimate.others, *more))


def _values(estimate: Estimate) -> Iterator[Array]:
    for value in (estimate.value, *estimate.alternatives, *(estimate.span or ())):
        yield np.broadcast_to(value, estimate.value.shape)
    for other in estimate.others:
        yield from _values(other)


def _saturated(values: Array, dtype: str) -> Array:
    top = float(finfo(dtype).max)
    held = np.clip(np.where(np.isnan(values), 0.0, values.astype(np.float64)), -top, top)
    return np.asarray(held).astype(values.dtype)

"""The indices that argmax, top-k and sorting give: any candidate that could be best passes."""

import numpy as np

from opref._propagation.enclosure import NO_CHOICE, Enclosure, between, either, is_set
from opref._propagation.rules.decisions import extreme
from opref._propagation.rules.movement import spread_over
from opref._propagation.trace import current
from opref.dtypes import Array

# Past so many candidates, every index between the first and the last of them passes.
MOST_CHOICES = 16


def best(x: Enclosure, axis: int, *, largest: bool) -> Enclosure:
    """argmax or argmin, with the axis kept. NaN is best either way."""
    current().folds.append(x.value.shape[axis])
    value = (np.argmax if largest else np.argmin)(x.value, axis, keepdims=True)
    low, high = _keys(x, descending=not largest)
    if not x.is_finite:
        low, high = (np.where(np.isnan(x.value), np.inf, key) for key in (low, high))
    candidates = high >= low.max(axis, keepdims=True)
    unsure = _slices_with(x.open, x, axis)
    counts = np.count_nonzero(candidates, axis, keepdims=True)
    if not (counts > 1).any():
        return Enclosure(value, once=True, open=unsure)
    last = x.value.shape[axis] - 1 - np.flip(candidates, axis).argmax(axis, keepdims=True)
    choices = []
    for turn in range(min(int(counts.max()), MOST_CHOICES)):
        found = candidates.argmax(axis, keepdims=True)
        choices.append(np.where(turn < counts, found, value))
        np.put_along_axis(candidates, found, False, axis)
    return _among(value, choices, choices[0], last, counts > MOST_CHOICES, unsure)


def ranked(x: Enclosure, axis: int, *, descending: bool, count: int | None = None) -> Enclosure:
    """The indices that sort along an axis, or the first `count` of them."""
    length = x.value.shape[axis]
    current().folds.append(length)
    low, high = (np.moveaxis(key, axis, -1) for key in _keys(x, descending=descending))
    keys = np.moveaxis(x.value, axis, -1)
    order = np.argsort(keys[..., ::-1] if descending else keys, -1, kind="stable")
    order = length - 1 - order[..., ::-1] if descending else order
    low, high = (np.take_along_axis(key, order, -1) for key in (low, high))
    ranks = np.arange(length)[:count]
    # An element can take a rank if it can equal the value that a kernel has there.
    least, most = (np.sort(key, -1)[..., ranks] for key in (low, high))
    before = np.maximum.accumulate(high, -1)
    after = np.minimum.accumulate(low[..., ::-1], -1)[..., ::-1]
    value, choices, further = order[..., ranks], [], np.zeros(least.shape, bool)
    for distance in range(1, MOST_CHOICES // 2 + 2):
        down, up = np.maximum(ranks - distance, 0), np.minimum(ranks + distance, length - 1)
        further = ((ranks >= distance) & (before[..., down] >= least)) | (
            (ranks + distance < length) & (after[..., up] <= most)
        )
        if not further.any() or distance > MOST_CHOICES // 2:
            break
        for other in (down, up):
            fits = (high[..., other] >= least) & (low[..., other] <= most)
            choices.append(np.where(fits, order[..., other], value))
    value, further, *choices = (np.moveaxis(y, -1, axis) for y in (value, further, *choices))
    # Libraries disagree on where NaN goes.
    unsure = _slices_with(either(x.open, not x.is_finite and np.isnan(x.value)), x, axis)
    if not choices:
        return Enclosure(value, once=True, open=unsure)
    first = np.where(further, 0, np.min([value, *choices], 0))
    last = np.where(further, length - 1, np.max([value, *choices], 0))
    slices = np.expand_dims(np.arange(keys[..., 0].size).reshape(keys.shape[:-1]), axis)
    return _among(value, choices, first, last, further, unsure).but(rankings=slices)


def in_order(x: Enclosure, axis: int) -> Enclosure:
    """The values, sorted upward."""
    current().folds.append(x.value.shape[axis])
    result = extreme(lambda values: np.sort(values, axis), x)
    return result.but(open=_slices_with(x.open, x, axis))


def _keys(x: Enclosure, *, descending: bool) -> tuple[Array, Array]:
    """The ends of each element's range, turned so that they rise."""
    if x.is_float or not x.is_given:
        low, high = x.limits()
        return (-high, -low) if descending else (low, high)
    keys = ~x.value if descending else x.value
    return keys, keys


def _slices_with(mask: Array | bool, x: Enclosure, axis: int) -> Array | bool:
    return spread_over(mask, x.value).any(axis, keepdims=True) if is_set(mask) else False  # type: ignore[return-value]


def _among(
    value: Array, choices: list[Array], first: Array, last: Array, many: Array, unsure: Array | bool
) -> Enclosure:
    result = between(value, first * 1.0, last * 1.0, grain=1.0, open=unsure)
    return result.but(choices=(np.where(many, NO_CHOICE, choices[0]), *choices[1:]))

"""CANN's layout of microscaling scales: those of two neighbouring blocks lie side by side."""

from typing import Any

import numpy as np

from opref._ops.quantisation._blocks import count_of
from opref.declare import Shape

LEAST_SCALE = 2.0**-127  # the byte 0


def paired_shape(shape: Shape, axis: int, block: int) -> Shape:
    return (*shape[:axis], count_of(shape[axis], 2 * block), *shape[axis + 1 :], 2)


def paired(scales: Any, axis: int) -> Any:
    before, count, after = scales.shape[:axis], scales.shape[axis], scales.shape[axis + 1 :]
    if count % 2:
        scales = np.concatenate([scales, np.full((*before, 1, *after), LEAST_SCALE)], axis)
    return np.moveaxis(scales.reshape(*before, count_of(count, 2), 2, *after), axis + 1, -1)


def unpaired(stored: Any, axis: int, count: int) -> Any:
    """The inverse of `paired`, for so many blocks."""
    shape = (*stored.shape[:axis], 2 * stored.shape[axis], *stored.shape[axis + 1 : -1])
    whole = np.moveaxis(stored, -1, axis + 1).reshape(shape)
    return whole[(*[slice(None)] * axis, slice(count))]

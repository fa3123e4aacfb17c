"""Between a logical array, which has one element for each value, and what lies in memory.

References, data and comparisons see logical arrays only. A tensor is stored as it is, unless its
format is blocked or its dtype is narrower than a byte.
"""

import math

import numpy as np

from opconform._model.formats import BLOCKED_FORMATS, USUAL, Blocking
from opref.dtypes import DTYPES, Array, Shape, pack, unpack

PLAIN = "ND"


def is_encoded(dtype: str, format: str) -> bool:
    return format != PLAIN or DTYPES[dtype].bits < 8


def stored_as(
    shape: Shape, dtype: str, format: str, blocking: Blocking = USUAL
) -> tuple[Shape, str]:
    """The shape and the dtype of what `encode` gives."""
    blocked = stored_shape(shape, dtype, format, blocking)
    if DTYPES[dtype].bits < 8:
        return (DTYPES[dtype].size_of(math.prod(blocked)),), "uint8"
    return blocked, dtype


def encode(values: Array, dtype: str, format: str, blocking: Blocking = USUAL) -> Array:
    if format != PLAIN:
        values = BLOCKED_FORMATS[format].blocked(blocking).arrange(values)
    return pack(values) if DTYPES[dtype].bits < 8 else values


def decode(
    stored: Array, shape: Shape, dtype: str, format: str, blocking: Blocking = USUAL
) -> Array:
    values = _unpacked(stored, stored_shape(shape, dtype, format, blocking), dtype)
    if format == PLAIN:
        return values
    return BLOCKED_FORMATS[format].blocked(blocking).restore(values, shape)


def padding(stored: Array, shape: Shape, dtype: str, format: str, blocking: Blocking) -> Array:
    """The elements of a blocked tensor's padding, as a flat array."""
    blocked = BLOCKED_FORMATS[format].blocked(blocking)
    values = _unpacked(stored, blocked.stored_shape(shape, dtype), dtype)
    if values.size == math.prod(shape):
        return values.ravel()[:0]
    marks = np.ascontiguousarray(blocked.arrange(_all_set(shape, dtype)))
    return np.asarray(values[marks.view(np.uint8)[..., :: marks.itemsize] == 0])


def fill_padding(
    stored: Array, byte: int, shape: Shape, dtype: str, format: str, blocking: Blocking
) -> None:
    """Put `byte` throughout a padding that is zero."""
    data = np.ascontiguousarray(encode(_all_set(shape, dtype), dtype, format, blocking))
    stored.view(np.uint8)[...] |= ~data.view(np.uint8) & byte


def stored_shape(shape: Shape, dtype: str, format: str, blocking: Blocking = USUAL) -> Shape:
    """In elements of the dtype, packed or not."""
    if format == PLAIN:
        return shape
    return BLOCKED_FORMATS[format].blocked(blocking).stored_shape(shape, dtype)


def _all_set(shape: Shape, dtype: str) -> Array:
    kind = DTYPES[dtype].numpy
    return np.broadcast_to(np.full(kind.itemsize, 0xFF, np.uint8).view(kind), shape)


def _unpacked(stored: Array, shape: Shape, dtype: str) -> Array:
    return unpack(stored, shape, dtype) if DTYPES[dtype].bits < 8 else stored

"""Between a logical array, which has one element for each value, and what lies in memory.

References, data and comparisons see logical arrays only. A tensor is stored as it is, unless its
format is blocked or its dtype is narrower than a byte.
"""

import math

import numpy as np

from opconform._model.formats import BLOCKED_FORMATS
from opref.dtypes import DTYPES, Array, Shape, bits, pack, unpack

PLAIN = "ND"


def is_encoded(dtype: str, format: str) -> bool:
    return format != PLAIN or DTYPES[dtype].bits < 8


def stored_as(shape: Shape, dtype: str, format: str) -> tuple[Shape, str]:
    """The shape and the dtype of what `encode` gives."""
    blocked = stored_shape(shape, dtype, format)
    if DTYPES[dtype].bits < 8:
        return (DTYPES[dtype].size_of(math.prod(blocked)),), "uint8"
    return blocked, dtype


def encode(values: Array, dtype: str, format: str) -> Array:
    if format != PLAIN:
        values = BLOCKED_FORMATS[format].arrange(values)
    return pack(values) if DTYPES[dtype].bits < 8 else values


def decode(stored: Array, shape: Shape, dtype: str, format: str) -> Array:
    values = _unpacked(stored, stored_shape(shape, dtype, format), dtype)
    return values if format == PLAIN else BLOCKED_FORMATS[format].restore(values, shape)


def spoiled_padding(stored: Array, shape: Shape, dtype: str, format: str) -> int:
    """How many elements of a blocked format's padding are not zero."""
    if format == PLAIN:
        return 0
    values = _unpacked(stored, stored_shape(shape, dtype, format), dtype)
    blocked = BLOCKED_FORMATS[format]
    clean = blocked.arrange(blocked.restore(values, shape))
    return int(np.count_nonzero(bits(clean) != bits(values)))


def stored_shape(shape: Shape, dtype: str, format: str) -> Shape:
    """In elements of the dtype, packed or not."""
    return shape if format == PLAIN else BLOCKED_FORMATS[format].stored_shape(shape, dtype)


def _unpacked(stored: Array, shape: Shape, dtype: str) -> Array:
    return unpack(stored, shape, dtype) if DTYPES[dtype].bits < 8 else stored

"""Elements that are narrower than a byte, as they lie in memory and in files."""

import math

import numpy as np

from opref.dtypes._records import DTYPES, dtype_name
from opref.dtypes._rounding import Array, Shape, bits


def pack(values: Array) -> Array:
    """The bytes of a 4-bit or 1-bit array in C order, as a flat array of uint8.

    The first of two elements takes the low half of a byte, as in ONNX, DLPack, PyTorch and CANN.
    After an odd count, the spare half is zero. Single bits too start at the low end.
    """
    if (width := DTYPES[name := dtype_name(values.dtype)].bits) >= 8:
        raise TypeError(f"only 4-bit and 1-bit elements are packed, not {name}")
    codes = bits(values).ravel()
    if width == 1:
        return np.packbits(codes & 1, bitorder="little")
    packed = codes[::2] & 0xF
    packed[: codes.size // 2] |= codes[1::2] << 4
    return packed


def unpack(packed: Array, shape: Shape, dtype: str) -> Array:
    """The inverse of `pack`. It ignores the spare bits of the last byte."""
    record, count = DTYPES[dtype], math.prod(shape)
    if record.bits >= 8:
        raise TypeError(f"only 4-bit and 1-bit elements are packed, not {dtype}")
    if packed.nbytes != (due := record.size_of(count)):
        raise ValueError(f"{count} elements of {dtype} take {due} bytes, not {packed.nbytes}")
    pairs = np.ascontiguousarray(packed).view(np.uint8).ravel()
    if record.bits == 1:
        return (
            np.unpackbits(pairs, count=count, bitorder="little").view(record.numpy).reshape(shape)
        )
    codes = np.empty(count, np.uint8)
    codes[::2], codes[1::2] = pairs & 0xF, pairs[: count // 2] >> 4
    return codes.view(record.numpy).reshape(shape)

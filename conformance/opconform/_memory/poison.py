"""What memory holds where no data lies, so that a kernel which touches it shows."""

from opref.dtypes import DTYPES, is_float

# A poison is named by the leading byte of each element, and a call is made under them in turn.
# In every float type the first is NaN, the second large and the third large and negative. So no
# expected value equals all three, and a maximum or minimum that drops NaN still meets one.
NAN, HIGH, LOW = POISONS = (0xFF, 0x5A, 0xDA)
# Below 0.1 in every float type, so that it swallows no term that is added to it.
SMALL = 0x2C

# By an element's size, how many bytes hold its sign and most of its exponent, and carry no mark.
LEADING_BYTES = {1: 0, 2: 1, 4: 1, 8: 2}
# Coprime, so that two regions which share their bytes under one poison differ under the others.
_MARKS = {NAN: 31, HIGH: 29, LOW: 27}


def poison_element(poison: int, dtype: str, region: int | None) -> int:
    """The bits of each element of one region, such as the gaps of the second tensor.

    The trailing bytes mark the region. Were they all alike, a kernel that overruns an input and
    an output together would copy one guard onto the other unseen. With no region, or a byte that
    is not one of `POISONS`, every byte is that one.
    """
    record = DTYPES[dtype]
    size = record.size_of(1)
    # A float of one byte has no room for a mark in a NaN.
    bare_nan = poison == NAN and is_float(dtype) and size == 1
    if region is None or poison not in _MARKS or bare_nan:
        return int.from_bytes(bytes([poison]) * size)
    if poison == LOW and not record.has_negatives:  # these have nothing lower
        return 0
    mark = poison ^ (1 + region % _MARKS[poison])
    leading = LEADING_BYTES[size]
    return int.from_bytes(bytes([poison]) * leading + bytes([mark]) * (size - leading))

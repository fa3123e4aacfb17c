"""What memory holds where no data lies, so that a kernel which touches it shows."""

import numpy as np

from opref.dtypes import DTYPES, DType, Kind, bits, is_float, round_to

# A poison is named by the leading byte of each element, and a call is made under them in turn.
# In every float type that has such values the first is NaN, the second large and the third large
# and negative. So no expected value equals all three, and a maximum or minimum that drops NaN
# still meets one.
NAN, HIGH, LOW = POISONS = (0xFF, 0x5A, 0xDA)
# Below 0.1 in every float type, so that it swallows no term that is added to it.
SMALL = 0x2C

# By an element's size, how many bytes hold its sign and most of its exponent, and carry no mark.
LEADING_BYTES = {1: 0, 2: 1, 4: 1, 8: 2}
# Coprime, so that two regions which share their bytes under one poison differ under the others.
_MARKS = {NAN: 31, HIGH: 29, LOW: 27}
_PAIR_MARKS = {NAN: 16, HIGH: 15, LOW: 13}


def poison_element(poison: int, dtype: str, region: int | None) -> int:
    """The bits of each element of one region, such as the gaps of the second tensor.

    The trailing bytes mark the region. Were they all alike, a kernel that overruns an input and
    an output together would copy one guard onto the other unseen. With no region, or a byte that
    is not one of `POISONS`, every byte is that one.
    """
    record = DTYPES[dtype]
    size = record.size_of(1)
    if poison not in _MARKS:
        return int.from_bytes(bytes([poison]) * size)
    if poison == NAN and is_float(dtype) and record.bits == 8:  # with no room for a mark
        return int(bits(round_to(np.nan, dtype))) | (0xFF if record.has_negative_zero else 0)
    if region is None:
        return int.from_bytes(bytes([poison]) * size)
    if record.bits == 1:  # no bit is the same under the first two poisons
        return {NAN: 0xFF, HIGH: 0, LOW: 1 + region % 253}[poison] ^ region % 256
    if record.bits < 8:
        return _pair(poison, record, region)
    if record.table:  # the order of its patterns is not that of its values
        signed = record.table.values * (1 if poison == HIGH else -1)
        return int(np.flatnonzero((signed >= 8) & (signed < np.inf))[region % _MARKS[poison]])
    mark = poison ^ (1 + region % _MARKS[poison])
    if record.only_powers:  # its first bit belongs to the exponent
        return mark | 0x80 if poison == HIGH else mark & 0x1F
    if poison == LOW and not record.has_negatives:  # these have nothing lower
        return 0
    leading = LEADING_BYTES[size]
    return int.from_bytes(bytes([poison]) * leading + bytes([mark]) * (size - leading))


def _pair(poison: int, record: DType, region: int) -> int:
    """A byte of two 4-bit elements. In each, two bits tell the poison and two mark the region."""
    lead = {NAN: 0xCC, HIGH: 0x44, LOW: 0x88 if record.kind is Kind.SIGNED else 0}[poison]
    mark = region % _PAIR_MARKS[poison]
    return lead | mark >> 2 << 4 | mark & 3

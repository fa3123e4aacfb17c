"""Numbers that programs written against release 0.1.0 exchange with the reference.

No declaration mentions them.
"""

from opref.dtypes import KNOWN_DTYPES

# What `Refused.status` gives.
STATUS_NULL, STATUS_INVALID = 161001, 161002


def dtype_numbered(number: int) -> str:
    """For calls such as ``opref.cast(x, dst_type=1)``, which number dtypes as CANN does."""
    return {record.cann: name for name, record in KNOWN_DTYPES.items()}[number]

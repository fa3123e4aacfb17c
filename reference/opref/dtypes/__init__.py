"""Element types: what is known of each, and rounding to them."""

from opref.dtypes._groups import (
    COMPLEXES,
    FLOAT8S,
    FLOATS,
    INTEGERS,
    QUANTISED,
    REALS,
    SIGNED,
    UNSIGNED,
)
from opref.dtypes._packing import pack, unpack
from opref.dtypes._records import (
    DTYPES,
    KNOWN_DTYPES,
    DType,
    Kind,
    dtype_name,
    finfo,
    holds_complex,
    is_complex,
    is_float,
)
from opref.dtypes._rounding import (
    Array,
    Shape,
    bits,
    cast_to,
    components,
    from_bits,
    round_to,
    widen,
)

__all__ = [
    "COMPLEXES",
    "DTYPES",
    "FLOAT8S",
    "FLOATS",
    "INTEGERS",
    "KNOWN_DTYPES",
    "QUANTISED",
    "REALS",
    "SIGNED",
    "UNSIGNED",
    "Array",
    "DType",
    "Kind",
    "Shape",
    "bits",
    "cast_to",
    "components",
    "dtype_name",
    "finfo",
    "from_bits",
    "holds_complex",
    "is_complex",
    "is_float",
    "pack",
    "round_to",
    "unpack",
    "widen",
]

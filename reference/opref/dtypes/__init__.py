"""Element types: what is known of each, and rounding to them."""

from opref.dtypes._groups import FLOAT8S, FLOATS, INTEGERS, REALS, SIGNED, UNSIGNED
from opref.dtypes._records import (
    DTYPES,
    KNOWN_DTYPES,
    DType,
    Kind,
    dtype_name,
    finfo,
    is_complex,
    is_float,
)
from opref.dtypes._rounding import Array, Shape, bits, cast_to, components, round_to, widen

__all__ = [
    "DTYPES",
    "FLOAT8S",
    "FLOATS",
    "INTEGERS",
    "KNOWN_DTYPES",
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
    "is_complex",
    "is_float",
    "round_to",
    "widen",
]

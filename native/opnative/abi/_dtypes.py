"""numpy dtypes and their DLPack codes."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

_CODES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "complex64": (5, 64),
    "complex128": (5, 128),
    "bool": (6, 8),
    "float8_e4m3fn": (10, 8),
    "float8_e5m2": (12, 8),
}
_NAMES = {code: name for name, code in _CODES.items()}


def as_dtype(value: Any) -> np.dtype[Any]:
    """Like `np.dtype`, but knows the names of ml_dtypes and does not read None as float64."""
    if value is None:
        raise TypeError("None is not a dtype")
    if isinstance(value, str) and value.startswith(("bfloat", "float8")):
        import ml_dtypes  # noqa: F401  (registers the names with numpy)
    dtype: np.dtype[Any] = np.dtype(value)
    return dtype


@functools.cache
def to_code(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The DLPack type code and the bits of `dtype`."""
    if dtype.name not in _CODES or not dtype.isnative:
        raise TypeError(f"the C ABI cannot describe dtype {dtype}")
    return _CODES[dtype.name]


def name_of_code(code: int, bits: int) -> str:
    if (code, bits) not in _NAMES:
        raise TypeError(f"no dtype has the DLPack code {code} and {bits} bits")
    return _NAMES[code, bits]

"""numpy dtypes and their DLPack codes, as the records of `opref.dtypes` give them."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from opref.dtypes import DType


def records() -> Mapping[str, DType]:
    from opref.dtypes import KNOWN_DTYPES  # on first use, to keep `import opnative` light

    return KNOWN_DTYPES


def as_dtype(value: Any) -> np.dtype[Any]:
    """Like `np.dtype`, but knows the names of ml_dtypes and does not read None as float64."""
    if value is None:
        raise TypeError("None is not a dtype")
    if isinstance(value, str):
        import ml_dtypes  # noqa: F401  (registers its names with numpy)
    dtype: np.dtype[Any] = np.dtype(value)
    return dtype


@functools.cache
def to_code(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The DLPack type code and the bits of `dtype`."""
    record = records().get(dtype.name)
    if record is None or record.dlpack is None or not dtype.isnative:
        raise TypeError(f"the C ABI cannot describe dtype {dtype}")
    return record.dlpack, record.bits


@functools.cache
def record_of_code(code: int, bits: int) -> DType | None:
    return next((r for r in records().values() if (r.dlpack, r.bits) == (code, bits)), None)


def name_of_code(code: int, bits: int) -> str:
    if record := record_of_code(code, bits):
        return record.name
    raise TypeError(f"no dtype has the DLPack code {code} and {bits} bits")

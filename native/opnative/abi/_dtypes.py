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
        record = records().get(value)  # which also registers the names of ml_dtypes with numpy
        value = record.scalar if record and record.scalar else value
    dtype: np.dtype[Any] = np.dtype(value)
    return dtype


@functools.cache
def to_code(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The DLPack type code and the bits of `dtype`."""
    record = next((r for r in records().values() if r.scalar is dtype.type), None)
    record = record or records().get(dtype.name)
    if record is None or record.dlpack is None or not dtype.isnative:
        raise TypeError(f"the C ABI cannot describe dtype {dtype}")
    return record.dlpack, record.bits


def is_packed(dtype: np.dtype[Any]) -> bool:
    """Whether the C ABI has two elements in a byte, where an array has one."""
    return to_code(dtype)[1] < 8


@functools.cache
def record_of_code(code: int, bits: int) -> DType | None:
    return next((r for r in records().values() if (r.dlpack, r.bits) == (code, bits)), None)


def name_of_code(code: int, bits: int) -> str:
    if record := record_of_code(code, bits):
        return record.name
    raise TypeError(f"no dtype has the DLPack code {code} and {bits} bits")

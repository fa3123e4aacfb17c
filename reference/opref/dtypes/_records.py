"""One record for each element type. Everything else asks these, and names no dtype."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property
from typing import Any

import ml_dtypes
import numpy as np

from opref.dtypes._tables import FLOAT4_E1M2, HIFLOAT8, FloatTable


class Kind(Enum):
    FLOAT = auto()
    SIGNED = auto()
    UNSIGNED = auto()
    BOOL = auto()
    COMPLEX = auto()


@dataclass(frozen=True)
class DType:
    """An element type. Tensors and signatures refer to it by its name.

    Attributes:
        bits: Of one element in storage. Narrower ones than a byte are packed there.
        scalar: The numpy type that holds one value. Without one or a `table`, the dtype is known
            by name only: a row that has it is unsupported rather than invalid.
        aliases: Other spellings that case files use.
        overflows_to_nan: It is a float type with NaN, but without infinities.
        saturates: It is a float type with neither, so it stops at its largest value.
        has_negative_zero: False where that pattern of bits is the NaN, or where there is no sign.
        only_powers: It is a bare exponent, without a sign or a zero.
        cann: CANN's code for it, if any.
        dlpack: DLPack's code for it, if any, which goes with `bits`.
        mxnet: MXNet's code for it, if any.
        table: Its values, if no numpy type has them. An array then holds opaque bytes, which
            `widen` reads and `round_to` makes.
    """

    name: str
    kind: Kind
    bits: int
    scalar: type | None = None
    aliases: tuple[str, ...] = ()
    overflows_to_nan: bool = False
    cann: int | None = None
    dlpack: int | None = None
    mxnet: int | None = None
    saturates: bool = False
    has_negative_zero: bool = True
    only_powers: bool = False
    table: FloatTable | None = None

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The dtype of a logical array, which has one element for each value."""
        if self.table:  # not integers, on which arithmetic would go wrong in silence
            return np.dtype([(self.name, "V1")])
        if self.scalar is None:
            raise TypeError(f"opconform has no dtype {self.name}")
        return np.dtype(self.scalar)

    @cached_property
    def in_numpy(self) -> bool:
        """Whether numpy has it without ml_dtypes, and so can save, load and exchange it."""
        return not self.table and self.numpy.type.__module__ == "numpy"

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in (Kind.SIGNED, Kind.UNSIGNED)

    @property
    def has_negatives(self) -> bool:
        return self.kind not in (Kind.UNSIGNED, Kind.BOOL) and not self.only_powers

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        least = -(1 << self.bits - 1) if self.kind is Kind.SIGNED else 0
        return least, least + (1 << self.bits) - 1

    @property
    def component(self) -> "DType":
        """The type of the real and the imaginary part of a complex one."""
        return DTYPES[f"float{self.bits // 2}"]

    def size_of(self, count: int) -> int:
        """The bytes that so many elements take in storage."""
        return -(-count * self.bits // 8)


_FLOAT, _SIGNED, _UNSIGNED, _BOOL, _COMPLEX = Kind

# fmt: off
_RECORDS = (
    DType("float32", _FLOAT, 32, np.float32, ("fp32", "f32", "float"), cann=0, dlpack=2, mxnet=0),
    DType("float16", _FLOAT, 16, np.float16, ("fp16", "f16", "half"), cann=1, dlpack=2, mxnet=2),
    DType("bfloat16", _FLOAT, 16, ml_dtypes.bfloat16, ("bf16", "bfp16"), cann=27, dlpack=4),
    DType("float64", _FLOAT, 64, np.float64, ("fp64", "f64", "double"), cann=11, dlpack=2, mxnet=1),
    DType("float8_e4m3fn", _FLOAT, 8, ml_dtypes.float8_e4m3fn, ("fp8_e4m3fn", "f8_e4m3fn"),
          overflows_to_nan=True, cann=36, dlpack=10),
    DType("float8_e5m2", _FLOAT, 8, ml_dtypes.float8_e5m2, ("fp8_e5m2", "f8_e5m2"),
          cann=35, dlpack=12),
    DType("int8", _SIGNED, 8, np.int8, ("s8", "i8", "qint8"), cann=2, dlpack=0, mxnet=5),
    DType("int16", _SIGNED, 16, np.int16, ("s16", "i16"), cann=6, dlpack=0),
    DType("int32", _SIGNED, 32, np.int32, ("s32", "i32", "qint32"), cann=3, dlpack=0, mxnet=4),
    DType("int64", _SIGNED, 64, np.int64, ("s64", "i64"), cann=9, dlpack=0, mxnet=6),
    DType("uint8", _UNSIGNED, 8, np.uint8, ("u8", "quint8"), cann=4, dlpack=1, mxnet=3),
    DType("uint16", _UNSIGNED, 16, np.uint16, ("u16",), cann=7, dlpack=1),
    DType("uint32", _UNSIGNED, 32, np.uint32, ("u32",), cann=8, dlpack=1),
    DType("uint64", _UNSIGNED, 64, np.uint64, ("u64",), cann=10, dlpack=1),
    DType("bool", _BOOL, 8, np.bool_, cann=12, dlpack=6, mxnet=7),
    DType("complex32", _COMPLEX, 32, ml_dtypes.complex32, ("c32", "chalf"), cann=33, dlpack=5),
    DType("complex64", _COMPLEX, 64, np.complex64, ("c64", "cfloat"), cann=16, dlpack=5),
    DType("complex128", _COMPLEX, 128, np.complex128, ("c128", "cdouble"), cann=17, dlpack=5),
    DType("float8_e4m3fnuz", _FLOAT, 8, ml_dtypes.float8_e4m3fnuz, ("fp8_e4m3fnuz", "f8_e4m3fnuz"),
          overflows_to_nan=True, has_negative_zero=False, dlpack=11),
    DType("float8_e5m2fnuz", _FLOAT, 8, ml_dtypes.float8_e5m2fnuz, ("fp8_e5m2fnuz", "f8_e5m2fnuz"),
          overflows_to_nan=True, has_negative_zero=False, dlpack=13),
    DType("float8_e8m0", _FLOAT, 8, ml_dtypes.float8_e8m0fnu,
          ("fp8_e8m0", "f8_e8m0", "float8_e8m0fnu"),
          overflows_to_nan=True, has_negative_zero=False, only_powers=True, cann=37, dlpack=14),
    DType("float4_e2m1", _FLOAT, 4, ml_dtypes.float4_e2m1fn,
          ("fp4_e2m1", "f4_e2m1", "float4_e2m1fn", "fp4_e2m1fn", "f4_e2m1fn"),
          saturates=True, cann=40, dlpack=17),
    DType("int4", _SIGNED, 4, ml_dtypes.int4, ("s4", "i4"), cann=29, dlpack=0),
    DType("uint4", _UNSIGNED, 4, ml_dtypes.uint4, ("u4",), dlpack=1),
    DType("uint1", _UNSIGNED, 1, ml_dtypes.uint1, ("u1", "s1", "int1"), cann=30),
    DType("hifloat8", _FLOAT, 8, aliases=("hif8", "hifp8"), cann=34, has_negative_zero=False,
          table=HIFLOAT8),
    DType("float4_e1m2", _FLOAT, 4, cann=41, saturates=True, table=FLOAT4_E1M2,
          aliases=("fp4_e1m2", "f4_e1m2", "float4_e1m2fn", "fp4_e1m2fn", "f4_e1m2fn")),

    DType("hifloat4", _FLOAT, 4),
)
# fmt: on

# Every dtype that has a name, and those of them that tensors can have.
KNOWN_DTYPES: Mapping[str, DType] = {record.name: record for record in _RECORDS}
DTYPES: Mapping[str, DType] = {each.name: each for each in _RECORDS if each.scalar or each.table}

_NAMES = {record.numpy: name for name, record in DTYPES.items()}
_ALL_FLOATS = frozenset(name for name, record in DTYPES.items() if record.kind is Kind.FLOAT)
_ALL_COMPLEX = frozenset(name for name, record in DTYPES.items() if record.kind is Kind.COMPLEX)


def dtype_name(dtype: np.dtype[Any]) -> str:
    return _NAMES.get(dtype) or dtype.name


def is_float(dtype: str) -> bool:
    return dtype in _ALL_FLOATS


def is_complex(dtype: str) -> bool:
    return dtype in _ALL_COMPLEX


def holds_complex(values: Any) -> bool:
    """Like `numpy.iscomplexobj`, which does not know complex32."""
    return np.iscomplexobj(values) or getattr(values, "dtype", None) == DTYPES["complex32"].numpy


@cache
def finfo(dtype: str) -> Any:
    """Like `numpy.finfo`, for every float type here. A complex one has that of its parts."""
    dtype = DTYPES[dtype].component.name if is_complex(dtype) else dtype
    if table := DTYPES[dtype].table:
        return table.limits
    return ml_dtypes.finfo(DTYPES[dtype].numpy)  # type: ignore[no-untyped-call]

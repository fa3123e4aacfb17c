"""The parameters of an aclnn function, and a short way to write each kind."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from opconform._mappings.conversions import UNCHANGED, Conversion
from opconform._mappings.records import Param, Role

CUBE_MATH_TYPE = "cubeMathType"


class CType(StrEnum):
    """As a header writes it, without `const`."""

    TENSOR = "aclTensor*"
    TENSOR_LIST = "aclTensorList*"
    SCALAR = "aclScalar*"
    SCALAR_LIST = "aclScalarList*"
    INT_ARRAY = "aclIntArray*"
    BOOL_ARRAY = "aclBoolArray*"
    DTYPE = "aclDataType"
    INT32 = "int32_t"
    INT64 = "int64_t"
    INT8 = "int8_t"
    BOOL = "bool"
    FLOAT = "float"
    DOUBLE = "double"
    STRING = "char*"

    @property
    def is_pointer(self) -> bool:
        return self.endswith("*")


_ROLES = {
    CType.TENSOR: Role.TENSOR,
    CType.TENSOR_LIST: Role.TENSOR_LIST,
    CType.SCALAR: Role.SCALAR,
    CType.DTYPE: Role.DTYPE,
}
_HANDLES = (
    CType.TENSOR,
    CType.TENSOR_LIST,
    CType.SCALAR,
    CType.SCALAR_LIST,
    CType.INT_ARRAY,
    CType.BOOL_ARRAY,
)


@dataclass(frozen=True, kw_only=True)
class CParam(Param):
    type: CType
    const: bool

    @property
    def declaration(self) -> str:
        """As in the header: ``const aclTensor* self``."""
        return f"const {self.type} {self.name}" if self.const else f"{self.type} {self.name}"


def may_be_null(name: str) -> bool:
    """CANN marks such a parameter by its name."""
    return name.endswith(("Optional", "OptionalRef"))


def value(type: CType, name: str, target: str, conversion: Conversion = UNCHANGED) -> CParam:
    """The contract's attribute or input `target`."""
    return _param(type, name, const=type in _HANDLES, target=target, conversion=conversion)


def tensor(name: str, target: str) -> CParam:
    return value(CType.TENSOR, name, target)


def scalar(name: str, target: str, conversion: Conversion = UNCHANGED) -> CParam:
    return value(CType.SCALAR, name, target, conversion)


def fixed(type: CType, name: str, number: int) -> CParam:
    """The contract applies only if the parameter is `number`."""
    return _param(type, name, const=type in _HANDLES, fixed=number)


def unmapped(type: CType, name: str) -> CParam:
    """Nothing of the contract's. A row's value is passed on, and a tensor must be NULL."""
    return _param(type, name, const=type in _HANDLES)


def without_effect(type: CType, name: str) -> CParam:
    """A switch that changes no result. It is off, unless a row sets it."""
    return _param(type, name, const=False, fixed=0, also=(1,))


def cube_math_type() -> CParam:
    """It is 0, unless a row allows a lower precision. The bound then follows."""
    return _param(CType.INT8, CUBE_MATH_TYPE, const=False, fixed=0, also=(1, 2, 3, 4))


def output(name: str, position: int = 0, *, const: bool = False) -> CParam:
    """Some headers declare an output `const`, since the descriptor is not what changes."""
    return _param(CType.TENSOR, name, const=const, output=position)


def output_list(name: str, position: int = 0) -> CParam:
    return _param(CType.TENSOR_LIST, name, const=True, output=position)


def updated(
    name: str, target: str, position: int, *, const: bool = False, type: CType = CType.TENSOR
) -> CParam:
    """The input `target`, which the output at `position` replaces."""
    return _param(type, name, const=const, target=target, output=position)


def output_dtype(name: str, position: int = 0) -> CParam:
    """A dtype to compute in, which must be that of the output."""
    return _param(CType.DTYPE, name, const=False, output=position)


def _param(type: CType, name: str, **fields: Any) -> CParam:
    role = _ROLES.get(type, Role.VALUE)
    return CParam(name, role, type=type, optional=may_be_null(name), **fields)

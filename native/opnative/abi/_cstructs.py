"""The structures and prototypes of opconform.h, in ctypes."""

from __future__ import annotations

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    Union,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
    string_at,
)
from typing import Any, TypeVar

ABI_VERSION = 1  # what opc_abi_version returns, whichever later ones a library has too
MAX_RANK = 8
DEVICE_CPU = 1
INFER = -1
WORKSPACE_ALIGNMENT = 64
FORMATS = {
    "ND": 2, "NCHW": 0, "NHWC": 1, "HWCN": 16, "NDHWC": 27, "NCDHW": 30,
    "NC1HWC0": 3, "NDC1HWC0": 32, "FRACTAL_Z": 4, "FRACTAL_NZ": 29,
}  # fmt: skip


class CDType(Structure):
    _fields_ = (("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16))


class CTensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("dtype", CDType),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class CPayload(Union):
    _fields_ = (
        ("i", c_int64),
        ("f", c_double),
        ("s", c_char_p),
        ("dtype", CDType),
        ("ints", POINTER(c_int64)),
        ("floats", POINTER(c_double)),
    )


class CValue(Structure):
    _fields_ = (("type", c_int32), ("count", c_int32), ("payload", CPayload))


class CTensorInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("description", c_char_p),
        ("flags", c_uint32),
        ("updates", c_char_p),
    )


class CAttrInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("description", c_char_p),
        ("type", c_int32),
        ("default_value", CValue),
        ("choices", c_char_p),
    )


class COpInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("summary", c_char_p),
        ("inputs", POINTER(CTensorInfo)),
        ("num_inputs", c_int32),
        ("outputs", POINTER(CTensorInfo)),
        ("num_outputs", c_int32),
        ("attrs", POINTER(CAttrInfo)),
        ("num_attrs", c_int32),
        ("flags", c_uint32),
        ("count_attr", c_char_p),
        ("contract", c_char_p),
    )


class CCall(Structure):
    _fields_ = (
        ("op", c_int32),
        ("num_inputs", c_int32),
        ("num_outputs", c_int32),
        ("num_attrs", c_int32),
        ("inputs", POINTER(POINTER(CTensor))),
        ("outputs", POINTER(POINTER(CTensor))),
        ("attrs", POINTER(CValue)),
    )


class CLayout(Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("format", c_int32),
        ("storage_ndim", c_int64),
        ("storage_shape", POINTER(c_int64)),
    )


class CContext(Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("device_type", c_int32),
        ("device_id", c_int64),
        ("stream", c_void_p),
        ("input_lengths", POINTER(c_int32)),
        ("output_lengths", POINTER(c_int32)),
        ("input_layouts", POINTER(POINTER(CLayout))),
        ("output_layouts", POINTER(POINTER(CLayout))),
    )


class CDevice(Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("device_type", c_int32),
        ("count", CFUNCTYPE(c_int32)),
        ("allocate", CFUNCTYPE(c_int32, c_int64, c_uint64, POINTER(c_void_p))),
        ("deallocate", CFUNCTYPE(None, c_int64, c_void_p)),
        ("upload", CFUNCTYPE(c_int32, c_int64, c_void_p, c_void_p, c_uint64)),
        ("download", CFUNCTYPE(c_int32, c_int64, c_void_p, c_void_p, c_uint64)),
        ("create_stream", CFUNCTYPE(c_int32, c_int64, POINTER(c_void_p))),
        ("destroy_stream", CFUNCTYPE(None, c_int64, c_void_p)),
        ("synchronize", CFUNCTYPE(c_int32, c_int64, c_void_p)),
    )


class CLibraryInfo(Structure):
    _fields_ = (("struct_size", c_uint32), ("abi_version", c_int32), ("device", c_void_p))


_S = TypeVar("_S", bound=Structure)


def read_struct(kind: type[_S], address: int) -> _S:
    """A copy of a structure that starts with its size, with zeros for the fields that it lacks."""
    size = min(c_uint32.from_address(address).value, sizeof(kind))
    return kind.from_buffer_copy(string_at(address, size).ljust(sizeof(kind), b"\0"))


# The required functions: result type, then argument types.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "opc_abi_version": (c_int32,),
    "opc_op_count": (c_int32,),
    "opc_op_info": (POINTER(COpInfo), c_int32),
    "opc_release": (None, c_void_p),
    "opc_last_error": (c_char_p,),
}
PROTOTYPES_1: dict[str, tuple[Any, ...]] = {
    "opc_plan": (c_int32, POINTER(CCall), POINTER(c_uint64), POINTER(c_void_p)),
    "opc_run": (c_int32, c_void_p, POINTER(CCall), c_void_p, c_uint64),
}
PROTOTYPES_2: dict[str, tuple[Any, ...]] = {
    "opc_library_info": (c_void_p,),
    "opc_plan2": (c_int32, POINTER(CCall), POINTER(CContext), POINTER(c_uint64), POINTER(c_void_p)),
    "opc_run2": (c_int32, c_void_p, POINTER(CCall), POINTER(CContext), c_void_p, c_uint64),
}

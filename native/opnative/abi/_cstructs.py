"""The structures and prototypes of opconform.h, in ctypes."""

from __future__ import annotations

from ctypes import (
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
)
from typing import Any

ABI_VERSION = 1
MAX_RANK = 8
DEVICE_CPU = 1
INFER = -1
WORKSPACE_ALIGNMENT = 64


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


# The required functions: result type, then argument types.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "opc_abi_version": (c_int32,),
    "opc_op_count": (c_int32,),
    "opc_op_info": (POINTER(COpInfo), c_int32),
    "opc_plan": (c_int32, POINTER(CCall), POINTER(c_uint64), POINTER(c_void_p)),
    "opc_run": (c_int32, c_void_p, POINTER(CCall), c_void_p, c_uint64),
    "opc_release": (None, c_void_p),
    "opc_last_error": (c_char_p,),
}

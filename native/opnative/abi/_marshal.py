"""Conversions between Python objects and the structures of the C ABI."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opnative.abi import _cstructs as c
from opnative.abi._address import address_of
from opnative.abi._attrs import complete_attrs
from opnative.abi._dtypes import as_dtype, is_packed, name_of_code, to_code
from opnative.abi._info import (
    Array,
    AttrInfo,
    AttrType,
    OpFlag,
    OpInfo,
    StoredTensor,
    TensorFlag,
    TensorInfo,
    TensorSpec,
)


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _name(raw: bytes | None) -> str:
    if not raw:
        raise ValueError("a name is missing")
    return text(raw)


def _items(pointer: Any, count: int) -> list[Any]:
    if count < 0 or (count and not pointer):
        raise ValueError(f"an array of {count} entries is missing")
    return list(pointer[:count]) if count else []


def _read_default(value: c.CValue) -> Any:
    payload = value.payload
    match value.type:
        case 0:
            return None
        case AttrType.INT:
            return payload.i
        case AttrType.FLOAT:
            return payload.f
        case AttrType.BOOL:
            return bool(payload.i)
        case AttrType.STRING:
            return text(payload.s)
        case AttrType.DTYPE:
            return name_of_code(payload.dtype.code, payload.dtype.bits)
    return tuple(
        _items(payload.ints if value.type == AttrType.INTS else payload.floats, value.count)
    )


def _read_attr(raw: c.CAttrInfo) -> AttrInfo:
    name = _name(raw.name)
    if raw.default_value.type not in (0, raw.type):
        raise ValueError(f"the default of {name!r} is not of its declared type")
    choices = tuple(word.strip() for word in text(raw.choices).split(",")) if raw.choices else ()
    kind = AttrType(raw.type)
    return AttrInfo(name, text(raw.description), kind, _read_default(raw.default_value), choices)


def _read_tensor(raw: c.CTensorInfo) -> TensorInfo:
    updates = text(raw.updates) or None
    return TensorInfo(_name(raw.name), text(raw.description), TensorFlag(raw.flags), updates)


def read_op_info(index: int, raw: c.COpInfo) -> OpInfo:
    """Copies a description; raises ValueError or TypeError if it is malformed."""
    info = OpInfo(
        index=index,
        name=_name(raw.name),
        summary=text(raw.summary),
        inputs=tuple(map(_read_tensor, _items(raw.inputs, raw.num_inputs))),
        outputs=tuple(map(_read_tensor, _items(raw.outputs, raw.num_outputs))),
        attrs=tuple(map(_read_attr, _items(raw.attrs, raw.num_attrs))),
        flags=OpFlag(raw.flags),
        count_attr=text(raw.count_attr) or None,
        contract=text(raw.contract or raw.name),
    )
    for output in info.outputs:
        if output.updates and output.updates not in [tensor.name for tensor in info.inputs]:
            raise ValueError(f"{output.name!r} updates {output.updates!r}, which is no input")
    if info.count_attr and info.count_attr not in [attr.name for attr in info.attrs]:
        raise ValueError(f"the count {info.count_attr!r} is no attribute")
    return info


def _int64s(values: Sequence[int]) -> Any:
    return (ctypes.c_int64 * len(values))(*values)


def _allocation(array: Array, start: int) -> int:
    """The lowest address at which `array`, at `start`, or an array that it is a view of starts."""
    base: Any = array.base
    while base is not None:
        if isinstance(base, np.ndarray):
            start = min(start, address_of(base))
        base = getattr(base, "base", None)
    return start


def pack_tensor(value: Array | TensorSpec | StoredTensor) -> c.CTensor:
    """A 4-bit array, which is not packed, gives only its shape and dtype."""
    shape = value.shape
    tensor = c.CTensor(None, c.DEVICE_CPU, 0, len(shape), _c_dtype(value.dtype), _int64s(shape))
    if isinstance(value, StoredTensor):
        tensor.data = _address_of_stored(value)
    elif isinstance(value, np.ndarray) and not is_packed(value.dtype):
        size, strides = value.itemsize, value.strides
        if math.gcd(size, *strides) != size:
            raise ValueError(f"strides {strides} are not whole {value.dtype} elements")
        tensor.strides = _int64s([stride // size for stride in strides])
        # A real offset, so that a library that ignores it is caught. `data` stays aligned.
        address = address_of(value)
        tensor.byte_offset = offset = (address - _allocation(value, address)) // size * size
        tensor.data = address - offset
    return tensor


def _address_of_stored(tensor: StoredTensor) -> int:
    count = math.prod(tensor.storage_shape or tensor.shape)
    size = -(-count * to_code(tensor.dtype)[1] // 8)
    if tensor.data.nbytes != size or not tensor.data.flags.c_contiguous:
        raise ValueError(f"{count} elements of {tensor.dtype} need a dense array of {size} bytes")
    return address_of(tensor.data)


@functools.cache
def _c_dtype(dtype: np.dtype[Any]) -> c.CDType:
    """Shared, since a structure copies it."""
    return c.CDType(*to_code(dtype), 1)


def tensor_to_infer() -> c.CTensor:
    return c.CTensor(None, c.DEVICE_CPU, 0, c.INFER, c.CDType(), _int64s([0] * c.MAX_RANK))


def spec_of(tensor: c.CTensor) -> TensorSpec:
    dtype = as_dtype(name_of_code(tensor.dtype.code, tensor.dtype.bits))
    return TensorSpec(tuple(tensor.shape[: tensor.ndim]), dtype)


def _pack_value(kind: AttrType, value: Any) -> c.CValue:
    packed = c.CValue(kind)
    if kind is AttrType.FLOAT:
        packed.payload.f = value
    elif kind is AttrType.STRING:
        packed.payload.s = value.encode()
    elif kind is AttrType.DTYPE:
        packed.payload.dtype = c.CDType(*to_code(as_dtype(value)), 1)
    elif kind is AttrType.INTS:
        packed.count, packed.payload.ints = len(value), _int64s(value)
    elif kind is AttrType.FLOATS:
        packed.count, packed.payload.floats = len(value), (ctypes.c_double * len(value))(*value)
    else:
        packed.payload.i = value
    return packed


def const_slots(info: OpInfo, count: int, lengths: Sequence[int] | None) -> set[int]:
    """Which of a call's `count` inputs are const."""
    lists = [i for i, tensor in enumerate(info.inputs) if tensor.is_list]
    each = (count - len(info.inputs)) // max(len(lists), 1) + 1
    lengths = lengths or [each] * len(info.inputs)
    flat: list[TensorInfo] = []
    for i, tensor in enumerate(info.inputs):
        if not tensor.is_list:
            flat.append(tensor)
        elif i == lists[0]:
            flat += [info.inputs[j] for turn in range(count) for j in lists if turn < lengths[j]]
    return {slot for slot, tensor in enumerate(flat[:count]) if tensor.const}


def _pointers(tensors: Sequence[c.CTensor | None]) -> Any:
    entries: list[Any] = [None if tensor is None else ctypes.pointer(tensor) for tensor in tensors]
    return (ctypes.POINTER(c.CTensor) * len(tensors))(*entries)


def pack_call(
    info: OpInfo,
    inputs: Sequence[c.CTensor | None],
    outputs: Sequence[c.CTensor | None],
    attrs: Mapping[str, Any],
) -> c.CCall:
    """The call refers to the given tensors, and keeps them alive."""
    given = complete_attrs(info, attrs)
    values = [_pack_value(attr.type, given[attr.name]) for attr in info.attrs]
    counts = len(inputs), len(outputs), len(values)
    packed = (c.CValue * len(values))(*values)
    return c.CCall(info.index, *counts, _pointers(inputs), _pointers(outputs), packed)

"""Sees what users pass as numpy arrays, without copying."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from opnative.abi import _cstructs as c
from opnative.abi._dtypes import as_dtype, record_of_code, to_code
from opnative.abi._errors import InputError
from opnative.abi._info import Array

# Where the DLTensor lies in each kind of capsule.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}


class _AsUnsigned:
    """Wraps a DLPack producer, and relabels a dtype that numpy refuses as an unsigned one."""

    def __init__(self, producer: Any) -> None:
        self.producer = producer
        self.dtype: str | None = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.producer.__dlpack__(**options)
        api, boxed = ctypes.pythonapi, ctypes.py_object(capsule)
        get_name, get_pointer = api["PyCapsule_GetName"], api["PyCapsule_GetPointer"]
        get_name.restype, get_pointer.restype = ctypes.c_char_p, ctypes.c_void_p
        name = get_name(boxed)
        if name in _TENSOR_OFFSETS:
            dtype = c.CTensor.from_address(get_pointer(boxed, name) + _TENSOR_OFFSETS[name]).dtype
            record = record_of_code(dtype.code, dtype.bits)
            if record and record.scalar and not record.in_numpy:
                self.dtype = record.name
                dtype.code, _ = to_code(np.dtype(np.uint8))
        return capsule


def _from_dlpack(producer: Any) -> Array:
    try:
        return np.from_dlpack(producer)
    except (BufferError, RuntimeError):
        relabelled: Any = _AsUnsigned(producer)
    array = np.from_dlpack(relabelled)
    return array.view(as_dtype(relabelled.dtype or array.dtype))


def is_tensor(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) or hasattr(value, "__dlpack__")


def as_array(value: Any, what: str) -> Array:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if not is_tensor(value):
        kind = type(value).__name__
        raise InputError(f"{what} must be a numpy array or a DLPack tensor, not {kind}")
    return _from_dlpack(value)


def as_outputs(out: Any, op: str) -> list[Array]:
    values = out if isinstance(out, list | tuple) else [out]
    if any(isinstance(value, np.generic) for value in values):
        raise InputError(f"{op}: out must be an array; a numpy scalar cannot be written")
    return [as_array(value, f"{op}: out") for value in values]


def as_const(value: Any, what: str) -> Array:
    """An input such as `axes`, for which plain numbers and lists of them will do."""
    if is_tensor(value):
        return as_array(value, what)
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be a tensor, a number or a list of numbers, not {value!r}")
    return array.astype(np.int64 if array.dtype.kind != "f" or not array.size else np.float32)


def scalar_like(value: float, dtype: np.dtype[Any]) -> Array:
    """A Python number as a tensor of `dtype`. Floats round; integers must hold it exactly."""
    if dtype.kind in "biu":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= value <= high or value != int(value):
            raise ValueError(f"{value!r} is not a value of {dtype}, the dtype of the other operand")
    with np.errstate(over="ignore"):
        return np.array(value if dtype.kind in "biu" else float(value), dtype)


def as_inputs(values: Sequence[Any], names: Sequence[str], op: str) -> list[Array | None]:
    """Arrays for `values`. Python numbers take the dtype of the first tensor that is not bool."""
    arrays: list[Any] = [
        value
        if value is None or type(value) in (bool, int, float)
        else as_array(value, f"{op}: input {name}")
        for value, name in zip(values, names, strict=True)
    ]
    dtypes = [x.dtype for x in arrays if isinstance(x, np.ndarray) and x.dtype != bool]
    for i, value in enumerate(arrays):
        if type(value) in (int, float) and dtypes:
            arrays[i] = scalar_like(value, dtypes[0])
        elif value is not None:
            arrays[i] = np.asarray(value)
    return arrays


def is_describable(array: Array) -> bool:
    """Whether the C ABI can take the array as it lies in memory."""
    whole = not any(stride % (array.itemsize or 1) for stride in array.strides)
    return whole and array.flags.aligned and array.dtype.isnative


def describable(array: Array | None) -> Array | None:
    """The array itself, or a copy if it is misaligned or byte-swapped."""
    if array is None or is_describable(array):
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")

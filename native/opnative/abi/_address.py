"""The address of an array's data, which each call needs for each of its tensors.

`array.ctypes.data` builds a Python object first, and takes ten times as long as reading the
pointer from the array's C structure. That decides the cost of a small call: see
benchmarks/call_cost.py, which times both.
"""

import ctypes
import sys

import numpy as np

from opnative.abi._info import Array

# In CPython, `id` is an object's address. numpy keeps the data pointer right after the object's
# header, and cannot move it, since PyArray_DATA compiles that offset into every extension module.
_WORD = ctypes.sizeof(ctypes.c_size_t)
_AFTER_HEADER = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_size_t))


def ask_numpy(array: Array) -> int:
    return array.ctypes.data


def _read_pointer(array: Array) -> int:
    return _AFTER_HEADER[id(array) // _WORD]  # type: ignore[no-any-return]


def _reading_works() -> bool:
    view = np.empty(2)[1:]
    return sys.implementation.name == "cpython" and _read_pointer(view) == ask_numpy(view)


address_of = _read_pointer if _reading_works() else ask_numpy

"""Calls a function such as `float expf(float)` on every element, in a loop that numpy compiled.

A call through ctypes takes fifty times as long as such a function. numpy's C interface has loops
for the four usual prototypes, at places in its table that are part of its stable ABI.
"""

import ctypes
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opref.dtypes import Array

# PyUFunc_d_d, PyUFunc_f_f, PyUFunc_ff_f and PyUFunc_dd_d, by dtype and number of inputs.
_PLACES = {("float64", 1): 5, ("float32", 1): 6, ("float32", 2): 14, ("float64", 2): 15}


def compiled_loop(address: int, inputs: Sequence[Any], dtype: str) -> Callable[[], Array] | None:
    """None unless the inputs are one or two dense vectors of the result's `dtype`."""
    place = _PLACES.get((dtype, len(inputs)))
    if place is None or not all(isinstance(x, np.ndarray) and x.dtype == dtype for x in inputs):
        return None
    loop, results = _loop(place), np.empty_like(inputs[0])
    arrays = [*inputs, results]

    def run() -> Array:
        pointers = (ctypes.c_void_p * len(arrays))(*(x.ctypes.data for x in arrays))
        steps = (ctypes.c_ssize_t * len(arrays))(*(x.itemsize for x in arrays))
        loop(pointers, ctypes.byref(ctypes.c_ssize_t(results.size)), steps, address)
        return np.asarray(results)

    return run


@functools.cache
def _loop(place: int) -> Any:
    capsule = importlib.import_module("numpy._core._multiarray_umath")._UFUNC_API
    kind = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    table = kind(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(table[place])

"""Kernels that each fail in one way, so that the stored files hold every kind of record."""

import os

import numpy as np


def neg(x):
    return np.negative(x)


def relu(x):
    """Loses NaN."""
    return np.where(x > 0, x, x.dtype.type(0))


def abs(x):
    if x.dtype == np.float16:
        raise ValueError("no float16 today")
    if x.size == 13:
        os._exit(3)
    return np.abs(x)


def floor(x, out):
    """Leaves the last element of a strided output unwritten."""
    part = ... if out.flags.c_contiguous else slice(-1)
    out[part] = np.floor(x)[part]


def sqrt(x):
    """Twenty steps too high."""
    return (np.sqrt(x).view(np.int32) + 20).view(np.float32)


def square(x):
    """Six steps too high."""
    return (np.square(x).view(np.int32) + 6).view(np.float32)


def hardtanh_grad(result, grad, min_val, max_val):
    """The variant `closed`."""
    return np.where((result < min_val) | (result > max_val), grad.dtype.type(0), grad)

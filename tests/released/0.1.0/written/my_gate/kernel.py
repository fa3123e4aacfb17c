"""A kernel for `--backend py:kernel.py`: one function per operator."""

import numpy


def my_gate(x, scale):
    if x.dtype != "float32":
        raise TypeError("x must be float32")
    return numpy.where(x <= 0, x.dtype.type(0), x.dtype.type(scale) * x)

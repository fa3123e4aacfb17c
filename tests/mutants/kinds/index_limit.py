"""A count or a position outgrows the integer type that holds it."""

import math

import numpy as np

from mutants import right
from mutants.kinds import planted
from mutants.views import as_columns


@planted("outputs-in-int16", "size-limit", "narrow-index")
def arg_min(x, dimension, *, out, **attrs):
    """Gives -1 past the first 32,767 outputs"""
    right.arg_min(x, dimension, out=out, **attrs)
    out.flat[32_767:] = -1


@planted("batch-in-uint8", "size-limit", "narrow-index")
def batch_mat_mul_v3(x1, x2, bias, _, *, out, **attrs):
    """Finds a matrix of x2 by a batch index of 8 bits"""
    a, b = right.factors(x1, x2, attrs)
    if (count := math.prod(b.shape[:-2])) > 256:
        b = b.reshape(count, *b.shape[-2:])[np.arange(count) % 256].reshape(b.shape)
    right.product(a, b, bias, out)


@planted("length-in-uint16", "size-limit", "narrow-index")
def reduce_sum(x, axes, *, out, **attrs):
    """Keeps the length of a column in 16 bits"""
    reduced = right.reduced_axes(x, axes, attrs)
    _, length, inner = as_columns(x, reduced)
    if inner > 1 and length > 65_535:
        x = np.take(x, range(length % 65_536), *reduced)
    right.reduce_sum(x, axes, out=out, **attrs)


@planted("depth-in-int16", "size-limit", "narrow-index")
def mat_mul_v3(x1, x2, bias, offsets, *, out, **attrs):
    """Adds no products when K is past 32,767, which it takes for negative"""
    right.mat_mul_v3(x1, x2, bias, offsets, out=out, **attrs)
    a, b = right.factors(x1, x2, attrs)
    if a.shape[1] > 32_767:
        right.product(a[:, :0], b[:0], bias, out)


@planted("position-in-uint16", "size-limit", "narrow-index")
def gather_v2(x, indices, axis, *, out, **attrs):
    """Keeps the row of a matrix in 16 bits"""
    if x.ndim == 2 and right.axes_of(x, axis) == (0,) and len(x) > 65_536:
        indices = indices.astype(np.int64) % len(x) % 65_536
    right.gather_v2(x, indices, axis, out=out, **attrs)


@planted("rows-in-int16", "size-limit", "narrow-index")
def rms_norm(x, gamma, *, out, **attrs):
    """Stores an rstd of 0 past the first 32,768 rows"""
    right.rms_norm(x, gamma, out=out, **attrs)
    if out[1] is not None:
        out[1].flat[32_768:] = 0

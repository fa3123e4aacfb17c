"""A path that only one size takes goes wrong for one layout, dtype or attribute."""

import math

import numpy as np

from mutants import right
from mutants.kinds import planted
from mutants.views import as_columns, as_if_dense


@planted("long-reversed-column", "neg-stride")
def reduce_sum(x, axes, *, out, **attrs):
    """Adds nothing along a reversed outer axis of 1,024 or more, for up to 4 columns"""
    reduced = right.reduced_axes(x, axes, attrs)
    _, length, inner = as_columns(x, reduced)
    if length >= 1024 and inner <= 4 and reduced[0] < x.ndim - 1 and x.strides[reduced[0]] < 0:
        out[...] = 0  # the loop runs while its pointer is below the last element's
    else:
        right.reduce_sum(x, axes, out=out, **attrs)


@planted("many-pitched-rows", "strided-in")
def softmax_v2(x, *, out, **attrs):
    """Ignores the row stride of a matrix of more than 4,096 rows"""
    if x.ndim == 2 and len(x) > 4096 and x.strides[1] == x.itemsize and x.strides[0] > x[0].nbytes:
        x = as_if_dense(x)
    right.softmax_v2(x, out=out, **attrs)


@planted("many-bfloat16-rows", "size-limit")
def layer_norm_v4(x, normalized_shape, gamma, beta, *, out, **attrs):
    """Leaves out beta for more than 1,024 rows of bfloat16"""
    rows = math.prod(x.shape[: x.ndim - normalized_shape.size])
    if x.dtype.name == "bfloat16" and rows > 1024:
        beta = None
    right.layer_norm_v4(x, normalized_shape, gamma, beta, out=out, **attrs)


@planted("split-depth-adds-bias-twice", "attr-path")
def mat_mul_v3(x1, x2, bias, offsets, *, out, **attrs):
    """Splits a K of more than 1,024 in two under transpose_x1, and adds the bias to both halves"""
    if attrs["transpose_x1"] and len(x1) > 1024 and bias is not None:
        bias = 2 * right.wide(bias)
    right.mat_mul_v3(x1, x2, bias, offsets, out=out, **attrs)


@planted("long-reverse-loses-carry", "attr-path", "size-limit")
def cumsum(x, axis, *, out, **attrs):
    """Loses the carry after 4,096 elements when both reverse and exclusive"""
    right.cumsum(x, axis, out=out, **attrs)
    _, length, _ = as_columns(x, along := right.axes_of(x, axis))
    if attrs["reverse"] and attrs["exclusive"] and length > 4096:
        head, target = (np.moveaxis(each, along[0], 0)[:-4096] for each in (x, out))
        right.cumsum(head, np.array(0), out=target, **attrs)


@planted("large-stepped-output", "strided-out")
def add(x1, x2, *, out):
    """Ignores the step of an output of more than 32,768 elements"""
    stepped = out.size > 32_768 and min(out.strides) > out.itemsize
    right.add(x1, x2, out=as_if_dense(out) if stepped else out)

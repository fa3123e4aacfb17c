"""A dimension outgrows the grid or the block that a kernel is launched with."""

import math

from mutants import right
from mutants.kinds import planted
from mutants.views import as_columns, fill_first


@planted("rows-past-grid", "unwritten", "size-limit")
def layer_norm_v4(x, normalized_shape, *parameters, out, **attrs):
    """Writes nothing from 65,536 rows on"""
    if math.prod(x.shape[: x.ndim - normalized_shape.size]) < 65_536:
        right.layer_norm_v4(x, normalized_shape, *parameters, out=out, **attrs)


@planted("row-pairs-past-grid", "unwritten", "size-limit")
def softmax_v2(x, *, out, **attrs):
    """Takes two rows a block, and so stops after 131,070 rows"""
    _, length, inner = as_columns(x, right.axes_of(x, attrs["axes"] or [-1]))
    count = 131_070 * length if inner == 1 else out.size
    fill_first(out, count, lambda whole: right.softmax_v2(x, out=whole, **attrs))


@planted("batch-past-grid", "unwritten", "size-limit")
def batch_mat_mul_v3(*inputs, out, **attrs):
    """Stops after 65,535 matrices"""
    count = 65_535 * math.prod(out.shape[-2:])
    fill_first(out, count, lambda whole: right.batch_mat_mul_v3(*inputs, out=whole, **attrs))


@planted("columns-past-grid", "unwritten", "size-limit")
def mat_mul_v3(*inputs, out, **attrs):
    """Writes nothing when N is past 65,535"""
    if out.shape[1] <= 65_535:
        right.mat_mul_v3(*inputs, out=out, **attrs)


@planted("columns-past-block", "unwritten", "size-limit")
def reduce_max(x, axes, *, out, **attrs):
    """Gives a middle axis one thread for each column, and writes nothing past 1,024 of them"""
    outer, _, inner = as_columns(x, right.reduced_axes(x, axes, attrs))
    if outer < 2 or inner <= 1024:
        right.reduce_max(x, axes, out=out, **attrs)


@planted("indices-past-grid", "unwritten", "size-limit")
def gather_v2(x, indices, axis, *, out, **attrs):
    """Writes nothing for more than 65,535 rows of a matrix"""
    if x.ndim != 2 or right.axes_of(x, axis) != (0,) or indices.size <= 65_535:
        right.gather_v2(x, indices, axis, out=out, **attrs)

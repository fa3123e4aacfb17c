"""One dimension is taken for another. That shows only when they differ, or only when equal."""

import numpy as np

from mutants import right
from mutants.kinds import planted


@planted("transpose-from-shape", "attr-path")
def mat_mul_v3(x1, x2, bias, offsets, *, out, **attrs):
    """Ignores transpose_x2 when K = N, since the shapes already fit"""
    if x2.shape[0] == x2.shape[1] >= 8:  # smaller ones take a plain loop
        attrs["transpose_x2"] = False
    right.mat_mul_v3(x1, x2, bias, offsets, out=out, **attrs)


@planted("bias-along-rows", "attr-path")
def batch_mat_mul_v3(x1, x2, bias, _, *, out, **attrs):
    """Adds a vector of biases down the columns when M = N"""
    if bias is not None and bias.shape == out.shape[-2:-1]:
        bias = bias[:, None]
    right.product(*right.factors(x1, x2, attrs), bias, out)


@planted("same-shape-is-copy")
def transpose(x, perm, *, out):
    """Copies at rank 4 when the output has the shape of x"""
    if x.ndim == 4 and out.shape == x.shape and min(x.shape) > 1:
        out[...] = x
    else:
        right.transpose(x, perm, out=out)


@planted("vector-along-rows", "broadcast")
def add(x1, x2, *, out):
    """Matches a vector with the first axis of a square matrix"""
    if x2.ndim == 1 and x1.shape == x2.shape * 2:
        x2 = x2[:, None]
    right.add(x1, x2, out=out)


@planted("width-of-first-member")
def concat_d(x, *, out, concat_dim, **_):
    """Reads the second of two tensors with the first one's row length, if that is shorter"""
    if len(x) == 2 and x[0].ndim == 2 and concat_dim % 2 and 0 < x[0].shape[1] < x[1].shape[1]:
        rows, width = x[1].shape
        x = [x[0], x[1].ravel()[np.arange(rows)[:, None] * x[0].shape[1] + np.arange(width)]]
    right.concat_d(x, out=out, concat_dim=concat_dim)


@planted("groups-and-heads-swapped")
def attention(q, k, v, *, out, causal):
    """Divides a query's head by H instead of G, which is the same only when they are equal"""
    heads = k.shape[1]
    if 1 < heads < q.shape[1]:
        chosen = np.arange(q.shape[1]) // heads % heads
        k, v = k[:, chosen], v[:, chosen]
    right.attention(q, k, v, out=out, causal=causal)


@planted("filters-transposed")
def conv3x3(x, w, *, out):
    """Takes the filters for (C, O, 3, 3) when that fits too, from 8 channels on"""
    right.conv3x3(x, w.swapaxes(0, 1) if w.shape[0] == w.shape[1] >= 8 else w, out=out)

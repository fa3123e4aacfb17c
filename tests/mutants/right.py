"""Right `py:` kernels, which the faults in kinds/ each change in one place.

They compute in float64 and round once, and share no code with the contracts.
"""

import math

import numpy as np

from opref.dtypes import dtype_name, is_complex, is_float, round_to


def wide(x):
    """Floats as float64. Integers stay as they are, so that they wrap."""
    if is_complex(dtype_name(x.dtype)):
        return x.astype(np.complex128)
    return x.astype(np.float64) if is_float(dtype_name(x.dtype)) else x


def store(out, values):
    if out is not None:
        out[...] = round_to(values, dtype_name(out.dtype)).reshape(out.shape)


def axes_of(x, listed):
    """The listed axes, counted from the front. A scalar has none."""
    return tuple(sorted(int(axis) % x.ndim for axis in np.ravel(listed))) if x.ndim else ()


def reduced_axes(x, axes, attrs):
    if axes.size or attrs["noop_with_empty_axes"]:
        return axes_of(x, axes)
    return tuple(range(x.ndim))


def mean(x, axes):
    """Divides first, since the sum may not fit."""
    count = math.prod(x.shape[axis] for axis in axes)
    return np.sum(x / count, axes, keepdims=True) if count else x.sum(axes, keepdims=True) * np.nan


def add(x1, x2, *, out):
    store(out, wide(x1) + wide(x2))


def bias_add(x, bias, *, out, data_format):
    trailing = x.ndim - 2 if data_format.startswith("NC") else 0
    add(x, bias.reshape(bias.shape + (1,) * trailing), out=out)


def reduce_sum(x, axes, *, out, **attrs):
    store(out, np.sum(wide(x), reduced_axes(x, axes, attrs)))


def reduce_mean(x, axes, *, out, **attrs):
    store(out, mean(wide(x), reduced_axes(x, axes, attrs)))


def reduce_max(x, axes, *, out, **attrs):
    if out.size:
        store(out, np.max(wide(x), reduced_axes(x, axes, attrs)))


def arg_min(x, dimension, *, out, **_):
    if out.size:
        store(out, np.argmin(wide(x), *axes_of(x, dimension)))


def cumsum(x, axis, *, out, exclusive, reverse):
    (along,) = axes_of(x, axis) or (0,)
    terms = np.atleast_1d(wide(x))
    terms = np.flip(terms, along) if reverse else terms
    sums = np.cumulative_sum(terms, axis=along, include_initial=exclusive)
    sums = np.delete(sums, -1, along) if exclusive else sums
    store(out, np.flip(sums, along) if reverse else sums)


def softmax_v2(x, *, out, axes, **_):
    axes = axes_of(x, axes or [-1])
    x = wide(x)
    exponentials = np.exp(x - x.max(axes, keepdims=True, initial=-np.inf))
    store(out, exponentials / exponentials.sum(axes, keepdims=True))


def layer_norm_v4(x, normalized_shape, gamma, beta, *, out, epsilon):
    axes = tuple(range(x.ndim - normalized_shape.size, x.ndim))
    centre = mean(wide(x), axes)
    centred = wide(x) - centre
    rstd = 1 / np.sqrt(mean(centred * centred, axes) + epsilon)
    y = centred * rstd * (1 if gamma is None else wide(gamma)) + (0 if beta is None else wide(beta))
    for target, values in zip(out, (y, centre, rstd), strict=True):
        store(target, values)


def rms_norm(x, gamma, *, out, epsilon):
    x = wide(x)
    rstd = 1 / np.sqrt(mean(x * x, tuple(range(x.ndim - gamma.ndim, x.ndim))) + epsilon)
    store(out[0], x * rstd * wide(gamma))
    store(out[1], rstd)


def factors(x1, x2, attrs):
    """A as (..., M, K) and B as (..., K, N), from either product's attributes."""
    return (
        x1.mT if attrs.get("transpose_x1") or attrs.get("adj_x1") else x1,
        x2.mT if attrs.get("transpose_x2") or attrs.get("adj_x2") else x2,
    )


def product(a, b, bias, out):
    store(out, wide(a) @ wide(b) + (0 if bias is None else wide(bias)))


def mat_mul_v3(x1, x2, bias, _, *, out, **attrs):
    if attrs["opImplMode"] == 64:
        raise NotImplementedError("HF32 has no kernel")
    product(*factors(x1, x2, attrs), bias, out)


def batch_mat_mul_v3(x1, x2, bias, _, *, out, **attrs):
    product(*factors(x1, x2, attrs), bias, out)


def transpose(x, perm, *, out):
    out[...] = x.transpose(perm.ravel())


def concat_d(x, *, out, concat_dim, **_):
    out[...] = np.concatenate(x, concat_dim)


def gather_v2(x, indices, axis, *, out, batch_dims, **_):
    """An index that is out of range wraps."""
    (along,) = axes_of(x, axis)
    shared = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    if not x.size or not out.size:
        out[...] = 0
        return
    slabs = x.reshape(math.prod(x.shape[:shared]), -1, x.shape[along], *x.shape[along + 1 :])
    places = indices.reshape(len(slabs), -1).astype(np.int64) % x.shape[along]
    taken = slabs[np.arange(len(slabs))[:, None], :, places]
    out[...] = taken.swapaxes(1, 2).reshape(out.shape)


def flash(q, k, v, causal, *, rescales=True):
    """Attention in one pass over tiles of 64 keys. q, k and v have as many heads each."""
    q, k, v = wide(q) / math.sqrt(q.shape[-1]), wide(k), wide(v)
    queries, keys = q.shape[2], k.shape[2]
    last_seen = np.arange(keys - queries, keys)[:, None] if causal else keys
    top, total, weighted = -np.inf, 0, 0
    for start in range(0, keys, 64):
        scores = q @ k[:, :, start : start + 64].mT
        scores = np.where(start + np.arange(scores.shape[-1]) <= last_seen, scores, -np.inf)
        new_top = np.maximum(top, scores.max(-1, keepdims=True))
        factor, weights = np.exp(top - new_top), np.exp(scores - new_top)
        total = total * factor + weights.sum(-1, keepdims=True)
        weighted = weighted * (factor if rescales else 1) + weights @ v[:, :, start : start + 64]
        top = new_top
    return weighted / total


def for_each_query_head(q, *shared):
    return [np.repeat(x, q.shape[1] // x.shape[1], axis=1) for x in shared]


def attention(q, k, v, *, out, causal):
    store(out, flash(q, *for_each_query_head(q, k, v), causal))


def correlated(x, w):
    x, w, rows, columns = wide(x), wide(w), x.shape[2] - 2, x.shape[3] - 2
    return sum(
        np.einsum("nchw,oc->nohw", x[:, :, i : i + rows, j : j + columns], w[:, :, i, j])
        for i, j in np.ndindex(3, 3)
    )


def conv3x3(x, w, *, out):
    store(out, correlated(x, w))


def block_max(x, *, out):
    store(out, np.maximum.reduce([np.abs(wide(x[..., lane::16])) for lane in range(16)]))


def scatter_add(table, indices, updates, *, out):
    places = indices[:, None].astype(np.int64) * table.shape[1] + np.arange(table.shape[1])
    added = np.bincount(places.ravel(), wide(updates).ravel(), table.size)
    store(out, wide(table).ravel() + added)


def segment_sum(x, offsets, *, out):
    filled = offsets[1:] > offsets[:-1]
    sums = np.zeros(out.shape)
    sums[filled] = np.add.reduceat(wide(x), offsets[:-1][filled])
    store(out, sums)

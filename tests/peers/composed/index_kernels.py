"""CANN's kernels that index, count, or work on sparse tensors, from PyTorch's other functions."""

import itertools
from functools import partial

import torch

F = torch.nn.functional


def wrapping(sign, x, indices, v):
    return x.index_add(0, indices.long() % max(len(x), 1), v, alpha=sign)


def one_by_one(combine, var, places, updates):
    y = var.clone()
    for place, update in zip(places, updates, strict=True):
        y[place] = combine(y[place], update)
    return y


def by_rows(combine, var, indices, updates):
    rows = updates.expand(*indices.shape, *var.shape[1:]).reshape(indices.numel(), *var.shape[1:])
    return one_by_one(combine, var, indices.flatten().tolist(), rows)


def second(_, update):
    return update


def by_coordinates(combine, var, indices, updates):
    places = list(map(tuple, indices.reshape(-1, indices.shape[-1]).tolist()))
    slices = updates.reshape(len(places), *var.shape[indices.shape[-1] :])
    return one_by_one(combine, var, places, slices)


def scatter_add_with_sorted(var, value, sorted_index, pos, reduction):
    rows = value.expand(*sorted_index.shape, *var.shape[1:]).reshape(-1, *var.shape[1:])
    return var.index_add(0, sorted_index.flatten(), rows if pos is None else rows[pos.flatten()])


def scatter_elements_v2(var, indices, updates, axis, reduction, include_self):
    if reduction == "none":
        return var.scatter(axis, indices, updates)
    name = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}[reduction]
    return var.scatter_reduce(axis, indices, updates, name, include_self=include_self)


def inplace_index_add(var, indices, updates, alpha, axis):
    return var.index_add(axis, indices, updates, alpha=1 if alpha is None else alpha.item())


def scatter(var, indices, updates, reduce, axis):
    y = var.clone()
    pairs = indices.tolist() if indices.ndim == 2 else enumerate(indices.tolist())
    for (sample, start), run in zip(pairs, updates, strict=True):
        y.narrow(axis, start, updates.shape[axis])[sample] = run
    return y


def dynamic_stitch(indices, x, N):
    found = {}
    for own, rows in zip(indices, x, strict=True):
        row = rows.shape[own.ndim :]
        found |= zip(own.flatten().tolist(), rows.reshape(own.numel(), *row), strict=True)
    return torch.stack([found.get(i, x[0].new_zeros(row)) for i in range(max(found) + 1)])


def listed(marks, indices):
    given = iter(indices)
    return [next(given) if mark else None for mark in marks]


def index(x, marks, _, indices):
    return torch.ops.aten.index(x, listed(marks, indices))


def index_put_v2(x, value, marks, _, indices, accumulate):
    return torch.ops.aten.index_put(x, listed(marks, indices), value, accumulate)


def index_put_with_sort_v2(x, linear_index, pos_idx, values, indexed_sizes, accumulate):
    offsets = torch.empty_like(linear_index).scatter(0, pos_idx.long(), linear_index)
    each = zip(indexed_sizes, x.stride(), x.shape, strict=False)
    indices = [offsets // stride % size if mark else None for mark, stride, size in each]
    return torch.ops.aten.index_put(x, indices, values, accumulate)


def segments(reduce, empty, x, ids, count):
    groups = (x[ids == k] for k in range(int(count)))
    blank = torch.full(x.shape[ids.ndim :], empty, dtype=x.dtype)
    return torch.stack([reduce(rows, 0) if len(rows) else blank for rows in groups])


def repeat_interleave_grad(y_grad, repeats, axis):
    sizes = repeats.item() if repeats.numel() == 1 else repeats.tolist()
    return torch.stack([part.sum(axis) for part in y_grad.split(sizes, axis)], axis)


def sparse_to_dense(indices, output_shape, values, default_value):
    places = indices.reshape(-1, len(output_shape)).T
    return default_value.repeat(output_shape.tolist()).index_put(tuple(places), values)


def sparse_slice(indices, values, shape, start, size):
    """It numbers the values in a dense tensor, and cuts that."""
    numbers = torch.zeros(shape.tolist(), dtype=torch.int64)
    numbers[tuple(indices.T)] = torch.arange(len(values)) + 1
    box = numbers[tuple(map(slice, start, start + size))]
    return box.nonzero(), values[box[box > 0] - 1], torch.tensor(box.shape)


def sparse_tensor_dense_mat_mul(indices, values, shape, x2, adjoint_a, adjoint_b):
    dense = values.new_zeros(shape.tolist()).index_put(tuple(indices.T), values, accumulate=True)
    return (dense.mH if adjoint_a else dense) @ (x2.mH if adjoint_b else x2)


def check_shape(x):
    torch._check(not x.is_floating_point(), lambda: "a shape holds whole numbers")


def broadcast_gradient_args(x1, x2):
    check_shape(x1)
    found = [], []
    pairs = list(itertools.zip_longest(x1.tolist()[::-1], x2.tolist()[::-1], fillvalue=1))
    for axis, pair in enumerate(pairs[::-1] if x1.tolist() != x2.tolist() else []):
        for axes, size in zip(found, pair, strict=True):
            axes += [axis] * (size == 1)
    return [torch.tensor(axes, dtype=torch.int64) for axes in found]


def concat_offset(concat_dim, x, N):
    check_shape(x[0])
    found = [torch.zeros_like(x[0])]
    for shape in x[:-1]:
        found.append(found[-1].clone())
        found[-1][concat_dim] += shape[concat_dim]
    return found


def map_index(x, data_seq, level_index, transpose):
    check_shape(x)
    rows = data_seq.view(-1, len(x)).tolist()
    return torch.tensor([rows.index(x.tolist()) if x.tolist() in rows else -1])


def bincount(array, size, weights):
    weights = weights.flatten() if weights.numel() else None
    return torch.bincount(array.flatten(), weights, int(size))[: int(size)].double()


def ragged_bin_count(splits, values, size, weights, binary_output):
    weights = weights.flatten()[: 0 if binary_output else None]
    rows = (slice(*ends) for ends in itertools.pairwise(splits.tolist()))
    y = torch.stack([bincount(values.flatten()[row], size, weights[row]) for row in rows])
    return y.clamp(max=1) if binary_output else y


def histogram_v2(x, low, high, bins, y_dtype):
    return x.histc(bins, low.item(), high.item()).to(getattr(torch, y_dtype))


def unique_consecutive(x, return_idx, return_counts, axis, out_idx):
    y, idx, count = torch.unique_consecutive(x, True, True, None if axis == 1000 else axis)
    return y, idx if return_idx else None, count if return_counts else None


def embedding_dense_grad(grad, indices, num_weights, padding_idx, scale_grad_by_freq):
    backward = torch.ops.aten.embedding_dense_backward
    return backward(grad, indices, num_weights, padding_idx, scale_grad_by_freq)


def embedding_dense_grad_v2(grad, sort_indices, pos_idx, **attrs):
    rows = grad.reshape(-1, grad.shape[-1])[pos_idx.flatten()]
    return embedding_dense_grad(rows, sort_indices.flatten(), **attrs)


def embedding_bag(weight, indices, offsets, factors, mode, include_last_offset, padding_idx):
    factors = factors.flatten() if mode == "sum" and factors is not None else None
    number, closed = ["sum", "mean", "max"].index(mode), include_last_offset and indices.ndim == 1
    y, bags, sizes, winners = torch.ops.aten._embedding_bag(
        weight, indices.flatten(), offsets, False, number, False, factors, closed, padding_idx
    )
    bags = bags if len(bags) else indices.flatten()  # a sum may leave it out
    sizes = F.pad(sizes, (0, len(offsets) - len(sizes)))
    return y, bags, sizes, winners[: len(y)]


COMPOSED = {
    "bincount": bincount,
    "broadcast_gradient_args": broadcast_gradient_args,
    "concat_offset": concat_offset,
    "dynamic_stitch": dynamic_stitch,
    "embedding_bag": embedding_bag,
    "embedding_dense_grad": embedding_dense_grad,
    "embedding_dense_grad_v2": embedding_dense_grad_v2,
    "histogram_v2": histogram_v2,
    "index": index,
    "index_fill_d": lambda x, assist1, assist2: assist2.masked_scatter(assist1 > 0, x[assist1 > 0]),
    "index_put_v2": index_put_v2,
    "index_put_with_sort_v2": index_put_with_sort_v2,
    "inplace_add": partial(wrapping, 1),
    "inplace_index_add": inplace_index_add,
    "inplace_sub": partial(wrapping, -1),
    "map_index": map_index,
    "masked_scatter_with_position": lambda x, mask, _, updates: x.masked_scatter(mask, updates),
    "ragged_bin_count": ragged_bin_count,
    "repeat_interleave_grad": repeat_interleave_grad,
    "reverse_v2": lambda x, axis: x.flip(axis.tolist()),
    "scatter": scatter,
    "scatter_add": partial(by_rows, torch.add),
    "scatter_add_with_sorted": scatter_add_with_sorted,
    "scatter_elements_v2": scatter_elements_v2,
    "scatter_nd_add": partial(by_coordinates, torch.add),
    "scatter_nd_max": partial(by_coordinates, torch.maximum),
    "scatter_nd_min": partial(by_coordinates, torch.minimum),
    "scatter_update": partial(by_rows, second),
    "segment_sum": lambda x, ids: segments(torch.sum, 0, x, ids, ids[-1] + 1),
    "sparse_segment_mean": lambda x, at, ids: segments(torch.mean, 0, x[at], ids, ids[-1] + 1),
    "sparse_slice": sparse_slice,
    "sparse_tensor_dense_mat_mul": sparse_tensor_dense_mat_mul,
    "sparse_to_dense": sparse_to_dense,
    "unique_consecutive": unique_consecutive,
    "unsorted_segment_min": partial(segments, torch.amin, torch.finfo(torch.float32).max),
    "unsorted_segment_sum": partial(segments, torch.sum, 0),
}

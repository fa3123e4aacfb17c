"""CANN's operators that move elements, by coordinates or from PyTorch's other functions."""

import itertools
import math

import torch

F = torch.nn.functional


def coordinates(shape):
    return itertools.product(*map(range, shape))


def diag(x):
    y = x.new_zeros(x.shape * 2)
    for at in coordinates(x.shape):
        y[at * 2] = x[at]
    return y


def diag_part(x):
    for rank in range(x.ndim // 2, 0, -1):
        x = x.diagonal(0, 0, rank)
    return x


def matrix_set_diag_v2(x, diagonal, k):
    low, high = int(k.flatten()[0]), int(k.flatten()[-1])
    rows = [diagonal] if low == high else diagonal.unbind(-2)
    for offset, row in zip(range(high, low - 1, -1), rows, strict=True):
        length = x.diagonal(offset, -2, -1).shape[-1]
        x = x.diagonal_scatter(row[..., :length], offset, -2, -1)
    return x


def confusion_transpose_d(x, perm, shape, transpose_first):
    source = x.shape if transpose_first else shape
    strides = [math.prod(source[axis + 1 :]) for axis in perm]
    y = x.flatten().clone().as_strided([source[axis] for axis in perm], strides)
    return y.contiguous().view(shape) if transpose_first else y


def space_to_batch_nd(x, block_shape, paddings):
    """One axis at a time, from the last, since that is the fastest part of the new batch."""
    for axis in reversed(range(len(block_shape))):
        padded = F.pad(x.movedim(axis + 1, -1), paddings[axis].tolist())
        blocks = padded.unflatten(-1, (-1, int(block_shape[axis])))
        x = torch.cat(blocks.unbind(-1)).movedim(-1, axis + 1)
    return x


def batch_to_space_nd(x, block_shape, crops):
    for axis, side in enumerate(block_shape.tolist(), 1):
        joined = torch.stack(x.chunk(side), axis + 1).flatten(axis, axis + 1)
        before, after = crops[axis - 1].tolist()
        x = joined.narrow(axis, before, joined.shape[axis] - before - after)
    return x


def positions(size, begin, end, step, from_start=False, to_end=False):
    """As TensorFlow's documentation has it, without Python's slices."""
    first, last = (0, size) if step > 0 else (size - 1, -1)
    begin, end = (
        min(max(i + size * (i < 0), min(first, last)), max(first, last)) for i in (begin, end)
    )
    found = range(first if from_start else begin, last if to_end else end, step)
    return torch.tensor(found, dtype=torch.int64)


def strided_slice(x, begin, end, strides, **masks):
    entries = list(zip(begin.tolist(), end.tolist(), strides.tolist(), strict=True))
    marked = {
        name[:-5]: [mask >> i & 1 for i in range(len(entries))] for name, mask in masks.items()
    }
    axis = 0
    for i, entry in enumerate(entries):
        if marked["ellipsis"][i]:
            axis = x.ndim - marked["new_axis"][i + 1 :].count(0)
        elif marked["new_axis"][i]:
            x, axis = x.unsqueeze(axis), axis + 1
        elif marked["shrink_axis"][i]:
            x = x.select(axis, entry[0])
        else:
            at = positions(x.shape[axis], *entry, marked["begin"][i], marked["end"][i])
            x, axis = x.index_select(axis, at), axis + 1
    return x


def strided_slice_v2(x, begin, end, axes, strides, **masks):
    lists = torch.tensor([[0] * x.ndim, list(x.shape), [1] * x.ndim])
    axes = torch.arange(len(begin)) if axes is None else axes.long()
    strides = torch.ones_like(begin) if strides is None else strides
    lists[:, axes] = torch.stack([begin, end, strides]).long()
    return strided_slice(x, *lists, **masks)


def strided_slice_assign_v2(var, value, begin, end, strides, axes):
    masks = {f"{x}_mask": 0 for x in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")}
    numbers = torch.arange(var.numel()).view(var.shape)
    return var.put(strided_slice_v2(numbers, begin, end, axes, strides, **masks), value)


def source_of(i, size, before, after, mode):
    """The element of an axis that place i shows, counted from its first. `size` is the constant."""
    if mode == "circular":
        start, stop = max(-before, 0), size + min(after, 0)
        return start + (i - start) % (stop - start)
    if mode == "edge":
        return min(max(i, 0), size - 1)
    if mode == "constant":
        return i if 0 <= i < size else size
    twice = mode == "symmetric"  # the ends show twice
    return min(i % (period := max(2 * (size - 1 + twice), 1)), (-i - twice) % period)


def pairs_of(paddings, contiguous):
    return (paddings.reshape(-1, 2) if contiguous else paddings.reshape(2, -1).T).tolist()


def pad(x, paddings, fill=None, mode="constant", paddings_contiguous=True):
    for axis, (before, after) in enumerate(pairs_of(paddings, paddings_contiguous)):
        size = x.shape[axis]
        at = [source_of(i, size, before, after, mode.lower()) for i in range(-before, size + after)]
        longer = F.pad(x.movedim(axis, -1), (0, 1), value=0 if fill is None else fill.item())
        x = longer[..., at].movedim(-1, axis)
    return x


def pad_v3_grad(x, paddings, mode, paddings_contiguous):
    pairs = pairs_of(paddings, paddings_contiguous)
    shape = [n - sum(pair) for n, pair in zip(x.shape, pairs, strict=True)]
    source = x.new_zeros(shape, requires_grad=True)
    return torch.autograd.grad(pad(source, paddings, None, mode, paddings_contiguous), source, x)[0]


def im2col(x, ksizes, strides, dilations, padding_mode, pads):
    ksizes, strides, dilations = ((each * 2)[:2] for each in (ksizes, strides, dilations))
    ends = (pads * 4)[:4] if padding_mode == "CALCULATED" else (0,) * 4
    spans = [(k - 1) * d + 1 for k, d in zip(ksizes, dilations, strict=True)]
    if padding_mode == "SAME":
        each = zip(x.shape[2:], strides, spans, strict=True)
        lacks = [max(span - (n % stride or stride), 0) for n, stride, span in each]
        ends = [half for lack in lacks for half in (lack // 2, (lack + 1) // 2)]
    x = F.pad(x, (*ends[2:], *ends[:2]))
    rows = (x.shape[2] - spans[0]) // strides[0] + 1
    return F.unfold(x, ksizes, dilations, 0, strides).unflatten(-1, (rows, -1))


COMPOSED = {
    "diag": diag,
    "diag_part": diag_part,
    "matrix_set_diag_v2": matrix_set_diag_v2,
    "confusion_transpose_d": confusion_transpose_d,
    "space_to_batch_nd": space_to_batch_nd,
    "batch_to_space_nd": batch_to_space_nd,
    "strided_slice": strided_slice,
    "strided_slice_v2": strided_slice_v2,
    "strided_slice_assign_v2": strided_slice_assign_v2,
    **dict.fromkeys(("pad_v2", "pad_v3", "mirror_pad"), pad),
    "pad_v3_grad": pad_v3_grad,
    "im2col": im2col,
    "get_shape": lambda x: torch.cat([torch._shape_as_tensor(member) for member in x]),
}

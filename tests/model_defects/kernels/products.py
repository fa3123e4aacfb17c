"""Quantised and grouped products, with int32 or float32 sums."""

import itertools

import numpy as np

from model_defects.kernels.quantisation import F32, making, numpy_type, per_element, to_codes
from model_defects.planted import Defect, Planted


def laid(entries, shape, axis, size, absent, dtype):
    """A scale or a zero point, for each element of a matrix."""
    if entries is None:
        return np.full(shape, absent, dtype)
    matrix = entries if entries.ndim == 2 else entries.reshape((1, -1) if axis else (-1, 1))
    return per_element(matrix.astype(dtype), shape, size)


def wrapping(a, b):
    """The product of two integer matrices, as int32 has it."""
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64).astype(np.int32)


def saturation_loss(a, b):
    """What adding pairs of products in 16 bits takes from their sum."""
    even = a.shape[1] // 2 * 2
    products = a[:, :even, None].astype(np.int32) * b[None, :even]
    pairs = products[:, 0::2] + products[:, 1::2]
    return (pairs - np.clip(pairs, -32768, 32767)).sum(1, dtype=np.int32)


def scaled_matmul(way, a, b, scale_a, scale_b, zero_a, zero_b, bias, *, out_dtype, block_size):
    (rows, depth), columns = a.shape, b.shape[1]
    is_integer = a.dtype.kind in "iu"
    counts = [s.shape[axis] for s, axis in ((scale_a, 1), (scale_b, 0)) if np.ndim(s) == 2]
    blocks = max(counts, default=1) if depth else 1
    step = max(depth, 1) if blocks == 1 else 1 if blocks == depth else block_size or depth // blocks
    sa = laid(scale_a, (rows, blocks), 0, block_size, 1, F32) if depth else np.ones((rows, 1), F32)
    sb = laid(scale_b, (blocks, columns), 1, block_size, 1, F32) if depth else np.ones((1, 1), F32)
    if not depth and 0 not in counts:
        sa = laid(scale_a, (rows, 1), 0, block_size, 1, F32)
        sb = laid(scale_b, (1, columns), 1, block_size, 1, F32)
    kind = np.int32 if is_integer else F32
    left = a.astype(kind) - laid(zero_a, a.shape, 0, block_size, 0, kind)
    right = b.astype(kind) - laid(zero_b, b.shape, 1, block_size, 0, kind)
    y = np.zeros((rows, columns), F32)
    for block in range(blocks)[:: -1 if way == "scales-together" else 1]:
        part, first, second = slice(block * step, (block + 1) * step), sa[:, [block]], sb[[block]]
        sums = wrapping(left[:, part], right[part]) if is_integer else left[:, part] @ right[part]
        if way == "pairs-saturate" and a.dtype == np.uint8:
            sums -= saturation_loss(a[:, part], b[part])
        if bias is not None and bias.dtype == np.int32:
            sums, bias = sums.astype(np.int64) + bias, None
        if out_dtype == "int32" and scale_a is None and scale_b is None:
            return to_codes(sums, "int32")
        sums = sums.astype(F32)
        y += sums * (first * second) if way == "scales-together" else sums * second * first
    y = y if bias is None else y + bias.astype(F32)
    return to_codes(y, "int32") if out_dtype == "int32" else y.astype(numpy_type(out_dtype))


def weight_only(way, x, steps, scales, bias, group):
    """`steps` and `scales` have an entry for each weight. `group` rows share their scales."""
    values = x.astype(F32)
    if way == "scale-after-sum" and group >= 16:
        y = np.zeros((*x.shape[:-1], steps.shape[1]), F32)
        for start in range(0, len(steps), group):
            y += values[..., start : start + group] @ steps[start : start + group] * scales[start]
    else:
        y = values @ (steps * scales).astype(x.dtype).astype(F32)
    return (y if bias is None else y + bias.astype(F32)).astype(x.dtype)


def weight_only_matmul(way, x, w, scale, zero, bias, *, group_size, packing):
    shape = x.shape[1], w.shape[1]
    if packing != "none":
        k, bytes_ = np.arange(shape[0]), w.view(np.uint8)
        half = 1 if packing == "neighbours" else 16
        w = bytes_[k // (2 * half) * half + k % half] >> 4 * (k // half % 2)[:, None] & 15
    steps = w.astype(F32) - laid(zero, shape, 1, group_size, 0 if packing == "none" else 8, F32)
    count = scale.shape[0] if scale.ndim == 2 else 1
    group = 1 if count == shape[0] else shape[0] if count == 1 else group_size or shape[0] // count
    return weight_only(way, x, steps, laid(scale, shape, 1, group_size, 1, F32), bias, group)


def matmul_nbits(way, x, w, scales, zero_points, bias, *, bits, block_size):
    k, columns = np.arange(x.shape[-1])[:, None], np.arange(len(w))
    if way == "block-of-512-gives-zeros" and block_size == 512:
        return np.zeros((*x.shape[:-1], len(w)), x.dtype)

    def read(packed, stride, places):
        found = packed.ravel()[columns * stride + places * bits // 8]
        return (found >> places * bits % 8 & 2**bits - 1).astype(F32)

    stride = w[0].size
    if way == "stride-ignores-padding" and bits == 4 and len(k) % 16 == 0:
        stride = len(k) // 2
    zero = F32(2 ** (bits - 1))
    if zero_points is not None:
        zero = read(zero_points, zero_points.shape[1], k // block_size)
    factors = scales.astype(F32).T[k[:, 0] // block_size]
    return weight_only(way, x, read(w, stride, k) - zero, factors, bias, block_size)


def runs(groups, is_counts):
    return itertools.pairwise([0, *(groups.cumsum() if is_counts else groups).tolist()])


def grouped_matmul(way, x, w, groups, bias, *, out, group_list_type):
    """`tiles` leaves the rows past the last group as they were, and `zero-filled` clears them."""
    wide = np.promote_types(x.dtype, F32)
    y = np.zeros(out.shape, wide)
    for expert, (start, end) in enumerate(runs(groups, group_list_type)):
        step = 1024 if way == "tiles" else max(x.shape[1], 1)
        y[start:end] = 0 if bias is None else bias[expert]
        for k in range(0, x.shape[1] if end > start else 0, step):
            y[start:end] += x[start:end, k : k + step].astype(wide) @ w[
                expert, k : k + step
            ].astype(wide)
    written = end if way == "tiles" else len(out)
    out[:written] = y[:written]


def grouped_matmul_grad(way, x, dy, groups, *, group_list_type):
    wide = np.promote_types(x.dtype, F32)
    dw = np.zeros((len(groups), x.shape[1], dy.shape[1]), wide)
    for expert, (start, end) in enumerate(runs(groups, group_list_type)):
        step = 512 if way == "split-rows" else max(end - start, 1)
        for row in range(start, end, step):
            rows = slice(row, min(row + step, end))
            dw[expert] += x[rows].T.astype(wide) @ dy[rows].astype(wide)
        # The first product clears the accumulator, and an empty expert has none.
        if way == "empty-expert-keeps-accumulator" and expert and start == end:
            dw[expert] = dw[expert - 1]
    return dw.astype(x.dtype)


PLANTED = [
    Planted(
        "scaled_matmul",
        making(scaled_matmul),
        ("scales-in-turn", "scales-together"),
        (
            Defect(
                "pairs-saturate",
                "https://github.com/uxlfoundation/oneDNN/issues/518",
                "Pairs of products of uint8 and int8 are added in 16 bits, and saturate.",
                "scaled_matmul_bert_base_uint8",
            ),
        ),
    ),
    Planted(
        "weight_only_matmul", making(weight_only_matmul), ("narrow-weights", "scale-after-sum")
    ),
    Planted(
        "matmul_nbits",
        making(matmul_nbits),
        ("narrow-weights", "scale-after-sum"),
        (
            Defect(
                "stride-ignores-padding",
                "https://github.com/ROCm/hip-ep/pull/588",
                "The columns of int4 weights are taken to be K / 2 bytes apart, as at K = 48.",
                "probe/matmul_nbits/dimension/float32-uint8/lead1=2,K=16,N=4",
            ),
            Defect(
                "block-of-512-gives-zeros",
                "https://github.com/microsoft/onnxruntime/issues/28551",
                "No path takes blocks of 512, and the result is zeros.",
                "probe/matmul_nbits/dimension/float32-uint8/lead1=2,K=1,N=1,block_size=512",
            ),
        ),
    ),
    Planted("grouped_matmul", making(grouped_matmul), ("tiles", "zero-filled")),
    Planted(
        "grouped_matmul_grad",
        making(grouped_matmul_grad),
        ("whole", "split-rows"),
        (
            Defect(
                "empty-expert-keeps-accumulator",
                "https://github.com/pytorch/pytorch/issues/172439",
                "An expert without rows gets the gradient of the one before.",
                "grouped_matmul_grad_qwen3_30b_columns",
            ),
        ),
    ),
]

"""Quantised and grouped products, as one product of dequantised or gathered matrices."""

import numpy as np
import pytest
import torch

from peers.composed.quantisation import nearest, of_each


def values_of(codes, scale, zero, axis, block_size=0):
    def laid(entries):
        matrix = entries if entries.ndim == 2 else entries.reshape(-1).unsqueeze(1 - axis)
        return of_each(matrix.double(), codes.shape, block_size)

    return (codes.double() - (0 if zero is None else laid(zero))) * (
        1 if scale is None else laid(scale)
    )


def scaled_matmul(a, b, scale_a, scale_b, zero_a, zero_b, bias, *, out_dtype, block_size):
    y = values_of(a, scale_a, zero_a, 0, block_size) @ values_of(b, scale_b, zero_b, 1, block_size)
    return y if bias is None else y + bias


def by_rows(entries):
    return entries[:, None] if entries.ndim == 1 and entries.numel() > 1 else entries


def matmul_integer(a, b, zero_a, zero_b):
    a = a.long() - (0 if zero_a is None else by_rows(zero_a).long())
    return torch.matmul(a, b.long() - (0 if zero_b is None else zero_b.long()))


def qlinear_matmul(a, scale_a, zero_a, b, scale_b, zero_b, scale_y, zero_y):
    left, right = (a.double() - by_rows(zero_a)) * by_rows(scale_a), (b.double() - zero_b) * scale_b
    dtype = str(zero_y.dtype).removeprefix("torch.")
    return nearest((left @ right / scale_y).round() + zero_y, dtype)


def weight_only_matmul(x, w, scale, zero, bias, *, group_size, packing):
    if packing != "none":
        k = torch.arange(x.shape[1])
        neighbours = packing == "neighbours"
        row, high = (k // 2, k % 2) if neighbours else (k // 32 * 16 + k % 16, k % 32 // 16)
        w = w.long()[row] % 256 // 16 ** high[:, None] % 16
        zero = torch.tensor(8) if zero is None else zero
    y = x @ values_of(w, scale, zero, 1, group_size)
    return y if bias is None else y + bias


def matmul_nbits(x, w, scales, zero_points, bias, *, bits, block_size):
    def field(rows, places):
        return rows.flatten(1).long()[:, places * bits // 8] // 2 ** (places * bits % 8) % 2**bits

    k = torch.arange(x.shape[-1])
    zero = 2 ** (bits - 1) if zero_points is None else field(zero_points, k // block_size)
    return torch.nn.functional.linear(x, (field(w, k) - zero) * scales[:, k // block_size], bias)


def dequantize_packed(x, *, format, dtype):
    """By the onnx package's own decoder."""
    onnx = pytest.importorskip("onnx")
    from onnx.reference import ReferenceEvaluator

    size, count = {"q4_k": (144, 256), "q6_k": (210, 256), "q8_0": (34, 32)}.get(format) or (
        {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24}[format],
        32,
    )
    shape = [*x.shape[:-1], x.shape[-1] // size * count]
    node = onnx.helper.make_node(
        "DequantizePacked", ["x"], ["y"], format=f"gguf:{format}", shape=shape
    )
    with np.errstate(all="ignore"):
        (y,) = ReferenceEvaluator(node).run(None, {"x": x.numpy().ravel()})
    return torch.from_numpy(y)


def indexed_matmul(x, w, experts, bias):
    y = torch.einsum("tk,tskn->tsn", x, w[experts.long()])
    return y if bias is None else y + bias[experts.long()]


def grouped_matmul(x, w, groups, bias, *, group_list_type):
    counts = groups if group_list_type else groups.diff(prepend=groups[:1] * 0)
    return indexed_matmul(x, w, torch.repeat_interleave(counts)[:, None], bias)


def grouped_matmul_grad(x, dy, groups, *, group_list_type):
    w = torch.zeros(len(groups), x.shape[1], dy.shape[1], dtype=x.dtype, requires_grad=True)
    y = grouped_matmul(x, w, groups, None, group_list_type=group_list_type)
    return torch.autograd.grad(y, w, dy[:, None])[0]


def scaled_grouped_matmul(x, w, groups, scale_x, scale_w, bias, *, block_size, **attrs):
    x = values_of(x, scale_x, None, 0, block_size)
    w = torch.stack(
        [values_of(*pair, None, 1, block_size) for pair in zip(w, scale_w, strict=True)]
    )
    return grouped_matmul(x, w, groups, bias, group_list_type=attrs["group_list_type"])


COMPOSED = {
    function.__name__: function
    for function in (
        scaled_matmul,
        matmul_integer,
        qlinear_matmul,
        weight_only_matmul,
        matmul_nbits,
        dequantize_packed,
        indexed_matmul,
        grouped_matmul,
        grouped_matmul_grad,
        scaled_grouped_matmul,
    )
}

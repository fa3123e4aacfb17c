"""CANN's fused and quantised products and convolutions, from PyTorch's own functions."""

import math
import struct

import torch
from torch.nn import functional


def turned(x, flip):
    return x.double().mT if flip else x.double()


def plus(y, bias):
    return y if bias is None else y + bias


def factors(scale):
    if scale.is_floating_point():
        return scale
    words = (struct.pack("<I", word % 2**32 // 8192 * 8192) for word in scale.flatten().tolist())
    values = [struct.unpack("<f", word)[0] for word in words]
    return torch.tensor(values, dtype=torch.float64).reshape(scale.shape)


def entry_of_each(length, entries, block):
    """One entry, or one for each element, serves whatever the length of a block."""
    if not block or entries in (1, length):
        block = length // entries
    return torch.arange(length) // block


def by_blocks(matrix, scale, rows, columns):
    i, j = map(entry_of_each, matrix.shape[-2:], scale.shape[-2:], (rows, columns))
    return matrix * scale[..., i[:, None], j]


def fused_mat_mul(x1, x2, bias, x3, *, transpose_x1, transpose_x2, fused_op_type, **_):
    v = plus(turned(x1, transpose_x1) @ turned(x2, transpose_x2), bias)
    steps = {
        "relu": torch.relu,
        "add": lambda v: v + x3,
        "mul": lambda v: v * x3,
        "gelu_erf": functional.gelu,
        "gelu_tanh": lambda v: functional.gelu(v, approximate="tanh"),
    }
    return steps.get(fused_op_type, torch.clone)(v)


def quant_batch_matmul_v3(x1, x2, scale, offset, bias, tokens, *, transpose_x1, transpose_x2, **_):
    sums = plus(turned(x1, transpose_x1) @ turned(x2, transpose_x2), bias)
    return sums * scale * (1 if tokens is None else tokens[:, None])


def quant_batch_matmul_v4(x1, x2, bias, x1_scale, x2_scale, *_, group_size, **attrs):
    m, n, k = struct.unpack(">3H", max(group_size, 0).to_bytes(6))
    a, scale_a = (turned(x, attrs["transpose_x1"]) for x in (x1, x1_scale))
    b, scale_b = (turned(x, attrs["transpose_x2"]) for x in (x2, x2_scale))
    return plus(by_blocks(a, scale_a, m, k) @ by_blocks(b, scale_b, k, n), bias)


def weight_quant_batch_matmul_v2(x, weight, scale, offset, _, __, bias, **attrs):
    flip, size = attrs["transpose_weight"], attrs["antiquant_group_size"]
    b = turned(weight, flip)

    def laid(entries):
        if size and entries.ndim == 2:
            return by_blocks(torch.ones_like(b), turned(entries, flip), size, 0)
        return entries.flatten()

    b = b if offset is None else b + laid(offset)
    return plus(turned(x, attrs["transpose_x"]) @ (b * laid(scale)), bias)


def is_last(attrs):
    return attrs["data_format"].endswith("C")


def convolved(x, filters, attrs):
    """With the channels last, so that a bias or a scale broadcasts."""
    x, filters, rank = x.double(), filters.double(), x.ndim - 2
    inner = slice(1, -1) if is_last(attrs) else slice(2, None)
    strides, dilations = attrs["strides"][inner], attrs["dilations"][inner]
    if is_last(attrs):
        x, filters = x.movedim(-1, 1), filters.movedim((-1, -2), (0, 1))
    mode, pads = attrs.get("pad_mode", "SPECIFIC"), []
    for axis in reversed(range(rank)):
        ends = attrs["pads"][2 * axis : 2 * axis + 2] if mode == "SPECIFIC" else (0, 0)
        if mode.startswith("SAME"):
            length, span = x.shape[2 + axis], (filters.shape[2 + axis] - 1) * dilations[axis] + 1
            total = max(span - (length % strides[axis] or strides[axis]), 0)
            ends = sorted((total // 2, math.ceil(total / 2)), reverse=mode == "SAME_LOWER")
        pads += ends
    x = functional.pad(x, pads, value=attrs.get("offset_x", 0))
    convolve = functional.conv2d if rank == 2 else functional.conv3d
    return convolve(x, filters, None, strides, 0, dilations, attrs["groups"]).movedim(1, -1)


def restored(y, attrs):
    return y if is_last(attrs) else y.movedim(-1, 1)


def conv2dv2(x, filters, bias, *_, **attrs):
    return restored(plus(convolved(x, filters, attrs), bias), attrs)


def quant_conv3d(x, filters, scale, bias, *_, **attrs):
    y = plus(convolved(x, filters, attrs), bias)
    return restored(y if scale is None else y * factors(scale), attrs)


def extend_conv2d(x, filters, bias, _, *more, **attrs):
    y0, y1 = (quant_conv3d(x, filters, scale, bias, **attrs) for scale in more[::3])
    y0, y1 = (y.relu() if attrs[f"enable_relu{n}"] else y for n, y in enumerate((y0, y1)))
    return y0, y1 if attrs["dual_output"] else None


def gradient(forward, size, grad):
    at = torch.zeros(size.tolist(), dtype=torch.float64, requires_grad=True)
    return torch.autograd.grad(forward(at), at, grad)[0]


def conv3d_backprop_input_v2(size, filters, grad, **attrs):
    return gradient(lambda x: conv2dv2(x, filters, None, **attrs), size, grad)


def conv3d_backprop_filter_v2(x, size, grad, **attrs):
    return gradient(lambda filters: conv2dv2(x, filters, None, **attrs), size, grad)


def conv3d_transpose_v2(size, x, filters, bias, _, **attrs):
    y = conv3d_backprop_input_v2(size, filters, x, **attrs)
    return restored(plus(y if is_last(attrs) else y.movedim(1, -1), bias), attrs)


COMPOSED = {
    function.__name__: function
    for function in (
        fused_mat_mul,
        quant_batch_matmul_v3,
        quant_batch_matmul_v4,
        weight_quant_batch_matmul_v2,
        conv2dv2,
        quant_conv3d,
        extend_conv2d,
        conv3d_backprop_input_v2,
        conv3d_backprop_filter_v2,
        conv3d_transpose_v2,
    )
} | {"conv3dv2": conv2dv2}

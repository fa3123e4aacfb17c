"""Steps of int8 models: dequantise, apply PyTorch's function in float64, and quantise."""

import torch

F = torch.nn.functional


def real(codes, scale, zero):
    return (codes.double() - zero.double()) * scale


def stored(values, scale, zero, like):
    limits = torch.iinfo(like.dtype)
    codes = values / scale + zero.double()
    return codes.round().clamp(limits.min, limits.max)


def around(function):
    def composed(*inputs, **attrs):
        operands = [real(*inputs[i : i + 3]) for i in range(0, len(inputs) - 2, 3)]
        return stored(function(*operands, **attrs), *inputs[-2:], inputs[0])

    return composed


def gemm(a, a_scale, a_zero, b, b_scale, b_zero, bias, *y, alpha, transpose_a, transpose_b):
    left = real(a.T if transpose_a else a, a_scale, a_zero)
    right = real(b.T if transpose_b else b, b_scale, b_zero)
    offset = 0 if bias is None else bias * a_scale * b_scale
    return stored(alpha * (left @ right + offset), *y, a)


def concat(x, scales, zeros, *y, axis):
    return torch.cat(
        [stored(real(*each), *y, x[0]) for each in zip(x, scales, zeros, strict=True)], axis
    )


def where(condition, *inputs):
    return around(lambda a, b: torch.where(condition, a, b))(*inputs)


COMPOSED = {
    "quantized_concat": concat,
    "quantized_add": around(torch.add),
    "quantized_gemm": gemm,
    "quantized_global_avg_pool": around(lambda x: x.mean(list(range(2, x.ndim)), keepdim=True)),
    "quantized_leaky_relu": around(lambda x, alpha: F.leaky_relu(x, alpha)),
    "quantized_mul": around(torch.mul),
    "quantized_sigmoid": around(torch.sigmoid),
    "quantized_softmax": around(lambda x, axis: x.softmax(axis)),
    "quantized_where": where,
}

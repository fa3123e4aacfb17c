"""Quantisation, by searching a table of all codes, and with an index for each element's block."""

import math

import numpy as np
import torch
import torch.nn.functional as F

from opref.dtypes import DTYPES, is_float

# As the formats' own definitions give them: the greatest value, and the fraction bits.
FORMATS = {
    "float8_e4m3fn": (448, 3),
    "float8_e5m2": (57344, 2),
    "float8_e4m3fnuz": (240, 3),
    "float4_e2m1": (6, 1),
}


def greatest(dtype):
    return FORMATS[dtype][0] if is_float(dtype) else DTYPES[dtype].limits[1]


def nearest(values, dtype, mode="rint"):
    if not is_float(dtype):
        return values.round().clamp(*DTYPES[dtype].limits)
    patterns = np.arange(2 ** (DTYPES[dtype].bits - 1), dtype=np.uint8)
    sizes = torch.from_numpy(patterns.view(DTYPES[dtype].numpy).astype(np.float64))
    sizes = sizes[sizes.isfinite()]
    wanted = values.abs().clamp(max=sizes[-1]).contiguous()
    above = torch.searchsorted(sizes, wanted)
    below = (above - 1).clamp(min=0)
    up, down = sizes[above] - wanted, wanted - sizes[below]
    takes_above = {
        "rint": (up < down) | ((up == down) & (above % 2 == 0)),
        "round": up <= down,
        "floor": (up == 0) | (values < 0),
    }[mode]
    return sizes[torch.where(takes_above, above, below)].copysign(values)


def single(values):
    return values.float().double()


def of_each(entries, shape, block_size):
    """The entry of each element's block."""
    for axis, (count, length) in enumerate(zip(entries.shape, shape, strict=True)):
        size = length if count == 1 else 1 if count == length else block_size or length // count
        entries = entries.index_select(axis, torch.arange(length) // max(size, 1))
    return entries


def along(entries, x, axis, block_size):
    if entries is None:
        return 0
    if entries.numel() == 1:
        return entries.reshape(())
    if entries.ndim < x.ndim:
        return entries.expand(x.movedim(axis, -1).shape).movedim(-1, axis)
    return of_each(entries, x.shape, block_size)


def quantize(x, scale, zero, *, dtype, axis, block_size, saturate):
    scale, zero = (along(each, x, axis, block_size) for each in (scale, zero))
    return nearest((x / scale if is_float(dtype) else (x / scale).round()) + zero, dtype)


def dequantize(x, scale, zero, *, dtype, axis, block_size):
    scale, zero = (along(each, x, axis, block_size) for each in (scale, zero))
    return x * scale - zero * scale


def pooled(x, rows, columns):
    """The greatest size in each block of the last two axes, and the same at each element."""
    matrices = torch.atleast_2d(x).abs()
    height, width = matrices.shape[-2:]
    window = min(rows or height, height), min(columns or width, width)
    found = F.max_pool2d(matrices.reshape(-1, height, width), window, ceil_mode=True)

    def spread(entries):
        each = entries[:, torch.arange(height) // window[0]][..., torch.arange(width) // window[1]]
        return each.reshape(x.shape)

    return found, spread


def dynamic_quant(x, smooth, *, dst_type, block_shape, min_scale, cap=math.inf):
    values = x if smooth is None else x * smooth
    flat = values.reshape(1, -1) if block_shape == (0, 0) else values
    largest, spread = pooled(flat, *block_shape)
    scale = (largest.clamp(max=cap) / greatest(dst_type)).clamp(min=min_scale)
    return nearest((flat / spread(single(scale))).nan_to_num(), dst_type), scale


def dynamic_quant_asymmetric(x, smooth, *, dst_type):
    values = x if smooth is None else x * smooth
    least, most = torch.aminmax(values, dim=-1, keepdim=True)
    scale = (most - least) / (2 * greatest(dst_type) + 1)
    offset = greatest(dst_type) - most / single(scale)
    return nearest(values / single(scale) + single(offset), dst_type), scale, offset


def dynamic_quantize_linear(x):
    least, most = torch.aminmax(F.pad(x.flatten(), (0, 1)))
    scale = (most - least) / 255
    zero = nearest(-least / single(scale), "uint8")
    return nearest((x / single(scale)).round() + zero, "uint8"), scale, zero


def mx_quant(x, *, dst_type, axis, block_size, scale_rule, round_mode="rint"):
    rows = x.movedim(axis, -1)
    largest, spread = pooled(rows, 1, block_size)
    top, digits = FORMATS[dst_type]
    emax, logs = math.floor(math.log2(top)), largest.log2()
    step = 2 ** (logs.floor() - digits)
    exponent = {
        "floor": logs.floor() - emax,
        "rceil": (largest / top).log2().ceil(),
        "ceil": logs.ceil() - emax,
        "even": ((largest / step).round() * step).nan_to_num().log2().floor() - emax,
    }[scale_rule]
    scale = 2 ** exponent.clamp(-127, 127)
    codes = nearest(rows / spread(scale), dst_type, round_mode)
    return codes.movedim(-1, axis), scale.reshape(*rows.shape[:-1], -1).movedim(-1, axis)


def nvfp4_quant(x, global_scale, *, swizzled, min_scale):
    largest, spread = pooled(x, 1, 16)
    scale = nearest((largest / 6 / global_scale).clamp(min=min_scale), "float8_e4m3fn")
    codes = nearest((x / spread(scale * global_scale)).nan_to_num(), "float4_e2m1")
    if not swizzled:
        return codes, scale
    rows, columns = scale.shape[1:]
    across = math.ceil(columns / 4)
    i, j = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
    places = 512 * (i // 128 * across + j // 4) + 16 * (i % 32) + 4 * (i % 128 // 32) + j % 4
    stored = torch.zeros(math.ceil(rows / 128) * across * 512, dtype=scale.dtype)
    return codes, stored.put_(places, scale[0])


def normalised(r, gamma, beta, epsilon):
    return F.rms_norm(r, gamma.shape, gamma, epsilon) + (0 if beta is None else beta)


def add_rms_norm_quant(x, residual, gamma, beta, *, dst_type, block_size, **attrs):
    values = normalised(x + residual, gamma + attrs["gamma_offset"], beta, attrs["epsilon"])
    if attrs["scale_type"] == "float32":
        how = {"block_shape": (1, block_size), "min_scale": attrs["min_scale"]}
        return *dynamic_quant(values, None, dst_type=dst_type, **how), x + residual
    how = {"block_size": block_size or x.shape[-1], "scale_rule": attrs["scale_rule"]}
    return *mx_quant(values, dst_type=dst_type, axis=-1, **how), x + residual


def add_rms_norm_static_quant(x, residual, gamma, *more, axis, epsilon, div_mode, dst_type):
    values = normalised(x + residual, gamma, more[-1], epsilon)
    apply = torch.div if div_mode else torch.mul
    codes = [
        None if s is None else nearest(apply(values, s) + (0 if z is None else z), dst_type)
        for s, z in (more[0:4:2], more[1:4:2])
    ]
    return *codes, x + residual


def gated_product(a, b, *, activation, alpha):
    return (
        b
        * {
            "silu": lambda: F.silu(alpha * a) / alpha,
            "gelu": lambda: F.gelu(a),
            "gelu_tanh": lambda: F.gelu(a, approximate="tanh"),
            "relu": lambda: F.relu(a),
        }[activation]()
    )


def gated_activation(x, *, activate_left, interleaved, limit, bias, **attrs):
    parts = x.unflatten(-1, (-1, 2)).unbind(-1) if interleaved else x.chunk(2, -1)
    a, b = parts[not activate_left], parts[activate_left]
    return gated_product(a.clamp(max=limit), b.clamp(-limit, limit) + bias, **attrs)


COMPOSED = {
    function.__name__: function
    for function in (
        gated_activation,
        gated_product,
        quantize,
        dequantize,
        dynamic_quant,
        dynamic_quant_asymmetric,
        dynamic_quantize_linear,
        mx_quant,
        nvfp4_quant,
        add_rms_norm_quant,
        add_rms_norm_static_quant,
    )
}

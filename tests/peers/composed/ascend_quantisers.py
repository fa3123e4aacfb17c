"""CANN's quantisers, with a loop over each group, block or update, and by padding and permuting."""

import itertools
import math

import torch
import torch.nn.functional as F

from opref.dtypes import DTYPES, finfo, is_float
from peers.composed import quantisation
from peers.composed.quantisation import single

LEAST = 2.0**-127


def greatest(dtype):
    return float(finfo(dtype).max) if is_float(dtype) else DTYPES[dtype].limits[1]


def nearest(values, dtype, mode="rint"):
    values = values.nan_to_num()
    if dtype == "hifloat8":
        exponent = values.abs().clamp(min=2.0**-22).log2().floor()
        digits = sum(exponent.abs() <= edge for edge in (3, 7, 15))
        step = 2 ** (exponent - digits)
        return ((values.abs() / step + 0.5).floor() * step).clamp(max=2**15).copysign(values)
    if dtype == "float4_e1m2":
        away = (4 * values.abs() + 0.5).floor().copysign(values)
        quarters = {"rint": (4 * values).round(), "round": away, "floor": (4 * values).floor()}
        return quarters[mode].clamp(-7, 7) / 4
    return quantisation.nearest(values, dtype, mode)


def ascend_quant(x, *, scale, offset, sqrt_mode, round_mode, dst_type):
    values = x * scale ** (1 + sqrt_mode) + (0 if offset is None else offset)
    return nearest(
        values if is_float(dst_type) else getattr(values, round_mode.lower())(), dst_type
    )


def ascend_quant_v2(x, scale, offset, *, axis, **attrs):
    scale, offset = (None if each is None else each.flatten() for each in (scale, offset))
    return ascend_quant(x.movedim(axis, -1), scale=scale, offset=offset, **attrs).movedim(-1, axis)


def quant_max(x, scale, *, dst_type, round_mode):
    return nearest(x * scale, dst_type), torch.linalg.vector_norm(x, math.inf)


def by_token(values, dtype, top=None):
    scale = values.abs().amax(-1, keepdim=True) / (top or greatest(dtype))
    return nearest(values / single(scale), dtype), scale


def dynamic_quant_v2(x, smooth, ends, *, dst_type, is_symmetrical, quant_mode, dst_type_max):
    rows = x.mT if quant_mode == "perchannel" else x
    if ends is not None:
        smooth = smooth.repeat_interleave(ends.diff(prepend=ends[:1] * 0), 0).reshape(x.shape)
    values = rows if smooth is None else rows * smooth
    values = values.flatten() if quant_mode == "pertensor" else values
    if is_symmetrical:
        codes, scale = by_token(values, dst_type)
        offset = scale
    else:
        codes, scale, offset = quantisation.dynamic_quant_asymmetric(
            values, None, dst_type=dst_type
        )
    return codes.mT if quant_mode == "perchannel" else codes, scale, offset


def tiled(x, rows, columns, scale_of, dtype, mode="rint"):
    largest, spread = quantisation.pooled(x, rows, columns)
    scale = scale_of(largest)
    return nearest(x / spread(single(scale)), dtype, mode), scale.reshape(
        *x.shape[:-2], *scale.shape[1:]
    )


def dynamic_block_quant(x, *, min_scale, dst_type, row_block_size, col_block_size, **_):
    def scale_of(largest):
        return (largest / greatest(dst_type)).clamp(max=1 / min_scale if min_scale else math.inf)

    return tiled(x, row_block_size, col_block_size, scale_of, dst_type)


def groups_of(ends):
    pairs = enumerate(itertools.pairwise([0, *ends.tolist()]))
    return [(group, start, end) for group, (start, end) in pairs if end > start]


def grouped_dynamic_block_quant(x, ends, **attrs):
    size, across = attrs["row_block_size"], math.ceil(x.shape[-1] / attrs["col_block_size"])
    codes, scales = x.clone(), x.new_zeros(*x.shape[:-2], x.shape[-2] // size + len(ends), across)
    for group, start, end in groups_of(ends):
        codes[..., start:end, :], own = dynamic_block_quant(x[..., start:end, :], **attrs)
        scales.narrow(-2, start // size + group, own.shape[-2]).copy_(own)
    return codes, scales


def microscaled(x, rows, columns, *, dst_type, round_mode, scale_alg, dst_type_max, **more):
    top = greatest(dst_type)

    def scale_of(largest):
        if scale_alg:
            least, most = (0, dst_type_max) if scale_alg == 2 else (more.get("max_low_bound", 0), 0)
            return 2 ** (largest.clamp(min=least) / (most or top)).log2().ceil().clamp(-127, 127)
        return 2 ** (largest.log2().floor() - math.floor(math.log2(top))).clamp(-127, 127)

    return tiled(x, rows, columns, scale_of, dst_type, round_mode)


def in_pairs(scales, axis):
    rows = scales.movedim(axis, -1)
    rows = F.pad(rows, (0, rows.shape[-1] % 2), value=LEAST)
    return torch.stack([rows[..., k::2].movedim(-1, axis) for k in (0, 1)], -1)


def dynamic_mx_quant(x, *, axis, blocksize=32, **attrs):
    codes, scales = microscaled(x.movedim(axis, -1)[None], 1, blocksize, **attrs)
    return codes[0].movedim(-1, axis), in_pairs(scales[0].movedim(-1, axis), axis)


def dynamic_mx_quant_with_dual_axis(x, **attrs):
    return *dynamic_mx_quant(x, axis=-1, **attrs), *dynamic_mx_quant(x, axis=-2, **attrs)


def both_ways(scales, x):
    return [
        in_pairs(scales.repeat_interleave(32, along).narrow(along, 0, x.shape[along]), across)
        for along, across in ((-2, -1), (-1, -2))
    ]


def dynamic_block_mx_quant(x, **attrs):
    codes, scales = microscaled(x, 32, 32, **attrs)
    return codes, *both_ways(scales, x)


def mx_to_block_mx_quant(x, mxscale, *, dst_type):
    """For float4_e2m1, whose greatest power of two is 4."""
    each = mxscale.flatten(-2).repeat_interleave(32, -1)[..., : x.shape[-1]]
    largest, spread = quantisation.pooled(each, 32, 32)
    scales = largest * 4 / {"float8_e4m3fn": 256, "float8_e5m2": 32768}[dst_type]
    by_tile = scales.reshape(*x.shape[:-2], *scales.shape[1:]).clamp(min=LEAST)
    return x * each / spread(scales), *both_ways(by_tile, x)


def grouped_dynamic_mx_quant(x, ends, **attrs):
    codes, scales = x.clone(), x.new_zeros(len(x) // 64 + len(ends), x.shape[1], 2)
    for group, start, end in groups_of(ends):
        codes[start:end], own = dynamic_mx_quant(x[start:end], axis=0, **attrs)
        scales.narrow(0, start // 64 + group, len(own)).copy_(own)
    return codes, scales


def gelu_quant(x, scale, offset, *, approximate, quant_mode, dst_type, round_mode):
    values = F.gelu(x, approximate=approximate) * (1 if scale is None else scale)
    if quant_mode == "dynamic":
        return by_token(values, dst_type)
    return nearest(values + (0 if offset is None else offset), dst_type), torch.zeros(1)


def of_tokens(table, counts, x):
    """The row of `table` for each token. Those past the counts get the last."""
    if counts is None:
        return table.flatten()
    counts = F.pad(counts[:-1], (0, 1), value=math.prod(x.shape[:-1]) - int(counts[:-1].sum()))
    return table.reshape(len(counts), -1).repeat_interleave(counts, 0).reshape(*x.shape[:-1], -1)


def dequant_swiglu_quant(x, weight, activation, bias, scale, offset, counts, **attrs):
    def each(table, default):
        return default if table is None else of_tokens(table, counts, x)

    factor = each(weight, 1) * (1 if activation is None else activation.reshape(*x.shape[:-1], 1))
    is_whole = bias is not None and not bias.is_floating_point()
    values = x * factor + each(bias, 0) * (factor if is_whole else 1)
    mode, limit, axis = attrs["swiglu_mode"], attrs["clamp_limit"], attrs["activate_dim"]
    if mode in (0, 3):
        linear, gate = values.chunk(2, axis)[:: -1 if attrs["activate_left"] else 1]
        limit = limit if mode else math.inf
        values = F.silu(gate).clamp(max=limit) * linear.clamp(-limit, limit)
    else:
        how = {"activate_left": mode == 1 or attrs["activate_left"], "interleaved": mode == 1}
        how |= {"limit": limit, "bias": attrs["glu_bias"], "alpha": attrs["glu_alpha"]}
        values = quantisation.gated_activation(values.movedim(axis, -1), activation="silu", **how)
        values = values.movedim(-1, axis)
    if attrs["quant_mode"] == "dynamic":
        return by_token(values * each(scale, 1), attrs["dst_type"])
    return nearest(values / each(scale, 1) + each(offset, 0), attrs["dst_type"]), values[..., 0]


def swiglu_group(x, weight, counts, *, clamp_limit):
    limit = clamp_limit if clamp_limit > 0 else math.inf
    gate, linear = x.chunk(2, -1)
    values = F.silu(gate.clamp(max=limit)) * linear.clamp(-limit, limit)
    return values if weight is None else values * weight.reshape(*x.shape[:-1], 1)


def swiglu_group_quant(x, weight, counts, scale, *, quant_mode, dst_type, round_scale, **attrs):
    values = swiglu_group(x, weight, counts, clamp_limit=attrs["clamp_limit"])
    if quant_mode == 2:
        return nearest(values * of_tokens(scale, counts, x), "hifloat8"), scale, values
    if quant_mode == 3:
        rows = values.flatten(0, -2)
        ends = torch.tensor([len(rows)]) if counts is None else counts.cumsum(0)
        codes, scales = rows.clone(), rows.new_zeros(len(ends))
        for group, start, end in groups_of(ends):
            own, scales[group] = by_token(
                rows[start:end].flatten(), "hifloat8", attrs["dst_type_max"]
            )
            codes[start:end] = own.reshape(end - start, -1)
        return codes, scales, values

    def scale_of(largest):
        wanted = largest.clamp(min=1e-4) / greatest(dst_type)
        return 2 ** wanted.log2().ceil() if round_scale else wanted

    codes, scales = tiled(values, 1, 32 if quant_mode else 128, scale_of, dst_type)
    return codes, in_pairs(scales, -1) if quant_mode else scales, values


def scattered(cache, indices, updates, axis):
    cache = cache.double().clone()
    for k, (index, update) in enumerate(zip(indices.tolist(), updates, strict=True)):
        batch, start = index if indices.ndim == 2 else (k, index)
        cache[batch, None].narrow(axis, start, updates.shape[axis]).copy_(update)
    return cache


def quant_update_scatter(var, indices, updates, scales, zeros, *, axis, reciprocal_scale, **_):
    values = updates * scales if reciprocal_scale else updates / scales
    return scattered(var, indices, nearest(values + (0 if zeros is None else zeros), "int8"), axis)


def dynamic_quant_update_scatter(var, var_scale, indices, updates, smooth, *, axis, reduce):
    codes, scales = by_token(updates if smooth is None else updates * smooth, "int8")
    return scattered(var, indices, codes, axis), scattered(var_scale, indices, scales, axis)


def dynamic_quant_update_scatter_v2(x, indices, *caches):
    caches = [cache.double().clone() for cache in caches]
    for batch, index in enumerate(indices.tolist()):
        if 0 <= index < caches[0].shape[1]:
            codes, scale, offset = quantisation.dynamic_quant_asymmetric(
                x[batch].flatten(), None, dst_type="int4"
            )
            for cache, new in zip(caches, (codes, scale, -offset), strict=True):
                cache[batch, index] = new.squeeze()
    return caches


def blocked(x, plain, format, block):
    if plain == "ND":
        x = F.pad(x, (0, -x.shape[-1] % block, 0, -x.shape[-2] % 16))
        return torch.stack(x.split(block, -1), -3)
    x = x.permute([plain.index(axis) for axis in "NDHWC" if axis in plain])
    x = torch.stack(F.pad(x, (0, -x.shape[-1] % block)).split(block, -1), -4)
    if not format.startswith("FRACTAL"):
        return x
    return F.pad(x.movedim(0, -2), (0, 0, 0, -len(x) % 16))


def trans_data(src, *, src_format, dst_format, dst_shape, **_):
    if dst_shape is None:
        return blocked(src, src_format, dst_format, 16)
    numbers = torch.arange(1, 1 + math.prod(dst_shape)).reshape(dst_shape)
    places = blocked(numbers, dst_format, src_format, src.shape[-1]).flatten()
    return src.new_zeros(1 + numbers.numel()).put_(places, src)[1:]


COMPOSED = {
    function.__name__: function
    for function in (
        ascend_quant,
        ascend_quant_v2,
        dequant_swiglu_quant,
        dynamic_block_mx_quant,
        dynamic_block_quant,
        dynamic_mx_quant,
        dynamic_mx_quant_with_dual_axis,
        dynamic_quant_update_scatter,
        dynamic_quant_update_scatter_v2,
        dynamic_quant_v2,
        gelu_quant,
        grouped_dynamic_block_quant,
        grouped_dynamic_mx_quant,
        mx_to_block_mx_quant,
        quant_max,
        quant_update_scatter,
        trans_data,
        swiglu_group,
        swiglu_group_quant,
    )
}

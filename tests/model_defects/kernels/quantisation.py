"""Quantisers in float32, at given scales and at their own."""

from functools import partial

import ml_dtypes
import numpy as np

from model_defects.planted import Defect, Planted

F32 = np.float32
TYPES = {
    "float4_e2m1": ml_dtypes.float4_e2m1fn,
    "float8_e8m0": ml_dtypes.float8_e8m0fnu,
}


def numpy_type(name):
    return np.dtype(TYPES.get(name, name))


def limits(name):
    info = (ml_dtypes.finfo if "float" in name else ml_dtypes.iinfo)(numpy_type(name))
    return float(info.min), float(info.max)


def to_codes(values, name, clamp=True):
    """Integers go through float64, which holds the limits of int32."""
    if "float" not in name:
        whole = np.clip(np.rint(np.nan_to_num(values.astype(np.float64))), *limits(name))
        return whole.astype(np.int64).astype(numpy_type(name))
    return (np.clip(values, *map(F32, limits(name))) if clamp else values).astype(numpy_type(name))


def per_element(entries, shape, size):
    """Each element looks its entry up, by its own position."""
    places = []
    for count, length in zip(entries.shape, shape, strict=True):
        step = 1 if count == length else length if count == 1 else size or length // count
        places.append(np.arange(length) // max(step, 1))
    return entries[np.ix_(*places)]


def quantize(way, x, scale, zero, *, dtype, axis, block_size, saturate):
    def laid(entries):
        if entries.size == 1:
            return entries.reshape(()).astype(np.float64)
        if entries.ndim < x.ndim:
            entries = np.moveaxis(entries.reshape(-1, *[1] * (x.ndim - 1)), 0, axis)
        return per_element(entries.astype(np.float64), x.shape, block_size)

    x, factor = x.astype(F32), laid(scale).astype(F32)
    scaled = x * (1 / factor) if way == "reciprocal" else x / factor
    if zero is not None and "float" in f"{dtype}{zero.dtype}":
        scaled = scaled + laid(zero).astype(F32)
    elif zero is not None:
        scaled = np.rint(scaled) + laid(zero)
    clamp = saturate and not (way == "cast-without-clamp" and dtype == "float8_e4m3fn")
    return np.asarray(to_codes(np.asarray(scaled), dtype, clamp))


def block_maxima(values, block):
    """By running maxima over each axis in turn. A length of 0 is the whole axis."""
    sizes = np.abs(values)
    for axis, size in enumerate(block):
        if size and sizes.shape[axis]:
            sizes = np.maximum.reduceat(sizes, np.arange(0, sizes.shape[axis], size), axis)
        elif not size:
            sizes = sizes.max(axis, keepdims=True, initial=0)
    return sizes


def expanded(entries, shape, block):
    pairs = zip(shape, block, strict=True)
    return entries[np.ix_(*(np.arange(n) // (size or max(n, 1)) for n, size in pairs))]


def fitted(way, values, block, name, floor, cap=np.inf):
    """Codes and scales. The ways differ in what they divide by, and in what they do about zero."""
    top = F32(limits(name)[1])
    largest = np.minimum(block_maxima(values, block), F32(cap))
    if way == "inverse":  # as ggml's and vLLM's int8 kernels do
        scale = np.maximum(largest * (1 / top), F32(floor))
        factor = np.where(scale > floor, top / largest, 1 / scale)
        factor = np.where(np.isfinite(factor), factor, 0)
        return to_codes(values * expanded(factor, values.shape, block), name), scale
    scale = np.maximum(largest / top, F32(floor))
    if way != "zero-scale-gives-nan":
        scale = np.where(scale == 0, F32(1), scale)
    return to_codes(values / expanded(scale, values.shape, block), name), scale


def dynamic_quant(way, x, smooth, *, dst_type, block_shape, min_scale, cap):
    values = x.astype(F32) * (F32(1) if smooth is None else smooth.astype(F32))
    block = (0,) * x.ndim if block_shape == (0, 0) else (*[1] * x.ndim, *block_shape)[-x.ndim :]
    codes, scale = fitted(way, values, block, dst_type, min_scale, cap)
    return codes, scale.reshape({(0, 0): (), (1, 0): x.shape[:-1]}.get(block_shape, scale.shape))


def dynamic_quant_asymmetric(way, x, smooth, *, dst_type):
    values = x.astype(F32) * (F32(1) if smooth is None else smooth.astype(F32))
    least, most = values.min(-1, keepdims=True), values.max(-1, keepdims=True)
    low, high = map(F32, limits(dst_type))
    if way == "reciprocal":
        scale = (most - least) * (1 / (high - low))
        offset = high - most * (1 / scale)
        return to_codes(values * (1 / scale) + offset, dst_type), scale[..., 0], offset[..., 0]
    scale = (most - least) / (high - low)
    offset = high - most / scale
    return to_codes(values / scale + offset, dst_type), scale[..., 0], offset[..., 0]


def exponents(way, largest, name, rule):
    """From the bits of the maxima, or with `logarithms` from those."""
    top, digits = limits(name)[1], ml_dtypes.finfo(numpy_type(name)).nmant
    emax = int(np.log2(top))
    if way == "exponent-to-nearest" and name == "float8_e4m3fn" and rule == "rceil":
        return np.rint(np.log2(largest / F32(top)))
    if way == "exponent-too-small" and name == "float4_e2m1" and rule == "floor":
        return np.floor(np.log2(largest / F32(top)))
    if way == "logarithms" and rule != "even":
        logs = np.log2((largest * F32(1 / top) if rule == "rceil" else largest).astype(np.float64))
        return np.floor(logs) - emax if rule == "floor" else np.ceil(logs) - emax * (rule == "ceil")
    if rule == "rceil":
        wide, emax = (largest / F32(top)).astype(np.float64), 0
    else:
        wide = largest.astype(np.float64)
    carry = {"floor": 0, "even": 1 << 51 - digits}.get(rule, (1 << 52) - 1)
    return (wide.view(np.int64) + carry >> 52) - 1023 - emax


def rounded(values, name, mode):
    """The nearest code, and then its neighbour where the mode asks for that."""
    values = np.clip(values, *map(F32, limits(name)))
    codes = values.astype(numpy_type(name))
    if mode == "rint":
        return codes
    near, pattern = codes.astype(F32), codes.view(np.uint8)
    outer = (pattern + np.uint8(1)).view(codes.dtype)
    is_inside = np.abs(near) < np.abs(values)
    if mode == "round":
        return np.where(is_inside & (outer.astype(F32) - values == values - near), outer, codes)
    inner = (pattern - np.uint8(1)).view(codes.dtype)
    return np.where(near > values, np.where(is_inside, outer, inner), codes)


def microscaled(way, values, block, name, rule, mode="rint"):
    largest = block_maxima(values, block)
    power = np.clip(np.nan_to_num(exponents(way, largest, name, rule)), -127, 127).astype(np.int32)
    stored = np.where(np.isnan(largest), 255, power + 127).astype(np.uint8)
    if way == "ties-away-from-zero" and name == "float4_e2m1" and mode == "rint":
        mode = "round"
    # Exact, and in float64 a tiny negative value keeps the sign that rounding down needs.
    scaled = np.ldexp(values.astype(np.float64), -expanded(power, values.shape, block))
    scaled = np.where((scaled < 0) & (scaled > -1e-30), -1e-30, scaled).astype(F32)
    return rounded(scaled, name, mode), stored.view(TYPES["float8_e8m0"])


def mx_quant(way, x, *, dst_type, axis, block_size, scale_rule, round_mode):
    block = [1] * x.ndim
    block[axis] = block_size
    return microscaled(way, x.astype(F32), block, dst_type, scale_rule, round_mode)


def nvfp4_quant(way, x, global_scale, *, out, swizzled, min_scale):
    x, g = x.astype(F32), global_scale.flat[0]
    largest = block_maxima(x, (1, 16))
    wanted = largest * F32(1 / 6) * (1 / g) if way == "reciprocals" else largest / (6 * g)
    scale = to_codes(np.maximum(wanted, F32(min_scale)), "float8_e4m3fn")
    both = expanded(scale.astype(F32) * g, x.shape, (1, 16))
    scaled = x * np.where(both == 0, 0, 1 / both) if way == "reciprocals" else x / both
    out[0][...] = to_codes(scaled, "float4_e2m1")
    if not swizzled:
        out[1][...] = scale
        return
    if way != "padding-unwritten":
        out[1][...] = 0
    i, j = np.indices(scale.shape)
    tile = i // 128 * (out[1].shape[1] // 4) + j // 4
    place = tile * 512 + i % 32 * 16 + i % 128 // 32 * 4 + j % 4
    out[1][np.divmod(place, max(out[1].shape[1], 1))] = scale


def making(kernel):
    """A `make` for a kernel whose first parameter is the way."""
    return partial(partial, kernel)


PLANTED = [
    Planted(
        "quantize",
        making(quantize),
        ("division", "reciprocal"),
        (
            Defect(
                "cast-without-clamp",
                "https://github.com/huggingface/transformers/pull/42775",
                "The cast to float8_e4m3fn has no clamp, so 500 at a scale of 1 gives NaN.",
                "quantize_llama3_8b_fp8_keys",
            ),
        ),
    ),
    Planted(
        "dynamic_quant",
        making(dynamic_quant),
        ("division", "inverse"),
        (
            Defect(
                "zero-scale-gives-nan",
                "https://github.com/huggingface/kernels-community/issues/681",
                "A block of zeros is divided by its scale of 0.",
                "probe/dynamic_quant/value/float32-float8_e4m3fnuz/all-up-to-0",
            ),
        ),
    ),
    Planted(
        "dynamic_quant_asymmetric", making(dynamic_quant_asymmetric), ("division", "reciprocal")
    ),
    Planted(
        "mx_quant",
        making(mx_quant),
        ("bits", "logarithms"),
        (
            Defect(
                "exponent-to-nearest",
                "https://github.com/ml-explore/mlx/pull/4353",
                "The exponent of MXFP8 is rounded to the nearest and not up, which clips a block.",
                "mx_quant_llama3_8b_mxfp8",
            ),
            Defect(
                "exponent-too-small",
                "https://github.com/vllm-project/vllm/pull/43557",
                "The exponent of MXFP4 is one too small where the maximum is like 5.5.",
                "mx_quant_gpt_oss_mxfp4",
            ),
            Defect(
                "ties-away-from-zero",
                "https://github.com/ROCm/aiter/pull/3992",
                "In float4_e2m1, the ties 0.25, 1.25, 2.5 and 5 go away from zero.",
                "mx_quant_gpt_oss_mxfp4",
            ),
        ),
    ),
    Planted(
        "nvfp4_quant",
        making(nvfp4_quant),
        ("division", "reciprocals"),
        (
            Defect(
                "padding-unwritten",
                "https://github.com/vllm-project/vllm/pull/45739",
                "The padding of the swizzled scales keeps whatever the buffer held.",
                "nvfp4_quant_deepseek_r1_decode",
            ),
        ),
    ),
]

"""Pools and resizing in float32."""

import math

import numpy as np

from model_defects.kernels.convolution import listed, making, meetings, widened
from model_defects.planted import Defect, Planted


def taps(x, out, kernel_size, stride, padding, dilation):
    rank = x.ndim - 2
    window, steps = tuple(listed(kernel_size, rank)), listed(stride or kernel_size, rank)
    starts, gaps = listed(padding, rank), listed(dilation, rank)
    return list(meetings(window, out.shape[2:], x.shape[2:], steps, starts, gaps))


def max_pool(way, x, *, out, ceil_mode, numbering, **attrs):
    each, (x,), image = taps(x, out[0], **attrs), widened(x), x.shape[2:]
    order = "F" if numbering == "tensor_by_columns" else "C"
    numbers = np.arange(math.prod(image)).reshape(image, order=order)
    best, at = np.full(out[0].shape, -np.inf, x.dtype), np.full(out[0].shape, -1)
    for _, windows, places in each:
        new, old, there = x[:, :, *places], best[:, :, *windows], at[:, :, *windows]
        wins = new >= old if way == "last-of-ties" else new > old
        if way != "nan-skipped":
            wins |= np.isnan(new)
        if way != "no-index-for-minus-inf":
            wins |= (there < 0) & ~np.isnan(new)
        np.copyto(old, new, where=wins)
        np.copyto(there, numbers[*places], where=wins)
    if numbering != "image":
        planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(image))
        at += planes * numbers.size
    out[0][...], out[1][...] = best, at


def avg_pool(way, x, *, out, ceil_mode, count_include_pad, divisor_override, **attrs):
    ends = listed(attrs["padding"], 4)
    padded = np.empty((0, 0, x.shape[2] + ends[0] + ends[2], x.shape[3] + ends[1] + ends[3]))
    counted = (padded, {**attrs, "padding": (0,)}) if count_include_pad else (x, attrs)
    (x,) = widened(x)
    divisors, y = np.zeros(out.shape[2:], x.dtype), np.zeros(out.shape, x.dtype)
    for _, windows, _ in taps(counted[0], out, **counted[1]):
        divisors[*windows] += 1
    if way == "overhang-counted" and count_include_pad:
        divisors[...] = math.prod(listed(attrs["kernel_size"], 2))
    if divisor_override and (count_include_pad or way != "override-ignored"):
        divisors[...] = divisor_override
    scales = 1 / divisors if way == "scaled-terms" else np.ones_like(divisors)
    for _, windows, places in taps(x, out, **attrs)[:: -1 if way == "scaled-terms" else 1]:
        y[:, :, *windows] += x[:, :, *places] * scales[*windows]
    out[...] = y if way == "scaled-terms" else y / divisors


def adaptive_avg_pool(way, x, *, out, output_size):
    def bounds(i, axis):
        length, count = x.shape[axis], out.shape[axis]
        round_end = math.floor if way == "end-floored" else math.ceil
        return slice(i * length // count, round_end((i + 1) * length / count))

    for i, j in np.ndindex(out.shape[2:]):
        (window,) = widened(x[:, :, bounds(i, 2), bounds(j, 3)])
        count = window.shape[2] * window.shape[3]
        if way == "loop-stops-at-64":
            window = window[..., :64]
        if way == "row-means":
            out[:, :, i, j] = window.mean(3).mean(2)
        else:
            adder = x.dtype if way == "narrow-accumulator" else window.dtype
            terms = window.reshape(*x.shape[:2], window.shape[2] * window.shape[3]).astype(adder)
            total = np.add.accumulate(terms, 2)[..., -1] if count else np.nan
            out[:, :, i, j] = np.asarray(total, window.dtype) / count


def coordinates(way, length, count, scale, convention, real):
    i = np.arange(count, dtype=real)
    if convention == "align_corners":
        step = real(length - 1) / real(max(count - 1, 1))
        return i * real(length - 1) / real(max(count - 1, 1)) if way == "divided" else i * step
    half = real(0.5 * (convention != "asymmetric"))
    if count == 1 and (convention == "pytorch_half_pixel" or way == "one-pixel-from-the-corner"):
        return i
    if way == "divided":
        return (i + half) / (real(scale) if scale else real(count) / real(length)) - half
    return (i + half) * (real(1 / scale) if scale else real(length) / real(count)) - half


def nearest(way, places, mode, convention, *, is_last):
    if way == "corners-floored" and convention == "align_corners":
        mode = "floor"
    low = np.floor(places)
    rest = places - low
    ups = {"floor": 0, "ceil": rest > 0, "round_prefer_floor": rest > 0.5}
    at = (low + ups.get(mode, rest >= 0.5)).astype(int)
    if way == "four-from-one-load" and is_last:  # which holds enough for a scale of up to 4
        at = np.minimum(at, at[::4].repeat(4)[: len(at)] + 13)
    return at


def resize(way, x, *, out, sizes, scales, mode, coordinate_transformation_mode, **attrs):
    convention = coordinate_transformation_mode
    is_plain = not attrs["antialias"] and attrs["keep_aspect_ratio_policy"] == "stretch"
    if (
        mode == "cubic"
        or convention in ("tf_crop_and_resize", "half_pixel_symmetric")
        or not is_plain
    ):
        raise NotImplementedError
    real = np.float64 if x.dtype == np.float64 else np.float32
    y = x if mode == "nearest" else x.astype(real)
    for axis in range(-len(sizes or scales), 0):
        length = x.shape[axis]
        places = coordinates(
            way, length, out.shape[axis], scales and scales[axis], convention, real
        )
        if mode == "nearest":
            at = nearest(way, places, attrs["nearest_mode"], convention, is_last=axis == -1)
            y = y.take(at, axis, mode="clip")
            continue
        places = np.clip(places, 0, length - 1)
        low = places.astype(int)
        t = (places - low.astype(real)).reshape(-1, *[1] * (-1 - axis))
        a, b = y.take(low, axis), y.take(low + 1, axis, mode="clip")
        y = a + t * (b - a) if way == "divided" else (1 - t) * a + t * b
    out[...] = y


PLANTED = [
    Planted(
        "max_pool_with_indices",
        making(max_pool),
        ("first-of-ties", "last-of-ties"),
        (
            Defect(
                "no-index-for-minus-inf",
                "https://github.com/pytorch/pytorch/pull/23161",
                "a window of nothing but -inf keeps the index -1",
                "probe/max_pool_with_indices/slice/float32-int64/x-lowest-W-of-4",
            ),
            Defect(
                "nan-skipped",
                "https://github.com/pytorch/pytorch/issues/7645",
                "a NaN never wins a comparison, and so is lost",
                "probe/max_pool_with_indices/slice/float32-int64/x-one-nan-W-of-4",
            ),
        ),
    ),
    Planted(
        "avg_pool2d",
        making(avg_pool),
        ("divided", "scaled-terms"),
        (
            Defect(
                "overhang-counted",
                "https://github.com/robertknight/rten/pull/1456",
                "with count_include_pad, what ceil_mode hangs past the padding counts too",
                "probe/avg_pool2d/model/float32/2x8x8x9,kernel_size=3,3,ceil_mode=True",
            ),
            Defect(
                "override-ignored",
                "https://github.com/pytorch/executorch/pull/18616",
                "divisor_override is ignored unless count_include_pad is set",
                "probe/avg_pool2d/crossed/float16/1x1x1x1,kernel_size=2,2,stride=2,padding=1,"
                "ceil_mode=True,count_include_pad=False,divisor_override=5,dilation=2,"
                "x=channels-last",
            ),
        ),
    ),
    Planted(
        "adaptive_avg_pool2d",
        making(adaptive_avg_pool),
        ("one-by-one", "row-means"),
        (
            Defect(
                "end-floored",
                "https://github.com/flagos-ai/FlagGems/issues/4915",
                "a window's end is rounded down",
                "probe/adaptive_avg_pool2d/crossed/float32/1x1x1x1,output_size=3,1,x=channels-last",
            ),
            Defect(
                "loop-stops-at-64",
                "https://github.com/flagos-ai/FlagGems/pull/4924",
                "the inner loop over a window has a fixed bound of 64",
                "probe/adaptive_avg_pool2d/cache/float32/then-strides",
            ),
            Defect(
                "narrow-accumulator",
                "https://github.com/tracel-ai/cubek/pull/639",
                "a window is added up in the input's 16 bits",
                "probe/adaptive_avg_pool2d/rank/bfloat16/2x3x2x5-call1-mixed",
            ),
        ),
    ),
    Planted(
        "resize",
        making(resize),
        ("multiplied", "divided"),
        (
            Defect(
                "one-pixel-from-the-corner",
                "https://github.com/pytorch/pytorch/issues/30565",
                "an axis that shrinks to one pixel takes the first, and not the middle",
                "probe/resize/model/float32/2x3x8x9,sizes=1,1,x=channels-last",
            ),
            Defect(
                "corners-floored",
                "https://github.com/tensorflow/tensorflow/issues/10989",
                "with aligned corners, the nearest pixel is found by rounding down",
                "probe/resize/rank/int8/2x3x2x5-call2-mixed",
            ),
            Defect(
                "four-from-one-load",
                "https://github.com/CVCUDA/CV-CUDA/issues/44",
                "the nearest pixel is wrong where the width shrinks more than fourfold",
                "probe/resize/attribute/int32/scales=0.7,0.125",
            ),
        ),
    ),
]

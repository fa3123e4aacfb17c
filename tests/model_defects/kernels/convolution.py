"""Convolutions in float32: tap by tap past the padding, or as one product over padded columns."""

from functools import partial

import numpy as np

from model_defects.planted import Defect, Planted


def widened(*arrays):
    return [x if x is None else x.astype(np.promote_types(x.dtype, np.float32)) for x in arrays]


def listed(values, count):
    return [values[i % len(values)] for i in range(count)]


def meetings(window, counts, image, stride, starts, dilation):
    """For each tap, the windows in which it lies on the image, and its places there."""
    for tap in np.ndindex(window):
        windows, places = [], []
        for k, count, length, step, start, gap in zip(
            tap, counts, image, stride, starts, dilation, strict=True
        ):
            shift = k * gap - start
            first, end = max(-(shift // step), 0), min((length - 1 - shift) // step + 1, count)
            windows.append(slice(first, end))
            places.append(slice(first * step + shift, (end - 1) * step + shift + 1, step))
        if all(each.start < each.stop for each in windows):
            yield tap, windows, places


def by_groups(matrices, x):
    """(G, M, C) times (N, G * C, ...)."""
    groups, rows, columns = matrices.shape
    y = matrices @ x.reshape(len(x), groups, columns, np.prod(x.shape[2:], dtype=int))
    return y.reshape(len(x), groups * rows, *x.shape[2:])


def over_columns(x, weight, counts, stride, ends, dilation, groups):
    rank = x.ndim - 2
    x = np.pad(x, [(0, 0), (0, 0), *zip(ends[:rank], ends[rank:], strict=True)])
    each = meetings(weight.shape[2:], counts, x.shape[2:], stride, [0] * rank, dilation)
    columns = np.stack([x[:, :, *places] for _, _, places in each], 2)
    rows = weight.reshape(groups, len(weight) // groups, -1)
    return by_groups(rows, columns.reshape(len(x), groups * rows.shape[2], *counts))


def convolution(way, x, weight, bias, *, out, stride, padding, dilation, groups):
    rank, window, counts = x.ndim - 2, weight.shape[2:], out.shape[2:]
    stride, ends, dilation = listed(stride, rank), listed(padding, 2 * rank), listed(dilation, rank)
    is_mixed = (
        weight.strides[1] < weight.strides[-2] == window[-1] * weight.itemsize > weight.itemsize
    )
    is_mixed = is_mixed and x.shape[1] == 1 and x.strides[1] > x.strides[-1]
    x, weight, bias = widened(x, weight, bias)
    y = np.zeros(out.shape, x.dtype)
    if bias is not None:
        y += bias.reshape(-1, *[1] * rank)
    if way == "columns":
        out[...] = over_columns(x, weight, counts, stride, ends, dilation, groups) + y
        return
    if way == "long-grouped-window" and groups > 1 and window[-1] >= 128:
        weight = np.concatenate([weight[: len(weight) // groups]] * groups)
    if way == "width-dilated-by-height":
        span = window[1] + (window[0] - 1) * (dilation[1] - 1)
        counts = counts[0], min((x.shape[3] + ends[1] + ends[3] - span) // stride[1] + 1, counts[1])
    for tap, windows, places in meetings(
        window, counts, x.shape[2:], stride, ends[:rank], dilation
    ):
        matrices = weight[:, :, *tap].reshape(groups, -1, weight.shape[1])
        y[:, :, *windows] += by_groups(matrices, x[:, :, *places])
    if way == "filters-wrap-at-65536" and y.shape[1] > 2**16:
        past = y[:, 2**16 : 2**17].copy()
        y[:, : past.shape[1]], y[:, 2**16 :] = past, 0
    if way == "one-channel-stored-last" and is_mixed:
        y = np.moveaxis(y, 1, -1).reshape(y.shape)
    out[...] = y


def transposed(way, x, weight, bias, *, out, stride, padding, output_padding, groups, dilation):
    stride, ends, dilation = listed(stride, 2), listed(padding, 4), listed(dilation, 2)
    x, weight, bias = widened(x, weight, bias)
    window, image = weight.shape[2:], out.shape[2:]
    filters = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    y = np.zeros(out.shape, x.dtype)
    if way == "zeros-inserted":  # a plain convolution of a sparse image, with flipped filters
        spans = [(side - 1) * gap for side, gap in zip(window, dilation, strict=True)]
        lengths = [(n - 1) * step + 1 for n, step in zip(x.shape[2:], stride, strict=True)]
        sparse = np.zeros((*x.shape[:2], *lengths), x.dtype)
        sparse[:, :, :: stride[0], :: stride[1]] = x
        counts = [start + n for start, n in zip(ends[:2], image, strict=True)]
        flipped = filters.reshape(-1, *filters.shape[2:])[:, :, ::-1, ::-1]
        whole = over_columns(sparse, flipped, counts, (1, 1), spans + counts, dilation, groups)
        y = whole[:, :, ends[0] :, ends[1] :]
    else:
        starts = ends[2:] if way == "ends-taken-for-starts" else ends[:2]
        if way == "output-padding-left-blank":
            image = np.subtract(image, listed(output_padding, 2))
        for tap, sources, places in meetings(window, x.shape[2:], image, stride, starts, dilation):
            y[:, :, *places] += by_groups(filters[..., *tap], x[:, :, *sources])
    out[...] = y if bias is None else y + bias[:, None, None]


def making(kernel):
    return partial(partial, kernel)


PLANTED = [
    Planted(
        "conv1d",
        making(convolution),
        ("taps", "columns"),
        (
            Defect(
                "filters-wrap-at-65536",
                "https://github.com/pytorch/pytorch/issues/129207",
                "the results of filters past 65,536 overwrite the first, and their own are zeros",
                "probe/conv1d/dimension/float32/N=1,C=1,W=1,M=65537,S=1",
            ),
        ),
    ),
    Planted(
        "conv2d",
        making(convolution),
        ("taps", "columns"),
        (
            Defect(
                "one-channel-stored-last",
                "https://github.com/pytorch/pytorch/issues/82060",
                "wrong for one channel, if the weight is channels-last and the input is not",
                "probe/conv2d/model/float32/2x1x8x9,4x1x3x3,4,weight=channels-last",
            ),
            Defect(
                "long-grouped-window",
                "https://github.com/modular/modular/issues/6129",
                "wrong with groups and a window of 128",
                "probe/conv2d/model/float32/2x19x2x136,19x1x1x128,19,groups=19",
            ),
            Defect(
                "width-dilated-by-height",
                "https://github.com/tenstorrent/tt-metal/pull/19542",
                "the result's width takes the gaps of a dilation from the window's height",
                "probe/conv2d/crossed/float32/5x16x9x8,32x8x3x1,32,stride=2,padding=1,"
                "dilation=2,groups=2,weight=channels-last",
            ),
        ),
    ),
    Planted(
        "conv_transpose2d",
        making(transposed),
        ("taps", "zeros-inserted"),
        (
            Defect(
                "output-padding-left-blank",
                "https://github.com/apache/tvm/issues/19524",
                "wrong if output_padding is above 0",
                "probe/conv_transpose2d/crossed/float16/1x2x2x2,2x1x1x1,None,stride=2,"
                "padding=1,output_padding=1,groups=2,dilation=2,x=channels-last",
            ),
            Defect(
                "ends-taken-for-starts",
                "https://github.com/pytorch/glow/pull/4585",
                "wrong if the two ends of an axis have different padding",
                "probe/conv_transpose2d/model/float32/2x8x8x9,8x4x1x1,4,padding=2,0,1,2",
            ),
        ),
    ),
]

"""Convolutions, pools and boxes, from PyTorch's own convolution and sampler, or by plain loops."""

import itertools
import math

import torch
import torch.nn.functional as F


def each_axis(values, count):
    return list(values) * (count // len(values))


def padded(x, padding, extra=0):
    rank = x.ndim - 2
    ends = each_axis(padding, 2 * rank)
    return F.pad(x, [n for i in reversed(range(rank)) for n in (ends[i], ends[rank + i] + extra)])


def convolved(x, weight, *, stride, padding, dilation, groups):
    rank = x.ndim - 2
    steps = each_axis(stride, rank), 0, each_axis(dilation, rank)
    return getattr(F, f"conv{rank}d")(padded(x, padding), weight, None, *steps, groups)


def conv_integer(x, weight, x_zero, weight_zero, **attrs):
    if x.is_floating_point():
        raise RuntimeError("it takes codes")
    x = x.double() - (0 if x_zero is None else x_zero)
    weight = (weight.double().movedim(0, -1) - (0 if weight_zero is None else weight_zero)).movedim(
        -1, 0
    )
    return convolved(x, weight, **attrs).int()


def qlinear_conv(
    x, x_scale, x_zero, weight, weight_scale, weight_zero, y_scale, y_zero, bias, **attrs
):
    if x_scale.dtype != torch.float64:
        raise RuntimeError("it takes float scales")
    sums = conv_integer(x, weight, x_zero, weight_zero, **attrs).movedim(1, -1)
    real = (sums + (0 if bias is None else bias)) * weight_scale * x_scale
    limits = torch.iinfo(x.dtype)
    return (torch.round(real / y_scale) + y_zero).clamp(limits.min, limits.max).movedim(-1, 1)


def read(x, rows, columns, padding_mode):
    """At coordinates in pixels."""
    grid = [(2 * at + 1) / n - 1 for at, n in ((columns, x.shape[3]), (rows, x.shape[2]))]
    grid = torch.stack(torch.broadcast_tensors(*grid), -1)
    return F.grid_sample(x, grid, padding_mode=padding_mode, align_corners=False)


def deform_conv2d(x, weight, offset, bias, mask, *, stride, padding, dilation, groups):
    window, (height, width) = weight.shape[2:], offset.shape[2:]
    stride, padding, dilation = each_axis(stride, 2), each_axis(padding, 4), each_axis(dilation, 2)
    moves = offset.unflatten(1, (-1, *window, 2))
    factors = (
        torch.ones_like(moves[:, :, :, :, 0]) if mask is None else mask.unflatten(1, (-1, *window))
    )
    y = 0 if bias is None else bias[:, None, None]
    for r, s in itertools.product(*map(range, window)):
        rows = torch.arange(height)[:, None] * stride[0] + r * dilation[0] - padding[0]
        columns = torch.arange(width) * stride[1] + s * dilation[1] - padding[1]
        parts = [
            read(part, rows + moves[:, i, r, s, 0], columns + moves[:, i, r, s, 1], "zeros")
            * factors[:, i, r, s, None]
            for i, part in enumerate(x.chunk(moves.shape[1], 1))
        ]
        y = y + F.conv2d(torch.cat(parts, 1), weight[:, :, r, s, None, None], groups=groups)
    return y


def lp_pool(x, *, kernel_size, stride, padding, ceil_mode, dilation, p):
    rank, channels = x.ndim - 2, x.shape[1]
    window, stride = each_axis(kernel_size, rank), each_axis(stride or kernel_size, rank)
    ones = torch.ones(channels, 1, *window, dtype=x.dtype)
    powers = x.abs() ** p
    for axis, step in enumerate(stride if ceil_mode else ()):
        powers = F.pad(powers, [0, 0] * (rank - 1 - axis) + [0, step - 1])
    sums = convolved(
        powers, ones, stride=stride, padding=padding, dilation=dilation, groups=channels
    )
    starts = zip(x.shape[2:], each_axis(padding, 2 * rank), stride, strict=False)
    return sums[
        ..., *(slice(math.ceil((n + before) / step)) for n, before, step in starts if ceil_mode)
    ] ** (1 / p)


def global_lp_pool(x, *, p):
    return torch.linalg.vector_norm(x, p, tuple(range(2, x.ndim)), keepdim=True)


def roi_align(x, rois, batch_indices, *, output_size, spatial_scale, sampling_ratio, aligned, mode):
    found = []
    for roi, image in zip(rois * spatial_scale - aligned / 2, batch_indices, strict=True):
        lines, window = [], []
        for start, end, bins in zip(
            roi[[1, 0]], roi[[3, 2]], each_axis(output_size, 2), strict=True
        ):
            length = end - start if aligned else max(end - start, 1)
            window.append(sampling_ratio or math.ceil(length / bins))
            count = bins * window[-1]
            lines.append(start + (torch.arange(count, dtype=x.dtype) + 0.5) * length / count)
        rows, columns = lines[0][None, :, None], lines[1]
        near = (rows >= -1) & (rows <= x.shape[2]) & (columns >= -1) & (columns <= x.shape[3])
        samples = read(x[image, None], rows, columns, "border") * near
        found.append((F.avg_pool2d if mode == "avg" else F.max_pool2d)(samples, window))
    return torch.cat(found)


def overlap(a, b):
    sides = [max(min(a[i + 2], b[i + 2]) - max(a[i], b[i]), 0) for i in (0, 1)]
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (a, b)]
    return math.prod(sides) / (sum(areas) - math.prod(sides)) if all(sides) else 0


def non_max_suppression(
    boxes, scores, *, max_output_boxes_per_class, iou_threshold, score_threshold, center_point_box
):
    pairs = boxes.unflatten(-1, (2, 2))
    if center_point_box:
        pairs = pairs[:, :, :1] + pairs[:, :, 1:] * torch.tensor([[-0.5], [0.5]])
    corners, rows = pairs.sort(2).values.flatten(2).tolist(), []
    for image, kind in itertools.product(*map(range, scores.shape[:2])):
        own, kept = scores[image, kind].tolist(), []
        for i in sorted(range(len(own)), key=lambda i: -own[i]):
            is_clear = all(
                overlap(corners[image][i], corners[image][j]) <= iou_threshold for j in kept
            )
            if is_clear and (score_threshold is None or own[i] > score_threshold):
                kept.append(i)
        rows += [(image, kind, i) for i in kept[:max_output_boxes_per_class]]
    return torch.tensor(rows).reshape(-1, 3)


COMPOSED = {
    function.__name__: function
    for function in (
        *(conv_integer, qlinear_conv, deform_conv2d, lp_pool, global_lp_pool),
        *(roi_align, non_max_suppression),
    )
}

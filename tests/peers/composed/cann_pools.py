"""CANN's pools, by a loop over the windows, and their gradients by autograd."""

import itertools
import math

import torch


def spatial(values, data_format):
    axes = [i for i, letter in enumerate(data_format) if letter not in "NC"]
    if len(values) == len(data_format):
        return [values[i] for i in axes]
    return list(values) * (len(axes) // len(values))


def windows_on(n, size, step, gap, ends, mode, ceil_mode):
    """Each window's places in the image, and how many it has there and in the padding."""
    span = gap * (size - 1) + 1
    before, after = ends if mode == "CALCULATED" else (0, 0)
    if mode == "SAME":
        need = max((math.ceil(n / step) - 1) * step + span - n, 0)
        before, after = need // 2, need - need // 2
    starts = list(range(-before, n + after - span + 1, step))
    further = -before + len(starts) * step
    if ceil_mode and mode == "CALCULATED" and further < n and further - step + span < n + after:
        starts.append(further)
    taps = [range(start, start + span, gap) for start in starts]
    return [([p for p in own if 0 <= p < n], sum(p < n + after for p in own)) for own in taps]


def pooled(reduce, x, ksize, strides, data_format, pads=(0,), dilation=(1,), **attrs):
    """`reduce` gets the elements of a window along the last axis, and their number with padding."""
    x = x.movedim(data_format.index("C"), 1)
    image, mode = x.shape[2:], attrs.get("padding", attrs.get("padding_mode", "CALCULATED"))
    if attrs.get("global_pooling"):
        ksize, mode = image, "VALID"
    if len(pads) != 2 * len(image):
        pads = [n for n in spatial(pads, data_format) for _ in range(2)]
    lists = (spatial(each, data_format) for each in (ksize, strides, dilation))
    each = zip(image, *lists, zip(pads[::2], pads[1::2], strict=True), strict=True)
    axes = [windows_on(*axis, mode, attrs.get("ceil_mode")) for axis in each]
    found = []
    for window in itertools.product(*axes):
        part = x
        for axis, (places, _) in enumerate(window, 2):
            part = part.index_select(axis, torch.tensor(places, dtype=torch.int64))
        found.append(reduce(part.flatten(2), math.prod(count for _, count in window)))
    y = torch.stack(found, -1).unflatten(-1, list(map(len, axes)))
    return y.movedim(1, data_format.index("C"))


def means(x, count_include_pad=False, exclusive=True, divisor_override=0, **attrs):
    def mean(values, padded):
        count = padded if count_include_pad or not exclusive else values.shape[-1]
        return values.sum(-1) / (divisor_override or count)

    return pooled(mean, x, **attrs)


def maxima(x, **attrs):
    def largest(values, _):
        return values.max(-1).values if values.shape[-1] else values.sum(-1)

    return pooled(largest, x, **attrs)


def gradient(forward, x, grad, **attrs):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(forward(x, **attrs), x, grad)[0]


def means_gradient(shape, grad, **attrs):
    return gradient(means, grad.new_zeros(shape.tolist()), grad, **attrs)


def numbers(x, data_format, include_batch_in_index=None, **_):
    """The index of each element."""
    every = torch.arange(x.numel()).view(x.shape)
    if include_batch_in_index is None:
        channels = x.shape[data_format.index("C")]
        own = every // channels if data_format == "NHWC" else every
        return own % (x[0].numel() // channels)
    return every if include_batch_in_index else every % x[0].numel()


def with_argmax(x, **attrs):
    def winner(pairs, _):
        best = pairs.gather(-1, pairs.real.argmax(-1, keepdim=True))
        return best[..., 0]

    found = pooled(winner, torch.complex(x, numbers(x, **attrs).double()), **attrs)
    return found.real, found.imag.long()


def adaptive_avg_pool3d_grad(y_grad, x, data_format):
    axis = data_format.index("C")

    def forward(x):
        size = y_grad.movedim(axis, 1).shape[2:]
        return torch.nn.functional.adaptive_avg_pool3d(x.movedim(axis, 1), size).movedim(1, axis)

    return gradient(forward, x, y_grad)


def max_pool_v2(x, ksize, strides, **attrs):
    return maxima(x, ksize=ksize.tolist(), strides=strides.tolist(), **attrs)


def by_argmax(x, grad, argmax, **attrs):
    return gradient(maxima, x, grad, **attrs)


COMPOSED = {
    "adaptive_avg_pool3d_grad": adaptive_avg_pool3d_grad,
    "avg_pool": means,
    "avg_pool3_d": means,
    "avg_pool3_d_grad": means_gradient,
    "avg_pool_grad": means_gradient,
    "avg_pool_v2_grad": means_gradient,
    "max_pool3_d": maxima,
    "max_pool_grad": lambda x1, x2, grad, **attrs: gradient(maxima, x1, grad, **attrs),
    "max_pool_grad_with_argmax": by_argmax,
    "max_pool_grad_with_argmax_v3": by_argmax,
    "max_pool_v2": max_pool_v2,
    "max_pool_v3": maxima,
    "max_pool_with_argmax": with_argmax,
    "max_pool_with_argmax_v3": with_argmax,
}

"""Operators that move elements or make them, by loops over their coordinates."""

import itertools
import math

import torch

F = torch.nn.functional


def reverse_sequence(x, lengths, seq_dim, batch_dim):
    y = x.clone()
    for row, length in zip(y.movedim((batch_dim, seq_dim), (0, 1)), lengths, strict=True):
        row[:length] = row[:length].flip(0)
    return y


def block_pairs(deep, wide, b, mode, data_format):
    """Views of the same elements in both images, for each place in a block."""
    if data_format == "NHWC":
        deep, wide = deep.permute(0, 3, 1, 2), wide.permute(0, 3, 1, 2)
    channels = wide.shape[1]
    for k, (i, j) in enumerate(itertools.product(range(b), repeat=2)):
        own = deep[:, k :: b * b] if mode == "CRD" else deep.narrow(1, k * channels, channels)
        yield own, wide[:, :, i::b, j::b]


def resized(x, data_format, depth, side):
    factors = (1, side, side, depth) if data_format == "NHWC" else (1, depth, side, side)
    return x.new_empty([round(n * k) for n, k in zip(x.shape, factors, strict=True)])


def depth_to_space(x, block_size, mode, data_format):
    y = resized(x, data_format, block_size**-2, block_size)
    for deep, wide in block_pairs(x, y, block_size, mode, data_format):
        wide.copy_(deep)
    return y


def space_to_depth(x, block_size, mode, data_format):
    y = resized(x, data_format, block_size**2, 1 / block_size)
    for deep, wide in block_pairs(y, x, block_size, mode, data_format):
        deep.copy_(wide)
    return y


def one_hot(x, depth, on_value, off_value, axis, negative_index_support):
    n = int(depth)
    known = (x < n) & (x >= (-n if negative_index_support else 0))
    marks = F.one_hot(torch.where(known, x % n, n).long(), n + 1)[..., :n]
    return torch.stack([off_value.flatten()[0], on_value.flatten()[0]])[marks].movedim(-1, axis)


def eye_like(x, k, dtype):
    return torch.ones_like(x).triu(k).tril(k)


def counted(start, limit, delta, is_closed):
    values = (start.item() + i * delta.item() for i in itertools.count())

    def within(value):
        ahead = (limit.item() - value) * math.copysign(1, delta)
        return ahead > 0 or (is_closed and ahead == 0)

    return torch.tensor(list(itertools.takewhile(within, values)), dtype=torch.float64)


def bitcast(x, type):
    """From the fields of a float32, which is what the first signatures take."""
    mantissa, exponent = torch.frexp(x.abs())
    fields = torch.where(x == 0, 0, (exponent + 126) * 2**23 + (mantissa * 2**24 - 2**23).long())
    return fields + torch.signbit(x) * (2**31 if type == "uint32" else -(2**31))


COMPOSED = {
    "reverse_sequence": reverse_sequence,
    "depth_to_space": depth_to_space,
    "space_to_depth": space_to_depth,
    "one_hot": one_hot,
    "eye_like": eye_like,
    "range": counted,
    "bitcast": bitcast,
    "shape": lambda x, start, end: torch._shape_as_tensor(x)[start:end],
    "size": lambda x: torch.ones_like(x, dtype=torch.int64).sum(),
}

"""Tolerances, bit masks, scaled arithmetic and sums for a bias, from PyTorch's other functions."""

import functools
import math

import torch

F = torch.nn.functional


def bits(values, count):
    """Those of each value along a new last axis, from the lowest up."""
    return values[..., None] >> torch.arange(count) & 1


def unpacked(mask, shape):
    return bits(mask, 8).flatten()[: math.prod(shape)].view(shape)


def sign_bits_pack(x, size):
    signs = F.pad(x, (0, -len(x) % 8), value=-1.0).lt(0).view(-1, 8).long()
    return (signs @ 2 ** torch.arange(7, -1, -1)).view(size, -1).byte()


def dropped(x, kept, keep_prob):
    if keep_prob in (0, 1):
        return x * keep_prob
    return torch.ops.aten.native_dropout_backward(x, kept.bool(), 1 / keep_prob)


def adjacent_difference(x, y_dtype):
    runs = torch.unique_consecutive(x.flatten(), return_inverse=True)[1]
    return runs.diff(prepend=runs[:1]).view(x.shape)


def eltwise(x, N, mode, coeff):
    if mode == 1:
        return sum(k * member for k, member in zip(coeff or [1] * len(x), x, strict=True))
    return functools.reduce(torch.maximum if mode else torch.mul, x)


def bias_add_grad(x, data_format):
    images = x.movedim(1, -1) if data_format == "NCHW" else x
    bias = x.new_zeros(images.shape[-1], requires_grad=True)
    return torch.autograd.grad(torch.zeros_like(images) + bias, bias, images)[0]


def grouped_bias_add_grad(grad_y, group_idx, group_idx_type):
    if group_idx is None:
        return torch.einsum("gch->gh", grad_y)
    ends = group_idx.cumsum(0) if group_idx_type else group_idx.long()
    groups = torch.searchsorted(ends, torch.arange(len(grad_y)), right=True)
    return grad_y.new_zeros(len(ends), grad_y.shape[1]).index_add(0, groups, grad_y)


COMPOSED = {
    "ada_cast": lambda x, pixel: (x.double() * (1 / pixel)).clamp(max=65504),
    "population_count": lambda x: bits(x, 8 * x.element_size()).sum(-1),
    "sign_bits_pack": sign_bits_pack,
    "bernoulli_mask": lambda mask, output_shape: unpacked(mask, output_shape),
    "drop_out_do_mask": lambda x, mask, keep: dropped(x, unpacked(mask, x.shape), keep.item()),
    "drop_out_do_mask_v3_d": lambda x, mask, keep_prob: dropped(
        x, mask[: x.numel()].view(x.shape), keep_prob
    ),
    "data_compare": lambda x1, x2, atol, rtol: (~torch.isclose(x1, x2, rtol, atol)).double().sum(),
    "tensor_equal": lambda x, y: torch.tensor([torch.equal(x, y)]),
    "adjacent_difference": adjacent_difference,
    "masked_scale": lambda x, mask, value: torch.addcmul(torch.zeros_like(x), x, mask, value=value),
    "power": lambda x, power, scale, shift: (
        torch.full_like(x, shift).add(x, alpha=scale).pow(power)
    ),
    "eltwise": eltwise,
    "truncate_mod": torch.fmod,
    "bias_add_grad": bias_add_grad,
    "grouped_bias_add_grad": grouped_bias_add_grad,
}

"""The normalisations and gates that have the names of CANN's kernels, from ATen's own."""

import torch

from peers.composed.quantisation import greatest, nearest, single
from peers.composed.training import by_autograd, mean_variance_normalize

F, aten = torch.nn.functional, torch.ops.aten


def first(x, data_format):
    return x.movedim(-1, 1) if data_format.endswith("HWC") else x


def back(x, data_format):
    return x.movedim(1, -1) if data_format.endswith("HWC") else x


def bn_training_update(x, total, squares, scale, offset, epsilon, data_format):
    k = x.numel() // len(total)
    mean, deviations = total / k, squares - total**2 / k
    y = F.batch_norm(first(x, data_format), mean, deviations / k, scale, offset, eps=epsilon)
    return back(y, data_format), mean, deviations / k, deviations / (k - 1)


def bn_training_update_v3(*inputs, **attrs):
    y, mean, biased, unbiased = bn_training_update(*inputs, **attrs)
    return y, mean, unbiased, mean, biased


def in_infer_v2(x, gamma, beta, mean, variance, epsilon):
    lines = (each if each is None else each.flatten() for each in (mean, variance, gamma, beta))
    return F.batch_norm(x.flatten(0, 1)[None], *lines, eps=epsilon), mean, variance


def in_training_update_grad(dy, x, variance, mean):
    gamma, beta = (torch.ones_like(mean, requires_grad=True) for _ in range(2))
    y = (x - mean) / (variance + 1e-6).sqrt() * gamma + beta
    return torch.autograd.grad(y, (gamma, beta), dy)


def batch_norm_v3(x, weight, bias, mean, variance, epsilon, momentum, is_training, data_format):
    image, settings = first(x, data_format), (is_training, momentum, epsilon)
    y, *saved = torch.native_batch_norm(image, weight, bias, mean, variance, *settings)
    return back(y, data_format), mean, variance, *(saved if is_training else (None, None))


def batch_norm_grad_v3(dy, x, *parameters, is_training, epsilon, data_format):
    images = (first(each, data_format).contiguous() for each in (dy, x))
    wanted = [True, is_training, is_training]
    dx, *rest = aten.native_batch_norm_backward(*images, *parameters, is_training, epsilon, wanted)
    return back(dx, data_format), *rest


def gather_stats(sums, squares, counts, mean, variance, momentum, eps):
    """As Chan joins the moments of several parts."""
    n, k = counts[:, None].double(), int(counts.sum())
    centre = (sums / k).sum(0)
    deviations = (squares - sums**2 / n + n * (sums / n - centre) ** 2).sum(0)
    moved = mean.lerp(centre, momentum), variance.lerp(deviations / (k - 1), momentum)
    return centre, (deviations / k + eps).rsqrt(), *moved


def backward_reduce(sum_dy, products, mean, rstd):
    return products.addcmul(sum_dy, mean, value=-1), products * rstd - sum_dy * (mean * rstd)


def backward_elemt(dy, x, mean, rstd, weight, mean_dy, mean_dy_xmu):
    slope = -weight * rstd**3 * mean_dy_xmu
    return weight * rstd * (dy - mean_dy) + slope * x - slope * mean


def layer_norm_v1(x, gamma, beta, begin_norm_axis, begin_params_axis, epsilon):
    h, mean, rstd = torch.native_layer_norm(x, x.shape[begin_norm_axis:], None, None, epsilon)
    return h * gamma + beta, mean, rstd**-2 - epsilon


def add_layer_norm(x1, x2, gamma, beta, bias, epsilon, additional_output):
    x = sum(each for each in (bias, x2, x1) if each is not None)
    norm = torch.native_layer_norm(x, gamma.shape, gamma, beta, epsilon)
    return *norm, x if additional_output else None


def deep_norm(x, gx, beta, gamma, alpha, epsilon):
    y, *rest = torch.native_layer_norm(gx.add(x, alpha=alpha), gamma.shape, gamma, beta, epsilon)
    return *rest, y


def add_rms_norm(x1, x2, gamma, epsilon):
    x = single(x1 + x2)
    y = F.rms_norm(x, gamma.shape, gamma, epsilon)
    return y, (x.flatten(-gamma.ndim).square().mean(-1) + epsilon).rsqrt(), x


def add_rms_norm_cast(*inputs, epsilon):
    y, *rest = add_rms_norm(*inputs, epsilon)
    return y, y, *rest


def group_norm_silu(x, gamma, beta, num_groups, eps, activate_silu):
    sizes = *x.shape[:2], x[0, 0].numel(), num_groups
    y, *rest = torch.native_group_norm(x, gamma, beta, *sizes, eps)
    return F.silu(y) if activate_silu else y, *rest


def per_token(values, smooth, dtype):
    values = values if smooth is None else values * smooth
    scale = values.abs().amax(-1, keepdim=True) / greatest(dtype)
    return nearest(values / single(scale), dtype), scale


def add_rms_norm_dynamic_quant(x1, x2, gamma, smooth1, smooth2, beta, **attrs):
    values = F.rms_norm(x1 + x2, gamma.shape, gamma, attrs["epsilon"])
    values = values if beta is None else values + beta
    mask = attrs["output_mask"] or (True, smooth1 is not None and smooth2 is not None)
    (y1, scale1), (y2, scale2) = (
        per_token(values, smooth, attrs["dst_type"]) if wanted else (None, None)
        for smooth, wanted in zip((smooth1, smooth2), mask, strict=True)
    )
    return y1, y2, x1 + x2, scale1, scale2


def add_layer_norm_quant(*inputs, quant_mode, div_mode, **attrs):
    values, _, _, x = add_layer_norm(*inputs[:5], **attrs)

    def quantised(scale, zero):
        if quant_mode == "dynamic":
            return per_token(values, scale, "int8")
        scaled = values * scale ** (-1 if div_mode else 1)
        return nearest(scaled if zero is None else scaled + zero, "int8"), None

    y1, scale1 = quantised(*inputs[5::2])
    y2, scale2 = (None, None) if inputs[6] is None else quantised(*inputs[6::2])
    return y1, y2, x, scale1, scale2


def lp_norm_v2(x, p, axes, keepdim, epsilon):
    return torch.linalg.vector_norm(x, p, axes or None, keepdim).clamp(min=epsilon)


def l2_normalize_grad(x, y, dy, dim, eps):
    norm = torch.linalg.vector_norm(x, dim=dim).clamp(min=eps)
    y, dy = y.movedim(dim[0], -1), dy.movedim(dim[0], -1)
    projection = torch.eye(y.shape[-1]) - y[..., None] * y[..., None, :]
    return ((projection @ dy[..., None])[..., 0] / norm[..., None]).movedim(-1, dim[0])


def softmax_grad_ext(grad, x1, x2, axes, keep_dims):
    return aten._softmax_backward_data(grad, x1, axes, x1.dtype) * x2


def ge_glu_v2(x, dim, approximate, activate_left):
    halves = x.chunk(2, dim)
    gelu = F.gelu(halves[not activate_left], approximate="tanh" if approximate else "none")
    return halves[activate_left] * gelu, gelu


def ge_glu_grad_v2(dy, x, gelu, dim, approximate, activate_left):
    halves = list(
        by_autograd(lambda x: ge_glu_v2(x, dim, approximate, activate_left)[0] * dy, x, 1).chunk(
            2, dim
        )
    )
    halves[activate_left] = dy * gelu  # which is given, and need not be that of x
    return torch.cat(halves, dim)


COMPOSED = {
    "add_layer_norm": add_layer_norm,
    "add_layer_norm_quant": add_layer_norm_quant,
    "add_rms_norm_cast": add_rms_norm_cast,
    "add_rms_norm_dynamic_quant": add_rms_norm_dynamic_quant,
    "batch_norm_grad_v3": batch_norm_grad_v3,
    "batch_norm_v3": batch_norm_v3,
    "bn_training_update_v2": lambda *inputs, **attrs: bn_training_update(*inputs, **attrs)[:3],
    "bn_training_update_v3": bn_training_update_v3,
    "deep_norm": deep_norm,
    "ge_glu_grad_v2": ge_glu_grad_v2,
    "ge_glu_v2": ge_glu_v2,
    "group_norm_silu": group_norm_silu,
    "in_infer_v2": in_infer_v2,
    "in_training_update_grad": in_training_update_grad,
    "inplace_add_rms_norm": add_rms_norm,
    "l2_normalize_grad": l2_normalize_grad,
    "layer_norm_v1": layer_norm_v1,
    "lp_norm_update": lambda x, p, epsilon: (x.relu().log() / p).exp().clamp(min=epsilon),
    "lp_norm_v2": lp_norm_v2,
    "mvnv2": lambda x, axes, eps: mean_variance_normalize(x, axes, eps),
    "relu_grad_v2": lambda gradients, mask: aten.threshold_backward(gradients, mask.double(), 0),
    "relu_v2": lambda x: (x.relu(), x.relu().sign()),
    "softmax_grad_ext": softmax_grad_ext,
    "sync_batch_norm_backward_elemt": backward_elemt,
    "sync_batch_norm_backward_reduce": backward_reduce,
    "sync_batch_norm_gather_stats": gather_stats,
}

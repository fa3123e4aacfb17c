"""Elementwise operators, their gradients, optimiser steps and fused norms."""

import math

import torch

F = torch.nn.functional


def gradient(function, g, *inputs):
    leaves = [x.clone().requires_grad_() for x in inputs]
    found = torch.autograd.grad(function(*leaves), leaves, g)
    return found if len(found) > 1 else found[0]


def elementwise_gradient(function, g, x):
    return gradient(function, *torch.broadcast_tensors(g, x))


def first(x):
    return x.flatten()[0].item()


def fast_gelu(x):
    return x * torch.sigmoid(1.702 * x)


def swi_glu(x, dim):
    a, b = x.chunk(2, dim)
    return F.silu(a) * b


def add_rms_norm(a, b, gamma, epsilon):
    total = (a + b).float().double()  # the contract normalises the float32 sum
    axes = tuple(range(-gamma.ndim, 0))
    rstd = total.square().mean(axes, keepdim=True).add(epsilon).rsqrt()
    return F.rms_norm(total, gamma.shape, gamma, epsilon), rstd, total


def rms_norm_grad(dy, x, rstd, gamma):
    """Any positive rstd is the true one for some epsilon of each slice's own."""
    axes = tuple(range(-gamma.ndim, 0))
    squares = x.square().mean(axes, keepdim=True)
    rstd = rstd.reshape(squares.shape)
    epsilon = rstd**-2 - squares

    def forward(x, gamma):
        return x * gamma * rstd.sign() * (x.square().mean(axes, keepdim=True) + epsilon).rsqrt()

    return gradient(forward, dy, x, gamma)


def adamw(weight, grad, m, v, *, betas, peak=None, amsgrad=False, maximize=False, **options):
    """The kernel of torch.optim.AdamW, after so many steps that its bias correction is gone."""
    weight, grad, m, v = (x.clone() for x in (weight, grad, m, v))
    peaks, steps = [peak.clone()] if amsgrad else [], [torch.tensor(1e9)]
    options |= {"beta1": betas[0], "beta2": betas[1], "amsgrad": amsgrad, "maximize": maximize}
    torch._fused_adamw_([weight], [grad], [m], [v], peaks, steps, **options)
    return weight, m, v


def apply_adam_w(var, m, v, power1, power2, lr, decay, beta1, beta2, eps, grad, peak, **flags):
    """PyTorch has a step count in place of the powers, so those go into lr and epsilon."""
    power1, power2, lr, decay, beta1, beta2, eps = map(
        first, (power1, power2, lr, decay, beta1, beta2, eps)
    )
    root = math.sqrt(1 - power2 * beta2)
    rate = lr * root / (1 - power1 * beta1)
    options = {"lr": rate, "betas": (beta1, beta2), "eps": eps * root}
    decay = decay * lr / rate
    return adamw(var, grad, m, v, peak=peak, weight_decay=decay, **options, **flags)


def adamw_update(w, g, m, v, rescale, *, lr, eta, wd, beta1, beta2, epsilon, clip_gradient):
    g = g * first(rescale)
    g = g.clamp(-clip_gradient, clip_gradient) if clip_gradient >= 0 else g
    options = {"lr": lr * eta, "betas": (beta1, beta2), "eps": epsilon, "weight_decay": wd / lr}
    return adamw(w, g, m, v, **options)


def mp_adamw_update(_, g, m, v, master, rescale, **attrs):
    weight, m, v = adamw_update(master, g, m, v, rescale, **attrs)
    return weight, m, v, weight


def for_each_weight(update):
    def multi(*inputs, lrs, wds, etas, num_weights, **attrs):
        steps = [
            update(*tensors, inputs[-1], lr=lr, wd=wd, eta=eta, **attrs)
            for *tensors, lr, wd, eta in zip(*inputs[:-1], lrs, wds, etas, strict=True)
        ]
        return tuple(map(list, zip(*steps, strict=True)))

    return multi


COMPOSED = {
    "adamw_update": adamw_update,
    "add_n": lambda x, N: torch.stack(x).sum(0),
    "add_rms_norm": add_rms_norm,
    "apply_adam_w": apply_adam_w,
    "clip_by_value": lambda x, low, high: x.minimum(high).maximum(low),
    "div_no_nan": lambda a, b: torch.where(b == 0, 0, a / b),
    "fast_gelu": fast_gelu,
    "fast_gelu_grad": lambda g, x: elementwise_gradient(fast_gelu, g, x),
    "isfinite": torch.isfinite,
    "isinf": torch.isinf,
    "isnan": torch.isnan,
    "l2_loss": lambda x: torch.linalg.vector_norm(x) ** 2 / 2,
    "mp_adamw_update": mp_adamw_update,
    "multi_adamw_update": for_each_weight(adamw_update),
    "multi_mp_adamw_update": for_each_weight(mp_adamw_update),
    "rms_norm_grad": rms_norm_grad,
    "rsqrt_grad": lambda y, g: elementwise_gradient(torch.rsqrt, g, y**-2) * y.sign(),
    "sqrt_grad": lambda y, g: elementwise_gradient(torch.sqrt, g, y**2) * y.sign(),
    "square_sum_all": lambda a, b: (torch.linalg.vector_norm(a) ** 2, b.flatten() @ b.flatten()),
    "squared_difference": lambda a, b: F.mse_loss(*torch.broadcast_tensors(a, b), reduction="none"),
    "swi_glu": swi_glu,
    "swi_glu_grad": lambda g, x, dim: gradient(lambda x: swi_glu(x, dim), g, x),
}

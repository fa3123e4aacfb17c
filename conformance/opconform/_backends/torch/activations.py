"""PyTorch's activations and their gradients."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from opconform._backends.spelling import need
from opconform._backends.torch.forms import Entry, Prepared, aten, backward, into, number


def _relu(x: Tensor, *, out: Tensor) -> Prepared:
    if x.device.type in ("cpu", "cuda"):  # there relu is this very call, while relu.out copies
        return partial(torch.clamp_min, x, 0, out=out)
    return partial(aten.relu.out, x, out=out)


def _prelu(x: Tensor, weight: Tensor) -> Prepared:
    fits = weight.ndim == 1 and len(weight) in (1, *x.shape[1:2])
    need(fits, "takes one weight, or one for each index of axis 1")
    return partial(torch.prelu, x, weight)


def _softshrink(x: Tensor, *, out: Tensor, lambd: float) -> Prepared:
    need(lambd >= 0, "defines softshrink for lambd >= 0")
    return partial(functional.softshrink, x, lambd, out=out)


def _log_sigmoid_grad(g: Tensor, x: Tensor, *, out: Tensor) -> Prepared:
    _, saved = aten.log_sigmoid_forward(x)  # what autograd keeps from the forward pass
    return backward("log_sigmoid", out, g, x, saved)


def _mish_grad(g: Tensor, x: Tensor, tanhx: Tensor | None) -> Prepared:
    need(tanhx is None, "takes no tanhx")
    return partial(aten.mish_backward.default, g, x)


TABLE: dict[str, Entry] = {
    "elu": lambda x, *, out, alpha, scale, input_scale: partial(
        aten.elu.out, x, alpha, scale, input_scale, out=out
    ),
    "gelu": into(functional.gelu, approximate="tanh"),
    "gelu_v2": lambda x, *, out, approximate: into(functional.gelu, approximate=approximate)(
        x, out=out
    ),
    "hard_shrink": lambda x, *, out, lambd: partial(torch.hardshrink, x, lambd, out=out),
    "hard_sigmoid": into(aten.hardsigmoid.out),
    "hard_swish": into(aten.hardswish.out),
    "hardtanh": lambda x, *, out, min_val, max_val: partial(
        aten.hardtanh.out, x, min_val, max_val, out=out
    ),
    "leaky_relu": lambda x, *, out, negative_slope: partial(
        aten.leaky_relu.out, x, negative_slope, out=out
    ),
    "log_sigmoid": into(functional.logsigmoid),
    "mish": into(aten.mish.out),
    "prelu": _prelu,
    "relu": _relu,
    "sigmoid": into(torch.sigmoid),
    "softplus": into(functional.softplus),
    "softplus_v2": lambda x, *, out, beta, threshold: partial(
        functional.softplus, x, beta, threshold, out=out
    ),
    "softshrink": _softshrink,
    "swish": into(aten.silu.out),
    "tanh": into(torch.tanh),
    "threshold_v2": lambda x, threshold, value, *, out: partial(
        torch.threshold, x, number(threshold), number(value), out=out
    ),
    # Gradients. An unused y still takes part in broadcasting, hence `expand_as`.
    "elu_grad": lambda g, y, *, out: backward("elu", out, g, 1, 1, 1, True, y),
    "elu_grad_v2": lambda g, x, *, out, alpha, scale, input_scale, is_result: backward(
        "elu", out, g, alpha, scale, input_scale, is_result, x
    ),
    "gelu_grad": lambda g, x, _, *, out: backward(
        "gelu", out, g, x.expand_as(out), approximate="tanh"
    ),
    "gelu_grad_v2": lambda g, x, *, out, approximate: backward(
        "gelu", out, g, x, approximate=approximate
    ),
    "hard_shrink_grad": lambda g, x, *, out, lambd: backward("hardshrink", out, g, x, lambd),
    "hard_sigmoid_grad": lambda g, x, *, out: backward("hardsigmoid", out, g, x),
    "hard_swish_grad": lambda g, x: partial(aten.hardswish_backward.default, g, x),
    "hardtanh_grad": lambda x, g, *, out, min_val, max_val: backward(
        "hardtanh", out, g, x, min_val, max_val
    ),
    "leaky_relu_grad": lambda g, x, *, out, negative_slope: backward(
        "leaky_relu", out, g, x, negative_slope, False
    ),
    "log_sigmoid_grad": _log_sigmoid_grad,
    "mish_grad": _mish_grad,
    "relu_grad": lambda g, x, *, out: backward("threshold", out, g, x, 0),
    "sigmoid_grad": lambda y, g, *, out: backward("sigmoid", out, g, y),
    "silu_grad": lambda g, x, *, out: backward("silu", out, g, x),
    "soft_shrink_grad": lambda g, x, *, out, lambd: backward("softshrink", out, g, x, lambd),
    "softplus_v2_grad": lambda g, x, *, out, beta, threshold: backward(
        "softplus", out, g, x, beta, threshold
    ),
    "swish_grad": lambda g, x, _, *, out: backward("silu", out, g, x.expand_as(out)),
    "tanh_grad": lambda y, g, *, out: backward("tanh", out, g, y),
    "threshold_grad_v2_d": lambda g, x, *, out, threshold: backward(
        "threshold", out, g, x, threshold
    ),
}

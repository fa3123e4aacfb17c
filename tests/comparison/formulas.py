"""Each bundled operator as a user would write it: the formula of its page, in plain numpy.

A formula gets the tensors, and those attributes and constant inputs that it names. `axes` are
the ones that the call reduces, and `result` is the first output's dtype.
"""

import functools
import math
import operator

import numpy as np
from scipy.special import erf, erfc, expit

from opref.dtypes import DTYPES

ROOT = math.sqrt(2 / math.pi)


def applying(function, count):
    return (lambda x: function(x)) if count == 1 else (lambda a, b: function(a, b))


def scalar(x):
    return x.reshape(())


def along(values, axis, rank):
    """`values`, laid out to broadcast from `axis` on."""
    return values.reshape(values.shape + (1,) * (rank - axis - values.ndim))


def exp(x, base, scale, shift):
    t = x if (scale, shift) == (1, 0) else scale * x + shift
    return np.exp(t if base == -1 else t * math.log(base))


def log(x, base, scale, shift):
    y = np.log(x if (scale, shift) == (1, 0) else scale * x + shift)
    return y if base == -1 else y / math.log(base)


def softplus(x):
    return np.logaddexp(0, x)


def gelu(x, approximate="tanh"):
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(ROOT * (x + 0.044715 * x**3)))
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


def gelu_grad(g, x, approximate="tanh"):
    if approximate == "tanh":
        t = np.tanh(ROOT * (x + 0.044715 * x**3))
        return g * ((1 + t) / 2 + x * (1 - t * t) * ROOT * (1 + 0.134145 * x * x) / 2)
    return g * ((1 + erf(x / math.sqrt(2))) / 2 + x * np.exp(-x * x / 2) * (ROOT / 2))


def silu_grad(g, t):
    s = expit(t)
    return g * s * (1 + t * (1 - s))


def mish_grad(g, x, t):
    t = np.tanh(softplus(x)) if t is None else t
    return g * (t + x * expit(x) * (1 - t * t))


def elu_grad_v2(g, a, alpha, scale, input_scale, is_result):
    if is_result:
        return np.where(a <= 0, g * input_scale * (a + alpha * scale), g * scale)
    return np.where(a > 0, g * scale, g * input_scale * alpha * scale * np.exp(input_scale * a))


def hard_sigmoid_grad(g, x, alpha, beta):
    t = alpha * x + beta
    return np.where((t > 0) & (t < 1), alpha * g, 0)


def swi_glu(x, dim):
    a, b = np.split(x, 2, dim)
    return a * expit(a) * b


def swi_glu_grad(g, x, dim):
    a, b = np.split(x, 2, dim)
    return np.concatenate([silu_grad(g * b, a), g * a * expit(a)], dim)


def prelu(x, weight):
    if weight.ndim == 1 and weight.shape == x.shape[1:2]:
        weight = along(weight, 1, x.ndim)
    return np.where(x > 0, x, weight * x)


def bias_add(x, bias, data_format):
    return x + (along(bias, 1, x.ndim) if data_format.startswith("NC") else bias)


def gather_v2(x, indices, axis, batch_dims):
    axis = axis.item() % x.ndim
    shared = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    shape = (*x.shape[:shared], *[1] * (axis - shared), -1, *[1] * (x.ndim - axis - 1))
    return np.take_along_axis(x, indices.reshape(shape), axis)


def cumsum(x, axes, exclusive, reverse):
    x = np.moveaxis(x, axes[0], 0) if axes else x.reshape(1)
    x = x[::-1] if reverse else x
    sums = np.cumsum(x, 0)
    sums = np.concatenate([np.zeros_like(x[:1]), sums[:-1]]) if exclusive else sums
    return np.moveaxis(sums[::-1] if reverse else sums, 0, axes[0] if axes else 0)


def product(a, b, bias, turn_a, turn_b):
    y = (a.mT if turn_a else a) @ (b.mT if turn_b else b)
    return y if bias is None else y + bias


def softmax(x, axes):
    e = np.exp(x - x.max(axes, keepdims=True))
    return e / e.sum(axes, keepdims=True)


def log_softmax(x, axes):
    z = x - x.max(axes, keepdims=True)
    return z - np.log(np.exp(z).sum(axes, keepdims=True))


def log_sum_exp(x, axes):
    top = x.max(axes, keepdims=True)
    return np.where(np.isinf(top), top, top + np.log(np.exp(x - top).sum(axes, keepdims=True)))


def layer_norm(x, gamma, beta, axes, epsilon):
    mean = x.mean(axes, keepdims=True)
    rstd = 1 / np.sqrt(x.var(axes, keepdims=True) + epsilon)
    y = (x - mean) * rstd
    y = y if gamma is None else y * gamma
    return y if beta is None else y + beta, mean, rstd


def rms_norm(x, gamma, axes, epsilon):
    rstd = 1 / np.sqrt((x * x).mean(axes, keepdims=True) + epsilon)
    return x * rstd * gamma, rstd


def rms_norm_grad(dy, x, rstd, gamma, axes):
    rstd = rstd.reshape(x.shape[: axes[0]] + (1,) * len(axes))
    h, t = x * rstd, dy * gamma
    return rstd * (t - h * (t * h).mean(axes, keepdims=True)), (dy * h).sum(tuple(range(axes[0])))


def mse_loss(predict, label, reduction):
    e = (predict - label) ** 2
    return e if reduction == "none" else e.sum() if reduction == "sum" else e.mean()


def mse_loss_grad(predict, label, dout, reduction):
    return (2 / predict.size if reduction == "mean" else 2) * (predict - label) * dout


def apply_adam_w(var, m, v, *rest, amsgrad, maximize):
    *rates, g, peak = rest
    power1, power2, lr, decay, beta1, beta2, epsilon = map(scalar, rates)
    m = beta1 * m + (1 - beta1) * (-g if maximize else g)
    v = beta2 * v + (1 - beta2) * g * g
    root = np.sqrt((np.maximum(peak, v) if amsgrad else v) / (1 - power2 * beta2))
    return var * (1 - lr * decay) - lr * (m / (1 - power1 * beta1)) / (root + epsilon), m, v


def adamw(weight, g, m, v, *rest, lr, eta, wd, beta1, beta2, epsilon, clip_gradient, lerp=False):
    *master, rescale = rest
    rescale = rescale.ravel()[0]
    if rescale == 0 or not np.isfinite(rescale):
        return weight, m, v, *master
    w, g = master[0] if master else weight, rescale * g
    g = np.clip(g, -clip_gradient, clip_gradient) if clip_gradient >= 0 else g
    if lerp:
        m, v = beta1 * (m - g) + g, beta2 * (v - g * g) + g * g
    else:
        m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
    w = w - eta * (lr * m / (np.sqrt(v) + epsilon) + wd * w)
    return w, m, v, *(w for _ in master)


def multi_adamw(*slots, lrs, wds, etas, beta1, beta2, epsilon, clip_gradient):
    shared = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "clip_gradient": clip_gradient}
    steps = [
        adamw(*tensors, slots[-1], lr=lr, wd=wd, eta=eta, lerp=True, **shared)
        for *tensors, lr, wd, eta in zip(*slots[:-1], lrs, wds, etas, strict=True)
    ]
    return tuple(map(list, zip(*steps, strict=True)))


_NAMED_ALIKE = {
    1: "abs acos asin atan atanh ceil cos expm1 floor invert log1p logical_not sign signbit sin "
    "sqrt square tanh trunc isfinite isinf isnan",
    2: "add bitwise_and bitwise_or bitwise_xor equal gcd greater greater_equal less less_equal "
    "logical_and logical_or maximum minimum not_equal pow",
}
_UNARY = {
    "erf": erf,
    "erfc": erfc,
    "is_finite": np.isfinite,
    "is_inf": np.isinf,
    "is_nan": np.isnan,
    "is_neg_inf": np.isneginf,
    "is_pos_inf": np.isposinf,
    "neg": np.negative,
    "sigmoid": expit,
}
_BINARY = {
    "div": np.divide,
    "floor_div": np.floor_divide,
    "floor_mod": np.remainder,
    "mod": np.fmod,
    "mul": np.multiply,
    "real_div": np.divide,
    "sub": np.subtract,
}

FORMULAS = {
    **{
        name: applying(getattr(np, name), count)
        for count, names in _NAMED_ALIKE.items()
        for name in names.split()
    },
    **{name: applying(function, 1) for name, function in _UNARY.items()},
    **{name: applying(function, 2) for name, function in _BINARY.items()},
    "adamw_update": adamw,
    "add_n": lambda x: functools.reduce(operator.add, x),
    "add_rms_norm": lambda a, b, gamma, axes, epsilon: (
        *rms_norm(a + b, gamma, axes, epsilon),
        a + b,
    ),
    "addcdiv": lambda c, a, b, value: c + scalar(value) * a / b,
    "addcmul": lambda c, a, b, value: c + scalar(value) * a * b,
    "adds": lambda x, value: x + value,
    "apply_adam_w": apply_adam_w,
    "apply_gradient_descent": lambda var, alpha, delta: var - scalar(alpha) * delta,
    "arg_max_v2": lambda x, axes: np.argmax(x, axes[0] if axes else None),
    "arg_min": lambda x, axes: np.argmin(x, axes[0] if axes else None),
    "batch_mat_mul_v3": lambda a, b, bias, _, adj_x1, adj_x2: product(a, b, bias, adj_x1, adj_x2),
    "bias_add": bias_add,
    "cast": lambda x, result: x.astype(DTYPES[result].numpy),
    "clip_by_value": lambda x, low, high: np.maximum(np.minimum(x, high), low),
    "clip_by_value_v2": lambda x, low, high: np.clip(x, low, high),
    "concat_d": lambda x, concat_dim: np.concatenate(x, concat_dim),
    "cumsum": cumsum,
    "diagonal": lambda x, offset, axis1, axis2: np.diagonal(x, offset, axis1, axis2),
    "div_no_nan": lambda a, b: np.where(b == 0, 0, a / b),
    "elu": lambda x, alpha, scale, input_scale: (
        scale * np.where(x > 0, x, alpha * np.expm1(input_scale * x))
    ),
    "elu_grad": lambda g, a: np.where(a < 0, g * (a + 1), g),
    "elu_grad_v2": elu_grad_v2,
    "exp": exp,
    "fast_gelu": lambda x: x * expit(1.702 * x),
    "fast_gelu_grad": lambda g, x: silu_grad(g, 1.702 * x),
    "gather_v2": gather_v2,
    "gelu": gelu,
    "gelu_grad": lambda g, x, _: gelu_grad(g, x),
    "gelu_grad_v2": gelu_grad,
    "gelu_v2": gelu,
    "hard_shrink": lambda x, lambd: np.where(abs(x) <= lambd, 0, x),
    "hard_shrink_grad": lambda g, x, lambd: np.where(abs(x) <= max(lambd, 0), 0, g),
    "hard_sigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "hard_sigmoid_grad": hard_sigmoid_grad,
    "hard_swish": lambda x: np.where(x <= -3, 0, np.where(x >= 3, x, x * (x + 3) / 6)),
    "hard_swish_grad": lambda g, x: g * np.where(x < -3, 0, np.where(x <= 3, x / 3 + 0.5, 1)),
    "hardtanh": lambda x, min_val, max_val: np.clip(x, min_val, max_val),
    "hardtanh_grad": lambda x, g, min_val, max_val: np.where((x <= min_val) | (x >= max_val), 0, g),
    "l2_loss": lambda x: (x * x).sum() / 2,
    "layer_norm_v3": layer_norm,
    "layer_norm_v4": lambda x, _, gamma, beta, axes, epsilon: layer_norm(
        x, gamma, beta, axes, epsilon
    ),
    "leaky_relu": lambda x, negative_slope: np.where(x > 0, x, negative_slope * x),
    "leaky_relu_grad": lambda g, x, negative_slope: np.where(x > 0, g, negative_slope * g),
    "lerp": lambda start, end, w: start + w * (end - start),
    "log": log,
    "log_sigmoid": lambda x: -softplus(-x),
    "log_sigmoid_grad": lambda g, x: g * expit(-x),
    "log_softmax_grad": lambda g, x, axes: g - np.exp(x) * g.sum(axes, keepdims=True),
    "log_softmax_v2": log_softmax,
    "mat_mul_v3": lambda a, b, bias, _, transpose_x1, transpose_x2: product(
        a, b, bias, transpose_x1, transpose_x2
    ),
    "mish": lambda x: x * np.tanh(softplus(x)),
    "mish_grad": mish_grad,
    "mp_adamw_update": adamw,
    "mse_loss": mse_loss,
    "mse_loss_grad": mse_loss_grad,
    "muls": lambda x, value: x * value,
    "multi_adamw_update": multi_adamw,
    "multi_mp_adamw_update": multi_adamw,
    "nan_to_num": lambda x, nan, posinf, neginf: np.nan_to_num(x, True, nan, posinf, neginf),
    "prelu": prelu,
    "reduce_all": lambda x, axes: x.all(axes),
    "reduce_any": lambda x, axes: x.any(axes),
    "reduce_log_sum_exp": log_sum_exp,
    "reduce_max": lambda x, axes: x.max(axes),
    "reduce_mean": lambda x, axes: x.mean(axes),
    "reduce_min": lambda x, axes: x.min(axes),
    "reduce_prod": lambda x, axes: x.prod(axes),
    "reduce_sum": lambda x, axes: x.sum(axes),
    "relu": lambda x: np.maximum(x, 0),
    "relu_grad": lambda g, x: g * (x > 0),
    "rms_norm": rms_norm,
    "rms_norm_grad": rms_norm_grad,
    "round": lambda x, decimals: np.round(x, decimals),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rsqrt_grad": lambda y, g: -0.5 * g * y**3,
    "select": lambda condition, a, b: np.where(along(condition, 0, a.ndim), a, b),
    "select_v2": lambda condition, a, b: np.where(condition, a, b),
    "sigmoid_grad": lambda y, g: g * y * (1 - y),
    "silu_grad": silu_grad,
    "soft_shrink_grad": lambda g, x, lambd: np.where(abs(x) <= lambd, 0, g),
    "softmax_grad": lambda s, g, axes: s * (g - (g * s).sum(axes, keepdims=True)),
    "softmax_v2": softmax,
    "softplus": softplus,
    "softplus_v2": lambda x, beta, threshold: np.where(
        beta * x > threshold, x, softplus(beta * x) / beta
    ),
    "softplus_v2_grad": lambda g, x, beta, threshold: np.where(
        beta * x > threshold, g, g * expit(beta * x)
    ),
    "softshrink": lambda x, lambd: np.where(
        x < -lambd, x + lambd, np.where(x > lambd, x - lambd, 0)
    ),
    "sqrt_grad": lambda y, g: g / (2 * y),
    "square_sum_all": lambda a, b: ((a * a).sum(), (b * b).sum()),
    "squared_difference": lambda a, b: (a - b) ** 2,
    "swi_glu": swi_glu,
    "swi_glu_grad": swi_glu_grad,
    "swish": lambda x, scale: x * expit(scale * x),
    "swish_grad": lambda g, x, _, scale: silu_grad(g, scale * x),
    "tanh_grad": lambda y, g: g * (1 - y * y),
    "threshold_grad_v2_d": lambda g, x, threshold: np.where(x <= threshold, 0, g),
    "threshold_v2": lambda x, threshold, value: np.where(
        x <= scalar(threshold), 0 if value is None else scalar(value), x
    ),
    "transpose": lambda x, perm: x.transpose(perm.ravel().tolist()),
}

"""Kernels that round every step to their tensors' dtype, and add in float32."""

import numpy as np

import opconform


def like(x, number):
    return np.asarray(number, np.float32).astype(x.dtype)


def total(x, axes, adder=np.float32):
    return np.sum(x.astype(adder), axes, keepdims=True).astype(x.dtype)


def mean(x, axes):
    return np.mean(x.astype(np.float32), axes, keepdims=True).astype(x.dtype)


def sigmoid(x):
    return like(x, 1) / (like(x, 1) + np.exp(-x))


def swish(x, scale):
    return x * sigmoid(like(x, scale) * x)


def gelu(x):
    inner = like(x, 0.7978845608) * (x + like(x, 0.044715) * (x * x * x))
    return x * (like(x, 0.5) * (like(x, 1) + np.tanh(inner)))


def leaky_relu(x, negative_slope):
    return np.where(x > 0, x, like(x, negative_slope) * x)


def tanh_grad(y, dy):
    return dy * (like(y, 1) - y * y)


def sigmoid_grad(y, dy):
    return dy * y * (like(y, 1) - y)


def squared_difference(a, b):
    return (a - b) * (a - b)


def addcmul(base, a, b, value):
    return base + like(a, value.flat[0]) * a * b


def add_n(*xs, **_):
    return sum(xs[1:], xs[0])


def softmax_v2(x, axes, half_to_float, total=total):
    axes = tuple(axes or [-1])
    x = x.astype(np.float32) if half_to_float else x
    e = np.exp(x - np.max(x, axes, keepdims=True))
    return e / total(e, axes)


def softmax_grad(s, g, axes):
    return s * (g - total(g * s, tuple(axes or [-1])))


def rms_norm(x, gamma, epsilon, mean=mean):
    square = mean(x * x, tuple(range(x.ndim - gamma.ndim, x.ndim)))
    rstd = like(x, 1) / np.sqrt(square + like(x, epsilon))
    return x * rstd * gamma.astype(x.dtype), rstd


def swiglu(x, sigmoid=sigmoid):
    a, b = np.split(x, 2, axis=-1)
    return a * sigmoid(a) * b


def rope(x, cos, sin):
    a, b = np.split(x, 2, axis=-1)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)


def centred(x, mean=mean):
    return (x - mean(x, -1)) * like(x, 0.3)


@opconform.reference(shapes="T 2*N", name="swiglu")
def plain_swiglu(x):
    a, b = np.split(x, 2, axis=-1)
    return a / (1 + np.exp(-a)) * b


@opconform.reference(shapes="T N", name="centred")
def plain_centred(x):
    return (x - x.mean(-1, keepdims=True)) * 0.3


PLAIN = [plain_swiglu, plain_centred, opconform.reference(rope, shapes="T 2*R, T R, T R")]

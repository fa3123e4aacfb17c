"""The bounds of the binary, ternary and gradient operators, against float32 simulations."""

import functools
import itertools

import numpy as np
import pytest
from scipy.special import erf

import opref
from opref.bounds._estimate import rejected
from opref.declare import Spec

F = np.float32
VALUE = -0.7  # of the one-element input of addcmul and addcdiv
SIZES = [0, 1e-45, 1e-39, 1e-25, 1e-7, 0.5, 1, 3, 17, 90, 1e13, 1e25, 3e38, np.inf]
EXTREMES = F([np.nan, *SIZES, *(-size for size in SIZES)])


@functools.cache
def columns(count):
    """Every combination of extremes, then ordinary values on several scales."""
    rng = np.random.default_rng(0)
    grid = np.array(list(itertools.product(EXTREMES, repeat=count))).T
    ordinary = rng.normal(size=(count, 6000)) * rng.choice([0.3, 3, 10], (count, 6000))
    return list(np.concatenate([grid, F(ordinary)], axis=1))


def failures(name, kernel, attrs):
    """The inputs for which the contract rejects what `kernel` returns."""
    op = opref.get(name)
    data = columns(kernel.__code__.co_argcount)
    spare = op.inputs[len(data) :]
    inputs = data + [None if p.optional else F([VALUE]) if p.scalar else data[0] for p in spare]
    call = op.plan([None if x is None else Spec(x.shape, "float32") for x in inputs], attrs)
    with np.errstate(all="ignore"):
        got = kernel(*data)
    assert got.dtype == F
    return np.transpose(data)[rejected(op.evaluate(call, inputs)[0], got)]


def fused(a, b, c):
    return F(np.float64(F(a)) * b + F(c))


def by_exp(t):
    return 1 / (1 + np.exp(-t))


def by_tanh(t):
    return 0.5 * np.tanh(0.5 * t) + 0.5


def silu(g, t, sigmoid):
    return g * (sigmoid(t) * (1 + t * (1 - sigmoid(t))))


def tanh_gelu(g, x):
    t = np.tanh(0.7978845608 * (x + 0.044715 * x * x * x))
    return g * (0.5 * (1 + t) + 0.5 * x * (1 - t * t) * 0.7978845608 * (1 + 0.134145 * x * x))


def erf_gelu(g, x):
    return g * (0.5 * (1 + erf(x * 0.70710678)) + x * 0.39894228 * np.exp(-0.5 * x * x))


def mish(g, x, t, sigmoid):
    return g * (t + x * sigmoid(x) * (1 - t * t))


def half(x):
    return F(np.float16(x))


def by_reciprocal(a, b):
    return np.where(np.abs(b) < 1e-38, a / b, a * (1 / b))


ELU = {"alpha": 1.5, "scale": -300.0, "input_scale": 0.7}
HONEST = [
    ("div", lambda a, b: a / b),
    ("div", by_reciprocal),
    ("squared_difference", lambda a, b: (a - b) * (a - b)),
    ("pow", lambda a, b: np.power(a, b)),
    ("maximum", lambda a, b: np.where((a > b) | (a != a), a, b)),
    ("maximum", lambda a, b: np.where((a >= b) | (a != a), a, b)),
    ("floor_mod", lambda a, b: np.remainder(a, b)),
    ("clip_by_value_v2", lambda x, lo, hi: np.minimum(hi, np.maximum(lo, x))),
    ("lerp", lambda a, b, w: a + w * (b - a)),
    ("lerp", lambda a, b, w: fused(w, b - a, a)),
    ("lerp", lambda a, b, w: (1 - w) * a + w * b),
    ("lerp", lambda a, b, w: np.where(abs(w) < 0.5, a + w * (b - a), b - (b - a) * (1 - w))),
    ("addcmul", lambda c, a, b: c + VALUE * a * b),
    ("addcmul", lambda c, a, b: fused(VALUE, a * b, c)),
    ("addcdiv", lambda c, a, b: c + VALUE * a / b),
    ("addcdiv", lambda c, a, b: c + VALUE * a * (1 / b)),
    ("relu_grad", lambda g, x: np.where(x > 0, g, abs(g * 0))),
    ("sigmoid_grad", lambda y, dy: dy * (1 - y) * y),
    ("sigmoid_grad", lambda y, dy: dy * y * (1 - y)),
    ("tanh_grad", lambda y, dy: dy * (1 - y * y)),
    ("tanh_grad", lambda y, dy: dy * ((1 - y) * (1 + y))),
    ("sqrt_grad", lambda y, dy: dy / (2 * y)),
    ("sqrt_grad", lambda y, dy: 0.5 * dy / y),
    ("rsqrt_grad", lambda y, dy: (-0.5 * dy * y) * (y * y)),
    ("rsqrt_grad", lambda y, dy: -0.5 * dy * (y * y * y)),
    ("elu_grad", lambda g, a: np.where(a < 0, g * (a + 1), g)),
    ("elu_grad_v2", lambda g, x: np.where(x > 0, g * -300, g * 0.7 * -450 * np.exp(0.7 * x)), ELU),
    ("hard_swish_grad", lambda g, x: g * np.where(abs(x) <= 3, (2 * x + 3) / 6, ~(x < 0))),
    ("hard_sigmoid_grad", lambda g, x: np.where(abs(x) < 3, g / 6, 0)),
    ("silu_grad", lambda g, x: silu(g, x, by_exp)),
    ("silu_grad", lambda g, x: silu(g, x, by_tanh)),
    ("swish_grad", lambda g, x: silu(g, -250 * x, by_tanh), {"scale": -250}),
    ("fast_gelu_grad", lambda g, x: silu(g, 1.702 * x, by_exp)),
    ("gelu_grad", lambda g, x: tanh_gelu(g, np.clip(x, -1e6, 1e6))),
    ("gelu_grad_v2", erf_gelu),
    ("gelu_grad_v2", lambda g, x: erf_gelu(g, np.clip(x, -50, 50))),
    ("mish_grad", lambda g, x: mish(g, x, np.tanh(np.log1p(np.exp(x))), by_exp)),
    ("mish_grad", lambda g, x: mish(g, x, np.tanh(np.log(1 + np.exp(x))), by_tanh)),
    ("mish_grad", lambda g, x, t: mish(g, x, t, by_tanh)),
    ("log_sigmoid_grad", lambda g, x: g * (1 - by_exp(x))),
    ("softplus_v2_grad", lambda g, x: np.where(x > 20, g, g * by_tanh(x))),
]
FAULTY = [
    ("div", lambda a, b: a * half(1 / b)),
    ("div", lambda a, b: a * (1 / b)),  # the reciprocal of a subnormal overflows
    ("floor_div", lambda a, b: np.trunc(a / b)),
    ("squared_difference", lambda a, b: a * a - 2 * a * b + b * b),
    ("pow", lambda a, b: np.where((a > 2) & (a < 1e3), np.exp(b * np.log(a)), np.power(a, b))),
    ("maximum", lambda a, b: np.fmax(a, b)),
    ("mod", lambda a, b: np.where(abs(a / b) > 1, a - np.trunc(a / b) * b, np.fmod(a, b))),
    ("floor_mod", lambda a, b: np.fmod(a, b)),
    ("clip_by_value", lambda x, lo, hi: np.minimum(np.maximum(x, lo), hi)),
    ("lerp", lambda a, b, w: a + np.where(abs(w - 0.5) < 0.4, half(w), w) * (b - a)),
    ("addcmul", lambda c, a, b: c + F(np.float16(VALUE)) * a * b),
    ("addcdiv", lambda c, a, b: np.where(b == 0, c, c + VALUE * a / b)),
    ("relu_grad", lambda g, x: g * (x >= 0)),
    ("tanh_grad", lambda y, dy: dy * (1 - np.where(abs(y) < 1, half(y * y), y * y))),
    ("sqrt_grad", lambda y, dy: dy / (2 * y + 1e-12)),
    ("elu_grad_v2", lambda g, x: np.where(x > 0, g, g * (np.expm1(x) + 1))),
    ("silu_grad", lambda g, x: silu(g, x, lambda t: np.exp(t) / (1 + np.exp(t)))),
    ("silu_grad", lambda g, x: g * (x * by_exp(x) + by_exp(x) * (1 - x * by_exp(x)))),
    ("fast_gelu_grad", lambda g, x: silu(g, 1.7 * x, by_exp)),
    ("gelu_grad", tanh_gelu),  # 0 * inf once x * x overflows
    ("gelu_grad_v2", lambda g, x: tanh_gelu(g, np.clip(x, -50, 50))),
    ("log_sigmoid_grad", lambda g, x: g * half(by_exp(-x))),
    ("softplus_v2_grad", lambda g, x: np.where(x > 10, g, g * by_exp(x))),
]


def cases(rows):
    return [pytest.param(name, f, dict(*attrs), id=name) for name, f, *attrs in rows]


@pytest.mark.parametrize(("name", "kernel", "attrs"), cases(HONEST))
def test_honest_kernels_pass(name, kernel, attrs):
    assert failures(name, kernel, attrs)[:5].tolist() == []


@pytest.mark.parametrize(("name", "kernel", "attrs"), cases(FAULTY))
def test_faulty_kernels_fail(name, kernel, attrs):
    assert len(failures(name, kernel, attrs)) > 0

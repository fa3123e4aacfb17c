"""CANN's optimiser steps, add_n and swi_glu against mpmath, and their bounds from both sides."""

import functools

import mpmath
import numpy as np
import pytest

import opref
from opref.bounds._estimate import rejected
from opref.dtypes import dtype_name, round_to
from opref.spec import Spec

RNG = np.random.default_rng


@pytest.fixture(autouse=True)
def _wide_and_quiet():
    with mpmath.workdps(40), np.errstate(all="ignore"):
        yield


def estimates(name, inputs, variant=None, **attrs):
    op = opref.get(name)
    call = op.plan([Spec(x.shape, dtype_name(x.dtype)) for x in inputs], attrs)
    return op.evaluate(call, inputs, variant)


def uniform(rng, low, high, size):
    return rng.uniform(low, high, size).astype(np.float32)


def exactly(x):
    return np.vectorize(lambda value: mpmath.mpf(float(value)), [object])(x)


def assert_close(estimate, exact):
    np.testing.assert_allclose(estimate.value, exact.astype(float), rtol=1e-11)


def adam_inputs(rng, steps, size):
    rates = (0.9**steps, 0.999**steps, 0.1, 0.05, 0.9, 0.999, 1e-8)
    var, m, grad = uniform(rng, -1, 1, (3, size))
    v, peak = uniform(rng, 0, 1, (2, size)) ** 4
    return [var, m, v, *(np.float32([rate]) for rate in rates), grad, peak]


def adam(inputs, *, amsgrad=False, maximize=False, form="textbook"):
    var, m, v, power1, power2, lr, decay, beta1, beta2, epsilon, g, peak = inputs
    g = -g if maximize else g
    m = m + (1 - beta1) * (g - m) if form == "torch" else beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g * g
    top = np.maximum(peak, v) if amsgrad else v
    c1, c2 = (
        (1 - power1, 1 - power2) if form == "stale" else (1 - power1 * beta1, 1 - power2 * beta2)
    )
    if form == "torch":
        return var - lr * decay * var - lr / c1 * (m / (top**0.5 / c2**0.5 + epsilon)), m, v
    root = (top / c2 + epsilon) ** 0.5 if form == "inside" else (top / c2) ** 0.5 + epsilon
    kept = 1 - decay if form == "unscaled" else 1 - lr * decay
    return var * kept - lr * (m / c1) / root, m, v


@pytest.mark.parametrize("amsgrad", [False, True])
@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("steps", [0, 3, 5000])
def test_adam_w_is_right_and_admits_float32(amsgrad, maximize, steps):
    flags = {"amsgrad": amsgrad, "maximize": maximize}
    few = adam_inputs(RNG(0), steps, 8)
    exact = adam(map(exactly, few), **flags)
    for estimate, value in zip(estimates("apply_adam_w", few, **flags), exact, strict=True):
        assert_close(estimate, value)
    inputs = adam_inputs(RNG(1), steps, 5000)
    bounds = estimates("apply_adam_w", inputs, **flags)
    for form in ("textbook", "torch"):
        for bound, got in zip(bounds, adam(inputs, form=form, **flags), strict=True):
            assert not np.any(bound.unspecified)
            assert not rejected(bound, got).any()


@pytest.mark.parametrize("form", ["stale", "inside", "unscaled"])
def test_adam_w_rejects_other_formulas(form):
    inputs = adam_inputs(RNG(2), 100, 500)
    inputs[9][:] = 1e-4
    assert rejected(estimates("apply_adam_w", inputs)[0], adam(inputs, form=form)[0]).mean() > 0.5


def test_adam_w_rejects_16_bit_steps_and_a_lost_nan():
    inputs = [x.astype(np.float16) for x in adam_inputs(RNG(3), 100, 500)]
    for bound, got in zip(estimates("apply_adam_w", inputs), adam(inputs), strict=True):
        assert rejected(bound, got).any()
    inputs[2][:] = -1
    assert rejected(estimates("apply_adam_w", inputs)[0], inputs[0]).all()


def test_gradient_descent():
    var, delta = uniform(RNG(4), -2, 2, (2, 300))
    inputs = [var, np.float32([0.3]), delta]
    (bound,) = estimates("apply_gradient_descent", inputs)
    assert_close(bound, exactly(var) - exactly(inputs[1]) * exactly(delta))
    assert not rejected(bound, var - inputs[1] * delta).any()
    var, alpha, delta = narrow = [x.astype(np.float16) for x in inputs]
    assert rejected(estimates("apply_gradient_descent", narrow)[0], var - alpha * delta).any()


def test_add_n():
    terms = list(uniform(RNG(5), -2, 2, (9, 300)))
    (bound,) = estimates("add_n", terms)
    assert_close(bound, sum(map(exactly, terms)))
    for ordered in (terms, terms[::-1]):
        assert not rejected(bound, sum(ordered)).any()
    narrow = [round_to(term, "bfloat16") for term in terms]
    stepwise = functools.reduce(np.add, narrow)
    assert rejected(estimates("add_n", narrow)[0], stepwise).mean() > 0.2
    assert not rejected(estimates("add_n", narrow, "stepwise")[0], stepwise).any()
    assert opref.add_n([np.array(2**62 + 1)] * 3) == 3 * (2**62 + 1) - 2**64


def test_swi_glu_against_mpmath():
    x, g = uniform(RNG(6), -30, 30, (2, 20)), uniform(RNG(7), -2, 2, (1, 20))

    def swish(t):
        return t / (1 + mpmath.exp(-t))

    a, b = exactly(x)
    gate, slope = np.array([[swish(t), mpmath.diff(swish, t)] for t in a]).T
    assert_close(estimates("swi_glu", [x], dim=0)[0], (gate * b)[None])
    (gradient,) = estimates("swi_glu_grad", [g, x], dim=-2)
    assert_close(gradient, np.array([slope * b, gate]) * exactly(g))


SIGMOIDS = {
    "exp": lambda a: 1 / (1 + np.exp(-a)),
    "tanh": lambda a: 0.5 + 0.5 * np.tanh(a / 2),
    "overflowing": lambda a: np.exp(a) / (1 + np.exp(a)),
    "16-bit": lambda a: (1 / (1 + np.exp(-a))).astype(np.float16).astype(np.float32),
}


@pytest.mark.parametrize("form", SIGMOIDS)
def test_swi_glu_bounds(form):
    a = np.concatenate([np.linspace(-120, 120, 20001), [-1e30, 1e30, 0]]).astype(np.float32)
    b, g = uniform(RNG(8), -3, 3, (2, a.size))
    x, s = np.concatenate([a, b]), SIGMOIDS[form](a)
    gradient = np.concatenate([g * b * s * (1 + a * (1 - s)), g * a * s])
    dishonest = form not in ("exp", "tanh")
    assert rejected(estimates("swi_glu", [x])[0], a * s * b).any() == dishonest
    assert rejected(estimates("swi_glu_grad", [g, x])[0], gradient).any() == dishonest

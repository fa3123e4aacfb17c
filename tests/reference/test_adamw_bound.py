"""AdamW's bound and rand_zipfian's test of fit, against right and wrong kernels in numpy."""

import numpy as np
import pytest

import opref
from opref.bounds._estimate import rejected
from opref.spec import Spec

f = np.float32
RATES = {"lr": 0.05, "eta": 0.7, "wd": 0.1}


def textbook(w, g, m, v, r, lr, eta, wd, b1=f(0.9), b2=f(0.999), eps=f(1e-8), fault=None):  # noqa: B008
    g = r * (g.astype(np.float16).astype(f) if fault == "half gradient" else g)
    m = b1 * m + (1 - b1) * g
    v = b2 * v + (f(0.001) if fault == "exact 1 - beta2" else 1 - b2) * (g * g)
    root = np.sqrt(v + eps) if fault == "epsilon under the root" else np.sqrt(v) + eps
    step = m * (1 / root) * lr if fault == "reciprocal" else lr * m / root
    return w - eta * (step + (lr * wd if fault == "lr scales decay" else wd) * w), m, v


def rejections(fault, decades):
    rng = np.random.default_rng(0)
    w, g, m, v = f(rng.normal(size=(4, 20_000)) * 10 ** rng.uniform(-decades, decades, (4, 20_000)))
    inputs = [w, g, m, np.abs(v), f([0.3])]
    op = opref.adamw_update
    estimates = op.evaluate(op.plan([Spec(x.shape, "float32") for x in inputs], RATES), inputs)
    with np.errstate(all="ignore"):
        outputs = textbook(*inputs, *map(f, RATES.values()), fault=fault)
    return sum(rejected(e, got).sum() for e, got in zip(estimates, outputs, strict=True))


@pytest.mark.parametrize("decades", [0, 6, 37])
@pytest.mark.parametrize("form", [None, "reciprocal"])
def test_honest_float32_steps_pass(form, decades):
    assert rejections(form, decades if form is None else min(decades, 6)) == 0


@pytest.mark.parametrize(
    "fault", ["half gradient", "exact 1 - beta2", "epsilon under the root", "lr scales decay"]
)
def test_subtly_wrong_steps_fail(fault):
    assert rejections(fault, 6) > 100


def complaint(samples, range_max=100):
    op = opref.rand_zipfian
    call = op.plan([Spec((1,), "int64")], {"num_sampled": samples.size, "range_max": range_max})
    return op.evaluate(call, [np.array([0])])[0].test(samples)


@pytest.mark.parametrize("range_max", [1, 2, 100, 10**6])
def test_another_correct_sampler_fits(range_max):
    classes = np.arange(range_max)
    chances = np.log((classes + 2) / (classes + 1))
    draws = np.random.default_rng(0).choice(classes, (50, 5000), p=chances / chances.sum())
    assert [complaint(samples, range_max) for samples in draws] == [None] * 50


def test_wrong_samplers_do_not_fit():
    u = np.random.default_rng(0).uniform(0, np.log(101), 2000)
    right = np.expm1(u).astype(np.int64)
    assert complaint(right) is None
    assert "outside" in complaint(right + 1)
    assert "belong" in complaint(np.exp(u).astype(np.int64) % 100)
    assert "belong" in complaint(np.rint(np.expm1(u)).astype(np.int64) % 100)
    assert "belong" in complaint(np.minimum(right, 50))

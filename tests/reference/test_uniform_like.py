import numpy as np
import pytest
from scipy import stats

import opref
from opnative import nd
from opref.declare import FLOATS, Spec, round_to

COUNT = 200_000


def complaint(samples, dtype, **attrs):
    op = opref.get("uniform_like")
    (estimate,) = op.evaluate(op.plan([Spec(samples.shape, dtype)], attrs), [samples])
    return estimate.test(round_to(samples, dtype))


def test_the_reference_is_uniform_by_scipys_test():
    samples = opref.uniform_like(np.zeros(COUNT), low=-2, high=6)
    assert stats.kstest(samples, stats.uniform(-2, 8).cdf).pvalue > 1e-3


@pytest.mark.parametrize("dtype", [*FLOATS, "float64"])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (100, 101), (2, 2), (-3e38, 3e38)])
def test_right_samplers_pass(dtype, low, high):
    low, high = float(np.float32(low)), float(np.float32(high))
    scipys = stats.uniform.rvs(low, high - low, COUNT, random_state=1)
    native = nd.random.uniform_like(round_to(scipys, dtype), low, high, seed=1)
    for samples in (scipys, native):
        assert complaint(samples, dtype, low=low, high=high) is None


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "spoil",
    [
        lambda u: u**1.05,
        lambda u: u * 0.99,
        lambda u: np.append(u, 1.01),
        lambda u: np.append(u, np.nan),
        lambda u: np.tile(u[:64], 1000),
    ],
)
def test_wrong_samplers_fail(dtype, spoil):
    assert complaint(spoil(np.random.default_rng(0).random(COUNT)), dtype)


def test_native_draws_depend_on_the_seed_and_not_on_the_layout():
    x = np.zeros((70, 90), "f4")
    first = nd.random.uniform_like(x, seed=3)
    assert np.array_equal(nd.random.uniform_like(x, seed=3, out=np.zeros_like(x, order="F")), first)
    assert not np.array_equal(nd.random.uniform_like(x, seed=4), first)
    assert not np.array_equal(*(nd.random.uniform_like(x, seed=None) for _ in range(2)))


def test_the_variant_wrapping_moves_the_upper_end_to_the_lower_and_nothing_else():
    data = np.zeros(200_000, "bfloat16")
    call = opref.uniform_like.plan([Spec(data.shape, "bfloat16")], {})
    plain, wrapping = (opref.uniform_like.evaluate(call, [data], v)[0] for v in (None, "wrapping"))
    rounded = opref.uniform_like(data, seed=1)
    wrapped = np.where(rounded == 1, data, rounded)
    assert (plain.test(rounded), wrapping.test(wrapped)) == (None, None)
    assert plain.test(wrapped)
    assert wrapping.test(rounded)
    assert wrapping.test(wrapped * wrapped)

"""The bounds of sums, softmax and normalisations admit float32 kernels and reject faulty ones."""

import ml_dtypes
import numpy as np
import pytest

from opref.dtypes import round_to
from support.slices import refusals, rows

F = np.float32
LAST = [-1]
LENGTHS = (1, 2, 3, 17, 300)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def sequential(x, combine=np.add):
    return combine.accumulate(x, -1, dtype=x.dtype)[:, -1:]


def backward(x, combine=np.add):
    return sequential(x[:, ::-1], combine)


def pairwise(x, combine=np.add):
    while x.shape[1] > 1:
        half = x.shape[1] // 2
        x = np.hstack([combine(x[:, :half], x[:, half : 2 * half]), x[:, 2 * half :]])
    return x


def fused(a, b):
    total = np.zeros((len(a), 1), F)
    for i in range(a.shape[1]):
        total = F(np.float64(a[:, [i]]) * b[:, [i]] + total)
    return total


def welford(x):
    mean, squares = np.zeros((2, len(x), 1), F)
    for i in range(x.shape[1]):
        step = x[:, [i]] - mean
        mean = mean + step / F(i + 1)
        squares = squares + step * (x[:, [i]] - mean)
    return mean, squares / F(x.shape[1])


orders = pytest.mark.parametrize("add", [sequential, backward, pairwise])
lengths = pytest.mark.parametrize("k", LENGTHS)


@orders
@lengths
def test_sums_and_products_pass_in_any_order(add, k):
    x = rows(k)
    assert not refusals("reduce_sum", [x, LAST], add(x))
    assert not refusals("reduce_prod", [x, LAST], add(x, np.multiply))
    assert not refusals("cumsum", [x, LAST], np.hstack([add(x[:, : i + 1]) for i in range(k)]))
    assert not refusals("reduce_mean", [x, LAST], add(x * (F(1) / F(k))))
    assert not refusals("reduce_mean", [x, LAST], add(x) * (F(1) / F(k)), "overflowing_sum")


@orders
@lengths
def test_sums_of_squares_pass_in_any_order(add, k):
    for x, other in zip(rows(k, count=2)[:, None], rows(k, count=2, seed=1)[:, None], strict=True):
        assert not refusals("square_sum_all", [x, other], (add(x * x), fused(other, other)))
        assert not refusals("l2_loss", [x], add(x * x) / F(2))
        assert not refusals("l2_loss", [x], add(np.square(x * F(0.5**0.5))))
        e = np.square(x - other)
        for mode, got in {"none": e, "sum": add(e), "mean": add(e) / F(k)}.items():
            assert not refusals("mse_loss", [x, other], got, reduction=mode)


@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("k", [16, 4096])
@orders
def test_a_16_bit_accumulator_fails_on_cancelling_integers(add, k, narrow):
    rng = np.random.default_rng(0)
    half = rng.integers(-255, 256, (50, k // 2)) << rng.integers(0, 6, (50, k // 2))
    x = F(rng.permuted(np.hstack([half, -half]), axis=1))
    assert not refusals("reduce_sum", [x, LAST], add(x))
    assert refusals("reduce_sum", [x, LAST], F(add(x.astype(narrow)))) > 5


def test_a_sum_must_be_exact_while_no_order_can_round():
    assert refusals("reduce_sum", [F([2**22, 1, -(2**22)]), LAST], F(1 + 2**-23))
    assert refusals("reduce_sum", [F([2**12, 2**-10, -(2**12)]), LAST], F(2**-10 + 2**-33))
    assert not refusals("reduce_sum", [F([2**24, 1, -(2**24)]), LAST], F(0))


def test_overflow_passes_only_where_some_order_reaches_it():
    x = F([3e38, 3e38, -3e38])
    verdicts = [refusals("reduce_sum", [x, LAST], F(y)) for y in (3e38, np.inf, -np.inf, np.nan)]
    assert verdicts == [0, 0, 1, 1]
    assert refusals("reduce_mean", [x[:2], LAST], F(np.inf))
    assert not refusals("reduce_mean", [x[:2], LAST], F(np.inf), "overflowing_sum")
    assert refusals("reduce_prod", [F([1e30, 1e-30]), LAST], F(np.inf))
    assert refusals("reduce_prod", [F([1e30, 1e30, 1e-30]), LAST], F(0))


def test_selections_are_exact_but_for_a_tie_of_zeros():
    assert refusals("reduce_max", [F([-2, -1]), LAST], F(0))
    assert refusals("reduce_max", [F([1, np.nan]), LAST], F(1))
    assert refusals("reduce_max", [F([-1, -0.0]), LAST], F(0))
    assert not any(refusals("reduce_min", [F([0, -0.0]), LAST], F(zero)) for zero in (0.0, -0.0))
    assert refusals("arg_max_v2", [F([1, 1]), 0], np.int32(1))


def online(x):
    """The running maximum and sum of a one-pass softmax."""
    top, total = np.full((len(x), 1), -np.inf, F), np.zeros((len(x), 1), F)
    for column in x.T[:, :, None]:
        new = np.maximum(top, column)
        shift = np.where(new == -np.inf, F(0), new)
        top, total = new, total * np.exp(top - shift) + np.exp(column - shift)
    return top, total


@orders
@lengths
def test_softmax_passes_in_its_usual_forms(add, k):
    x = rows(k)
    top = x.max(-1, keepdims=True)
    z = x - top
    for e in (np.exp(z), np.exp2(z * F(np.log2(np.e)))):
        for total in (add(e), online(x)[1]):
            assert not refusals("softmax_v2", [x], e / total)
            assert not refusals("softmax_v2", [x], e * (F(1) / total))
            assert not refusals("log_softmax_v2", [x], z - np.log(total))
            whole = np.where(np.isinf(top), top, top + np.log(total))
            assert not refusals("reduce_log_sum_exp", [x, LAST], whole)
    assert not refusals("log_softmax_v2", [x], x - (top + np.log(add(e))), "log_sum_exp_first")
    assert not refusals("reduce_log_sum_exp", [x, LAST], np.log(add(np.exp(x))), "unshifted")


def test_faulty_softmax_fails():
    x = F(np.random.default_rng(0).normal(size=(8, 64)))
    e = np.exp(x - x.max(-1, keepdims=True))
    assert refusals("softmax_v2", [x], e / F(pairwise(np.float16(e))))
    assert refusals("softmax_v2", [x], F(np.float16(e)) / pairwise(e))
    low = F([[-10000, -10000]])
    assert refusals("softmax_v2", [low], np.exp(low) / pairwise(np.exp(low)))  # a maximum of 0
    assert refusals("softmax_v2", [F([-np.inf, -np.inf, 1])], F([np.nan] * 3))
    assert refusals("softmax_v2", [F([0, -95])], F([1, 0]))  # flushed
    assert refusals("log_softmax_v2", [F([0, -200])], np.log(F([1, 0])))
    assert refusals("log_softmax_v2", [F([1e8, 1e8])], F([0, 0]))
    assert refusals("reduce_log_sum_exp", [F([100, 100]), LAST], F(np.inf))


@orders
@lengths
def test_softmax_gradients_pass(add, k):
    for seed in (0, 1):
        a, g = rows(k), np.roll(rows(k, seed=1), 9 * seed, 0)
        for dot in (add(a * g), fused(a, g)):
            assert not refusals("softmax_grad", [a, g], a * (g - dot))
        assert not refusals("log_softmax_grad", [g, a], g - np.exp(a) * add(g))


def test_gradients_fail_with_a_16_bit_sum():
    s, g = F(np.random.default_rng(0).uniform(0, 1, (2, 8, 32)))
    assert refusals("softmax_grad", [s, g], s * (g - F(pairwise(np.float16(s * g)))))
    assert refusals("log_softmax_grad", [g, -s], g - np.exp(-s) * F(pairwise(np.float16(g))))


def layer_norm_refusals(x, mean, variance, epsilon=1e-5, *, folded=False):
    gamma, beta = F(np.random.default_rng(0).normal(size=(2, x.shape[1])))
    rstd = F(1) / np.sqrt(variance + F(epsilon))
    scaled = x * rstd - mean * rstd if folded else (x - mean) * rstd
    outputs = (scaled * gamma + beta, mean, rstd)
    return refusals("layer_norm_v4", [x, LAST, gamma, beta], outputs, epsilon=epsilon)


@orders
@lengths
@pytest.mark.parametrize("epsilon", [1e-5, 0.0])
def test_two_pass_and_welford_variances_pass(add, k, epsilon):
    x = rows(k)
    mean = add(x) * (F(1) / F(k))
    for moments in ((mean, add(np.square(x - mean)) / F(k)), welford(x)):
        for folded in (False, True):
            assert not layer_norm_refusals(x, *moments, epsilon, folded=folded)


@pytest.mark.parametrize(
    "row", [[40000, 40001, 40002, 40003], [1000.1] * 7, 1000 + np.sin(np.arange(64))]
)
def test_the_mean_of_squares_less_the_squared_mean_fails(row):
    x = F([row])
    mean = sequential(x) / F(x.size)
    assert layer_norm_refusals(x, mean, sequential(x * x) / F(x.size) - mean * mean)


def test_other_faulty_variances_fail():
    x = F(np.random.default_rng(0).normal(size=(4, 300)))
    mean, variance = welford(x)
    assert layer_norm_refusals(x, mean, variance * F(300 / 299))
    assert layer_norm_refusals(x[:, :8] / 100, *welford(x[:, :8] / 100)[:1], variance * 0)
    assert layer_norm_refusals(x, mean, F(pairwise(np.float16(np.square(x - mean)))) / F(300))


@orders
@lengths
def test_rms_norm_and_its_gradient_pass(add, k):
    x, dy = rows(k), np.roll(rows(k, seed=1), 9, 0)
    rstd = F(1) / np.sqrt(add(x * x) / F(k) + F(1e-6))
    for gamma in rows(k, count=1, seed=2):
        assert not refusals("rms_norm", [x, gamma], (x * rstd * gamma, rstd))
        h, t = x * rstd, dy * gamma
        outputs = (rstd * (t - h * (add(t * h) / F(k))), add((dy * h).T))
        assert not refusals("rms_norm_grad", [dy, x, rstd, gamma], outputs)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_steps_in_rms_norm_need_their_variants(dtype):
    x1, x2, gammas = round_to(np.random.default_rng(0).normal(size=(3, 8, 64)), dtype)
    inputs, x = [x1, x2, gammas[0]], F(x1 + x2)
    rstd = F(1) / np.sqrt(pairwise(x * x) / F(64) + F(1e-6))
    wide, narrow = x * rstd * F(gammas[0]), round_to(x * rstd, dtype) * gammas[0]
    variants = (None, "narrow_sum", "narrow_sum_and_product")
    for y, passes in ((wide, [False, True, True]), (narrow, [False, False, True])):
        assert [not refusals("add_rms_norm", inputs, (y, rstd, x), v) for v in variants] == passes
    assert refusals("rms_norm", [x1 + x2, gammas[0]], (narrow, rstd))
    assert not refusals("rms_norm", [x1 + x2, gammas[0]], (narrow, rstd), "narrow_product")


def test_mse_loss_grad_passes_in_any_association_and_fails_with_a_wrong_count():
    inputs = [np.random.default_rng(seed).permutation(rows(30).ravel()) for seed in range(3)]
    gap, dout, n = inputs[0] - inputs[1], inputs[2], F(inputs[0].size)
    for got in (2 * gap * dout / n, gap * (2 / n) * dout, gap * (dout * (2 / n))):
        assert not refusals("mse_loss_grad", inputs, got)
    assert refusals("mse_loss_grad", inputs, 2 * gap * dout / (n - 1))

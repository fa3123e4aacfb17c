"""What each kind of rule admits and refuses."""

import math

import ml_dtypes
import numpy as np
import pytest
from scipy import special

from opconform import may_round, register_rule
from opref._propagation.numpy_front import RULES
from opref.bounds import margin, rejected
from opref.derived import Untraceable, _extending, estimates

F32, BF16 = np.float32, ml_dtypes.bfloat16
inf, nan = np.inf, np.nan


def bound(function, *inputs, dtype="float32", given="float32", **precisions):
    arrays = [np.asarray(x, given) for x in inputs]
    return estimates(function, arrays, [dtype], **precisions)[0]


def admits(estimate, values, dtype="float32"):
    got = np.broadcast_to(np.asarray(values, dtype), estimate.value.shape).copy()
    return (~rejected(estimate, got)).tolist()


def matrices(length=64, dtype=F32):
    rng = np.random.default_rng(0)
    return [rng.uniform(-2, 2, shape).astype(dtype) for shape in ((9, length), (length, 9))]


def test_moving_data_and_one_operation_are_exact():
    x = np.array([0.1, 0.7, 3], F32)
    for function in (lambda x: np.roll(x, 1), lambda x: x * x[::-1], lambda x: x + x[::-1]):
        estimate = bound(function, x)
        assert all(admits(estimate, function(x)))
        assert not any(admits(estimate, function(x) * F32(1 + 2.0**-22)))


def test_a_sum_of_integers_has_no_error_however_long_it_is():
    estimate = bound(lambda a, b: a @ b, np.full((1, 50_000), 3), np.ones((50_000, 1)))
    assert admits(estimate, 150_000) == [[True]]
    assert admits(estimate, 150_000.02) == [[False]]


def test_nor_has_a_product_with_a_sum_that_cancelled_until_a_factor_is_inexact():
    half = np.random.default_rng(0).integers(-255, 256, 2049)
    s = np.concatenate([half, -half]).astype(F32)
    estimate = bound(lambda s: s * (1 - s.sum()), s)
    assert all(admits(estimate, s))
    assert not any(admits(estimate, s + 0.01))
    scaled_first = s * (F32(0.1) - np.cumsum(s * F32(0.1))[-1])
    assert all(admits(bound(lambda s: s * (1 - s.sum()) * 0.1, s), scaled_first))


def test_a_short_difference_may_be_multiplied_out_even_if_it_is_exact():
    x, beta = np.arange(1, 256, dtype=F32), F32(1 - 2.0**-20)
    assert np.any(x - beta * x != x * (1 - beta))
    assert all(admits(bound(lambda x, beta: x * (1 - beta), x, beta), x - beta * x))


def test_a_comparison_that_is_too_close_admits_both_branches():
    estimate = bound(lambda x: np.where(x * 0.1 * 10 > 3, 100.0, -100.0), [3, 3.01, 2.99])
    assert admits(estimate, 100) == [True, True, False]
    assert admits(estimate, -100) == [True, False, True]


def test_so_does_a_branch_in_python():
    def function(x):
        return x + 100 if x.sum() * 0.1 > 0.3 else x - 100

    assert admits(bound(function, [1, 2]), [101, 102]) == [True, True]
    assert admits(bound(function, [1, 2]), [-99, -98]) == [True, True]
    assert admits(bound(function, [1, 2]), [1, 2]) == [False, False]
    assert admits(bound(function, [2, 2]), [-98, -98]) == [False, False]


def test_the_other_integer_passes_only_near_a_tie():
    estimate = bound(lambda x: np.rint(x * 0.1), [25, 25.01, 24.99], dtype="int8")
    assert admits(estimate, 3, "int8") == [True, True, False]
    assert admits(estimate, 2, "int8") == [True, False, True]
    assert admits(estimate, 4, "int8") == [False] * 3


def test_an_exact_tie_goes_to_even():
    assert admits(bound(lambda x: np.rint(x / 2), [5, 7]), [3, 3]) == [False, False]


def test_argmax_admits_each_candidate_and_nothing_between_them():
    estimate = bound(lambda x: np.argmax(x * 0.1 * 3), [1, 0, 1 + 1e-7, 0.999], dtype="int64")
    assert [admits(estimate, i, "int64") for i in range(4)] == [True, False, True, False]


def test_a_top_k_admits_either_order_of_two_that_are_close():
    estimate = bound(lambda x: np.argsort(x * -0.1)[:3], [5, 1, 3, 5 + 4e-7], dtype="int64")
    assert (
        admits(estimate, [0, 3, 2], "int64") == admits(estimate, [3, 0, 2], "int64") == [True] * 3
    )
    assert admits(estimate, [2, 1, 0], "int64") == [False] * 3


def test_but_no_index_twice_in_one_slice():
    estimate = bound(
        lambda x: np.argsort(-x)[:, :2].T.astype("int32"), [[1, 5, 5]] * 2, dtype="int32"
    )
    assert np.all(admits(estimate, [[1, 2], [2, 1]], "int32"))
    assert admits(estimate, [[1, 2], [1, 1]], "int32") == [[True, True], [False, True]]


def test_a_write_through_tied_indices_admits_either_order():
    def placed(x, weights):
        out = np.zeros_like(x)
        out[np.argsort(-x)[:3]] = weights
        return out

    estimate = bound(placed, [5, 1, 5, 3], [8, 7, 9])
    assert all(admits(estimate, [7, 0, 8, 9]) + admits(estimate, [8, 0, 7, 9]))
    assert admits(estimate, [8, 9, 7, 0]) == [True, False, True, False]


def test_logaddexp_may_add_before_its_logarithm_and_a_softplus_may_not():
    assert all(admits(bound(np.logaddexp, [0, 0], [-20, -30]), 0))
    assert not any(admits(bound(lambda x: np.logaddexp(0, x), [-20, -30]), 0))


def softmax(x):
    terms = np.exp(x - x.max())
    return terms / terms.sum()


def test_a_masked_score_gives_exactly_zero_and_nan_spreads():
    assert admits(bound(softmax, [0, -inf, 0]), [0.5, 1e-30, 0.5]) == [True, False, True]
    assert admits(bound(softmax, [0, nan]), [0, nan]) == [False, True]


def test_zeros_cost_a_sum_nothing():
    a, b = matrices(4096)
    a[:, 3:] = 0
    estimate = bound(np.matmul, a, b)
    assert not rejected(estimate, a @ b).any()
    assert margin(estimate, "float32").max() < 1e-5


def test_a_term_that_underflows_may_be_lost():
    estimate = bound(lambda x, y: x * x * y, [1e-25, 1e-15], [1e25, 1e15])
    assert admits(estimate, 0) == [True, False]


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: np.sqrt(x * x), [1e20, 1e19]),
        (lambda x: np.log(np.exp(x)), [89, 88]),
        (lambda x: 1 / (x * 0.1 - 0.3), [3, 4]),
    ],
    ids=["square", "exp", "division"],
)
def test_an_overflow_on_the_way_or_a_divisor_near_zero_leaves_the_result_open(function, x):
    assert bound(function, x).unspecified.tolist() == [True, False]


@pytest.mark.parametrize("undo", [np.log, np.log2, lambda x: x**0.01], ids=["log", "log2", "root"])
def test_so_does_undoing_an_underflow_even_if_float64_has_it_too(undo):
    assert bound(lambda x: undo(np.exp(x)), [-1e3, -1]).unspecified.tolist() == [True, False]
    assert not np.any(bound(lambda x: undo(np.exp(x)), [-inf, -1]).unspecified)


def test_an_underflow_that_stays_small_is_still_judged():
    assert admits(bound(lambda x: np.log1p(np.exp(x)), [-1e3] * 2), [0, 1e-30]) == [True, False]


def test_an_infinity_that_another_order_turns_into_nan_is_open():
    assert admits(bound(lambda x: x.mean(1), [[inf, -1], [1, -1]]), nan) == [True, False]
    assert admits(bound(lambda a, b: 0.01 * a * b, [inf, inf], [1e-45, 1]), nan) == [True, False]


def test_a_variance_from_the_mean_of_squares_fails():
    x = np.array([40_000, 40_001, 40_002, 40_003], F32)
    estimate = bound(np.var, x)
    assert admits(estimate, x.var())
    assert not admits(estimate, np.mean(x * x) - x.mean() ** 2)


@pytest.mark.parametrize("mean", [0, 3, 1000, 40_000])
@pytest.mark.parametrize("ordered", [False, True])
def test_one_from_a_running_mean_passes(mean, ordered):
    rows = np.random.default_rng(0).uniform(mean - 2, mean + 2, (20, 4000)).astype(F32)
    rows = np.sort(rows) if ordered else rows
    centre = total = np.zeros(len(rows), F32)
    for count, column in enumerate(rows.T, 1):
        step = column - centre
        centre = centre + step / F32(count)
        total = total + step * (column - centre)
    assert not rejected(bound(lambda x: x.var(1), rows), total / F32(4000)).any()


def test_the_bits_of_an_input_can_be_read_but_not_those_of_a_result():
    assert (
        admits(
            bound(lambda x: x.view(np.uint32) >> 23, [1, 8], dtype="uint32"), [127, 130], "uint32"
        )
        == [True] * 2
    )
    with pytest.raises(Untraceable, match="bits of a computed value"):
        bound(lambda x: np.exp(x).view(np.uint32), [1], dtype="uint32")


def to_tf32(x):
    return (x.view(np.uint32) & 0xFFFFE000).view(F32)


@pytest.mark.parametrize("name", ["tf32", "hf32"])
def test_short_products_pass_only_if_they_are_declared(name):
    a, b = matrices()
    assert rejected(bound(np.matmul, a, b), to_tf32(a) @ to_tf32(b)).any()
    declared = bound(np.matmul, a, b, products=name)
    assert not rejected(declared, to_tf32(a) @ to_tf32(b)).any()
    assert rejected(declared, a @ b * F32(1.02)).any()


def test_so_does_a_narrow_accumulator():
    a, b = matrices(16, np.float16)
    got = sum(a[:, k, None] * b[k] for k in range(16))
    options = {"dtype": "float16", "given": "float16"}
    assert rejected(bound(np.matmul, a, b, **options), got).any()
    assert not rejected(bound(np.matmul, a, b, **options, accumulate="own"), got).any()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_and_arithmetic_in_the_tensors_own_dtype(dtype):
    def function(x):
        return x * (x * x - x) / (abs(x) + x * x)

    x = matrices()[0].astype(dtype)
    assert rejected(bound(function, x, dtype=dtype, given=dtype), function(x)).any()
    declared = bound(function, x, dtype=dtype, given=dtype, compute="own")
    assert not rejected(declared, function(x)).any()
    assert rejected(declared, function(x) * x.dtype.type(1.25)).any()


@pytest.mark.parametrize(
    "mark", [may_round, lambda x: may_round(x, BF16), lambda x: x.astype(BF16).astype(F32)]
)
def test_a_marked_intermediate_may_be_rounded_or_not(mark):
    a, b = (x.astype(F32) for x in matrices(dtype=BF16))
    rounded = np.exp(a).astype(BF16).astype(F32) @ b
    assert rejected(bound(lambda a, b: np.exp(a) @ b, a, b, given=BF16), rounded).any()
    estimate = bound(lambda a, b: mark(np.exp(a)) @ b, a, b, given=BF16)
    assert not rejected(estimate, rounded).any()
    assert not rejected(estimate, np.exp(a) @ b).any()


def test_a_mark_costs_nothing_in_float32_nor_does_the_last_cast():
    a, b = matrices()
    plain, marked = (bound(lambda a, b, f=f: f(np.exp(a)) @ b, a, b) for f in (abs, may_round))
    assert np.array_equal(margin(plain, "float32"), margin(marked, "float32"))
    options = {"dtype": "float16", "given": "float16"}
    plain, cast = (bound(f, a, **options) for f in (np.exp, lambda x: np.exp(x).astype(x.dtype)))
    assert np.array_equal(margin(plain, "float16"), margin(cast, "float16"))


def test_may_round_returns_an_ordinary_array_itself():
    x = np.ones(3)
    assert may_round(x) is may_round(x, "float16") is x
    with pytest.raises(ValueError, match="takes a float dtype, not int8"):
        may_round(x, "int8")


def test_numpy_is_as_it_was_after_a_reference_has_raised():
    zeros = np.zeros
    with pytest.raises(ZeroDivisionError):
        bound(lambda x: np.zeros(3) + 1 // 0, [1])
    assert np.zeros is zeros


@pytest.fixture
def own_rules():
    before = dict(RULES)
    yield
    RULES.clear()
    RULES.update(before)
    _extending.registered.clear()


def bessel(x):
    y = x + 1
    return special.i0e(y)


def test_a_function_without_a_rule_is_named_with_the_line_that_calls_it():
    line = bessel.__code__.co_firstlineno + 2
    with pytest.raises(
        Untraceable, match=rf"test_rules.py:{line}: .*i0e has no rule.*register_rule"
    ):
        bound(bessel, [1])


@pytest.mark.parametrize("escape", [float, math.exp, lambda x: x])
@pytest.mark.parametrize(
    ("step", "values"), [(np.exp, [1]), (lambda x: x, [1, 2])], ids=["computed", "input"]
)
def test_a_bound_is_never_lost_in_silence(escape, step, values):
    plain = np.zeros(1)

    def function(x):
        plain[0] = escape(step(x)[0])
        return plain

    with pytest.raises((Untraceable, TypeError, ValueError)):
        bound(function, values)


@pytest.mark.usefixtures("own_rules")
def test_a_rule_may_give_ulps_or_a_formula():
    x = np.linspace(0.1, 3, 50, dtype=F32)
    register_rule(special.i0e, ulps=8)
    register_rule(np.sinc)(lambda x: np.sin(np.pi * x) / (np.pi * x))
    opaque = register_rule(lambda x, y: np.hypot(np.array(x), np.array(y)), ulps=2)
    for function in (bessel, np.sinc, lambda x: opaque(x, x * x)):
        assert all(admits(bound(function, x), function(x)))
        assert not all(admits(bound(function, x), function(x) * F32(1.0001)))

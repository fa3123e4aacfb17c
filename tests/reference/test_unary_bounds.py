"""The unary bounds admit honest float32 formulas and reject the known defects."""

import numpy as np
import pytest
from scipy import special

import opref
from opref.dtypes import round_to
from support.sweeps import misses, patterns

X = patterns("float32", 2**14)
X = np.concatenate([X, np.float32([0.25, 0.35, 2.5, 25, 3e38]), np.arange(-99, 99, 0.05, "f")])
ROOT = float(np.sqrt(2 / np.pi))


def by_exp(t):
    return 1 / (1 + np.exp(-t))


def by_tanh(t):
    return 0.5 * np.tanh(0.5 * t) + 0.5


def tanh_gelu(x):
    return 0.5 * x * (1 + np.tanh(ROOT * (x + 0.044715 * x * x * x)))


def softplus(t):
    return np.maximum(t, 0) + np.log1p(np.exp(-np.abs(t)))


def fused(a, x, b):
    return np.float32(float(np.float32(a)) * np.float64(x) + float(np.float32(b)))


def flushed(x):
    return np.where(np.abs(x) < 2**-126, 0 * x, x)


def huge_kept(formula):
    return lambda x: np.where(np.abs(x) < 1e30, formula(x), x)


AFFINE = {"base": 10, "scale": 0.7, "shift": -1.5}
LN10 = np.log(np.float32(10))
HONEST = [
    ("sigmoid", {}, by_exp),
    ("sigmoid", {}, by_tanh),
    ("swish", {"scale": 1.7}, lambda x: x * by_tanh(1.7 * x)),
    ("swish", {"scale": -0.3}, lambda x: x / (1 + np.exp(0.3 * x))),
    ("fast_gelu", {}, lambda x: x * by_exp(1.702 * x)),
    ("gelu", {}, tanh_gelu),
    ("gelu", {}, lambda x: x * by_exp(2 * ROOT * x * (1 + 0.044715 * x * x))),
    ("gelu_v2", {}, lambda x: 0.5 * x * (1 + special.erf(x / 2**0.5))),
    ("gelu_v2", {}, lambda x: x * (0.5 * special.erfc(x * -(0.5**0.5)))),
    ("gelu_v2", {"approximate": "tanh"}, tanh_gelu),
    ("softplus", {}, softplus),
    ("softplus", {}, lambda x: np.where(x > 20, x, np.log1p(np.exp(x)))),
    ("softplus_v2", {"beta": 0.3}, lambda x: np.where(0.3 * x > 20, x, softplus(0.3 * x) / 0.3)),
    ("log_sigmoid", {}, lambda x: np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))),
    ("mish", {}, lambda x: x * np.tanh(np.log1p(np.exp(x)))),
    (
        "elu",
        {"alpha": 1.7, "input_scale": 0.3},
        lambda x: np.where(x > 0, x, 1.7 * np.expm1(0.3 * x)),
    ),
    ("hard_sigmoid", {}, lambda x: np.clip(x + 3, 0, 6) / 6),
    ("hard_sigmoid", {"alpha": 0.2}, lambda x: np.clip(fused(0.2, x, 0.5), 0, 1)),
    ("hard_swish", {}, lambda x: np.maximum(x, -3) * np.clip(x * (1 / 6) + 0.5, 0, 1)),
    ("exp", AFFINE, lambda x: np.exp((0.7 * x - 1.5) * LN10)),
    ("exp", AFFINE, lambda x: np.power(10, fused(0.7, x, -1.5))),
    ("log", AFFINE, lambda x: np.log(0.7 * x - 1.5) / LN10),
    ("log", AFFINE, lambda x: np.log(fused(0.7, x, -1.5)) * (1 / LN10)),
    ("rsqrt", {}, lambda x: 1 / np.sqrt(x)),
    ("round", {"decimals": 1}, huge_kept(lambda x: np.rint(x * 10) / 10)),
    ("round", {"decimals": 3}, huge_kept(lambda x: np.rint(x * 1000) * 0.001)),
    ("round", {"decimals": -1}, huge_kept(lambda x: np.rint(x * 0.1) * 10)),
]
FAULTY = [
    ("elu", {}, lambda x: np.where(x > 0, x, np.exp(x) - 1)),
    ("expm1", {}, lambda x: np.where(x == 0, x, np.exp(x) - 1)),
    ("log1p", {}, lambda x: np.where(x == 0, x, np.log(1 + x))),
    ("erfc", {}, lambda x: 1 - special.erf(x)),
    ("softplus", {}, lambda x: np.log1p(np.exp(x))),
    ("softplus", {}, lambda x: np.maximum(x, 0) + np.log(1 + np.exp(-np.abs(x)))),
    ("softplus_v2", {"threshold": 3}, lambda x: np.where(x >= 3, x, softplus(x))),
    ("log_sigmoid", {}, lambda x: np.log(by_exp(x))),
    ("sigmoid", {}, lambda x: np.exp(x) / (1 + np.exp(x))),
    ("sigmoid", {}, lambda x: by_exp(np.maximum(x, -16))),
    ("gelu_v2", {}, tanh_gelu),
    ("gelu_v2", {}, lambda x: x * (1 + special.erf(x / 2**0.5)) * 0.5),
    ("gelu_v2", {}, lambda x: np.where(x < -1e38, 0 * x, x * special.ndtr(np.maximum(x, -6)))),
    ("fast_gelu", {}, lambda x: x * by_exp(1.7 * x)),
    ("hard_swish", {}, lambda x: np.maximum(x, -3) * np.clip(x + 3, 0, 6) / 6),
    ("hard_sigmoid", {}, lambda x: np.fmin(np.fmax(x + 3, 0), 6) / 6),
    ("log", {}, lambda x: np.log(flushed(x))),
    ("sign", {}, lambda x: np.nan_to_num(np.sign(flushed(x)))),
    ("exp", {}, lambda x: flushed(np.exp(x))),
    ("exp", {}, lambda x: np.exp2(x * 1.442695)),
    ("sin", {}, lambda x: np.sin(np.fmod(x, 2 * np.pi))),
    ("round", {}, lambda x: np.trunc(x + np.copysign(0.5, x))),
    ("round", {"decimals": 1}, huge_kept(lambda x: np.trunc(x * 10 + np.copysign(0.5, x)) / 10)),
    ("round", {"decimals": 1}, lambda x: np.rint(x * 10) / 10),
]


def judged(name, attrs, formula, variant=None):
    with np.errstate(all="ignore"):
        got = formula(X)
    assert got.dtype == np.float32
    return misses(opref.get(name), X, got, variant, **attrs)


@pytest.mark.parametrize(("name", "attrs", "formula"), HONEST, ids=[row[0] for row in HONEST])
def test_an_honest_formula_passes(name, attrs, formula):
    assert judged(name, attrs, formula).tolist() == []


@pytest.mark.parametrize(("name", "attrs", "formula"), FAULTY, ids=[row[0] for row in FAULTY])
def test_a_defect_fails(name, attrs, formula):
    assert judged(name, attrs, formula).size


VARIANTS = [
    ("softplus", "absolute", lambda x: np.maximum(x, 0) + np.log(1 + np.exp(-np.abs(x)))),
    ("swish", "limit", lambda x: np.maximum(x, -3e38) * by_exp(x)),
    ("hard_swish", "product", lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("asin", "clamped", lambda x: np.arcsin(np.minimum(np.maximum(x, -1), 1))),
    ("round", "positive_zero", lambda x: np.rint(x) + 0),
    ("relu", "keeps_negative_zero", lambda x: np.where(np.signbit(x) & (x < 0), 0, x)),
    ("softshrink", "keeps_nan", lambda x: x - np.clip(x, -0.5, 0.5)),
]


@pytest.mark.parametrize(("name", "variant", "formula"), VARIANTS, ids=[r[1] for r in VARIANTS])
def test_a_variant_admits_what_the_contract_does_not(name, variant, formula):
    assert judged(name, {}, formula).size
    assert judged(name, {}, formula, variant).tolist() == []


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_scalar_operation_may_round_through_float32_but_not_narrow_its_scalar(dtype):
    x = patterns(dtype)
    with np.errstate(all="ignore"):
        wide = round_to(x.astype(np.float32) * 0.3, dtype)
        narrow = x * round_to(0.3, dtype)
    assert not misses(opref.muls, x, wide, value=0.3).size
    assert misses(opref.muls, x, narrow, value=0.3).size
    assert not misses(opref.muls, x, narrow, "narrow_value", value=0.3).size


def test_at_the_largest_float_a_gated_activation_may_round_down_but_not_overflow():
    x = np.float32([np.finfo(np.float32).max])
    assert not misses(opref.gelu_v2, x, np.nextafter(x, np.float32(0))).size
    assert misses(opref.gelu_v2, x, x * np.float32(1 - 2**-12)).size
    assert misses(opref.gelu_v2, x, np.float32([np.inf])).size

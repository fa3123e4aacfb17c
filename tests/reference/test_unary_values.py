"""The unary references against mpmath, decimals and Python's own integers."""

import math
import struct
from decimal import ROUND_HALF_EVEN, Context, Decimal

import mpmath as mp
import numpy as np
import pytest

import opref
from opref.dtypes import FLOATS, round_to
from opref.spec import Spec

SIZES = [
    1e-42,
    1e-20,
    3e-8,
    1e-3,
    0.3,
    0.5,
    0.999,
    1.5,
    2.5,
    3,
    5.7,
    9,
    14.2,
    21,
    87,
    101,
    1e9,
    3e38,
]
FINITE = np.float32([sign * size for size in SIZES for sign in (1, -1)])
ALL = np.float32([*FINITE, 0, -0.0, math.inf, -math.inf, math.nan])


def logistic(t):
    return 1 / (1 + mp.exp(-t))


def tanh_gelu(x):
    return x * logistic(2 * mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


def softplus(t):
    return mp.log1p(mp.exp(t))


SMOOTH = [
    *(
        (name, {}, getattr(mp, name))
        for name in [
            "sqrt",
            "exp",
            "expm1",
            "log",
            "log1p",
            "sin",
            "cos",
            "asin",
            "acos",
            "atan",
            "atanh",
            "tanh",
            "erf",
            "erfc",
        ]
    ),
    ("rsqrt", {}, lambda x: x**-0.5),
    ("square", {}, lambda x: x**2),
    ("exp", {"base": 3, "scale": -0.5, "shift": 2}, lambda x: mp.power(3, 2 - x / 2)),
    ("log", {"base": 0.5, "scale": -3, "shift": 1}, lambda x: mp.log(1 - 3 * x, 0.5)),
    ("adds", {"value": 0.25}, lambda x: x + 0.25),
    ("muls", {"value": -3}, lambda x: -3 * x),
    ("sigmoid", {}, logistic),
    ("log_sigmoid", {}, lambda x: -softplus(-x)),
    ("softplus", {}, softplus),
    ("softplus_v2", {"beta": 2, "threshold": 6}, lambda x: x if x > 3 else softplus(2 * x) / 2),
    ("gelu", {}, tanh_gelu),
    ("gelu_v2", {"approximate": "tanh"}, tanh_gelu),
    ("gelu_v2", {}, lambda x: x * mp.ncdf(x)),
    ("fast_gelu", {}, lambda x: x * logistic(mp.mpf("1.702") * x)),
    ("swish", {"scale": -1.5}, lambda x: x * logistic(-1.5 * x)),
    ("mish", {}, lambda x: x * mp.tanh(softplus(x))),
    ("hard_swish", {}, lambda x: 0 if x <= -3 else x if x >= 3 else x * (x + 3) / 6),
    ("hard_sigmoid", {"alpha": 0.25, "beta": 0.125}, lambda x: min(max(x / 4 + 0.125, 0), 1)),
    ("leaky_relu", {"negative_slope": 0.125}, lambda x: max(x, x / 8)),
    ("softshrink", {"lambd": 1.5}, lambda x: mp.sign(x) * max(abs(x) - 1.5, 0)),
    (
        "elu",
        {"alpha": 3, "scale": 2, "input_scale": 0.5},
        lambda x: 2 * x if x > 0 else 6 * mp.expm1(x / 2),
    ),
]


@pytest.mark.parametrize(("name", "attrs", "exact"), SMOOTH, ids=[row[0] for row in SMOOTH])
def test_against_mpmath(name, attrs, exact):
    op = opref.get(name)
    (estimate,) = op.evaluate(op.plan([Spec(FINITE.shape, "float32")], attrs), [FINITE])
    with mp.workprec(200):
        results = [mp.mpc(exact(mp.mpf(float(x)))) for x in FINITE]
    expected = [math.nan if y.imag else float(y.real) for y in results]
    np.testing.assert_allclose(estimate.value, expected, rtol=1e-12, atol=1e-300)


def keeping_sign(to_integer):
    return lambda x: math.copysign(to_integer(x), x) if math.isfinite(x) else x


EXACT = [
    ("abs", {}, abs),
    ("neg", {}, lambda x: -x),
    ("sign", {}, lambda x: float((x > 0) - (x < 0))),
    ("signbit", {}, lambda x: math.copysign(1, x) < 0),
    ("ceil", {}, keeping_sign(math.ceil)),
    ("floor", {}, keeping_sign(math.floor)),
    ("trunc", {}, keeping_sign(math.trunc)),
    ("round", {}, keeping_sign(round)),
    ("is_finite", {}, math.isfinite),
    ("is_inf", {}, math.isinf),
    ("is_nan", {}, math.isnan),
    ("is_neg_inf", {}, lambda x: math.isinf(x) and x < 0),
    ("is_pos_inf", {}, lambda x: math.isinf(x) and x > 0),
    ("relu", {}, lambda x: x if x > 0 or math.isnan(x) else 0.0),
    ("hard_shrink", {"lambd": 1.5}, lambda x: 0.0 if -1.5 <= x <= 1.5 else x),
    (
        "nan_to_num",
        {"nan": math.inf, "posinf": 7, "neginf": math.nan},
        lambda x: {"nan": math.inf, "inf": 7.0, "-inf": math.nan}.get(repr(x), x),
    ),
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "attrs", "exact"), EXACT, ids=[row[0] for row in EXACT])
def test_against_python_floats(name, attrs, exact, dtype):
    x = round_to(ALL, dtype)
    assert repr(opref.get(name)(x, **attrs).tolist()) == repr([exact(v) for v in x.tolist()])


def single(number):
    return struct.unpack("f", struct.pack("f", number))[0]


INTEGER = [
    ("abs", {}, abs),
    ("neg", {}, lambda n: -n),
    ("sign", {}, lambda n: (n > 0) - (n < 0)),
    ("signbit", {}, lambda n: n < 0),
    ("invert", {}, lambda n: -n - 1),
    ("square", {}, lambda n: n * n),
    ("trunc", {}, lambda n: n),
    ("relu", {}, lambda n: max(n, 0)),
    ("round", {"decimals": 2}, lambda n: n),
    ("hard_sigmoid", {}, lambda n: n >= 3),
    ("muls", {"value": 0.75}, lambda n: int(single(single(n) * 0.75))),
]


@pytest.mark.parametrize(("name", "attrs", "exact"), INTEGER, ids=[row[0] for row in INTEGER])
def test_against_python_integers(name, attrs, exact):
    op = opref.get(name)
    dtypes = [s.inputs[0] for s in op.signatures if "int" in s.inputs[0]]
    assert dtypes
    for dtype in dtypes:
        info = np.iinfo(dtype)
        wanted = (info.min, -3, 0, 2, 3, 2**24 + 1, 2**53 + 1, info.max)
        x = [n for n in wanted if info.min <= n <= info.max]
        wrapped = [(exact(n) - info.min) % 2**info.bits + info.min for n in x]
        assert op(np.array(x, dtype), **attrs).tolist() == wrapped


@pytest.mark.parametrize("decimals", [-50, -2, -1, 1, 2, 7, 44, 200])
def test_round_to_places_against_decimal(decimals):
    x = np.float32([*FINITE, 0.25, 0.75, 0.35, 0.125, 15, 25, -250])
    context = Context(prec=300, rounding=ROUND_HALF_EVEN)
    step = Decimal(10) ** -decimals if decimals > 0 else Decimal(f"1e{-decimals}")
    expected = np.float32([float(context.quantize(Decimal(v), step)) for v in x.tolist()])
    assert repr(opref.round(x, decimals).tolist()) == repr(expected.tolist())


def test_round_integers_to_tens_with_ties_to_even():
    x = [-25, -15, 14, 15, 25, 2**24 + 9, 2**31 - 8]
    assert opref.round(np.int32(x), -1).tolist() == [round(n, -1) for n in x]


def test_adds_takes_integers_through_float32_and_saturates():
    x = np.int32([-3, 3, 2**24 + 1, 2**31 - 1])
    assert opref.adds(x, 0.5).tolist() == [-2, 3, 2**24, 2**31 - 1]
    assert opref.adds(np.int64([2**63 - 1, -(2**63)]), -1e3).tolist() == [2**63 - 1, -(2**63)]
    assert opref.adds(x[2:3], 2, variant="exact_integers").tolist() == [2**24 + 3]


def test_muls_of_int64_can_round_to_nearest():
    assert opref.muls(np.int64([-5, 5, 7]), 0.5, variant="nearest").tolist() == [-3, 3, 4]


def test_logical_not():
    assert opref.logical_not(np.array([True, False])).tolist() == [False, True]


def test_threshold_v2_reads_first_elements_exactly():
    x = np.int64([2**60, 2**60 + 1, -1])
    assert opref.threshold_v2(x, x, x[::-1]).tolist() == [-1, 2**60 + 1, -1]
    assert opref.threshold_v2(x, x).tolist() == [0, 2**60 + 1, 0]

"""The complex contracts against mpmath, and their bounds against right and wrong arithmetic."""

from math import inf, nan, pi

import mpmath
import numpy as np
import pytest

import opref
from opref.bounds import rejected
from opref.dtypes import COMPLEXES, components, round_to, widen
from opref.spec import Spec

EXACT = {
    "mul": lambda a, b: a * b,
    "real_div": lambda a, b: a / b,
    "exp": mpmath.exp,
    "abs": abs,
    "angle": mpmath.arg,
}


def drawn(count, dtype, seed, reach):
    """Each part has a magnitude of its own, up to 2**reach."""
    rng = np.random.default_rng(seed)
    parts = rng.normal(size=(count, 2)) * 2.0 ** rng.integers(-reach, reach, (count, 2))
    return round_to(parts.view(np.complex128)[:, 0], dtype)


def estimate(name, *inputs):
    op = opref.get(name)
    call = op.plan([Spec(x.shape, x.dtype.name) for x in inputs], {})
    return op.evaluate(call, inputs)[0]


def wrong(name, got, *inputs):
    return np.count_nonzero(rejected(estimate(name, *inputs), np.asarray(got)))


@pytest.mark.parametrize("dtype", COMPLEXES)
@pytest.mark.parametrize("name", EXACT)
def test_the_true_result_passes_and_one_beside_it_does_not(name, dtype):
    inputs = [drawn(60, dtype, seed, 3) for seed in range(len(opref.get(name).inputs))]
    with mpmath.workprec(200):
        rows = zip(*(map(mpmath.mpc, widen(x).tolist()) for x in inputs), strict=True)
        true = np.array([complex(EXACT[name](*row)) for row in rows])
    out = opref.get(name)(*inputs).dtype.name
    assert not wrong(name, round_to(true, out), *inputs)
    off = {"complex32": 4e-3, "complex64": 4e-6, "complex128": 1e-14}[dtype]
    assert wrong(name, round_to(true * (1 + off), out), *inputs) > 50


def smith(x, y):
    (a, b), (c, d) = components(x).T, components(y).T
    swap = abs(c) < abs(d)
    a, b, c, d = np.where(swap, [b, -a, d, -c], [a, b, c, d])
    ratio = d / c
    scale = 1 / (c + d * ratio)
    return np.stack([(a + b * ratio) * scale, (b - a * ratio) * scale], -1).view(x.dtype)[:, 0]


@np.errstate(all="ignore")
@pytest.mark.parametrize(("dtype", "reach"), [("complex64", 126), ("complex128", 1021)])
@pytest.mark.parametrize("whole_range", [False, True])
def test_usual_arithmetic_passes_over_the_whole_range(dtype, reach, whole_range):
    x, y = (drawn(20_000, dtype, seed, reach if whole_range else 1) for seed in (0, 1))
    (a, b), (c, d) = components(x).T, components(y).T
    assert not wrong("mul", np.stack([a * c - b * d, a * d + b * c], -1).view(dtype)[:, 0], x, y)
    assert not wrong("real_div", smith(x, y), x, y)
    assert not wrong("abs", np.hypot(a, b), x)
    assert not wrong("angle", np.arctan2(b, a), x)
    polar = np.exp(a) * np.stack([np.cos(b), np.sin(b)])
    assert not wrong("exp", polar.T.copy().view(dtype)[:, 0], x)
    assert np.mean(estimate("real_div", x, y).unspecified) < 0.2
    assert bool(wrong("abs", np.sqrt(a * a + b * b), x)) == whole_range
    assert bool(wrong("real_div", x * y.conj() / (c * c + d * d), x, y)) == whole_range


def test_sums_and_matrix_products_pass_in_any_order():
    a, b = drawn(600, "complex64", 0, 4).reshape(3, 200), drawn(400, "complex64", 1, 4)
    b = b.reshape(200, 2)
    op = opref.mat_mul_v3
    call = op.plan([Spec(a.shape, "complex64"), Spec(b.shape, "complex64"), None, None], {})
    (bound,) = op.evaluate(call, [a, b, None, None])
    backwards = sum(a[:, [k]] * b[[k]] for k in reversed(range(200)))
    assert not rejected(bound, backwards).any()
    assert rejected(bound, a.conj() @ b).all()
    total = opref.reduce_sum(a, [1])
    np.testing.assert_allclose(total, a.astype(np.complex128).sum(1), 1e-7)


def parts(values):
    return repr(components(widen(np.asarray(values))).tolist())


def test_the_parts_stay_apart():
    x = opref.complex(np.float32([inf, -0.0]), np.float32([1, nan]))
    assert (x.dtype, parts(x)) == (np.complex64, "[[inf, 1.0], [-0.0, nan]]")
    assert parts(opref.add(x, x)) == "[[inf, 2.0], [-0.0, nan]]"
    assert parts(opref.conj(np.complex64([2]))) == "[[2.0, -0.0]]"
    assert opref.imag(round_to([3 + 4j], "complex32")).tolist() == [4]
    assert opref.abs(np.complex64([complex(inf, nan)])).tolist() == [inf]
    assert opref.angle(np.array([complex(-1, -0.0), -1])).tolist() == [-pi, pi]
    assert opref.cast(np.complex64([2.5 + 1j, 1j]), "int32").tolist() == [2, 0]
    assert opref.cast(np.complex64([1j, 0]), "bool").tolist() == [True, False]
    tie = np.array([(1 + 2.0**-11 + 2.0**-40) * 1j])
    assert parts(opref.cast(tie, "complex32")) == repr([[0.0, 1 + 2.0**-10]])

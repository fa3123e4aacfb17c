"""Tangents, hyperbolic functions and their kin: values against mpmath, and their bounds."""

import itertools

import mpmath as mp
import numpy as np
import pytest

import opref
from opref.bounds import rejected
from opref.spec import Spec
from support.sweeps import misses, patterns

SIZES = [1e-42, 1e-20, 3e-8, 0.3, 0.999, 1 + 2**-23, np.pi / 2, 5.7, 89.2, 127.5, 1e9, 3e38]
DOUBLES = [5e-324, 1 + 2**-52, 710.2, 1023.5, 1e155, 1.7e308]


def limited(x):
    """mpmath is slow to say how very large or small."""
    return max(min(x, 10**4), -(10**4))


EXACT = {
    **{name: getattr(mp, name) for name in ("tan", "asinh", "acosh", "log10")},
    "reciprocal": lambda x: 1 / x,
    "sinh": lambda x: mp.sinh(limited(x)),
    "cosh": lambda x: mp.cosh(limited(x)),
    "exp2": lambda x: 2 ** limited(x),
    "log2": lambda x: mp.log(x, 2),
    "softsign": lambda x: x / (1 + abs(x)),
    "celu": lambda x: x if x > 0 else 1.5 * mp.expm1(limited(x / 1.5)),
    "selu": lambda x: 0.75 * (x if x > 0 else 1.5 * mp.expm1(limited(x))),
}
ATTRS = {"celu": {"alpha": 1.5}, "selu": {"alpha": 1.5, "gamma": 0.75}}


def signed(sizes, dtype):
    return np.array([sign * size for size in sizes for sign in (1, -1)], dtype)


def check(name, exact, *inputs):
    op = opref.get(name)
    call = op.plan([Spec(x.shape, x.dtype.name) for x in inputs], ATTRS.get(name, {}))
    (estimate,) = op.evaluate(call, inputs)
    with mp.workprec(200):
        results = [mp.mpc(exact(*map(mp.mpf, map(float, x)))) for x in zip(*inputs, strict=True)]
    expected = np.array([np.nan if y.imag else float(y.real) for y in results])
    np.testing.assert_allclose(estimate.value, expected, rtol=1e-15, atol=5e-324)
    with np.errstate(over="ignore"):
        assert not rejected(estimate, expected.astype(inputs[0].dtype)).any()


@pytest.mark.parametrize("name", EXACT)
def test_against_mpmath(name):
    check(name, EXACT[name], signed(SIZES, "float32"))
    check(name, EXACT[name], signed(SIZES + DOUBLES, "float64"))


def test_atan2_against_mpmath():
    pairs = np.array(list(itertools.product(signed(SIZES, "float32"), repeat=2)))
    check("atan2", mp.atan2, *pairs.T)


X = np.concatenate([patterns("float32", 2**12), np.arange(-99, 99, 0.05, "f")])
LN2 = np.log(np.float32(2))
HONEST = [
    ("tan", lambda x: np.sin(x) / np.cos(x)),
    ("cosh", lambda x: np.exp(np.abs(x) / 2) / 2 * np.exp(np.abs(x) / 2) + np.exp(-np.abs(x)) / 2),
    ("log2", lambda x: np.log(x) / LN2),
    ("softsign", lambda x: x * (1 / (1 + np.abs(x)))),
    ("celu", lambda x: np.maximum(x, 0) + np.minimum(np.expm1(x), 0)),
]
FAULTY = [
    ("reciprocal", lambda x: np.where(np.abs(x) > 2**126, 0 / x, 1 / x)),
    ("tan", lambda x: np.tan(np.fmod(x, np.float32(np.pi)))),
    ("sinh", lambda x: (np.exp(x) - np.exp(-x)) / 2),
    ("cosh", lambda x: (np.exp(x) + np.exp(-x)) / 2),
    ("asinh", lambda x: np.copysign(np.log(np.abs(x) + np.hypot(x, 1)), x)),
    ("acosh", lambda x: np.log(x + np.sqrt(x * x - 1))),
    ("exp2", lambda x: np.exp(x * LN2)),
    ("celu", lambda x: np.where(x > 0, x, np.exp(x) - 1)),
]


def missed(name, formula):
    with np.errstate(all="ignore"):
        return misses(opref.get(name), X, formula(X).astype(np.float32)).tolist()


@pytest.mark.parametrize(("name", "formula"), HONEST, ids=[row[0] for row in HONEST])
def test_an_honest_formula_passes(name, formula):
    assert missed(name, formula) == []


@pytest.mark.parametrize(("name", "formula"), FAULTY, ids=[row[0] for row in FAULTY])
def test_a_defect_fails(name, formula):
    assert missed(name, formula)

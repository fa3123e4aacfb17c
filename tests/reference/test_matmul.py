"""The matrix products against exact fractions, and their bound from both sides."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import opref
from opref.bounds._estimate import rejected
from opref.dtypes import dtype_name, round_to, widen
from opref.spec import Spec

MATMUL = opref.get("mat_mul_v3")
FLAGS = {"mat_mul_v3": ("transpose_x1", "transpose_x2"), "batch_mat_mul_v3": ("adj_x1", "adj_x2")}


def spec(x):
    return None if x is None else Spec(x.shape, dtype_name(x.dtype))


def estimate(*inputs, op=MATMUL, variant=None, **attrs):
    inputs = [*inputs, None, None][:4]
    return op.evaluate(op.plan(list(map(spec, inputs)), attrs), inputs, variant)[0]


def element(x, index):
    """x at the end of `index`, repeating along axes of length 1."""
    own = index[len(index) - x.ndim :]
    return Fraction(float(x[tuple(i % n for i, n in zip(own, x.shape, strict=True))]))


@pytest.mark.parametrize(
    ("name", "shape"),
    [("mat_mul_v3", (3, 4)), ("mat_mul_v3", (2, 0)), ("batch_mat_mul_v3", (2, 1, 3, 2))],
)
def test_every_arrangement_against_fractions(name, shape):
    op, rng = opref.get(name), np.random.default_rng(0)
    for sample in op.arrange(shape):
        x1, x2, bias, _ = inputs = [
            s and round_to(rng.uniform(-2, 2, s), "float32") for s in sample.shapes
        ]
        step1, step2 = (-1 if sample.attrs[flag] else 1 for flag in FLAGS[name])
        call = op.plan(list(map(spec, inputs)), sample.attrs)
        depth = x1.shape[-2:][::step1][1]
        summed = op.reduces(call)
        assert x1.shape[summed["x1"][0]] == x2.shape[summed["x2"][0]] == depth
        for (*batch, i, j), got in np.ndenumerate(op.evaluate(call, inputs)[0].value):
            exact = sum(
                element(x1, (*batch, *(i, k)[::step1])) * element(x2, (*batch, *(k, j)[::step2]))
                for k in range(depth)
            )
            exact += 0 if bias is None else element(bias, (*batch, i, j))
            assert got == pytest.approx(float(exact), abs=1e-14)


def sequential(terms, narrow):
    total = np.zeros(terms.shape[1:])
    for term in terms:
        total = narrow(total + term)
    return total


def pairwise(terms, narrow):
    if len(terms) <= 2:
        return sequential(terms, narrow)
    half = len(terms) // 2
    return narrow(pairwise(terms[:half], narrow) + pairwise(terms[half:], narrow))


ORDERS = (sequential, lambda terms, narrow: sequential(terms[::-1], narrow), pairwise)


def multiply(a, b, order, *, fused, accumulator="float32"):
    def narrow(x):
        return widen(round_to(x, accumulator))

    with np.errstate(all="ignore"):
        terms = widen(a).T[:, :, None] * widen(b)[:, None, :]
        return round_to(order(terms if fused else narrow(terms), narrow), dtype_name(a.dtype))


DRAWS = {
    "signed": lambda rng, shape: rng.uniform(-2, 2, shape),
    "equal": lambda rng, shape: np.full(shape, 0.7),
    "integers": lambda rng, shape: rng.integers(-3000, 3000, shape),
    "tiny": lambda rng, shape: rng.uniform(-1e-22, 1e-22, shape),
    "any size": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-40, 38, shape),
    "special": lambda rng, shape: rng.choice([0, 1, -1, 3e38, -3e38, np.inf, 2, 0.5], shape),
}


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("draw", DRAWS)
def test_honest_sums_pass(dtype, draw):
    rng = np.random.default_rng(1)
    for k in (1, 3, 16, 200):
        a, b = (round_to(DRAWS[draw](rng, shape), dtype) for shape in ((12, k), (k, 12)))
        bound = estimate(a, b)
        for order, fused in itertools.product(ORDERS, (False, True)):
            assert not rejected(bound, multiply(a, b, order, fused=fused)).any()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("scale", [1, 4])
def test_cancelling_integers_expose_a_narrow_accumulator(dtype, scale):
    rng = np.random.default_rng(2)
    a, b = rng.integers(-20, 20, (6, 2048)), rng.integers(-20, 20, (2048, 6))
    shuffle = rng.permutation(4096)
    a = round_to(np.hstack([a, -a])[:, shuffle] / scale, dtype)
    b = round_to(np.vstack([b, b])[shuffle] * scale, dtype)
    bound = estimate(a, b)
    assert not bound.error.any()
    assert not rejected(bound, multiply(a, b, sequential, fused=True)).any()
    narrow = multiply(a, b, pairwise, fused=True, accumulator=dtype)
    assert rejected(bound, narrow).mean() > 0.5


def test_narrowed_inputs_and_needless_infinities_fail():
    a = round_to(np.random.default_rng(3).uniform(-2, 2, (16, 16)), "float32")
    cut = a.astype(np.float16).astype(np.float32)
    assert rejected(estimate(a, a), cut @ cut).mean() > 0.5
    large = estimate(np.float32([[3e38, -3e38]]), np.float32([[1], [1]]))
    for wrong in (np.inf, -np.inf, np.nan):
        assert rejected(large, np.float32([[wrong]])).all()


def test_hf32_rounds_ties_away_from_zero():
    x = np.float32([[1 + 2**-12], [-1 - 2**-12], [1 + 2**-13], [2**-138], [3.4028e38], [np.nan]])
    rounded = [[1 + 2**-11], [-1 - 2**-11], [1], [2**-137], [np.inf], [np.nan]]
    one, batched = np.float32([[1]]), {"op": opref.get("batch_mat_mul_v3"), "enable_hf32": True}
    np.testing.assert_array_equal(estimate(x, one, opImplMode=64).value, rounded)
    np.testing.assert_array_equal(estimate(x, one, opImplMode=64, variant="no_hf32").value, x)
    np.testing.assert_array_equal(estimate(x, one, **batched).value, x)
    np.testing.assert_array_equal(estimate(x, one, variant="hf32", **batched).value, rounded)

"""The binary, ternary and gradient references against Python's integers, fractions and mpmath."""

import itertools
import math
import operator
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest

import opref
from opref.declare import INTEGERS, Spec


def truncated(a, b):
    return math.trunc(Fraction(a, b))


def integer_power(a, b):
    return pow(a, b, 2**64) if b >= 0 else a ** (b % 2) if abs(a) == 1 else 0


COMPARISONS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_or": lambda a, b: bool(a or b),
}
# These hold for integers and for fractions alike.
EXACT = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "squared_difference": lambda a, b: (a - b) ** 2,
    "maximum": max,
    "minimum": min,
    "mod": lambda a, b: a - truncated(a, b) * b,
    "floor_mod": operator.mod,
    "clip_by_value": lambda x, lo, hi: lo if lo > hi else sorted((x, lo, hi))[1],
    "clip_by_value_v2": lambda x, lo, hi: hi if lo > hi else sorted((x, lo, hi))[1],
    "relu_grad": lambda g, x: g if x > 0 else 0,
    "threshold_grad_v2_d": lambda g, x: g if x > 1 else 0,
    **COMPARISONS,
}
ON_INTEGERS = {
    **EXACT,
    "div": operator.floordiv,
    "floor_div": operator.floordiv,
    "real_div": truncated,
    "div_no_nan": lambda a, b: truncated(a, b) if b else 0,
    "pow": integer_power,
    "gcd": math.gcd,
    "logical_and": operator.and_,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}


def integers(dtype):
    if dtype == "bool":
        return [0, 1]
    info = np.iinfo(dtype)
    found = [0, 1, -1, 2, 3, -7, 12, 2**24 + 1, 2**53 + 1, info.min, info.min + 1, info.max]
    return [n for n in found if info.min <= n <= info.max]


def wrapped(n, dtype):
    if dtype == "bool":
        return bool(n)
    info = np.iinfo(dtype)
    return (n - info.min) % 2**info.bits + info.min


def estimate(name, rows, dtype, attrs=None):
    op = opref.get(name)
    inputs = [np.array(column, dtype) for column in zip(*rows, strict=True)]
    inputs += [None] * (len(op.inputs) - len(inputs))
    specs = [None if x is None else Spec(x.shape, dtype) for x in inputs]
    return op.evaluate(op.plan(specs, attrs or {}), inputs)[0]


@pytest.mark.parametrize("name", ON_INTEGERS)
def test_integer_results_are_pythons_wrapped(name):
    op = opref.get(name)
    whole = [s for s in op.signatures if s.outputs[0] in (*INTEGERS, "bool")]
    whole = [s for s in whole if s.inputs[0] in (*INTEGERS, "bool")]
    assert whole
    for signature in whole:
        dtype = signature.inputs[0]
        rows = list(itertools.product(integers(dtype), repeat=len(op.inputs)))
        found = estimate(name, rows, dtype)
        free = np.broadcast_to(found.unspecified, found.value.shape)
        for row, value, unspecified in zip(rows, found.value.tolist(), free, strict=True):
            try:
                expected = wrapped(ON_INTEGERS[name](*row), signature.outputs[0])
            except ZeroDivisionError:
                assert unspecified
            else:
                assert (value, unspecified) == (expected, False), (dtype, row)


def test_integer_gradients_and_scaled_sums_wrap():
    big = np.int32([2**30 + 1])
    assert opref.addcmul(big, big, np.int32([3]), np.int32([5])) == 16
    assert opref.rsqrt_grad(np.int32([3, -3, 2**16]), np.int32([1, 1, 1])).tolist() == [-9, 9, 0]
    assert opref.rsqrt_grad(np.int8([3, -3, 7]), np.int8([1, 1, 3])).tolist() == [-13, 13, -2]


def test_real_div_gives_floats_on_request():
    op, inputs = opref.real_div, [np.int32([7, -7]), np.int32([2, 0])]
    call = op.plan([Spec((2,), "int32")] * 2, {}, ["float32"])
    assert op.evaluate(call, inputs)[0].value.tolist() == [3.5, -math.inf]
    np.testing.assert_equal(op(np.array([True, False]), np.array(False)), [math.inf, math.nan])


def test_floor_div_rounds_the_quotient_first():
    one, tenth = np.float32([1]), np.float32([0.1])
    assert opref.floor_div(one, tenth) == 10
    assert opref.floor_div(one, tenth, variant="python") == 1 // float(tenth[0]) == 9


def test_pow_with_one_exponent_of_a_half_is_not_a_square_root():
    result = opref.pow(np.float32([-0.0, -math.inf]), np.float32(0.5))
    assert result.tobytes() == np.float32([0, math.inf]).tobytes()


def test_select_v2_aligns_the_last_axes():
    picked = opref.select_v2(np.array([True, False]), np.int8([[1], [2]]), np.int8(9))
    assert picked.tolist() == [[1, 9], [2, 9]]


FRACTIONS = [float(np.float32(x)) for x in (-3e20, -7, -0.1, 1e-30, 0.3, 1, 2.5, 12345.678)]
ON_FRACTIONS = {
    **EXACT,
    "div": operator.truediv,
    "real_div": operator.truediv,
    "div_no_nan": operator.truediv,
    "floor_div": lambda a, b: math.floor(float(np.float32(float(a / b)))),
    "lerp": lambda a, b, w: (1 - w) * a + w * b,
    "addcmul": lambda c, a, b, value: c + value * a * b,
    "addcdiv": lambda c, a, b, value: c + value * a / b,
    "sigmoid_grad": lambda y, dy: dy * (y - y**2),
    "tanh_grad": lambda y, dy: dy - dy * y**2,
    "sqrt_grad": lambda y, dy: dy / y / 2,
    "rsqrt_grad": lambda y, dy: -dy * y**3 / 2,
}


def assert_close(found, expected):
    """To within a thousandth of what a float32 kernel is allowed."""
    error = 0 if found.error is None else found.error * 2.0**-34
    allowed = error + 1e-15 * np.abs(found.value)
    assert np.all(np.abs(found.value - np.array(expected, float)) <= allowed)


@pytest.mark.parametrize("name", ON_FRACTIONS)
def test_float_results_are_those_of_fractions(name):
    points = FRACTIONS[1:] if name == "floor_div" else FRACTIONS
    columns = [[-1.5] if part.scalar else points for part in opref.get(name).inputs]
    rows = list(itertools.product(*columns))
    found = estimate(name, rows, "float32")
    expected = [ON_FRACTIONS[name](*map(Fraction, row)) for row in rows]
    if name in COMPARISONS:
        assert found.value.tolist() == expected
    else:
        assert_close(found, expected)


def test_pow_is_mpmaths():
    rows = [(x, y) for x in (2.0**-20, 0.75, 1.5, 300) for y in (-4.5, -1, 0.25, 3)] + [(-2, 3)]
    assert_close(estimate("pow", rows, "float32"), [mp.power(x, y) for x, y in rows])


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def tanh_gelu(x):
    return x * logistic(mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


SMOOTH = [
    ("silu_grad", {}, lambda x: x * logistic(x)),
    ("swish_grad", {"scale": -1.5}, lambda x: x * logistic(-1.5 * x)),
    ("fast_gelu_grad", {}, lambda x: x * logistic(mp.mpf("1.702") * x)),
    ("gelu_grad", {}, tanh_gelu),
    ("gelu_grad_v2", {"approximate": "tanh"}, tanh_gelu),
    ("gelu_grad_v2", {}, lambda x: x * mp.ncdf(x)),
    ("mish_grad", {}, lambda x: x * mp.tanh(mp.log1p(mp.exp(x)))),
    ("log_sigmoid_grad", {}, lambda x: -mp.log1p(mp.exp(-x))),
    ("softplus_v2_grad", {"beta": 0.5}, lambda x: mp.log1p(mp.exp(x / 2)) * 2),
    (
        "elu_grad_v2",
        {"alpha": 1.5, "scale": 3, "input_scale": 0.5},
        lambda x: 3 * (x if x > 0 else 1.5 * mp.expm1(x / 2)),
    ),
]


@pytest.mark.parametrize(("name", "attrs", "forward"), SMOOTH, ids=[row[0] for row in SMOOTH])
def test_smooth_slopes_are_mpmaths_far_into_the_tails(name, attrs, forward):
    points = [-18, -9, -3.5, -0.25, 2.0**-30, 1, 4.5, 11, 30]
    unused = [0] if name in ("swish_grad", "gelu_grad") else []
    found = estimate(name, [(-3, x, *unused) for x in points], "float32", attrs)
    with mp.workdps(40):
        expected = [float(-3 * mp.diff(forward, x)) for x in points]
    np.testing.assert_allclose(found.value, expected, rtol=1e-11)


def test_mish_grad_uses_a_given_tanh_as_it_is():
    found = estimate("mish_grad", [(2, 1, 0.25)], "float32")
    assert_close(found, [2 * (0.25 + logistic(1) * (1 - 0.25**2))])

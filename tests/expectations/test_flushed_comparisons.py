"""A flushing kernel's comparison sees zero, while the value itself passes through."""

import numpy as np
import pytest

import opconform
import opref
from opconform._checks.profiled import under_profile
from opconform._model.profile.declared import Profile
from opref.bounds import rejected
from opref.spec import Spec

TINY = np.finfo(np.float32).tiny
X = np.float32([-2, -TINY, -TINY / 4, -1e-44, -0.0, 0, 1e-44, TINY / 4, TINY, 2])
Y = np.float32([1, 1, -TINY / 8, 0, 1e-44, 3, -1e-43, TINY / 2, -1, 1])
SLOPE = np.float32(0.25)
LEAKY = {"negative_slope": 0.25}


def zero(x):
    return np.where(np.abs(x) < TINY, np.copysign(0, x), x).astype(x.dtype)


@opconform.reference(shapes="N")
def gate(x):
    return np.where(x > 0, x, 3 * x)


def passes(op, inputs, attrs, got, flushes):
    op = under_profile(opref.get(op) if isinstance(op, str) else op, Profile(flushes=flushes))
    call = op.plan([Spec(x.shape, x.dtype.name, x) for x in inputs], attrs)
    return not rejected(op.evaluate(call, inputs)[0], np.asarray(got, np.float32)).any()


RIGHT = [
    ("leaky_relu", [X], LEAKY, np.where(zero(X) > 0, X, SLOPE * X)),
    ("leaky_relu", [X], LEAKY, np.where(zero(X) >= 0, X, zero(SLOPE * X))),
    ("leaky_relu", [X], {"negative_slope": 300.0}, np.where(zero(X) > 0, X, 300 * X)),
    ("relu", [X], {}, np.where(zero(X) < 0, 0, X + 0)),
    ("prelu", [X, np.float32([0.25])], {}, np.where(zero(X) >= 0, X, SLOPE * X)),
    ("elu", [X], {"alpha": 3.0}, np.where(zero(X) >= 0, X, 3 * np.expm1(X))),
    ("hardtanh", [X], {"min_val": 0.0}, np.where(zero(X) < 0, 0, np.minimum(X, 1))),
    ("maximum", [X, Y], {}, np.where(zero(X) >= zero(Y), X, Y)),
    ("minimum", [X, Y], {}, np.where(zero(X) < zero(Y), X, Y)),
    ("leaky_relu_grad", [Y, X], LEAKY, np.where(zero(X) > 0, Y, SLOPE * Y)),
    ("reduce_max", [X[[0, 6, 3, 7]], np.int64([0])], {}, X[6]),
    (gate, [X], {}, np.where(zero(X) >= 0, X, 3 * X)),
]
WRONG = [
    ("leaky_relu", [X], LEAKY, np.where(np.abs(X) <= TINY, X, np.maximum(X, SLOPE * X))),
    ("leaky_relu", [X], LEAKY, np.where(zero(X) == 0, X / 2, np.maximum(X, SLOPE * X))),
    ("relu", [X], {}, np.where(zero(X) == 0, np.abs(X), np.maximum(X, 0))),
    ("neg", [X], {}, np.where(zero(X) != X, X, -X)),
    ("sign", [X], {}, np.where(zero(X) != X, -np.sign(X), opref.sign(X))),
    ("leaky_relu_grad", [Y, X], LEAKY, np.where(X > 0, Y, np.where(X == -1e-44, 1, SLOPE * Y))),
    ("relu_grad", [Y, X], {}, np.where(X == -TINY / 4, -Y, opref.relu_grad(Y, X)) - (X[3] == X)),
    ("reduce_max", [X[[0, 6, 3, 7]], np.int64([0])], {}, TINY / 2),
]


@pytest.mark.parametrize("call", RIGHT, ids=lambda call: str(call[0]))
def test_it_passes_only_when_flushing_is_declared(call):
    assert passes(*call, ("float32",))
    assert not passes(*call, ("float16",))


@pytest.mark.parametrize("call", WRONG, ids=lambda call: call[0])
def test_no_other_result_passes(call):
    assert not passes(*call, ("float32",))

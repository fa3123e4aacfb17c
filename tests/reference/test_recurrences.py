"""One call of a recurrence equals two, and its bounds tell right kernels from wrong ones."""

import ml_dtypes
import numpy as np
import pytest

import opref
from opref.bounds import rejected
from opref.declare import Spec
from opref.dtypes import dtype_name

LENGTH = 9


def uniform(low, high, *shape):
    return np.random.default_rng(shape).uniform(low, high, shape)


def unit(k):
    return k / np.linalg.norm(k, axis=-1, keepdims=True)


def convolution(tokens, state):
    x, w = uniform(-2, 2, 2, 3, LENGTH), uniform(-2, 2, 3, 4)
    return opref.causal_conv1d(x[..., tokens], w, None, state, activation="silu", dilation=2), 2


def scan(tokens, state):
    x, dt, z = uniform(-2, 2, 3, 2, 3, LENGTH)[..., tokens]
    b, c = uniform(-2, 2, 2, 2, 4, LENGTH)[..., tokens]
    return opref.selective_scan(x, dt, b, c, uniform(-1, 0, 3, 4), uniform(0, 1, 3), state, z), 2


def delta_rule(tokens, state):
    q, k, v = uniform(-2, 2, 3, 2, LENGTH, 3, 4)[:, :, tokens]
    g, beta = uniform(0, 1, 2, 2, LENGTH, 3)[:, :, tokens]
    return opref.gated_delta_rule(q, unit(k), v, -g, beta, state), 1


@pytest.mark.parametrize("cut", [0, 1, 5, LENGTH])
@pytest.mark.parametrize("call", [convolution, scan, delta_rule])
def test_one_call_equals_two_with_the_state_carried_over(call, cut):
    (whole, last), axis = call(slice(None), None)
    (first, state), _ = call(slice(cut), None)
    (second, state), _ = call(slice(cut, None), state)
    np.testing.assert_allclose(np.concatenate([first, second], axis), whole, 1e-12, 1e-14)
    np.testing.assert_allclose(state, last, 1e-12, 1e-14)


def test_a_short_call_keeps_part_of_the_state():
    y, state = opref.causal_conv1d(
        np.float32([[[4]]]), np.float32([[1000, 100, 10, 1]]), None, np.float32([[[1, 2, 3]]])
    )
    assert (y.item(), state.ravel().tolist()) == (1234, [2, 3, 4])


def test_the_delta_rule_decays_before_it_corrects():
    one = np.ones((1, 1, 1, 1), "f")
    o, state = opref.gated_delta_rule(one, one, 3 * one, np.log(one[0] / 2), one[0] / 4, 14 * one)
    assert (o.item(), state.item()) == (6, 6)  # 14 decays to 7, and goes a quarter of the way to 3


def by_tokens(q, k, v, g, beta, kept):
    state, outputs = np.zeros((k.shape[1], v.shape[1]), "f"), []
    for t in range(len(q)):
        state = state * np.exp(g[t])
        state = (state + np.outer(k[t] * beta[t], v[t] - k[t] @ state)).astype(kept).astype("f")
        outputs.append(q[t] @ state)
    return np.array(outputs), state


def by_chunks(q, k, v, g, beta, kept):
    """A triangular solve gives the updates of a whole chunk. Factors are rounded to `kept`."""

    def dot(a, b):
        return a.astype(kept).astype("f") @ b.astype(kept).astype("f")

    state, outputs = np.zeros((k.shape[1], v.shape[1]), "f"), []
    for at in range(0, len(q), 64):
        queries, keys, values, logs, rates = (x[at : at + 64] for x in (q, k, v, g, beta[:, None]))
        sums = np.cumsum(logs)[:, None]
        decays = np.tril(np.exp(np.minimum(sums - sums.T, 0)))
        mixing = np.tril(dot(keys, keys.T) * rates * decays, -1) + np.eye(len(keys), dtype="f")
        solve = np.linalg.inv(mixing)
        updates = dot(solve, values * rates) - dot(dot(solve, keys * rates * np.exp(sums)), state)
        outputs += [
            dot(queries, state) * np.exp(sums) + dot(dot(queries, keys.T) * decays, updates)
        ]
        state = state * np.exp(sums[-1]) + dot(keys.T, updates * np.exp(sums[-1] - sums))
    return np.concatenate(outputs), state


@pytest.mark.parametrize("strongest", [-0.01, -2])
@pytest.mark.parametrize(
    ("kernel", "kept", "variant", "passes"),
    [
        (by_tokens, np.float32, None, True),
        (by_tokens, ml_dtypes.bfloat16, None, False),
        (by_chunks, ml_dtypes.bfloat16, None, False),
        (by_chunks, ml_dtypes.bfloat16, "chunked", True),
    ],
)
def test_the_bound_of_the_delta_rule(kernel, kept, variant, passes, strongest):
    q, k, v = uniform(-2, 2, 3, 150, 32)
    q, k, v = (x.astype(ml_dtypes.bfloat16) for x in (q, unit(k), v))
    g, beta = uniform(0, 1, 2, 150).astype("f") * np.float32([[strongest], [1]])
    inputs = [x[None, :, None] for x in (q, k, v, g, beta)]
    op = opref.gated_delta_rule
    call = op.plan([*(Spec(x.shape, dtype_name(x.dtype)) for x in inputs), None], {"scale": 1})
    o, state = kernel(*(x.astype("f") for x in (q, k, v, g, beta)), kept)
    got = o.astype(q.dtype)[None, :, None], state[None, None]
    pairs = zip(op.evaluate(call, [*inputs, None], variant), got, strict=True)
    assert any(rejected(estimate, x).any() for estimate, x in pairs) != passes


def test_a_scan_whose_terms_are_rounded_passes_only_as_chunked():
    x, dt, b, c = uniform(0.1, 1, 4, 1, 1, 40).astype(np.float16)
    op, inputs = opref.selective_scan, [x, dt, b, c, np.float32([[-1]]), *[None] * 4]
    call = op.plan(
        [x if x is None else Spec(x.shape, x.dtype.name) for x in inputs], {"softplus": 0}
    )
    sums = np.cumsum(-dt.astype("f"))
    state = (np.exp(sums[-1] - sums) * dt * b).astype(x.dtype).astype("f") @ x.ravel().astype("f")
    for variant, passes in ((None, False), ("chunked", True)):
        assert rejected(op.evaluate(call, inputs, variant)[1], state[None]).any() != passes

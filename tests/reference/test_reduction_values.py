"""Reductions and normalisations against mpmath and Python integers, one slice at a time."""

import itertools
import math
from math import inf, nan

import mpmath as mp
import numpy as np
import pytest

import opref
from opref import declare
from opref.spec import Spec

SHAPE = (3, 2, 4)
AXES = [(0,), (-1,), (2, 0), (0, 1, 2)]
X, G = np.float32(np.random.default_rng(0).normal(size=(2, *SHAPE)) * 3)
EPSILON = float(np.float32(0.1))


def unrounded(name, *inputs, **attrs):
    op, inputs = opref.get(name), [np.asarray(x) for x in inputs]
    call = op.plan([Spec(x.shape, x.dtype.name, x) for x in inputs], attrs)
    return [estimate.value for estimate in op.evaluate(call, inputs)]


def slices(axes):
    """The positions that make up each slice, in the order of the output."""
    kept = [axis for axis in range(3) if axis not in axes and axis - 3 not in axes]
    groups = {}
    for position in np.ndindex(SHAPE):
        groups.setdefault(tuple(position[axis] for axis in kept), []).append(position)
    return list(groups.values())


def pick(array, positions):
    return [mp.mpf(float(array[position])) for position in positions]


def close(got, expected):
    return [float(x) for x in got] == pytest.approx([float(x) for x in expected], 1e-12, 1e-14)


@pytest.fixture(autouse=True)
def precise():
    with mp.workdps(40):
        yield


def mean(xs):
    return mp.fsum(xs) / len(xs)


def log_sum_exp(xs):
    return mp.log(mp.fsum(map(mp.exp, xs)))


FOLDS = {
    "reduce_sum": mp.fsum,
    "reduce_mean": mean,
    "reduce_prod": mp.fprod,
    "reduce_max": max,
    "reduce_min": min,
    "reduce_log_sum_exp": log_sum_exp,
}
MAPS = {
    "softmax_v2": lambda xs: [mp.exp(x - log_sum_exp(xs)) for x in xs],
    "log_softmax_v2": lambda xs: [x - log_sum_exp(xs) for x in xs],
    "softmax_grad": lambda s, g: [a * (b - mp.fdot(s, g)) for a, b in zip(s, g, strict=True)],
    "log_softmax_grad": lambda g, y: [
        a - mp.exp(b) * mp.fsum(g) for a, b in zip(g, y, strict=True)
    ],
}


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("name", FOLDS)
def test_folds(name, axes):
    (got,) = unrounded(name, X, axes, keep_dims=True)
    assert got.shape == X.sum(axes, keepdims=True).shape
    assert close(got.ravel(), [FOLDS[name](pick(X, each)) for each in slices(axes)])


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("name", MAPS)
def test_softmax_and_its_kin(name, axes):
    op = opref.get(name)
    inputs = (X, G)[: len(op.inputs)]
    (got,) = unrounded(name, *inputs, **{op.attrs[0].name: axes})
    for each in slices(axes):
        assert close(pick(got, each), MAPS[name](*(pick(x, each) for x in inputs)))


@pytest.mark.parametrize("first", [0, 1, 2])
def test_normalisations(first):
    gamma, beta = G[(0,) * first], X[(1,) * first]
    axes = {"begin_norm_axis": first, "begin_params_axis": first}
    v3 = unrounded("layer_norm_v3", X, gamma, beta, **axes, epsilon=EPSILON)
    v4 = unrounded("layer_norm_v4", X, [0] * (3 - first), gamma, beta, epsilon=EPSILON)
    rms = unrounded("rms_norm", X, gamma, epsilon=EPSILON)
    for i, each in enumerate(slices(range(first, 3))):
        xs, local = pick(X, each), [position[first:] for position in each]
        terms = list(zip(xs, pick(gamma, local), pick(beta, local), strict=True))
        centre = mean(xs)
        rstd = (mean([(x - centre) ** 2 for x in xs]) + EPSILON) ** -0.5
        for y, got_mean, got_rstd in (v3, v4):
            assert close(pick(y, each), [(x - centre) * rstd * g + b for x, g, b in terms])
            assert close([got_mean.flat[i], got_rstd.flat[i]], [centre, rstd])
        rstd = (mean([x * x for x in xs]) + EPSILON) ** -0.5
        assert close(
            [*pick(rms[0], each), rms[1].flat[i]], [x * rstd * g for x, g, _ in terms] + [rstd]
        )


def test_add_rms_norm_normalises_the_sum_before_it_is_narrowed():
    x1, x2, gamma = np.float16([2048, 1]), np.float16([1, 1]), np.float16([1, 3])
    y, rstd, _ = unrounded("add_rms_norm", x1, x2, gamma, epsilon=0)
    factor = mean([2049**2, 4]) ** -0.5
    assert close([*y, *rstd], [2049 * factor, 6 * factor, factor])
    assert opref.add_rms_norm(x1, x2, gamma)[2].tolist() == [2048, 2]


def test_rms_norm_grad_differentiates_both_inputs():
    # Both rows have a root mean square of 4, so that rstd is exact.
    x, dy, gamma = (
        np.float32([[2, 2, 2, 2, 8], [-4, 4, 4, 4, -4]]),
        G.reshape(-1, 6)[:2, :5],
        X.flat[:5],
    )

    def loss(*v):
        lines = [(v[5 * i : 5 * i + 5], dy[i].tolist()) for i in (0, 1)]
        return mp.fsum(
            xs[j] * v[10 + j] * ds[j] / mp.sqrt(mean([a * a for a in xs]))
            for xs, ds in lines
            for j in range(5)
        )

    point = [*x.ravel().tolist(), *gamma.tolist()]
    expected = [mp.diff(loss, point, order) for order in np.eye(15, dtype=int).tolist()]
    dx, dgamma = unrounded("rms_norm_grad", dy, x, np.float32([0.25, 0.25]), gamma)
    assert close([*dx.ravel(), *dgamma], expected)


def test_losses():
    xs, gs = (pick(array, np.ndindex(SHAPE)) for array in (X, G))
    errors = [(x - g) ** 2 for x, g in zip(xs, gs, strict=True)]
    assert close(unrounded("square_sum_all", X, G), [mp.fdot(xs, xs), mp.fdot(gs, gs)])
    assert close(unrounded("l2_loss", X), [mp.fdot(xs, xs) / 2])
    for mode, expected in {
        "none": errors,
        "sum": [mp.fsum(errors)],
        "mean": [mean(errors)],
    }.items():
        assert close(unrounded("mse_loss", X, G, reduction=mode)[0].ravel(), expected)
    spread = opref.mse_loss_grad(np.float32([[3], [5]]), np.float32([1, 2]), np.float32(3))
    assert spread.tolist() == [[6, 3], [12, 9]]


@pytest.mark.parametrize(("exclusive", "reverse"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("x", [X, np.uint8(abs(X) * 25)])
def test_cumsum(x, exclusive, reverse):
    (got,) = unrounded("cumsum", x, -3, exclusive=exclusive, reverse=reverse)
    for each in slices((0,)):
        each = each[::-1] if reverse else each
        sums = [mp.fsum(pick(x, each[: i + (not exclusive)])) for i in range(3)]
        assert close(pick(got, each), [s % 256 for s in sums] if x.dtype == np.uint8 else sums)


def test_integers_wrap_and_stay_exact():
    big = [2**62 + 1, 2**62 + 2, 3]
    assert opref.reduce_sum(np.int64(big), [0]) == sum(big) - 2**64
    assert opref.reduce_sum(np.int32([2**31 - 1, 2]), [0]) == -(2**31) + 1
    assert opref.reduce_prod(np.uint8([7, 9, 11]), [0]) == math.prod([7, 9, 11]) % 256
    assert opref.reduce_max(np.int64(big), [0]) == big[1]
    assert opref.arg_max_v2(np.int64(big), 0) == 1
    assert opref.reduce_sum(np.ones(300, bool), [0]) == 300


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("reduce_sum", [], 0),
        ("reduce_mean", [], nan),
        ("reduce_prod", [], 1),
        ("reduce_prod", [2.0**100] * 20 + [-(2.0**-100)] * 20 + [4], 4),
        ("reduce_prod", [2.0**100] * 20 + [-0.0], -0.0),
        ("reduce_max", [inf, nan], nan),
        ("reduce_all", [], True),
        ("reduce_all", [nan, 1e-45], True),
        ("reduce_all", [1, -0.0], False),
        ("reduce_any", [], False),
        ("reduce_any", [0, nan], True),
        ("reduce_log_sum_exp", [], -inf),
        ("reduce_log_sum_exp", [-inf, -inf], -inf),
        ("reduce_log_sum_exp", [inf, inf, 1], inf),
        ("reduce_log_sum_exp", [inf, nan], nan),
        ("arg_max_v2", [1, 5, 5], 1),
        ("arg_max_v2", [-0.0, 0], 0),
        ("arg_max_v2", [inf, nan, nan], 1),
        ("arg_min", [2, 1, 1], 1),
        ("arg_min", [-inf, nan, nan], 1),
        ("softmax_v2", [-inf, 7, 7], [0, 0.5, 0.5]),
        ("softmax_v2", [inf, 1], [nan, nan]),
        ("softmax_v2", [-inf, -inf], [nan, nan]),
        ("log_softmax_v2", [-inf, 7], [-inf, 0]),
    ],
)
def test_edges(name, x, expected):
    got = opref.get(name)(np.float32(x), [0])
    assert repr(got.tolist()) == repr(np.array(expected, got.dtype).tolist())


def test_an_empty_list_of_axes():
    assert opref.reduce_sum(X, []).tolist() == X.tolist()
    assert opref.reduce_sum(X, [], noop_with_empty_axes=False).shape == ()
    assert opref.reduce_log_sum_exp(X, []).shape == opref.reduce_all(X, []).shape == ()
    assert opref.softmax_v2(X, []).tolist() == opref.softmax_v2(X, [2]).tolist()


@pytest.mark.parametrize(
    ("name", "inputs", "text"),
    [
        ("reduce_sum", (X, [3]), "axis 3 is out of range"),
        ("reduce_sum", (X, [0, -3]), "twice"),
        ("reduce_max", (X[:0], [0]), "no elements"),
        ("arg_min", (X, [0, 1]), "one axis"),
        ("softmax_v2", (X, [-4]), "out of range"),
        ("layer_norm_v3", (X, X[0], X[0]), "gamma must have the shape"),
        ("layer_norm_v4", (X, [1] * 4), "normalized_shape has 4"),
        ("rms_norm", (X, X[0, 0, :3]), "not how the shape"),
        ("rms_norm_grad", (X, X, X[0], X[0, 0]), "rstd has 8"),
    ],
)
def test_refusals(name, inputs, text):
    with pytest.raises(opref.Refused, match=text):
        opref.get(name)(*inputs)


def test_users_declare_their_own_operators_with_the_families():
    @declare.reduction(attrs=(declare.Attr("power", "int", 2),))
    def power_sum(x, axes, *, power):
        return declare.total(x**power, axes, roundings=power)

    @declare.normalisation("x")
    def centre(x, axes):
        return x - declare.average(x, axes).value

    table = np.float32([[1, 2], [3, 4]])
    assert power_sum(table, [0], power=3).tolist() == [28, 72]
    assert centre(table, axes=[0]).tolist() == [[-1, -1], [1, 1]]
    assert centre.reduces(centre.plan([Spec((2, 2), "float32")], {})) == {"x": (1,)}

"""numpy's functions, traced: the value is that of float64, and float32 stays inside the bound."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from opref.bounds import rejected
from opref.derived import estimates
from opref.dtypes import dtype_name

M, CUBE, LINE = (6, 20), (3, 5, 8), (20,)


def filled_in_a_loop(a, b):
    out = np.zeros((a.shape[0], b.shape[0]), dtype=a.dtype)
    for k in range(0, a.shape[1], 8):
        out += a[:, k : k + 8] @ b[:, k : k + 8].T
    return out


def element_by_element(x):
    out = np.empty_like(x)
    for i, row in enumerate(x):
        best = max(row)
        total = sum(np.exp(value - best) for value in row)
        for j in range(len(row)):
            out[i, j] = np.exp(x[i, j] - best) / total if row[j] > -1 else 0.0
    return out


def written_through_views(x, y):
    z = x.copy()
    evens = z[:, ::2]
    evens *= y[:, 1::2]
    z.T[3] = 0
    z[z < -1] = 0.25
    np.multiply(z[0], 3, out=z[1])
    return z


def interleaved(x):
    out = np.empty(x.shape, np.float32)
    angles = np.arange(len(x))[:, None] * 100.0 ** (-np.arange(0, 20, 2) / 20)
    out[:, 0::2] = x[:, 0::2] * np.cos(angles) - x[:, 1::2] * np.sin(angles)
    out[:, 1::2] = x[:, 0::2] * np.sin(angles) + x[:, 1::2] * np.cos(angles)
    return out


def recurrence(x):
    state, states = 0.0, []
    for column in x.T:
        state = 0.9 * state + np.tanh(column)
        states.append(state)
    return np.array(states).T


def routed(x):
    chosen = np.argsort(-x * 1.1, axis=-1)[:, :3]
    weights = np.take_along_axis(x, chosen, -1)
    dense = np.zeros_like(x)
    np.put_along_axis(dense, chosen, weights / weights.sum(-1, keepdims=True), -1)
    return dense, chosen


def segments(x):
    out = np.zeros((3, x.shape[1]), x.dtype)
    np.add.at(out, np.arange(len(x)) % 3, x)
    return out


def in_blocks(x):
    blocks = np.asarray(x, dtype=x.dtype).reshape(len(x), -1, 4)
    scale = 2.0 ** np.ceil(np.log2(np.abs(blocks).max(-1, keepdims=True) / 127))
    return (np.round(blocks / scale).astype(np.int8) * scale).reshape(x.shape)


ELEMENTARY = """exp exp2 expm1 sinh cosh tanh sin cos tan arctan arcsinh cbrt square negative
absolute reciprocal floor ceil rint trunc sign deg2rad"""
OF_POSITIVES = "log log2 log10 log1p sqrt"
BINARY = """add subtract multiply divide maximum minimum fmax hypot arctan2 logaddexp copysign
remainder fmod floor_divide heaviside"""
REDUCING = """sum mean prod max min var std cumsum cumprod argmax argmin sort argsort median ptp
nansum diff flip count_nonzero"""


OF_SCIPY = ("softmax", "log_softmax", "logsumexp")


def of_sizes(function):
    return lambda x: function(np.abs(x))


def along_rows(function):
    return lambda x: function(x * 1.1, axis=1)


# fmt: off
FUNCTIONS = {
    **{name: (getattr(np, name), M) for name in ELEMENTARY.split()},
    **{name: (of_sizes(getattr(np, name)), M) for name in OF_POSITIVES.split()},
    **{name: (getattr(np, name), M, M) for name in BINARY.split()},
    **{name: (along_rows(getattr(np, name)), M) for name in REDUCING.split()},
    **{name: (getattr(special, name), M) for name in ("erf", "erfc", "expit", "ndtr", "log_expit")},
    **{name: (along_rows(getattr(special, name)), M) for name in OF_SCIPY},
    "powers": (lambda x: x**2 + x**3 + abs(x) ** 0.3 + 2**x + (x * x + 1) ** -0.5, M),
    "methods": (lambda x: x.std(axis=0, ddof=1) + x.clip(0, 1).max(0) + x.T.dot(x[:, 0]), M),
    "norm": (lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True), M),
    "average": (lambda x, w: np.average(x, axis=1, weights=abs(w)), M, LINE),
    "einsum": (lambda a, b, c: np.einsum("...ij,...kj,j->...ik", a, b, c), CUBE, CUBE, (8,)),
    "traces": (lambda a: np.einsum("ijk->ki", a) + np.einsum("iji->ji", a[..., :3])[0], CUBE),
    "tensordot": (lambda a, b: np.tensordot(a, b, ([0, 2], [0, 2])), CUBE, CUBE),
    "vectors": (lambda a, b: np.outer(a, b) + np.dot(a, b) + np.inner(a, b), LINE, LINE),
    "kron": (np.kron, (2, 3), (3, 2)),
    "convolve": (lambda a, b: np.convolve(a, b, "valid") + np.correlate(a, b), LINE, (3,)),
    "windows": (lambda x, w: np.tensordot(sliding_window_view(np.pad(x, 1), (3, 3)), w), M, (3, 3)),
    "pads": (lambda x: np.pad(np.pad(x, 1, "reflect"), ((0, 1), (2, 0)), constant_values=0.3), M),
    "joins": (lambda x: np.stack([*np.split(x, 2, 1), np.tile(x[:, :5], 2)], -1).ravel(), M),
    "mask": (lambda x: special.softmax(x + np.triu(np.full(M, -np.inf), 1), axis=-1), M),
    "indices": (lambda x: x[np.arange(6), np.arange(6) * 3] + x[[0, 2]].sum() + x[x > 0].mean(), M),
    "select": (lambda x: np.select([x < -1, x * 1.1 > 1], [-x, x * x], 0.3), M),
    "bools": (lambda x: x * ((x > 0) & ~(x > 1)) + (x < 0).astype(x.dtype).sum(0), M),
    "scalars": (lambda x: x * np.float32(0.3) / math.sqrt(x.shape[1]) + np.pi, M),
    "tables": (lambda x: np.eye(6) @ x * np.linspace(0.5, 1, 20) + np.ones(20), M),
    "frexp": (lambda x: np.ldexp(*np.frexp(x * 1.1)), M),
    "nan_to_num": (lambda x: np.nan_to_num(np.sqrt(x), nan=2.5), M),
    "polyval": (lambda x: np.polyval([0.3, 1, -2], x), M),
    "digitize": (lambda x: np.digitize(x * 1.1, [-1, 0, 0.5]), M),
    "nanmean": (lambda x: np.nanmean(np.where(x > -1, x, np.nan), axis=1), M),
    "nanmax": (lambda x: np.nanmax(np.where(x > -1, x, np.nan), axis=1), M),
    "isclose": (lambda x: np.where(np.isclose(x, 0, atol=0.5), 1, x), M),
    "apply": (lambda x: np.apply_along_axis(lambda row: row / row.sum(), 1, abs(x)), M),
    "insert": (lambda x: np.insert(np.delete(x, 3, 1), 0, 1.5, axis=1), M),
    "keywords": (lambda x: np.sum(x, axis=1, keepdims=True, dtype=np.float64) * x[None], M),
    "running": (lambda x: np.maximum.accumulate(x, axis=1) + np.add.reduceat(x, [0, 3])[1], M),
    "vectorize": (lambda x: np.vectorize(math.erf)(np.vectorize(lambda v: max(v, v * v))(x)), M),
    "loop": (filled_in_a_loop, M, (5, 20)),
    "elements": (element_by_element, (3, 5)),
    "views": (written_through_views, M, M),
    "interleaved": (interleaved, M),
    "recurrence": (recurrence, M),
    "routed": (routed, M),
    "segments": (segments, M),
    "blocks": (in_blocks, M),
}
# fmt: on


@np.errstate(all="ignore")
def results_of(function, arrays, dtype):
    results = function(*(x.astype(dtype) for x in arrays))
    results = [np.asarray(y) for y in (results if isinstance(results, tuple) else [results])]
    return [y.astype(dtype) if y.dtype.kind == "f" else y for y in results]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_numpy_is_inside_the_bound_and_a_thousandth_more_is_outside(name):
    function, *shapes = FUNCTIONS[name]
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(-2, 2, shape).astype(np.float32) for shape in shapes]
    single, double = (results_of(function, arrays, t) for t in (np.float32, np.float64))
    found = estimates(function, arrays, [dtype_name(y.dtype) for y in single])
    for estimate, got, exact in zip(found, single, double, strict=True):
        np.testing.assert_allclose(estimate.value, exact, rtol=1e-6)
        assert not rejected(estimate, got).any()
        assert not np.any(estimate.unspecified)
        off = got * np.float32(1.001) if got.dtype == np.float32 else got + 1
        assert rejected(estimate, np.asarray(off)).any()

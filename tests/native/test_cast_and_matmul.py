"""What the case files are too small for: every cast at its ties, and matmul across its tiles."""

import numpy as np
import pytest

import opref
from opnative import NativeError, nd
from opref.bounds import rejected
from opref.dtypes import (
    DTYPES,
    FLOAT8S,
    QUANTISED,
    REALS,
    bits,
    from_bits,
    is_float,
    round_to,
    widen,
)
from opref.spec import Spec


def hard_values(dtype):
    """Every value of a narrow dtype; for a wide one, narrower ties and their neighbours."""
    size = DTYPES[dtype].numpy.itemsize
    if size <= 2:
        return from_bits(np.arange(2 if dtype == "bool" else 2 ** DTYPES[dtype].bits), dtype)
    ties = [2.0**top * (1 + odd * 2.0**-24) for top in range(-126, 129) for odd in (0, 1, 3)]
    for narrow in (*FLOAT8S, *filter(is_float, QUANTISED), "float16", "bfloat16"):
        grid = np.unique(np.abs(widen(hard_values(narrow))))
        ties += [*(grid[:-1] + np.diff(grid) / 2)[:: 5 if DTYPES[narrow].bits > 8 else 1]]
    ties = np.array([*ties, 464, 61440, 65520, 1e300, 1e-300, np.inf, np.nan])
    ties = np.concatenate([ties, -ties])
    middle = bits(round_to(ties, dtype) if is_float(dtype) else opref.cast(ties, dtype))
    return np.concatenate([middle - 1, middle, middle + 1]).view(DTYPES[dtype].numpy)


@pytest.mark.parametrize("source", REALS + QUANTISED)
def test_cast_gives_the_golden_result(source):
    with np.errstate(invalid="ignore"):
        x = hard_values(source)
    for dtype in REALS + QUANTISED:
        got, golden = nd.cast(x, dst_type=dtype), opref.cast(x, dtype)
        different = bits(got) != bits(golden)
        assert np.isnan(widen(got[different])).all(), dtype
        assert np.isnan(widen(golden[different])).all(), dtype


def integers(shape, dtype, seed):
    return round_to(np.random.default_rng(seed).integers(-9, 10, shape), dtype)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(("m", "k", "n"), [(193, 257, 259), (389, 5, 1), (2, 513, 517), (7, 0, 9)])
def test_matmul_is_exact_across_tiles_and_layouts(dtype, m, k, n):
    a, b, bias = integers((2, m, k), dtype, 0), integers((k, n), dtype, 1), integers(n, dtype, 2)
    golden = opref.batch_mat_mul_v3(a, b, bias)
    np.testing.assert_array_equal(widen(nd.batch_mat_mul_v3(a, b, bias)), widen(golden))
    out = np.ones((n, m, 2), golden.dtype).T[:, ::-1]
    nd.batch_mat_mul_v3(a.mT.copy(), b.T.copy(), bias, adj_x1=True, adj_x2=True, out=out)
    np.testing.assert_array_equal(widen(out), widen(golden))


def test_matmul_rounds_to_hf32():
    a, b = np.random.default_rng(3).normal(size=(2, 20, 20)).astype(np.float32)
    call = opref.mat_mul_v3.plan([Spec(a.shape, "float32")] * 2 + [None] * 2, {"opImplMode": 64})
    (estimate,) = opref.mat_mul_v3.evaluate(call, [a, b, None, None])
    assert not rejected(estimate, nd.mat_mul_v3(a, b, opImplMode=64)).any()
    assert rejected(estimate, nd.mat_mul_v3(a, b)).any()


def test_gather_gives_zeros_for_indices_out_of_range():
    x, indices = np.float32([5, 6, 7]), np.int64([2, 3, -1, -4, 2**32, 2**63 - 1, -(2**63)])
    for negative in (False, True):
        got = nd.gather_v2(x, indices, np.array(0), negative_index_support=negative)
        assert got.tolist() == [7, 0, 7 * negative, 0, 0, 0, 0]


X = np.ones((2, 3), np.float32)
ONE = X[0, :1]


@pytest.mark.parametrize(
    ("name", "args", "attrs", "message"),
    [
        ("concat_d", (X, X.T), {"concat_dim": 0}, "only axis 0 may differ"),
        ("concat_d", (X, X), {"concat_dim": 0, "N": 3}, "N is 3"),
        ("transpose", (X, np.array([0, -2])), {}, "given twice"),
        ("gather_v2", (X, np.int32([0]), np.array(1)), {"batch_dims": 1}, "batch axes differ"),
        ("gather_v2", (X, np.int32([0]), np.array(0)), {"batch_dims": 1}, "batch_dims is 1"),
        ("select", (np.ones(3, bool), X, X), {}, "does not broadcast"),
        ("bias_add", (X[0], X[0]), {"data_format": "NCHW"}, "without channels"),
        ("prelu", (X, X[:, 0]), {}, "does not broadcast"),
        ("swi_glu", (X,), {}, "must be even"),
        ("mat_mul_v3", (X, X), {}, "as many columns"),
        ("mat_mul_v3", (X[None], X.T), {}, "rank 2"),
        ("mat_mul_v3", (X, X.T, X[:, :2]), {}, "does not broadcast"),
        ("apply_adam_w", (X, X, X, *[ONE] * 7, X), {"amsgrad": True}, "needs the input"),
    ],
)
def test_refusals(name, args, attrs, message):
    with pytest.raises(NativeError, match=message) as refused:
        getattr(nd, name)(*args, **attrs)
    assert refused.value.status == 161002

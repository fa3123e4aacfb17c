"""The native reductions and normalisations, on straining values and on every scheduling path."""

import os
import subprocess
import sys

import numpy as np
import pytest

import opref
from opnative import nd
from opref.dtypes import FLOATS, round_to
from support.slices import refusals, rows

FOLDS = [
    *(f"reduce_{name}" for name in ("sum", "mean", "prod", "max", "min", "all", "log_sum_exp")),
    *("arg_max_v2", "arg_min", "cumsum"),
]
# Along the lanes or abreast, in place or staged, whole or in pieces.
LENGTHS = (1, 5, 64, 67, 301)
LAYOUTS = (np.ascontiguousarray, np.asfortranarray)


def check(name, *inputs, **attrs):
    got = getattr(nd, name)(*inputs, **attrs)
    assert not refusals(name, inputs, got, **attrs), name


@pytest.mark.parametrize("lay_out", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("k", LENGTHS)
def test_straining_values(k, dtype, lay_out):
    x, other = lay_out(rows(k, dtype)), np.roll(rows(k, dtype, seed=1), 9, 0)
    for name in FOLDS:
        check(name, x, np.array([1]))
    for name in ("softmax_v2", "log_softmax_v2"):
        check(name, x)
    for name in ("softmax_grad", "log_softmax_grad", "mse_loss"):
        check(name, x, other)
    check("mse_loss_grad", x, other, other[::-1])
    for gamma in rows(k, dtype, count=1, seed=2)[[0, 7, 8]]:
        check("layer_norm_v4", x, np.array([k]), gamma, gamma[::-1])
        check("add_rms_norm", x, other, gamma)
        check("rms_norm_grad", other, x, opref.rms_norm(x, gamma)[1], gamma)


@pytest.mark.parametrize("name", FOLDS)
def test_straining_values_in_several_pieces(name):
    check(name, rows(16400, count=1), np.array([1]))


def check_cut(x):
    """The kernels whose slices threads share if they are few and long."""
    k = x.shape[1]
    gamma = round_to(np.random.default_rng(0).normal(size=k), x.dtype.name)
    for name in ("arg_max_v2", "arg_min", "cumsum"):
        check(name, x, np.array([1]))
    for name in ("softmax_v2", "log_softmax_v2"):
        check(name, x)
    check("layer_norm_v4", x, np.array([k]), gamma, gamma[::-1])
    check("rms_norm", x, gamma)
    check("cross_entropy", x, np.arange(len(x)), None, reduction="none")


@pytest.mark.parametrize(("k", "dtype"), [(32768, "bfloat16"), (33001, "float32")])
def test_straining_values_in_slices_that_threads_share(k, dtype):
    for x in np.array_split(rows(k, dtype, count=1), 4):
        check_cut(x)


@pytest.mark.parametrize("lay_out", LAYOUTS)
def test_pieces_that_are_masked_or_tie(lay_out):
    x = np.full((3, 33001), -np.inf, np.float32)
    x[0, [9000, 20000]] = -0.0, 0
    x[1, [100, 17000, 33000]] = 1, np.nan, np.nan
    check_cut(lay_out(x))


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_a_shared_running_sum_carries_between_pieces(dtype):
    x = np.random.default_rng(0).integers(-128, 128, (2, 33001)).astype(dtype)
    check("cumsum", x, np.array([1]), exclusive=True, reverse=True)


def test_the_longest_slices_may_lie_abreast():
    x = np.random.default_rng(0).integers(-(2**20), 2**20, (2**20 + 1, 8), np.int32)
    np.testing.assert_array_equal(nd.cumsum(x, np.array([0])), x.cumsum(0, np.int32))
    np.testing.assert_array_equal(nd.arg_min(x, np.array([0])), x.argmin(0))


@pytest.mark.parametrize("lay_out", LAYOUTS)
@pytest.mark.parametrize("k", [2, 64, 67, 2**15])
def test_normalisations_survive_sums_that_the_contract_lets_overflow(k, lay_out):
    sizes = np.array([1, 1e19, 1e30, 3e38] * 4 if k < 2**15 else [1e19, 3e38, 1])[:, None]
    x = lay_out(np.float32(np.random.default_rng(0).uniform(-1, 1, (len(sizes), k)) * sizes))
    x[-1] = 2.0**127
    gamma = round_to(np.ones(k), "float32")
    for name, inputs in (("layer_norm_v4", (x, np.array([k]))), ("rms_norm", (x, gamma))):
        (y, *_, rstd), (right_y, *_, right_rstd) = (getattr(m, name)(*inputs) for m in (nd, opref))
        np.testing.assert_allclose(y, right_y, atol=1e-4)
        np.testing.assert_allclose(rstd, right_rstd, rtol=1e-4)


def test_a_long_sum_is_far_more_accurate_than_its_bound():
    x = np.full(2**21, 0.1, np.float32)
    assert nd.reduce_mean(x, np.array([0])) == pytest.approx(0.1, rel=2e-6)


_DIGEST = """
import hashlib
import numpy as np
from opnative import nd

x = np.float32(np.random.default_rng(0).normal(size=(300, 1000)))
results = [nd.reduce_sum(x, np.array(axes)) for axes in ([0], [1], [0, 1])]
results += [nd.softmax_v2(x, axes=[0]), *nd.rms_norm_grad(x, x, x[:, 0], x[0])]
flat, images = x.ravel(), x.reshape(2, 30, 50, 100)
results += [nd.softmax_v2(flat), nd.cumsum(flat, np.array([0])), *nd.rms_norm(flat, flat)]
results += [nd.cross_entropy(x, np.arange(300))]
for each in (images, images.transpose(0, 3, 1, 2)):
    results += [*nd.group_norm(each, num_groups=2), *nd.batch_norm(each, is_training=True)]
    results += [nd.avg_pool2d(each, kernel_size=[3], stride=[2])]
print(hashlib.sha256(b"".join(y.tobytes() for y in results)).hexdigest())
"""


def test_the_bytes_do_not_depend_on_the_thread_count():
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", _DIGEST], env=os.environ | {"OPCONFORM_THREADS": count}
        )
        for count in ("1", "5")
    }
    assert len(digests) == 1

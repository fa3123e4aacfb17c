"""What CANN's indexing kernels and pools admit, where a second implementation cannot show it."""

import numpy as np
import pytest

import opref
from opref.bounds import rejected
from opref.dtypes import dtype_name
from opref.spec import Spec

F, INT = np.float32, np.int32
IMAGE = F([1, np.nan, 2, 0]).reshape(1, 1, 4, 1)
PAIRS = {"ksize": (1, 2), "strides": (1, 2), "padding": "VALID"}


def estimates(name, *inputs, **attrs):
    op = opref.get(name)
    specs = [None if x is None else Spec(x.shape, dtype_name(x.dtype), x) for x in inputs]
    return op.evaluate(op.plan(specs, attrs), inputs)


def test_only_a_row_that_is_named_twice_is_open():
    (y,) = estimates("inplace_sub", F([1, 2, 3]), INT([-1, 0, 3]), F([10, 20, 30]))
    assert y.unspecified.tolist() == [True, False, False]
    assert y.value[1:].tolist() == [2, -7]


@pytest.mark.parametrize(
    ("high", "counts", "passes"),
    [
        (3, [0, 2, 1], True),
        (3, [1, 1, 1], True),  # 1 lies on an edge, and thirds round
        (3, [1, 0, 2], False),
        (3, [0, 2, 0], False),
        (4, [0, 2, 0, 1], True),
        (4, [1, 1, 0, 1], False),  # quarters do not round
    ],
)
def test_an_element_may_change_bins_only_by_rounding(high, counts, passes):
    (y,) = estimates("histogram_v2", F([1, 1.5, high, 9, np.nan]), F([0]), F([high]), bins=high)
    assert rejected(y, INT(counts)).any() != passes


def test_a_histogram_of_large_integers_is_exact():
    x = np.int64([-(2**63), -1, 0, 2**63 - 1])
    assert opref.histogram_v2(x, x[:1], x[-1:], bins=2).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("scatter_add_with_sorted", (F([0, 0]), F([1, 2]), INT([1, 0]), INT([0, 1]))),
        ("scatter_add_with_sorted", (F([0, 0]), F([1, 2]), INT([0, 1]), INT([1, 1]))),
        ("masked_scatter", (F([0, 0]), np.ones(2, bool), F([1]))),
        ("bucketize_v2", (F([0]), F([2, 1]))),
        ("ragged_bin_count", (np.int64([0, 1]), INT([0, 0]), INT([2]), F([]))),
        ("embedding_bag", (F([[1]]), INT([0, 0]), INT([1]), None)),
        ("broadcast_gradient_args", (INT([2, 1]), INT([3, 2]))),
    ],
)
def test_inputs_that_break_a_promise_leave_the_result_open(name, inputs):
    assert np.all(estimates(name, *inputs)[0].unspecified)


def test_segments_that_get_no_row():
    x, ids = np.float16([5, 7, 3]), INT([2, -1, 2])
    assert opref.unsorted_segment_sum(x, ids, [3]).tolist() == [0, 0, 8]
    assert opref.unsorted_segment_min(x, ids, [3]).tolist() == [65504, 65504, 3]
    with pytest.raises(opref.Refused, match="must rise"):
        opref.segment_sum(x, INT([1, 0, 1]))


def test_a_nan_wins_a_window_only_if_asked():
    y, argmax = opref.max_pool_with_argmax(IMAGE, **PAIRS)
    assert (y.ravel().tolist(), argmax.ravel().tolist()) == ([1, 2], [0, 2])
    y, argmax = opref.max_pool_with_argmax(IMAGE, nan_prop=True, **PAIRS)
    assert (np.isnan(y).ravel().tolist(), argmax.ravel().tolist()) == ([True, False], [1, 2])


def test_the_first_of_equal_maxima_gets_the_gradient():
    x, y = np.ones((1, 1, 2, 1), F), np.ones((1, 1, 1, 1), F)
    assert opref.max_pool_grad(x, y, 7 * y, **PAIRS).ravel().tolist() == [7, 0]


def test_a_window_may_be_far_longer_than_its_image():
    y = opref.avg_pool(IMAGE[:, :, 2:], ksize=(1, 30_001), strides=(1,), padding="SAME")
    assert y.ravel().tolist() == [1, 1]

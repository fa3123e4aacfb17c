"""The conventions of convolutions, pools and sampling, on values that were worked out by hand."""

import numpy as np
import pytest

import opref
from opref.bounds import rejected
from opref.declare import Spec

NAN, INF = np.nan, np.inf


def line(*values, dtype="float32"):
    return np.array([[values]], dtype)


def flat(x):
    return x.ravel().tolist()


def admits(op, inputs, got, **attrs):
    """For each element of the first output."""
    call = op.plan([x if x is None else Spec(x.shape, x.dtype.name) for x in inputs], attrs)
    estimate = op.evaluate(call, inputs)[0]
    return flat(~rejected(estimate, np.reshape(got, estimate.value.shape).astype(inputs[0].dtype)))


def test_padding_has_all_the_starts_and_then_all_the_ends():
    x, weight = np.float32([[[[1, 2]]]]), np.float32([[[[3]]]])
    y = opref.conv2d(x, weight, np.float32([10]), padding=[1, 0, 0, 2])
    assert y[0, 0].tolist() == [[10, 10, 10, 10], [13, 16, 10, 10]]


def test_filters_are_not_flipped_and_keep_to_their_group():
    x, weight = np.float32([[[1, 2, 3], [4, 5, 6]]]), np.float32([[[1, 10]], [[100, 0]]])
    assert flat(opref.conv1d(x, weight, groups=2)) == [21, 32, 400, 500]
    assert flat(opref.conv1d(x, weight, None, 1, 0, 2, 2)) == [31, 400]


def test_output_padding_takes_back_what_padding_cut_off():
    y = opref.conv_transpose1d(line(1, 2), line(1, 10, 100), stride=2, padding=1, output_padding=1)
    assert flat(y) == [10, 102, 20, 200]


def test_only_padding_that_meets_an_infinite_weight_is_unspecified():
    inputs = [line(1, 1, 1), line(INF, 1), None]
    assert admits(opref.conv1d, inputs, [5, 5, INF, 5], padding=1) == [True, False, True, False]


def test_the_padding_of_codes_is_their_zero_point():
    x, weight = line(3, 255, dtype="uint8"), line(-128, 1, dtype="int8")
    assert flat(opref.conv_integer(x, weight, 3, padding=1)) == [0, 252, -32256]


def test_requantising_rounds_to_even_before_it_adds_the_zero_point():
    x, weight, zero = line(1, 3, 5, 127, dtype="int8"), line(1, dtype="int8"), np.int8(0)
    y = opref.qlinear_conv(x, 0.5, 0, weight, np.float32(1), zero, 1, 101)
    assert flat(y) == [101, 103, 103, 127]


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({}, [1, 3]),
        ({"ceil_mode": True}, [1, 3, 2]),
        ({"ceil_mode": True, "count_include_pad": False}, [1.5, 3, 4]),
        ({"divisor_override": 2, "count_include_pad": False}, [1.5, 4.5]),
    ],
)
def test_the_divisor_of_a_mean(attrs, expected):
    assert flat(opref.avg_pool1d(line(1, 2, 3, 4), 3, 2, 1, **attrs)) == expected


def test_a_last_window_that_would_start_in_the_padding_is_dropped():
    assert flat(opref.max_pool1d(line(-1, -2, -3), 2, 2, 1, ceil_mode=True)) == [-1, -2]


def test_adaptive_windows_overlap():
    assert flat(opref.adaptive_avg_pool1d(line(1, 2, 3, 4, 8), 2)) == [2, 5]


@pytest.mark.parametrize(
    ("numbering", "expected"),
    [("image", [1, 2]), ("tensor", [1, 6]), ("tensor_by_columns", [2, 5])],
)
def test_what_an_index_counts(numbering, expected):
    x = np.float32([[[[0, 9], [9, 0]], [[0, 0], [NAN, 9]]]])
    assert flat(opref.max_pool_with_indices(x, 2, numbering=numbering)[1]) == expected


def test_any_tie_in_the_window_is_an_index_and_none_outside_of_it():
    op, x = opref.max_pool_with_indices, line(7, 7, 7, 1, 7, 7)
    call = op.plan([Spec(x.shape, "float32")], {"kernel_size": 2})
    got = line(1, 3, 0, dtype="int64")
    call = type(call)(call.inputs, call.outputs, call.attrs, (line(7, 7, 7), got))
    assert flat(rejected(op.evaluate(call, [x])[1], got)) == [False, True, True]


@pytest.mark.parametrize(
    ("convention", "expected"),
    [
        ("half_pixel", [0, 3, 9, 12]),
        ("asymmetric", [0, 6, 12, 12]),
        ("align_corners", [0, 4, 8, 12]),
    ],
)
def test_where_a_resized_pixel_lies(convention, expected):
    y = opref.resize(line(0, 12), 4, mode="linear", coordinate_transformation_mode=convention)
    assert flat(y) == expected


def test_a_nearest_pick_may_tip_only_where_the_coordinate_is_rounded():
    attrs = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    assert np.float32(41) * np.float32(1 / 41) < 1
    assert all(admits(opref.resize, [line(5, 6)], [5] * 42 + [6] * 40, sizes=82, **attrs))
    assert not all(admits(opref.resize, [line(5, 6)], [5] * 43 + [6] * 39, sizes=82, **attrs))
    assert not all(admits(opref.resize, [line(5, 6)], [5, 5, 5, 6], sizes=4, **attrs))


def test_a_rounded_coordinate_moves_a_blend_only_where_the_image_has_a_slope():
    attrs = {"sizes": 3001, "mode": "linear"}
    level, steep = line(*[1] * 2000), line(*[0, 1] * 1000)
    assert not any(admits(opref.resize, [level], [1 + 1e-5] * 3001, **attrs))
    passes = admits(opref.resize, [steep], opref.resize(steep, **attrs) + 1e-4, **attrs)
    assert (passes[1], passes[-10]) == (False, True)


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({}, [0, 2, 6]),
        ({"padding_mode": "border"}, [4, 4, 6]),
        ({"padding_mode": "reflection"}, [6, 4, 6]),
        ({"align_corners": True}, [2, 4, 6]),
        ({"mode": "nearest"}, [0, 4, 4]),
    ],
)
def test_sampling_past_the_edge(attrs, expected):
    grid = np.float32([[[[-2, 0], [-1, 0], [0, 0]]]])
    assert flat(opref.grid_sample(np.float32([[[[4, 8]]]]), grid, **attrs)) == expected


def test_an_overlap_at_the_threshold_suppresses_nothing_and_ties_keep_their_order():
    boxes = np.float32([[[0, 0, 4, 2], [0, 0, 4, 4], [4, 4, 0, 0], [0, 1, 4, 4]]])
    kept = opref.non_max_suppression(boxes, line(0.5, 0.9, 0.9, 0.7), iou_threshold=0.5)
    assert kept.tolist() == [[0, 0, 1], [0, 0, 0]]


def test_an_overlap_that_rounding_decides_is_unspecified():
    op, boxes = opref.non_max_suppression, np.float32([[[0, 0, 1, 10], [0, 0, 1, 7]]])
    for threshold, is_open in ((0.7, True), (0.71, False)):
        call = op.plan(
            [Spec((1, 2, 4), "float32"), Spec((1, 1, 2), "float32")], {"iou_threshold": threshold}
        )
        assert op.evaluate(call, [boxes, line(2, 1)])[0].unspecified is is_open


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: opref.conv2d(x, x[:, :1]), "needs 1 groups of 1 channels"),
        (lambda x: opref.conv2d(x, x, padding=[1, 2, 3]), "for 2 axes it takes 1 or 2 or 4"),
        (lambda x: opref.conv2d(x, x, dilation=2), r"a window spans \(5, 5\)"),
        (lambda x: opref.max_pool2d(x, 2, padding=2), "would hold a whole window"),
        (lambda x: opref.avg_pool1d(x, 2), "must have rank 3"),
        (lambda x: opref.resize(x), "either sizes or scales"),
        (lambda x: opref.resize(x, scales=[0.1]), "which is empty"),
        (lambda x: opref.resize(x, [2, 2], axes=[1, -3]), "must be different ones"),
    ],
)
def test_a_refusal_gives_its_cause(call, cause):
    with pytest.raises(opref.Refused, match=cause):
        call(np.ones((1, 2, 3, 3), np.float32))

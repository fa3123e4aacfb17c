"""The edges of CANN's smaller operators, which comparing ordinary values does not reach."""

import numpy as np
import pytest

import opref
from opref.bounds import rejected
from opref.dtypes import dtype_name
from opref.spec import Spec


def passes(op, inputs, got, **attrs):
    """For each element of `got`, whether the contract admits it as the first output."""
    call = op.plan([Spec(x.shape, dtype_name(x.dtype), x) for x in inputs], attrs)
    return ~rejected(op.evaluate(call, inputs)[0], np.asarray(got))


def test_ada_cast_saturates_and_rounds_a_tie_to_even():
    x = np.uint16([65535, 2049, 2051])
    assert opref.ada_cast(x, pixel=1).tolist() == [65504, 2048, 2052]
    assert not passes(opref.ada_cast, [x], np.float16([np.inf, 2050, 2050]), pixel=1).any()


def test_bits_are_counted_and_packed_as_they_are_stored():
    assert opref.population_count(np.int16([-1, -32768, 5])).tolist() == [16, 1, 2]
    signs = np.float32([-1, -0.0, 0, 1, 1, 1, 1, -2, 3])
    assert opref.sign_bits_pack(signs, size=2).tolist() == [[0b10000001], [0b01111111]]


def test_lin_space_admits_either_direction_but_no_drift_and_no_inexact_end():
    start, stop, n = np.float32([0.1]), np.float32([97.3]), 5000
    inputs, step = [start, stop, np.int32([n])], (stop - start) / np.float32(n - 1)
    i = np.arange(n, dtype=np.float32)
    inward = np.where(i < n // 2, start + i * step, stop - i[::-1] * step)
    assert passes(opref.lin_space, inputs, inward).all()
    drifting = np.cumsum(np.r_[start, np.repeat(step, n - 1)], dtype=np.float32)
    assert not passes(opref.lin_space, inputs, drifting)[:-1].all()
    assert not passes(opref.lin_space, inputs, np.nextafter(inward, 0))[[0, -1]].any()


def test_logdet_outlives_an_overflowing_determinant_and_pins_signs():
    x = np.float32([np.diag([1e30, 1e30]), np.diag([-1, 1]), np.diag([0, 1])])
    right = np.float32([60 * np.log(10), np.nan, -np.inf])
    assert passes(opref.logdet, [x], right).all()
    assert not passes(opref.logdet, [x], np.float32([np.inf, 0, np.nan])).any()


def test_a_tolerance_is_open_only_where_float32_changes_the_verdict():
    inputs = [np.int32([3, 4, 2**24 + 1]), np.int32([2, 2, 2**24 - 1])]
    wrong = np.array([False, True, True])
    assert passes(opref.is_close, inputs, wrong, atol=1, rtol=0).tolist() == [False, False, True]
    counts = [passes(opref.data_compare, inputs, np.float32(n), atol=1, rtol=0) for n in range(4)]
    assert counts == [False, True, True, False]


def test_an_ellipsis_beats_a_new_axis_and_that_beats_a_single_position():
    x, lists = np.arange(24, dtype=np.int32).reshape(2, 3, 4), ([0, 1, -1], [0, 0, 0], [1, 1, 1])
    masks = {"ellipsis_mask": 0b1001, "new_axis_mask": 0b011, "shrink_axis_mask": 0b110}
    assert opref.strided_slice(x, *lists, **masks).tolist() == x[..., None, -1].tolist()


ROW, TABLE = np.ones(6, np.float32), np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "words"),
    [
        ("broadcast_to", (TABLE, [1, 3]), {}, "does not broadcast to"),
        ("broadcast_to", (TABLE, [3]), {}, "does not broadcast to"),
        ("diag_part", (TABLE,), {}, "same axes twice"),
        ("matrix_set_diag_v2", (TABLE, ROW, np.int32([3])), {}, "leaves a matrix"),
        ("space_to_batch_nd", (TABLE, [2], [[0, 0]]), {}, "whole blocks"),
        ("batch_to_space_nd", (TABLE, [2], [[4, 3]]), {}, "impossible shape"),
        ("strided_slice", (ROW, [6], [7], [1]), {"shrink_axis_mask": 1}, "no position"),
        ("strided_slice", (TABLE, [0, 0], [1, 1], [1, 1]), {"ellipsis_mask": 3}, "marks 2"),
        ("pad_v3_grad", (ROW, [3, 3]), {}, "no element"),
        ("unpack", (TABLE,), {"num": 3}, "size of the axis"),
        ("sign_bits_pack", (ROW,), {"size": 0}, "must be positive"),
        ("bernoulli_mask", (np.uint8([1]),), {"output_shape": [9]}, "2 are needed"),
    ],
)
def test_a_call_that_does_not_fit_is_refused(op, inputs, attrs, words):
    with pytest.raises(opref.Refused, match=words):
        opref.get(op)(*inputs, **attrs)

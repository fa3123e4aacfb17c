"""The conventions of the operators that move elements, on values worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest

import opref
from opref.bounds import rejected
from opref.spec import Spec

ROW = np.int32([1, 2, 3, 4])
TABLE = np.int32([[1, 2, 3], [4, 5, 6]])
IMAGE = np.arange(8, dtype=np.int32).reshape(1, 8, 1, 1)
HUGE = 2**63 - 1


def at(*indices):
    return np.int64(indices)


VALUES = [
    ("reshape", (TABLE, [0, 1, -1]), {}, [[[1, 2, 3]], [[4, 5, 6]]]),
    ("reshape", (TABLE, [1]), {"axis": -1}, [[[1], [2], [3]], [[4], [5], [6]]]),
    ("expand", (TABLE[:, :1], [1, 2]), {}, [[1, 1], [4, 4]]),
    ("tile", (ROW[:2], [2, 2]), {}, [[1, 2, 1, 2]] * 2),
    ("slice", (TABLE, [1, 1], [1, -1]), {}, [[5, 6]]),
    ("strided_slice_v3", (ROW, [-1], [-HUGE], None, [-2]), {}, [4, 2]),
    ("strided_slice_v3", (ROW, [-9], [-9], None, [-1]), {}, [1]),
    ("strided_slice_v3", (ROW, [1], [HUGE], None, [HUGE]), {}, [2]),
    ("pad", (ROW, [[1, -2]], 9), {}, [9, 1, 2]),
    ("pad", (ROW, [-5, 2], 9), {}, [9]),
    ("pad", (ROW, [-1, 5]), {"mode": "reflect"}, [2, 3, 4, 3, 2, 3, 4, 3]),
    (
        "pad",
        (ROW, [-2, 3]),
        {"mode": "reflect", "variant": "reflects_cropped_elements"},
        [3, 4, 3, 2, 1],
    ),
    ("pad", (ROW, [3, -2]), {"mode": "wrap"}, [2, 1, 2, 1, 2]),
    ("pad", (TABLE[:1], [1, 0, 0, 1]), {"paddings_contiguous": False}, [[0] * 4, [1, 2, 3, 0]]),
    ("tril", (TABLE,), {"diagonal": -1}, [[0, 0, 0], [4, 0, 0]]),
    ("triu", (TABLE,), {"diagonal": 1}, [[0, 2, 3], [0, 0, 6]]),
    ("roll", (TABLE,), {"shifts": [-1]}, [[2, 3, 4], [5, 6, 1]]),
    ("roll", (ROW,), {"shifts": [HUGE, HUGE], "dims": [0, 0]}, [3, 4, 1, 2]),
    ("reverse_sequence", (TABLE, at(2, 0)), {"seq_dim": 1}, [[2, 1, 3], [4, 5, 6]]),
    (
        "depth_to_space",
        (IMAGE,),
        {"block_size": 2, "data_format": "NCHW"},
        [[[[0, 2], [4, 6]], [[1, 3], [5, 7]]]],
    ),
    ("one_hot", (at(-1, 2, 0), 2, np.int32(7), np.int32(0)), {}, [[0, 0], [0, 0], [7, 0]]),
    ("range", (7, 1, -3), {}, [7, 4]),
    ("range", (7, 1, -3), {"is_closed": True}, [7, 4, 1]),
    ("range", (0, 1, 0.25), {}, [0, 0.25, 0.5, 0.75]),
    ("range", tuple(np.float32([0.5, 2, 0.75])), {}, [0.5, 1.25]),
    ("fill", ([2], 1.5), {}, [1.5, 1.5]),
    ("non_zero", (np.float32([[-0.0, np.nan], [1e-45, 0]]),), {}, [[0, 1], [1, 0]]),
    ("gather_elements", (TABLE, at([-1])), {"dim": 1, "negative_index_support": True}, [[3]]),
    ("gather_nd", (TABLE, at([2], [0])), {"batch_dims": 1}, [3, 4]),
    ("scatter_elements", (ROW, at(0, 0), ROW[2:]), {"reduction": "mul"}, [12, 2, 3, 4]),
    ("scatter_elements", (-ROW, at(0, 0), -ROW[2:]), {"reduction": "mean"}, [-3, -2, -3, -4]),
    ("scatter_nd", (at([2], [0], [2]), ROW[:3], [4]), {}, [2, 0, 4, 0]),
    ("left_shift", (np.int8([1, 1, 1]), np.int8([7, 8, -1])), {}, [-128, 0, 0]),
    ("right_shift", (np.int8([-8, -8, 8]), np.int8([2, 8, -1])), {}, [-2, -1, 0]),
]


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "expected"), VALUES, ids=[v[0] for v in VALUES]
)
def test_values(name, inputs, attrs, expected):
    assert opref.get(name)(*inputs, **attrs).tolist() == expected


def test_the_pieces_of_a_split():
    assert [piece.tolist() for piece in opref.split_v(ROW, [1, 0, -1], 0)] == [[1], [], [2, 3, 4]]
    assert [piece.tolist() for piece in opref.split(-1, ROW, num_split=2)] == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "cause"),
    [
        ("reshape", (ROW, [-1, -1]), {}, "do not fill"),
        ("reshape", (ROW, [1] * 8 + [4]), {}, "rank 9"),
        ("expand", (ROW, [-1, 4]), {}, "does not broadcast"),
        ("tile", (ROW, [HUGE]), {}, "impossible shape"),
        ("slice", (ROW, [3], [2]), {}, "do not lie within"),
        ("strided_slice_v3", (ROW, [0], [1], None, [0]), {}, "must not hold 0"),
        ("split_v", (ROW, [5, -1], 0), {}, "must add up to 4"),
        ("pad", (ROW, [-4, 1]), {"mode": "edge"}, "no element"),
        ("flip", (TABLE, [1, -1]), {}, "no axis twice"),
        ("range", (0, 1, 0), {}, "delta not 0"),
        ("gather_elements", (TABLE, at([0] * 4)), {}, "only along axis 0"),
        ("scatter_nd_update", (TABLE, at([0]), ROW), {}, r"need \(1, 3\)"),
    ],
)
def test_an_invalid_call_is_refused(name, inputs, attrs, cause):
    with pytest.raises(opref.Refused, match=cause):
        opref.get(name)(*inputs, **attrs)


def passes(got, data, indices, updates, variant=None, **attrs):
    """Whether scatter_elements admits `got`."""
    op, inputs, got = opref.scatter_elements, [data, indices, updates], np.array(got, data.dtype)
    call = op.plan([Spec(x.shape, x.dtype.name) for x in inputs], attrs)
    (estimate,) = op.evaluate(replace(call, observed=(got,)), inputs, variant)
    return not rejected(estimate, got).any()


def test_any_writer_of_a_place_may_win_but_no_other():
    call = np.float32([1, 2, 3]), at(0, 0, 0, 1), np.float32([4, -0.0, np.nan, 7])
    assert all(passes([winner, 7, 3], *call) for winner in (4, -0.0, np.nan))
    assert not any(passes(got, *call) for got in ([1, 7, 3], [0, 7, 3], [7, 4, 3], [4, 7, 7]))


def test_a_sum_may_add_in_any_order_but_not_lose_an_update():
    call = np.float32([1, 0.1]), at(0, 0), np.float32([2**-24, 2**-24])
    assert all(passes([total, 0.1], *call, reduction="add") for total in (1, 1 + 2**-23))
    assert not passes([1, np.nextafter(np.float32(0.1), 1)], *call, reduction="add")
    assert not passes([2], np.float32([1]), at(0, 0), np.float32([1, 1]), reduction="add")


def test_only_the_variant_admits_a_sum_that_stalls_in_16_bits():
    call = np.float16([2048]), at(0, 0, 0, 0), np.ones(4, np.float16)
    assert passes([2052], *call, reduction="add")
    assert not passes([2048], *call, reduction="add")
    assert passes([2048], *call, "narrow_steps", reduction="add")
    assert not passes([2000], *call, "narrow_steps", reduction="add")

"""The edges of CANN's normalisations and losses that ordinary values do not reach."""

import dataclasses
import itertools
import math

import numpy as np
import pytest

import opref
from opref.bounds import rejected
from opref.declare import Spec
from support.harness import opconform


def estimates(op, *inputs, observed=None, **attrs):
    call = op.plan([Spec(x.shape, x.dtype.name, x) for x in inputs], attrs)
    return op.evaluate(dataclasses.replace(call, observed=observed), inputs)


@pytest.mark.parametrize(
    ("claim", "passes"), [(0, True), (1, False), (2, True), (3, False), (9, False)]
)
def test_chamfer_distance_takes_the_first_of_equal_points_and_any_that_rounding_ties(claim, passes):
    own, other = np.zeros((2, 1, 4), "f"), np.float32([[[3, -3, 5, 6]], [[4, 4, 0, 0]]])
    results = list(opref.chamfer_distance(own, other))
    results[2] = np.full((1, 4), claim, np.int32)
    found = estimates(opref.chamfer_distance, own, other, observed=tuple(results))
    assert rejected(found[2], results[2]).any() != passes


def test_ctc_adds_up_every_alignment():
    logs = np.log(np.random.default_rng(0).uniform(0.1, 1, (5, 1, 3)))
    total = sum(
        math.exp(logs[range(5), 0, path].sum())
        for path in itertools.product(range(3), repeat=5)
        if [label for label, _ in itertools.groupby(path) if label] == [1, 1, 2]
    )
    loss, _ = opref.ctc_loss_v2(logs, np.int64([[1, 1, 2]]), [5], [3])
    assert loss[0] == pytest.approx(-math.log(total), 1e-13)


def test_ctc_without_steps_or_without_room():
    logs, labels = np.full((2, 3, 2), -1, "f"), np.ones((3, 2), np.int64)
    assert opref.ctc_loss_v2(logs, labels, [0, 0, 2], [0, 1, 2])[0].tolist() == [0, np.inf, np.inf]


def test_ctc_admits_a_float32_kernel_and_no_float16_one():
    logs = np.random.default_rng(0).uniform(-6, 0, (200, 1, 2)).astype("f")
    loss, _ = estimates(opref.ctc_loss_v2, logs, np.int64([[1]]), np.int64([200]), np.int64([1]))

    def kernel(dtype):
        alpha = np.array([0, -np.inf, -np.inf], dtype)
        for step in logs[:, 0, [0, 1, 0]].astype(dtype):
            alpha = np.logaddexp(alpha, np.array([-np.inf, *alpha[:2]], dtype)) + step
        return np.float32([-np.logaddexp(*alpha[1:])])

    assert not rejected(loss, kernel(np.float32)).any()
    assert rejected(loss, kernel(np.float16)).all()


def test_a_norm_does_not_vanish_in_float16_unless_epsilon_is_zero():
    zero = np.zeros(1, np.float16)
    assert opref.lp_norm_update(zero) == opref.lp_norm_v2(zero) == np.float16(1e-7)
    assert opref.lp_norm_update(zero, epsilon=0) == 0


@pytest.mark.parametrize(("p", "norm"), [(2**31 - 1, 4), (-(2**31), 3)])
def test_the_ends_of_int32_are_infinite_orders(p, norm):
    assert opref.lp_norm_v2(np.float32([3, -4]), p=p) == norm


def test_the_format_of_x_says_where_a_batch_norm_has_its_channels(tmp_path):
    rows = [
        f'{name},batch_norm_v3,"(2,3,4,5),(5,),(5,),(5,),(5,)",float32,"({name},ND,ND,ND,ND)"\n'
        for name in ("NHWC", "NCHW")
    ]
    head = "testcase_name,op_name,input_shapes,input_dtypes,input_formats\n"
    (tmp_path / "rows.csv").write_text(head + "".join(rows))
    assert opconform(tmp_path, "check", "rows.csv").statuses() == {"NHWC": "ok", "NCHW": "invalid"}

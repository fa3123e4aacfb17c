"""The share of the bound that a result uses, its worst element, and where ULPs are given."""

import math
from dataclasses import replace

import numpy as np
import pytest

import opref
from opconform._checks.accuracy import Accuracy
from opconform._checks.place import Place
from opconform._model.measures import UNBOUNDED
from opconform._model.result import Result, Status
from opconform._report import text
from opconform._report.results_file import ResultsFile, read_results
from opref.bounds import Estimate, rejected
from opref.dtypes import round_to
from opref.spec import Slots

OP = opref.get("tanh")
STEP = 2.0**-23  # of float32 from 1 to 2, and twice its unit roundoff


def measured(estimate, got, x=None, dtype="float32", by_bound=True, **where):
    got = round_to(np.asarray(got, float), dtype) if "float" in dtype else np.asarray(got, dtype)
    x = got if x is None else np.asarray(x, got.dtype)
    accuracy, admitted = Accuracy(by_bound), not rejected(estimate, got).any()
    arrays = Slots(OP.inputs, [x]), [estimate], Slots(OP.outputs, [got])
    accuracy.add(OP, *arrays, admitted=admitted, **where)
    status = Status.PASS if admitted else Status.FAIL
    return Result("case", "tanh", status, **accuracy.result_fields)


def near(values, error=20.0, **more):
    return Estimate(np.array(values, float), error, **more)


def test_a_passing_case_keeps_its_worst_element():
    result = measured(near([1.5] * 3), [1.5 + STEP, 1.5 - 3 * STEP, 1.5], x=[7, 8, 9])
    assert (result.bound_used, result.max_ulp) == (0.25, 3)  # 2.5 of 10 steps
    assert text.accuracy([result]) == "25% of the bound, 3 ULP"
    worst = "y[1]: x=8.0, expected 1.5, got 1.4999996, allowed error 1.19e-06"
    assert text.worst_element(result) == worst


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn"])
def test_the_share_passes_one_just_where_the_verdict_turns(dtype):
    rng, seen = np.random.default_rng(0), set()
    step = float(opref.dtypes.finfo(dtype).eps)
    unit = 2.0**-52 if dtype == "float64" else 2.0**-24
    for _ in range(150):
        value = rng.choice([1, -2, 1.3]) * (1 + rng.uniform(-2, 2) * step)
        estimate = near([value], rng.uniform(0, 3) * step / unit)
        result = measured(estimate, [value + rng.uniform(-4, 4) * step], dtype=dtype)
        assert (result.bound_used > 1) == result.red
        seen.add((result.red, result.bound_used > 0))
    assert seen == {(True, True), (False, True), (False, False)}


def test_the_last_rounding_costs_nothing():
    result = measured(near([1.0004]), [1.0004], dtype="float16")
    assert (result.bound_used, result.max_ulp, result.worst) == (0, 0, None)


@pytest.mark.parametrize(
    ("estimate", "got", "dtype"),
    [
        (near([1.0], None), 1 + STEP, "float32"),
        (near([1.0]), np.nan, "float32"),
        (near([np.nan]), 0, "float32"),
        (near([0.0], None), -0.0, "float32"),
        (Estimate(np.array([2**60])), 2**60 + 1, "int64"),
    ],
)
def test_errors_that_no_bound_measures(estimate, got, dtype):
    result = measured(estimate, [got], dtype=dtype)
    assert (result.bound_used, text.accuracy([result])) == (UNBOUNDED, "past any bound")
    assert result.worst.at == (0,)


def test_cancellation_has_a_share_and_no_ulps():
    result = measured(near([1e-30, 1e-20], 2.0), [STEP / 2, STEP / 4])
    assert (result.status, result.bound_used, result.max_ulp) == ("pass", 0.5, None)
    mostly = measured(near([1e-30, 1, 1], 4.0), [STEP, 1 + STEP, 1 + STEP])
    assert (mostly.bound_used, mostly.max_ulp) == (0.5, 1)


@pytest.mark.parametrize(
    ("more", "used"),
    [
        ({"alternatives": (np.array([3.0]),)}, 0),
        ({"unspecified": True}, 0),
        ({"others": (near([3 + 6 * STEP]),)}, 0.5),
        ({"span": (np.array([1.0]), np.array([3.0]))}, 0),
        ({"span": (np.array([1.0]), np.array([9.0]))}, 0.25),
    ],
)
def test_other_admitted_results(more, used):
    result = measured(near([1.0], **more), [3.0])
    assert (result.status, result.bound_used) == ("pass", used)
    assert not result.max_ulp


def test_a_result_that_may_vanish_uses_none_of_the_bound():
    estimate = near([1e-20], 1.001e-20 * 2**24)
    assert measured(estimate, [0]).bound_used == 0
    assert measured(estimate, [2e-20]).bound_used == 0.999
    assert measured(replace(estimate, error=estimate.error / 2), [0]).bound_used == 1.998


def test_another_rule_has_no_share():
    result = measured(near([1.0, 1e-30], 0.0), [1 + 50 * STEP, 1e-9], by_bound=False)
    assert (result.bound_used, result.worst, result.curve, result.max_ulp) == (None, None, (), 50)


def test_a_piece_gives_the_index_in_the_whole():
    assert measured(near([1, 1]), [1, 2], places=[Place((4, 5), slice(12, 14))]).worst.at == (2, 3)


def test_wrong_inputs_of_every_size_are_on_the_curve_and_in_the_file(tmp_path):
    x = [1, 2.3e38, -np.inf, np.nan, 0.5]
    result = measured(near([1.0] * 5), [1 + STEP, 0, 0, 0, 1], x=x)
    with ResultsFile(tmp_path / "r.jsonl", {}) as file:
        file.write(result)
    (read,) = read_results(tmp_path / "r.jsonl").results
    assert [str(point.x) for point in read.curve] == ["2.3e+38", "-inf", "nan"]
    assert all(p.share > 1 and (p.expected, p.got) == ("1.0", "0.0") for p in read.curve)
    assert replace(read, curve=()) == replace(result, curve=())


@pytest.mark.parametrize(
    ("used", "ulps", "words"),
    [
        (None, 8.9e43, ""),
        (None, 2, "2 ULP"),
        (0.001, None, "<1% of the bound"),
        (1.001, 5, "1.001x the bound, 5 ULP"),
        (math.pi * 1e7, 1e9, "3.1e7x the bound"),
    ],
)
def test_wording(used, ulps, words):
    assert text.accuracy([Result("a", "b", Status.PASS, max_ulp=ulps, bound_used=used)]) == words

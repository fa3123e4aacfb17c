"""The contracts that leave a kernel a choice: what they admit, and what they do not."""

import dataclasses
import itertools

import numpy as np
import pytest

import opref
from opref.bounds import rejected
from opref.spec import Spec

F, I = np.float32, np.int32  # noqa: E741
INF, NAN = np.inf, np.nan


def admits(op, inputs, outputs, **attrs):
    call = op.plan([None if x is None else Spec(x.shape, x.dtype.name) for x in inputs], attrs)
    got = tuple(np.array(y, spec.dtype) for y, spec in zip(outputs, call.outputs, strict=True))
    estimates = op.evaluate(dataclasses.replace(call, observed=got), inputs)
    return not any(rejected(each, y).any() for each, y in zip(estimates, got, strict=True))


def test_sort_puts_nan_highest_and_ties_the_zeros():
    values, indices = opref.sort(F([NAN, 0, INF, -0.0]), descending=True, stable=True)
    assert (repr(values.tolist()), indices.tolist()) == ("[nan, inf, 0.0, -0.0]", [0, 2, 1, 3])


@pytest.mark.parametrize(
    ("values", "indices", "attrs", "passes"),
    [
        ([5, 3], [1, 2], {}, True),
        ([5, 3], [1, 2], {"stable": True}, False),
        ([3, 5], [2, 1], {}, False),
        ([3, 5], [2, 1], {"sorted": False}, True),
        ([3, 5], [0, 1], {"sorted": False, "stable": True}, True),
        ([5, 3], [2, 1], {"sorted": False}, False),  # each is right without the other
        ([5, 5], [1, 1], {}, False),
        ([5, 3], [1, -2], {}, False),
    ],
)
def test_top_k(values, indices, attrs, passes):
    assert admits(opref.top_k, [F([3, 5, 3, 1])], [values, indices], k=2, **attrs) is passes


def test_cummax_takes_any_earlier_position_of_a_tie():
    x = F([2, 2, 1, 2])
    assert opref.cummax(x)[1].tolist() == [0, 1, 1, 3]
    assert admits(opref.cummax, [x], [[2] * 4, [0, 0, 1, 0]])
    assert not admits(opref.cummax, [x], [[2] * 4, [0, 3, 1, 3]])
    assert not admits(opref.cummax, [x], [[2] * 4, [0, 1, 2, 3]])


@pytest.mark.parametrize(
    ("k", "p", "attrs", "kept"),
    [
        (None, 0.0, {}, [1]),
        (None, 0.6, {}, [1, 3]),
        (2, 0.6, {}, [1]),  # 2 / 3 of what is left
        (2, 0.6, {"renormalise": False}, [1, 3]),
        (3, None, {}, [0, 1, 3]),
        (3, None, {"keep_ties": True}, [0, 1, 2, 3]),
    ],
)
def test_the_filter_keeps(k, p, attrs, kept):
    logits = np.log(F([[1, 4, 1, 2]]))
    y = opref.top_k_top_p_filter(logits, k and I([k]), None if p is None else F([p]), **attrs)
    assert np.flatnonzero(y > -INF).tolist() == kept


@pytest.mark.parametrize(("p", "counts"), [(0.5, {2, 3}), (0.51, {3}), (0, {1})])
def test_only_a_token_at_the_edge_of_the_nucleus_may_go_either_way(p, counts):
    masks = itertools.product([0, -INF], repeat=4)
    inputs = [F([[0] * 4]), None, F([p])]
    passing = [mask for mask in masks if admits(opref.top_k_top_p_filter, inputs, [[mask]])]
    assert {mask.count(0) for mask in passing} == counts
    assert len(passing) == sum({1: 4, 2: 6, 3: 4}[count] for count in counts)


def test_the_bias_chooses_experts_and_does_not_weigh_them():
    attrs = {"k": 2, "scoring": "sigmoid", "renormalise": True, "factor": 2.5}
    weights, indices = opref.moe_gate(np.log(F([[1 / 3, 1, 3]])), F([1, 0, 0]), **attrs)
    assert indices.tolist() == [[0, 2]]
    np.testing.assert_allclose(weights, [[0.625, 1.875]], rtol=1e-6)


@pytest.mark.parametrize(
    ("logits", "attrs", "passing"),
    [
        ([3, 1, 1, 0, 0, 0], {}, {(0, 1), (0, 2)}),
        ([3, -3, 2, 2, 0, 0], {"groups": 3}, {(0, 1)}),
        ([3, -3, 2, 2, 0, 0], {"groups": 3, "group_score": "top2"}, {(2, 3)}),
        ([3, 0, 3, 1, 2, 2], {"groups": 3}, {(0, 1), (2, 3)}),
        ([3, 0, 2, 1, 2, 1], {"groups": 3, "groups_kept": 2}, {(0, 2), (0, 4)}),
        ([2, 1, 2, 0, 2, 0], {"groups": 3, "groups_kept": 2}, {(0, 2), (0, 4), (2, 4)}),
        ([NAN, 0, 1], {}, {(0, 1), (0, 2), (1, 2)}),
    ],
)
def test_the_gate_admits_just_the_experts_that_could_be_best(logits, attrs, passing):
    x = F([logits])

    def passes(pair):
        outputs = [1 / (1 + np.exp(-x[:, pair])), [pair]]
        return admits(opref.moe_gate, [x, None], outputs, k=2, scoring="sigmoid", **attrs)

    pairs = itertools.product(range(-1, len(logits)), repeat=2)
    assert set(filter(passes, pairs)) == passing | {pair[::-1] for pair in passing}


TOKENS, EXPERTS = F([[1], [2], [3]]), I([[2, 0], [1, 2], [0, 2]])


@pytest.mark.parametrize(
    ("attrs", "rows", "index"),
    [
        ({}, [1, 3, 2, 1, 2, 3], [[3, 0], [2, 4], [1, 5]]),
        ({"mapping": "gather"}, [1, 3, 2, 1, 2, 3], [1, 4, 2, 0, 3, 5]),
        ({"mapping": "gather_by_slot"}, [1, 3, 2, 1, 2, 3], [3, 2, 1, 0, 4, 5]),
        ({"capacity": 2}, [1, 3, 2, 0, 1, 2], [[4, 0], [2, 5], [1, -1]]),
    ],
)
def test_the_permutation(attrs, rows, index):
    found = opref.moe_permute(TOKENS, EXPERTS, num_experts=3, **attrs)
    assert [found[0][:, 0].tolist(), *(x.tolist() for x in found[1:])] == [rows, index, [2, 1, 3]]


@pytest.mark.parametrize(
    ("rows", "index", "attrs", "passes"),
    [
        ([3, 1, 2, 1, 2, 3], [[3, 1], [2, 4], [0, 5]], {}, True),
        ([3, 1, 2, 1, 2, 3], [[3, 1], [2, 4], [0, 5]], {"stable": True}, False),
        ([1, 3, 2, 1, 2, 3], [[3, 1], [2, 4], [0, 5]], {}, False),  # not the map's rows
        ([1, 2, 3, 1, 2, 3], [[3, 0], [1, 4], [2, 5]], {}, False),  # among another expert's
        ([1, 1, 2, 1, 2, 3], [1, 1, 2, 0, 3, 5], {"mapping": "gather"}, False),
        ([1, 3, 2, 0, 3, 2], [[-1, 0], [2, 5], [1, 4]], {"capacity": 2}, True),
        ([1, 3, 2, 0, 1, 2], [[4, 0], [2, 5], [1, 6]], {"capacity": 2}, False),
    ],
)
def test_an_experts_rows_may_come_in_any_order(rows, index, attrs, passes):
    outputs = [np.reshape(rows, (-1, 1)), index, [2, 1, 3]]
    assert admits(opref.moe_permute, [TOKENS, EXPERTS], outputs, num_experts=3, **attrs) is passes


def test_a_dropped_pair_adds_nothing_beside_nan():
    y = opref.moe_unpermute(F([[NAN], [2], [NAN]]), I([[1, -1]]), F([[0.5, NAN]]))
    assert y.tolist() == [[1]]

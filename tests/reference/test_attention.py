"""The conventions of attention, its caches and rope, on values that were worked out by hand."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import opconform
import opref
from opconform._checks.grading import grade
from opconform._data import choose
from opconform._model.severity import Severity
from opconform._probes import probes
from opref.bounds import rejected
from opref.declare import Spec
from opref.dtypes import dtype_name

LOWEST = np.finfo(np.float32).min
LN2, LN3 = np.log(np.float32([2, 3]))


def averages(queries, values, *rest, **attrs):
    """With equal scores, each query gives the mean of the values that it sees."""
    v = np.float32(values).reshape(1, 1, -1, 1)
    o, lse = opref.attention(np.zeros((1, 1, queries, 1), "f"), 0 * v, v, *rest, **attrs)
    return o.ravel().tolist(), lse.ravel().tolist()


def estimates(op, *inputs, observed=None, variant=None, **attrs):
    inputs = [*inputs, *[None] * (len(op.inputs) - len(inputs))]
    call = op.plan([x if x is None else Spec(x.shape, dtype_name(x.dtype)) for x in inputs], attrs)
    return op.evaluate(replace(call, observed=observed), inputs, variant)


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({}, [5, 5]),
        ({"causal": "top-left"}, [2, 3]),
        ({"causal": "bottom-right"}, [4, 5]),
        ({"causal": "bottom-right", "left": 1}, [5, 7]),
        ({"left": 0, "right": 1}, [3, 5]),
        ({"left": 0, "right": 1, "variant": "window_bottom_right"}, [7, 8]),
    ],
)
def test_which_keys_a_query_sees(attrs, expected):
    assert averages(2, [2, 4, 6, 8], **attrs)[0] == expected


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        (None, ([0], [-np.inf])),
        ("empty_lse_zero", ([0], [0])),
        ("empty_lse_inf", ([0], [np.inf])),
        ("empty_is_mean", ([3], [-np.inf])),
        ("true_hides", ([3], [LN2])),
    ],
)
def test_a_row_with_a_mask_of_false(variant, expected):
    assert averages(1, [2, 4], np.zeros(2, bool), variant=variant) == expected


def test_the_lowest_mask_hides_a_key_but_empties_no_row():
    assert averages(2, [2, 4], np.float32([[0, LOWEST], [LOWEST, LOWEST]])) == ([2, 3], [0, LOWEST])


def test_a_sink_counts_once_and_is_not_capped():
    o, lse = averages(1, [2, 6], None, np.float32([LN2]), softcap=0.1, scale=5.0)
    assert (o, lse) == ([2], [pytest.approx(2 * LN2)])


def test_the_mask_follows_the_scale_and_the_cap():
    mask = np.float32([0, LN3])
    assert averages(1, [0, 4], mask, scale=2.0, softcap=0.1)[0] == [3]
    assert averages(1, [0, 10], mask, scale=2.0, variant="bias_before_scale")[0] == [9]
    revived = averages(
        1, [0, 4], np.array([True, False]), softcap=LN3, variant="softcap_after_mask"
    )
    assert revived[0] == [1]
    assert averages(1, [2, 4], variant="lse_base2")[1] == [1]


def test_neighbouring_query_heads_share_a_key_head():
    v = np.float32([1, 2]).reshape(1, 2, 1, 1)
    assert opref.attention(np.ones((1, 4, 1, 1), "f"), v, v)[0].ravel().tolist() == [1, 1, 2, 2]


def test_a_mask_must_broadcast():
    with pytest.raises(opref.Refused, match=r"mask is \(3,\) for `~B H\*G Q K`, but K is 2 in k"):
        averages(1, [2, 4], np.zeros(3, bool))


def test_the_gradient_by_sinks_comes_only_with_sinks():
    x, lse = np.ones((1, 1, 1, 1), "f"), np.zeros((1, 1, 1), "f")
    assert opref.attention_grad(x, x, x, None, None, x, lse, x)[3] is None
    assert opref.attention_grad(x, x, x, None, np.float32([0]), x, lse, x)[3].tolist() == [-1]


def test_no_nan_passes_between_packed_sequences():
    v, offsets = np.float32([np.nan, 2, 4]).reshape(3, 1, 1), np.int32([0, 1, 1, 3])
    o, _ = estimates(
        opref.attention_varlen, np.zeros_like(v), np.zeros_like(v), v, offsets, offsets
    )
    assert o.value[1:].ravel().tolist() == [3, 3]
    assert rejected(o, np.full_like(v, np.nan)).ravel().tolist() == [False, True, True]


@pytest.fixture(scope="module")
def paged():
    cases = probes(opref.paged_attention, ["structure"])
    return choose(next(x for x in cases if "lengths=all-one" in x.id), opref.paged_attention, 0)


def test_what_no_sequence_owns_is_poisoned_and_leaves_nothing_open(paged):
    _, k_cache, _, table, *_ = paged.inputs
    assert np.isfinite(k_cache[table[:, 0], 0]).all()
    assert not (np.abs(k_cache[:, 1:]) < 400).any()
    assert np.isnan(k_cache).any()
    assert set(table[:, 1:].ravel()) == {-1, 2**31 - 1}
    assert not any(np.isnan(x.value).any() or np.any(x.unspecified) for x in paged.estimates)


def test_poison_does_not_make_a_wrong_result_an_edge(paged):
    o = paged.estimates[0]
    got = np.float32(o.value + 1)
    assert grade(paged.inputs, None, o, got, rejected(o, got))[0] is Severity.WRONG


@pytest.mark.parametrize(
    ("table", "length", "cause"), [([0, -1], 3, "names page -1"), ([0, 1], 5, "from 0 to 4")]
)
def test_a_sequence_must_lie_in_the_cache(table, length, cause):
    cache = np.ones((2, 2, 1, 1), "f")
    with pytest.raises(opref.Refused, match=cause):
        opref.paged_attention(cache[:1], cache, cache, np.int32([table]), np.int32([length]))


def test_merging_two_halves_gives_the_whole():
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 2, 6, 4))
    parts = [opref.attention(q, k[:, :, keys], v[:, :, keys]) for keys in np.s_[:0, :2, 2:]]
    merged = opref.merge_attention_states(*map(np.concatenate, zip(*parts, strict=True)))
    for got, whole in zip(merged, opref.attention(q, k, v), strict=True):
        np.testing.assert_allclose(got, whole[0], 1e-12)


@pytest.mark.parametrize(
    ("got", "wrong"), [([9, 2], []), ([9, 1], []), ([9, 9], [1]), ([9, 3], [1]), ([3, 2], [0])]
)
def test_any_writer_of_a_slot_may_win_and_padding_writes_nothing(got, wrong):
    k, cache = np.float16([1, 2, 3]).reshape(3, 1, 1), np.full((1, 2, 1, 1), 9, np.float16)
    got, inputs = np.float16(got).reshape(cache.shape), (k, k, cache, cache, np.int64([1, 1, -1]))
    written, _ = estimates(opref.kv_cache_write, *inputs, observed=(got, got))
    assert np.flatnonzero(rejected(written, got)).tolist() == wrong


def test_a_float8_cache_divides_rounds_to_even_and_saturates():
    k, cache = np.float16([[[8.5, 9.5, 300]]]), np.zeros((1, 1, 1, 3), ml_dtypes.float8_e4m3fn)
    keys, values = opref.kv_cache_write(k, k, cache, cache, np.int64([0]), np.float32(0.5))
    assert (keys.ravel().tolist(), values.ravel().tolist()) == ([16, 20, 448], [8, 10, 288])


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({}, [-3, -4, 1, 2, 5, 6]),
        ({"inverse": True}, [3, 4, -1, -2, 5, 6]),
        ({"style": "interleaved", "R": 4}, [-2, 1, -4, 3, 5, 6]),
        ({"variant": "pairs_across_head"}, [-4, -5, 3, 1, 2, 6]),
    ],
)
def test_a_quarter_turn_of_two_pairs(attrs, expected):
    x, cos, sin = np.float32([[[1, 2, 3, 4, 5, 6]]]), np.zeros((1, 2), "f"), np.ones((1, 2), "f")
    assert opref.rope(x, cos, sin, np.int64([0]), **attrs).ravel().tolist() == expected


def test_products_in_16_bits_are_a_variant_of_rope():
    x, (cos, sin) = np.float16([[[1.001, 1.003]]]), np.float16([[[0.707]], [[0.706]]])
    a, b = x[..., :1], x[..., 1:]
    eager, inputs = np.concatenate([a * cos - b * sin, b * cos + a * sin], -1), (x, cos, sin)
    for variant, passes in ((None, False), ("rounded_products", True)):
        (y,) = estimates(opref.rope, *inputs, np.int64([0]), variant=variant)
        assert rejected(y, eager).any() != passes


def test_scores_that_cancel_exactly_may_come_from_scaled_factors():
    q = np.float32([3, 4, -7, 0]).reshape(1, 1, 1, 4)
    k, none = np.ones_like(q), q[:, :, :0]
    inputs = [q, k, k, none, none, None, None]
    op = opref.attention_with_past
    call = op.plan([x if x is None else Spec(x.shape, "float32") for x in inputs], {})
    scores = op.evaluate(call, inputs)[3]
    assert not rejected(scores, np.full((1, 1, 1, 1), 2e-7, np.float32)).any()
    assert rejected(scores, np.full((1, 1, 1, 1), 1e-4, np.float32)).all()


@pytest.mark.parametrize(("nats", "ok"), [(np.log, True), (lambda _: 1, True), (np.log2, False)])
def test_a_float64_kernel_may_use_the_default_as_given_or_as_written(nats, ok):
    def kernel(o, lse, base):
        weights = np.exp(lse * nats(base))
        total = weights.sum(0)
        return (o * (weights / total)[..., None]).sum(0), np.log(total) / nats(base)

    cases = "probe/merge_attention_states/dtype/float64/*"
    report = opconform.verify(kernel, "merge_attention_states", cases=cases, isolate=False)
    assert report.ok is ok

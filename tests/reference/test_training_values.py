"""The conventions of the norms of images, the losses and the statistics, worked out by hand."""

import math

import numpy as np
import pytest

import opref
from opconform._casefiles import read_cases
from opref.spec import Spec

F = np.float32
INF, NAN, LN2 = math.inf, math.nan, math.log(2)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(("correction", "variance"), [(1, 6), (0, 5)])
def test_the_running_variance_is_unbiased_unless_told(correction, variance):
    attrs = {"is_training": True, "exponential_avg_factor": 0.25, "correction": correction}
    found = opref.batch_norm(F([[1], [5]]), F([3]), F([1]), F([7]), F([16 / 3]), eps=0, **attrs)
    close(np.concatenate(found, axis=None), [-2, 4, 6, variance, 3, 0.5])


def test_inference_reads_the_channels_where_the_format_has_them():
    x, statistics = F([[[1, 2], [3, 4]]]), {"mean": F([1, 2]), "variance": F([1, 4]), "epsilon": 0}
    assert opref.batch_norm(x, **statistics)[0].tolist() == [[[0, 1], [0.5, 1]]]
    assert opref.batch_norm(x, data_format="NHWC", **statistics)[0].tolist() == [[[0, 0], [2, 1]]]
    with pytest.raises(opref.Refused, match="inference needs mean and variance"):
        opref.batch_norm(x)


def test_groups_are_adjacent_channels_and_gamma_is_by_channel():
    y, mean, variance = opref.group_norm(F([[0, 2, 10, 14]]), F([1, 2, 3, 4]), num_groups=2, eps=0)
    assert (y.tolist(), mean.tolist(), variance.tolist()) == ([[-1, 2, -3, 4]], [[1, 12]], [[1, 4]])


def test_a_row_may_list_canns_spare_output(tmp_path):
    shapes, path = "(2,3,4,4)" + ",(3,)" * 4, tmp_path / "rows.csv"
    path.write_text(
        "testcase_name,op_name,input_shapes,input_dtypes,output_shapes,output_dtypes\n"
        f'a,batch_norm,"({shapes})",float32,"({shapes},(1,))","({"float32," * 6})"\n'
    )
    (case,) = read_cases([path], opref.operators(), note=pytest.fail)
    assert len(case.outputs) == 5


def test_the_mean_cross_entropy_divides_by_the_weights_of_the_kept_targets():
    logits, targets = F([[0, 0, -INF], [NAN, 0, 0], [0, 0, 0]]), np.array([0, -100, 2])
    close(opref.cross_entropy(logits, targets, reduction="none"), [LN2, 0, math.log(3)])
    close(opref.cross_entropy(logits, targets, F([1, 9, 3])), (LN2 + 3 * math.log(3)) / 4)
    close(opref.cross_entropy_grad(logits, targets)[:2], [[-0.25, 0.25, 0], [0, 0, 0]])
    assert np.isnan(opref.cross_entropy(logits, np.full(3, -100)))


def test_smoothing_spreads_over_every_class():
    loss = opref.cross_entropy(np.log(F([[1, 3]])), np.array([1]), label_smoothing=0.5)
    close(loss, 0.75 * math.log(4 / 3) + 0.25 * math.log(4))


def test_a_target_that_is_no_class_leaves_only_its_own_loss_open():
    inputs = [F([[0, 0], [0, 0]]), np.array([0, 2]), None]
    specs = [Spec((2, 2), "float32"), Spec((2,), "int64"), None]
    call = opref.cross_entropy.plan(specs, {"reduction": "none"})
    assert opref.cross_entropy.evaluate(call, inputs)[0].unspecified.tolist() == [False, True]


def test_binary_losses_keep_small_results_and_cap_large_ones():
    each = {"reduction": "none"}
    close(opref.binary_cross_entropy(F([1e-30, 0, 1]), F([0, 1, 0]), **each), [1e-30, 100, 100])
    losses = opref.binary_cross_entropy_with_logits(F([-50, 50, 200]), F([0, 1, 0]), **each)
    close(losses, [math.exp(-50), math.exp(-50), 200])


def test_the_parabolas():
    predict, label = F([1, -5]), F([0, 0])
    close(opref.smooth_l1_loss(predict, label, beta=2, reduction="none"), [0.25, 4])
    close(opref.huber_loss(predict, label, delta=2, reduction="none"), [0.5, 8])


def test_kl_div_skips_a_target_of_zero():
    x, target = F([[-INF, -LN2], [0, -3]]), F([[0, 1], [1, 0]])
    close([opref.kl_div(x, target, reduction=r) for r in ("batchmean", "mean")], [LN2 / 2, LN2 / 4])
    assert np.isnan(opref.kl_div(x, target, variant="product"))


def test_the_padding_row_gets_no_gradient():
    grad, ids = F([[1], [NAN], [4]]), np.array([2, 0, 2])
    found = opref.embedding_grad(grad, ids, num_weights=3, padding_idx=0, scale_grad_by_freq=True)
    assert found.tolist() == [[0], [0], [2.5]]


def test_statistics_and_scans():
    x = F([40001, 40003])
    assert (opref.variance(x, 0), opref.std(x, 0, correction=0)) == (2, 1)
    orders = (0, 1, 2, INF, -INF)
    assert [opref.vector_norm(F([3, -4]), 0, ord=p) for p in orders] == [2, 7, 5, 4, 3]
    assert opref.cumprod(F([2, 3, 4]), 0, exclusive=True, reverse=True).tolist() == [12, 4, 1]
    close(opref.logcumsumexp(F([-INF, -200, 200, 200]), 0), [-INF, -200, 200, 200 + LN2])

"""Conventions of the contracts that ONNX's operators needed, on values worked out by hand."""

import math

import numpy as np
import pytest

import opref
from opref.bounds import rejected
from opref.spec import Spec

f32 = np.float32


def test_gemm_does_not_read_its_addend_when_beta_is_zero():
    a, b, c = f32([[1, 2]]), f32([[3], [4]]), f32([np.nan])
    assert opref.blas_gemm(a, b, c, alpha=2, beta=0).tolist() == [[22]]
    assert opref.blas_gemm(a, a, f32([1]), beta=3, transpose_mat2=True).tolist() == [[8]]


def test_an_implicit_equation_sorts_capitals_first():
    assert opref.einsum([np.ones((2, 3), f32)], equation="aZ").shape == (3, 2)
    assert opref.einsum([f32([[1, 2], [3, 4]])], equation="ii") == 5


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        ("i;j", "is no equation"),
        ("ij,jk", "2 terms"),
        ("ijk", "does not fit a tensor of rank 2"),
        ("ii", "axes of 2 and of 3"),
        ("ij->k", "must occur once, and in an operand"),
    ],
)
def test_a_wrong_equation_is_refused_with_its_cause(equation, cause):
    with pytest.raises(opref.Refused, match=cause):
        opref.einsum([np.ones((2, 3), f32)], equation=equation)


def test_the_last_of_equal_extremes_wins():
    x = f32([5, 1, 5, 1, 3]).reshape(1, 5, 1)
    assert (opref.last_arg_max(x).item(), opref.last_arg_min(x).item()) == (2, 3)


def test_a_power_has_the_dtype_of_its_base():
    assert opref.pow(np.int32([2, 3]), f32([3, 0.5])).tolist() == [8, 1]
    assert opref.pow(f32([-2]), np.int64([-3])).tolist() == [-0.125]


def test_a_one_sided_transform_and_its_inverse():
    x = f32([1, 2, 3, 4])[:, None]
    half = opref.dft(x, onesided=True)
    assert half.tolist() == [[10, 0], [-2, 2], [-2, 0]]
    assert opref.dft(half, onesided=True, inverse=True).tolist() == x.tolist()


def test_a_periodic_window_lacks_its_last_point():
    np.testing.assert_allclose(opref.hann_window(4), [0, 0.5, 1, 0.5], atol=1e-7)
    np.testing.assert_allclose(opref.hann_window(3, periodic=False), [0, 1, 0], atol=1e-7)


def test_a_reversed_sequence_starts_at_its_own_end():
    x, one = f32([1, 2, 4]).reshape(3, 1, 1), np.ones((1, 1, 1), f32)
    y, last = opref.rnn_layer(x, one, one, None, np.int32([2]), activation="relu", reverse=True)
    assert (y.ravel().tolist(), last.item()) == ([3, 2, 0], 3)


def test_the_gates_of_an_lstm_are_input_output_forget_and_cell():
    w = f32([0, 100, -100, 1]).reshape(1, 4, 1)
    ones = np.ones((1, 1, 1), f32)
    _, h, c = opref.lstm_layer(ones, w, 0 * w, initial_c=7 * ones)
    assert c.item() == pytest.approx(0.5 * math.tanh(1))
    assert h.item() == pytest.approx(math.tanh(c.item()))


@pytest.mark.parametrize("order", [2, 3, 9])
def test_the_bound_of_a_determinant_admits_float32_and_no_more(order):
    x = np.random.default_rng(0).uniform(-1, 1, (200, order, order)).astype(f32)
    (estimate,) = opref.det.evaluate(opref.det.plan([Spec(x.shape, "float32")], {}), [x])

    def eliminated(a):
        a, value = a.copy(), f32(1)
        for k in range(order):
            pivot = k + np.abs(a[k:, k]).argmax()
            a[[k, pivot]] = a[[pivot, k]]
            value *= a[k, k] if pivot == k else -a[k, k]
            a[k + 1 :] -= np.outer(a[k + 1 :, k] / a[k, k], a[k])
        return value

    found = f32([eliminated(a) for a in x])
    assert not rejected(estimate, found).any()
    assert rejected(estimate, found * f32(1.002)).mean() > 0.9

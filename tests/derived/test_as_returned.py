"""Outputs that are judged given other outputs, and the casts that quantise."""

import ml_dtypes
import numpy as np
import pytest

import opconform
from opref.bounds import rejected
from opref.derived import Untraceable, estimates
from opref.dtypes import dtype_name

F32 = np.float32
FEW = ["probe/*/dtype/*", "probe/*/value/*/all-up-to-*"]


def quantiser(given):
    def token_quant(x):
        scale = np.abs(x).max(-1, keepdims=True, initial=0) / 127 + 1e-4
        return np.clip(np.rint(x / given(scale)), -127, 127), scale[:, 0]

    return opconform.reference(token_quant, shapes="T N", outputs=("int8", None))


JOINT = quantiser(lambda scale: opconform.as_returned(scale, 1))
APART = quantiser(lambda scale: scale)


def kernel(*, rounds_first=True, factor=1):
    def token_quant(x):
        exact = (np.abs(x.astype(F32)).max(-1, keepdims=True) / 127 + F32(1e-4)) * F32(factor)
        scale = exact.astype(x.dtype)
        codes = np.rint(x.astype(F32) * (1 / (scale.astype(F32) if rounds_first else exact)))
        return np.clip(codes, -127, 127).astype(np.int8), scale[:, 0]

    return token_quant


def wrong_outputs(function, op, **options):
    report = opconform.verify(function, op, cases=FEW, isolate=False, **options)
    values = (f for case in report.failures for f in case.findings if f.kind == "value")
    return {finding.detail["output"] for finding in values}


def test_codes_must_follow_from_the_scale_that_was_returned():
    codes, _ = (part.name for part in JOINT.outputs)
    assert (JOINT.joint, APART.joint) == (True, False)
    assert wrong_outputs(kernel(), JOINT) == set()
    assert wrong_outputs(kernel(rounds_first=False), JOINT, dtypes=["bfloat16"]) == {codes}
    assert wrong_outputs(kernel(), APART, dtypes=["bfloat16"]) == {codes}


def test_a_wrong_scale_does_not_make_its_codes_right():
    both = {part.name for part in JOINT.outputs}
    assert wrong_outputs(kernel(factor=1.25), JOINT, dtypes=["float32"]) == both


def test_the_golden_codes_use_the_rounded_scale():
    x = np.random.default_rng(0).normal(size=(4, 99)).astype(ml_dtypes.bfloat16)
    codes, scale = JOINT(x)
    np.testing.assert_array_equal(codes, np.rint(x.astype(float) / scale.astype(float)[:, None]))


def test_the_reference_may_return_what_it_was_given_back():
    @opconform.reference(shapes="T N", outputs=("int8", None))
    def token_quant(x):
        scale = opconform.as_returned(np.abs(x).max(-1, initial=0) / 127 + 1e-4, 1)
        return np.clip(np.rint(x / scale[:, None]), -127, 127), scale

    assert wrong_outputs(kernel(), token_quant, dtypes=["float32"]) == set()
    assert len(wrong_outputs(kernel(factor=1.0001), token_quant, dtypes=["float32"])) == 2


@opconform.reference(shapes="T E, T E", where="E >= 1")
def routed(scores, weights):
    best = opconform.as_returned(np.argmax(np.rint(scores), -1), 0)
    return best, np.take_along_axis(weights, best[:, None], -1)[:, 0]


def router(reported, used):
    def kernel(scores, weights):
        rounded, rows = np.rint(scores.astype(F32)), np.arange(len(scores))
        ends = {
            "first": rounded.argmax(-1),
            "last": len(rounded.T) - 1 - rounded[:, ::-1].argmax(-1),
        }
        return ends[reported], weights[rows, ends[used]]

    return kernel


@pytest.mark.parametrize("reported", ["first", "last"])
@pytest.mark.parametrize("used", ["first", "last"])
def test_any_choice_among_ties_passes_if_the_weights_follow_it(reported, used):
    wrong = wrong_outputs(router(reported, used), routed, dtypes=["float32"])
    assert wrong == (set() if reported == used else {routed.outputs[1].name})


@pytest.mark.parametrize(
    ("mark", "message"),
    [
        (lambda scale: opconform.as_returned(scale, 2), "names output 2, but they are 0 to 1"),
        (lambda scale: opconform.as_returned(scale, 0), "other values than result 0"),
        (lambda scale: opconform.as_returned(2 * scale, 1), "other values than result 1"),
    ],
)
def test_a_wrong_claim_is_an_error_with_its_place(mark, message):
    with pytest.raises((Untraceable, ValueError), match=rf"test_as_returned.py:\d+: .*{message}"):
        quantiser(mark)(F32([[1, 2, 3], [4, 5, 6]]))


def test_on_ordinary_arrays_it_gives_its_argument():
    x = np.ones(3)
    assert opconform.as_returned(x, 5) is x


def admits(function, inputs, got):
    dtype = dtype_name(got.dtype)
    (estimate,) = estimates(function, inputs, [dtype])
    return (~rejected(estimate, got)).tolist()


def test_a_clamped_cast_keeps_its_ties_at_a_power_of_two():
    e4m3 = ml_dtypes.float8_e4m3fn

    def cast(x, scale):
        return np.clip(x / scale, -448, 448).astype(e4m3)

    ties, scale = F32([17, 17, 17 * 3, 17 * 3, 999]), F32([1, 1, 3, 3, 1])
    got = np.array([16, 18, 16, 18, 448], e4m3)
    assert admits(cast, [ties, scale], got) == [True, False, True, True, True]


def test_a_cast_to_four_bits_is_open_only_for_what_it_cannot_hold():
    x = F32([7.9, 7.9, 8.5, np.nan])
    got = np.array([7, 6, 0, 0], ml_dtypes.int4)
    assert admits(lambda x: x.astype(got.dtype), [x], got) == [True, False, True, True]
    got = np.array([6, 4, 6, 1], ml_dtypes.float4_e2m1fn)
    assert admits(lambda x: x.astype(got.dtype), [x], got) == [True, False, True, True]


def test_a_product_of_integers_is_exact_and_wraps_as_numpy_does():
    small, large = np.full((1, 300), 127, np.int8), np.int64([[2**40 + 1, 3]])
    for a in (small, small.astype(np.int32), large, large // 2**20):
        (estimate,) = estimates(lambda a: a @ a.T, [a], [a.dtype.name])
        assert estimate.value == a @ a.T

"""Defects that resemble others get their own cause, with the threshold at which they begin."""

import numpy as np
import pytest
from scipy import special

import opconform
import opref
from opconform._data.declared_cases import sample_case
from opconform._judge.verdict import judge_case
from opconform._model.result import cause_of
from opconform._model.settings import Settings
from opref.spec import Sample
from support import faulty
from support.faulty import along_rows, assert_cause, judged, of, product, work


@pytest.mark.parametrize(
    ("dtype", "x", "limit"),
    [
        ("float16", [0.5, 45], "44.4"),
        ("bfloat16", [1e-20, -0.0, 3e38, 50], "44.5"),
        ("float32", [np.inf], "44.4"),
        ("float64", [400], "355"),
    ],
)
def test_an_overflow_has_one_cause_whatever_shows_it(dtype, x, limit):
    result = judged("tanh", faulty.tanh_by_quotient, of((len(x),)), dtype, data=[x])
    assert_cause(result, "exp-overflow", f"wrong for x above {limit}:")


def test_a_cube_that_overflows_float16_is_no_exponential():
    def gelu(x):
        return work(x * x * x) * 0 + opref.gelu(x)

    assert_cause(judged("gelu", gelu, of((1,)), "float16", data=[[45]]), "mid-overflow", "40.3")


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_row_that_starts_with_minus_infinity_is_no_overflow(dtype):
    x = [[-np.inf, 6e4, 1, 2]]
    result = judged(
        "reduce_log_sum_exp", faulty.online_log_sum_exp, along_rows((1, 4)), dtype, data=[x]
    )
    assert_cause(result, "inf-to-nan")


@pytest.mark.parametrize("scale", [1, 1e-42])
def test_an_index_in_a_byte_is_named_whatever_the_data(scale):
    x = np.arange(300) * scale
    result = judged("arg_max_v2", faulty.arg_max_in_a_byte, along_rows((1, 300)), data=[x])
    assert_cause(result, "narrow-index", "int8")


@pytest.mark.parametrize("mean", [0, 30])
def test_padding_in_a_sum_is_no_slip_of_the_variance(mean):
    x = np.linspace(-1, 1, 140).reshape(2, 70) + mean
    kernel = faulty.rms_norm_by(faulty.squares_with_padding)
    assert_cause(judged("rms_norm", kernel, of((2, 70), (70,)), data=[x]), "padding")
    sample = of((2, 70), (70,), (70,), begin_norm_axis=-1, begin_params_axis=-1)
    result = judged("layer_norm_v3", faulty.layer_norm_centring_its_padding, sample, data=[x])
    assert_cause(result, "padding")


def test_a_cast_through_float32_rounds_twice():
    def cast(x, dst_type):
        return x.astype(np.float32).astype(opref.dtypes.DTYPES["float8_e4m3fn"].numpy)

    x = np.array([1, 2, 4, 8, 16]) * (1.0625 + 2.0**-40)
    result = judged("cast", cast, of((5,)), "float64", output="float8_e4m3fn", data=[x])
    assert_cause(result, "double-round", "first to float32")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("length", [9, 300])
def test_narrow_steps_are_told_from_a_narrow_accumulator(dtype, length):
    sample = of((40, length), axes=[-1])
    assert_cause(judged("softmax_v2", faulty.softmax_in_own_dtype, sample, dtype), "own-dtype")
    result = judged("softmax_v2", faulty.softmax_summing_in_own_dtype, sample, dtype)
    assert_cause(result, "narrow-acc")


def test_squares_in_float16_are_named_at_any_size():
    kernel, sample = faulty.rms_norm_by(faulty.squares_in_own_dtype), of((30, 20), (20,))
    assert_cause(judged("rms_norm", kernel, sample, "float16"), "own-dtype")
    large = judged("rms_norm", kernel, sample, "float16", data=[np.linspace(1, 1e3, 600)])
    assert_cause(large, "mid-overflow", "a size of 256")


@pytest.mark.parametrize("shape", [(1, 5, 3), (17, 17, 17), (70, 32, 64), (33, 1, 2)])
@pytest.mark.parametrize("transposed", [False, True])
def test_every_case_of_a_wrong_last_band_has_that_cause(shape, transposed):
    kernel = faulty.matmul_with_a_wrong_last_band
    result = judged("mat_mul_v3", kernel, product(*shape, transposed))
    assert_cause(result, "last-tile", f"wrong at M = {shape[0]},")


def test_bisection_finds_the_limit_of_a_launch():
    result = judged("softmax_v2", faulty.softmax_on_a_short_grid, of((70_001, 1), axes=[-1]))
    assert_cause(result, "size-limit", "wrong from 65,536 rows on")


def test_a_plain_reference_has_its_dimensions_named():
    op = opconform.reference(lambda x, w: (x * w).sum(-1), shapes="T 2*R, 2*R")
    result = judged(op, lambda x, w: (work(x) * w)[:, :256].sum(-1), of((3, 400), (400,)))
    assert_cause(result, "size-limit", "wrong from R = 129 on")


def test_an_attribute_in_the_dtype_of_the_tensor_is_no_cancellation():
    def leaky_relu(x, negative_slope):
        return np.where(x > 0, x, x * x.dtype.type(negative_slope))

    result = judged("leaky_relu", leaky_relu, of((300,), negative_slope=0.3), "float16")
    assert_cause(result, "attr-round", "negative_slope")


def test_an_epsilon_in_the_wrong_place_is_named_on_any_data():
    def rms_norm(x, gamma, epsilon):
        rstd = 1 / (np.sqrt(np.square(x.astype(np.float64)).mean(-1, keepdims=True)) + epsilon)
        return x * rstd * gamma, rstd

    for scale in (1e-3, 1e-40):
        x = np.linspace(1, 2, 16) * scale
        assert_cause(judged("rms_norm", rms_norm, of((2, 8), (8,)), data=[x]), "attr-path")


def test_a_nan_that_lies_in_a_skipped_tail_is_not_blamed():
    def reduce_max(x, axes, **_):
        return x[..., : x.shape[-1] // 8 * 8].max(-1)

    x = [[*range(10), np.nan]]
    assert_cause(judged("reduce_max", reduce_max, along_rows((1, 11)), data=[x]), "last-tile")


ELEMENTWISE = {
    "approximation": ("erf", lambda x: special.erf(x * np.float32(1.0002)), [0.3, 0.9, 1.5]),
    "saturation": ("softplus", lambda x: np.logaddexp(np.minimum(x, 20), 0), [1, 500]),
    "cancel": ("log1p", lambda x: np.log(1 + x), [1e-10, 1e-4]),
    "narrow-path": ("floor", lambda x: np.floor(x).astype(np.int32), [1.5, 1e12]),
}


@pytest.mark.parametrize("defect", ELEMENTWISE)
def test_an_elementwise_defect_is_named(defect):
    op, kernel, x = ELEMENTWISE[defect]
    assert_cause(judged(op, kernel, of((len(x),)), data=[x]), defect)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_steady_error_near_zero_is_no_cancellation(dtype):
    x = [1e-20, 1e-7]
    result = judged("erf", lambda x: special.erf(work(x)) + 1e-7, of((2,)), dtype, data=[x])
    assert_cause(result, "approximation", "1e-07")


def test_a_clamp_in_a_flat_tail_is_no_cancellation():
    def sigmoid(x):
        return special.expit(np.clip(x.astype(np.float64), -16, 16))

    assert_cause(judged("sigmoid", sigmoid, of((2,)), data=[[-40, -np.inf]]), "saturation", "-16")


def test_a_wrong_factor_for_one_dtype_is_no_rounding():
    def swish(x, scale):
        return opref.swish(work(x), scale) * (1.01 if x.dtype == np.float16 else 1)

    result = judged("swish", swish, of((30,)), "float16", data=[np.linspace(-0.3, 0.3, 30)])
    assert_cause(result, None, "right in float32")


def test_broadcasting_is_named():
    result = judged("add", lambda a, b: a + np.resize(b, a.shape), of((4, 8), (4, 1)))
    assert_cause(result, "broadcast", "input x2")


def test_a_range_that_fits_no_class_is_given_as_observed():
    result = judged("neg", lambda x: np.where((x > 3) & (x < 7), x, -x), of((2,)), data=[[1, 5]])
    assert_cause(result, None, "wrong for x between 3 and 7")


def test_a_mild_defect_is_not_given_as_the_cause_of_a_grave_one():
    def neg(x):
        return np.where(x == 5, 1, 0 - x)

    result = judged("neg", neg, of((3,)), data=[[0, 0, 5]])
    assert result.severity == "wrong"
    assert not [f for f in result.findings if f.kind == "cause" and f.detail["class"]]


def test_a_mild_defect_does_not_hide_the_cause_of_a_grave_one():
    def erf(x):
        y = special.erf(x * np.float32(1.00002))
        y[x.size // 32 * 32 :] = 0
        return y

    assert_cause(judged("erf", erf, of((70,))), "last-tile")


def test_a_result_that_is_off_everywhere_is_given_no_range():
    result = judged("tanh", lambda x: np.tanh(x) * np.float32(1.1), of((300,)))
    assert_cause(result, None, "each wrong result is 1.1 times the right one")


def test_adding_to_the_old_output_is_not_taken_for_leaving_it_untouched():
    class Accumulates(faulty.Function):
        def run(self, call):
            call.outputs[0].array[...] += np.abs(call.inputs[0].array)

    op = opref.get("abs")
    case = sample_case(op, "abs", of((9,)), op.signatures[0])
    with np.errstate(all="ignore"):
        assert_cause(judge_case(case, op, Accumulates(None), Settings()), "dirty-read")


def test_controls_keep_the_scalars_of_their_case():
    def addcdiv(x, a, b, value):
        return x + (work(value) * work(a)).astype(x.dtype) / b

    sample = of((), (2, 3), (2, 3), (1,))
    for seed in range(8):
        result = judged("addcdiv", addcdiv, sample, "float16", seed=seed)
        assert_cause(result, "own-dtype")


def test_a_comparison_by_subtraction_overflows():
    x = [[2**31 - 1, 3], [-2, 4]]
    result = judged("less", lambda a, b: a - b < 0, of((2,), (2,)), "int32", data=x)
    assert_cause(result, "mid-overflow", "difference overflows int32")


def test_a_slip_that_spares_only_matrices_is_no_limit_of_rank():
    def transpose(x, order):
        return np.ravel(x.transpose(np.argsort(order % x.ndim)))

    sample = Sample(((2, 3, 4, 2, 3), (5,)), {}, {"perm": [1, 2, 3, 4, 0]})
    assert_cause(judged("transpose", transpose, sample), None, "check the formula")


def test_an_integer_that_is_cut_before_it_is_compared_is_named():
    x = [[2**40, 3], [5, 2**33]]
    result = judged(
        "less", lambda a, b: a.astype("i4") < b.astype("i4"), of((2,), (2,)), "int64", data=x
    )
    assert_cause(result, "narrow-path", "int32")


def test_a_running_minimum_that_starts_at_the_largest_int32_is_named():
    def reduce_min(x, axes, **_):
        return x.min(-1, initial=2**31 - 1)

    result = judged("reduce_min", reduce_min, along_rows((1, 2)), "int64", data=[[2**40, 2**41]])
    assert_cause(result, "reduce-seed")


def test_a_running_maximum_that_starts_near_its_inputs_is_no_rounding():
    def reduce_max(x, axes, **_):
        return x.max(-1, initial=-1e4)

    for row in ([-10_001, -10_002], [-np.inf, -np.inf]):
        result = judged("reduce_max", reduce_max, along_rows((1, 2)), data=[[row]])
        assert_cause(result, "reduce-seed", "gives -10000")


def test_an_overflow_of_a_huge_factor_is_no_cancellation():
    def softplus_grad(dy, x, **_):
        return np.where(x > 20, dy, dy * np.exp(x) / (1 + np.exp(x)))

    result = judged(
        "softplus_v2_grad", softplus_grad, of((1,), (1,)), "float64", data=[[1e308], [1]]
    )
    assert_cause(result, "mid-overflow")


def test_a_few_terms_too_many_are_found_in_float32():
    def matmul(a, b, *_, **__):
        return work(a) @ work(b) + (work(a[:, :30]) @ work(b[:30]) if len(b) % 32 else 0)

    ones = [np.ones((2, 4098)), np.ones((4098, 2))]
    result = judged("mat_mul_v3", matmul, product(2, 4098, 2), "bfloat16", data=ones)
    assert_cause(result, "last-tile")


def swi_glu_of_swapped_halves(x, dim=-1):
    with np.errstate(all="ignore"):
        return opref.swi_glu(np.concatenate(np.split(x, 2, dim)[::-1], dim), dim=dim)


def mse_loss_grad_without_the_two(*inputs, **attrs):
    return work(opref.mse_loss_grad(*inputs, **attrs)) / 2


@pytest.mark.parametrize(
    ("op", "kernel", "other"),
    [
        ("swi_glu", swi_glu_of_swapped_halves, "probe/*/rank/*"),
        ("mse_loss_grad", mse_loss_grad_without_the_two, "probe/*/crossed/*/predict-row,N=2,*"),
    ],
)
def test_another_formula_gets_no_class_on_any_data(op, kernel, other):
    def rounded(*inputs, **attrs):
        return kernel(*inputs, **attrs).astype(inputs[0].dtype)

    report = opconform.verify(rounded, op, dtypes=["float16"], cases=["probe/*/value/*", other])
    assert {failure.cause for failure in report.failures} == {None}
    assert "check the formula" in str(report)


def test_a_few_extreme_integers_show_that_they_pass_through_a_float():
    def kernel(x):
        return np.abs(x.astype(np.float32)).astype(np.int64)

    result = judged("abs", kernel, of((2,)), "int64", data=[[1 - 2**63, 2**63 - 1]])
    assert_cause(result, "narrow-path", "float32")


def test_a_float32_result_that_is_rounded_to_its_input_s_dtype_is_named():
    def softmax(x, **_):
        return special.softmax(work(x), -1).astype(x.dtype)

    sample = of((3, 40), half_to_float=True)
    result = judged("softmax_v2", softmax, sample, "float16", output="float32")
    assert_cause(result, "narrow-path", "float16")


@opconform.reference(shapes="M N", outputs=("int8",))
def quantised(x):
    return x * 60


@pytest.mark.parametrize(
    ("kernel", "defect"),
    [(lambda x: np.trunc(x * 60), "truncate"), (lambda x: np.rint(x * 59.6), None)],
)
def test_a_quantiser_that_drops_the_fraction_is_told_from_a_small_scale(kernel, defect):
    result = judged(quantised, kernel, of((8, 64)))
    assert result.status == "fail"
    assert getattr(cause_of(result), "defect", None) == defect


def test_a_cancellation_is_found_behind_a_scale():
    @opconform.reference(shapes="N")
    def softcap(x, cap=30.0):
        return cap * np.tanh(x / cap)

    def kernel(x, cap):
        return np.float32(cap) * (2 * special.expit(2 * x / np.float32(cap)) - 1)

    assert_cause(judged(softcap, kernel, of((200,), cap=30.0)), "cancel")


def test_a_wrong_sum_that_an_activation_turns_into_zero_is_no_overflow():
    @opconform.reference(shapes="M K")
    def gated(x):
        total = x.sum(-1)
        return total / (1 + np.exp(-total))

    def kernel(x):
        total = work(x[:, 1:]).sum(-1)
        return total * special.expit(total)

    result = judged(gated, kernel, of((1, 3)), data=[[[900, -400, -400]]])
    assert result.status == "fail"
    assert "overflow" not in str(cause_of(result))

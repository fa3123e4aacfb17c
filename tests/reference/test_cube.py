"""The modes of CANN's products and convolutions that their second implementations do not reach."""

import math

import numpy as np
import pytest

import opref
from opref.bounds import rejected
from opref.dtypes import dtype_name, round_to
from opref.spec import Spec

V3, V4 = opref.quant_batch_matmul_v3, opref.quant_batch_matmul_v4
WEIGHTS = opref.weight_quant_batch_matmul_v2


def estimate(op, dtype, *inputs, **attrs):
    inputs = [*inputs, *[None] * (len(op.inputs) - len(inputs))]
    specs = [None if x is None else Spec(x.shape, dtype_name(x.dtype), x) for x in inputs]
    call = op.plan(specs, attrs, [dtype] * len(op.outputs))
    return op.evaluate(call, inputs)[0]


def values(*arguments, **attrs):
    return estimate(*arguments, **attrs).value.tolist()


def packed(*scales, offset=0):
    return np.float32(scales).view(np.uint32).astype(np.uint64) | offset % 512 << 37


def test_a_packed_scale_has_19_bits_and_an_offset():
    x1, x2 = np.int8([[100]]), np.int8([[1, 5, -100]])
    assert values(V3, "float16", x1, x2, packed(1 + 2**-11)) == [[100, 500, -10000]]
    # 500 is first limited to 255.
    assert values(V3, "int8", x1, x2, packed(1, offset=-200)) == [[-100, 55, -128]]


def test_a_float_bias_joins_the_sum_only_of_float_codes_without_a_token_scale():
    scale, bias, one = np.float32([2]), np.float32([10]), np.float32([1])
    code, integer = round_to([[3]], "float8_e4m3fn"), np.int8([[3]])
    assert values(V3, "float16", code, code, scale, None, bias) == [[38]]
    assert values(V3, "float16", code, code, scale, None, bias, one) == [[28]]
    assert values(V3, "float16", integer, integer, scale, None, bias) == [[28]]
    assert values(V3, "int32", integer, integer, scale, None, np.int32([10])) == [[19]]


def test_only_a_scale_for_the_whole_tensor_may_be_cut_short():
    x, short = round_to([[1]], "float8_e4m3fn"), np.float32([[1, 1]])
    for count in (1, 2):
        found = estimate(V3, "float32", x, x.repeat(2, 1), np.float32([1 + 2**-11] * count))
        assert rejected(found, short).any() == (count == 2)


@pytest.mark.parametrize("flips", [(False, False), (False, True), (True, False), (True, True)])
def test_microscaling_blocks_stand_in_pairs(flips):
    """Three blocks and one of padding, whose scales are distinct powers."""
    ones, powers = np.ones((2, 70)), 2.0 ** np.arange(8).reshape(2, 2, 2)
    x1, x2 = (
        round_to(x, "float4_e2m1")
        for x in (ones.T if flips[0] else ones, ones if flips[1] else ones.T)
    )
    across = powers.swapaxes(0, 1)
    first, second = across if flips[0] else powers, powers if flips[1] else across
    first, second = (round_to(x, "float8_e8m0") for x in (first, second))
    attrs = {"transpose_x1": flips[0], "transpose_x2": flips[1]}
    total = 32 * 1 + 32 * 4 + 6 * 16
    expected = [[total, 16 * total], [16 * total, 256 * total]]
    assert values(V3, "float32", x1, x2, second, None, None, first, **attrs) == expected


def test_weights_with_a_16_bit_scale_are_rounded_to_the_codes_of_x1():
    x1, x2 = round_to([[1]], "float8_e4m3fn"), round_to([[3]], "float4_e2m1")
    inputs = x1, x2, None, None, np.float16([[1.1]]), packed(2)
    assert values(V4, "float16", *inputs) == [[2 * 3.25]]


def test_int4_codes_lose_their_offset():
    x1, x2 = round_to([[1, 2]], "int4"), round_to([[3, 4]], "int4")
    scales = np.float32([[0.5]]), np.float32([[1], [10]])
    inputs = x1, x2, None, *scales, None, None, np.float16([[1], [2]])
    assert values(V4, "float16", *inputs, transpose_x2=True) == [[(2 + 2 * 2 * 10) / 2]]


def test_a_word_holds_eight_weights_from_its_lowest_bits_up():
    x, word, scale = np.float16([[1]]), np.uint32([[0x0F98_7321]]), np.float16([1])
    assert values(WEIGHTS, "float16", x, word.view(np.int32), scale) == [
        [1, 2, 3, 7, -8, -7, -1, 0]
    ]
    floats = [[0.5, 1, 1.5, 6, 0, -0.5, -6, 0]]
    assert values(WEIGHTS, "float16", x, word.view(np.float32), scale) == floats


def test_a_product_of_weights_is_quantised_again():
    inputs = np.float16([[2]]), np.int8([[3, 100]]), np.float16([1]), np.float16([1])
    assert values(WEIGHTS, "int8", *inputs, np.float32([0.75]), np.float32([-1])) == [[5, 127]]


@pytest.mark.parametrize(
    ("step", "x3", "expected"),
    [
        ("add", [5], 4),
        ("mul", [5], -5),
        ("gelu_erf", None, -math.erfc(0.5**0.5) / 2),
        ("gelu_tanh", None, -(1 - math.tanh((2 / math.pi) ** 0.5 * 1.044715)) / 2),
    ],
)
def test_each_fused_step(step, x3, expected):
    inputs = np.float32([[2]]), np.float32([[-1]]), np.float32([1]), x3 and np.float32(x3)
    found = values(opref.fused_mat_mul, "float32", *inputs, fused_op_type=step)
    assert found == [[pytest.approx(expected, 1e-12)]]


def test_16cast32_widens_the_result():
    x = np.float16([[1025]])
    assert opref.fused_mat_mul(x, x, fused_op_type="16cast32").tolist() == [[1025**2]]


def test_hf32_is_allowed_only_where_it_is_enabled():
    x, short = np.full((1, 1, 1, 1), 1 + 2**-11, np.float32), np.ones((1, 1, 1, 1), np.float32)
    for enabled in (False, True):
        found = estimate(opref.conv2dv2, "float32", x, x, strides=(1,) * 4, enable_hf32=enabled)
        assert rejected(found, short).any() != enabled


def test_an_int8_image_is_rectified_before_its_offset():
    x, filters = np.int8([[[[4, -4]]]]), np.ones((2, 1, 1, 1), np.int8)
    inputs = x, filters, None, None, packed(2, -2, offset=-100)
    found = values(opref.extend_conv2d, "int8", *inputs, strides=(1,) * 4, enable_relu0=True)
    assert found == [[[[-92, -100]], [[-100, -92]]]]


def test_output_padding_settles_a_size_that_is_left_open():
    x, attrs = np.ones((1, 1, 1, 1, 2), np.float32), {"pads": (0,) * 6, "data_format": "NCDHW"}
    attrs |= {"strides": (1, 1, 1, 1, 2), "output_padding": (0, 0, 0, 0, 1)}
    assert opref.conv3d_transpose_v2([0] * 5, x, x, **attrs).ravel().tolist() == [1, 1, 1, 1, 0]

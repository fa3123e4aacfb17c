"""The conventions of the quantisers and their products, on values that are worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest

import opref
from opref.bounds import rejected
from opref.dtypes import bits, dtype_name, round_to, widen
from opref.spec import Spec

F32, I8, U8 = np.float32, np.int8, np.uint8
E4M3, E2M1 = "float8_e4m3fn", "float4_e2m1"


def listed(x):
    return widen(x).tolist()


def admitted(op, inputs, outputs, variant=None, **attrs):
    """For each of a kernel's outputs, which elements pass."""
    call = op.plan([x if x is None else Spec(x.shape, dtype_name(x.dtype)) for x in inputs], attrs)
    found = op.evaluate(replace(call, observed=tuple(outputs)), inputs, variant)
    return [(~rejected(e, got)).tolist() for e, got in zip(found, outputs, strict=True)]


def test_gates_by_side_and_order():
    x = F32([-1, 2, 3, 4])
    assert listed(opref.gated_activation(x, "relu")) == [0, 8]
    assert listed(opref.gated_activation(x, "relu", activate_left=False)) == [-3, 8]
    assert listed(opref.gated_activation(x, "relu", interleaved=True)) == [0, 12]
    np.testing.assert_array_equal(opref.gated_activation(x), opref.swi_glu(x))


def test_the_clipped_gate_of_gpt_oss_has_no_lower_limit():
    y = opref.gated_activation(F32([9, -9, -9, 9]), interleaved=True, alpha=0, limit=7, bias=1)
    assert listed(y) == [7 / 2 * -6, -9 / 2 * 8]


@pytest.mark.parametrize(
    ("variant", "codes"),
    [
        (None, [1, 3, 3, 0, 255]),
        ("offset_first", [2, 2, 4, 0, 255]),
        ("ties_away", [2, 3, 4, 0, 255]),
        ("multiply", [3, 7, 11, 0, 255]),
    ],
)
def test_ties_and_the_zero_point(variant, codes):
    y = opref.quantize(F32([1, 3, 5, -9, np.inf]), F32(2), U8(1), variant=variant)
    assert (y.tolist(), y.dtype) == (codes, U8)


@pytest.mark.parametrize(
    ("dtype", "top"), [(E4M3, 448), ("float8_e5m2", 57344), ("float8_e4m3fnuz", 240), ("int4", 7)]
)
def test_codes_saturate(dtype, top):
    assert listed(opref.quantize(F32([1e6, np.inf]), F32(1), dtype=dtype)) == [top, top]


def test_a_stated_dtype_does_not_give_way_to_the_zero_point():
    with pytest.raises(opref.Refused, match="with dtype=int8"):
        opref.quantize(F32([1]), F32(1), U8(0), dtype="int8")


def test_one_step_passes_only_near_a_tie_and_never_at_a_power_of_two():
    x, scale = F32([7.5, 7.5, 7.49, 2.5, 2.5]), F32([3, 3, 3, 1, 1])
    (passes,) = admitted(opref.quantize, [x, scale, None], [I8([2, 3, 3, 2, 3])])
    assert passes == [True, True, False, True, False]


def test_scales_along_an_axis_and_in_blocks():
    codes = np.ones((2, 3), I8)
    assert listed(opref.dequantize(codes, F32([1, 2]), axis=0)) == [[1, 1, 1], [2, 2, 2]]
    assert listed(opref.dequantize(codes, F32([[1, 2]]), block_size=2)) == [[1, 1, 2]] * 2
    assert listed(opref.dequantize(U8([0]), F32(2), U8(200))) == [-400]
    with pytest.raises(opref.Refused, match="3 elements are not 2 equal blocks"):
        opref.dequantize(codes, F32([[1, 2]]))


def test_dynamic_scales_by_block_with_floor_and_cap():
    x = F32([[254, 1, 0], [-127, 3, 508]])
    assert listed(opref.dynamic_quant(x)[1]) == [2, 4]
    assert listed(opref.dynamic_quant(x, block_shape=(0, 0))[1]) == 4
    assert listed(opref.dynamic_quant(x, block_shape=(1, 2), min_scale=0.5)[1]) == [
        [2, 0.5],
        [1, 4],
    ]
    assert listed(opref.dynamic_quant(x, cap=127)[0]) == [[127, 1, 0], [-127, 3, 127]]


@pytest.mark.parametrize(
    ("scale", "code", "passes"),
    [
        *[(0, 0, True), (1, 0, True), (1e-12, 0, True), (0, 448, True)],
        *[(1, 1, False), (0, np.nan, False), (np.nan, 0, False), (np.inf, 0, False)],
    ],
)
def test_a_block_of_zeros_must_dequantise_to_zeros(scale, code, passes):
    outputs = [round_to([[float(code)]], E4M3), F32([scale])]
    found = admitted(opref.dynamic_quant, [F32([[0]]), None], outputs, dst_type=E4M3)
    assert (found == [[[True]], [True]]) == passes


@pytest.mark.parametrize(
    ("rule", "exponents"),
    [("floor", [0, 0, 0]), ("rceil", [0, 1, 1]), ("ceil", [1, 1, 1]), ("even", [0, 0, 1])],
)
def test_the_exponent_rules_of_mx(rule, exponents):
    _, scale = opref.mx_quant(F32([[5], [6.5], [7.5], [0], [np.nan]]), E2M1, scale_rule=rule)
    assert bits(scale).ravel().tolist() == [*(127 + e for e in exponents), 0, 255]


@pytest.mark.parametrize(
    ("mode", "codes"),
    [("rint", [0, 1, -2, 4]), ("round", [0.5, 1.5, -3, 6]), ("floor", [0, 1, -3, 4])],
)
def test_the_ties_of_float4(mode, codes):
    assert listed(opref.mx_quant(F32([0.25, 1.25, -2.5, 5]), E2M1, round_mode=mode)[0]) == codes


def test_nvfp4_uses_the_rounded_scale():
    x = F32([[6.3, 2.55, *[0] * 14]])  # 6.3 / 6 rounds to 1, and 2.55 / 1.05 would round to 2
    codes, scale = opref.nvfp4_quant(x, 1.0)
    assert (listed(codes)[0][:2], listed(scale)) == ([6, 3], [[1]])
    assert listed(opref.nvfp4_quant(x, 4.0, variant="inverse_global_scale")[1]) == [[4]]


def test_swizzled_scales_lie_in_padded_tiles():
    x = np.zeros((130, 80), F32)
    x[33, 16], x[0, 64], x[129, 0] = 6, 12, 18
    scale = widen(opref.nvfp4_quant(x, 1.0, swizzled=True)[1])
    assert scale.shape == (256, 8)
    assert {int(i): scale.flat[i] for i in np.flatnonzero(scale)} == {21: 1, 512: 2, 1040: 3}


def test_the_norm_is_that_of_the_unrounded_sum():
    x, residual, gamma = (round_to(v, "bfloat16") for v in ([1, 1], [3 / 512, 0], [1, 1]))
    _, scale, r = opref.add_rms_norm_quant(x, residual, gamma, epsilon=0)
    _, rounded, _ = opref.add_rms_norm_quant(x, residual, gamma, epsilon=0, variant="rounded_sum")
    assert listed(r) == [1 + 1 / 128, 1]
    for found, top in ((scale, 1 + 3 / 512), (rounded, 1 + 1 / 128)):
        assert found == F32(top / np.sqrt((top**2 + 1) / 2) / 127)


def test_an_integer_bias_is_scaled_and_a_float_one_is_not():
    a, b, half = U8([[255, 255]]), I8([[127], [127]]), F32(0.5)
    assert listed(opref.scaled_matmul(a, b, out_dtype="int32")) == [[64770]]
    assert listed(opref.scaled_matmul(a, b, half, bias=np.int32([30]))) == [[32400]]
    assert listed(opref.scaled_matmul(a, b, half, bias=F32([30]))) == [[32415]]
    assert listed(opref.scaled_matmul(a, b, F32([[1, 2]]), zero_a=U8(254))) == [[127 * 3]]


def test_a_short_accumulator_passes_only_as_a_variant():
    a = round_to([[256.0, *[2**-6] * 255]], E4M3)
    inputs, lost = [a, round_to(np.ones((256, 1)), E4M3), *[None] * 5], [F32([[256]])]
    verdicts = [
        admitted(opref.scaled_matmul, inputs, lost, variant)[0][0][0]
        for variant in (None, "short_accumulator")
    ]
    assert verdicts == [False, True]


def test_packing_orders_and_the_added_offset():
    x, one = np.eye(32, dtype=F32)[[0, 1, 16]], F32(1)
    w = U8([[0x21], [0x43], *[[0x65]] * 14])
    assert listed(opref.weight_only_matmul(x, w, one, packing="neighbours")) == [[-7], [-6], [-3]]
    assert listed(opref.weight_only_matmul(x, w, one, packing="halves")) == [[-7], [-5], [-6]]
    inputs = F32([[1]]), I8([[5]]), F32(2), F32(3)
    assert listed(opref.weight_only_matmul(*inputs)) == [[4]]
    assert listed(opref.weight_only_matmul(*inputs, variant="added_offset")) == [[16]]


def test_groups_as_ends_or_counts():
    x, w = np.ones((4, 1), F32), F32([[[1]], [[2]], [[3]]])
    for groups, kind in (([1, 1, 3], 0), ([1, 0, 2], 1)):
        inputs = [x, w, np.int32(groups), None]
        (passes,) = admitted(
            opref.grouped_matmul, inputs, [F32([[1], [3], [2], [9]])], group_list_type=kind
        )
        assert passes == [[True], [True], [False], [True]]
    x[3] = np.nan
    assert listed(opref.grouped_matmul_grad(x, x, np.int32([1, 1, 3]))) == [[[1]], [[0]], [[2]]]

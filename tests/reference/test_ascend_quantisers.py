"""CANN's quantisers and trans_data: where things lie, and which slips their bounds catch."""

from dataclasses import replace

import numpy as np
import pytest

import opref
from opconform._model.formats import BLOCKED_FORMATS, Blocking
from opref.bounds import rejected
from opref.dtypes import bits, dtype_name, round_to, widen
from opref.spec import Spec

RNG = np.random.default_rng(0)


def wrong(op, inputs, outputs, **attrs):
    """For each output, whether the contract rejects it."""
    call = op.plan(
        [x if x is None else Spec(x.shape, dtype_name(x.dtype), x) for x in inputs], attrs
    )
    got = tuple(round_to(x, spec.dtype) for x, spec in zip(outputs, call.outputs, strict=True))
    estimates = op.evaluate(replace(call, observed=got), inputs)
    return [bool(rejected(each, x).any()) for each, x in zip(estimates, got, strict=True)]


@pytest.mark.parametrize(
    ("plain", "blocked", "shape", "block", "groups"),
    [
        ("ND", "FRACTAL_NZ", (2, 20, 35), 8, 1),
        ("NHWC", "NC1HWC0", (2, 3, 5, 19), 8, 1),
        ("NDHWC", "NDC1HWC0", (2, 2, 3, 1, 19), 16, 1),
        ("HWCN", "FRACTAL_Z", (3, 2, 4, 48), 16, 6),
        ("NCHW", "FRACTAL_Z", (40, 1, 3, 3), 8, 40),
        ("DHWCN", "FRACTAL_Z_3D", (2, 1, 3, 5, 18), 16, 3),
    ],
)
def test_trans_data_and_the_harness_store_alike(plain, blocked, shape, block, groups):
    x = RNG.uniform(1, 2, shape).astype(np.float32)
    blocking = Blocking(None if plain == "ND" else plain, block, groups)
    stored = BLOCKED_FORMATS[blocked].blocked(blocking).arrange(x)
    there = {"src_format": plain, "dst_format": blocked, "dst_shape": stored.shape}
    np.testing.assert_array_equal(opref.trans_data(x, groups=groups, **there), stored)
    back = {"src_format": blocked, "dst_format": plain, "dst_shape": shape}
    dirty = np.where(stored == 0, np.float32("nan"), stored)
    np.testing.assert_array_equal(opref.trans_data(dirty, groups=groups, **back), x)


def test_scales_of_neighbouring_blocks_lie_side_by_side():
    x = np.float16(np.repeat([[4, 8], [16, 32], [64, np.inf]], 32, axis=0))
    _, scales = opref.dynamic_mx_quant(x, axis=0)
    assert bits(scales).tolist() == [[[127, 129], [128, 130]], [[131, 0], [255, 0]]]


def test_a_group_starts_its_own_blocks_and_the_gaps_are_free():
    x, ends = np.float16([[1], [2], [4], [8], [16]]), np.int32([1, 1, 5])
    how = {"row_block_size": 2, "dst_type": "hifloat8"}
    codes = np.array([[1], [0.5], [1], [0.5], [1]]) * 2**15
    scales = np.array([[1], [np.nan], [4], [16], [np.nan]]) / 2**15
    op = opref.grouped_dynamic_block_quant
    assert wrong(op, [x, ends], [codes, scales], **how) == [False, False]
    assert wrong(op, [x, ends], [codes, scales[[0, 2, 3, 1, 4]]], **how) == [False, True]


@pytest.mark.parametrize(("slip", "due"), [("", False), ("sides", True), ("late bias", True)])
def test_a_float32_dequant_swiglu_quant_passes_unless_it_slips(slip, due):
    x, bias = RNG.integers(-40, 40, (9, 64), np.int32), RNG.integers(-9, 9, 64, np.int32)
    weight = RNG.uniform(0.05, 0.2, 64).astype(np.float32)
    sums = np.float32(x) * weight + np.float32(bias) * (1 if slip == "late bias" else weight)
    sums = sums if slip else np.float32(x + bias) * weight
    linear, gate = np.split(sums, 2, -1)[:: -1 if slip == "sides" else 1]
    values = gate / (1 + np.exp(-gate)) * linear
    scale = np.abs(values).max(-1) / np.float32(127)
    inputs, outputs = [x, weight, None, bias, None, None, None], [values / scale[:, None], scale]
    assert wrong(opref.dequant_swiglu_quant, inputs, outputs, quant_mode="dynamic") == [due, due]


def test_hifloat8_codes_saturate_and_take_ties_away_from_zero():
    x, how = np.float32([1.0625, -18, 1e6]), {"scale": 1.0, "offset": 0.0, "dst_type": "hifloat8"}
    assert widen(opref.ascend_quant(x, **how)).tolist() == [1.125, -20, 32768]
    assert wrong(opref.ascend_quant, [x], [[1.125, -20, np.inf]], **how) == [True]


def test_an_update_leaves_the_rest_of_a_cache_alone():
    var, updates = np.ones((2, 3, 2), np.int8), np.float16([[[4, -6]]])
    inputs = [var, np.int32([[1, 2]]), updates, np.float32([2, 2]), None]
    due = var.copy()
    due[1, 2] = 2, -3
    assert wrong(opref.quant_update_scatter, inputs, [due]) == [False]
    due[0, 0, 0] = 0
    assert wrong(opref.quant_update_scatter, inputs, [due]) == [True]

"""RoPE, the gated activations and the quantisers, on what their probes do not reach."""

import numpy as np
import pytest

import opref
from opnative import nd
from opref.dtypes import DTYPES, from_bits

E4M3 = "float8_e4m3fn"
ONE = np.ones((), np.float32)


def same_codes(mine, theirs):
    """Bit for bit, but for the sign of a NaN."""
    assert mine.dtype == theirs.dtype
    is_nan = np.isnan(theirs.astype(np.float32))
    np.testing.assert_array_equal(np.isnan(mine.astype(np.float32)), is_nan)
    assert mine[~is_nan].tobytes() == theirs[~is_nan].tobytes()


@pytest.mark.parametrize("saturate", [True, False])
def test_float8_codes_equal_a_cast_at_every_tie_and_beside_it(saturate):
    ties = np.arange(2**16, dtype=np.uint32) << 16
    x = np.concatenate([ties, ties + 1, ties - 1]).view(np.float32)
    with np.errstate(all="ignore"):
        expected = (np.clip(x, -448, 448) if saturate else x).astype(DTYPES[E4M3].numpy)
    same_codes(nd.quantize(x, ONE, dtype=E4M3, saturate=saturate), expected)


def test_every_float8_code_is_decoded():
    codes = from_bits(np.arange(256, dtype=np.uint8), E4M3)
    same_codes(nd.dequantize(codes, ONE), codes.astype(np.float32))


@pytest.mark.parametrize("block", [1, 3, 32, 64, 1000, 1031, 70_001])
def test_blocks_keep_their_scales_across_pieces(block):
    rng = np.random.default_rng(block)
    entries = (2, -(-140_005 // block))
    # Powers of two make the codes exact. The extreme ones have no normal reciprocal.
    scale = rng.choice(np.float32([2**-140, 0.25, 0.5, 1, 2, 4, 8, 2**127]), entries)
    zero = rng.integers(-5, 6, entries, np.int8)
    x = rng.integers(-300, 300, (2, 140_005)).astype(np.float32)
    over = [np.repeat(each, block, 1)[:, : x.shape[1]] for each in (scale, zero)]
    expected = np.clip(np.rint(x / over[0].astype(np.float64)) + over[1], -128, 127)
    np.testing.assert_array_equal(nd.quantize(x, scale, zero, block_size=block), expected)


def test_a_zero_point_of_31_bits_is_added_exactly():
    x, zero = np.float32([-(2**31), 0]), np.array(2**31 - 3, np.int32)
    assert nd.quantize(x, ONE, zero, out=np.zeros(2, np.int8)).tolist() == [-3, 127]


@pytest.mark.parametrize("block", [(1, 0), (0, 0), (0, 1), (1, 96), (3, 1000), (128, 128), (2, 0)])
@pytest.mark.parametrize("smoothed", [False, True])
def test_dynamic_scales_follow_their_blocks_across_pieces(block, smoothed):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 5, 8256)).astype(np.float16)
    smooth = rng.choice(np.float16([0.5, 1, 2]), 8256) if smoothed else None
    codes, scale = nd.dynamic_quant(x, smooth, block_shape=block)
    expected, exact = opref.dynamic_quant(x, smooth, block_shape=block)
    np.testing.assert_array_equal(scale, exact, strict=True)
    apart = np.abs(codes.astype(int) - expected)
    assert apart.max() <= 1
    assert apart.mean() < 1e-3


def test_a_dtype_that_is_left_out_follows_the_inputs():
    x = np.float16([[1, -2, 3]])
    for name, inputs in [
        ("quantize", (x, ONE, np.array(7, np.uint8))),
        ("dequantize", (x.astype(np.int8), np.array(0.5, np.float16))),
    ]:
        mine, theirs = (getattr(each, name)(*inputs) for each in (nd, opref))
        np.testing.assert_array_equal(mine, theirs, strict=True)


@pytest.mark.parametrize("position", [-1, 3, 2**62, -(2**63)])
def test_a_position_outside_the_tables_gives_nan(position):
    x, table = np.ones((2, 1, 5), np.float32), np.ones((3, 2), np.float32)
    y = nd.rope(x, table, table, np.array([position, 2]))
    np.testing.assert_array_equal(y[:, 0], [[np.nan] * 4 + [1], [0, 0, 2, 2, 1]])

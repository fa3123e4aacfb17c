"""What an estimate admits, just inside and just outside."""

import ml_dtypes
import numpy as np
import pytest

from opref.bounds._estimate import Estimate, rejected
from opref.dtypes import round_to


def admits(value, got, dtype=np.float32, **fields):
    return not rejected(Estimate(np.array(value, float), **fields), np.array(got, dtype)).any()


def test_an_exact_result_must_be_rounded_to_nearest_even():
    assert admits(1 + 2**-11, 1, np.float16)
    assert not admits(1 + 2**-11, 1 + 2**-10, np.float16)
    assert admits(3.14, 3.140625, ml_dtypes.bfloat16)
    assert not admits(3.14, 3.125, ml_dtypes.bfloat16)


def test_the_error_counts_float32_roundings_whatever_the_storage():
    assert admits(1, 1 + 2**-22, error=4.0)
    assert not admits(1, 1 + 3 * 2**-23, error=4.0)
    assert not admits(1, 1 + 2**-10, np.float16, error=4.0)
    assert admits(1 + 2**-11, 1 + 2**-10, np.float16, error=4.0)


def test_overflow_passes_only_where_the_interval_reaches_it():
    assert admits(65519.999, np.inf, np.float16, error=1e5)
    assert not admits(65510, np.inf, np.float16, error=1e5)
    assert not admits(1e6, 65504, np.float16, error=1e6)


def test_special_values_are_judged_by_rule():
    assert admits(np.nan, -np.nan)
    assert not admits(np.nan, 0, error=np.inf)
    assert not admits(1, np.nan, error=np.inf)
    assert not admits(0.0, -0.0)
    assert not admits(0.0, -0.0, error=0.0)
    assert admits(0.0, -0.0, error=1.0)
    assert admits(0.0, -0.0, signed_zero=False)
    assert not admits(1e-40, 0, error=1e-39)


def test_what_is_left_open_passes():
    assert admits(1, np.nan, unspecified=True)
    assert admits(1, 2, alternatives=(np.array(2.0),))
    assert not admits(1, 3, alternatives=(np.array(2.0),))


@pytest.mark.parametrize("sign", [1, -1])
def test_bfloat16_is_rounded_once(sign):
    tie = 1 + 2**-8
    rounded = round_to(sign * np.array([tie - 2**-40, tie, tie + 2**-40]), "bfloat16")
    assert rounded.astype(float).tolist() == [sign, sign, sign * (1 + 2**-7)]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_limit_past_the_range_of_a_dtype_without_infinity_still_bounds(sign):
    def passes(value, slack, got):
        return admits(sign * value, sign * got, ml_dtypes.float8_e4m3fn, error=slack * 2.0**24)

    assert [passes(440, 30, got) for got in (384, 416, 448, np.nan)] == [False, True, True, True]
    assert [passes(440, 10, got) for got in (448, np.nan)] == [True, False]
    assert [passes(500, 60, got) for got in (416, 448, np.nan)] == [False, True, True]
    assert [passes(500, 10, got) for got in (448, np.nan)] == [False, True]

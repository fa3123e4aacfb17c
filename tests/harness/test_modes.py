"""TTK's comparison rules, each just inside and just outside its limit."""

import numpy as np
import pytest

from opconform._checks.modes import MODES, compare
from opconform._model.case import Tolerance
from opref.bounds import Estimate


def passes(mode, changes, golden=1.0, dtype=np.float32, **tolerance):
    """1,000 elements equal to `golden`, of which the first are replaced by `changes`."""
    got = np.full(1000, golden, dtype)
    got[: len(changes)] = changes
    value = np.full(1000, golden, np.float64 if np.dtype(dtype).kind == "f" else dtype)
    return compare(mode, Estimate(value), got, Tolerance(**tolerance)) is None


@pytest.mark.parametrize("mode", MODES)
def test_equal_values_pass_and_integers_must_be_equal(mode):
    assert passes(mode, [])
    assert passes(mode, [], 10**6, np.int32)
    assert not passes(mode, [10**6 + 1], 10**6, np.int32, rtol=0.5, ptol=0.5)


def test_close_reads_the_pair_as_rtol_and_a_share_of_elements():
    assert passes("close", [1.009] * 1000, rtol=0.01, ptol=0)
    assert not passes("close", [1.011], rtol=0.01, ptol=0)
    assert passes("close", [np.nan, 1e9, 0], rtol=0.01, ptol=0.003)
    assert not passes("close", [1e9] * 4, rtol=0.01, ptol=0.003)
    assert passes("close", [1.4], rtol=0, ptol=0, atol=0.5)
    assert passes("close", [1.00009])
    assert not passes("close", [1.0002])


def test_mixed_allows_one_percent_up_to_a_cap():
    assert passes("mixed", [1.0009] * 1000)
    assert passes("mixed", [1.009] * 10)
    assert not passes("mixed", [1.009] * 11)
    assert not passes("mixed", [1.011])
    assert not passes("mixed", [np.nan])
    assert passes("mixed", [2**20 + 4], 2.0**20)  # 32 ULP
    assert not passes("mixed", [2**20 + 4.125], 2.0**20)


def test_binary_tells_the_zeros_apart_but_not_nans():
    assert not passes("binary", [-0.0], 0.0)
    assert passes("binary", [-np.nan], np.nan)


def test_cosine_ignores_scale_and_fails_on_zeros_and_nan():
    assert passes("cosine", [3.0] * 1000)
    assert not passes("cosine", [-1.0] * 10)
    assert passes("cosine", [-1.0] * 10, rtol=0.03)
    assert not passes("cosine", [], 0.0)
    assert not passes("cosine", [], np.nan)


@pytest.mark.parametrize("mode", ["bound", "close", "mixed"])
def test_an_infinity_matches_only_itself(mode):
    assert passes(mode, [], np.inf)
    assert not passes(mode, [-np.inf], np.inf)
    assert not passes(mode, [3e38], np.inf)

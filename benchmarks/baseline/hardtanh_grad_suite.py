"""The suite that people write by hand, which `benchmarks/harness.py` times opconform against."""

import os

import numpy as np
import pytest

from opnative import nd

CASES, ELEMENTS = int(os.environ["CASES"]), int(os.environ["ELEMENTS"])


@pytest.mark.parametrize("seed", range(CASES))
def test_hardtanh_grad(seed):
    rng = np.random.default_rng(seed)
    x, grad = (rng.uniform(-2, 2, ELEMENTS).astype(np.float16) for _ in range(2))
    golden = np.where((x <= -1) | (x >= 1), np.float16(0), grad)
    np.testing.assert_allclose(nd.hardtanh_grad(x, grad), golden, rtol=1e-3, atol=1e-5)

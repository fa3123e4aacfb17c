"""A sampler with the right histogram can still be wrong."""

import numpy as np
import pytest

import opref
from opconform._probes import probes
from opref._ops.random._goodness_of_fit import misfit
from support.kernels import judge, kinds


def independent(rng, size):
    return rng.random(size)


SAMPLERS = {
    "sorted": lambda rng, size: np.sort(rng.random(size)),
    "tiles share a seed": lambda rng, size: np.resize(rng.random(4096), size),
    "threads share a seed": lambda rng, size: np.resize(rng.random(-(-size // 3)), size),
    "each draw twice": lambda rng, size: rng.random(size).repeat(2)[:size],
    "mirrored pairs": lambda rng, size: np.ravel([x := rng.random(size), 1 - x], "F")[:size],
    "ignores the seed": lambda rng, size: np.random.default_rng(1).random(size),
}


def findings(sampler):
    def kernel(call):
        out, attrs = call.outputs[0].array, call.attrs
        unit = sampler(np.random.default_rng(attrs["seed"] % 2**32), out.size).reshape(out.shape)
        out[...] = attrs["low"] + unit * (attrs["high"] - attrs["low"])

    cases = probes(opref.get("uniform_like"), ["size", "cache"])
    return {kind for case in cases for kind in kinds(judge(case, kernel))}


def test_independent_draws_pass():
    assert findings(independent) == set()


@pytest.mark.parametrize("name", SAMPLERS)
def test_dependent_draws_fail(name):
    assert findings(SAMPLERS[name]) == {"distribution"}


@pytest.mark.parametrize("chance", [0.02, 0.5, 0.9])
def test_a_lopsided_coin_raises_no_alarm(chance):
    rng = np.random.default_rng(0)
    for size in (2, 30, 5000) * 100:
        draws = (rng.random(size) > chance).astype(int)
        assert misfit(draws, lambda at: np.full(at.shape, chance), np.array([0])) is None

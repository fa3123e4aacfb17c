"""The elementwise kernels with several inputs keep their contracts, on each instruction set."""

import numpy as np
import pytest

import opref
from opnative.abi import allocate_workspace
from opref._families.general import required_attrs
from opref.bounds import rejected
from opref.dtypes import DTYPES, finfo, is_float, round_to
from opref.spec import Spec
from support.bundled import with_kernels
from support.sweeps import settings

COUNT = 4099
SEVERAL = [
    op
    for op in with_kernels()
    if op.family in ("arithmetic", "comparison", "logical", "gradient")
    and op.elementwise
    and len(op.inputs) > 1
]


def mixture(dtype, count, rng):
    """Random bit patterns, extremes and small values, shuffled so that they meet each other."""
    if dtype == "bool":
        return rng.random(count) < 0.5
    if is_float(dtype):
        info = finfo(dtype)
        sizes = np.float64([0, info.smallest_subnormal, 0.5, 1, 2, 3, info.max, np.inf, np.nan])
        extremes = round_to(rng.choice(sizes, count) * rng.choice([-1, 1], count), dtype)
    else:
        info = np.iinfo(dtype)
        extremes = rng.choice(np.array([0, info.min, info.min + 1, info.max], dtype), count)
    patterns = np.frombuffer(rng.bytes(extremes.nbytes), DTYPES[dtype].numpy)
    small = rng.normal(0, 4, count)
    small = round_to(small if is_float(dtype) else small.astype(np.int64), dtype)
    return rng.permutation(np.concatenate([patterns, extremes, small]))[:count]


def wrong_inputs(library, op, inputs, attrs, output_dtypes=None):
    specs = [None if x is None else Spec(x.shape, x.dtype.name) for x in inputs]
    call = op.plan(specs, attrs, output_dtypes)
    y = np.empty(call.outputs[0].shape, DTYPES[call.outputs[0].dtype].numpy)
    with library.plan(library.operators[op.name], inputs, [y], attrs) as plan:
        plan.run(allocate_workspace(plan.workspace_size))
    wrong = np.flatnonzero(rejected(op.evaluate(call, inputs)[0], y))
    return [[x[i % x.size] for x in inputs if x is not None] for i in wrong[:3]]


@pytest.mark.parametrize("op", SEVERAL, ids=lambda op: op.name)
def test_every_dtype_over_its_whole_range(library, op):
    rng = np.random.default_rng(0)
    calls = [(each, required_attrs(op.attrs)) for each in op.signatures if not each.optional]
    calls += [(op.signatures[0], attrs) for attrs in settings(op)]
    for signature, attrs in calls:
        parts = zip(op.inputs, signature.inputs, strict=True)
        inputs = [mixture(dtype, 1 if part.scalar else COUNT, rng) for part, dtype in parts]
        assert wrong_inputs(library, op, inputs, attrs, signature.outputs) == [], attrs
        if op.inputs[-1].optional:
            assert wrong_inputs(library, op, [*inputs[:-1], None], attrs) == [], attrs


@pytest.mark.parametrize("op", [opref.mod, opref.floor_mod, opref.floor_div], ids=lambda o: o.name)
@pytest.mark.parametrize("largest", [2**8, 2**22, 2**25])
def test_dividends_next_to_a_multiple_of_the_divisor(library, op, largest):
    rng = np.random.default_rng(0)
    divisors = np.float32(rng.normal(0, 4, COUNT))
    multiples = np.float32(rng.integers(1, largest, COUNT) * divisors)
    dividends = (multiples.view(np.int32) + rng.integers(-1, 2, COUNT, np.int32)).view(np.float32)
    assert wrong_inputs(library, op, [dividends, divisors], {}) == []

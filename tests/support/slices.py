"""Rows that strain reductions and normalisations, and the contract's verdict on results."""

import numpy as np

import opref
from opref.bounds import rejected
from opref.dtypes import round_to
from opref.spec import Spec

EDGES = [0, -0.0, 1, -1, 1e-45, -1e-40, 1e-20, 3e19, 3e38, -3e38, np.inf, -np.inf, np.nan]


def rows(length, dtype="float32", count=6, seed=0):
    """Several kinds of finite and non-finite rows, stacked."""
    rng = np.random.default_rng([seed, length])
    shape = (count, length)
    normal = rng.normal(size=shape)
    kinds = [
        normal,
        rng.uniform(0, 1, shape),
        np.full(shape, 0.1) * rng.uniform(1, 1e4, (count, 1)),
        np.sort(normal * 30),
        rng.integers(-200, 200, shape),
        normal + 10.0 ** rng.integers(1, 7, (count, 1)),
        normal * 10.0 ** rng.integers(-44, 39, (count, 1)),
        normal * 10.0 ** rng.integers(-44, 39, shape),
        rng.choice(EDGES, shape),
        np.where(rng.random(shape) < 1 / length, rng.choice(EDGES, shape), normal),
    ]
    return round_to(np.concatenate(kinds), dtype)


def refusals(name, inputs, outputs, variant=None, **attrs):
    """How many elements of the outputs the contract rejects."""
    op = opref.get(name)
    inputs = [None if x is None else np.asarray(x) for x in inputs]
    call = op.plan([None if x is None else Spec(x.shape, x.dtype.name, x) for x in inputs], attrs)
    outputs = outputs if isinstance(outputs, tuple | list) else [outputs]
    pairs = zip(op.evaluate(call, inputs, variant), outputs, call.outputs, strict=True)
    return sum(
        int(rejected(estimate, round_to(got, spec.dtype).reshape(spec.shape)).sum())
        for estimate, got, spec in pairs
    )

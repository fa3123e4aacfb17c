"""Inputs that span a float type, and the contract's verdict on results for them."""

import numpy as np

import opref
from opref._families.general import required_attrs
from opref.bounds import rejected
from opref.dtypes import DTYPES
from opref.spec import Spec

BOUNDARY_NEIGHBOURS = np.arange(-3, 4, dtype=np.int32)


def patterns(dtype, count=2**16):
    """All 16-bit patterns; or float32 spread over all patterns, with the usual range and edges."""
    if dtype != "float32":
        return np.arange(2**16, dtype=np.uint16).view(DTYPES[dtype].numpy)
    spread = np.arange(0, 2**32, 2**32 // count + 1).astype(np.uint32).view(np.float32)
    usual = np.random.default_rng(0).uniform(-1, 1, count // 4) ** 3 * 110
    edges = np.float32([0, 0.5, 1, 3, 2**-126, np.inf])
    near = (edges.view(np.int32)[:, None] + BOUNDARY_NEIGHBOURS).view(np.float32).ravel()
    return np.concatenate([spread, np.float32(usual), near, -near])


def misses(op, x, got, variant=None, **attrs):
    """The inputs whose results the contract of a unary operator rejects."""
    call = op.plan([Spec(x.shape, x.dtype.name)], attrs)
    (estimate,) = op.evaluate(call, [x], variant)
    return x[rejected(estimate, got)]


def accepted(op, attrs):
    try:
        return op.plan([Spec((), dtype) for dtype in op.signatures[0].inputs], attrs)
    except opref.Refused:
        return None


def settings(op):
    """Each sample of each attribute alone, then the n-th samples of all together."""
    found = [{attr.name: value} for attr in op.attrs for value in attr.samples]
    found += [{a.name: a.samples[n % len(a.samples)] for a in op.attrs} for n in range(3)]
    found = [required_attrs(op.attrs) | attrs for attrs in found]
    return [attrs for attrs in found if attrs and accepted(op, attrs)]

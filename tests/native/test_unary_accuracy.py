"""The unary float kernels keep their bounds over the whole range, on each instruction set."""

import numpy as np
import pytest

import opref
from opnative.abi import allocate_workspace
from opref._families.general import required_attrs
from opref.dtypes import DTYPES, FLOATS
from opref.spec import Spec
from support.bundled import with_kernels
from support.sweeps import misses, patterns, settings

UNARY = [
    op
    for op in with_kernels()
    if op.family in ("unary", "activation", "arithmetic")
    and op.elementwise
    and not op.inputs[0].many
    and op.signatures[0].inputs == ("float32",)
    and not op.signatures[0].attrs
]


def run(library, op, x, attrs):
    info = next(i for i in library.operators.values() if (i.contract or i.name) == op.name)
    y = np.empty(
        x.shape, DTYPES[op.plan([Spec(x.shape, x.dtype.name)], attrs).outputs[0].dtype].numpy
    )
    with library.plan(info, [x], [y], attrs) as plan:
        plan.run(allocate_workspace(plan.workspace_size))
    return y


@pytest.mark.parametrize("op", UNARY, ids=lambda op: op.name)
def test_the_whole_range(library, op):
    calls = [(patterns(dtype), required_attrs(op.attrs)) for dtype in FLOATS]
    calls += [(patterns("float32", 2**13), attrs) for attrs in settings(op)]
    for x, attrs in calls:
        wrong = misses(op, x, run(library, op, x, attrs), **attrs)
        assert not wrong.size, (attrs, wrong[:5])


@pytest.mark.parametrize("op", [opref.sin, opref.cos], ids=lambda op: op.name)
def test_angles_next_to_the_zeros(library, op):
    x = np.float32(np.arange(100_000) * np.pi / 2)
    assert not misses(op, x, run(library, op, x, {})).size

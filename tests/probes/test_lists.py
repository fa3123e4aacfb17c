"""The probes of lists catch the faults of kernels that split their members among launches."""

import functools

import numpy as np
import pytest

import opref
from opconform._judge.check_case import check_case
from opconform._model.settings import Settings
from opconform._probes import probes
from support.kernels import Kernel, kinds, right

LAUNCH = 48  # members


@functools.cache
def unlike(name):
    cases = probes(opref.get(name), ["dimension"])
    return [case for case in cases if "/unlike," in case.id]


def faults(name, kernel):
    """Without a diagnosis, which would make a long list's call dozens of times."""
    for case in unlike(name):
        yield kinds(check_case(case, opref.get(name), Kernel(kernel), Settings()))


def scaling(*, scalar_of=lambda i: i, size_of=lambda i: i, most=None, stop=lambda i, x: False):
    """foreach_mul_scalar_list, with each member's scalar and size taken from a chosen member."""

    def kernel(call):
        (members, scalars), (outputs,) = call.inputs.nested, call.outputs.nested
        for i, (x, y) in enumerate(zip(members, outputs, strict=True)):
            if stop(i, x.array):
                return
            whole = (x.array * scalars.array[scalar_of(i)]).astype(y.array.dtype)
            count = min(x.array.size, members[size_of(i)].array.size, most or x.array.size)
            y.array.flat[:count] = whole.flat[:count]

    return kernel


def unscaling(checked):
    """The flag is raised only for the elements that `checked` picks from the list."""

    def kernel(call):
        grads, flag, _ = call.inputs.nested
        seen, before = [x.copy() for x in checked([x.array for x in grads])], flag.array.copy()
        right(call)
        flag.array[...] = before if all(np.isfinite(x).all() for x in seen) else 1

    return kernel


def carried_on(call):
    """A norm whose accumulator is multiplied by 0 between members, which keeps a NaN."""
    right(call)
    for earlier, later in zip(call.outputs, call.outputs[1:], strict=False):
        later.array[...] += earlier.array * 0


SCALE, UNSCALE = "foreach_mul_scalar_list", "foreach_non_finite_check_and_unscale"
FAULTS = {
    "scalar of the first launch": (SCALE, scaling(scalar_of=lambda i: i % LAUNCH)),
    "size of the first launch": (SCALE, scaling(size_of=lambda i: i % LAUNCH)),
    "index of one byte": (SCALE, scaling(scalar_of=lambda i: i % 256)),
    "first chunk only": (SCALE, scaling(most=65536)),
    "stops at an empty member": (SCALE, scaling(stop=lambda i, x: not x.size)),
    "one launch only": (SCALE, scaling(stop=lambda i, x: i == 256)),
    "flag of the first launch": (UNSCALE, unscaling(lambda xs: xs[:LAUNCH])),
    "flag of the last member": (UNSCALE, unscaling(lambda xs: xs[-1:])),
    "no flag from a tail": (UNSCALE, unscaling(lambda xs: [x[: x.size & -8] for x in xs])),
    "NaN carried to the next": ("foreach_norm", carried_on),
}


@pytest.mark.parametrize(("name", "kernel"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_caught(name, kernel):
    assert any(found & {"value", "unwritten"} for found in faults(name, kernel))


@pytest.mark.parametrize(("name", "kernel"), [(SCALE, scaling()), (UNSCALE, unscaling(list))])
def test_without_the_fault_it_passes(name, kernel):
    assert unlike(name)
    assert not any(faults(name, kernel))

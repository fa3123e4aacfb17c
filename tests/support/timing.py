"""Checks a backend's stopwatch without looking at the time."""

import numpy as np

import opref
from opconform._data import choose
from opconform._judge.guarded_call import GuardedCall
from opconform._memory.poison import NAN
from opconform._probes import probes


def in_place_case(name):
    """A dense call of the operator whose output replaces an input."""
    cases = probes(opref.get(name), ["dtype", "alias"])
    plain = (case for case in cases if not any(tensor.view for tensor in case.tensors))
    return next(case for case in plain if case.aliases and case.tensors[0].dtype == "float32")


def assert_repeats_one_call(backend, name):
    """After several timed calls, the state is what one call leaves."""
    case, op = in_place_case(name), opref.get(name)
    drawn = choose(case, op, 0)
    guarded = GuardedCall(case, op, drawn.call.attrs, drawn.inputs)
    once = guarded.run(backend, NAN).outputs
    call, restore = guarded.repeatable()
    assert not np.array_equal(call.outputs[0].array, once[0])
    with backend.stopwatch(call) as one_call:
        for _ in range(4):
            restore()
            assert one_call() >= 0
    for buffer, expected in zip(call.outputs, once, strict=True):
        np.testing.assert_array_equal(buffer.array, expected)

"""Kernels written in numpy and judged in the test's own process."""

import numpy as np

import opref
from opconform._backends.base import Ability, Backend
from opconform._judge.verdict import judge_case
from opconform._model.call import StatedCall
from opconform._model.probe_ids import locate
from opconform._model.settings import Settings
from opconform._probes import probes
from opref.spec import Slots


class Kernel(Backend):
    """`body` gets the `Invocation`."""

    abilities = Ability.HOST_MEMORY | Ability.STATUS_CODES

    def __init__(self, body):
        self.body = body

    def run(self, call):
        with np.errstate(all="ignore"):
            self.body(call)


def _values(buffer):
    return buffer.tensor.decode(buffer.array) if buffer.tensor.is_encoded else buffer.array.copy()


def right(call):
    """Store the reference's result."""
    inputs = call.inputs.like(buffer and _values(buffer) for buffer in call.inputs)
    results = call.op(*inputs.nested, **call.attrs)
    results = results if len(call.op.outputs) > 1 else (results,)
    wanted = [x if n else None for x, n in zip(results, call.outputs.lengths, strict=True)]
    for buffer, result in zip(call.outputs, Slots(call.op.outputs, wanted), strict=True):
        buffer.array[...] = buffer.tensor.encode(result) if buffer.tensor.is_encoded else result


def beyond(buffer, count):
    """The first `count` elements of the storage, running on into the guard."""
    dtype = buffer.array.dtype
    return buffer.raw[buffer.start :][: count * dtype.itemsize].view(dtype)


def probe(case_id):
    name, group = locate(case_id)
    return next(case for case in probes(opref.get(name), [group]) if case.id == case_id)


def judge(case, body, seed=0):
    return judge_case(case, opref.get(case.op), Kernel(body), Settings(seed=seed))


def kinds(result):
    return {finding.kind for finding in result.findings} - {"cause", "variant", "warning"}


def stated(name, inputs, outputs):
    op = opref.get(name)
    return StatedCall(name, Slots(op.inputs, inputs), Slots(op.outputs, outputs))

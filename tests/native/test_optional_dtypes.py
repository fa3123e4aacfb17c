"""The bundled library tells a valid call that it has no kernel for from an invalid one."""

import functools
import itertools

import pytest

import opref
from opconform._backends import load_backend
from opconform._backends.base import Unsupported
from opconform._data import plan, rng_for, unprepared
from opconform._judge.guarded_call import GuardedCall
from opconform._memory.poison import NAN
from opconform._probes.builder import ProbeBuilder
from opref.dtypes import is_float


@functools.cache
def cpu():
    return load_backend("cpu")


def refusal(case, op):
    attrs = {a.name: a.coerce(case.attrs.get(a.name, a.default)) for a in op.attrs}
    guarded = GuardedCall(case, op, attrs, unprepared(case, rng_for(case.id, 0)))
    return guarded.run(cpu(), NAN).refusal


def is_valid(case, op):
    try:
        plan(case, op)
    except opref.Refused:
        return False
    return True


@pytest.mark.parametrize("op", opref.operators().values(), ids=lambda op: op.name)
def test_the_status_follows_the_contract(op):
    if cpu().lacks(op):
        pytest.skip("no kernel is bundled")
    builder = ProbeBuilder(op)
    for signature in builder.cover:
        (draft,) = builder.call(signature, builder.shape)
        if signature.optional:
            answer = refusal(draft.case, op)
            assert answer is None or isinstance(answer, Unsupported)
        draft = draft.but("", aliases={})
        floats = [x.position for x in draft.operands if is_float(x.tensor.dtype)]
        for positions in (floats, floats[:1], floats[-1:]):
            case = draft.case.changed({i: {"dtype": "float64"} for i in positions})
            if not is_valid(case, op):
                assert not isinstance(refusal(case, op), Unsupported), case.tensors


@pytest.mark.parametrize("name", ["add", "less", "real_div", "pow", "clip_by_value"])
def test_each_mixture_of_integers_and_floats_gets_the_status_of_its_contract(name):
    op = opref.get(name)
    builder = ProbeBuilder(op)
    (draft,) = builder.call(builder.main, builder.shape)
    dtypes = ("int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64")
    for x, y in itertools.product(dtypes, repeat=2):
        for out in {x, y, "bool"}:
            each = (x, *[y] * (len(op.inputs) - 1), out)
            case = draft.case.changed({i: {"dtype": dtype} for i, dtype in enumerate(each)})
            answer = refusal(case, op)
            if is_valid(case, op):
                assert answer is None or isinstance(answer, Unsupported), each
            else:
                assert not isinstance(answer, Unsupported), each

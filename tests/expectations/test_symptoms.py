"""The keys of a known failure that need no diagnosis, from both sides."""

import numpy as np
import pytest

import opref
from opconform._judge.verdict import judge_case
from opconform._model.errors import UsageError
from opconform._model.settings import Settings
from support.small_faults import PLAIN, Kernel, case_of

ENTRY = '[[known]]\nop = "neg"\nreason = "why"\n'


def last_row_off(x, y):
    y[-1] *= 1.01


@pytest.mark.parametrize(
    ("fits", "misses"),
    [
        ('severity = "wrong"', 'severity = ["edge", "accuracy"]'),
        ('got = "number"', 'got = ["nan", "inf"]'),
        ("inputs = { x = [[1.4, 2]] }", "inputs = { x = [[1.6, inf], nan] }"),
        ("tail = { tile = 2, axis = -2 }", "tail = { tile = 32, axis = -1 }"),
        ("tail = { tile = 64 }", "tail = { tile = 16 }"),
        ("max_share = 0.02", "max_share = 0.005"),
        ('size = { of = "N", at_least = 32 }', 'size = { of = "N", no_multiple_of = 8 }'),
        ("size = { no_multiple_of = 64 }", "size = { at_least = 97 }"),
        ('layout = "step"', 'layout = "step"\ntensors = "outputs"'),
    ],
)
def test_a_key_excuses_what_it_describes(load, fits, misses):
    case = case_of("neg", np.reshape(PLAIN, (3, 32)), "step")
    for keys, status in ((fits, "xfail"), (misses, "fail")):
        admitted = load(ENTRY + keys).admit(case)
        result = judge_case(admitted, opref.get("neg"), Kernel(last_row_off), Settings(timeout=0))
        assert result.status == status


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ('got = "NaN"', "5:8: unknown kind of result 'NaN'"),
        ("inputs = { y = [1] }", "inputs has no key 'y'"),
        ("inputs = { x = [[2, 1]] }", "x takes numbers and rising pairs"),
        ("inputs = [1, 2]", "inputs must be a table"),
        ("tail = { tile = 8, axis = 0 }", "axis counts from the end"),
        ("tail = { tile = 1.5 }", "tile must be a whole number above 1"),
        ('size = { of = "N" }', "size needs at_least, no_multiple_of or both"),
        ('kind = "value"\ntensors = "inputs"', "tensors says which have the layout"),
    ],
)
def test_a_mistake_is_named(load, keys, error):
    with pytest.raises(UsageError) as raised:
        load(ENTRY + keys)
    assert error in str(raised.value)


@pytest.mark.parametrize(("op", "status"), [("neg", "pass"), ("abs", "fail")])
def test_flushing_may_be_declared_for_some_operators(load, op, status):
    case = load(f'profile.flushes_subnormals.op = "{op}"').admit(case_of("neg", [1e-40, 2e-41]))
    flushes = Kernel(lambda x, y: y.fill(0))
    assert judge_case(case, opref.get("neg"), flushes, Settings(timeout=0)).status == status

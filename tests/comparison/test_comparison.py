"""What `nox -s comparison` rests on: that the formulas are the contracts', and how it counts."""

import numpy as np
import pytest

import opref
from comparison.bounds import derived, is_open
from comparison.formulas import FORMULAS
from comparison.groups import GROUPS
from comparison.judged import Judged
from comparison.slack import USUAL, Setting, at_each_setting
from opconform._data import draw
from opconform._probes import probes
from opref.bounds import rejected
from opref.dtypes import round_to
from opref.spec import Spec


def judged(name, inputs, got):
    op, inputs = opref.get(name), [np.asarray(x, np.float32) for x in inputs]
    call, found = op.plan([Spec(x.shape, "float32") for x in inputs], {}), Judged()
    (own,) = at_each_setting(derived, op, call, inputs)
    found.add(op.evaluate(call, inputs)[0], own, np.float32(got))
    return found


def test_each_formula_is_in_one_row_of_the_page():
    assert sorted(name for names in GROUPS for name in names) == sorted(FORMULAS)


@pytest.mark.parametrize("name", FORMULAS)
def test_a_derived_bound_admits_the_contracts_result_on_ordinary_data(name):
    op = opref.get(name)
    call, inputs = draw(next(probes(op, ["dtype"])), op, 0)
    bounds = op.evaluate(call, inputs), derived(op, call, inputs), call.outputs
    for stated, own, spec in zip(*bounds, strict=True):
        assert not rejected(own, round_to(stated.value, spec.dtype)).any()
        assert is_open(own).mean() < 0.01


def test_a_fault_is_caught_or_has_a_reason_to_escape():
    assert judged("add", ([1], [2]), [4]).caught
    for name, inputs, got, reason in [
        ("add", ([-0.0], [-0.0]), [0], "zero"),
        ("exp", ([100],), [1], "open"),
        ("log_softmax_v2", ([1e4, 1e4],), [-0.693, -0.693], "wider"),
    ]:
        found = judged(name, inputs, got)
        assert (found.faulty, found.caught, found.escape) == (True, False, reason)


def test_an_honest_kernel_that_is_rejected_has_a_cause():
    found = judged("sign", ([np.nan],), [0])
    assert (found.faulty, found.causes[USUAL]) == (False, {"convention"})


def test_more_slack_leaves_more_of_the_bound_unused():
    a, b = np.random.default_rng(0).uniform(-2, 2, (2, 1000)).astype(np.float32)
    used = judged("squared_difference", (a, b), (a - b) * (a - b)).used
    assert used[Setting(1, USUAL.mark)] > 3 * used[Setting(4, USUAL.mark)] > 0


def test_an_exponent_that_is_an_input_has_the_bound_of_pow_whatever_its_value():
    x = np.float32([1.7])
    found = judged("pow", (x, 2), x * x * np.float32(1 + 2**-22))
    assert not found.faulty
    assert not found.causes[USUAL]

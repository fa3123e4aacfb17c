"""Unspecified inputs have probes of their own, excuse nothing else, and are no evidence."""

import numpy as np
import pytest

import opref
from opconform._backends.base import Faulted, Rejected
from opconform._data import choose
from opconform._data.unspecified import all_unspecified, any_unspecified
from opconform._model.probe_ids import locate
from opconform._model.sources import Range, Values
from opconform._probes import GROUPS, OPT_IN, probes
from opconform._probes.pool_sources import BitPatterns
from support.kernels import judge, kinds, probe, right

DIVISIONS = ["div", "floor_div", "floor_mod", "mod", "real_div"]


def integer_probes(name):
    cases = probes(opref.get(name), GROUPS.keys() - OPT_IN - {"invalid"})
    return [case for case in cases if "int" in case.outputs[0].dtype]


def refuses_zero(call):
    if not call.inputs[1].array.all():
        raise Rejected("division by zero")
    right(call)


def checks_indices(call):
    x, indices, axis = (buffer.array for buffer in call.inputs)
    length = x.shape[axis.item()]
    if ((indices < -length * call.attrs["negative_index_support"]) | (indices >= length)).any():
        raise Rejected("index out of range")
    right(call)


def row(case, **sources):
    """As a case file would give it."""
    changes = {
        int(k[1:]): {"source": s, "fixed": isinstance(s, Values)} for k, s in sources.items()
    }
    return case.changed(changes).with_conditions(steered=False)


@pytest.mark.parametrize("name", [*DIVISIONS, "adds", "muls", "cast"])
def test_they_are_in_their_own_group_and_in_no_other(name):
    op, groups = opref.get(name), set()
    for case in integer_probes(name):
        drawn = choose(case, op, 0)
        if any_unspecified(drawn) and not all_unspecified(case, drawn.op, drawn.estimates):
            groups.add(locate(case.id)[1])
    assert groups == {"unspecified"}


@pytest.mark.parametrize("name", DIVISIONS)
def test_a_clean_refusal_of_a_zero_divisor_passes(name):
    assert {judge(case, refuses_zero).status for case in integer_probes(name)} == {"pass"}


@pytest.mark.parametrize("seed", range(20))
def test_the_tail_of_an_integer_division_is_judged(seed):
    def bad_tail(call):
        right(call)
        call.outputs[0].array[-1] += 1

    assert kinds(judge(probe("probe/div/size/int8/4097"), bad_tail, seed)) == {"value"}


def test_an_index_out_of_range_may_be_refused():
    cases = list(probes(opref.get("gather_v2"), ["unspecified"]))
    assert cases
    cases.append(row(cases[0], x1=Values(1000)))
    for case in cases:
        assert judge(case, checks_indices).status == judge(case, right).status == "pass"


def refuses_all(call):
    raise Rejected("no")


def refuses_zero_or_errs(call):
    refuses_zero(call)
    call.outputs[0].array[...] += 1


def traps_its_device(call):
    if not call.inputs[1].array.all():
        raise Faulted("the core trapped")
    right(call)


def spoils_and_refuses(call):
    if not call.inputs[1].array.all():
        call.inputs[0].array[...] = 0
    refuses_zero(call)


@pytest.mark.parametrize("divisors", [Range(-2, 2), Range(0, 0), Values(0)])
@pytest.mark.parametrize(
    ("kernel", "found"),
    [
        (right, set()),
        (refuses_zero, set()),
        (refuses_all, {"rejected"}),
        (traps_its_device, {"rejected"}),
        (refuses_zero_or_errs, {"value"}),
        (spoils_and_refuses, {"rejected", "input-modified"}),
    ],
)
def test_a_row_that_has_them_excuses_only_the_refusal(divisors, kernel, found):
    result = judge(row(probe("probe/div/dtype/int32/ordinary"), x1=divisors), kernel)
    assert (result.status, kinds(result)) == ("fail" if found else "pass", found)


def garbage(call):
    for buffer in call.outputs:
        buffer.array[...] = 7


def test_a_row_of_nothing_else_does_not_pass_garbage():
    case = row(probe("probe/div/dtype/int32/ordinary"), x1=Range(0, 0))
    assert kinds(judge(case, garbage)) == {"value"}


@pytest.mark.parametrize("name", ["log_softmax_grad", "rms_norm", "apply_adam_w"])
def test_a_probe_of_nothing_else_is_no_evidence(name):
    def garbage_in_the_main_output(call):
        right(call)
        call.outputs[0].array[...] = np.where(call.outputs[0].array == 7, 9, 7)

    cases = list(probes(opref.get(name), ["value", "slice"]))
    statuses = [judge(case, right).status for case in cases]
    assert set(statuses) == {"pass", "skipped"}
    for case in (case for case, status in zip(cases, statuses, strict=True) if status == "skipped"):
        assert judge(case, garbage_in_the_main_output).status == "skipped"
        assert case.aliases or "unwritten" in kinds(judge(case, lambda call: None))


@pytest.mark.parametrize(("first", "status"), [("7f800000", "skipped"), ("3f800000", "fail")])
def test_a_large_probe_of_nothing_else_is_no_evidence_either(first, status):
    case = probe("probe/cast/dtype/float32-int32/edges")
    large = {"shape": (2**20,)}
    case = case.changed({0: large | {"source": BitPatterns(int(first, 16))}, 1: large})
    assert judge(case, garbage).status == status

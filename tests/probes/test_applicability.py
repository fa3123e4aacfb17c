"""A bundled operator has probes in every group that applies to it, or says why it has none."""

import dataclasses

import pytest

import opref
from opconform._probes import GROUPS, applicability, probes
from opconform._probes.applicability import why_inapplicable
from opconform._report.coverage.scope import OperatorScope
from support.harness import sampled


def faults(op):
    scope = OperatorScope.of(op, selected=())
    found = [f"{group} is empty" for group, reason in scope.empty.items() if not reason.strip()]
    for group in op.unprobed:
        if group not in GROUPS:
            found.append(f"unprobed names the unknown group {group}")
        elif why_inapplicable(op, group) or next(probes(op, [group]), None):
            found.append(f"unprobed need not name {group}")
    return found


@pytest.mark.parametrize("name", sampled(opref.operators(), 4))
def test_no_group_is_empty_without_a_reason(name):
    assert faults(opref.get(name)) == []


def test_an_empty_group_and_a_needless_reason_are_found():
    def no_empty_tensor(shape):
        return [] if 0 in shape else opref.neg.arrange(shape)

    op = dataclasses.replace(opref.neg, arrange=no_empty_tensor)
    assert faults(op) == ["empty is empty"]
    assert faults(dataclasses.replace(op, unprobed={"empty": "it takes no such tensor"})) == []
    assert faults(
        dataclasses.replace(opref.neg, unprobed=dict.fromkeys(["size", "sizes"], "x"))
    ) == [
        "unprobed need not name size",
        "unprobed names the unknown group sizes",
    ]


@pytest.mark.parametrize(
    ("group", "applies", "does_not"),
    [
        ("alias", "add", "is_nan"),
        ("axis", "swi_glu", "mat_mul_v3"),
        ("tail", "neg", "bitwise_and"),
        ("sweep", "relu_grad", "add"),
        ("slice", "reduce_all", "transpose"),
        ("accumulate", "mat_mul_v3", "gather_v2"),
        ("bias", "add", "equal"),
        ("attribute", "leaky_relu", "softmax_v2"),
        ("boundary", "hardtanh", "add"),
        ("all-float32", "neg", "add"),
    ],
)
def test_a_group_applies_by_what_the_operator_is(group, applies, does_not):
    assert why_inapplicable(opref.get(applies), group) is None
    assert why_inapplicable(opref.get(does_not), group)


def test_every_rule_is_of_a_known_group():
    assert applicability._RULES.keys() <= GROUPS.keys()

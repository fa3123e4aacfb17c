"""`opconform ops NAME` states each convention that the operator's probes test."""

import itertools
import re

import numpy as np
import pytest

import opref
from opconform._model.sources import Values
from opconform._probes import probes
from opconform._report.contract import describe
from support.harness import sampled

OPS = opref.operators()
AXIS = re.compile(r"axis|axes|dim$|dims$|dimension|perm")


def own_text(op):
    """Without what is said of every operator, and without line breaks."""
    return " ".join(describe(op).partition("Unless stated otherwise")[0].split())


def arguments(case):
    """The attributes, and the inputs that stand for such, as lists."""
    pairs = zip(case.inputs.parts, case.inputs, strict=True)
    given = ((p, t) for p, t in pairs if p.const and t)
    const = {p.name: t.source.array for p, t in given if isinstance(t.source, Values)}
    return {name: np.ravel(value).tolist() for name, value in (case.attrs | const).items()}


def unstated(op):
    text = own_text(op)
    due = {re.escape(" ".join(x.doc.split())) for x in (*op.inputs, *op.attrs, *op.outputs)}
    due |= {re.escape(variant.name) for variant in op.variants}
    due |= {re.escape(repr(x)) for attr in op.attrs for x in (*attr.choices, *attr.samples) if x}
    if next(probes(op, ["unspecified"]), None):
        due.add("[Uu]nspecified|any value")
    for case in () if op.elementwise else probes(op, ["axis", "empty", "attribute"]):
        for name, values in arguments(case).items():
            if AXIS.search(name) and not values and case.inputs[0].shape:
                due.add("An empty list")
            if AXIS.search(name) and any(x < 0 for x in values):
                due.add(r"[Nn]egative|-rank|-1 is the last")
        if op.accumulates and not case.inputs[0].size and any(out.size for out in case.outputs):
            due.add("No (elements|slices)|K = 0|empty (slice|sum)")
        if None in case.inputs:
            due.add("absent")
    return sorted(pattern for pattern in due if not re.search(pattern, text))


def test_no_bundled_contract_omits_what_its_probes_try():
    assert {name: missing for name in sampled(OPS, 4) if (missing := unstated(OPS[name]))} == {}


@pytest.mark.parametrize("name", ["softmax_v2", "log_softmax_v2", "softmax_grad"])
def test_the_softmaxes_say_what_no_axes_mean(name):
    assert "An empty list means the last axis" in own_text(OPS[name])


def test_each_elementwise_contract_of_two_floats_shows_its_special_values():
    for op in OPS.values():
        inputs = {signature.inputs for signature in op.signatures}
        floats = not inputs.isdisjoint({("float32",), ("float32", "float32")})
        if op.elementwise and floats and not (op.random or op.inputs[0].many):
            assert "Special values In float32" in own_text(op), op.name


def test_the_table_holds_what_passes():
    lines = describe(OPS["maximum"]).partition("In float32:\n")[2].splitlines()[:8]
    head, *rows = (re.split(r"\s{2,}", line.strip()) for line in lines)
    table = {(row[0], b): x for row in rows for b, x in zip(head[1:], row[1:], strict=True)}
    assert {table[pair] for pair in itertools.permutations(("1", "nan"))} == {"nan"}
    assert (table["-inf", "-1"], table["-0", "-0"], table["0", "-0"]) == ("-1", "-0", "+-0")

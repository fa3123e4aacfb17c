"""A diagnosis knows an operator from what its reference does, or says that it does."""

import dataclasses
import math
import sys

import numpy as np
import pytest
from scipy import special

import opref
from opconform._data import draw
from opconform._data.declared_cases import sample_case
from opconform._judge.diagnosis.traits import traits_of
from opconform._judge.verdict import judge_case
from opconform._model.result import cause_of
from opconform._model.settings import Settings
from opconform._probes import probes
from opref.declare import Trait, elementwise
from support.kernels import Kernel

EXPONENTIAL, QUOTIENT = {Trait.EXPONENTIAL}, {Trait.ROUNDED_QUOTIENT}


def softplus(x):
    return np.logaddexp(0, x)


def overflows(call):
    x = call.inputs[0].array
    call.outputs[0].array[...] = np.log1p(np.exp(x.astype("float32"))).astype(x.dtype)


def truncates(call):
    a, b = (buffer.array for buffer in call.inputs)
    call.outputs[0].array[...] = np.trunc(a / b)


def causes(op, body, part="/value/"):
    cases = [case for case in probes(op, ["value"]) if part in case.id]
    failed = (judge_case(case, op, Kernel(body), Settings()) for case in cases)
    return {r.id: (c := cause_of(r)) and c.defect for r in failed if r.status != "pass"}


def traits(op):
    case = sample_case(op, "traced", next(iter(op.arrange((3, 4)))), op.signatures[0])
    return traits_of(op, *draw(case, op, 0))


def test_a_declaration_with_no_formula_gets_the_cause():
    found = causes(elementwise("x", roundings=12)(softplus), overflows)
    assert set(found.values()) == {"exp-overflow"}


def test_stated_traits_take_the_place_of_traced_ones():
    declare = elementwise("x", roundings=12, traits=())
    found = causes(declare(softplus), overflows, "/float32/")
    assert found
    assert "exp-overflow" not in found.values()
    assert traits(elementwise("x", traits=(Trait.EXPONENTIAL,))(lambda x: x)) == EXPONENTIAL


@pytest.mark.parametrize(
    ("name", "body", "part", "cause"),
    [
        ("softplus", overflows, "/float32/", "exp-overflow"),
        ("floor_div", truncates, "/int32/signs", "div-sign"),
    ],
)
def test_prose_changes_no_diagnosis(name, body, part, cause):
    op = opref.get(name)
    expected = causes(op, body, part)
    assert cause in expected.values()
    for text in ("", "y = a sum", "y = exp(floor(x1 / x2))"):
        reworded = dataclasses.replace(op, formula=text, doc=text, bound=text)
        assert causes(reworded, body, part) == expected


def test_neither_prose_nor_a_name_gives_a_trait():
    def exp(x):
        """Take exp(x), or mod(x, 2)."""
        return x + 1

    assert not traits(elementwise("x", formula="exp(floor(x / 2))")(exp))


ALIAS = np.exp


def in_place(x, y):
    ALIAS(x, out=x)
    return x


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y: ALIAS(np.where(x > 0, 0, x)), EXPONENTIAL),
        (lambda x, y: 1 / (1 + 2.0**-x), EXPONENTIAL),
        (lambda x, y: np.tanh(np.asarray(x, float)), EXPONENTIAL),
        (lambda x, y: special.softmax(x), EXPONENTIAL),
        (lambda x, y: np.vectorize(math.erf)(x), EXPONENTIAL),
        (in_place, EXPONENTIAL),
        (lambda x, y: x // y, QUOTIENT),
        (lambda x, y: x % y, QUOTIENT),
        (lambda x, y: divmod(x, y)[1], QUOTIENT),
        (lambda x, y: x - np.trunc(x / y) * y, QUOTIENT),
        (lambda x, y: np.floor(x) / y, set()),
        (lambda x, y: x**2 + x**y, set()),
        (lambda x, y: np.concatenate(np.split(x, 2, -1), -1), set()),
    ],
)
def test_tracing_sees_what_a_reference_applies(function, expected):
    assert traits(elementwise("x", "y")(function)) == expected


def test_a_reference_that_cannot_be_traced_keeps_what_was_seen():
    def picky(x):
        y = ALIAS(x)
        if type(x) is not np.ndarray:
            raise TypeError("only plain arrays")
        return y // 2

    before = sys.getprofile()
    assert traits(elementwise("x")(picky)) == EXPONENTIAL
    assert sys.getprofile() is before


@pytest.mark.parametrize("stated", [("exponential",), Trait.EXPONENTIAL, "exp"])
def test_what_is_no_trait_is_refused(stated):
    with pytest.raises(TypeError, match=r"a tuple with any of Trait\.EXPONENTIAL"):
        elementwise("x", traits=stated)

"""A graph on the reference, where the contract has optional parts that the C ABI lacks."""

import numpy as np
import pytest

import opref
from opref.declare import Attr, Input, Output, Sample, operator, signatures

COMMON = {"arrange": lambda shape: [Sample((shape,))], "family": "own"}


@operator(
    Input("x"),
    Input("bias", optional=True),
    attrs=(Attr("factor", "float", optional=True),),
    outputs=(Output("y"),),
    signatures=signatures("T T -> T", T=["float64"]),
    shapes=lambda x, bias, factor: [x.shape],
    **COMMON,
)
def scale(x, bias, *, factor):
    """Multiply by the factor, or else by the count of elements."""
    return x * (x.size if factor is None else factor)


@operator(
    Input("x"),
    outputs=(Output("low", optional=True), Output("high")),
    signatures=signatures("T -> T T", T=["float64"]),
    shapes=lambda x: [None, x.shape],
    **COMMON,
)
def spread(x):
    """Never has its first output."""
    return None, x + 1


@pytest.fixture(autouse=True)
def contracts(monkeypatch):
    declared = {"scale": scale, "spread": spread}
    monkeypatch.setattr(opref, "operators", lambda: declared)
    monkeypatch.setattr(opref, "get", declared.get)


@pytest.mark.parametrize(("given", "factor"), [({}, 3), ({"factor": None}, 3), ({"factor": 2}, 2)])
def test_an_attribute_that_is_left_out_is_none_whatever_the_librarys_default(toy, given, factor):
    x = np.array([1.0, 5.0, 7.0])
    (y,) = toy.sym.scale(toy.sym.var("x"), **given).eval_reference(x=x)
    assert y.tolist() == (factor * x).tolist()


def test_an_absent_output_is_not_replaced_by_the_next(toy):
    with pytest.raises(ValueError, match="the reference gives no low"):
        toy.sym.spread(toy.sym.var("x")).eval_reference(x=np.ones(2))

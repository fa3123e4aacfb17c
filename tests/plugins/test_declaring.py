"""The slips of a first declaration are named where they are made."""

import pytest

from opconform._model.errors import UsageError, nearest
from opconform._report.contract import describe
from opconform._suite.selection import Selection
from opref.declare import Attr, elementwise


def cube(x):
    return x * x * x


def test_roundings_alone_state_the_bound():
    assert "2 * u * abs(result)" in describe(elementwise("x", roundings=2)(cube))
    assert elementwise("x", roundings=2, bound="Two products.")(cube).bound == "Two products."
    assert "correctly rounded" in describe(elementwise("x")(cube))


def test_a_dtype_must_have_its_full_name():
    with pytest.raises(ValueError, match="'fp32' is not a dtype's name; there are "):
        elementwise("x", dtypes=("fp32",))


def test_an_attributes_kind_is_a_word():
    with pytest.raises(ValueError, match="one of 'int', 'float'"):
        Attr("scale", float, 1.0)


def test_the_decorator_needs_its_inputs():
    with pytest.raises(TypeError, match="name the inputs"):
        elementwise(cube)


def test_a_golden_without_rows_is_not_called_unknown(tmp_path):
    path = tmp_path / "golden.py"
    path.write_text('__golden__ = {"kernel": {"gap": "gap"}}\ndef gap(x): return [x]\n')
    with pytest.raises(UsageError, match="a golden plug-in has no probes"):
        list(Selection(ops=["gap"], plugin=(str(path),)).items(print))


def test_a_missing_plural_is_the_nearest_slip():
    assert nearest("case", ["cause", "cases"]) == "cases"
    assert nearest("Add", ["adds", "add"]) == "add"

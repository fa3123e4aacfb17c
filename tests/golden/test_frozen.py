"""The frozen vectors pin every operator's results and error bounds."""

import dataclasses

import pytest

import opref
from opconform._golden.frozen import drift
from support.harness import ROOT

FOLDER = ROOT / "golden/frozen"


@pytest.mark.parametrize("name", sorted({*opref.operators(), *(p.stem for p in FOLDER.iterdir())}))
def test_no_operator_has_drifted(name):
    path = FOLDER / f"{name}.json"
    advice = f"if the change is meant, run: python golden/freeze.py {name}"
    assert path.exists(), advice
    assert not list(drift(opref.get(name), path)), advice


def test_a_changed_boundary_rule_is_noticed():
    op = opref.hardtanh_grad
    closed = dataclasses.replace(op, function=op.variants[0].function)
    assert "y was" in next(drift(closed, FOLDER / "hardtanh_grad.json"))


def test_a_widened_bound_is_noticed():
    loose = dataclasses.replace(opref.hardtanh, roundings=1)
    assert "total_margin" in next(drift(loose, FOLDER / "hardtanh.json"))

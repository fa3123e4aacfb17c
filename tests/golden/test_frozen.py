"""What is frozen stays: an operator's results and error bounds, its kernel and aclnn functions.

An operator that is newer than the last release need not be frozen.
"""

import dataclasses
import json
import runpy

import pytest

import opref
from opconform._golden.frozen import drift
from released.pin import RELEASES
from support.harness import ROOT

FOLDER = ROOT / "golden/frozen"
PINNED = json.loads((ROOT / "golden/pinned.json").read_text())
SCRIPT = runpy.run_path(str(ROOT / "golden/freeze.py"))


@pytest.mark.parametrize("name", sorted({*PINNED, *(path.stem for path in FOLDER.iterdir())}))
def test_no_operator_has_drifted(name):
    path = FOLDER / f"{name}.json"
    advice = f"if the change is meant, run: python golden/freeze.py {name}"
    assert path.exists(), advice
    assert name in PINNED, advice
    assert not list(drift(opref.get(name), path)), advice


def test_no_kernel_or_aclnn_function_is_lost():
    present = SCRIPT["implementations"]()
    lost = [(op, name) for op, names in PINNED.items() for name in names if name not in present[op]]
    assert not lost, "if that is meant, take them out of golden/pinned.json"


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_what_a_release_has_is_frozen(release):
    surface = json.loads((release / "written/surface.json").read_text())
    released = {name for name in opref.operators() if f"opref.{name} dtypes" in surface}
    assert released
    assert released <= PINNED.keys(), "run: python golden/freeze.py"


def test_freezing_adds_what_is_new_and_forgives_no_loss(tmp_path):
    pinned = {name: names for name, names in PINNED.items() if name != "neg"}
    pinned |= {name: [] for name in opref.operators().keys() - PINNED.keys()}
    (tmp_path / "pinned.json").write_text(json.dumps(pinned | {"abs": ["aclnnGone"]}))
    (tmp_path / "frozen").mkdir()
    SCRIPT["main"]([], tmp_path)
    after = json.loads((tmp_path / "pinned.json").read_text())
    assert (after["neg"], after["abs"]) == (["aclnnNeg", "cpu"], ["aclnnAbs", "aclnnGone", "cpu"])
    (vectors,) = (tmp_path / "frozen").iterdir()
    assert not list(drift(opref.neg, vectors))


def test_a_changed_boundary_rule_is_noticed():
    op = opref.hardtanh_grad
    closed = dataclasses.replace(op, function=op.variants[0].function)
    assert "y was" in next(drift(closed, FOLDER / "hardtanh_grad.json"))


def test_a_widened_bound_is_noticed():
    loose = dataclasses.replace(opref.hardtanh, roundings=1)
    assert "total_margin" in next(drift(loose, FOLDER / "hardtanh.json"))

"""The proof's own machinery: it must be able to fail. `nox -s mutants` is the proof itself."""

import re

import pytest

from mutants import faults, page, rewrites, uniform
from mutants.build import SOURCES, backend_for, build
from mutants.catalogue import FAULTS, REWRITES, Rewrite
from opconform._model.causes import CLASSES, Cause
from opconform._model.finding import Finding
from opconform._model.result import Result, Status

BY_NAME = {fault.name: fault for fault in FAULTS}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("mutants"))


def test_every_class_has_a_fault():
    assert len(CLASSES) == 40
    assert {fault.defect for fault in FAULTS} == set(CLASSES)


def test_the_catalogue_lists_what_the_library_holds():
    text = "".join(path.read_text() for path in SOURCES.glob("*.cpp"))
    listed = [mutant.name for mutant in (*FAULTS, *REWRITES)]
    assert sorted(set(re.findall(r'planted\("(.+?)"\)', text))) == sorted(listed)


def failure(defect):
    return Result("id", "relu", Status.FAIL, findings=(Cause(defect, "why").finding(),))


@pytest.mark.parametrize(
    ("named", "complaint"),
    [
        (["nan-lost", "nan-lost", None], None),
        ([], "missed"),
        (["nan-lost", "nan-lost", "race"], "wrong cause: race"),
        (["nan-lost", None], "only 1 of 2 failing probes name the class"),
    ],
)
def test_the_right_class_must_lead_and_stand_alone(named, complaint):
    verdict = faults.Verdict(BY_NAME["relu-drops-nan"], list(map(failure, named)))
    assert verdict.complaint == complaint


def test_a_failure_of_the_harness_is_no_catch():
    broken = Result("id", "relu", Status.ERROR, findings=(Finding("harness", "oops"),))
    verdict = faults.Verdict(BY_NAME["relu-drops-nan"], [failure("nan-lost"), broken])
    assert verdict.complaint == "the harness failed on id: oops"


def test_a_fault_passed_off_as_a_rewrite_raises_alarms(library, monkeypatch):
    monkeypatch.setattr(rewrites, "REWRITES", [Rewrite("sigmoid-chops-bf16", ("sigmoid",), "")])
    _, alarms = rewrites.alarms("sigmoid", f"lib:{library}", 1, everything=False)
    assert {line.partition(",")[0] for line in alarms} == {"sigmoid-chops-bf16"}


@pytest.mark.parametrize(
    ("name", "broken"), [("baseline", set()), ("floors-one-sign", set(uniform.RULES))]
)
def test_uniform_data_tells_a_gross_fault_from_none(library, name, broken):
    assert uniform.failed_rules("floor_div", backend_for(library, name)) == broken


def test_only_the_tables_of_the_page_are_rewritten():
    text = "before\n<!-- measured: totals -->\nold\n<!-- end -->\nafter\n"
    once = page.filled(text, {"totals": "new"})
    assert once == text.replace("old", "\nnew\n")
    assert page.filled(once, {"totals": "new"}) == once

"""The proof's own machinery: it must be able to fail. `nox -s mutants` is the proof itself."""

import re

import pytest

import opref
from mutants import driver, faults, page, rewrites, uniform
from mutants.build import SOURCES, backend_for, build
from mutants.catalogue import FAULTS, LIBRARY_FAULTS, REWRITES, PythonFault, Rewrite
from opconform._model.causes import CLASSES, Cause
from opconform._model.finding import Finding
from opconform._model.result import Result, Status
from opconform._probes import probes

BY_NAME = {fault.name: fault for fault in FAULTS}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("mutants"))


def test_every_class_has_a_fault():
    assert len({fault.kind for fault in LIBRARY_FAULTS} & set(CLASSES)) == 40


def test_no_two_faults_share_a_name():
    assert len(BY_NAME) == len(FAULTS)


def test_the_catalogue_lists_what_the_library_holds():
    text = "".join(path.read_text() for path in SOURCES.glob("*.cpp"))
    listed = [mutant.name for mutant in (*LIBRARY_FAULTS, *REWRITES)]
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


@pytest.mark.parametrize(
    ("classes", "named", "complaint"),
    [
        (("unwritten",), [None, None, "unwritten"], None),
        (("unwritten",), [], "missed"),
        ((), [None, "last-tile"], "wrong cause: last-tile"),
        (None, ["last-tile"], None),
    ],
)
def test_a_python_fault_needs_no_class_but_may_get_no_false_one(classes, named, complaint):
    fault = PythonFault("kind", "name", "relu", "", "py:kernel.py", classes=classes)
    assert faults.Verdict(fault, list(map(failure, named))).complaint == complaint


@pytest.mark.parametrize(
    ("caught", "problems"), [(18, []), (17, ["--quick catches 17 of 20, under 90%"])]
)
def test_the_quick_subset_must_catch_nine_in_ten(caught, problems):
    verdicts = [faults.Verdict(fault, [], i < caught) for i, fault in enumerate(FAULTS[:20])]
    assert driver.quick_problems(verdicts) == problems


def test_a_failure_of_the_harness_is_no_catch():
    broken = Result("id", "relu", Status.ERROR, findings=(Finding("harness", "oops"),))
    verdict = faults.Verdict(BY_NAME["relu-drops-nan"], [failure("nan-lost"), broken])
    assert verdict.complaint == "the harness failed on id: oops"


@pytest.mark.parametrize(
    ("body", "alarm"), [("pass", "never wrote"), ("raise NotImplementedError", "no probe ran")]
)
def test_a_twin_that_does_nothing_raises_alarms(body, alarm, tmp_path, monkeypatch):
    twin = tmp_path / "twin.py"
    twin.write_text(f"def relu(x, out):\n    {body}\n")
    monkeypatch.setattr(rewrites, "RIGHT_BACKEND", f"py:{twin}")
    _, alarms = rewrites.twin_alarms("relu", (), 0, probes(opref.get("relu"), ["dtype"]))
    assert alarm in alarms[0]


def test_a_fault_passed_off_as_a_rewrite_raises_alarms(library, monkeypatch):
    monkeypatch.setattr(rewrites, "REWRITES", [Rewrite("sigmoid-chops-bf16", ("sigmoid",), "")])
    _, alarms = rewrites.alarms("sigmoid", f"lib:{library}", 1)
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

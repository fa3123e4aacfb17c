"""Once enough failures have shown one cause, those that look like them are not diagnosed."""

from collections import Counter

import pytest

from opconform._judge.examples import ENOUGH
from opconform._model.result import UNDIAGNOSED
from support.harness import opconform

HEADER = "testcase_name,op_name,input_shapes,input_dtypes,layout,input_data_ranges\n"
MANY = 3 * ENOUGH
STRIDED = "".join(f's{i:02},relu,"({40 + i},)",float32,step,"(1,2)"\n' for i in range(MANY))
# Two other defects: one goes wrong in the same way, and one also has a strided case.
OTHERS = """reversed,relu,"(99,)",float32,reversed,"(1,2)"
nan,relu,"(101,)",float32,step,"(1,2,nan)"
"""
SMALLEST = 'smallest,relu,"(39,)",float32,step,"(1,2)"\n'
KERNEL = """
import os, numpy
def relu(x):
    with open("calls", "a") as file:
        file.write(".")
    if x.size > 100:
        return numpy.fmax(x, 0)
    if x.strides[0] == 8 and os.environ.get("CRASH"):
        os._exit(3)
    return numpy.maximum(x, 0) + (x.strides[0] < 0 or (x.strides[0] == 8 and x.size != 99))
"""
RUN = "run", "rows.csv", "--backend=py:k.py"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "rows.csv").write_text(HEADER + STRIDED + OTHERS + SMALLEST)
    (tmp_path / "k.py").write_text(KERNEL)
    return tmp_path


def diagnoses(run):
    """For each case, its class or `undiagnosed`, and never both."""
    found = {}
    for name, result in run.results.items():
        told = [f for f in result["findings"] if f["kind"] in ("cause", UNDIAGNOSED)]
        (found[name],) = {f["detail"].get("class", f["kind"]) for f in told} - {None}
    return found


def calls(folder):
    count = (folder / "calls").stat().st_size
    (folder / "calls").unlink()
    return count


def test_like_failures_save_their_calls_and_other_defects_are_still_diagnosed(folder):
    full = opconform(folder, *RUN, "--jobs=1", "--diagnose-all")
    every, calls_for_all = diagnoses(full), calls(folder)
    assert Counter(every.values()) == {"strided-in": MANY + 1, "neg-stride": 1, "nan-lost": 1}

    run = opconform(folder, *RUN, "--jobs=1", "--markdown=summary.md")
    spared = {name for name, told in diagnoses(run).items() if told != every[name]}
    assert {diagnoses(run)[name] for name in spared} == {UNDIAGNOSED}
    assert len(spared) > MANY / 2
    assert not spared & {"reversed", "nan", "smallest"}
    assert calls(folder) <= calls_for_all - 2 * len(spared)
    assert (run.code, run.statuses()) == (1, full.statuses())
    # They are counted beside the failures that they look like, and not as having their cause.
    assert f"{MANY + 1 - len(spared)} cases fail with the cause strided-in" in run.out
    assert f"{len(spared)} more look alike and were not diagnosed" in run.out
    assert run.out.count("FAIL ") == 3
    assert f"{len(spared)} of them not diagnosed" in (folder / "summary.md").read_text()


def test_failures_that_are_named_by_their_ids_are_all_diagnosed(folder):
    named = opconform(folder, *RUN, "--jobs=1", *(f"--case=s{i:02}" for i in range(MANY)))
    assert set(diagnoses(named).values()) == {"strided-in"}


def test_a_draft_holds_although_some_failures_were_not_diagnosed(folder):
    opconform(folder, *RUN, "--jobs=1")
    opconform(folder, "expect", "results.jsonl", "-o", "known.toml", results=False)
    assert 'layout = "non-contiguous"' in (folder / "known.toml").read_text()
    run = opconform(folder, *RUN, "--jobs=2", "--expect=known.toml")
    assert (run.code, set(run.statuses().values())) == (0, {"xfail"})


@pytest.mark.parametrize(("cause", "diagnosed"), [("", False), ('cause = "strided-in"', True)])
def test_crashes_are_spared_too_unless_an_entry_names_their_cause(folder, cause, diagnosed):
    rows = STRIDED.splitlines(keepends=True)[1 : 2 * ENOUGH + 5 : 2]
    (folder / "rows.csv").write_text(HEADER + "".join(rows))
    entry = f'format = 1\n[[known]]\nop = "relu"\nkind = "crash"\nreason = "r"\n{cause}'
    (folder / "known.toml").write_text(entry)
    run = opconform(folder, *RUN, "--jobs=1", "--expect=known.toml", env={"CRASH": "1"})
    assert (run.code, set(run.statuses().values())) == (0, {"xfail"})
    assert (UNDIAGNOSED not in diagnoses(run).values()) is diagnosed

"""Optional attributes and outputs, shapes that follow the data, and lists of their own lengths."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import opref
from opconform._casefiles import format_case, read_cases
from opconform._probes import probes
from opconform._suite.catalogue import catalogue
from opref import Refused
from opref.spec import Attr, Input, Slots, Spec
from support.harness import opconform

PLUGIN = Path(__file__).with_name("declarations.py")
OPS = catalogue((str(PLUGIN),)).operators
NAMES = ("capped", "parts", "positives", "two_lists")
SELECT = ("--plugin", PLUGIN, *(f"--op={name}" for name in NAMES))

RIGHT = """
import numpy as np

def capped(x, cap):
    return x.copy() if cap is None else np.where(x.astype("f4") > cap, x.dtype.type(cap), x)

def parts(x, out):
    for function, each in zip((np.negative, np.signbit, np.abs), out):
        if each is not None:
            each[...] = function(x)

def positives(x):
    return x[x > 0]

def two_lists(a, b):
    return [-x for x in a], [np.abs(x) for x in b]
"""
ROWS = """testcase_name,op_name,input_shapes,input_dtypes,output_shapes,attributes,layout
no_cap,capped,"(5,)",float32,,,
none_cap,capped,"(5,)",float32,,{'cap': None},
cap,capped,"(5,)",float32,,{'cap': 0.25},
all_parts,parts,"(5,)",float32,,,
two_parts,parts,"(5,)",float32,"((5,),None,(5,))",,step
some,positives,"(4,9)",float32,,,step
uneven,two_lists,"(((2,),(3,),(4,)),((5,),))",float32,,,mixed
"""


def run(folder, kernels, *words):
    (folder / "kernels.py").write_text(kernels)
    (folder / "rows.csv").write_text(ROWS)
    return opconform(folder, "run", "rows.csv", "--backend=py:kernels.py", "--jobs=1", *words)


def test_the_reference_takes_each_form():
    x = np.float32([1, -2, 3])
    assert OPS["capped"](x).tolist() == [1, -2, 3]
    assert OPS["capped"](x, cap=2).tolist() == [1, -2, 2]
    assert OPS["positives"](x).tolist() == [1, 3]
    minus, sizes = OPS["two_lists"]([x, x[:1]], [x])
    assert [[y.tolist() for y in ys] for ys in (minus, sizes)] == [[[-1, 2, -3], [-1]], [[1, 2, 3]]]


def test_right_kernels_pass_the_rows_and_the_probes(tmp_path):
    done = run(tmp_path, RIGHT, *SELECT, "--probes=all")
    assert done.code == 0, done.out
    passed = {name for name, status in done.statuses().items() if status == "pass"}
    assert passed >= {line.split(",")[0] for line in ROWS.splitlines()[1:]}
    assert "probe/parts/optional/float32-bool/without-negative-size" in passed
    assert not [r for r in done.results.values() for f in r["findings"] if f["kind"] == "warning"]


@pytest.mark.parametrize(
    ("right", "wrong", "failing"),
    [
        ("x.copy() if cap is None", "np.minimum(x, 0) if cap is None", {"no_cap", "none_cap"}),
        ("if each is not None:", "if out[1] is not None:", {"two_parts"}),
        ("x[x > 0]", "x[x > 0][:-1]", {"some"}),
        ("x[x > 0]", "x[x > 0][::-1]", {"some"}),
        ("for x in a]", "for x in a[:1]] + list(a[1:])", {"uneven"}),
    ],
)
def test_wrong_kernels_fail(tmp_path, right, wrong, failing):
    done = run(tmp_path, RIGHT.replace(right, wrong), "--plugin", PLUGIN, "--dump-on-fail=dumps")
    assert {name for name, status in done.statuses().items() if status != "pass"} == failing
    assert "diagnosing" not in done.out
    assert len(list((tmp_path / "dumps").iterdir())) == len(failing)


def test_golden_data_keeps_the_grouping_and_the_true_shapes(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS)
    opconform(tmp_path, "gen-data", "rows.csv", "--plugin", PLUGIN, "--out=data", results=False)
    data = tmp_path / "data"
    cases = {case["id"]: case for case in json.loads((data / "manifest.json").read_text())["cases"]}
    assert 0 < cases["some"]["outputs"][0]["shape"][0] < 36
    assert [output["name"] for output in cases["two_parts"]["outputs"]] == ["y", "size"]
    for output in (output for case in cases.values() for output in case["outputs"]):
        (data / output["file"]).write_bytes((data / output["golden"]).read_bytes())
    done = opconform(tmp_path, "compare-data", "data", "--plugin", PLUGIN)
    assert done.statuses() == dict.fromkeys(cases, "pass")


@pytest.mark.parametrize("name", NAMES)
def test_a_written_row_reads_back(tmp_path, name):
    cases = list(probes(OPS[name], {"layout", "optional", "attribute", "alias"}))
    plain = [case for case in cases if "edges" not in case.id]
    assert plain
    for case in plain:
        (tmp_path / "row.csv").write_text(format_case(case, OPS[name]))
        (back,) = read_cases([tmp_path / "row.csv"], OPS, note=print)
        assert back.call == case.call, back
        assert back.inputs.lengths == case.inputs.lengths


def test_fuzzing_finds_nothing_in_right_kernels(tmp_path):
    (tmp_path / "kernels.py").write_text(RIGHT)
    done = opconform(tmp_path, "fuzz", *SELECT, "--backend=py:kernels.py", "--examples=60")
    assert done.code == 0, done.out + done.err


def test_lists_are_tied_unless_they_name_their_lengths():
    tied = (Input("a", many=True), Input("b", many=True))
    with pytest.raises(Refused, match="one length, but a has 2, b has 1"):
        Slots(tied, [[1, 2], [3]])
    slots = Slots((*OPS["two_lists"].inputs, Input("c")), [[1, 2, 3], [4], 5])
    assert slots == (1, 4, 2, 3, 5)
    assert slots.labels == ["a[0]", "b[0]", "a[1]", "a[2]", "c"]
    assert pickle.loads(pickle.dumps(slots)).nested == [[1, 2, 3], [4], 5]


def test_flat_inputs_are_still_planned():
    call = opref.get("add_n").plan([Spec((2,), "float32")] * 3, {})
    assert call.inputs.nested == [[Spec((2,), "float32")] * 3]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="optional, so it cannot have a default"):
        Attr("cap", "float", 1.0, optional=True)
    with pytest.raises(Refused, match="no optional output y"):
        OPS["parts"].plan([Spec((2,), "float32")], {}, omit=["y"])
    call = OPS["positives"].plan([Spec((1,), "float32")], {})
    with pytest.raises(ValueError, match=r"past its largest shape \(1,\)"):
        OPS["positives"].evaluate(call, [np.float32([1, 2])])

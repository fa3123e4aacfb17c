"""A control that ends its worker does not change the verdict of its case."""

import pytest

from support.harness import opconform

ROWS = """testcase_name,op_name,input_shapes,input_dtypes
right,neg,"(8,)",float32
tail,neg,"(13,)",float32
"""
KERNEL = """
import os, time
def neg(x):
    if {fatal}:
        {ending}
    y = -x
    y.ravel()[x.size // 8 * 8 :] = 0
    return y
"""


@pytest.mark.parametrize(
    ("fatal", "ending", "words", "defect"),
    [
        ("x.size == 3", "os.abort()", "SIGABRT", "last-tile"),
        ("x.size not in (8, 13)", "os.abort()", "SIGABRT", None),
        ("x.size == 3", "time.sleep(99)", "gave no answer", None),
    ],
)
def test_the_case_fails_by_its_own_call(tmp_path, fatal, ending, words, defect):
    (tmp_path / "rows.csv").write_text(ROWS)
    (tmp_path / "k.py").write_text(KERNEL.format(fatal=fatal, ending=ending))
    timeout = "--timeout=6" if "sleep" in ending else "--timeout=60"
    done = opconform(tmp_path, "run", "rows.csv", "--backend=py:k.py", "--jobs=1", timeout)
    assert done.statuses() == {"right": "pass", "tail": "fail"}
    findings = done.results["tail"]["findings"]
    (warning,) = (finding["message"] for finding in findings if finding["kind"] == "warning")
    assert words in warning
    named = {f["detail"]["class"] for f in findings if f["kind"] == "cause"} - {None}
    assert named == {defect} - {None}

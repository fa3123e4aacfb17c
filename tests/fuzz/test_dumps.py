"""`--dump-on-fail`"""

import json
import subprocess
import sys

import numpy as np
import pytest

from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.result import Status, result_of
from opconform._model.settings import Settings
from opconform._model.sources import Range
from opconform._model.tensor import Tensor
from opconform._report.dumps import collector, show
from opconform._report.dumps.folder import save_array
from opref.dtypes import DTYPES
from support.harness import opconform
from support.kernels import stated

KERNEL = """
import os

def neg(x):
    if x.size == 7:
        os.abort()
    y = -x
    y[3:4] = 5
    return y
"""
ODD = '../../x\'"""; \x1b[31m$(y)'.replace('"', '""')
ROWS = f"""testcase_name,op_name,input_shapes,input_dtypes,input_data_ranges
"{ODD}",neg,"(4,)",bfloat16,"((1.5,1.5),)"
dies,neg,"(7,)",float32,"((2,2),)"
fine,neg,"(2,)",float32,
large,neg,"(600000,)",float16,
"""
# The script may import numpy, and nothing else that is not in the standard library.
ALONE = (
    "import runpy, sys; sys.modules.update(dict.fromkeys(['ml_dtypes', 'opref', 'opconform']));"
    "runpy.run_path(sys.argv.pop(), run_name='__main__')"
)


def test_each_failure_is_saved_with_a_script_that_needs_only_numpy(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    (tmp_path / "rows.csv").write_text(ROWS)
    words = ("run", "rows.csv", "--backend", "py:kernel.py", "--jobs", 1, "--dump-on-fail", "a/b")
    run = opconform(tmp_path, *words)
    assert run.code == 1
    assert "outputs" not in run.results["large"]
    dumps = {json.loads(p.read_text())["id"]: p.parent for p in tmp_path.rglob("case.json")}
    assert {path.parent for path in dumps.values()} == {tmp_path / "a/b"}
    assert np.load(dumps.pop("large") / "output0.wrong.npy").nonzero()[0].tolist() == [3]
    assert np.load(dumps["dies"] / "output0.golden.npy").tolist() == [-2] * 7
    shown = [
        subprocess.check_output([sys.executable, "-c", ALONE, path / "show.py"], text=True)
        for path in (dumps.pop("dies"), *dumps.values())
    ]
    assert "the call returned nothing" in shown[0]
    assert "[3]: x=1.5, got=5.0, golden=-1.5" in shown[1]
    assert "$(y)" in shown[1]
    assert "\x1b" not in shown[1]


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_the_script_decodes_every_value(tmp_path, monkeypatch, dtype):
    size = DTYPES[dtype].numpy.itemsize
    patterns = np.arange(256**size).astype(f"u{size}")
    save_array(tmp_path / "x.npy", patterns.view(DTYPES[dtype].numpy))
    monkeypatch.setattr(show, "HERE", tmp_path)
    with np.errstate(invalid="ignore"):
        decoded = show.load({"dtype": dtype, "files": {"got": "x.npy"}}, "got")
        np.testing.assert_array_equal(
            decoded, patterns.view(DTYPES[dtype].numpy).astype(np.float32)
        )


def test_dumps_are_bounded_and_every_cause_gets_one(tmp_path):
    def case(name, size):
        x = Tensor((size,), "float32", source=Range())
        return Case(name, stated("neg", [x], [Tensor((size,), "float32")]))

    crashes = [(case(f"c{n}", n), "one") for n in range(1, 40)]
    crashes += [(case("rare", 99), "two"), (case("huge", 2**30), "three")]
    dumps, said = collector.DumpCollector(tmp_path, Settings()), []
    for each, message in crashes:
        dumps.take(result_of(each, Status.CRASH, Finding("crash", message)))
    dumps.write((each for each, _ in crashes), lambda _: "", said.append)
    names = {path.name.partition("-")[0] for path in tmp_path.iterdir()}
    assert names == {"rare", *(f"c{n}" for n in range(1, collector.MOST_DUMPS - 1))}
    assert said[0].startswith("dumped 19 of 41 failures")

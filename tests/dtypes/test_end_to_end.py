"""Complex and quantised dtypes, from a row to a verdict, a dump and a golden file."""

import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import opref
from opconform._casefiles import format_case, read_cases
from opnative import NativeError, nd
from opref.dtypes import round_to, widen
from support.harness import opconform

ROWS = """testcase_name,op_name,input_shapes,input_dtypes,attributes
literal,mul,"((2,),(2,))",c64,"{'x1': (1+2j, -0.5j), 'x2': 3}"
half,mul,"(4,9)",chalf,
double,mul,"(4,9)",c128,
nibbles,cast,"(3,)",i4,"{'x': (1, -8, 7), 'dst_type': 'float32'}"
to_fp4,cast,"(3,7)",f32,{'dst_type': 'float4_e2m1fn'}
scales,cast,"(3,7)",fp8_e8m0,{'dst_type': 'bf16'}
"""
RIGHT = """
import numpy as np
from opref.dtypes import DTYPES

def mul(x1, x2):
    wide = np.complex128 if x1.itemsize == 16 else np.complex64
    return (x1.astype(wide) * x2.astype(wide)).astype(x1.dtype)

def cast(x, dst_type):
    return x.astype("f4").astype(DTYPES[dst_type].numpy)
"""
WRONG = RIGHT.replace("* x2.astype(wide)", "* x2.astype(wide) * 1j").replace('"f4")', '"f4")[::-1]')


def run(folder, kernels, *words):
    (folder / "kernels.py").write_text(kernels)
    (folder / "rows.csv").write_text(ROWS)
    return opconform(folder, "run", *words, "--backend=py:kernels.py", "--jobs=1")


def cases(folder, rows=ROWS):
    (folder / "rows.csv").write_text(rows)
    return list(read_cases([folder / "rows.csv"], opref.operators(), note=print))


def test_right_kernels_pass_and_wrong_ones_leave_readable_dumps(tmp_path):
    assert set(run(tmp_path, RIGHT, "rows.csv").statuses().values()) == {"pass"}
    done = run(tmp_path, WRONG, "rows.csv", "--dump-on-fail=dumps")
    assert set(done.statuses().values()) == {"fail"}
    assert "diagnosing" not in done.out
    assert "Warning" not in done.err
    assert "expected (3+6j), got (-6+3j)" in done.out
    for name, shown in (("half", "j)"), ("nibbles", "x=1.0, got=7.0")):
        (script,) = (tmp_path / "dumps").glob(f"{name}*/show.py")
        assert shown in subprocess.check_output([sys.executable, script], text=True)
    assert opconform(tmp_path, "report", "results.jsonl", "--html=a.html", results=False).code < 2
    assert (tmp_path / "a.html").exists()


def test_a_kernel_for_real_numbers_is_not_asked_for_complex_ones(tmp_path):
    kernels = "def neg(x):\n    return (-x.astype('f8')).astype(x.dtype)\n"
    kernels += "def equal(x1, x2):\n    return x1.astype('f8') == x2.astype('f8')\n"
    done = run(tmp_path, kernels, "--op=neg", "--op=equal", "--case=*/dtype/*/ordinary")
    assert done.code == 0, done.out
    assert done.statuses()["probe/neg/dtype/complex64/ordinary"] == "unsupported"
    assert done.statuses()["probe/equal/dtype/complex32-bool/ordinary"] == "unsupported"


def test_asking_for_such_a_dtype_gives_it_every_probe(tmp_path):
    done = run(tmp_path, RIGHT, "--op=mul", "--dtype=complex32", "--quick")
    assert done.code == 0, done.out
    assert {name.split("/")[2] for name in done.results} > {"dtype", "value", "layout", "empty"}


def test_rows_read_back_and_bad_literals_are_named(tmp_path):
    for case in cases(tmp_path):
        (back,) = cases(tmp_path, format_case(case, opref.get(case.op)))
        assert back.call == case.call
    bad = cases(tmp_path, ROWS.replace("-8, 7", "-8, 8").replace(",c64,", ",f32,"))
    messages = [each.findings[0].message for each in (bad[0], bad[3])]
    assert "needs float32 numbers" in messages[0]
    assert "needs int4 numbers" in messages[1]


def test_golden_files_are_packed_and_serve_as_a_rows_input(tmp_path):
    cases(tmp_path)
    opconform(tmp_path, "gen-data", "rows.csv", "--out=data", results=False)
    data = tmp_path / "data"
    listed = {
        case["id"]: case for case in json.loads((data / "manifest.json").read_text())["cases"]
    }
    packed = data / listed["nibbles"]["inputs"][0]["file"]
    assert packed.read_bytes().hex() == "8107"
    for output in (output for case in listed.values() for output in case["outputs"]):
        (data / output["file"]).write_bytes((data / output["golden"]).read_bytes())
    assert opconform(tmp_path, "compare-data", "data").statuses() == dict.fromkeys(listed, "pass")
    head = "testcase_name,op_name,input_shapes,input_dtypes,output_dtypes,manual_input_binaries"
    (case,) = cases(tmp_path, f'{head}\nfile,cast,"(3,)",int4,int8,"({str(packed)!r},)"')
    assert case.inputs[0].source.draw((3,), "int4").tolist() == [1, -8, 7]


def test_nd_packs_and_unpacks_views():
    x = round_to(np.arange(-8, 7).reshape(3, 5), "int4").T
    out = np.zeros((5, 6), ml_dtypes.float4_e2m1fn)
    nd.cast(x, dst_type="float4_e2m1", out=out[:, ::2])
    assert widen(out[:2]).tolist() == [[-6, 0, -3, 0, 2, 0], [-6, 0, -2, 0, 3, 0]]
    with pytest.raises(NativeError, match="complex64, for which there is no kernel"):
        nd.neg(np.complex64([1j]))


def test_gen_data_takes_a_dtype_s_alias_as_a_row_does(tmp_path):
    words = ("mx_quant", "4,64", "f16", "--attrs", "{'dst_type': 'fp4_e2m1'}")
    assert opconform(tmp_path, "gen-data", *words, results=False).code == 0
    assert (tmp_path / "golden_0_y.bin").stat().st_size == 4 * 64 // 2


def test_the_name_of_a_family_of_dtypes_gets_its_members_as_a_hint(tmp_path):
    results = cases(tmp_path, ROWS.replace("i4", "float4"))
    assert "did you mean float4_e2m1 or float4_e1m2?" in results[3].findings[0].message

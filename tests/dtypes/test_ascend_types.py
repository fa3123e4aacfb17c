"""hifloat8, float4_e1m2 and uint1, against their definitions and from a row to a verdict."""

import json
import subprocess
import sys
from collections import Counter
from math import inf, nan

import numpy as np
import pytest

from opconform._checks.modes import ulp
from opref.dtypes import bits, finfo, from_bits, pack, round_to, unpack, widen
from support.harness import opconform

EVERY = widen(from_bits(np.arange(256), "hifloat8"))
SIZES = np.sort(EVERY[:128])[:-1]


def rounded(values, dtype="hifloat8"):
    return widen(round_to(values, dtype))


def test_hifloat8_has_the_values_of_its_definition():
    due = [0.0, inf, *(2.0**e for e in range(-22, -15))]
    for exponent in range(-15, 16):
        count = 8 if abs(exponent) <= 3 else 4 if abs(exponent) <= 7 else 2
        due += [2.0**exponent * (1 + k / count) for k in range(count)]
    due.remove(1.5 * 2**15)  # its pattern is the infinity
    assert Counter(EVERY[:128].tolist()) == Counter(due)
    assert np.isnan(EVERY[0x80])
    assert EVERY[0x81:].tolist() == (-EVERY[1:128]).tolist()
    info = finfo("hifloat8")
    assert (info.smallest_subnormal, info.max) == (SIZES[1], SIZES[-1])


def test_the_fields_of_hifloat8_lie_in_order():
    due = {
        0b0_0000_001: 2.0**-22, 0b0_0001_011: 1.375, 0b0_001_0_000: 2, 0b0_001_1_100: 0.75,
        0b0_01_01_000: 8, 0b0_01_10_001: 1.125 / 4, 0b0_10_010_11: 1.75 * 64,
        0b0_11_1000_1: 1.5 / 256, 0b0_11_1111_0: 2.0**-15, 0b0_11_0111_0: 2.0**15,
        0b1_11_0111_1: -inf,
    }  # fmt: skip
    assert {code: EVERY[code] for code in due} == due
    assert bits(round_to(EVERY, "hifloat8")).tolist() == list(range(256))


@pytest.mark.parametrize("sign", [1, -1])
def test_every_tie_of_hifloat8_goes_away_from_zero(sign):
    ties = sign * (SIZES[:-1] + SIZES[1:]) / 2
    assert rounded(ties).tolist() == (sign * SIZES[1:]).tolist()
    assert rounded(np.nextafter(ties, 0)).tolist() == (sign * SIZES[:-1]).tolist()
    far = sign * np.array([40959.99, 40960, 1e300, inf])
    assert (sign * rounded(far)).tolist() == [32768, inf, inf, inf]


def test_hifloat8_has_one_zero_and_a_step_that_tapers():
    assert bits(round_to([-0.0, -1e-30, nan, -nan], "hifloat8")).tolist() == [0, 0, 0x80, 0x80]
    steps = ulp(np.array([0, 1, -15, 16, 256, inf]), "hifloat8")
    assert steps.tolist() == [2.0**-22, 1 / 8, 1, 4, 128, 2**14]


def test_float4_e1m2_rounds_to_even_quarters_and_saturates():
    assert widen(from_bits(np.arange(16), "float4_e1m2")).tolist() == [
        sign * k / 4 for sign in (1, -1) for k in range(8)
    ]
    values = np.arange(-40, 41) / 16
    due = np.clip(np.rint(values * 4) / 4, -1.75, 1.75)
    assert rounded(values, "float4_e1m2").tobytes() == due.tobytes()
    assert rounded([nan, -inf], "float4_e1m2").tolist() == [0, -1.75]


@pytest.mark.parametrize("dtype", ["hifloat8", "float4_e1m2"])
def test_every_float16_rounds_as_in_en_dtypes(dtype):
    theirs = getattr(pytest.importorskip("en_dtypes"), dtype)
    values = from_bits(np.arange(1 << 16), "float16")
    values = values[~np.isnan(values)].astype(np.float32)
    assert bits(round_to(values, dtype)).tolist() == bits(values.astype(theirs)).tolist()


def test_single_bits_are_packed_from_the_low_end():
    values = round_to([1, 0, 0, 0, 1, 1, 0, 0, 0, 1], "uint1")
    assert pack(values).tobytes().hex() == "3102"
    assert unpack(np.uint8([0x31, 0xFE]), (10,), "uint1").tolist() == values.tolist()


ROWS = """testcase_name,op_name,input_shapes,input_dtypes,output_dtypes,attributes,layout
tie,cast,"(3,)",f32,hif8,"{'x': (1.0625, 18, 3)}",
from,cast,"(5,9)",hif8,f16,,transposed
quarters,cast,"(3,7)",bf16,fp4_e1m2,,
between,cast,"(3,7)",fp4_e1m2,hif8,,
mask,cast,"(3,7)",uint1,f32,,
"""
RIGHT = """
from opref.dtypes import round_to, widen

def cast(x, dst_type):
    return round_to(widen(x), dst_type)

def quant_max(x, scale, dst_type, round_mode):
    scaled = (x.astype("f4") * scale[0]).clip(-(2**15), 2**15)
    return round_to(scaled, dst_type), abs(x).max().reshape(1)
"""


def run(folder, kernels, *words):
    (folder / "kernels.py").write_text(kernels)
    (folder / "rows.csv").write_text(ROWS)
    return opconform(folder, "run", *words, "--backend=py:kernels.py", "--jobs=1")


def test_rows_and_probes_pass_a_right_kernel(tmp_path):
    assert set(run(tmp_path, RIGHT, "rows.csv").statuses().values()) == {"pass"}
    done = run(tmp_path, RIGHT, "--op=quant_max", "--case=*/dtype/*-hifloat8*/*")
    assert done.code == 0, done.out
    assert list(done.statuses().values()).count("pass") >= 3


def test_a_wrong_kernel_is_described_and_dumped(tmp_path):
    wrong = RIGHT.replace("widen(x)", "widen(x)[::-1] * 0.99")
    done = run(tmp_path, wrong, "rows.csv", "--dump-on-fail=dumps")
    assert set(done.statuses().values()) == {"fail"}
    assert "expected 1.125, got 3.0" in done.out
    (script,) = (tmp_path / "dumps").glob("tie*/show.py")
    assert "got=16.0" in subprocess.check_output([sys.executable, script], text=True)


@pytest.mark.parametrize("backend", ["cpu", "aclnn-cpu"])
def test_the_bundled_kernels_decline_them(tmp_path, backend):
    (tmp_path / "rows.csv").write_text(ROWS)
    done = opconform(tmp_path, "run", "rows.csv", f"--backend={backend}", "--jobs=1")
    assert set(done.statuses().values()) == {"unsupported"}


def test_golden_files_hold_the_patterns(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS)
    opconform(tmp_path, "gen-data", "rows.csv", "--out=data", results=False)
    data = tmp_path / "data"
    cases = json.loads((data / "manifest.json").read_text())["cases"]
    assert (data / cases[0]["outputs"][0]["golden"]).read_bytes().hex() == "094114"
    for output in (output for case in cases for output in case["outputs"]):
        (data / output["file"]).write_bytes((data / output["golden"]).read_bytes())
    assert set(opconform(tmp_path, "compare-data", "data").statuses().values()) == {"pass"}

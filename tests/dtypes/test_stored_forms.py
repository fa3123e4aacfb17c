"""Kernels are judged on complex, packed and blocked tensors as those lie in memory."""

import textwrap

import ml_dtypes
import numpy as np
import pytest

from opconform._backends import load_backend
from opconform._casefiles import read_cases
from opconform._golden.compare import judge
from opconform._golden.generate import Names, generate
from opconform._golden.manifest import read
from opconform._judge.verdict import judge_case
from opconform._model import storage
from opconform._model.settings import Settings
from opconform._probes import probes
from opref.declare import Estimate, elementwise


def thirds(dtype):
    @elementwise("x", dtypes=[dtype])
    def op(x):
        """Divide each part by three."""
        value = np.empty(x.shape, x.dtype)
        value.real, value.imag = x.real / 3, x.imag / 3
        return Estimate(value, 2 * np.fmax(abs(value.real), abs(value.imag)))

    return op


def inverted(dtype):
    @elementwise("x", dtypes=[dtype])
    def op(x):
        """Flip every bit."""
        return ~x

    return op


def results(folder, op, body, cases=None):
    kernel = folder / f"kernel{len(list(folder.iterdir()))}.py"  # a path is imported once
    kernel.write_text(
        f"import numpy as np\ndef op(x, out, packed):\n{textwrap.indent(body, '    ')}\n"
    )
    backend = load_backend(f"py:{kernel}")
    found = [judge_case(case, op, backend, Settings()) for case in cases or probes(op)]
    assert not [r.findings[0].message for r in found if r.status == "error"]
    return found


def kinds(found):
    return {finding.kind for result in found if result.red for finding in result.findings}


SOME = {"dtype", "value", "layout", "empty", "rank", "sweep", "fence"}
THIRDS = "real, imag = x.real / 3, x.imag / 3\nout.real, out.imag = "


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_kernels_are_judged_by_component(tmp_path, dtype):
    op = thirds(dtype)
    right = results(tmp_path, op, THIRDS + "real, imag", list(probes(op, SOME)))
    assert not kinds(right)
    assert sum(result.status == "pass" for result in right) > 30
    few = list(probes(op, {"dtype", "empty"}))
    assert "value" in kinds(results(tmp_path, op, THIRDS + "real, imag * 1.0001", few))
    assert "dirty-read" in kinds(results(tmp_path, op, "out.real = x.real / 3", few))
    assert "unwritten" in kinds(results(tmp_path, op, "pass", few))


def test_packed_kernels_get_two_elements_to_a_byte(tmp_path):
    op = inverted("int4")
    right = results(tmp_path, op, "out[...] = ~x", list(probes(op, SOME)))
    assert not kinds(right)
    assert sum(result.status == "pass" for result in right) > 10
    few = list(probes(op, {"dtype", "sweep"}))
    assert "value" in kinds(results(tmp_path, op, "out[...] = ~(x << 4 | x >> 4)", few))
    assert "unwritten" in kinds(results(tmp_path, op, "out[:-1] = ~x[:-1]", few))
    packed = storage.encode(np.array([1, -2, 7], ml_dtypes.int4), "int4", storage.PLAIN)
    assert packed.tolist() == [0xE1, 0x07]


def blocked_row(folder, op):
    columns = "input_shapes,input_ori_shapes,input_formats,output_shapes,output_ori_shapes"
    shapes = '"((2,2,3,5,16),)","((2,19,3,5),)"'
    (folder / "row.csv").write_text(
        f"testcase_name,op_name,input_dtypes,{columns},output_formats\n"
        f"blocked,op,int16,{shapes},NC1HWC0,{shapes},NC1HWC0\n"
    )
    return list(read_cases([folder / "row.csv"], {"op": op}, note=print))


def test_a_blocked_row_is_judged_as_its_logical_array(tmp_path):
    op = inverted("int16")
    cases = blocked_row(tmp_path, op)
    assert cases[0].inputs[0].shape == (2, 19, 3, 5)
    right = "out[...] = ~x\nout[:, 1, :, :, 3:] = 0"
    assert [result.status for result in results(tmp_path, op, right, cases)] == ["pass"]
    (unpadded,) = results(tmp_path, op, right.replace("= 0", "= 7"), cases)
    assert "390 elements of the padding of output y" in unpadded.findings[0].message
    assert "value" in kinds(results(tmp_path, op, right.replace("3:", "2:"), cases))
    assert judge_case(cases[0], op, load_backend("cpu"), Settings()).status == "unsupported"


@pytest.mark.parametrize(("dtype", "size"), [("int4", 665), ("int16", 1920)])
def test_golden_files_hold_the_stored_form(tmp_path, dtype, size):
    op = inverted(dtype)
    cases = blocked_row(tmp_path, op) if dtype == "int16" else list(probes(op, {"dtype"}))
    generate(cases, {"op": op}, tmp_path, 0, Names("x.bin", "golden.bin", "y.bin"))
    golden = (tmp_path / "golden.bin").read_bytes()
    assert len(golden) == size
    for written, status in ((golden, "pass"), (golden[::-1], "fail")):
        (tmp_path / "y.bin").write_bytes(written)
        assert judge(read(tmp_path)[0], {"op": op}, tmp_path, "bound").status == status

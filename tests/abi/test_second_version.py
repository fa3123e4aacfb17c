"""Version 2 of the C ABI, and libraries and callers that are older or newer than the other side."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from opconform._backends import load_backend
from opconform._casefiles import read_cases
from opconform._judge.verdict import judge_case
from opconform._model.settings import Settings
from opconform._suite.catalogue import catalogue
from opnative import LoadError, NativeError
from opnative.abi import NativeLibrary, StoredTensor, bundled_path
from support.harness import ROOT

HERE = Path(__file__).parent
NEW, RELEASED = ROOT / "native/include", ROOT / "tests/released/0.1.0/written/my_gate"
OPS = catalogue(
    (str(ROOT / "tests/models/declarations.py"), str(RELEASED / "my_gate.py"))
).operators
BLOCKS = '"((2,2,3,5,16),)","((2,19,3,5),)",NC1HWC0'
ROWS = f"""\
testcase_name,op_name,input_shapes,input_ori_shapes,input_formats,output_shapes,output_ori_shapes,\
output_formats,input_dtypes,attributes
plain,parts,"(5,)",,,,,,float32,
omitted,parts,"(5,)",,,"((5,),None,(5,))",,,float32,
even,two_lists,"(((2,),(3,)),((5,),(0,)))",,,,,,float32,
uneven,two_lists,"(((2,),(3,),(4,)),((5,),))",,,,,,float32,
packed,cast,"(3,7)",,,,,,int4,{{'dst_type': 'int8'}}
blocked,abs,{BLOCKS},{BLOCKS},float32,
const,transpose,"(9,)",,,,,,float32,"{{'perm': (0,)}}"
"""
NAMES = [line.split(",")[0] for line in ROWS.splitlines()[1:]]


def cc(*words):
    subprocess.run([os.environ.get("CC", "cc"), "-Wall", "-Werror", *map(str, words)], check=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @functools.cache
    def build(*macros):
        target = tmp_path_factory.mktemp("second") / "second.so"
        flags = [f"-D{macro}" for macro in macros]
        cc("-shared", "-fPIC", f"-I{NEW}", *flags, HERE / "second.c", "-o", target)
        return target

    return build


def judged(folder, backend, rows=ROWS):
    (folder / "rows.csv").write_text(rows)
    cases = read_cases([folder / "rows.csv"], OPS, note=print)
    return {case.id: judge_case(case, OPS[case.op], backend, Settings()) for case in cases}


def not_passed(results):
    return {name: result.status for name, result in results.items() if result.status != "pass"}


@pytest.mark.parametrize("macros", [(), ("DEVICE",), ("LONGER",), ("DEVICE", "LONGER")], ids=str)
def test_a_right_library_passes_every_form_of_call(built, tmp_path, macros):
    results = judged(tmp_path, load_backend(f"lib:{built(*macros)}"))
    assert list(results) == NAMES
    assert not not_passed(results)
    assert NativeLibrary(built(*macros)).dll.second_held() == 0


def test_a_library_with_a_shorter_context_declines_only_what_needs_the_rest(built, tmp_path):
    results = judged(tmp_path, load_backend(f"lib:{built('SHORTER')}"))
    assert not_passed(results) == dict.fromkeys(["uneven", "blocked"], "unsupported")


@pytest.mark.parametrize("macros", [("FAULTY",), ("FAULTY", "DEVICE")], ids=str)
def test_faults_show_on_the_host_and_on_a_device(built, tmp_path, macros):
    results = judged(tmp_path, load_backend(f"lib:{built(*macros)}"))
    found = {name: results[name].findings[0].kind for name in not_passed(results)}
    assert found == {
        "plain": "out-of-bounds",
        "omitted": "out-of-bounds",
        "packed": "value",
        "blocked": "out-of-view",
    }


def test_each_device_gets_its_own_stream(built, tmp_path):
    backend = load_backend(f"lib:{built('DEVICE')}")
    assert backend.device_count == 2
    backend.use_device(1)
    assert not not_passed(judged(tmp_path, backend))


def test_an_error_of_the_stream_fails_the_case(built, tmp_path):
    result = judged(tmp_path, load_backend(f"lib:{built('DEVICE', 'TRAPS')}"))["plain"]
    assert result.status == "fail"
    assert "an illegal address" in result.findings[0].message


def test_a_library_of_version_1_is_given_nothing_of_version_2(built, tmp_path):
    backend = load_backend(f"lib:{built()}")
    backend._library.abi_version = 1
    rows = [row for row in ROWS.splitlines() if not row.startswith(("plain", "even", "const"))]
    for result in judged(tmp_path, backend, "\n".join(rows)).values():
        assert result.status == "unsupported"
        assert "version" in result.findings[0].message


@pytest.mark.parametrize("header", [RELEASED, NEW], ids=["released", "new"])
def test_a_released_source_passes_with_either_header(tmp_path, header):
    source = shutil.copy(RELEASED / "kernel.c", tmp_path)
    cc("-shared", "-fPIC", f"-I{header}", source, "-o", tmp_path / "kernel.so")
    library = NativeLibrary(tmp_path / "kernel.so")
    assert (library.abi_version, library.device) == (1, None)
    rows = (RELEASED / "my_gate.csv").read_text()
    results = judged(tmp_path, load_backend(f"lib:{library.path}"), rows)
    assert {result.status for result in results.values()} == {"pass"}
    x = np.zeros(2, np.float32)
    with pytest.raises(NativeError, match="needs version 2"):
        library.plan(library.operators["my_gate"], [x], [x], {}, input_lengths=[1])


@pytest.mark.parametrize(("header", "said"), [(RELEASED, "version 1"), (NEW, "version 1 and 2")])
def test_a_c_program_calls_the_bundled_library(tmp_path, header, said):
    library, program = bundled_path(), tmp_path / "caller"
    cc(f"-I{header}", HERE / "caller.c", library, f"-Wl,-rpath,{library.parent}", "-o", program)
    assert subprocess.run([program], capture_output=True, text=True).stdout == said


def test_half_of_version_2_is_named(built):
    with pytest.raises(LoadError, match="does not export opc_run2"):
        NativeLibrary(built("opc_run2=other"))


def test_stored_tensors_are_checked(built):
    library, int4 = NativeLibrary(built()), np.dtype(ml_dtypes.int4)
    y, data = np.zeros(3, np.int8), np.uint8([0xE1, 0x07])

    def plan(x):
        return library.plan(library.operators["cast"], [x], [y], {"dst_type": "int8"})

    plan(StoredTensor((3,), int4, data)).run(None)
    assert y.tolist() == [1, -2, 7]
    with pytest.raises(TypeError, match="pack an array of int4"):
        plan(np.zeros(3, int4))
    with pytest.raises(ValueError, match="dense array of 2 bytes"):
        plan(StoredTensor((3,), int4, data[:1]))
    with pytest.raises(ValueError, match="no format 'NHCW'"):
        plan(StoredTensor((3,), int4, data, "NHCW"))

"""The stand-in's operator functions, and the tool that generates them."""

import contextlib
import dataclasses
import os
import re
import runpy
import shutil
import tomllib
from itertools import chain
from pathlib import Path

import pytest

from opconform._backends.aclnn import StandInBackend
from opconform._backends.aclnn_arguments import candidates
from opconform._judge.verdict import judge_case
from opconform._mappings import c_params as c
from opconform._mappings.aclnn import OpApi
from opconform._mappings.conversions import numbered
from opconform._mappings.records import RecordError
from opconform._mappings.registry import aclnn_functions
from opconform._model.result import Status
from opconform._model.settings import Settings
from opconform._probes import probes
from opnative.aclnn import Installation, stand_in_home
from support.bundled import with_kernels
from support.harness import ROOT, compile_library, opconform

WRITTEN = tomllib.loads(Path(__file__).with_name("functions.toml").read_text())
TOOL = runpy.run_path(str(ROOT / "native/tools/aclnn_stand_in.py"))


def record(name, /, **changes):
    return dataclasses.replace(next(r for r in aclnn_functions() if r.name == name), **changes)


def meaning(param):
    return param.target or ("" if param.output is None else param.output)


def test_the_functions_are_as_written_down():
    """The harness and the stand-in read the same records, so they would agree on a wrong one."""
    installation = Installation.at(stand_in_home())
    for name, written in WRITTEN.items():
        function = installation.find(name)
        prototype = re.search(rf"{name}GetWorkspaceSize\(\s*(.*),", function.header.read_text())
        runs = {r.op: list(map(meaning, r.params)) for r in aclnn_functions() if r.name == name}
        assert written == {
            "library": Path(function.library._name).stem.removeprefix("lib"),
            "header": function.header.name,
            "parameters": prototype[1],
            "runs": {op: runs.get(op) for op in written["runs"]},
        }, name


def test_every_function_finds_its_kernel():
    """The profile excuses a missing kernel, and so would excuse one that a function misnames."""
    with contextlib.closing(StandInBackend()) as backend:
        for op in with_kernels():
            if candidates(op.name, None):  # others run only for a row that names them
                some = [judge_case(c, op, backend, Settings()) for c in probes(op, ["dtype"])]
                messages = [finding.message for result in some for finding in result.findings]
                assert [message for message in messages if "no kernel is bundled" in message] == []
                more = (judge_case(c, op, backend, Settings()) for c in probes(op))
                assert any(result.status is Status.PASS for result in chain(some, more)), op.name


def test_the_profile_excuses_a_missing_kernel_in_the_bundled_library_only(tmp_path):
    home = shutil.copytree(stand_in_home(), tmp_path / "aclnn_cpu")
    source = tmp_path / "opconform.c"
    toy = (ROOT / "tests/harness/faulty.c").read_text()
    source.write_text(toy + 'const char* opc_runtime_info(void) { return "toy"; }\n')
    (tmp_path / "lib").mkdir()
    library = compile_library(source, tmp_path / "lib")  # where the stand-in seeks the bundled one
    strict = "--require-supported", f"--expect={ROOT / 'expectations/aclnn-cpu.toml'}"

    def findings(**env):
        words = "run", "--case=probe/sin/size/float32/17", "--backend=aclnn", "--jobs=1", *strict
        run = opconform(tmp_path, *words, env={"ASCEND_HOME_PATH": str(home), **env})
        return [
            finding["kind"] for result in run.results.values() for finding in result["findings"]
        ]

    assert findings() == ["unsupported"]
    assert findings(OPCONFORM_ACLNN_KERNELS=str(library)) == ["unsupported", "undeclared"]


def test_only_what_has_changed_is_written(tmp_path):
    records = [record("aclnnNeg"), record("aclnnAbs"), record("aclnnRelu")]
    TOOL["write"](TOOL["files"](records), tmp_path)
    before = set(tmp_path.rglob("*.*"))
    for path in before:
        os.utime(path, (0, 0))
    TOOL["write"](TOOL["files"](records[1:]), tmp_path)
    after = set(tmp_path.rglob("*.*"))
    assert before - after == {tmp_path / "aclnnop/aclnn_neg.h"}
    assert {path.name for path in after if path.stat().st_mtime} == {"opapi_math.cpp"}


def test_each_function_by_hand_has_a_record():
    assert TOOL["BY_HAND"] <= {function.name for function in aclnn_functions()}


@pytest.mark.parametrize(
    ("param", "reason"),
    [
        (c.fixed(c.CType.SCALAR, "slope", 1), "no one contract takes all its calls"),
        (c.scalar("slopeOptional", "negative_slope"), "slopeOptional may be NULL"),
        (c.scalar("slope", "negative_slope", numbered("a")), "slope must be converted"),
    ],
)
def test_a_function_with_logic_is_not_guessed(param, reason):
    odd = record("aclnnLeakyRelu", params=(c.tensor("self", "x"), param, c.output("out")))
    with pytest.raises(RecordError, match=rf"{reason}.* by_hand::aclnnLeakyRelu in .*ops_nn\.cpp"):
        TOOL["files"]([odd])


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"header": "other"}, "the records of aclnnNeg differ"),
        ({"name": "aclnnOther", "library": OpApi.NN}, "are not in one library"),
    ],
)
def test_records_that_contradict_each_other(changes, fault):
    with pytest.raises(RecordError, match=fault):
        TOOL["files"]([record("aclnnNeg"), record("aclnnNeg", **changes)])

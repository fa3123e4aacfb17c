"""The example of docs/adding-an-operator.md. tests/peers runs it on PyTorch."""

import os
import subprocess
import sys

import pytest

from opnative.abi import bundled_path
from support.harness import ROOT, opconform
from support.new_operator import FILES, follow_the_page

STRICT = "--jobs=1", "--require-supported", f"--expect={ROOT / 'expectations/cpu.toml'}"
ROWS = "csv_cases/bent.csv", "csv_cases/neg.csv"


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    return folder, follow_the_page(folder)


def test_it_takes_three_files_and_a_kernel():
    folders = [name.partition("/")[0] for name in FILES]
    assert folders == ["reference", "csv_cases", "conformance", "native"]


def test_without_a_kernel_cpu_says_so_and_passes(copy):
    folder, env = copy
    run = opconform(folder, "run", *ROWS, *STRICT, env=env)
    assert run.code == 0, run.out + run.err
    assert "5 unsupported: no kernel is bundled for bent" in run.out


def test_its_probes_are_accounted_for_too(copy):
    folder, env = copy
    run = opconform(folder, "run", "--op=bent", *STRICT, env=env)
    (finding,) = run.results["probe/bent"]["findings"]
    assert finding["detail"] == {"declared": "profile"}


def test_a_library_that_is_named_must_have_the_kernel(copy):
    folder, env = copy
    run = opconform(folder, "run", *ROWS, *STRICT, f"--backend=lib:{bundled_path()}", env=env)
    assert run.code == 1
    assert "the library has no bent" in run.out


def test_the_kernel_and_the_generated_function_compile(copy):
    folder, env = copy
    tool = [sys.executable, ROOT / "native/tools/aclnn_stand_in.py", folder / "generated"]
    subprocess.run(tool, env=os.environ | env, check=True)
    assert "aclnnLogit(" in (folder / "generated/aclnnop/aclnn_logit.h").read_text()
    places = ("include", "src", "src/aclnn", "src/aclnn/include")
    flags = ["-std=c++17", "-fsyntax-only", "-Wall", "-Wextra", "-Werror"]
    flags += ["-DOPC_ISA=portable", "-DOPC_VECTOR_BYTES=16", "-DOPC_DEFINE_KERNELS=define"]
    flags += [f"-I{ROOT / 'native' / place}" for place in places]
    sources = [folder / "generated/opapi_nn.cpp", folder / "native/src/kernels/unary/logit.cpp"]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, *sources], check=True)

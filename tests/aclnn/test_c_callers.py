"""Programs compiled against the stand-in's headers and libraries."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from opnative.aclnn import stand_in_home
from support.harness import ROOT, opconform


def compiled(compiler, source, home, folder, library):
    flags = ["-Wall", "-Wextra", "-Werror", f"-I{home}/include", f"-L{home}/lib64"]
    links = [f"-Wl,-rpath,{home}/lib64", "-lascendcl", "-lnnopbase", f"-l{library}"]
    subprocess.run([*compiler, source, *flags, *links, "-o", folder / "program"], check=True)
    return lambda *words: subprocess.run(
        [folder / "program", *words], capture_output=True, text=True, cwd=folder
    )


def test_the_example(tmp_path):
    home = opconform(tmp_path, "aclnn-home", results=False).out.strip()
    compiler = [os.environ.get("CXX", "c++"), "-std=c++17"]
    source = ROOT / "examples/aclnn/hardtanh_backward.cpp"
    done = compiled(compiler, source, home, tmp_path, "opapi_nn")()
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, "0 0 0 3 0 5 0 0", "")


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    source, folder = Path(__file__).with_name("caller.c"), tmp_path_factory.mktemp("caller")
    return compiled([os.environ.get("CC", "cc")], source, stand_in_home(), folder, "opapi_math")


@pytest.mark.parametrize(("way", "printed"), [("plain", "-1 -2\n"), ("repeatable", "1 2\n")])
def test_a_correct_caller_hears_nothing(caller, way, printed):
    done = caller(way)
    assert (done.stdout, done.stderr) == (printed, "")


def test_the_host_cannot_touch_device_memory(caller):
    assert caller("dereference").returncode == -signal.SIGSEGV


def test_negative_strides_are_refused(caller):
    assert "a stride or an offset is negative" in caller("backwards").stdout


def test_leaving_without_finalize_is_reported(caller):
    assert "ended without aclFinalize" in caller("no-finalize").stderr


@pytest.mark.parametrize(
    ("mistake", "first", "report"),
    [
        ("no-sync", "1 2", "queued on a stream and never synchronized"),
        ("reuse", "aclnnNeg 161002", "reuse of an aclOpExecutor"),
        ("destroy-used", "aclDestroyAclOpExecutor 161002", "reuse of an aclOpExecutor"),
        ("other-function", "aclnnAbs 161002", "the executor was made for aclnnNeg"),
        ("never-run", "1 2", "leak of 1 x aclOpExecutor"),
        ("leak-tensor", "-1 -2", "leak of 1 x aclTensor"),
        ("leak-memory", "-1 -2", "leak of 64 bytes of device memory"),
        ("leak-stream", "-1 -2", "leak of 1 x aclrtStream"),
        ("no-reset", "-1 -2", "device 0 was never reset"),
        ("double-free", "-1 -2", "aclrtFree: double free"),
        ("list-member", "-1 -2", "aclDestroyTensor: double free"),
        ("wrong-kind", "aclrtMemcpy 107000", "not a copy from device to host"),
        ("early-free", "aclrtSynchronizeStream 507035", "device memory that was freed"),
        ("early-destroy", "aclrtSynchronizeStream 507035", "destroyed before its work ran"),
        ("host-data", "aclrtSynchronizeStream 507035", "is not device memory"),
        ("misaligned", "aclrtSynchronizeStream 507035", "not aligned to 32 bytes"),
        ("past-storage", "aclrtSynchronizeStream 507035", "element 16 of a storage of 16"),
        ("past-allocation", "aclrtSynchronizeStream 507035", "needs 68 bytes"),
        ("other-device", "aclrtSynchronizeStream 507035", "is on device 1, not 0"),
    ],
)
def test_a_mistake_is_reported_and_fails_finalize(caller, mistake, first, report):
    done = caller(mistake)
    lines = done.stdout.splitlines()
    assert (done.returncode, lines[0], lines[-1]) == (0, first, "aclFinalize 100000")
    assert report in done.stderr.splitlines()[0]

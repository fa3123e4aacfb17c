import os
import shutil
import subprocess
from pathlib import Path

import pytest

HEADER = """
aclnnStatus aclnnNegGetWorkspaceSize(const aclTensor *self, aclTensor *out,
                                     uint64_t *workspaceSize, aclOpExecutor **executor);
aclnnStatus aclnnInplaceNegGetWorkspaceSize(aclTensor *selfRef, uint64_t *, aclOpExecutor **);
aclnnStatus aclnnOddGetWorkspaceSize(
    aclTensor *out, const aclScalar *alpha, const aclTensor *x, const aclTensor *maskOptional,
    const aclIntArray *dims, bool flag, double eps, char *mode, aclDataType dtype, int8_t level,
    const aclScalar *betaOptional, uint64_t *workspaceSize, aclOpExecutor **executor);
"""


@pytest.fixture(autouse=True)
def no_cann(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ASCEND_", "OPCONFORM_ACLNN_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    """`hollow` has no operators of its own, but depends on a library that has."""
    folder = tmp_path_factory.mktemp("mock")
    flags = {
        "runtime": ["-DRUNTIME"],
        "right": ["-DSIGN=-1"],
        "wrong": ["-DSIGN=1"],
        "hollow": ["-Wl,--no-as-needed", folder / "right"],
    }
    for name, own in flags.items():
        source = Path(__file__).with_name("mock_cann.c")
        command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", source, *own]
        subprocess.run([*command, "-o", folder / name], check=True)
    return folder


class Mock:
    """Lays out an installation and custom packages under one folder."""

    def __init__(self, builds, folder):
        self.builds, self.folder, self.home = builds, folder, folder / "cann"
        self.env = {"ASCEND_HOME_PATH": str(self.home), "MOCK_LOG": str(folder / "log")}

    def put(self, path, build=None, text=None):
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.builds / build, path) if build else path.write_text(text)
        return path

    def install(self, under=".", runtime="libascendcl.so", ops="libopapi_math.so", header=HEADER):
        self.put(f"{under}/lib64/{runtime}", "runtime")
        self.put(f"{under}/lib64/libnnopbase.so", "runtime")
        self.put(f"{under}/lib64/{ops}", "right")
        self.put(f"{under}/include/aclnnop/aclnn_anything.h", text=header)
        return self

    def package(self, root, build="wrong", header=HEADER, include="include"):
        self.put(f"{root}/op_api/lib/libcust_opapi.so", build)
        self.put(f"{root}/op_api/{include}/aclnn_mine.h", text=header)
        return self.home / root

    def calls(self):
        """The log of each process, in the order in which they began."""
        logs = {}
        for line in (self.folder / "log").read_text().splitlines():
            pid, call = line.split(" ", 1)
            logs.setdefault(pid, []).append(call)
        return list(logs.values())


@pytest.fixture
def mock(builds, tmp_path):
    return Mock(builds, tmp_path)

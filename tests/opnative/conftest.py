import os
import subprocess
from pathlib import Path

import pytest

import opnative

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def build_toy(tmp_path_factory):
    """Compiles toy.c with the given flags."""

    def build(*flags):
        target = tmp_path_factory.mktemp("toy") / "libtoy.so"
        include = HERE.parents[1] / "native" / "include"
        compiler = [os.environ.get("CC", "cc"), "-shared", "-fPIC", f"-I{include}", *flags]
        subprocess.run([*compiler, HERE / "toy.c", "-o", target], check=True)
        return target

    return build


@pytest.fixture(scope="session")
def toy_path(build_toy):
    return build_toy()


@pytest.fixture(scope="session")
def toy(toy_path):
    return opnative.load(toy_path)

"""The package as pip installs it where nothing can be compiled."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from support.harness import ROOT

BUILD = """
import sys
from scikit_build_core.build import build_wheel
build_wheel(sys.argv[1], dict(setting.split("=") for setting in sys.argv[2:]))
"""


def build(folder, *settings, **env):
    command = [sys.executable, "-c", BUILD, folder, f"build-dir={folder / 'build'}", *settings]
    subprocess.run(command, cwd=ROOT, env=os.environ | env, check=True, capture_output=True)
    return zipfile.ZipFile(*folder.glob("*.whl"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    with build(tmp_path_factory.mktemp("wheel"), "wheel.cmake=false", PATH="") as archive:
        yield archive


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    """Of an environment that has the wheel, and borrows this one's other packages."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    wheel.extractall(packages)
    borrowed = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    (packages / "borrowed.pth").write_text("\n".join(borrowed))
    return folder / "bin/python"


@pytest.fixture
def run(python, tmp_path):
    def run(line, code=0):
        command = [python, "-m", "opconform", *line.split()]
        env = os.environ | {"PATH": "", "PYTHONPATH": ""}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
        return done.stdout + done.stderr

    return run


def test_the_wheel_has_the_data_and_nothing_compiled(wheel):
    names = set(wheel.namelist())
    data = [*ROOT.glob("csv_cases/**/*.csv"), *ROOT.glob("golden/frozen/*.json")]
    assert {f"opconform/data/{path.relative_to(ROOT)}" for path in data} < names
    assert "opnative/include/opconform.h" in names
    assert not [name for name in names if name.endswith((".so", ".pyc"))]


def test_a_plain_install_gives_the_same_where_no_compiler_works(wheel, tmp_path):
    with build(tmp_path, CXX="false") as plain:
        assert sorted(plain.namelist()) == sorted(wheel.namelist())
    assert "CMAKE_CXX_COMPILER:" not in (tmp_path / "build/CMakeCache.txt").read_text()


def test_a_python_kernel_is_judged_on_the_bundled_rows(run, tmp_path):
    (tmp_path / "mine.py").write_text("def neg(x): return -x\ndef abs(x): return x")
    options = "--backend py:mine.py --probes none --max-elements 5000 --jobs 1"
    assert " pass" in run(f"run --op neg {options}")
    assert "FAIL" in run(f"run --op abs {options} --expect ascend-a2", code=1)


def test_an_operator_and_a_library_of_ones_own_are_served(run, tmp_path):
    run("new-op my_gate --out .")
    compiler = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "kernel.c", "-o", "kernel.so"]
    subprocess.run(compiler, cwd=tmp_path, check=True)
    run("check my_gate.csv --plugin my_gate.py")
    run("run my_gate.csv --plugin my_gate.py --backend lib:kernel.so --jobs 1")
    run("gen-data my_gate 3,5 --plugin my_gate.py --out data")
    run("gen-data my_gate 3,5 --plugin my_gate.py --guards --out board")
    subprocess.run([compiler[0], "-fsyntax-only", "board/board.c"], cwd=tmp_path, check=True)
    run("docs --library kernel.so --plugin my_gate.py --out site")
    assert (tmp_path / "site/operators/my_gate.html").exists()


def test_a_site_shows_the_contracts_alone(run, tmp_path):
    run("new-op my_gate --out .")
    run("docs --plugin my_gate.py --op my_gate --op neg --out site")
    assert "opref.neg" in (tmp_path / "site/operators/neg.html").read_text()
    assert (tmp_path / "site/operators/my_gate.html").exists()


@pytest.mark.parametrize("backend", ["cpu", "aclnn-cpu"])
def test_the_bundled_backends_say_how_to_get_them(run, backend):
    assert "run `pip install .`" in run(f"run --op neg --backend {backend} --jobs 1", code=2)


def test_so_does_nd(python, tmp_path):
    command = [python, "-c", "from opnative import nd"]
    env = os.environ | {"PYTHONPATH": ""}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "run `pip install .`" in done.stderr.splitlines()[-1]

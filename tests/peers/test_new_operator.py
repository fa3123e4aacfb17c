"""The example of docs/adding-an-operator.md, on PyTorch."""

import os
import subprocess
import sys

import pytest

from support.harness import ROOT, opconform
from support.new_operator import follow_the_page

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    return folder, follow_the_page(folder)


def test_pytorch_passes_its_rows_and_probes(copy):
    folder, env = copy
    run = opconform(folder, "run", "--op", "logit", "--backend", "torch", "--jobs", 1, env=env)
    assert run.code == 0, run.out + run.err
    passed = {name for name, status in run.statuses().items() if status == "pass"}
    assert {name.partition("/")[0] for name in passed} == {"logit_shapes", "logit_eps", "probe"}


def test_it_gets_the_checks_of_every_operator(copy):
    files = ["tests/reference/test_declarations.py", "tests/peers/test_reference_in_float64.py"]
    command = [sys.executable, "-m", "pytest", "-v", "-m", "", "-k", "[logit]", *files]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | copy[1], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "test_reference[logit] PASSED" in done.stdout

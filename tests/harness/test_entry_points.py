"""Backends that other distributions register."""

import os

import pytest

from support.harness import opconform

MODULE = """
import numpy as np
from opconform import Backend, Unsupported

class Toy(Backend):
    def __init__(self, mode="right"):
        self.mode = mode

    def describe(self):
        return f"toy, {self.mode}"

    def run(self, call):
        if call.op.name != "neg":
            raise Unsupported("the toy only negates")
        (np.negative if self.mode == "right" else np.abs)(
            call.inputs[0].array, out=call.outputs[0].array
        )
"""
POINTS = "toy = toy_backend:Toy\nabsent = no_such_module:Toy\nodd = os:getpid\ntwice = a:A"
ROWS = "testcase_name,op_name,input_shapes,input_dtypes\nn,neg,(67),float32\na,abs,(67),float32\n"


def install(site, name, points):
    info = site / f"{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[opconform.backends]\n{points}\n")


@pytest.fixture
def run(tmp_path):
    site = tmp_path / "site-packages"
    install(site, "toy_backend", POINTS)
    install(site, "rival", "twice = b:B")
    (site / "toy_backend.py").write_text(MODULE)
    (tmp_path / "rows.csv").write_text(ROWS.replace("(67)", '"((67,),)"'))
    env = {"PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", str(site))])}
    return lambda name: opconform(
        tmp_path, "run", "rows.csv", "--jobs", 1, "--backend", name, env=env
    )


@pytest.mark.parametrize(("name", "status"), [("toy", "pass"), ("toy:wrong", "fail")])
def test_a_registered_backend_gets_verdicts(run, name, status):
    done = run(name)
    assert done.statuses() == {"n": status, "a": "unsupported"}
    assert "toy, " in done.out


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("toyy", "absent, odd, toy, twice); did you mean toy?"),
        ("absent", "No module named 'no_such_module'"),
        ("odd", "os:getpid gives no opconform.Backend"),
        ("twice", "registered twice: a:A and b:B"),
    ],
)
def test_one_line_says_why_a_backend_does_not_load(run, name, cause):
    done = run(name)
    assert done.code == 2
    assert len(done.err.splitlines()) == 1
    assert cause in done.err


def test_the_version_is_printed(tmp_path):
    run = opconform(tmp_path, "--version", results=False)
    assert (run.code, run.out.split()[0], len(run.out.split())) == (0, "opconform", 2)


def test_the_name_of_a_matrix_row_leads_to_an_id(tmp_path):
    (tmp_path / "a.csv").write_text(
        "testcase_name,op_name,input_shapes,input_dtypes\nrow,relu,3|4,float32"
    )
    run = opconform(tmp_path, "run", "a.csv", "--case", "row")
    assert run.code == 2
    assert "such as row/3/float32" in run.err

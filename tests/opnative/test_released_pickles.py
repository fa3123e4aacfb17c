"""release_0_1_0.pickle was written by that release, and names its private modules."""

import pickle
import subprocess
import sys
from pathlib import Path

import opnative
from opnative import nd, sym

STORED = Path(__file__).with_name("release_0_1_0.pickle")


def test_it_loads_in_a_process_that_has_imported_nothing():
    program = "import pickle, sys; pickle.load(sys.stdin.buffer)"
    subprocess.run([sys.executable, "-c", program], input=STORED.read_bytes(), check=True)


def test_its_objects_work():
    stored = pickle.loads(STORED.read_bytes())
    description = stored["description"]
    assert isinstance(description, opnative.OpDescription)
    assert [attr.default for attr in description.info.attrs] == [-1.0, 1.0]
    assert isinstance(stored["input_error"], TypeError)
    assert stored["defaults"] == nd.hardtanh.__defaults__
    functions = [opnative.load, sym.Group, nd.relu, nd.contrib.cond, sym.contrib.foreach]
    assert stored["functions"] == functions
    with stored["prefix"], stored["scope"]:
        node = sym.relu(sym.var("x"))
    assert (node.name, node.attr("note")) == ("p_relu0", "kept")

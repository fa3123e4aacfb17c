"""An operator reaches another process, wherever it was declared."""

import copy
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import opref
from opconform._model.user_code import import_file
from opref import declare

DECLARATION = """
from opref import declare

@declare.reduction()
def twice(x, axes):
    "Twice the sum."
    return 2 * x.sum(axes)
"""
CALL = """
import pickle, sys, numpy
print(pickle.load(sys.stdin.buffer)(numpy.float32([1, 2]), *eval(sys.argv[1])).tolist())
"""


def called_elsewhere(stored, more="[]"):
    command = [sys.executable, "-c", CALL, more]
    done = subprocess.run(command, input=stored, capture_output=True)
    return (done.stdout or done.stderr).decode().splitlines()[-1]


def scaling(factor):
    @declare.elementwise(declare.Input("x"))
    def scaled(x):
        """Scale."""
        return factor * x

    return scaled


def test_a_bundled_operator_comes_back_as_itself():
    for op in opref.operators().values():
        assert pickle.loads(pickle.dumps(op)) is op
    assert called_elsewhere(pickle.dumps(opref.neg)) == "[-1.0, -2.0]"


def test_a_copy_is_the_operator():
    for op in (opref.neg, scaling(2)):
        assert copy.copy(op) is copy.deepcopy(op) is op


def test_a_plug_in_is_loaded_from_its_file(tmp_path):
    (path := tmp_path / "plug-in.py").write_text(DECLARATION)
    op = import_file(path).twice
    stored = pickle.dumps(op)
    assert pickle.loads(stored) is op
    assert called_elsewhere(stored, "[[0]]") == "6.0"
    path.unlink()
    assert f"declared in {path}, which is missing" in called_elsewhere(stored)


def test_an_operator_of_a_script_takes_its_code_along(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"{DECLARATION}\nimport pickle, sys\npickle.dump(twice, sys.stdout.buffer)")
    stored = subprocess.check_output([sys.executable, script])
    script.unlink()
    assert called_elsewhere(stored, "[[0]]") == "6.0"


def test_so_does_one_that_a_function_made():
    op = pickle.loads(pickle.dumps(scaling(3)))
    assert op(np.float32([1, 2])).tolist() == [3, 6]


def test_what_cannot_travel_is_named():
    with pytest.raises(pickle.PicklingError, match=r"the operator scaled: .*lock"):
        pickle.dumps(scaling(threading.Lock()))

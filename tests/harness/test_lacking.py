"""What a backend says about the operators that it has no function for."""

import contextlib

import pytest

import opref
from opconform._backends import load_backend
from opconform._model.errors import UsageError
from opconform._model.settings import Settings
from opconform._runner.workers.pool import WorkerPool


def lacking(backend):
    with contextlib.closing(WorkerPool(Settings(backend), 1, 2**30)) as pool:
        return pool.lacking


def test_a_file_of_functions_lacks_the_other_operators(tmp_path):
    (tmp_path / "k.py").write_text("def neg(x):\n    return -x\n\nrelu = 3\n")
    reasons = lacking(f"py:{tmp_path / 'k.py'}")
    assert reasons.keys() == opref.operators().keys() - {"neg"}
    assert reasons["relu"] == "k.py has no function relu"


def test_a_backend_that_does_not_load_has_no_answer(tmp_path):
    with pytest.raises(UsageError, match="no such file"):
        lacking(f"py:{tmp_path / 'absent.py'}")


def test_aclnn_lacks_only_what_no_row_could_name():
    with contextlib.closing(load_backend("aclnn-cpu")) as backend:
        assert backend.lacks(opref.operators()["neg"]) is None
        assert "adamw_update" in backend.lacks(opref.operators()["adamw_update"])

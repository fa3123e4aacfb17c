"""A command about one operator imports that one's declaration, however large the catalogue is."""

import subprocess
import sys

import pytest

import opref

PROGRAM = """
import sys
from opconform._cli import main
assert main(sys.argv[1:]) == 0
print(*sys.modules)
"""


@pytest.mark.parametrize("words", [("ops", "relu"), ("run", "rows.csv", "--results=r.jsonl")])
def test_other_declarations_are_not_imported(tmp_path, words):
    (tmp_path / "rows.csv").write_text('op_name,input_shapes,input_dtypes\nrelu,"(5,)",float32\n')
    command = [sys.executable, "-c", PROGRAM, *words]
    modules = subprocess.check_output(command, cwd=tmp_path, text=True).split()
    assert "opref._ops.activation.rectifiers" in modules
    assert "opref._ops.linear.matmul" not in modules


def test_the_catalogue_still_acts_as_a_view_of_a_dict():
    operators = opref.operators()
    assert list(operators) == sorted(operators)
    assert operators.copy() == operators | {} == {} | operators == dict(operators)
    assert operators.get("no_such_operator") is None
    assert operators.get(3) is None

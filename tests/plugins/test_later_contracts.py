"""A plug-in keeps a name that it had before there was a contract of that name."""

import json

import pytest

import opref
from opconform._backends import load_backend
from opconform._casefiles.dialects.dispatch import Dialects
from opconform._judge.verdict import judge_case
from opconform._mappings.first_functions import FIRST_FUNCTIONS
from opconform._mappings.first_release import FIRST_CONTRACTS
from opconform._model.settings import Settings
from opconform._probes import probes
from opconform._suite.catalogue import catalogue
from opconform._suite.selection import Selection
from released.pin import RELEASES
from support.harness import opconform

GOLDEN = """
__golden__ = {"kernel": {"reciprocal": "doubled"}}
def doubled(x, **kwargs):
    return [2 * x]
"""
REFERENCE = """
import opconform
@opconform.reference(shapes="N, N")
def rope(a, b):
    return a + b
"""
ROWS = """testcase_name,op_name,input_shapes,input_dtypes,output_shapes,output_dtypes
row,reciprocal,"(5,)",float32,"(5,)",float32
"""


def test_the_list_is_that_of_the_release():
    surface = json.loads((RELEASES[0] / "written/surface.json").read_text())
    assert {name for name in opref.operators() if f"opref.{name}" in surface} == FIRST_CONTRACTS


def test_a_golden_goes_on_judging(tmp_path):
    (tmp_path / "golden.py").write_text(GOLDEN)
    (tmp_path / "rows.csv").write_text(ROWS)
    (tmp_path / "k.py").write_text("def reciprocal(x):\n    return 2 * x\n")
    words = ("run", "rows.csv", "--backend", "py:k.py")
    run = opconform(tmp_path, *words, "--plugin", "golden.py")
    assert run.statuses() == {"row": "pass"}
    assert "golden plug-ins judge reciprocal" in run.out + run.err
    assert opconform(tmp_path, *words).statuses() == {"row": "fail"}


def test_the_functions_of_the_release_are_still_read():
    dialects = Dialects(opref.operators(), None, None)
    assert all(dialects.operator_name({"api_name": name}) != name for name in FIRST_FUNCTIONS)


@pytest.mark.parametrize(
    ("name", "status"),
    [("aclnnAddN", "error"), ("torch.reciprocal", "error"), ("aclnnNeg", "pass")],
)
def test_a_golden_keeps_a_function_that_the_release_did_not_read(tmp_path, name, status):
    kind, shapes = ("aclnn", "(5,),(5,)") if "aclnn" in name else ("e2e", "(5,)")
    (tmp_path / "golden.py").write_text(f"__golden__ = {{{kind!r}: {{{name!r}: 'missing'}}}}")
    head = "testcase_name,api_name,tensor_view_shapes,tensor_dtypes"
    (tmp_path / "rows.csv").write_text(f'{head}\nrow,{name},"{shapes}",float32\n')
    words = ("run", "rows.csv", "--plugin=golden.py")
    assert opconform(tmp_path, *words).statuses() == {"row": status}
    assert opconform(tmp_path, *words, "--judge=contract").statuses() == {"row": "pass"}


def test_a_golden_that_cannot_be_loaded_does_not_give_way(tmp_path):
    (tmp_path / "golden.py").write_text(f"{GOLDEN}(")
    (tmp_path / "rows.csv").write_text(ROWS)
    run = opconform(tmp_path, "run", "rows.csv", "--plugin=golden.py")
    assert run.statuses() == {"row": "error"}


def test_a_reference_is_not_given_the_rows_of_the_contract(tmp_path):
    (tmp_path / "mine.py").write_text(REFERENCE)
    (tmp_path / "k.py").write_text("def rope(a, b):\n    return a + b\n")
    words = ("--plugin", "mine.py", "--backend", "py:k.py", "--quick", "--dtype", "float32")
    run = opconform(tmp_path, "run", "--op", "rope", *words)
    assert run.code == 0, run.out
    assert all(case_id.startswith("probe/") for case_id in run.results)


@pytest.mark.parametrize("backend", ["cpu", pytest.param("torch", marks=pytest.mark.peers)])
def test_a_reference_is_not_given_the_kernels_of_the_contract(tmp_path, backend):
    own = '@opconform.reference(shapes="N")\ndef reciprocal(x):\n    return 2 * x\n'
    (tmp_path / "mine.py").write_text(f"import opconform\n{own}")
    (tmp_path / "rows.csv").write_text(f'{ROWS}other,neg,"(5,)",float32,"(5,)",float32\n')
    run = opconform(tmp_path, "run", "rows.csv", "--plugin=mine.py", f"--backend={backend}")
    assert (run.code, run.statuses()) == (0, {"row": "unsupported", "other": "pass"})
    assert "is a plug-in's own" in run.out


def test_a_reference_is_not_given_the_aclnn_function_of_the_contract(tmp_path):
    own = '@opconform.reference(shapes="N")\ndef pack(x):\n    return 2 * x\n'
    (tmp_path / "mine.py").write_text(f"import opconform\n{own}")
    (tmp_path / "rows.csv").write_text(ROWS.replace("reciprocal", "pack"))
    run = opconform(tmp_path, "run", "rows.csv", "--plugin=mine.py", "--backend=aclnn-cpu")
    assert run.statuses() == {"row": "unsupported"}
    assert "is a plug-in's own" in run.out


def test_a_golden_that_is_asked_to_judge_gets_the_kernel_of_the_contract(tmp_path):
    (tmp_path / "golden.py").write_text(GOLDEN.replace("2 * x", "1 / x"))
    (tmp_path / "rows.csv").write_text(ROWS)
    run = opconform(tmp_path, "run", "rows.csv", "--plugin=golden.py", "--judge=golden")
    assert run.statuses() == {"row": "pass"}


HELPERS = """
from numpy import tan
def softsign(text):
    return text.upper()
def sinh(x):
    return x + 1
def neg(anything):
    return anything + 1
"""


@pytest.mark.parametrize(
    ("name", "status"),
    [("tan", "unsupported"), ("softsign", "unsupported"), ("sinh", "fail"), ("neg", "fail")],
)
def test_a_helper_is_not_taken_for_the_kernel_of_a_later_contract(tmp_path, name, status):
    (tmp_path / "k.py").write_text(HELPERS)
    backend, op = load_backend(f"py:{tmp_path}/k.py"), opref.get(name)
    case = next(iter(probes(op, ["dtype"]))).with_options(diagnosed=False)
    (marked,) = Selection()._marked(iter([case]), catalogue())
    assert judge_case(marked, op, backend, Settings()).status == status
    for named in (Selection(ops=[name]), Selection(ids=[f"probe/{name}/*"])):
        assert not next(named._marked(iter([case]), catalogue())).options.unasked

"""TTK's golden plug-ins, written as TTK documents them."""

import pytest

from support.harness import opconform

FILES = {
    "gap/golden.py": """
import numpy as np
__golden__ = {"kernel": {"gap": "gap_ref", "wrong_gap": "gap_ref", "pick": "pick", "join": "join"}}
__input__ = {"kernel": {"gap": "gap_inputs"}}

def gap_inputs(left, right, *, input_ranges, **kwargs):
    assert input_ranges == ((-2, 2), (-2, 2))
    return [np.abs(left) + 1, right]

def gap_ref(left, right, *, gain=1.0, input_dtypes, testcase_name, **kwargs):
    assert (left.dtype, input_dtypes) == (np.float32, ("float32", "float32"))  # promoted
    assert "#fast" not in kwargs
    return [abs(left - right) * gain]

def pick(x, index, bias):
    assert bias is None
    return x[index]

def join(xs):
    return np.concatenate(xs), np.zeros(3)  # a surplus result is dropped
""",
    "specs.py": """
import numpy as np
__spec__ = {"hyp": "Hyp"}

class Hyp:
    golden = "numpy.hypot"
    tolerance = {"float32": {"standard": "isclose", "rtol": 0.2}}

class OwnRuleTestSpec:
    def golden(x):
        return x
    def pre_compare(got, golden):
        return np.sort(got), np.sort(golden)
    def compare(got, golden):
        return {"pass": np.allclose(got, golden), "precision": 0, "error_info": "not a shuffle"}

class RaisesTestSpec:
    def golden(x):
        raise KeyError("oops")
""",
    "broken/golden.py": 'import absent_package\n__golden__ = {"kernel": {"needy": "f"}}\n',
    "syntax/golden.py": '__golden__ = {"kernel": {"garbled": "f"}}\ndef f(:\n',
    "unused/golden.py": 'open("imported", "w")\n__golden__ = {"kernel": {"unused": "f"}}\n',
    "_private.py": "def (",
}
KERNELS = """
import numpy as np
def gap(a, b, gain):
    assert a.min() >= 1
    return (abs(a.astype("f") - b) * gain).astype(a.dtype)
def wrong_gap(a, b): return a - b
def pick(x, index, bias): return x[index]
def join(xs): return np.concatenate(xs)
def hyp(a, b): return np.hypot(a, b) * np.float32(1.1)
def own_rule(x): return x[::-1] if x.size > 5 else x + 1
def raises(x): return x
"""
ROWS = """\
testcase_name;op_name;input_shapes;input_dtypes;output_shapes;output_dtypes;attributes;precision_tolerances
gap;gap;((50,),(50,));('fp16',);ELEWISE;('fp16',);{'gain':0.7,'#fast':1}
wrong_gap;wrong_gap;((50,),(50,));('fp16',);ELEWISE;('fp16',)
pick;pick;((9,),(2,),None);('fp32','int64','fp32');((7,),);('fp32',);{'index':[8,0]}
join;join;(((2,),(3,)),);('int32',);((5,),);('int32',)
hyp;hyp;((50,),(50,));('fp32',);ELEWISE;('fp32',)
hyp_row_wins;hyp;((50,),(50,));('fp32',);ELEWISE;('fp32',);;((0.01,0),)
shuffled;own_rule;((50,),);('fp32',);ELEWISE;('fp32',)
not_shuffled;own_rule;((5,),);('fp32',);ELEWISE;('fp32',)
raises;raises;((5,),);('fp32',);ELEWISE;('fp32',)
needy;needy;((5,),);('fp32',);ELEWISE;('fp32',)
garbled;garbled;((5,),);('fp32',);ELEWISE;('fp32',)
nobody;nobody;((5,),);('fp32',);ELEWISE;('fp32',)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ttk")
    for name, text in FILES.items():
        (folder / "goldens" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "goldens" / name).write_text(text)
    (folder / "kernels.py").write_text(KERNELS)
    (folder / "rows.csv").write_text(ROWS)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return opconform(folder, "run", "rows.csv", "--plugin", "goldens", "--backend", "py:kernels.py")


def test_each_row_gets_its_own_verdict(run):
    assert run.statuses() == {
        **dict.fromkeys(["gap", "pick", "join", "hyp", "shuffled"], "pass"),
        **dict.fromkeys(["wrong_gap", "hyp_row_wins", "not_shuffled"], "fail"),
        **dict.fromkeys(["raises", "needy", "garbled"], "error"),
        "nobody": "unknown-op",
    }, run.out


@pytest.mark.parametrize(
    ("case", "text"),
    [
        ("wrong_gap", "mixed needs 99%"),
        ("pick", "is (2,) by its golden, not (7,)"),
        ("not_shuffled", "not a shuffle"),
        ("raises", "specs.py:19: KeyError"),
        ("needy", "golden.py:1: ModuleNotFoundError"),
        ("garbled", "golden.py:2:7"),
    ],
)
def test_findings_name_the_cause(run, case, text):
    assert text in run.results[case]["findings"][0]["message"]


def test_a_plugin_that_no_row_needs_is_never_imported(folder, run):
    assert not (folder / "imported").exists()
    assert "_private" not in run.err

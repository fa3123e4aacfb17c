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
    "forms.py": """
import numpy as np
__spec__ = {"step_down": "OnlyTolerance", "picker": "Picker", "alias": "Alias"}
__golden__ = {"kernel": {"step_down": "step_down", "count": "count"}}
__input__ = {"kernel": {"count": "count_inputs", "step_down": "step_inputs"}}

class OnlyTolerance:
    tolerance = {"float32": {"standard": "IsClose", "rtol": 0.2}}

def step_inputs(x, rate, **kwargs):
    rate[0] = 0.5
    return x, rate

def step_down(x, rate, *, device, short_soc_version, input_ori_formats, **kwargs):
    assert not short_soc_version.startswith("Chip")
    assert (device, input_ori_formats) == ("cpu", ("NCL", "ND"))
    return x * rate[0]

def count_inputs(xs, **kwargs):
    return [np.ones_like(x) for x in xs]  # flat, though the input is one list

def count(xs, *, axes):
    assert xs[0].dtype == np.float16  # an integer result asks for no promotion
    axes.append(0)
    return np.int32(sum(x.sum() for x in xs) + len(axes))

class Take:
    def __init__(self, index):
        self.index = index
    def __call__(self, x, index):
        return x[self.index]

class Picker:
    golden = Take

class Alias:
    golden = "np.negative"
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
def step_down(x, rate):
    assert rate.shape == () and rate == 0.5
    return x * np.float32(0.55)
def count(xs, axes): return np.array([7], "i")
def picker(x, index): return x[[3, 1]]
def alias(x): return -x
"""
ROWS = """\
testcase_name;op_name;input_shapes;input_dtypes;output_shapes;output_dtypes;attributes;precision_tolerances;input_ori_formats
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
step;StepDown;((50,),());('fp32',);((50,),);('fp32',);;;('NCL','ND')
count;count;(((2,),(3,)),);('fp16',);((1,),);('int32',);{'axes':[1]}
miscount;count;(((2,),(4,)),);('fp16',);((1,),);('int32',);{'axes':[1]}
picker;picker;((9,),(2,));('fp32','int32');((2,),);('fp32',);{'index':[3,1]}
alias;alias;((5,),);('fp32',);ELEWISE;('fp32',)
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
        **dict.fromkeys(["step", "count", "picker", "alias"], "pass"),
        **dict.fromkeys(["wrong_gap", "hyp_row_wins", "not_shuffled", "miscount"], "fail"),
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

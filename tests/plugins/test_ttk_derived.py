"""TTK goldens that are judged by a bound derived from them."""

import pytest

from support.harness import opconform

GOLDENS = """\
import numpy as np
__golden__ = {"kernel": {
    "gate": "gate", "marked": "marked", "kept": "kept", "opaque": "opaque", "lossy": "lossy",
    "foreign": "foreign", "two": "two", "slip": "slip",
}}

def gate(x, y, *, gain=1.0, **kwargs):
    dtype = x.dtype
    assert dtype.name == kwargs["input_dtypes"][0] or kwargs["golden_mode"] == "Promote"
    if "bfloat16" in str(x.dtype) or x.dtype.name == "float16":
        x, y = x.astype(np.float32), y.astype("float32")
    return [(x / (1 + np.exp(-x)) * y * gain).astype(dtype, copy=False)]

def marked(x, y, **kwargs):
    return gate(x, y, **kwargs)
marked.derive_bounds = True

def kept(x, y, **kwargs):
    return np.i0(x) * 0 + gate(x, y, **kwargs)[0]
kept.derive_bounds = False

def opaque(x, y, **kwargs):
    return np.i0(x)

def from_numpy(x):
    return memoryview(x)

def foreign(x, y, **kwargs):
    return np.asarray(from_numpy(x))

def lossy(x, y, **kwargs):
    return np.frombuffer(bytes(x.size * x.itemsize), x.dtype)

def two(x, y, **kwargs):
    return None, (x * y).sum(), np.zeros(3)

def slip(x, y, **kwargs):
    return x
slip.derive_bounds = {"compute": "half-ish"}

class NarrowTestSpec:
    derive_bounds = {"compute": "own"}
    tolerance = {"float16": {"standard": "binary"}}
    def golden(x, y):
        return x * y + x

class SortedTestSpec:
    def golden(x, y):
        return x
    def pre_compare(got, golden):
        return np.sort(got), np.sort(golden)
"""
KERNELS = """\
import numpy as np
def gate(x, y, gain=1.0):
    a, b = x.astype("f"), y.astype("f")
    return (np.float32(gain) * b * a * (1 / (1 + np.exp(-a)))).astype(x.dtype)
def marked(x, y): return gate(x, y) * np.float32(1.0002)
kept = marked
def opaque(x, y): return np.i0(x)
def foreign(x, y): return x
def lossy(x, y): return np.zeros_like(x)
def two(x, y): return x, np.cumsum((x * y)[::-1])[-1:]
def narrow(x, y): return x * y + x
slip = sorted = foreign
"""
NAMES = "marked", "kept", "opaque", "foreign", "lossy", "slip", "sorted"
ROWS = [
    "testcase_name;op_name;input_shapes;input_dtypes;output_shapes;output_dtypes;attributes",
    *(
        f"{t};gate;((500,),(500,));('{t}',);ELEWISE;('{t}',);{{'gain':0.7}}"
        for t in ("fp32", "fp16", "bf16")
    ),
    *(f"{name};{name};((50,),(50,));('fp32',);ELEWISE;('fp32',)" for name in NAMES),
    "two;two;((900,),(900,));('fp32',);((900,),(1,));('fp32','fp32')",
    "narrow;narrow;((500,),(500,));('fp16',);ELEWISE;('fp16',)",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ttk")
    (folder / "golden.py").write_text(GOLDENS)
    (folder / "kernels.py").write_text(KERNELS)
    (folder / "rows.csv").write_text("\n".join(ROWS))
    words = "run", "rows.csv", "--plugin", "golden.py", "--backend", "py:kernels.py", "--jobs", "1"
    return lambda *more: opconform(folder, *words, *more)


@pytest.fixture(scope="module")
def flagged(run):
    return run("--derive-bounds")


def others_than_passes(run):
    return {name: status for name, status in run.statuses().items() if status != "pass"}


def test_without_the_flag_only_a_golden_that_asks_gets_a_bound(run):
    assert others_than_passes(run()) == {"marked": "fail", "slip": "error"}


def test_with_the_flag_all_do_but_one_that_declines(flagged):
    errors = dict.fromkeys(("opaque", "foreign", "lossy", "slip", "sorted"), "error")
    assert others_than_passes(flagged) == {"marked": "fail", **errors}
    assert "--derive-bounds" in flagged.out  # in the command that runs it again
    assert "(in kept: a golden plug-in has none)" in " ".join(flagged.out.split())


def test_ttks_rules_override_both(run):
    assert not others_than_passes(run("--derive-bounds", "--compare", "mixed", "--case", "marked"))


@pytest.mark.parametrize(
    "words",
    [
        "golden.py:23: no bound can be derived for opaque: in opaque, `return np.i0(x)`: numpy.i0",
        "golden.py:26: no bound can be derived for foreign: in from_numpy, `return memoryview(x)`",
        "for lossy: its result 0 is not computed from its inputs in numpy",
        "for slip: compute= is one of",
        "for sorted: its pre_compare changes the values",
    ],
)
def test_a_golden_that_cannot_be_traced_says_why(flagged, words):
    findings = [f for result in flagged.results.values() for f in result.get("findings", ())]
    assert any(words in finding["message"] for finding in findings)

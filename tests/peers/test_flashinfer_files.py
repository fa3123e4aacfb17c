"""`opconform verify` on FlashInfer-Bench's definitions and solutions."""

import json
import sys

import numpy as np
import pytest

from opconform._cli import main
from opconform._model.errors import UsageError
from support.problems import PAGED_SUMS, SCALED_ROWS, Loaded, axes, solution, tensor, written

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")

RIGHT = SCALED_ROWS["reference"]
FILLING = "def run(x, gain, shift, y):\n    y.copy_(x.float() * gain + shift)\n"
TRITON = """
import triton
import triton.language as tl

@triton.jit
def rows(x, gain, y, shift, WIDTH: tl.constexpr):
    i = tl.arange(0, 32)
    at, inside = tl.program_id(0) * WIDTH + i, i < WIDTH
    wide = tl.load(x + at, inside).to(tl.float32) * tl.load(gain + i, inside) + shift
    tl.store(y + at, wide.to(tl.float16), inside)

def run(x, gain, shift, y):
    rows[(len(x),)](x, gain, y, shift, 24)
"""
PRODUCT = {
    "name": "product",
    "axes": axes(M=None, N=8192, K=4096),
    "inputs": {"A": tensor("float16", "M", "K"), "B": tensor("float32", "N", "K")},
    "outputs": {"C": tensor("float32", "M", "N")},
    "reference": "N = 8192\n"
    "def run(A, B):\n    assert B.shape == (N, 4096)\n    return A.float() @ B.T",
}


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in [name for name in sys.modules if name.startswith("opconform_solution")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    "own",
    [
        None,
        RIGHT,
        FILLING,
        RIGHT.replace("(x, gain, shift)", "(shift, x, gain)"),
        solution({"main.py": FILLING}, destination_passing_style=True),
        solution({"main.py": RIGHT}, language="Python", destination_passing_style=False),
        solution({"a/b.py": "from .c import run as go", "a/c.py": FILLING}, "a/b.py::go"),
    ],
    ids=["none", "plain", "plain-filling", "reordered", "filling", "returning", "package"],
)
def test_each_form_of_solution_passes(own, tmp_path):
    Loaded(tmp_path, SCALED_ROWS, own).verify("dtype", "attribute").assert_ok()


@pytest.mark.parametrize(
    ("old", "new", "group"),
    [("+ shift", "+ 0.75", "attribute"), ("y.copy_(x", "y[:64].copy_(x[:64]", "dimension")],
)
def test_numbers_and_axes_that_vary_are_probed(old, new, group, tmp_path):
    loaded = Loaded(tmp_path, SCALED_ROWS, FILLING.replace(old, new))
    case = f"probe/*/{group}/*" + ("rows=65*" if group == "dimension" else "")
    assert not loaded.verify(cases=[case])


def test_offsets_indices_and_lengths_are_valid_and_telling(tmp_path):
    loaded = Loaded(tmp_path, PAGED_SUMS)
    assert "indptr: Offsets(used), indices: Indices(pages), last_page_len: Lengths(" in loaded.notes
    loaded.verify().assert_ok()
    whole_pages = PAGED_SUMS["reference"].replace("int(last_page_len[b])", "4")
    assert not Loaded(tmp_path, PAGED_SUMS, whole_pages).verify()


def test_a_causal_sequence_gets_no_more_queries_than_keys(tmp_path):
    definition = {
        "name": "causal_counts",
        "axes": axes(total_q=None, total_kv=None, ends=None),
        "inputs": {"q": tensor("float32", "total_q"), "k": tensor("float32", "total_kv")}
        | {name: tensor("int32", "ends") for name in ("qo_indptr", "kv_indptr")},
        "outputs": {"y": tensor("float32", "total_q")},
        "reference": "def run(q, k, qo_indptr, kv_indptr):\n    return q + k[0]",
    }
    loaded = Loaded(tmp_path, definition)
    inputs = [None, None, np.array([0, 5, 6]), np.array([0, 2, 8])]
    assert "more queries than keys" in loaded.problem.objection(inputs)
    own = "def run(q, k, a, b):\n    assert ((a.diff() <= b.diff()) | (b.diff() == 0)).all()\n"
    Loaded(tmp_path, definition, own + "    return q + k[0]").verify("dtype", "value").assert_ok()


def test_constant_axes_are_scaled_in_the_reference_and_the_solution(tmp_path):
    with pytest.raises(UsageError, match=r"B \(8192x4096\) .* 128 MiB.* Add --scale-down"):
        Loaded(tmp_path, PRODUCT)
    loaded = Loaded(tmp_path, PRODUCT, PRODUCT["reference"], scale_down=True)
    assert "N 8192 -> 256, K 4096 -> 128" in loaded.notes
    loaded.verify().assert_ok()
    built_in = PRODUCT | {"reference": "def run(A, B):\n    return A.float() @ B.view(-1, 4096).T"}
    with pytest.raises(UsageError, match="cannot be given other sizes"):
        Loaded(tmp_path, built_in, scale_down=True)


def test_factors_may_be_rounded_only_if_that_is_declared(tmp_path):
    own = "def run(A, B):\n    return A.float() @ B.half().float().T"
    sizes = {"N": 8, "K": 16}
    assert not Loaded(tmp_path, PRODUCT, own, constants=sizes).verify()
    assert Loaded(tmp_path, PRODUCT, own, constants=sizes, precisions={"products": "own"}).verify()


def changed(**parts):
    return json.dumps(SCALED_ROWS | parts, indent=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\r\n "name": "a",\r\n "axes": {,}}', "definition.json:3:11: malformed JSON"),
        ("[]", "definition.json:1:1: must be an object"),
        ('\ufeff{"name": "a"}', '"axes" is missing'),
        (
            changed().replace('"float16"', '"flaot16"', 1),
            ':18:13: inputs.x.dtype: the dtype "flaot16" is unknown; did you mean float16?',
        ),
        (changed(outputs={"y": tensor("float16", "row")}), "is not among the axes; did you mean"),
        (changed(axes=axes(rows=None, width=-1)), "axes.width.value: must be 1 or more"),
        (changed(constraints=["rows == open('f', 'w')"]), "constraints[0]: column 9 of"),
        (changed(constraints=["rows == x.shape[2]"]), "x.shape[2] is no axis of an input"),
        (changed(constraints=["rows =="]), "invalid syntax"),
        (changed(reference="def run(x:\n"), "definition.json::reference:1:8: "),
        (changed(reference="def go(): pass"), "reference: it defines no function run"),
        (
            changed(reference="def run(x, gain, shift):\n    return x.multinomial(1)"),
            "::reference:2:12: multinomial draws random numbers",
        ),
        (json.dumps(solution({"main.py": RIGHT})), "this is a solution"),
    ],
    ids=range(13),
)
def test_a_fault_in_a_definition_is_placed(text, message, tmp_path, capsys):
    assert main(["verify", str(written(tmp_path, "definition.json", text))]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"constraints": ["rows < 1"]}, "no sizes were found that meet rows < 1"),
        ({"reference": "def run(x, *_):\n    return x.view(-1).histc()"}, "::reference:2: .*histc"),
    ],
)
def test_a_definition_that_makes_no_operator_is_refused(parts, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        Loaded(tmp_path, SCALED_ROWS | parts)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        *(
            (solution({"main.py": RIGHT, path: ""}), r"sources\[1\].path: .* must be a relative")
            for path in ("../out.py", "a/../../out.py", "/out.py", "..\\out.py", "C:out.py", "")
        ),
        (solution({"main.py": RIGHT, "main.py/a.py": ""}), "collides with the source main.py"),
        (solution({"main.cu": ""}, "main.cu::run", "cuda"), "only Python and Triton"),
        (solution({"main.py": RIGHT}, "other.py::run"), "other.py is not among the sources"),
        (solution({"main.py": RIGHT}, "main.py::go"), "::main.py: it defines no function go"),
        (solution({"main.py": "\ndef ("}), "candidate.json::main.py:2:5: "),
        (solution({"main.py": "\n1 / 0"}), "candidate.json::main.py:2: ZeroDivisionError"),
        (solution({"main.py": RIGHT}, destination_passing_style=True), "and then its 1 outputs"),
    ],
    ids=range(13),
)
def test_a_fault_in_a_solution_is_placed(own, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        Loaded(tmp_path, SCALED_ROWS, own)
    assert not list(tmp_path.rglob("out.py"))


def test_the_command_runs_a_triton_solution_and_leaves_no_files(tmp_path, capsys, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.chdir(tmp_path)
    written(tmp_path, "d.json", SCALED_ROWS)
    written(tmp_path, "s.json", solution({"main.py": TRITON}, language="triton"))
    cases = ["--case", "*/dtype/*", "--case", "*/cache/*"]
    assert main(["verify", "d.json", "s.json", "--contiguous", "--jobs=1", *cases]) == 0
    assert "--contiguous leaves out views" in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["d.json", "s.json"]

"""`opconform verify` on files in KernelBench's format."""

import json
import shlex

import numpy as np
import pytest

from opconform._cli import main
from opconform._model.errors import UsageError
from support.problems import CHAINS, HEAD, Loaded, makers, module, written

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")

SMALL = makers("n = 12", "torch.rand(5, n)", "n")
LAYERS = "self.fc = nn.Linear(n, 9); self.norm = nn.LayerNorm(9)"
NORMED = HEAD + module("Model", "return self.norm(self.fc(x))", LAYERS, "n") + SMALL
RELU = HEAD + module("Model", "return torch.relu(x)")


def candidate(forward, layers=LAYERS):
    return HEAD + module("ModelNew", forward, layers, "n")


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_is_scaled_down_so_that_a_small_error_shows(name, tmp_path):
    loaded = Loaded(tmp_path, CHAINS[name], scale_down=True)
    assert loaded.problem.cost.largest < 100_000
    assert not {"scaling_factor", "pool_kernel_size", "sum_dim"} & loaded.problem.changes.keys()
    loaded.verify().assert_ok()
    off = loaded.verify(kernel=lambda x: loaded.kernel(x) * 1.001)
    assert {failure.status for failure in off.failures} == {"fail"}


def test_scaled_sizes_are_awkward_and_reach_the_candidates_constants(tmp_path):
    problem = RELU + makers(
        "height = width = 4096\nshape = (height, 2 * width)", "torch.rand(shape)"
    )
    own = "shape = (4096, 8192)\nwidth = 7\n" + module(
        "ModelNew", "assert width == 7; return x.reshape(shape).relu()"
    )
    loaded = Loaded(tmp_path, problem, HEAD + own, scale_down=True)
    height, width = (loaded.problem.changes[name][1] for name in ("height", "width"))
    assert height != width
    assert height % 2 == width % 2 == 1
    assert f"shape (4096, 8192) -> ({height}, {2 * width})" in loaded.notes
    loaded.verify().assert_ok()


def test_a_candidate_sees_the_problems_globals(tmp_path):
    own = "class ModelNew(Model):\n    def forward(self, x):\n        return F.relu(x.view(n, n))"
    assert Loaded(
        tmp_path, RELU + makers("n = 9999", "torch.rand(n, n)"), own, scale_down=True
    ).verify()


def test_a_constant_that_is_set_is_not_scaled(tmp_path):
    problem = RELU + makers("rows = 1 << 20\nshape = (512, 512)", "torch.rand(rows, *shape)")
    loaded = Loaded(tmp_path, problem, scale_down=True, constants={"shape": (4, 64)})
    assert loaded.op.example_inputs[0].shape[1:] == (4, 64)


def test_a_forward_that_reads_its_data_is_scaled_down_too(tmp_path):
    model = module("Model", "return x * 2 if x.shape[0] and (x == x).all() else x")
    loaded = Loaded(
        tmp_path, HEAD + model + makers("n = 9000", "torch.rand(n, n)"), scale_down=True
    )
    assert loaded.op.example_inputs[0].size <= 12_000


def test_a_candidate_in_the_problems_file_is_not_run_to_find_the_sizes(tmp_path):
    own = "with open(__file__ + '.log', 'a') as log:\n    built = log.write('x')\n"
    own += module("ModelNew", "return x.relu() * built")
    loaded = Loaded(tmp_path, RELU + own + makers("n = 9999", "torch.rand(n, n)"), scale_down=True)
    assert (tmp_path / "problem.py.log").read_text() == "x"
    loaded.verify().assert_ok()


def test_a_relu_that_does_nothing_fails_though_the_problem_draws_nothing_negative(tmp_path):
    problem = RELU + makers("", "torch.rand(6, 7)")
    assert not Loaded(tmp_path, problem, HEAD + module("ModelNew", "return x.clone()")).verify()


def test_a_norm_that_ignores_its_weights_fails_unless_they_keep_their_defaults(tmp_path):
    own = candidate("return F.layer_norm(self.fc(x), (9,))")
    assert not Loaded(tmp_path, NORMED, own).verify()
    assert Loaded(tmp_path, NORMED, own, keep_weights=True).verify()


@pytest.mark.parametrize(
    ("layers", "forward", "note"),
    [
        (  # it draws in another order
            "nn.Linear(3, 3); " + LAYERS,
            "return self.norm(self.fc(x))",
            "in both modules: norm.weight, norm.bias",
        ),
        (
            "self.a = nn.Linear(n, 9); self.b = nn.LayerNorm(9)",
            "return self.b(self.a(x))",
            "in both modules: norm.weight, norm.bias",
        ),
        (
            LAYERS + "; self.twice = 2 * self.norm.weight.detach()",
            "return F.layer_norm(self.fc(x), (9,), self.twice / 2, self.norm.bias)",
            "own twice may have been computed from them",
        ),
        (
            "self.fc = nn.Linear(n, 9)",
            "return F.layer_norm(self.fc(x), (9,))",
            "no weight to match Model's norm.weight, norm.bias",
        ),
    ],
    ids=["by-name", "by-value", "cached", "lacking"],
)
def test_a_right_candidate_passes_however_it_holds_its_weights(layers, forward, note, tmp_path):
    loaded = Loaded(tmp_path, NORMED, candidate(forward, layers))
    loaded.verify().assert_ok()
    assert note in loaded.notes


def test_dropout_is_switched_off_and_batch_statistics_are_not(tmp_path):
    layers = "self.norm = nn.BatchNorm1d(n)"
    model = module("Model", "return F.dropout(self.norm(x), 0.5, self.training)", layers, "n")
    right = Loaded(tmp_path, HEAD + model + SMALL, candidate("return self.norm(x)", layers))
    assert right.verify()
    assert "eval mode" in right.notes
    wrong = candidate("return self.norm.eval()(x)", layers)
    assert not Loaded(tmp_path, HEAD + model + SMALL, wrong).verify()


def test_a_float_input_is_probed_and_class_labels_stay_valid(tmp_path):
    def loss(name, scale):
        return module(name, f"return F.cross_entropy(x * {scale}, y)", inputs="x, s, y")

    inputs = makers("", "torch.rand(6, 7), 3.14, torch.randint(0, 7, (6,))")
    problem = HEAD + loss("Model", "s") + inputs
    Loaded(tmp_path, problem).verify("dtype", "attribute").assert_ok()
    assert not Loaded(tmp_path, problem, HEAD + loss("ModelNew", 3.14)).verify("attribute")


@pytest.mark.parametrize(
    ("made", "relying", "name"),
    [
        ("x.triu()", "x.triu()", "upper triangular"),
        ("x.tril(-1)", "x.tril(-1)", "lower triangular"),
        ("x + x.T", "x.T", "symmetric"),
        ("x.softmax(1)", "x.abs()", "a distribution along axis -1"),
        ("F.normalize(x, dim=0)", "x.clamp(-1, 1)", "of unit length along axis -2"),
        ("(x > 0.5) * 2.0 - 1", "x.sign()", "made of -1, 1"),
        ("F.one_hot(x.argmax(1), 9).float()", "x * x", "one-hot along axis -1"),
        ("torch.eye(9)", "torch.eye(9)", "constant"),
    ],
)
def test_a_candidate_may_rely_on_the_inputs_structure(made, relying, name, tmp_path):
    model = HEAD + module("Model", "return x * 2")
    own = HEAD + module("ModelNew", f"return {relying} * 2")
    loaded = Loaded(tmp_path, model + makers("", f"(lambda x: {made})(torch.rand(9, 9))"), own)
    assert f"x is kept {name}" in loaded.notes
    loaded.verify().assert_ok()
    assert name in loaded.problem.objection([np.arange(81.0).reshape(9, 9)])
    assert not Loaded(tmp_path, model + makers("", "torch.rand(9, 9)"), own).verify()


def test_in_16_bits_each_step_may_round_as_the_model_does(tmp_path):
    dtypes = ("float16", "bfloat16")
    Loaded(tmp_path, NORMED, dtypes=dtypes).verify().assert_ok()
    assert not Loaded(tmp_path, NORMED, dtypes=dtypes, precisions={"compute": "float32"}).verify()


def test_a_byte_order_mark_and_crlf_are_read(tmp_path):
    assert Loaded(tmp_path, "\ufeff" + NORMED.replace("\n", "\r\n")).verify()


@pytest.mark.parametrize(
    ("problem", "own", "message"),
    [
        (HEAD + SMALL, None, r"problem.py: it defines no Model,"),
        (NORMED, NORMED, r"candidate.py: it defines no ModelNew"),
        (NORMED, "x = (1,\r\ny = = 2", r"candidate.py:\d:\d+: "),
        (NORMED, candidate("return x", "1 / 0"), r"candidate.py:6: ZeroDivisionError"),
        (NORMED, "import sys\nsys.exit(3)\nModelNew = 1", r"candidate.py:2: SystemExit"),
        (RELU + makers("", "torch.rand(m)"), None, r"problem.py:11: NameError"),
        (RELU + makers("", "1.5"), None, r"problem.py:8: TypeError"),
        (
            HEAD + module("Model", "return x[0]") + makers("", "[torch.rand(3)]"),
            None,
            "gives a list for x",
        ),
        (
            HEAD + module("Model", "return x + torch.rand_like(x)") + makers("", "torch.rand(3)"),
            None,
            r"problem.py:8: .* draws random numbers",
        ),
    ],
    ids=range(9),
)
def test_a_fault_in_a_file_is_placed(problem, own, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        Loaded(tmp_path, problem, own)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "its inputs (1048576x1048576) take 4.0 TiB"),
        ([], "Add --scale-down"),
        (["--set", "sise=4"], "has no such constant; did you mean size?"),
        (["--set", "size"], "is not NAME=VALUE"),
        (["--set", "size=-1"], "problem.py:11: with the values of --set: RuntimeError"),
        (["absent.py"], "absent.py: No such file"),
    ],
)
def test_the_command_refuses_in_one_line(words, message, tmp_path, capsys):
    problem = RELU + makers("size = 2**20", "torch.rand(size, size)")
    assert main(["verify", str(written(tmp_path, "problem.py", problem)), *words]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_the_command_tells_failures_of_layout_and_its_rerun_repeats_one(tmp_path, capsys):
    problem = HEAD + module("Model", "return x * 2") + makers("N = 8192", "torch.rand(N, N).tril()")
    own = HEAD + "N = 8192\n" + module("ModelNew", "return x.as_strided((N, N), (N, 1)).tril() * 2")
    files = [str(written(tmp_path, *each)) for each in (("a b.py", problem), ("new.py", own))]
    results, page = tmp_path / "results.jsonl", tmp_path / "report.md"
    words = ["--case", "*/dtype/*", "--case", "*/layout/*", "--seed=3"]
    words += ["--scale-down", "--jobs=1", f"--results={results}", f"--markdown={page}"]
    assert main(["verify", *files, *words]) == 1
    said = capsys.readouterr()
    assert "note: scaled down: N 8192 -> " in said.err
    assert "layouts: every failure is on a strided, offset or broadcast view" in said.out
    assert "cannot be lower triangular" in said.out
    assert "not declared" not in said.out
    assert "x is kept lower triangular" in page.read_text()
    assert json.loads(results.read_text().splitlines()[0])["problem"]["arguments"][:2] == files

    rerun = next(line for line in said.out.splitlines() if "rerun: " in line).partition(": ")[2]
    assert rerun in page.read_text()
    assert "--seed 3" in rerun
    assert main([*shlex.split(rerun)[1:], "--jobs=1"]) == 1
    assert "1 fail in" in capsys.readouterr().out

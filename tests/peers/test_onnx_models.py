"""ONNX models as case files."""

import json

import numpy as np
import pytest

from opconform._model.case import Case
from support.harness import IN_FULL, opconform

pytestmark = pytest.mark.peers
onnx = pytest.importorskip("onnx")
from opconform._onnx.model.contents import Obstacle  # noqa: E402
from opconform._onnx.model.nodes import contents_of  # noqa: E402

ON_THE_RUNTIME = ("--backend", "onnxruntime", "--jobs", 1)


def saved(folder, text, opset=18, names=(), weights=(), **options):
    """`text` is a graph in ONNX's own syntax."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "mine": 1, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} {text}")
    for node, name in zip(model.graph.node, names, strict=False):
        node.name = name
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in weights)
    onnx.save(model, path := folder / "model.onnx", **options)
    return path


def outcomes(path, **sizes):
    return {group.operator: group.outcome for group in contents_of(path, sizes, True).groups}


MIXED = """
g (float[batch, 6] x) => (float[?, ?] y) {
    a = Relu(x)
    b = Relu(a)
    two = Constant<value_float = 2.0>()
    c = Div(b, two)
    y = mine.Twist(c)
}"""
NAMES = ("first <b>", "probe/relu\n", "two", "half", "twist")


def test_a_run_accounts_for_every_node(tmp_path):
    path = saved(tmp_path, MIXED, names=NAMES)
    run = opconform(tmp_path, "run", path, *ON_THE_RUNTIME)
    statuses = {"first <b>": "pass", "two": "skipped", "half": "pass", "twist": "unknown-op"}
    assert (run.code, run.statuses()) == (1, statuses)
    assert run.results["first <b>"]["nodes"] == ["first <b>", "/probe/relu_"]
    assert "mine.Twist: it has no contract" in run.out
    assert "3 of 4 selected nodes judged, 1 without a contract; 1 more compute nothing" in run.out
    assert "it is read with --dim batch=1" in run.err

    # By ONNX's name, which is another contract's in CANN; and by the name of a merged node.
    words = ("--op", "Div", "--op", "Relu", "--case", "half", "--case", "/probe/relu_")
    run = opconform(tmp_path, "run", path, *words, "--dim", "batch=5", *ON_THE_RUNTIME)
    assert (run.code, [r["elements"] for r in run.results.values()]) == (0, [30, 30])


def test_a_failure_is_rerun_with_the_same_sizes(tmp_path):
    path = saved(tmp_path, MIXED, names=NAMES)
    (tmp_path / "mine.py").write_text("def relu(x): return x")
    words = ("--op", "Relu", "--dim", "batch=5", "--backend", "py:mine.py", "--jobs", 1)
    run = opconform(tmp_path, "run", path, *words)
    assert run.code == 1
    assert "model.onnx --case 'first <b>' --backend py:mine.py --dim batch=5" in run.out


@pytest.mark.parametrize(
    ("dim", "cause"), [("btach=2", "did you mean batch?"), ("batch=-1", "write NAME=SIZE")]
)
def test_a_wrong_size_is_refused(tmp_path, dim, cause):
    run = opconform(tmp_path, "check", saved(tmp_path, MIXED), "--dim", dim)
    assert (run.code, cause in run.err) == (2, True)


def test_golden_data_follows_the_node_s_reading(tmp_path):
    text = "g () => (float8e4m3fn[1] y) <float[1] x = {1000}> { y = Cast<to = 17>(x) }"
    run = opconform(tmp_path, "gen-data", saved(tmp_path, text, 21), results=False)
    (entry,) = json.loads((tmp_path / "manifest.json").read_text())["cases"]
    (output,) = entry["outputs"]
    golden = (tmp_path / output["golden"]).read_bytes()
    assert (run.code, golden) == (0, b"\x7e")  # 448, where the contract itself gives NaN
    (tmp_path / output["file"]).write_bytes(golden)
    assert opconform(tmp_path, "compare-data").code == 0


def test_old_opsets_keep_their_meaning(tmp_path):
    text = """g (float[2, 3, 4] x) => (float[2, 1, 4] y) {
        a = Softmax(x)
        b = Clip<min = 0.25>(a)
        c = Pad<pads = [0, 1, 0, 0, 0, 0], value = 7.0>(b)
        y = ReduceSum<axes = [1]>(c)
    }"""
    path = saved(tmp_path, text, opset=9)
    found = outcomes(path)
    assert found["Softmax"].attrs["axes"] == (1, 2)
    assert found["Clip"].inputs[1].source.array == 0.25
    assert found["ReduceSum"].inputs[1].source.array.tolist() == [1]
    written = onnx.load_from_string(found["Softmax"].origin.node.model)
    assert written.opset_import[0].version == 9
    run = opconform(tmp_path, "run", path, *ON_THE_RUNTIME)
    assert set(run.statuses().values()) == {"pass"}


def test_a_node_is_timed(tmp_path):
    text = "g (float[4, 8] x, float[8] s) => (float[4, 8] y) { y = RMSNormalization(x, s) }"
    path = saved(tmp_path, text, 23)
    (result,) = opconform(tmp_path, "run", path, *ON_THE_RUNTIME, "--time").results.values()
    assert (result["status"], "timing" in result) == ("pass", True)


def test_values_that_follow_from_shapes_are_kept(tmp_path):
    text = """g (float[n, 8] x) => (float[?, ?] y) <int64[1] zero = {0}, int64[1] two = {2}> {
        rows = Shape<end = 1>(x)
        half = Div(rows, two)
        y = Slice(x, zero, half)
    }"""
    assert outcomes(saved(tmp_path, text), n=10)["Slice"].outputs[0].shape == (5, 8)


def test_a_run_gives_the_shapes_that_inference_cannot(tmp_path):
    text = "g (float[2, 3] x) => (float[?, ?] y) { a = com.microsoft.Gelu(x)\n y = Neg(a) }"
    path = saved(tmp_path, text)
    assert outcomes(path)["Neg"].inputs[0].shape == (2, 3)
    assert contents_of(path, {}, False).groups[1].outcome[0] is Obstacle.NO_SHAPE


def test_functions_and_subgraphs_are_looked_into(tmp_path):
    text = """g (bool c, float[4] x) => (float[4] y) {
        a = mine.Twice(x)
        y = If(c) <
            then_branch = t () => (float[4] p) { p = Neg(a) },
            else_branch = e () => (float[4] q) { q = Abs(a) }>
    }
    <domain: "mine", opset_import: ["": 18]>
    Twice (x) => (y) { y = Add(x, x) }"""
    found = outcomes(saved(tmp_path, text))
    assert found.pop("If")[0] is Obstacle.NO_WORK
    assert {name: case.op for name, case in found.items()} == {
        "Add": "add",
        "Neg": "neg",
        "Abs": "abs",
    }


def test_weights_are_drawn_so_their_file_is_not_needed(tmp_path):
    text = "g (float[2, 40] x) => (float[2, 30] y) { y = MatMul(x, w) }"
    weights = [("w", np.ones((40, 30), np.float32))]
    path = saved(tmp_path, text, weights=weights, save_as_external_data=True, location="w.bin")
    (tmp_path / "w.bin").unlink()
    contents = contents_of(path, {}, True)
    assert isinstance(contents.groups[0].outcome, Case)
    assert "data is missing or damaged" in contents.notes[0]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: b"", "has no nodes"),
        (lambda whole: whole[: len(whole) // 2], "it is damaged"),
        (lambda whole: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_what_is_no_model_is_refused(tmp_path, spoil, cause):
    path = saved(tmp_path, MIXED)
    path.write_bytes(spoil(path.read_bytes()))
    assert cause in contents_of(path, {}, True).fault


def test_a_node_that_breaks_its_schema_is_listed(tmp_path):
    found = outcomes(saved(tmp_path, "g (float[2] x) => (float[2] y) { y = MatMul(x) }"))
    assert found["MatMul"][0] is Obstacle.NO_CONTRACT


@pytest.mark.parametrize(
    ("name", "forms"),
    [
        ("resnet50", ("dynamo", "QDQ", "QOperator", "dynamic") if IN_FULL else ("dynamic",)),
        ("mobilenet_v3", ("dynamo", "QDQ", "QOperator", "dynamic") if IN_FULL else ("QOperator",)),
        (
            "llama_layer",
            ("dynamo", "QDQ", "QOperator", "dynamic") if IN_FULL else ("dynamo", "QDQ"),
        ),
    ],
)
def test_every_node_of_a_real_model_is_judged(tmp_path, name, forms):
    """`nox -s models` gives them their true sizes and every form. Here each form has one model."""
    from support import onnx_models

    paths = [tmp_path / f"{each}.onnx" for each in ("traced", *forms)]
    make = getattr(onnx_models, name)
    for path in paths:
        if path.stem in ("traced", "dynamo"):
            x = onnx_models.export(make, path, dynamo=path.stem == "dynamo", small=not IN_FULL)
        else:
            onnx_models.quantise(paths[0], path, path.stem, x)
    # The runtime's one convention that these models meet. Nothing else is excused.
    variant = 'variant = [{ op = "quantized_softmax", name = "whole_steps" }]'
    (tmp_path / "runtime.toml").write_text(f"format = 1\n[profile]\n{variant}")
    run = opconform(tmp_path, "run", *paths, *ON_THE_RUNTIME, "--expect=runtime.toml")
    assert run.code == 0, run.out
    for path in paths:
        nodes = onnx.load(path, load_external_data=False).graph.node
        due = sum(node.op_type != "Constant" for node in nodes)
        results = [r for r in run.results.values() if r["file"] == str(path)]
        assert sum(len(r["nodes"]) for r in results if r["status"] == "pass") == due, run.out
        print(f"{name}, {path.stem}: {due} nodes in {len(results)} results")


def test_the_float_mask_of_an_old_dropout_goes_unjudged(tmp_path):
    text = "g (float[2, 3] x) => (float[2, 3] y) { y, mask = Dropout<ratio = 0.3>(x) }"
    run = opconform(tmp_path, "run", saved(tmp_path, text, 7), *ON_THE_RUNTIME)
    assert (run.code, run.statuses()) == (0, {"Dropout:y": "pass"})


def test_commands_say_what_they_make_of_nodes_without_a_contract(tmp_path):
    path = saved(tmp_path, MIXED.replace("Twist", "FastGelu"))
    run = opconform(tmp_path, "check", path, "--op", "FastGelu")  # not CANN's fast_gelu
    assert (run.code, "no mine.FastGelu node can be judged" in run.err) == (2, True)
    run = opconform(tmp_path, "gen-data", path, results=False)
    assert ("wrote 2 cases" in run.out, "nodes judged" in run.out) == (True, False)


def test_a_folder_of_models_says_to_name_them(tmp_path):
    saved(tmp_path, MIXED)
    assert "a model is read only if it is named" in opconform(tmp_path, "check", tmp_path).err


@pytest.mark.parametrize("opset", [11, 13])
def test_a_quantised_softmax_has_the_meaning_of_the_opset_that_it_names(tmp_path, opset):
    text = f"""g (uint8[2, 3, 4] x) => (uint8[2, 3, 4] y)
        <float a = {{0.05}}, float b = {{0.00390625}}, uint8 z = {{0}}> {{
        y = com.microsoft.QLinearSoftmax<axis = 1, opset = {opset}>(x, a, z, b, z)
    }}"""
    run = opconform(tmp_path, "run", saved(tmp_path, text), *ON_THE_RUNTIME)
    assert run.statuses() == {"QLinearSoftmax:y": "pass"}

"""Functions and symbols reach another process, and work there."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import opnative
from opnative import nd, sym

X = np.float32([[1, -2], [3, 0.5], [-4, 2]])


def elsewhere(expression, value):
    """The expression's result in a fresh process, in which `value` and X are `it` and `x`."""
    script = (
        "import pickle, sys; it, x = pickle.load(sys.stdin.buffer); "
        f"pickle.dump({expression}, sys.stdout.buffer)"
    )
    sent = pickle.dumps((value, X))
    return pickle.loads(subprocess.check_output([sys.executable, "-c", script], input=sent))


def chain(x, length):
    for _ in range(length):
        x = x + 1
    return x


def control_flow(x):
    outer = chain(sym.reduce_sum(x, [0]), 1500)

    def body(row, state):
        def step(i, total):
            even = sym.contrib.cond(i < 1, lambda: chain(total, 1500), lambda: total * row + outer)
            return [], [i + 1, even]

        zero = sym.reduce_sum(row, [0]) * 0
        _, (_, total) = sym.contrib.while_loop(lambda i, _: i < 2, step, [zero, state], 5)
        return total, total

    return sym.Group(sym.contrib.foreach(body, x, outer))


def test_functions_are_found_by_name():
    functions = [nd.add, sym.add, sym.HardtanhGrad, sym.var, sym.Group, nd.random.uniform_like]
    functions += [nd.contrib.adamw_update, sym.contrib.foreach, opnative.contrib.ndarray.isnan]
    assert elsewhere("it", functions) == copy.deepcopy(functions) == functions


def test_graphs_give_the_same_results_elsewhere():
    x = sym.var("x")
    cast = sym.cast(sym.transpose(2 - x, [1, 0]), dst_type="bfloat16")
    graphs = [x, cast, sym.concat_d(x, x, concat_dim=1), chain(x, 5000), control_flow(x)]
    expected = [graph.eval(x=X) for graph in graphs]
    results = elsewhere("[(graph.eval(x=x), graph.eval_reference(x=x)) for graph in it]", graphs)
    for (native, reference), wanted in zip(results, expected, strict=True):
        assert [y.tobytes() for y in native] == [y.tobytes() for y in wanted]
        assert [y.shape for y in reference] == [y.shape for y in wanted]


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_a_graph_keeps_what_was_declared(protocol):
    x = sym.var("x", shape=(3, 2), dtype="float16", lr_mult=2)
    old = sym.hardtanh(x, max_val=2, name="gate").as_np_ndarray()
    new = pickle.loads(pickle.dumps(old, protocol))
    assert (type(new), new.name, new.params) == (type(old), "gate", old.params)
    assert new.attr_dict() == old.attr_dict()
    assert (new.infer_shape(), new.infer_type()) == (old.infer_shape(), old.infer_type())


def test_symbols_that_travel_together_share_their_nodes():
    draw = sym.random.uniform_like(sym.var("x"))
    one, other = pickle.loads(pickle.dumps([draw + 0, draw * 1]))
    assert not (one - other).eval(x=X)[0].any()


def test_a_loaded_graph_can_be_captured_and_composed():
    loaded = pickle.loads(pickle.dumps(sym.var("x") * 2))
    y = sym.var("y")
    rows, _ = sym.contrib.foreach(lambda row, _: (row + loaded, []), loaded(x=y), [])
    assert rows.eval(x=X[0], y=X)[0].tolist() == (2 * X + 2 * X[0]).tolist()


def test_a_graph_brings_its_library(toy_path, monkeypatch, tmp_path):
    monkeypatch.chdir(toy_path.parent)
    toy = opnative.load(toy_path.name)
    graph = toy.sym.scale(toy.sym.var("x"), factor=3) + 1  # the sum is the bundled library's
    monkeypatch.chdir(tmp_path)
    assert elsewhere("it.eval(x=x[0].astype(float))[0].tolist()", graph) == [4, -5]


def test_a_missing_library_is_named(build_toy):
    toy = opnative.load(build_toy())
    stored = pickle.dumps(toy.sym.scale(toy.sym.var("x")))
    toy.path.unlink()
    with pytest.raises(opnative.LoadError, match=r"libtoy\.so: no such file"):
        pickle.loads(stored)


def test_a_copy_of_a_symbol_is_the_symbol():
    graph = chain(sym.var("x"), 2000)
    assert copy.copy(graph) is copy.deepcopy(graph) is graph

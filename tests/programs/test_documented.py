"""Programs with known results, run in every way: imperative or symbolic, native or reference."""

import json
from pathlib import Path

import numpy as np
import pytest

from programs.ways import WAYS

VECTORS = json.loads((Path(__file__).parents[2] / "golden" / "mxnet-vectors.json").read_text())

pytestmark = pytest.mark.parametrize("run", WAYS.values(), ids=list(WAYS))


def recorded(op):
    """What MXNet 1.9.1 returned."""
    vectors = [vector for vector in VECTORS if vector["op"] == op]
    assert vectors
    return pytest.mark.parametrize("vector", vectors, ids=[vector["id"] for vector in vectors])


def arrays(tensors):
    return {k: np.array(t["data"], t["dtype"]).reshape(t["shape"]) for k, t in tensors.items()}


def assert_equal(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


@recorded("foreach")
def test_foreach(run, vector):
    def program(F, data, state_0):
        def body(x, states):
            return F.add(x, states[0]), [F.add(states[0], states[0])]

        return F.contrib.foreach(body, data, [state_0])

    assert_equal(run(program, **arrays(vector["inputs"])), arrays(vector["outputs"]).values())


@recorded("while_loop")
def test_while_loop(run, vector):
    def program(F, i, s, one, limit):
        return F.contrib.while_loop(
            lambda i, s: F.less_equal(i, limit),
            lambda i, s: ([F.add(i, s)], [F.add(i, one), F.add(s, i)]),
            (i, s),
            vector["attrs"]["max_iterations"],
        )

    expected = arrays(vector["outputs"])
    constants = {"one": np.array([1]), "limit": np.array([vector["attrs"]["limit"]])}
    *stacks, i, s = run(program, **arrays(vector["inputs"]), **constants)
    assert_equal([i, s], [expected["i"], expected["s"]])
    # MXNet leaves the rows after the last step uninitialised, so they were not recorded.
    rows = expected.get("output_0", np.zeros((0, 1), "i8"))
    padded = np.pad(rows, ((0, vector["attrs"]["max_iterations"] - len(rows)), (0, 0)))
    assert_equal(stacks, [padded] if len(rows) or run.symbolic else [])


@recorded("cond")
def test_cond(run, vector):
    def program(F, a, b, five):
        return F.contrib.cond(
            F.less(F.mul(a, b), five),
            lambda: F.mul(F.add(a, five), F.add(b, five)),
            lambda: F.mul(F.sub(a, five), F.sub(b, five)),
        )

    results = run(program, **arrays(vector["inputs"]), five=np.array([5], "f4"))
    assert_equal(results, arrays(vector["outputs"]).values())


def test_rnn_cell_scanned_by_foreach(run):
    def program(F, sequence, first, weight, bias):
        def cell(x, hidden):
            joined = F.concat_d(x, hidden, concat_dim=1)
            hidden = F.hardtanh(F.add(F.mat_mul_v3(joined, weight), bias), min_val=-4, max_val=4)
            return hidden, hidden

        return F.contrib.foreach(cell, sequence, first)

    # Multiples of 1/2 keep 6 steps exact in float32, whatever the order of summation.
    rng = np.random.default_rng(0)
    shapes = {"sequence": (6, 2, 3), "first": (2, 4), "weight": (7, 4), "bias": (4,)}
    given = {name: rng.integers(-2, 3, shape).astype("f4") / 2 for name, shape in shapes.items()}
    history = [given["first"]]
    for x in given["sequence"]:
        history.append(
            np.clip(np.hstack([x, history[-1]]) @ given["weight"] + given["bias"], -4, 4)
        )
    assert len(np.unique(history)) > 10
    assert_equal(run(program, **given), [np.stack(history[1:]), history[-1]])

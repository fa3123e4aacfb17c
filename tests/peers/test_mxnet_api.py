"""The generator on a library that this project did not write."""

import ast
import inspect
import json
import operator
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opnative
from opnative import NameManager, NativeError
from opnative.__main__ import main
from opnative.mxnet import installed_mxnet

pytestmark = pytest.mark.peers

X = np.arange(6, dtype="f4").reshape(2, 3) - 2


@pytest.fixture(scope="module")
def mx():
    return opnative.load(installed_mxnet())


def test_names_and_signatures_are_those_of_mxnets_own_generator(mx):
    script = Path(__file__).with_name("mxnet_generator.py")
    theirs = json.loads(subprocess.check_output([sys.executable, script]))
    assert len(mx.operators) == 1167
    for root in ("nd", "sym"):
        ours = {}
        for name, op in mx.operators.items():
            function = operator.attrgetter(f"{root}.{op.namespace}.{op.python_name}")(mx)
            ours[name] = [op.namespace, function.__name__, str(inspect.signature(function))]
        assert ours == theirs[root]
    assert mx.operators["concat"].alias_of == "Concat"


def test_nd_runs_them(mx):
    nd = mx.nd
    assert nd.relu(X.T).tolist() == np.maximum(X.T, 0).tolist()
    assert nd.concat(X, X, dim=0).tolist() == np.concatenate([X, X]).tolist()
    assert nd.cast(X, dtype=float).dtype == np.float64
    assert nd.transpose(X, axes=(np.int64(1), 0)).shape == (3, 2)
    assert [part.shape for part in nd.split(X, num_outputs=3)] == [(2, 1)] * 3
    assert nd.linalg.gemm2(X, X, transpose_b=True).tolist() == (X @ X.T).tolist()
    assert nd.contrib.quadratic(X, a=1, c=2).tolist() == (X * X + 2).tolist()
    assert nd.random.uniform_like(X, low=5, high=6).min() >= 5
    assert nd.numpy.sum(X).shape == ()
    assert nd.numpy._internal.zeros(shape=(0, 2), dtype="i4").shape == (0, 2)
    assert isinstance(nd.numpy._internal.split(X, (), sections=1), list)
    assert nd.relu(np.float32(-1)).shape == ()
    out = np.zeros((3, 2), "f4").T
    assert nd.negative(X, out=out) is out
    assert out.tolist() == (-X).tolist()


def test_errors(mx):
    with pytest.raises(NativeError, match="Cannot find argument 'dimension'") as caught:
        mx.nd.concat(X, X, dimension=0)
    assert caught.value.status == -1
    assert "Traceback" not in caught.value.message
    with pytest.raises(NativeError, match="out of bound"):  # raised by a worker thread
        mx.nd.take(X, np.array([9], "f4"), mode="raise")
    with pytest.raises(TypeError, match="MXNet has no dtype int16"):
        mx.nd.relu(X.astype("i2"))
    with pytest.raises(NativeError, match="num_hidden"):
        mx.sym.FullyConnected(mx.sym.var("x"))


def test_the_adamw_wrapper_agrees_with_the_bundled_library(mx):
    results = []
    for nd in (mx.nd, opnative.nd):
        weight, mean, var = X.copy(), np.zeros_like(X), np.zeros_like(X)
        nd.contrib.adamw_update(weight, X + 0.5, mean, var, 2.0, lr=0.1, eta=1, wd=0.1, out=weight)
        results.append(np.stack([weight, mean, var]))
    np.testing.assert_allclose(*results, rtol=1e-6)


def test_graphs(mx):
    S = mx.sym
    with NameManager():
        x = S.var("x")
        net = S.relu(S.FullyConnected(x, num_hidden=4, name="f")) * 2 + 1
        assert S.concat(x, x).name == "concat0"
        assert S.Concat(arg0=x, arg1=x).name == "concat1"
    assert net.list_arguments() == ["x", "f_weight", "f_bias"]
    assert S.FullyConnected(x, num_hidden=4, no_bias=True, name="f").list_arguments()[1:] == [
        "f_weight"
    ]
    assert net.infer_shape(x=(2, 3)) == ([(2, 3), (4, 3), (4,)], [(2, 4)], [])
    assert S.cast(net, dtype="f2").infer_type(x="f8")[1] == [np.float16]
    weight, bias = np.ones((4, 3), "f4"), np.zeros(4, "f4")
    assert net.eval(x=X, f_weight=weight, f_bias=bias)[0].tolist() == [[1] * 4, [13] * 4]
    assert S.split(x, num_outputs=3, name="s").list_outputs() == [f"s_output{i}" for i in range(3)]
    assert S.BatchNorm(x).infer_shape(x=(2, 3))[1] == [(2, 3)]
    assert (S.numpy.sum(x.as_np_ndarray()) < 4).eval(x=X) == [True]


def test_control_flow_runs_on_mxnets_operators(mx):
    S = mx.sym
    sums, _ = S.contrib.foreach(lambda x, s: (x + s, x + s), S.var("x"), S.var("s"))
    assert sums.eval(x=X, s=np.zeros(3, "f4"))[0].tolist() == X.cumsum(0).tolist()


def test_stubs_are_valid_python(tmp_path):
    assert main(["stubs", "--library", str(installed_mxnet()), "--output", str(tmp_path)]) == 0
    tree = ast.parse((tmp_path / "sym" / "op.pyi").read_text())
    assert sum(isinstance(node, ast.FunctionDef) for node in tree.body) == 269

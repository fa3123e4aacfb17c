"""The namespaces of the bundled library: arithmetic, inference, and the contrib wrappers."""

import inspect
import operator
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opnative
import opref
from opnative import nd, sym
from opref.bounds import rejected
from opref.declare import Spec

A, B = np.array([[1, 2, 4], [-8, 0.5, 2]], "f4"), np.array([4, 2, 1], "f4")


def test_imports_are_ordinary_and_light():
    program = (
        "import sys, opnative; assert not {'opref', 'ml_dtypes'} & set(sys.modules); "
        "from opnative.nd.contrib import isnan; import opnative.contrib.symbol; "
        "from opnative.sym import *; hardtanh(var('x')); "
        "assert not {'opref._ops', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert Path(opnative.get_include(), "opconform.h").is_file()


def test_every_operator_has_both_functions():
    for op in opnative.load().operators.values():
        for root in (nd, sym):
            function = operator.attrgetter(f"{op.namespace}.{op.python_name}")(root)
            assert function.__doc__.startswith(op.summary.strip())
            assert inspect.signature(function).parameters


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_python_operators(name):
    apply, a, b = getattr(operator, name), sym.var("a"), sym.var("b")
    graph = sym.Group([apply(a, b), apply(a, 2), apply(2.0, a), apply(np.float32(2), -a)])
    expected = [apply(A, B), apply(A, 2), apply(2.0, A), apply(2, -A)]
    for results in (graph.eval(a=A, b=B), graph.eval_reference(a=A, b=B)):
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result, wanted, strict=True)


def test_python_numbers_take_the_tensors_dtype_or_are_refused():
    big = np.array([2**62])
    assert (sym.var("i") + (2**53 + 1)).eval(i=big)[0] == big + (2**53 + 1)
    assert nd.mul(A.astype("f2"), 0.5).dtype == np.float16
    for number in (0.5, 300):
        with pytest.raises(ValueError, match="is not a value of int8"):
            (sym.var("i") * number).eval(i=np.ones(1, "i1"))


def test_powers():
    a = sym.var("a")
    results = sym.Group([a**2, 2**a]).eval(a=B)
    np.testing.assert_allclose(results, [B**2, 2**B], rtol=1e-6)


def test_inference():
    a, b = sym.var("a"), sym.var("b")
    assert (a + b).infer_shape((2, 1), (3,)) == ([(2, 1), (3,)], [(2, 3)], [])
    assert (a + b).infer_shape(a=(2, 3))[0] == [(2, 3), (2, 3)]
    assert (a < b).infer_type(a="f2") == ([np.float16] * 2, [np.bool_], [])
    product = sym.mat_mul_v3(a, b)
    assert product.infer_shape(a=(2, 3)) == (None, None, None)
    assert product.infer_type(a=np.float16)[1] == [np.float16]
    assert sym.transpose(a, [1, 0]).infer_shape(a=(2**20, 2**30))[1] == [(2**30, 2**20)]
    with pytest.raises(opnative.NativeError) as caught:
        (a + b).infer_shape((2,), (3,))
    assert caught.value.status == 161002


def test_canns_graph_node_has_its_default_attributes():
    node = sym.HardtanhGrad(name="gate")
    assert node.params == {"min_val": -1.0, "max_val": 1.0}
    assert node.list_arguments() == ["gate_result", "gate_grad"]
    assert node.eval(gate_result=A, gate_grad=A)[0].tolist() == [[0, 0, 0], [0, 0.5, 0]]


def test_predicates():
    x = np.array([1, np.inf, np.nan], "f2")
    for name, expected in [("isinf", [0, 1, 0]), ("isnan", [0, 0, 1]), ("isfinite", [1, 0, 0])]:
        assert getattr(nd.contrib, name)(x).tolist() == expected
        assert getattr(sym.contrib, name)(sym.var("x")).eval(x=x)[0].tolist() == expected


def test_rand_zipfian_draws_afresh_unless_seeded():
    classes = np.array([3])
    assert nd.contrib.rand_zipfian(classes, 4, 5)[1] == pytest.approx(0.49815515)
    graph = sym.contrib.rand_zipfian(sym.var("c"), 100, 1000)[0]
    for draw in (
        lambda: nd.contrib.rand_zipfian(classes, 100, 1000)[0],
        lambda: graph.eval(c=classes)[0],
        lambda: graph.eval_reference(c=classes)[0],
    ):
        assert not np.array_equal(draw(), draw())
    seeded = sym.contrib.rand_zipfian(sym.var("c"), 9, 99, seed=1)[0].eval(c=classes)[0]
    assert np.array_equal(seeded, nd.contrib.rand_zipfian(classes, 9, 99, seed=1)[0])


@pytest.mark.parametrize("mode", ["nd", "eval", "eval_reference"])
@pytest.mark.parametrize("name", ["", "mp_", "multi_", "multi_mp_"])
def test_adamw_wrappers(name, mode):
    name, count = f"{name}adamw_update", 60 if "multi" in name else 1  # MXNet breaks at 51
    rng = np.random.default_rng(0)
    tensors = rng.random((5 if "mp" in name else 4, count, 3), "f4")
    before = tensors.copy()
    rates = {"lr": 0.1, "wd": 0.2, "eta": 0.5}
    if count > 1:
        rates = {f"{key}s": [value] * count for key, value in rates.items()}

    def slots(rows):
        return [list(row) if count > 1 else row[0] for row in rows]

    contract, flat = opref.get(name), [*before.swapaxes(0, 1).reshape(-1, 3), np.full(1, 2, "f4")]
    call = contract.plan([Spec(x.shape, "float32") for x in flat], rates)
    estimates = contract.evaluate(call, flat)
    if mode == "nd":
        result = getattr(nd.contrib, name)(*slots(tensors), 2.0, **rates)
    else:
        variables = [[sym.var(f"t{i}_{j}") for j in range(count)] for i in range(len(tensors))]
        graph = getattr(sym.contrib, name)(*slots(variables), 2.0, **rates)
        result = getattr(graph, mode)(
            **{f"t{i}_{j}": tensors[i, j] for i, j in np.ndindex(tensors.shape[:2])}
        )
    results = np.stack([np.reshape(result, (count, 3)), *tensors[2:]], axis=1).reshape(-1, 3)
    for estimate, got in zip(estimates, results, strict=True):
        assert not rejected(estimate, got).any()
    assert np.array_equal(tensors[:2], before[:2])
    assert "rescale_grad : Symbol or float" in getattr(sym.contrib, name).__doc__


def test_adamw_in_place_skipped_and_misused():
    weight, mean, var = B.copy(), np.zeros(3, "f4"), np.zeros(3, "f4")
    assert nd.contrib.adamw_update(weight, B, mean, var, 1e39, 0.1, 1).tolist() == B.tolist()
    assert nd.contrib.adamw_update(weight, B, mean, var, 1, 0.1, 1, out=weight) is weight
    assert (weight < B).all()
    with pytest.raises(ValueError, match="weights has 1, grads has 2"):
        nd.contrib.multi_adamw_update([weight], [B, B], [mean], [var], 1, [1], [0], [1])


def test_a_step_does_without_its_optional_state():
    state = [A.copy(), np.zeros_like(A), np.zeros_like(A)]
    expected = opref.apply_adam_w_v2(*state, A, np.float32([0]))
    *_, peak = nd.apply_adam_w_v2(*state, A, 0.0)
    np.testing.assert_allclose(state, expected[:3], 1e-6)
    assert peak.shape == (0,)


def test_a_list_is_given_before_its_scalars():
    scaled = nd.foreach_mul_scalar_list(A, B, np.float32([2, -1]))
    assert [x.tolist() for x in scaled] == [(2 * A).tolist(), (-B).tolist()]


def test_a_scalar_that_is_also_written_keeps_its_first_value():
    first, second = np.float32([4]), np.full(70_000, 8, "f4")
    nd.foreach_div_scalar(first, second, first, out=[first, second])
    assert (first.tolist(), set(second)) == ([1], {2})

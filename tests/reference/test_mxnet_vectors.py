"""The reference against results recorded from MXNet 1.9.1."""

import json

import numpy as np
import pytest

import opref
from opref.bounds._estimate import rejected
from opref.dtypes import dtype_name
from opref.spec import Call, Spec
from support.harness import ROOT

VECTORS = json.loads((ROOT / "golden/mxnet-vectors.json").read_text())


def recorded(*words):
    chosen = [v for v in VECTORS if any(word in v["op"] for word in words)]
    return pytest.mark.parametrize("vector", chosen, ids=lambda v: v["id"])


def arrays(tensors):
    """Non-finite numbers are stored as text."""
    return {
        name: np.array(
            [float(x) if isinstance(x, str) else x for x in t["data"]], t["dtype"]
        ).reshape(t["shape"])
        for name, t in tensors.items()
    }


def evaluate(vector, inputs, observed=None):
    op = opref.get(vector["op"])
    call = op.plan([Spec(x.shape, dtype_name(x.dtype)) for x in inputs], vector["attrs"])
    return op.evaluate(Call(call.inputs, call.outputs, call.attrs, observed), inputs)


@recorded("adamw")
def test_adamw(vector):
    given, got = arrays(vector["inputs"]), arrays(vector["outputs"])
    state = ["mean", "var", *["weight32"] * ("mp_" in vector["op"])]
    members = ["_0", "_1"] if "multi" in vector["op"] else [""]
    inputs = [given[name + m] for m in members for name in ["weight", "grad", *state]]
    outputs = [got[name + m] for m in members for name in ["weight", *state]]
    estimates = evaluate(vector, [*inputs, given["rescale_grad"]])
    for estimate, output in zip(estimates, outputs, strict=True):
        if vector["id"] == "adamw_update/float16":
            # MXNet rounds every step to float16, where the contract promises float32.
            np.testing.assert_allclose(output, estimate.value, rtol=2e-3, atol=1e-3)
        else:
            assert not np.any(estimate.unspecified)
            assert not rejected(estimate, output).any()


@recorded("isinf", "isfinite", "isnan")
def test_predicates(vector):
    golden = opref.get(vector["op"])(arrays(vector["inputs"])["data"])
    np.testing.assert_array_equal(golden, arrays(vector["outputs"])["output"], strict=True)


@recorded("rand_zipfian")
def test_rand_zipfian(vector):
    outputs = tuple(arrays(vector["outputs"]).values())
    drawn, *counts = evaluate(vector, list(arrays(vector["inputs"]).values()), outputs)
    assert drawn.test(outputs[0]) is None
    for estimate, output in zip(counts, outputs[1:], strict=True):
        assert not rejected(estimate, output).any()

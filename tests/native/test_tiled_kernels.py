"""Attention, convolution and quantised products across their tiles, blocks and paths."""

import numpy as np
import pytest

import opref
from opnative import NativeError, nd
from opnative.abi import TensorSpec, allocate_workspace
from opref.bounds import rejected
from opref.dtypes import dtype_name
from opref.spec import Spec

RNG = np.random.default_rng


def run(library, name, inputs, attrs, layout=lambda x: x):
    """On a workspace that is full of NaN."""
    info = library.operators[name]
    inputs = [*inputs, *[None] * (len(info.inputs) - len(inputs))]
    specs = library.infer(info, inputs, len(info.outputs), attrs)
    outputs = [layout(np.full(spec.shape, -1, spec.dtype)) for spec in specs]
    with library.plan(info, inputs, outputs, attrs) as plan:
        workspace = allocate_workspace(plan.workspace_size)
        workspace.fill(0xFF)
        plan.run(workspace)
    return outputs


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


@pytest.mark.parametrize(
    ("heads", "queries", "keys", "widths", "mask", "attrs"),
    [
        ((2, 1), 130, 200, (24, 19), None, {"causal": "top-left"}),
        ((2, 2), 131, 70, (16, 16), None, {"causal": "bottom-right"}),
        ((1, 1), 200, 210, (8, 8), "float32", {"left": 70, "right": 33, "softcap": 2.0}),
        ((10, 2), 21, 1100, (9, 33), "bool", {"causal": "bottom-right", "scale": -0.4}),
        ((6, 2), 1, 1700, (32, 32), None, {}),
        ((3, 1), 2, 1700, (21, 5), "bool", {"causal": "bottom-right", "left": 1100}),
        ((70, 1), 1, 130, (5, 7), "float32", {}),
    ],
)
def test_attention_keeps_its_bound(library, heads, queries, keys, widths, mask, attrs):
    rng = RNG(keys)
    shapes = [(heads[0], queries, widths[0]), *((heads[1], keys, width) for width in widths)]
    inputs = [rng.normal(size=(2, *shape)).astype(np.float32) for shape in shapes]
    scores = rng.normal(size=(heads[0], queries, keys)).astype(np.float32)
    inputs += [scores > 0 if mask == "bool" else scores, scores[:, 0, 0]] if mask else [None] * 2
    specs = [None if x is None else Spec(x.shape, dtype_name(x.dtype)) for x in inputs]
    estimates = opref.attention.evaluate(opref.attention.plan(specs, attrs), inputs)
    for estimate, got in zip(estimates, run(library, "attention", inputs, attrs), strict=True):
        assert not rejected(estimate, got).any()


def test_attention_returns_o_and_lse():
    q = k = np.zeros((1, 1, 2, 4), np.float32)
    o, lse = nd.attention(q, k, np.float32([[[[2], [4]]]]), causal="top-left")
    assert o.ravel().tolist() == [2, 3]
    assert lse.ravel().tolist() == pytest.approx([0, np.log(2)])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("decoding", [False, True])
def test_attentions_workspace_is_at_most_linear_in_the_length(library, dtype, decoding):
    info = library.operators["attention"]

    def workspace(length):
        q, k = (TensorSpec((1, 8, n, 64), np.dtype(dtype)) for n in (decoding or length, length))
        inputs = [q, k, k, TensorSpec((length,), np.dtype(bool)), None]
        with library.plan(info, inputs, library.infer(info, inputs, 2, {}), {}) as plan:
            return plan.workspace_size

    # By this length every thread that the library can have has work, and so memory of its own.
    assert workspace(2**20) <= 2**7 * workspace(2**13)
    assert workspace(2**20) == workspace(2**19)


@pytest.mark.parametrize("layout", [np.asarray, channels_last])
@pytest.mark.parametrize(
    ("x", "weight", "attrs"),
    [
        ((2, 31, 19, 23), (21, 31, 3, 3), {"padding": [1]}),
        ((1, 3, 61, 47), (17, 3, 7, 7), {"padding": [3, 2, 0, 5], "stride": [2, 3]}),
        ((2, 6, 30, 29), (20, 3, 4, 3), {"stride": [4, 2], "dilation": [6, 3], "groups": 2}),
        ((1, 300, 9, 9), (400, 300, 1, 1), {"stride": [2]}),
        ((1, 18, 21, 20), (32, 9, 1, 1), {"groups": 2}),
        ((1, 5, 1, 1), (9, 5, 1, 1), {"padding": [1], "stride": [3]}),
        ((2, 37, 70, 71), (37, 1, 3, 5), {"padding": [1, 2], "groups": 37}),
        ((1, 40, 14, 14), (40, 1, 5, 5), {"padding": [2], "stride": [2], "groups": 40}),
        ((1, 6, 9, 9), (6, 2, 2, 2), {"padding": [12], "dilation": [30, 2], "groups": 3}),
    ],
)
def test_convolution_of_integers_is_exact(library, layout, x, weight, attrs):
    x, weight, bias = (RNG(0).integers(-9, 10, s).astype("f4") for s in (x, weight, weight[0]))
    (y,) = run(library, "conv2d", [layout(x), layout(weight), bias], attrs, layout)
    np.testing.assert_array_equal(y, opref.conv2d(x, weight, bias, **attrs))


def test_a_stride_or_dilation_that_is_never_taken_may_be_huge():
    x, weight = np.float32([[[1, 2, 3]]]), np.float32([[[5]]])
    assert nd.conv1d(x, weight, stride=[2**63 - 1], dilation=[2**63 - 1]).tolist() == [[[5]]]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(("m", "k", "n"), [(101, 1091, 275), (3, 2112, 70), (5, 0, 9)])
def test_integer_sums_are_exact_at_the_extreme_codes(library, order, dtype, m, k, n):
    def extremes(dtype, *shape):
        limits = np.iinfo(dtype)
        return RNG(sum(shape)).choice([limits.min, limits.max], shape).astype(dtype, order=order)

    a, b, zero_a, zero_b = (
        *(extremes(dtype, m, k), extremes(np.int8, k, n)),
        *(extremes(dtype, m, -(-k // 333)), extremes(np.int8, n)),
    )
    bias = np.arange(n, dtype=np.int32)
    inputs = [a, b, None, None, zero_a, zero_b, bias]
    (y,) = run(library, "scaled_matmul", inputs, {"out_dtype": "int32", "block_size": 333})
    centred = a - np.repeat(zero_a, 333, 1)[:, :k].astype(float)
    np.testing.assert_array_equal(y, centred @ (b - zero_b.astype(float)) + bias)


X, W = np.ones((1, 4, 3, 3), np.float32), np.ones((2, 4, 2, 2), np.float32)
CODES, SCALES = np.ones((6, 6), np.int8), np.ones((6, 6), np.float32)


@pytest.mark.parametrize(
    ("name", "args", "attrs", "message"),
    [
        ("attention", (X, X[:, :3], X[:, :3]), {}, "must divide"),
        ("attention", (X, X, X[:, :, :2]), {}, "must have shape"),
        ("attention", (X, X, X, W), {}, "does not broadcast"),
        ("attention", (X, X, X), {"right": -2}, "right is -2"),
        ("conv2d", (X, W), {"groups": 2}, "do not make 2 groups"),
        ("conv2d", (X, W), {"dilation": [2**63 - 1]}, "longer than the padded x"),
        ("conv2d", (X, W), {"padding": [1, 1, 1]}, "padding has 3 values"),
        ("conv2d", (X, W), {"stride": [1, 0]}, "stride holds 0"),
        ("scaled_matmul", (CODES, CODES, SCALES[:, :4]), {}, "equal blocks"),
        ("scaled_matmul", (CODES, CODES, SCALES[:, :2], SCALES[:3]), {}, "2 blocks in a sum"),
        ("scaled_matmul", (CODES, CODES, SCALES), {"out_dtype": "int8"}, "out_dtype is int8"),
    ],
)
def test_refusals(name, args, attrs, message):
    with pytest.raises(NativeError, match=message) as refused:
        getattr(nd, name)(*args, **attrs)
    assert refused.value.status == 161002
    with pytest.raises(opref.Refused):
        opref.get(name)(*args, **attrs)

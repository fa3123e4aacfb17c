"""Operators that move or line up elements, against loops over every index."""

import math

import numpy as np
import pytest

import opref
from opref.bounds._estimate import rejected
from opref.spec import Spec

SHAPES = [(), (4,), (3, 3), (2, 0, 3), (2, 3, 1, 3)]
RNG = np.random.default_rng


def numbered(shape, start=0):
    return np.arange(start, start + math.prod(shape), dtype=np.float32).reshape(shape)


def samples(name):
    return [sample for shape in SHAPES for sample in opref.get(name).arrange(shape)]


def repeated(x, index):
    return x[tuple(i % n for i, n in zip(index, x.shape, strict=True))]


def test_concat_d():
    for sample in samples("concat_d"):
        parts = [numbered(shape, 100 * i) for i, shape in enumerate(sample.shapes)]
        axis = sample.attrs["concat_dim"]
        owners = [(part, i) for part in parts for i in range(part.shape[axis])]
        y = opref.concat_d(parts, **sample.attrs)
        assert y.size == sum(part.size for part in parts)
        for index, got in np.ndenumerate(y):
            at = list(index)
            part, at[axis] = owners[index[axis]]
            assert got == part[tuple(at)]


def test_transpose():
    for sample in samples("transpose"):
        x, perm = numbered(sample.shapes[0]), sample.values["perm"]
        y = opref.transpose(x, perm)
        assert y.size == x.size
        for index, value in np.ndenumerate(x):
            assert y[tuple(index[axis] for axis in perm)] == value


def test_gather_v2():
    for sample in samples("gather_v2"):
        x, axis = numbered(sample.shapes[0]), np.ravel(sample.values["axis"])[0]
        inputs = [x, np.zeros(sample.shapes[1], np.int32), np.array(axis)]
        call = opref.gather_v2.plan([Spec(t.shape, t.dtype.name, t) for t in inputs], sample.attrs)
        indices = opref.gather_v2.prepare(call, inputs, RNG(0))[1]
        axis, b = axis % x.ndim, sample.attrs.get("batch_dims", 0)
        b += indices.ndim if b < 0 else 0
        end = axis + indices.ndim - b
        y = opref.gather_v2(x, indices, axis, **sample.attrs)
        for at, got in np.ndenumerate(y):
            assert got == x[(*at[:axis], indices[at[:b] + at[axis:end]], *at[end:])]


def test_only_indices_out_of_range_are_unspecified():
    inputs = [numbered((3,), 5), np.array([2, 3, -1, 2**32]), np.array(0)]
    specs = [Spec(t.shape, t.dtype.name, t) for t in inputs]
    for negative, wrong in ((False, [1, 0, 0, 0]), (True, [1, 0, 1, 0])):
        call = opref.gather_v2.plan(specs, {"negative_index_support": negative})
        (estimate,) = opref.gather_v2.evaluate(call, inputs)
        assert rejected(estimate, np.full(4, 99, np.float32)).tolist() == wrong


def test_select_lines_up_leading_axes():
    for sample in samples("select"):
        condition = np.asarray(RNG(0).random(sample.shapes[0]) < 0.5)
        x1, x2 = numbered(sample.shapes[1]), numbered(sample.shapes[2], 100)
        for index, got in np.ndenumerate(opref.select(condition, x1, x2)):
            assert got == (x1 if repeated(condition, index[: condition.ndim]) else x2)[index]


def test_bias_add():
    axes = {"NCHW": 1, "NCDHW": 1, "NHWC": -1, "NDHWC": -1}
    for sample in samples("bias_add"):
        x, bias = numbered(sample.shapes[0]), numbered(sample.shapes[1], 1) * 100
        for index, got in np.ndenumerate(opref.bias_add(x, bias, **sample.attrs)):
            assert got == x[index] + bias[index[axes[sample.attrs["data_format"]]]]
    assert opref.bias_add(np.int32([2**31 - 1]), np.int32([1])) == -(2**31)


@pytest.mark.parametrize(
    ("weight", "variant", "axes"),
    [((3,), None, [1]), ((3,), "trailing", [3]), ((1,), None, [0]), ((2, 1), None, [2, 3])],
)
def test_prelu(weight, variant, axes):
    x, slopes = numbered((2, 3, 2, 3), -30), numbered(weight, 2)
    for index, got in np.ndenumerate(opref.prelu(x, slopes, variant=variant)):
        slope = repeated(slopes, [index[axis] for axis in axes])
        assert got == (x[index] if x[index] > 0 else slope * x[index])


X = numbered((2, 3))


@pytest.mark.parametrize(
    ("name", "args", "attrs", "message"),
    [
        ("concat_d", ([X, X.T],), {"concat_dim": 0}, "only axis 0 may differ"),
        ("concat_d", ([X, X],), {"concat_dim": 2}, "no axis"),
        ("concat_d", ([X, X],), {"concat_dim": 0, "N": 3}, "N is 3"),
        ("add_n", ([X, X[:1]],), {}, "shapes must be equal"),
        ("transpose", (X, [0, -2]), {}, "each of the 2 axes once"),
        ("gather_v2", (X, np.int32([0]), 0), {"batch_dims": 1}, "batch_dims is 1"),
        ("gather_v2", (X, np.int32([0]), 1), {"batch_dims": 1}, "batch axes differ"),
        ("gather_v2", (X, np.zeros((1,) * 8, np.int32), 0), {}, "rank 9"),
        ("select", (np.ones(3, bool), X, X), {}, "does not fit the start"),
        ("bias_add", (X, X[:, 0]), {}, "3 channels"),
        ("bias_add", (X[0], X[0]), {"data_format": "NCHW"}, "no channel axis"),
        ("prelu", (X, X[:, 0]), {}, "neither fits axis 1"),
        ("swi_glu", (X,), {}, "must be even"),
        ("swi_glu_grad", (X, X), {"dim": 0}, "one half of x"),
        ("mat_mul_v3", (X, X), {}, "3 columns"),
        ("mat_mul_v3", (X[None], X.T), {}, "rank 2"),
        ("mat_mul_v3", (X, X.T, X[:, :2]), {}, "bias is"),
        ("batch_mat_mul_v3", (numbered((2, 1, 1)), numbered((3, 1, 1))), {}, "must broadcast"),
        ("apply_adam_w", (X, X, X, *[0.5] * 7, X), {"amsgrad": True}, "needs the input"),
    ],
)
def test_refusals(name, args, attrs, message):
    with pytest.raises(opref.Refused, match=message):
        opref.get(name)(*args, **attrs)

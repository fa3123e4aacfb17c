"""The norms of images, the pools and cross_entropy, across their layouts and paths."""

import numpy as np
import pytest

import opref
from opnative import NativeError, nd
from opnative.abi import allocate_workspace
from opref.dtypes import round_to
from support.slices import refusals, rows

RNG = np.random.default_rng


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1) if x.ndim > 1 else x


LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, channels_last])


def check(library, layout, name, x, *others, **attrs):
    """With x and y in this layout, on a workspace that is full of NaN."""
    info = library.operators[name]
    inputs = [layout(x), *others, *[None] * (len(info.inputs) - 1 - len(others))]
    specs = library.infer(info, inputs, len(info.outputs), attrs)
    outputs = [layout(np.full(spec.shape, -1, spec.dtype)) for spec in specs]
    with library.plan(info, inputs, outputs, attrs) as plan:
        if (workspace := allocate_workspace(plan.workspace_size)) is not None:
            workspace.fill(0xFF)
        plan.run(workspace)
    assert not refusals(name, inputs, outputs, **attrs), name


@LAYOUTS
@pytest.mark.parametrize(
    ("shape", "groups", "dtype"),
    [
        ((3, 38, 7, 7), 2, "float32"),
        ((2, 34, 3), 17, "float16"),
        ((1, 39, 29, 37), 3, "bfloat16"),
        ((2, 3, 9001), 1, "float32"),
        ((300, 4, 19), 2, "float32"),
    ],
)
def test_norms_of_channels_whose_means_dwarf_their_spread(library, layout, shape, groups, dtype):
    centres = RNG(0).normal(30, 3, (shape[1], *[1] * (len(shape) - 2)))
    x = round_to(RNG(1).normal(centres, 1, shape), dtype)
    parameters = np.float32(RNG(2).uniform(0.5, 2, (4, shape[1])))
    check(library, layout, "group_norm", x, *parameters[:2], num_groups=groups)
    check(library, layout, "instance_norm", x, *parameters[:2])
    for is_training in (False, True):
        check(library, layout, "batch_norm", x, *parameters, is_training=is_training)


@LAYOUTS
@pytest.mark.parametrize("k", [5, 67])
def test_straining_values(library, layout, k):
    x = rows(k)[None]
    check(library, layout, "instance_norm", x)
    check(library, layout, "batch_norm", x, is_training=True)
    check(library, layout, "max_pool1d", x, kernel_size=[3], stride=[2], padding=[1])
    check(library, layout, "avg_pool1d", x, kernel_size=[3])
    check(library, layout, "adaptive_avg_pool1d", x, output_size=[1])


@LAYOUTS
@pytest.mark.parametrize("stride", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("shape", [(2, 19, 9, 71), (1, 150, 8, 3)])
def test_pools_at_every_stride(library, layout, shape, stride):
    x = np.float32(RNG(0).integers(-99, -1, shape))
    attrs = {"kernel_size": [2, 3], "stride": [2, stride], "padding": [1, 2, 0, 3]}
    attrs |= {"dilation": [1, 2], "ceil_mode": True}
    check(library, layout, "max_pool2d", x, **attrs)
    check(library, layout, "avg_pool2d", x, **attrs, count_include_pad=stride % 2 == 0)
    check(library, layout, "adaptive_avg_pool2d", x, output_size=[stride])


def test_a_window_may_be_far_larger_than_memory():
    x = np.float32([[[1, 3, 2]]])
    huge = {"kernel_size": [2**50], "padding": [2**49], "stride": [2**63 - 1]}
    assert nd.max_pool1d(x, **huge).tolist() == [[[3]]]
    assert nd.avg_pool1d(x, **huge, count_include_pad=False).tolist() == [[[2]]]


@pytest.mark.parametrize("target", [-1, 3, 2**62])
def test_a_target_that_is_no_class_gives_nan(target):
    logits, targets = np.zeros((3, 3), np.float32), np.array([target, 1, -100])
    losses = nd.cross_entropy(logits, targets, np.ones(3, np.float32), reduction="none")
    assert losses.tolist() == pytest.approx([np.nan, np.log(3), 0], nan_ok=True)


X, LINE = np.ones((1, 4, 3, 3), np.float32), np.ones(4, np.float32)
TARGETS = np.zeros((1, 3, 3), np.int64)


@pytest.mark.parametrize(
    ("name", "args", "attrs", "message"),
    [
        ("batch_norm", (X, LINE, LINE, LINE), {}, "needs mean and variance"),
        ("batch_norm", (X,), {"is_training": True, "correction": 2}, "correction is 2"),
        ("group_norm", (X,), {"num_groups": 3}, "divide the 4 channels"),
        ("instance_norm", (X, LINE), {"data_format": "NHWC"}, "must have shape"),
        ("instance_norm", (LINE,), {}, "has rank 1"),
        ("max_pool2d", (X,), {"kernel_size": [4]}, "longer than the padded x"),
        ("max_pool2d", (X,), {"kernel_size": [2], "padding": [2]}, "hold a whole window"),
        ("avg_pool2d", (X,), {"kernel_size": [2, 2, 2]}, "kernel_size has 3 values"),
        ("adaptive_avg_pool2d", (X[:, :0],), {"output_size": [1]}, "only its batch"),
        ("cross_entropy", (X, TARGETS[0]), {}, "must have shape"),
        ("cross_entropy", (X[:, :0], TARGETS), {}, "no classes"),
    ],
)
def test_refusals(name, args, attrs, message):
    with pytest.raises(NativeError, match=message) as refused:
        getattr(nd, name)(*args, **attrs)
    assert refused.value.status == 161002
    with pytest.raises(opref.Refused):
        opref.get(name)(*args, **attrs)

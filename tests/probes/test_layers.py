"""The probes of an operator on images vary its geometry as a whole."""

import itertools

import opref
from opconform._probes import probes


def traits(case):
    x, weight, bias = case.inputs
    attrs = {"stride": (1,), "padding": (0,), "dilation": (1,), "groups": 1, **case.attrs}
    return {
        "strided": max(attrs["stride"]) > 1,
        "uneven padding": len(attrs["padding"]) == 4,
        "dilated": max(attrs["dilation"]) > 1,
        "depthwise": attrs["groups"] > 1 and weight.shape[1] == 1,
        "pointwise": weight.shape[2:] == (1, 1),
        "channels last": bool(x.view) and x.view.strides[1] == 1,
        "no bias": bias is None,
    }


def test_every_two_traits_of_a_convolution_meet_in_each_way():
    rows = [traits(case) for case in probes(opref.conv2d, ["model", "crossed"])]
    for a, b in itertools.combinations(rows[0], 2):
        assert len({(row[a], row[b]) for row in rows}) == 4, (a, b)


def test_a_gradient_gets_the_shape_that_each_stride_gives():
    cases = [case for case in probes(opref.conv2d_grad, ["model"]) if case.attrs.get("stride")]
    ratios = {case.inputs[1].shape[2] // case.inputs[0].shape[2] for case in cases}
    assert {1, 2, 4} <= ratios


def test_ceil_mode_meets_a_window_that_hangs_over_and_one_that_is_dropped():
    extra = set()
    for case in probes(opref.max_pool2d, ["model", "crossed"]):
        attrs, length = case.attrs, case.inputs[0].shape[3]
        if attrs.get("ceil_mode"):
            padding = attrs.get("padding", (0,)) * 4
            span = (attrs["kernel_size"][-1] - 1) * attrs.get("dilation", (1,))[-1] + 1
            stride = attrs.get("stride", attrs["kernel_size"])[-1]
            whole, rest = divmod(length + padding[1] + padding[3] - span, stride)
            if rest:
                extra.add(case.outputs[0].shape[3] - whole - 1)
    assert extra == {0, 1}


def test_ceil_mode_meets_padding_at_one_end_at_each_remainder():
    found = {
        (case.attrs["padding"][0] > 0, case.inputs[0].shape[3] % 3)
        for case in probes(opref.avg_pool2d, ["model"])
        if case.attrs.get("ceil_mode") and len(set(case.attrs.get("padding", ()))) > 1
    }
    assert found == set(itertools.product((False, True), range(3)))


def test_a_strided_pointwise_filter_gives_a_result_as_large_as_its_image():
    assert any(
        case.inputs[1].shape[2:] == (1, 1)
        and case.attrs.get("stride") == (2,)
        and case.outputs[0].shape[2:] == case.inputs[0].shape[2:] != (1, 1)
        for case in probes(opref.conv2d, ["model"])
    )

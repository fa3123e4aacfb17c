"""Every gradient operator against central differences of its forward reference."""

import dataclasses
import re

import numpy as np
import pytest

import opref
from opconform._data.declared_cases import sample_case
from opconform._data.sample import sample as draw_sample
from opref.declare import Gradient, Spec

GRADIENTS = [op for op in opref.operators().values() if op.gradient]
SHAPES = [(4, 6, 8), (64,)]
IMAGES = [(2, 3, 8), (2, 3, 5, 8), (2, 3, 4, 5, 6)]
HEADS = [(2, 4, 5, 3)]
STEP = 1e-7
FLAGS = {"bool": (False, True)}
# With these set, a gradient is by design not the derivative.
NO_DERIVATIVE = {"padding_idx", "scale_grad_by_freq"}
# A `Gradient` pairs tensors and attributes with the forward's by name, and output i with input i.
# These do not pair so. Each has a second implementation in tests/peers/composed/, or a test below.
UNPAIRED = {
    # The derivative is by a later input, such as a weight or a bias.
    *("grouped_matmul_grad", "bias_add_grad", "grouped_bias_add_grad", "in_training_update_grad"),
    # They take what a forward kernel saves for them: a mask, statistics or sorted indices.
    *("relu_grad_v2", "batch_norm_grad_v3", "cross_entropy_loss_grad", "embedding_dense_grad_v2"),
    *("max_pool_grad_with_argmax", "max_pool_grad_with_argmax_v3"),
    # They are told the forward input's size, or work it out.
    *("avg_pool_grad", "avg_pool_v2_grad", "avg_pool3_d_grad", "embedding_dense_grad"),
    *("pad_v3_grad", "repeat_interleave_grad"),
    # No contract is their forward with the same attributes.
    *("adaptive_avg_pool3d_grad", "max_pool_grad", "l2_normalize_grad", "softmax_grad_ext"),
}


def in_float64(op, inputs, attrs):
    """The unrounded outputs. The call is planned as float32, but the values stay wide."""
    specs = [
        None if x is None else Spec(x.shape, "float32" if x.dtype.kind == "f" else x.dtype.name, x)
        for x in inputs
    ]
    return [estimate.value for estimate in op.evaluate(op.plan(specs, attrs), inputs)]


def varied(op):
    return [attr for attr in op.attrs if attr.name not in NO_DERIVATIVE]


def settings(op):
    """The defaults, each sample of each attribute, and the first samples of all at once."""
    yield {}
    yield {attr.name: attr.samples[0] for attr in varied(op) if attr.samples}
    for attr in varied(op):
        for value in dict.fromkeys((*attr.samples, *attr.choices, *FLAGS.get(attr.kind, ()))):
            yield {attr.name: value}


def calls(op):
    """The valid calls worth checking, each with drawn inputs by name."""
    link, signature = op.gradient, op.signatures[0]
    for shape in IMAGES if op.sliding else HEADS if op.family == "attention" else SHAPES:
        samples = list(op.arrange(shape))
        extra = [(samples[0], attrs) for attrs in settings(op) if samples]
        for sample, attrs in [(sample, {}) for sample in samples] + extra:
            try:
                case = sample_case(op, "case", sample, signature, attrs)
            except opref.Refused:
                continue
            drawn = draw_sample(case, op, np.random.default_rng(0))
            given = dict(zip(drawn.inputs.labels, drawn.inputs, strict=True))
            # With a broadcast forward input, the caller would still have to sum the result.
            main = given.get(link.x or link.y)
            if main is None or main.shape == drawn.call.outputs[0].shape:
                yield drawn.call, given


def forward_call(op, forward, call, given, rng):
    """Floats are drawn anew. An input that the gradient lacks has the shape of its result."""
    spelt = {name: call.attrs[a.name] for a in op.attrs for name in (a.name, *a.aliases)}
    results = zip(forward.inputs, call.outputs, strict=False)
    shapes = {part.name: spec.shape for part, spec in results}
    if forward.name == "layer_norm_v3":
        spelt |= dict.fromkeys(("begin_norm_axis", "begin_params_axis"), -given["gamma"].ndim)
    elif forward.name == "batch_norm":
        shapes |= dict.fromkeys(("mean", "variance"), shapes["scale"])
    elif forward.name.startswith("adaptive_"):
        spelt["output_size"] = given[op.gradient.grad].shape[2:]
    main, *others = forward.inputs
    inputs = [rng.uniform(*(main.domain or (-4, 4)), shapes[main.name])]
    for part in others:
        own = given.get(part.name)
        if part.name in given and (own is None or own.dtype.kind != "f"):
            inputs.append(own)
        elif part.name in given or part.name in shapes:
            shape = shapes[part.name] if own is None else own.shape
            inputs.append(rng.uniform(*(part.domain or (-2, 2)), shape))
        else:  # a tensor here may be an attribute there
            inputs.append(np.array([spelt[part.name]]) if part.name in spelt else None)
    return inputs, {a.name: spelt[a.name] for a in forward.attrs if a.name in spelt}


def mismatches(op):
    """For each call and output, the relative gap between the two directional derivatives."""
    link, rng = op.gradient, np.random.default_rng(0)
    forward = opref.get(link.forward)
    for call, given in calls(op):
        attrs = call.attrs
        inputs, forward_attrs = forward_call(op, forward, call, given, rng)
        try:
            outputs = in_float64(forward, inputs, forward_attrs)
        except opref.Refused:  # the gradient broadcasts more freely
            continue
        if not np.isfinite(outputs[0]).all():  # as for softplus with a beta of 0
            continue
        weights = rng.uniform(-2, 2, outputs[0].shape)
        known = {part.name: x for part, x in zip(forward.inputs, inputs, strict=True)}
        known |= {part.name: y for part, y in zip(forward.outputs, outputs, strict=True)}
        known |= {link.x: outputs[0] if attrs.get(link.y_if) else inputs[0]}
        known |= {link.y: outputs[0], link.grad: weights}
        if "rstd" in known and "variance" in given:
            known["variance"] = known["rstd"] ** -2 - attrs["epsilon"]
        results = in_float64(op, [known.get(part.name) for part in op.inputs], attrs)
        for i, result in enumerate(results):
            if op.outputs[i].only_with:  # the gradient by that input, which follows the mask
                i = [part.name for part in forward.inputs].index(op.outputs[i].only_with)
            direction = rng.uniform(-1, 1, inputs[i].shape)
            moved = (
                [*inputs[:i], inputs[i] + h * direction, *inputs[i + 1 :]] for h in (STEP, -STEP)
            )
            ahead, behind = (in_float64(forward, each, forward_attrs)[0] for each in moved)
            numerical = np.sum(weights * (ahead - behind)) / (2 * STEP)
            terms = result * direction
            yield abs(numerical - terms.sum()) / (1 + np.linalg.norm(terms)), attrs


def test_every_operator_named_like_a_gradient_declares_its_forward():
    named = [op for op in opref.operators().values() if re.search(r"_grad(_|$)", op.name)]
    assert named
    assert {op.name for op in named if op.gradient is None} == UNPAIRED


@pytest.mark.parametrize(("kind", "groups"), [(0, [2, 2, 7]), (1, [2, 0, 5])])
def test_grouped_matmul_grad_is_the_derivative_by_the_matrices(kind, groups):
    """The forward is linear in w, so no step is needed."""
    rng, groups, attrs = np.random.default_rng(0), np.array(groups), {"group_list_type": kind}
    x, w, dy = (rng.uniform(-2, 2, shape) for shape in ((7, 4), (3, 4, 5), (7, 5)))
    (y,) = in_float64(opref.grouped_matmul, [x, w, groups, None], attrs)
    (dw,) = in_float64(opref.grouped_matmul_grad, [x, dy, groups], attrs)
    assert np.sum(dw * w) == pytest.approx(np.sum(dy * y), rel=1e-12)


@pytest.mark.parametrize("op", GRADIENTS, ids=lambda op: op.name)
def test_gradient_is_the_derivative_of_its_forward(op):
    found = list(mismatches(op))
    assert len(found) >= 2
    assert [attrs for gap, attrs in found if not gap < 1e-6] == []
    for attr in varied(op):  # no attribute escaped through a refusal
        assert len({str(attrs[attr.name]) for _, attrs in found}) > 1, attr.name


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("gelu_grad", Gradient("gelu_v2", grad="dy", x="x", y="y")),  # erf in place of tanh
        ("sigmoid_grad", Gradient("sigmoid", grad="y", y="dy")),
        ("elu_grad_v2", Gradient("elu", grad="grads", x="activations")),
        ("softmax_grad", Gradient("log_softmax_v2", grad="grad_softmax", y="softmax")),
    ],
)
def test_a_gradient_of_something_else_is_noticed(name, wrong):
    op = dataclasses.replace(opref.get(name), gradient=wrong)
    assert max(gap for gap, _ in mismatches(op)) > 1e-4

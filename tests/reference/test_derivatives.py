"""Every gradient operator against central differences of its forward reference."""

import dataclasses
import re

import numpy as np
import pytest

import opref
from opref.declare import Gradient, Spec

GRADIENTS = [op for op in opref.operators().values() if op.gradient]
SHAPES = [(4, 6, 8), (64,)]
STEP = 1e-7


def in_float64(op, inputs, attrs):
    """The unrounded outputs. The call is planned as float32, but the values stay wide."""
    specs = [None if x is None else Spec(x.shape, "float32") for x in inputs]
    return [estimate.value for estimate in op.evaluate(op.plan(specs, attrs), inputs)]


def settings(op):
    """The defaults, each sample of each attribute, and the first samples of all at once."""
    yield {}
    yield {attr.name: attr.samples[0] for attr in op.attrs if attr.samples}
    for attr in op.attrs:
        for value in dict.fromkeys((*attr.samples, *attr.choices)):
            yield {attr.name: value}


def calls(op):
    """Input shapes by name, and complete attributes, for the valid calls worth checking."""
    names = [part.name for part in op.inputs]
    for shape in SHAPES:
        samples = list(op.arrange(shape))
        extra = [(samples[0], attrs) for attrs in settings(op) if samples]
        for sample, attrs in [(sample, {}) for sample in samples] + extra:
            specs = [None if s is None else Spec(s, "float32") for s in sample.shapes]
            try:
                call = op.plan(specs, {**sample.attrs, **attrs})
            except opref.Refused:
                continue
            shapes = dict(zip(names, sample.shapes, strict=True))
            # With a broadcast forward input, the caller would still have to sum the result.
            if shapes[op.gradient.x or op.gradient.y] == call.outputs[0].shape:
                yield shapes, call.attrs


def forward_call(op, forward, shapes, attrs, rng):
    spelt = {name: attrs[a.name] for a in op.attrs for name in (a.name, *a.aliases)}
    main, *others = forward.inputs
    inputs = [rng.uniform(*(main.domain or (-4, 4)), shapes[op.gradient.x or op.gradient.y])]
    for part in others:
        if part.name in shapes:
            inputs.append(rng.uniform(-2, 2, shapes[part.name]))
        else:  # a tensor here may be an attribute there
            inputs.append(np.array([spelt[part.name]]) if part.name in spelt else None)
    return inputs, {a.name: spelt[a.name] for a in forward.attrs if a.name in spelt}


def mismatches(op):
    """For each call and output, the relative gap between the two directional derivatives."""
    link, rng = op.gradient, np.random.default_rng(0)
    forward = opref.get(link.forward)
    for shapes, attrs in calls(op):
        inputs, forward_attrs = forward_call(op, forward, shapes, attrs, rng)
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
        results = in_float64(op, [known.get(part.name) for part in op.inputs], attrs)
        for i, result in enumerate(results):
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
    assert [op.name for op in named if op.gradient is None] == []


@pytest.mark.parametrize("op", GRADIENTS, ids=lambda op: op.name)
def test_gradient_is_the_derivative_of_its_forward(op):
    found = list(mismatches(op))
    assert len(found) >= 2
    assert [attrs for gap, attrs in found if not gap < 1e-6] == []
    for attr in op.attrs:  # no attribute escaped through a refusal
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

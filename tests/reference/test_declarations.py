"""What holds for every declaration."""

import numpy as np
import pytest

import opref
from opconform._data import draw
from opconform._data.declared_cases import sample_case
from opref.dtypes import round_to, widen

OPERATORS = list(opref.operators().values())
SHAPES = [(), (6,), (4, 6), (2, 4, 6), (0, 4), (2, 1, 2, 1, 2, 1, 2, 2)]
HIGH_RANKS = ("image", "attention", "recurrence")
IMAGES = [(2, 3, 4), (2, 3, 4, 5), (1, 2, 1, 1), (0, 2, 3, 3), (2, 3, 2, 4, 5)]


def each(operators):
    return pytest.mark.parametrize("op", operators, ids=lambda op: op.name)


@each(OPERATORS)
def test_it_is_documented(op):
    assert op.summary.endswith(".")
    assert op.formula
    assert all(attr.doc for attr in op.attrs)


def first_case(op, sample):
    """In the first signature that takes the sample, whose shapes may be for some dtypes only."""
    refusals = []
    for signature in op.signatures:
        if all(sample.attrs.get(k, v) == v for k, v in signature.attrs.items()):
            try:
                return sample_case(op, "case", sample, signature)
            except opref.Refused as refused:
                refusals.append(refused)
    raise refusals[0]


@each(OPERATORS)
def test_every_arrangement_evaluates_and_an_inexact_result_has_a_derivation(op):
    samples = [
        sample
        for shape in (IMAGES if op.sliding or op.family in HIGH_RANKS else SHAPES)
        for sample in op.arrange(shape)
    ]
    assert samples
    for sample in samples:
        call, inputs = draw(first_case(op, sample), op, 0)
        for estimate, spec in zip(op.evaluate(call, inputs), call.outputs, strict=True):
            assert op.data_dependent or estimate.value.shape == spec.shape
            assert estimate.error is None or op.bound


@each([op for op in OPERATORS if op.specials])
def test_special_values(op):
    for special in op.specials:
        dtypes = op.signatures[0].inputs
        inputs = [round_to([x], dtype) for x, dtype in zip(special.inputs, dtypes, strict=False)]
        got = op(*inputs, **special.attrs)
        expected = round_to([special.output], got.dtype.name)
        assert repr(widen(got)) == repr(widen(expected)), special


@each([op for op in OPERATORS if op.refusals])
def test_each_refusal_refuses_its_example(op):
    sample = next(sample for shape in (*SHAPES[2:], *IMAGES) for sample in op.arrange(shape))
    for refusal in op.refusals:
        with pytest.raises(opref.Refused, match=op.name):
            sample_case(op, "case", sample, op.signatures[0], refusal.example)


def test_the_worked_example_of_hardtanh_grad():
    x, grad = np.float32([1, 1, 1, 2, 1, 2, 3, 3]), np.arange(8, dtype=np.float32)
    y = opref.hardtanh_grad(x, grad, min_val=1.2, max_val=2.4)
    assert (y.tolist(), y.dtype) == ([0, 0, 0, 3, 0, 5, 0, 0], np.float32)


def test_hardtanh_grad_compares_with_float32_bounds():
    x, grad = round_to([0.7, 0.75], "bfloat16"), round_to([1, 1], "bfloat16")  # 0.69921875
    assert opref.hardtanh_grad(x, grad, max_val=0.7).tolist() == [1, 0]
    assert opref.hardtanh_grad(x, grad, max_val=0.7, variant="narrow_bounds").tolist() == [0, 0]
    assert opref.hardtanh_grad(x, grad, max_val=0.75, variant="closed").tolist() == [1, 1]


@pytest.mark.parametrize(
    ("inputs", "status", "text"),
    [
        ((np.ones(2, "f"), None), 161001, "grad is missing"),
        ((np.ones(2, "f"), np.ones(3, "f")), 161002, "shapes must be equal"),
        ((np.ones(2, "f"), np.ones(2, "e")), 161002, "does not take the dtypes"),
        ((np.ones((1,) * 9, "f"),) * 2, 161002, "rank 9"),
    ],
)
def test_an_invalid_call_is_refused_with_its_status(inputs, status, text):
    with pytest.raises(opref.Refused, match=text) as caught:
        opref.hardtanh_grad(*inputs)
    assert caught.value.status == status

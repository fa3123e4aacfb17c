"""A function that returns its result cannot know which of two allowed dtypes a case wants."""

import pytest

import opref
from opconform import verify


@pytest.mark.parametrize(("dtype", "status"), [("float32", "unsupported"), ("float64", "fail")])
def test_only_a_dtype_that_the_same_arguments_allow_is_excused(dtype, status):
    def kernel(logits, targets, weights, **attrs):
        return opref.cross_entropy(logits, targets, weights, **attrs).astype(dtype)

    report = verify(kernel, "cross_entropy", cases=["cross_entropy_llama2"], isolate=False)
    assert {name for name, count in report.counts.items() if count} == {status}

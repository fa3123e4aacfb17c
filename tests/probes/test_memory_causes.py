"""Old memory, stray loads and caches are told from each other, and from wrong arithmetic."""

import itertools

import numpy as np

import opconform
import opref
from support import faulty
from support.faulty import assert_cause, judged, of, product, work


def test_an_output_that_is_allocated_and_never_written_is_no_race():
    np.full((5, 7), 3, np.float32)  # the next array of this size gets its memory
    calls = itertools.count()

    def kernel(*inputs, **attrs):
        np.full((5, 7), next(calls) + 1, np.float32)
        return faulty.matmul_returning_early(*inputs, **attrs)

    result = judged("mat_mul_v3", kernel, product(5, 0, 7))
    assert [f.detail["class"] for f in result.findings if f.kind == "cause"] == [
        "unwritten",
        "empty",
    ]


def test_a_load_past_the_end_that_reaches_the_result_is_no_read_of_the_output():
    def l2_loss(x):
        return np.square(work(np.lib.stride_tricks.as_strided(x, (x.size + 1,)))).sum() / 2

    assert_cause(judged("l2_loss", l2_loss, of((5,))), "oob-read")


def test_a_cache_of_packed_weights_gets_no_other_class_by_luck():
    packed = {}

    def matmul(a, b, *_, **__):
        weights = packed.setdefault((b.ctypes.data, b.shape, b.strides), work(b))
        return (work(a) @ weights).astype(a.dtype)

    cases = ["probe/*/slice/*rows-of-131"]
    report = opconform.verify(matmul, "mat_mul_v3", dtypes=["float16"], cases=cases)
    assert {failure.cause for failure in report.failures} - {None} == {"stale-cache"}


def test_an_output_that_is_added_to_has_one_cause_even_for_no_terms():
    def matmul(*inputs, out, **attrs):
        out += opref.mat_mul_v3(*inputs, **attrs)

    report = opconform.verify(matmul, "mat_mul_v3", dtypes=["float32"], cases=["probe/*/empty/*"])
    assert {failure.cause for failure in report.failures} == {"dirty-read"}

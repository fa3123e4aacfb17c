"""Tiled kernels of fused operators pass, and fail with each defect that is planted in them.

The faults were written with sight of the probes. `nox -s derived` runs all on the right ones.
"""

import pytest

import opconform
from support.harness import IN_FULL
from support.llm import KERNELS, attention, attention_kernel

# Each is a pattern of few and small cases, so that a miss points at one kind of probe.
CAUGHT_BY = {
    "interleaved": "dtype/float32/*",
    "misaligned-half": "crossed/float16/*R=4,*",
    "tail": "dimension/float32/*R=65",
    "16-bit-products": "dtype/bfloat16/*",
    "frequencies-of-the-head": "dtype/float32*",
    "writes-past-the-rotary-width": "dtype/float32*",
    "heads-of-the-query": "dimension/*J=5",
    "bfloat16-positions": "dimension/float32*/T=13,*",
    "unwritten": "model/*N=768",
    "truncated-residual": "dtype/bfloat16*",
    "zero-scale": "value/float32*/all-up-to-0",
    "16-bit-sum": "dtype/float16*",
    "eps-outside": "value/float32*/all-up-to-0.0001",
    "truncated-codes": "dtype/float32*",
    "nan-query": "slice/float32/q-one-nan-D-of-8",
    "tiled-heads": "dtype/float32/*",
    "top-left": "dimension/float32/*K=13",
    "16-bit-accumulator": "accumulate/float16/v-rise-and-fall,*K=131",
    "stale-accumulator": "slice/float32/q-negative-K-of-131",
    "bfloat16-weights": "dtype/float16/*",
    "empty-row": "slice/float32*/mask-lowest-K-of-4",
    "hidden-first-tile": "dimension/float32*K=129",
    "cap-after-mask": "dtype/float32*",
    "wide-window": "dimension/float32*K=24",
}
RIGHT_ON = ["dtype/*", "value/*", "slice/*-of-4", "accumulate/*=67*", "empty/*", "fence/*"]


def verdict(kernel, op, patterns):
    cases = [f"probe/{op.name}/{pattern}" for pattern in patterns]
    return opconform.verify(kernel, op, cases=cases, isolate=False)


@pytest.mark.parametrize("op", KERNELS, ids=lambda op: op.name)
def test_the_right_kernel_passes(op):
    kernel = KERNELS[op][0]()
    if IN_FULL:
        report = opconform.verify(kernel, op)
    else:
        report = verdict(kernel, op, RIGHT_ON if op.accumulates else RIGHT_ON[:2])
    report.assert_ok()


@pytest.mark.parametrize(
    ("op", "fault"),
    [pytest.param(op, fault, id=fault) for op, (_, faults) in KERNELS.items() for fault in faults],
)
def test_a_planted_defect_is_caught(op, fault):
    assert verdict(KERNELS[op][0](fault), op, [CAUGHT_BY[fault]]).failures


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_mark_does_not_hide_a_narrow_accumulator(dtype):
    probe = [f"accumulate/{dtype}/v-rise-and-fall,*K=300"]
    assert verdict(attention_kernel(), attention, probe).ok
    (failure,) = verdict(attention_kernel("16-bit-accumulator"), attention, probe).failures
    assert failure.findings[0].kind == "value"

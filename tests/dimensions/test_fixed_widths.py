"""A kernel that takes only the sizes of real models still meets the edges."""

from types import SimpleNamespace

import numpy as np
import pytest

import opref
from opconform import verify
from opconform._model.result import Status
from opconform._probes import attention, fixed_widths, plain_probes
from opconform._probes.builder import ProbeBuilder
from opconform._suite.trials import DtypeTrials


def calls(name, group):
    return (draft.case for draft in group(ProbeBuilder(opref.get(name), fitting=True)))


@pytest.mark.parametrize(
    ("name", "group", "words"),
    [
        ("attention", attention.windows, "Q=200 D=64 left=10"),
        ("attention", fixed_widths.edges, "Q=1 D=128 causal=top-left"),
        ("attention", fixed_widths.edges, "Q=1 D=128 v=near-max"),
        ("attention", fixed_widths.edges, "D=128 softcap=1.5 mask=empty-rows"),
        ("attention_grad", fixed_widths.edges, "D=128 K=16 scores=low"),
        ("paged_attention", attention.split_keys, "scales P=1100 left=10"),
        ("paged_attention", fixed_widths.edges, "scales D=128 P=16 M=69 left=10"),
        ("paged_attention", fixed_widths.edges, "D=128 P=16 k_cache-past-2e31"),
        ("moe_gate", fixed_widths.edges, "no-bias E=128 logits=one-nan"),
        ("dynamic_quant", fixed_widths.edges, "groups N=128 x=zeros"),
        ("causal_conv1d_update", fixed_widths.edges, "moved L=1 W=4"),
    ],
)
def test_such_a_call_occurs(name, group, words):
    assert any({*words.split()} <= {*case.id.split(",")} for case in calls(name, group))


def test_the_trials_of_dtypes_reach_a_kernel_for_one_form():
    plain = dict(plain_probes(opref.get("dynamic_quant")))["bfloat16-float8_e4m3fn-float32"]
    (case,) = (case for case in plain if case.attrs.get("block_shape") == (1, 128))
    assert case.inputs[0].shape[-1] == 128


@pytest.mark.parametrize(
    ("name", "label", "word"),
    [
        ("mx_quant", "bfloat16-float4_e2m1-float8_e8m0", "scale_rule=even"),
        ("scaled_matmul", "int8-float32-bfloat16", "tensor"),
    ],
)
def test_the_trials_of_dtypes_reach_a_kernel_for_one_rule_or_one_product(name, label, word):
    def outcome(case):
        *_, dtypes, call = case.id.split("/")
        taken = dtypes == label and word in call.split(",")
        return SimpleNamespace(findings=(), status=Status.PASS if taken else Status.UNSUPPORTED)

    assert DtypeTrials(outcome, tuple)(opref.get(name), lambda _: True) == label


@pytest.mark.parametrize(("least_skipped", "ok"), [(1, True), (0.999, False)])
def test_a_slow_ramp_shows_a_rescaling_that_is_skipped(least_skipped, ok):
    def kernel(q, k, v, mask, sinks, **_):
        scores = q @ k.mT / np.float32(np.sqrt(q.shape[-1]))
        top, total, o = np.float32(-np.inf), 0, 0
        for start in range(0, k.shape[2], 128):
            tile = scores[..., start : start + 128]
            new = np.maximum(top, tile.max(-1, keepdims=True))
            factor, p, top = np.exp(top - new), np.exp(tile - new), new
            total = total * factor + p.sum(-1, keepdims=True)
            o = o * np.where(factor > least_skipped, 1, factor) + p @ v[:, :, start : start + 128]
        return o / total, (top + np.log(total))[..., 0]

    case = "probe/attention/slice/float32/k-slow-rise-K-of-4099"
    assert verify(kernel, "attention", cases=[case], isolate=False).ok == ok

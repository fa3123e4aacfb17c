"""A control of the diagnosis keeps the offsets of the case that it explains."""

import numpy as np

import opconform
import opref


def test_a_fault_beside_an_empty_sequence_is_not_blamed_on_the_dtype():
    def kernel(q, k, v, q_offsets, k_offsets, sinks, **attrs):
        if q_offsets[1] == 0 and len(k_offsets) == 3:  # it fails to skip the first one's keys
            k, v = (np.roll(x, k_offsets[1], 0) for x in (k, v))
        return opref.attention_varlen(q, k, v, q_offsets, k_offsets, sinks, **attrs)

    case = "probe/attention_varlen/dtype/bfloat16-int32-float32/ordinary"
    (failure,) = opconform.verify(kernel, "attention_varlen", cases=case, isolate=False).failures
    assert [finding.kind for finding in failure.findings][:1] == ["value"]
    assert failure.cause != "own-dtype"

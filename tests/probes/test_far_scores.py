"""A softmax that subtracts the wrong maximum is right until a score lies far above that."""

import numpy as np
import pytest

import opconform


def merged(o, lse, shift):
    with np.errstate(all="ignore"):
        weights = np.exp(lse - shift)
        total = weights.sum(0)
        return (o * (weights / total)[..., None]).sum(0), shift + np.log(total)


@pytest.mark.parametrize(("parts", "ok"), [(None, True), (1024, False)])
def test_a_maximum_of_the_first_parts_alone_fails(parts, ok):
    def kernel(o, lse, base):
        return merged(o, lse, lse[:parts].max(0))

    case = "probe/merge_attention_states/slice/float32/lse-one-peak-N-of-4099"
    report = opconform.verify(kernel, "merge_attention_states", cases=case, isolate=False)
    assert report.ok is ok


@pytest.mark.parametrize("with_sink", [True, False])
def test_a_maximum_without_the_sink_fails(with_sink):
    def kernel(q, k, v, mask, sinks, **_):
        k, v = (np.repeat(x, q.shape[1] // k.shape[1], 1) for x in (k, v))
        scores = np.moveaxis(q @ k.mT * q.shape[-1] ** -0.5, -1, 0)
        lse = np.concatenate([np.broadcast_to(sinks[:, None], scores[:1].shape), scores])
        values = np.moveaxis(np.pad(v, ((0, 0), (0, 0), (1, 0), (0, 0))), 2, 0)[..., None, :]
        return merged(values, lse, (lse if with_sink else scores).max(0))

    case = "probe/attention/structure/float32/sinks,B=2,H=3,G=4,Q=5,D=6,K=7,sinks=far"
    assert opconform.verify(kernel, "attention", cases=case, isolate=False).ok is with_sink

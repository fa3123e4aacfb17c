"""`as_returned` in a reference that is written in PyTorch."""

import pytest

import opconform

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")


def verdict(kernel, op, **options):
    return opconform.verify(kernel, op, cases=["probe/*/dtype/*"], isolate=False, **options)


def token_quant(x, rounds_first=True):
    exact = x.float().abs().amax(-1, keepdim=True) / 127 + 1e-4
    scale = opconform.as_returned(exact.to(x.dtype), 1)
    codes = x.float() / (scale.float() if rounds_first else exact)
    return codes.round().clamp(-127, 127).to(torch.int8), scale


def test_codes_must_follow_from_the_scale_that_was_returned():
    op = opconform.reference(lambda x: token_quant(x), shapes="T N", arrays="torch", name="quant")
    verdict(lambda x: token_quant(x), op).assert_ok()
    assert not verdict(lambda x: token_quant(x, rounds_first=False), op).ok


def test_weights_must_follow_from_the_indices_that_were_returned():
    def routed(scores, weights):
        best = opconform.as_returned(scores.round().topk(2).indices, 0)
        return best, weights.gather(-1, best)

    def from_the_end(scores, weights):
        best = (
            scores.shape[-1]
            - 1
            - scores.round().flip(-1).argsort(dim=-1, descending=True, stable=True)[:, :2]
        )
        return best, weights.gather(-1, best)

    op = opconform.reference(routed, shapes="T E, T E", where="E >= 2", arrays="torch")
    verdict(from_the_end, op).assert_ok()
    assert not verdict(lambda s, w: (from_the_end(s, w)[0], from_the_end(s, w.flip(0))[1]), op).ok
    assert not verdict(lambda s, w: (from_the_end(s, w)[0], routed(s, w)[1]), op).ok


def test_gradients_flow_through_it():
    def normalised(x, detached=False):
        total = opconform.as_returned(x.exp().sum(-1, keepdim=True), 1)
        return x.exp() / (total.detach() if detached else total), total

    op = opconform.reference(lambda x: normalised(x), shapes="T N", arrays="torch", name="shares")
    options = {"backward": True, "dtypes": ["float32"]}
    verdict(lambda x: normalised(x), op, **options).assert_ok()
    assert not verdict(lambda x: normalised(x, detached=True), op, **options).ok

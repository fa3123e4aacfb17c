"""PyTorch's operators, traced: the value is that of float64, and float32 stays inside the bound."""

import numpy as np
import pytest

from opconform import may_round
from opref.bounds import rejected
from opref.derived import estimates
from opref.dtypes import dtype_name

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")
F = torch.nn.functional

M, IMAGE, VOLUME, HEADS = (6, 20), (2, 4, 9, 10), (2, 4, 5, 6, 7), (2, 3, 7, 8)


def labels(x):
    return torch.arange(x.shape[0]) % x.shape[1]


def written_in_a_loop(x, w):
    out = torch.empty(x.shape[0], w.shape[0], dtype=x.dtype)
    for i in range(0, x.shape[0], 4):
        out[i : i + 4] = x[i : i + 4] @ w.T
    return out


def written_through_views(x, y):
    z = x.clone()
    z[:, ::2].mul_(y[:, 1::2]).add_(1)
    z.t()[3].zero_()
    z.view(-1)[:7] /= 3
    return z.unsqueeze_(0)


def scan(x):
    state, states = torch.zeros_like(x[:, 0]), []
    for column in x.unbind(1):
        state = 0.9 * state + torch.tanh(column)
        states.append(state)
    return torch.stack(states, 1)


def experts(x, gate):
    weights, chosen = torch.softmax(x @ gate.T, -1).topk(2)
    return (weights[..., None] * gate[chosen]).sum(1)


def quantised(x):
    scale = x.abs().amax(-1, keepdim=True) / 127
    return (x / scale).round().clamp(-127, 127).to(torch.int8) * scale


def lstm(x, *weights):
    return torch.lstm(x[0], (x[1, :1], x[1, 1:2]), weights, False, 1, 0, True, False, False)[0]


def into_out(x, y):
    out = torch.empty_like(x)
    torch.mul(x, y, out=out)
    return out


def along_rows(function):
    return lambda x: function(x, 1)


UNARY = """relu relu6 elu selu celu gelu silu mish hardswish hardsigmoid hardtanh leaky_relu
softplus softsign tanhshrink hardshrink softshrink logsigmoid sigmoid tanh glu normalize"""
REDUCING = """sum mean prod amax amin var std logsumexp argmax argmin cumsum cumprod logcumsumexp
softmax log_softmax nansum max min median"""
LOSSES = "mse_loss l1_loss smooth_l1_loss huber_loss cosine_similarity pairwise_distance"

# fmt: off
FUNCTIONS = {
    **{name: (getattr(F, name), M) for name in UNARY.split()},
    **{name: (along_rows(getattr(torch, name)), M) for name in REDUCING.split()},
    **{name: (getattr(F, name), M, M) for name in LOSSES.split()},
    "gelu-tanh": (lambda x: F.gelu(x, approximate="tanh"), M),
    "prelu": (F.prelu, IMAGE, (4,)),
    "powers": (lambda x: x**2 + x**3 + x.abs() ** 0.3 + 2**x + (x * x + 1) ** -1.5, M),
    "lerp": (torch.lerp, M, M, M),
    "addcmul": (lambda a, b: torch.addcdiv(a.addcmul(a, b, value=0.3), a, b.abs() + 1), M, M),
    "minimum": (lambda x: torch.min(x, torch.tensor(0.3)) + torch.clamp(x, min=-0.2), M),
    "erf": (lambda x: torch.erf(x) + torch.special.erfc(x) + x.atan() + x.sinh(), M),
    "linear": (F.linear, M, (5, 20), (5,)),
    "matmul": (lambda a, b: a @ b.mT, HEADS, HEADS),
    "vector": (torch.matmul, M, (20,)),
    "einsum": (lambda a, b: torch.einsum("bhqd,bhkd->bqk", a, b), HEADS, HEADS),
    "outer": (torch.outer, (5,), (7,)),
    "triangles": (lambda a: a.tril() @ a.triu(1).T + torch.diag(a[:, 0]), M),
    "conv1d": (lambda x, w: F.conv1d(x, w, stride=2, dilation=2), (2, 4, 19), (3, 4, 3)),
    "conv2d": (lambda x, w, b: F.conv2d(x, w, b, padding=1, groups=2), IMAGE, (6, 2, 3, 3), (6,)),
    "conv3d": (lambda x, w: F.conv3d(x, w, padding="same"), VOLUME, (3, 4, 3, 1, 3)),
    "transposed": (lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, 1), IMAGE, (4, 3, 3, 3)),
    "max_pool1d": (lambda x: F.max_pool1d(x, 3, 2, 1), (2, 4, 19)),
    "max_pool2d": (lambda x: F.max_pool2d(x * 1.1, 2), IMAGE),
    "max_pool3d": (lambda x: F.max_pool3d(x, 3, 2, 1), VOLUME),
    "avg_pool1d": (lambda x: F.avg_pool1d(x, 3, 2, 1), (2, 4, 19)),
    "avg_pool3d": (lambda x: F.avg_pool3d(x, 2), VOLUME),
    "adaptive": (lambda x: F.adaptive_avg_pool2d(x, 4) + F.adaptive_max_pool2d(x, 4), IMAGE),
    "global": (lambda x: F.adaptive_avg_pool3d(x, 1), VOLUME),
    "lp_pool": (lambda x: F.lp_pool2d(x, 2, 2), IMAGE),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (20,), w, b), M, (20,), (20,)),
    "rms_norm": (lambda x, w: F.rms_norm(x, (20,), w, 1e-6), M, (20,)),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, w, b), IMAGE, (4,), (4,)),
    "instance_norm": (F.instance_norm, IMAGE),
    "batch_norm": (lambda x, w: F.batch_norm(x, None, None, w, None, True), IMAGE, (4,)),
    "running": (lambda x, m: F.batch_norm(x, m.detach(), m.detach().abs() + 1), IMAGE, (4,)),
    "response": (lambda x: F.local_response_norm(x, 3), IMAGE),
    "norms": (lambda x: torch.norm(x, "fro") + x.norm(1, 1) + x.norm(3, 1), M),
    "var_mean": (lambda x: torch.var_mean(x, 0, unbiased=False), M),
    "cross_entropy": (lambda x: F.cross_entropy(x, labels(x), label_smoothing=0.1), M),
    "kl_div": (lambda a, b: F.kl_div(a.log_softmax(1), b.softmax(1), reduction="batchmean"), M, M),
    "bce": (lambda a, b: F.binary_cross_entropy_with_logits(a, b.sigmoid()), M, M),
    "triplet": (F.triplet_margin_loss, M, M, M),
    "attention": (lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True), *[HEADS] * 3),
    "masked": (lambda x: x.masked_fill(torch.ones(M).tril() == 0, -torch.inf).softmax(1), M),
    "pads": (lambda x: F.pad(F.pad(x, (1, 2), value=3), (1, 1, 2, 0), "reflect"), IMAGE),
    "circular": (lambda x: F.pad(x, (1, 1, 2, 0), "circular"), IMAGE),
    "nearest": (lambda x: F.interpolate(x, scale_factor=2), IMAGE),
    "bilinear": (lambda x: F.interpolate(x, (13, 7), mode="bilinear"), IMAGE),
    "shuffle": (lambda x: F.pixel_shuffle(x, 2).flip(1, 2).roll(3, -1).repeat(1, 2, 1, 1), IMAGE),
    "unfold": (lambda x: (F.unfold(x, 3).sum(1), x.unfold(2, 3, 2).mean(-1)), IMAGE),
    "pieces": (lambda x: torch.cat([*x.chunk(3, 1)[::-1], x.narrow(1, 2, 3)], 1), M),
    "heads": (lambda x: x.repeat_interleave(2, 1).transpose(1, 2).reshape(2, 7, -1), HEADS),
    "gather": (lambda x: x.gather(1, x.argsort(1)[:, :4]) + x[labels(x) // 2, :4], M),
    "embedding": (lambda x: F.embedding(labels(x) // 2, x) * F.one_hot(labels(x), 20), M),
    "scatter": (lambda x: x.scatter(1, labels(x)[:, None], 2.0).index_add(0, labels(x) // 2, x), M),
    "selected": (lambda x: x[x > 0].sum() + torch.where(x > 0, x, 0.1 * x), M),
    "sort": (lambda x: (x * 1.1).sort(1, descending=True), M),
    "angles": (lambda x: x * (torch.arange(6)[:, None] / 100 ** torch.linspace(0, 1, 20)).cos(), M),
    "item": (lambda x: x / x.abs().sum().item(), M),
    "marked view": (lambda x: may_round(x.T[1:]) * may_round((x * 1.1)[:, 1:].T), M),
    "dropout": (lambda x: F.dropout(x, 0.5, training=False) * 3, M),
    "loop": (written_in_a_loop, M, (5, 20)),
    "views": (written_through_views, M, M),
    "scan": (scan, M),
    "experts": (experts, M, (5, 20)),
    "quantised": (quantised, M),
    "bits": (lambda x: x * (torch.arange(20).byte() * 13).view(torch.int8), M),
    "lstm": (lstm, (2, 3, 2, 4), (16, 4), (16, 4)),
    "out": (into_out, M, M),
}
# fmt: on
WITHOUT_GRADIENT = {"argmax", "argmin", "out", "item", "quantised"}


def results_of(function, arrays, dtype):
    results = function(*(torch.tensor(x, dtype=dtype) for x in arrays))
    return [y.detach().numpy() for y in (results if isinstance(results, tuple) else [results])]


def check(function, shapes):
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(-2, 2, shape).astype(np.float32) for shape in shapes]
    single, double = (results_of(function, arrays, t) for t in (torch.float32, torch.float64))
    found = estimates(function, arrays, [dtype_name(y.dtype) for y in single], arrays="torch")
    for estimate, got, exact in zip(found, single, double, strict=True):
        np.testing.assert_allclose(estimate.value, exact, rtol=1e-5, atol=1e-6)
        assert not rejected(estimate, got).any()
        assert not np.any(estimate.unspecified)
        if got.dtype == np.float32:
            assert rejected(estimate, np.asarray(got * np.float32(1.001))).any()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_pytorch_is_inside_the_bound_and_a_thousandth_more_is_outside(name):
    function, *shapes = FUNCTIONS[name]
    check(function, shapes)


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - WITHOUT_GRADIENT))
def test_so_are_its_gradients(name):
    function, *shapes = FUNCTIONS[name]

    def gradient(first, *others):
        with torch.enable_grad():
            result = function(first.requires_grad_(), *others)
            result = result[0] if isinstance(result, tuple) else result
        weights = torch.arange(result.numel()).reshape(result.shape) % 5 - 1.5
        return torch.autograd.grad(result, first, weights.to(result.dtype))

    check(gradient, shapes)


def test_an_infinite_weight_may_meet_the_padding_or_skip_it():
    x, w = np.ones((1, 1, 4), np.float32), np.array([[[np.inf, 1, 1]], [[1, 1, 1]]], np.float32)
    (found,) = estimates(
        lambda x, w: F.conv1d(x, w, padding=1), [x, w], ["float32"], arrays="torch"
    )
    for first in (2, np.nan):
        got = np.array([[[first, np.inf, np.inf, np.inf], [2, 3, 3, 2]]], np.float32)
        assert not rejected(found, got).any()
    assert rejected(found, got + 1)[0, 1].all()

"""Every reference against PyTorch in float64, on ordinary values.

Edges are for the probes. Here the question is whether a reference computes the right function, to
far more digits than any bound relies on.
"""

import math

import numpy as np
import pytest

import opref
from opconform._backends.base import Unsupported
from opconform._data import draw
from opconform._probes.attributes import named_settings
from opconform._probes.builder import Kit
from opref.dtypes import is_float, widen
from opref.spec import Slots

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")
from opconform._backends.torch import TABLE, prepare  # noqa: E402

F = torch.nn.functional
SAMPLERS = {"rand_zipfian", "uniform_like"}


def gradient(function, g, *inputs):
    leaves = [x.clone().requires_grad_() for x in inputs]
    found = torch.autograd.grad(function(*leaves), leaves, g)
    return found if len(found) > 1 else found[0]


def elementwise_gradient(function, g, x):
    return gradient(function, *torch.broadcast_tensors(g, x))


def first(x):
    return x.flatten()[0].item()


def fast_gelu(x):
    return x * torch.sigmoid(1.702 * x)


def swi_glu(x, dim):
    a, b = x.chunk(2, dim)
    return F.silu(a) * b


def add_rms_norm(a, b, gamma, epsilon):
    total = (a + b).float().double()  # the contract normalises the float32 sum
    axes = tuple(range(-gamma.ndim, 0))
    rstd = total.square().mean(axes, keepdim=True).add(epsilon).rsqrt()
    return F.rms_norm(total, gamma.shape, gamma, epsilon), rstd, total


def rms_norm_grad(dy, x, rstd, gamma):
    """Any positive rstd is the true one for some epsilon of each slice's own."""
    axes = tuple(range(-gamma.ndim, 0))
    squares = x.square().mean(axes, keepdim=True)
    rstd = rstd.reshape(squares.shape)
    epsilon = rstd**-2 - squares

    def forward(x, gamma):
        return x * gamma * rstd.sign() * (x.square().mean(axes, keepdim=True) + epsilon).rsqrt()

    return gradient(forward, dy, x, gamma)


def adamw(weight, grad, m, v, *, betas, peak=None, amsgrad=False, maximize=False, **options):
    """The kernel of torch.optim.AdamW, after so many steps that its bias correction is gone."""
    weight, grad, m, v = (x.clone() for x in (weight, grad, m, v))
    peaks, steps = [peak.clone()] if amsgrad else [], [torch.tensor(1e9)]
    options |= {"beta1": betas[0], "beta2": betas[1], "amsgrad": amsgrad, "maximize": maximize}
    torch._fused_adamw_([weight], [grad], [m], [v], peaks, steps, **options)
    return weight, m, v


def apply_adam_w(var, m, v, power1, power2, lr, decay, beta1, beta2, eps, grad, peak, **flags):
    """PyTorch has a step count in place of the powers, so those go into lr and epsilon."""
    power1, power2, lr, decay, beta1, beta2, eps = map(
        first, (power1, power2, lr, decay, beta1, beta2, eps)
    )
    root = math.sqrt(1 - power2 * beta2)
    rate = lr * root / (1 - power1 * beta1)
    options = {"lr": rate, "betas": (beta1, beta2), "eps": eps * root}
    decay = decay * lr / rate
    return adamw(var, grad, m, v, peak=peak, weight_decay=decay, **options, **flags)


def adamw_update(w, g, m, v, rescale, *, lr, eta, wd, beta1, beta2, epsilon, clip_gradient):
    g = g * first(rescale)
    g = g.clamp(-clip_gradient, clip_gradient) if clip_gradient >= 0 else g
    options = {"lr": lr * eta, "betas": (beta1, beta2), "eps": epsilon, "weight_decay": wd / lr}
    return adamw(w, g, m, v, **options)


def mp_adamw_update(_, g, m, v, master, rescale, **attrs):
    weight, m, v = adamw_update(master, g, m, v, rescale, **attrs)
    return weight, m, v, weight


def for_each_weight(update):
    def multi(*inputs, lrs, wds, etas, num_weights, **attrs):
        steps = [
            update(*tensors, inputs[-1], lr=lr, wd=wd, eta=eta, **attrs)
            for *tensors, lr, wd, eta in zip(*inputs[:-1], lrs, wds, etas, strict=True)
        ]
        return tuple(map(list, zip(*steps, strict=True)))

    return multi


# What PyTorch lacks as one function on the CPU, from its other functions and from autograd.
COMPOSED = {
    "adamw_update": adamw_update,
    "add_n": lambda x, N: torch.stack(x).sum(0),
    "add_rms_norm": add_rms_norm,
    "apply_adam_w": apply_adam_w,
    "clip_by_value": lambda x, low, high: x.minimum(high).maximum(low),
    "div_no_nan": lambda a, b: torch.where(b == 0, 0, a / b),
    "fast_gelu": fast_gelu,
    "fast_gelu_grad": lambda g, x: elementwise_gradient(fast_gelu, g, x),
    "isfinite": torch.isfinite,
    "isinf": torch.isinf,
    "isnan": torch.isnan,
    "l2_loss": lambda x: torch.linalg.vector_norm(x) ** 2 / 2,
    "mp_adamw_update": mp_adamw_update,
    "multi_adamw_update": for_each_weight(adamw_update),
    "multi_mp_adamw_update": for_each_weight(mp_adamw_update),
    "rms_norm_grad": rms_norm_grad,
    "rsqrt_grad": lambda y, g: elementwise_gradient(torch.rsqrt, g, y**-2) * y.sign(),
    "sqrt_grad": lambda y, g: elementwise_gradient(torch.sqrt, g, y**2) * y.sign(),
    "square_sum_all": lambda a, b: (torch.linalg.vector_norm(a) ** 2, b.flatten() @ b.flatten()),
    "squared_difference": lambda a, b: F.mse_loss(*torch.broadcast_tensors(a, b), reduction="none"),
    "swi_glu": swi_glu,
    "swi_glu_grad": lambda g, x, dim: gradient(lambda x: swi_glu(x, dim), g, x),
}
# Where PyTorch follows a variant on ordinary values.
VARIANTS = {"hard_swish_grad": "open"}
# The contract's alpha is 1 / 6 in float32, as every float attribute is.
SINGLE_PRECISION = {"hard_sigmoid", "hard_sigmoid_grad"}


def drafts(op):
    kit = Kit(op)
    # arg_max_v2 and its kin choose their output by an attribute.
    for signature in [s for s in op.signatures if s.inputs == kit.main.inputs][:2]:
        for shape in (kit.shape, (2, 3, 4)):
            yield from kit.calls(signature, shape, most=8)
        for name, attrs in named_settings(op).items():
            if op.name not in COMPOSED or not name.endswith(("=0", "=-0.75")):
                yield from kit.call(
                    signature, (6, 6) if len(kit.shape) == 2 else kit.shape, 0, attrs
                )


def by_pytorch(op, call, inputs):
    tensors = [None if x is None else torch.from_numpy(np.array(widen(x))) for x in inputs]
    if op.name in COMPOSED:
        found = COMPOSED[op.name](*call.inputs.like(tensors).nested, **call.attrs)
        return Slots(op.outputs, found if len(op.outputs) > 1 else [found])
    outputs = [
        torch.empty(x.shape, dtype=getattr(torch, "float64" if is_float(x.dtype) else x.dtype))
        for x in call.outputs
    ]
    found = prepare(op, tensors, outputs, call.attrs)()
    return list(found) if isinstance(found, tuple) else [found]


@pytest.mark.parametrize("name", sorted(opref.operators().keys() - SAMPLERS))
def test_reference(name):
    op, compared = opref.get(name), 0
    assert name in TABLE or name in COMPOSED
    tolerance = 1e-7 if name in SINGLE_PRECISION else 1e-11
    for draft in drafts(op):
        call, inputs = draw(draft.case, op, seed=0)
        try:
            results = by_pytorch(op, call, inputs)
        except Unsupported:
            continue
        estimates = op.evaluate(call, inputs, VARIANTS.get(name))
        for estimate, result in zip(estimates, results, strict=True):
            settled = ~np.broadcast_to(estimate.unspecified, estimate.value.shape)
            ours = estimate.value[settled].astype(np.float64)
            theirs = result.numpy().reshape(settled.shape)[settled].astype(np.float64)
            where = f"{draft.case.id} {call.attrs}"
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=where)
            compared += np.count_nonzero(np.isfinite(ours))
    assert compared >= 2

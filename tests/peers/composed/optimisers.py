"""Optimiser steps, by PyTorch's optimisers where one can be set up to take the same step."""

import torch

F = torch.nn.functional


def stepped(optimiser, var, grad, state, **options):
    """The parameter and its state after one step of a class from `torch.optim`."""
    weight = torch.nn.Parameter(var.clone())
    weight.grad = grad.clone()
    steps = optimiser([weight], foreach=False)
    steps.param_groups[0].update(options)  # past the checks of the constructor
    steps.state[weight] = {name: x.clone() for name, x in state.items()}
    steps.step()
    return weight.detach(), steps.state[weight]


def momentum(var, accum, lr, grad, kept, use_nesterov):
    options = {"lr": lr.item(), "momentum": kept.item(), "nesterov": use_nesterov}
    var, state = stepped(torch.optim.SGD, var, grad, {"momentum_buffer": accum}, **options)
    return var, state["momentum_buffer"]


def keras_momentum(var, accum, lr, grad, kept, use_nesterov):
    """Its velocity is the other one's times -lr."""
    var, velocity = momentum(var, accum / -lr.item(), lr, grad, kept, use_nesterov)
    return var, velocity * -lr.item()


def adagrad(var, accum, lr, grad, update_slots):
    state = {"sum": accum if update_slots else accum - grad**2, "step": torch.tensor(0.0)}
    var, state = stepped(torch.optim.Adagrad, var, grad, state, lr=lr.item(), eps=0)
    return var, state["sum"]


def ftrl(var, accum, linear, grad, *scalars):
    lr, l1, l2, power = (x.item() for x in scalars)
    grown = accum.addcmul(grad, grad)
    old_rate, rate = lr * accum**power, lr * grown**power
    linear = linear + grad + var / old_rate - var / rate
    return -F.softshrink(linear, l1) * rate / (1 + 2 * l2 * rate), grown, linear


def adam(var, m, v, *rest, use_nesterov):
    *scalars, grad = rest
    power1, power2, lr, beta1, beta2, epsilon = (x.item() for x in scalars)
    m, v = grad.lerp(m, beta1), grad.square().lerp(v, beta2)
    mean = (grad.lerp(m, beta1) if use_nesterov else m) / (1 - power1)
    deviation = (v / (1 - power2)).sqrt() + epsilon / (1 - power2) ** 0.5
    return var.addcdiv(mean, deviation, value=-lr), m, v


def counted_adamw(var, m, v, grad, step, peak, beta1, beta2, **options):
    state = {"step": step.double().reshape(()), "exp_avg": m, "exp_avg_sq": v}
    state |= {} if peak is None else {"max_exp_avg_sq": peak}
    var, state = stepped(torch.optim.AdamW, var, grad, state, betas=(beta1, beta2), **options)
    return var, state["exp_avg"], state["exp_avg_sq"], state.get("max_exp_avg_sq")


def fused_adam(*inputs):
    g, v, m, w, lr, keep1, gain1, keep2, gain2, *decay, epsilon = torch.broadcast_tensors(*inputs)
    v, m = (gain2 * g).mul(g).addcmul(keep2, v), (gain1 * g).addcmul(keep1, m)
    return v, m, (w * (1 - lr * sum(decay))).addcdiv(-lr * m, v.sqrt() + epsilon)


def unscale(grads, found_inf, inv_scale):
    found = torch.stack([(x * 0).sum() for x in grads]).sum().isnan()
    return torch._foreach_mul(grads, inv_scale.item()), found_inf.masked_fill(found, 1)


def square_sum(x, axis, keep_dims, noop_with_empty_axes):
    if noop_with_empty_axes and not axis:
        return x.square()
    return torch.linalg.vector_norm(x, 2, axis or None, keep_dims) ** 2


def clipped_norm(x, limit, spare, least):
    return x.pow(torch.where(x > limit, 0.5, 1.0).double()).clamp(min=least)


COMPOSED = {
    "apply_momentum": momentum,
    "apply_keras_momentum": keras_momentum,
    "inplace_apply_keras_momentum": keras_momentum,
    "apply_adagrad_d": adagrad,
    "apply_ftrl": ftrl,
    "apply_adam": adam,
    "apply_adam_d": adam,
    "apply_adam_w_v2": counted_adamw,
    "adam_apply_one": fused_adam,
    "adam_apply_one_with_decay": fused_adam,
    "adam_apply_one_with_decay_assign": fused_adam,
    "foreach_non_finite_check_and_unscale": unscale,
    "assign_add": torch.add,
    "assign_sub": torch.sub,
    "axpy": torch.add,
    "axpy_v2": torch.addcmul,
    "fused_mul_add_n": lambda x1, x2, x3: x2.add(x1, alpha=x3.item()),
    "fused_mul_addn_l2loss": lambda x1, x2, x3: (x2.addcmul(x1, x3[0]), x1.norm() ** 2 / 2),
    "square_sum_v1": square_sum,
    "clip_by_norm_no_div_sum": clipped_norm,
}

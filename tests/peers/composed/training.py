"""Losses, small norms, the sampler's filter and the routing to experts."""

import math
from collections import Counter

import torch

F = torch.nn.functional


def by_autograd(loss, x, grad):
    leaf = x.clone().requires_grad_()
    return torch.autograd.grad(loss(leaf).sum(), leaf)[0] * grad


def with_log_prob(logits, targets, weights, **attrs):
    return F.cross_entropy(logits, targets, weights, **attrs), logits.log_softmax(1)


def l1_loss_grad(grads, predict, label, reduction):
    return by_autograd(lambda x: F.l1_loss(x, label, reduction=reduction), predict, grads)


def with_logits_grad(x, y, grad, weight, pos_weight, reduction):
    attrs = {"pos_weight": pos_weight, "reduction": reduction}
    return by_autograd(lambda x: F.binary_cross_entropy_with_logits(x, y, weight, **attrs), x, grad)


def kl_div_grad(grad, x, target, reduction, log_target):
    count = {"mean": x.numel(), "batchmean": len(x)}.get(reduction, 1)
    attrs = {"reduction": "sum", "log_target": log_target}
    return by_autograd(lambda x: F.kl_div(x, target, **attrs) / count, x, grad)


def over_axes(function):
    def reduce(x, axes, keep_dims, noop_with_empty_axes):
        if noop_with_empty_axes and not axes.numel():
            return function(x[None], [0], False)
        return function(x, axes.tolist() or list(range(x.ndim)), keep_dims)

    return reduce


def mean_variance_normalize(x, axes, epsilon):
    deviation, mean = torch.std_mean(x, axes or -1, correction=0, keepdim=True)
    return (x - mean) / (deviation + epsilon)


def hardmax(x, axes):
    axes = sorted(axis % x.ndim for axis in axes or [-1])
    front = x.movedim(axes, list(range(len(axes))))
    peaks = front.flatten(0, len(axes) - 1) == x.amax(axes)
    first = peaks & (peaks.cumsum(0) == 1)
    return first.reshape(front.shape).movedim(list(range(len(axes))), axes).double()


def unique(x, axis, **attrs):
    slices = x.flatten() if axis is None else x.movedim(axis, 0)
    keys = [tuple(each.flatten().tolist()) for each in slices]
    counts = Counter(keys)
    distinct = sorted(counts) if attrs["sorted"] else list(counts)
    first, place = [keys.index(key) for key in distinct], {k: i for i, k in enumerate(distinct)}
    lists = first, [place[key] for key in keys], [counts[key] for key in distinct]
    return slices[first].movedim(0, axis or 0), *map(torch.tensor, lists)


def top_k_top_p_filter(logits, k, p, keep_ties, renormalise):
    y = torch.full_like(logits, -math.inf)
    for i, row in enumerate(logits):
        values, places = row.sort(descending=True, stable=True)
        count = len(row) if k is None else int(k[i])
        count = int((row >= values[count - 1]).sum()) if keep_ties else count
        mass = 0
        for place, share in zip(
            places[:count], values[: count if renormalise else None].softmax(0), strict=False
        ):
            y[i, place], mass = row[place], mass + share
            if p is not None and mass >= p[i] and p[i] < 1:
                break
    return y


def moe_gate(logits, bias, k, scoring, groups, groups_kept, group_score, **attrs):
    scores = logits.softmax(-1) if scoring == "softmax" else logits.sigmoid()
    keys = (scores if bias is None else scores + bias).unflatten(-1, (groups, -1))
    ranks = keys.topk(min(2 if group_score == "top2" else 1, keys.shape[-1])).values.sum(-1)
    dropped = ranks.topk(groups - groups_kept, largest=False).indices
    hidden = keys + torch.zeros_like(ranks).scatter(1, dropped, -math.inf)[..., None]
    indices = hidden.flatten(1).sort(descending=True, stable=True).indices[:, :k]
    weights = scores.gather(1, indices)
    total = weights.sum(1, keepdim=True) + attrs["epsilon"] if attrs["renormalise"] else 1
    return attrs["factor"] * weights / total, indices.int()


def moe_permute(x, experts, num_experts, stable, capacity, mapping):
    queues = [(experts == expert).nonzero().tolist() for expert in range(num_experts)]
    counts = [len(queue) for queue in queues]
    if capacity:
        queues = [(queue + [None] * capacity)[:capacity] for queue in queues]
    pairs = [pair for queue in queues for pair in queue]
    rows = torch.stack([x[pair[0]] if pair else 0 * x[0] for pair in pairs])
    tokens, k = experts.shape
    if mapping.startswith("gather"):
        a, b = (1, tokens) if mapping == "gather_by_slot" else (k, 1)
        index = torch.tensor([a * pair[0] + b * pair[1] if pair else -1 for pair in pairs])
    else:
        index = torch.full(experts.shape, -1)
        for row, pair in enumerate(pairs):
            if pair:
                index[tuple(pair)] = row
        index = index.T if mapping == "scatter_by_slot" else index
    return rows, index.int(), torch.tensor(counts).int()


def moe_unpermute(rows, index, weights):
    tokens, slots = (index >= 0).nonzero(as_tuple=True)
    shares = 1 if weights is None else weights[tokens, slots, None]
    terms = rows[index[tokens, slots].long()] * shares
    return rows.new_zeros(len(index), rows.shape[1]).index_add(0, tokens, terms)


COMPOSED = {
    "binary_cross_entropy_with_logits_grad": with_logits_grad,
    "cross_entropy_with_log_prob": with_log_prob,
    "hardmax": hardmax,
    "kl_div_grad": kl_div_grad,
    "l1_loss_grad": l1_loss_grad,
    "lp_normalize": lambda x, axes, p, epsilon: F.normalize(x, p, axes or -1, epsilon),
    "lrn": lambda x, size, alpha, beta, bias: F.local_response_norm(x, size, alpha, beta, bias),
    "mean_variance_normalize": mean_variance_normalize,
    "moe_gate": moe_gate,
    "moe_permute": moe_permute,
    "moe_unpermute": moe_unpermute,
    "reduce_log_sum": over_axes(lambda x, axes, keep: x.log().logsumexp(axes, keep)),
    "reduce_sum_square": over_axes(lambda x, *rest: torch.linalg.vector_norm(x, 2, *rest) ** 2),
    "top_k_top_p_filter": top_k_top_p_filter,
    "unique": unique,
}

"""The losses that have the names of CANN's kernels, from PyTorch's own and from autograd."""

import torch

from peers.composed.training import by_autograd

F = torch.nn.functional


def chamfer_distance(xyz1, xyz2):
    distances = torch.cdist(xyz1.movedim(0, -1), xyz2.movedim(0, -1))
    forth, back = distances.min(2), distances.min(1)
    return forth.values**2, back.values**2, forth.indices, back.indices


def cross_entropy_loss(x, target, weight, **attrs):
    return F.cross_entropy(x, target.long(), weight, **attrs), x.log_softmax(1)


def cross_entropy_loss_grad(grad, log_prob, target, weight, _, __, **attrs):
    """The loss is linear in log_prob, and ATen carries its gradient on through log_softmax."""
    smoothing = attrs.pop("label_smoothing")
    leaf, target = log_prob.clone().requires_grad_(), target.long()
    kept, weight = (
        target != attrs["ignore_index"],
        leaf.new_ones(leaf.shape[1]) if weight is None else weight,
    )
    losses = F.nll_loss(leaf, target, weight, **attrs | {"reduction": "none"})
    losses = (1 - smoothing) * losses - smoothing * kept * (leaf * weight).mean(1)
    losses = losses / weight[target[kept]].sum() if attrs["reduction"] == "mean" else losses
    (inner,) = torch.autograd.grad((losses * grad).sum(), leaf)
    return torch.ops.aten._log_softmax_backward_data(inner, log_prob, 1, log_prob.dtype)


def sum_exp_and_index_logit(logits, target, top, vocab_start_index, vocab_end_index):
    hits = target[..., None] == torch.arange(vocab_start_index, vocab_end_index)
    powers = logits.exp() / top.exp()[..., None]
    total = (logits.logsumexp(-1) - top).exp()
    offset, is_outside = hits.int().argmax(-1), ~hits.any(-1)
    return (hits * powers.log()).sum(-1), total, powers, offset.int(), is_outside.int()


def with_max_sum(top, total, chosen, _, __, logits):
    softmax = None if logits is None else (logits - (top + total.log())[..., None]).exp()
    return -(chosen.exp() / total).log(), softmax


def ctc_loss_v2(log_probs, targets, input_lengths, target_lengths, blank):
    lengths = input_lengths.tolist(), target_lengths.tolist()
    return torch.ops.aten._ctc_loss(log_probs, targets, *lengths, blank)


def kl_div_loss_grad(grad, x, target, reduction, log_target):
    count = {"mean": x.numel(), "batchmean": len(x)}.get(reduction, 1)
    grad, x, target = torch.broadcast_tensors(grad, x, target)
    attrs = {"reduction": "sum", "log_target": log_target}
    return by_autograd(lambda x: F.kl_div(x, target, **attrs) / count, x, grad)


def kl_div_v2(x, target, reduction, log_target):
    terms = F.kl_div(x, target, reduction="none", log_target=log_target)
    count = {"mean": x.numel(), "batchmean": len(x)}.get(reduction, 1)
    return terms if reduction == "none" else terms.sum() / count


def smooth_l1_loss_v2(predict, label, reduction, sigma):
    return F.smooth_l1_loss(predict, label, reduction=reduction, beta=sigma)


def smooth_l1_loss_grad_v2(predict, label, dout, **attrs):
    return by_autograd(lambda x: smooth_l1_loss_v2(x, label, **attrs), predict, dout)


def with_labels(features, labels):
    features, labels = torch.broadcast_tensors(features, labels)
    return F.cross_entropy(features, labels, reduction="none"), features.softmax(1) - labels


def with_sparse_labels(features, labels):
    def loss(x):
        return F.cross_entropy(
            x.reshape(labels.numel(), -1), labels.long().flatten(), reduction="none"
        )

    return loss(features), by_autograd(loss, features, 1)


COMPOSED = {
    "chamfer_distance": chamfer_distance,
    "cross_entropy_loss": cross_entropy_loss,
    "cross_entropy_loss_grad": cross_entropy_loss_grad,
    "cross_entropy_sum_exp_and_index_logit": sum_exp_and_index_logit,
    "ctc_loss_v2": ctc_loss_v2,
    "fused_cross_entropy_loss_with_max_sum": with_max_sum,
    "kl_div_loss_grad": kl_div_loss_grad,
    "kl_div_v2": kl_div_v2,
    "lp_loss": lambda x, label, reduction, p: F.l1_loss(x, label, reduction=reduction),
    "smooth_l1_loss_grad_v2": smooth_l1_loss_grad_v2,
    "smooth_l1_loss_v2": smooth_l1_loss_v2,
    "softmax_cross_entropy_with_logits": with_labels,
    "sparse_softmax_cross_entropy_with_logits": with_sparse_labels,
}

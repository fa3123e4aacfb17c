"""Losses over classes, and their gradients."""

from functools import partial
from typing import Any

from opconform._mappings import py_params as py
from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import Spellings, Vendor

_REDUCTIONS = ("none", "mean", "sum")


def _check_targets(torch: Torch, targets: TorchTensor) -> None:
    need(targets.dtype == torch.int64, "takes int64 targets")


def _cross_entropy(
    torch: Torch,
    logits: TorchTensor,
    targets: TorchTensor,
    weights: TorchTensor,
    *,
    ignore_index: int,
    label_smoothing: float,
    reduction: str,
) -> Prepared:
    _check_targets(torch, targets)
    settings = _REDUCTIONS.index(reduction), ignore_index, label_smoothing
    return partial(torch.ops.aten.cross_entropy_loss, logits, targets, weights, *settings)


def _cross_entropy_grad(
    torch: Torch,
    logits: TorchTensor,
    targets: TorchTensor,
    weights: TorchTensor,
    grad: TorchTensor,
    *,
    ignore_index: int,
    label_smoothing: float,
    reduction: str,
) -> Prepared:
    """Only autograd has it, which runs the gradients of nll_loss and log_softmax."""
    need(grad is None or grad.dtype == logits.dtype, "gives the loss the logits' dtype")
    attrs: dict[str, Any] = {"ignore_index": ignore_index, "label_smoothing": label_smoothing}
    leaf = logits.detach().requires_grad_()
    loss = _cross_entropy(torch, leaf, targets, weights, reduction=reduction, **attrs)()
    if grad is None:
        grad = torch.ones_like(loss)
    elif grad.numel() == 1:
        grad = grad.reshape(()).expand_as(loss)
    return partial(torch.autograd.grad, loss, leaf, grad, retain_graph=True)


SPELLINGS = [
    Spellings(
        "cross_entropy",
        TorchFunction(
            "torch.nn.functional.cross_entropy",
            [
                py.tensor("logits"),
                py.tensor("targets"),
                py.tensor("weights", optional=True),
                py.keyword("ignore_index", default=-100),
                py.keyword("reduction", default="mean"),
                py.keyword("label_smoothing", default=0.0),
            ],
            aten=["cross_entropy_loss"],
            respell=_cross_entropy,
        ),
        not_in=[Vendor.ACLNN],
    ),
    Spellings("cross_entropy_with_log_prob", not_in=[Vendor.ACLNN, Vendor.PYTORCH]),
    Spellings(
        "cross_entropy_grad",
        TorchFunction(
            "torch.nn.functional.cross_entropy",
            aten=["cross_entropy_loss"],
            borrowed=True,
            respell=_cross_entropy_grad,
        ),
        not_in=[Vendor.ACLNN],
    ),
]

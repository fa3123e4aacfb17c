"""Losses over classes, and their gradients."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from opconform._mappings import py_params as py
from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import NEITHER, Spellings, Vendor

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
    grad = torch.ones_like(loss) if grad is None else _as_loss(grad, loss.shape)
    return partial(torch.autograd.grad, loss, leaf, grad, retain_graph=True)


def _nll_loss(
    torch: Torch,
    x: TorchTensor,
    target: TorchTensor,
    weight: Any,
    *,
    reduction: str,
    ignore_index: int,
) -> Prepared:
    need(target.dtype != torch.int32, "takes int64 or uint8 targets")
    settings = weight, _REDUCTIONS.index(reduction), ignore_index
    if x.ndim <= 2:
        return partial(torch.ops.aten.nll_loss_forward, x, target, *settings)
    _check_targets(torch, target)
    forward = partial(torch.ops.aten.nll_loss2d_forward, _image(x, 2), _image(target, 1), *settings)

    def call() -> tuple[Any, ...]:
        y, total_weight = forward()
        return y.reshape(target.shape if reduction == "none" else ()), total_weight

    return call


def _aten_nll_loss(
    name: str,
    torch: Torch,
    x: TorchTensor,
    target: TorchTensor,
    weight: Any,
    *,
    reduction: str,
    ignore_index: int,
) -> Prepared:
    if name == "nll_loss":
        need(x.ndim <= 2, "takes one or two axes")
        need(target.dtype != torch.int32, "takes int64 or uint8 targets")
    else:
        need(x.ndim == 4, "takes four axes")
        _check_targets(torch, target)
    settings = weight, _REDUCTIONS.index(reduction), ignore_index
    return partial(getattr(torch.ops.aten, name), x, target, *settings)


def _nll_loss_grad(
    torch: Torch,
    x: TorchTensor,
    grad: TorchTensor,
    target: TorchTensor,
    weight: Any,
    total_weight: TorchTensor,
    *,
    reduction: str,
    ignore_index: int,
) -> Prepared:
    need(target.dtype != torch.int32, "takes int64 or uint8 targets")
    settings = weight, _REDUCTIONS.index(reduction), ignore_index, total_weight.reshape(())
    grad = _as_loss(grad, target.shape if reduction == "none" else ())
    if x.ndim <= 2:
        return partial(torch.ops.aten.nll_loss_backward, grad, x, target, *settings)
    _check_targets(torch, target)
    tensors = _image(grad, 1) if grad.ndim else grad, _image(x, 2), _image(target, 1)
    return lambda: torch.ops.aten.nll_loss2d_backward(*tensors, *settings).reshape(x.shape)


def _image(x: TorchTensor, leading: int) -> TorchTensor:
    """Dense, and with two axes after the leading ones, as `nll_loss` itself makes them."""
    return x.contiguous().flatten(leading).unsqueeze(leading)


def _as_loss(grad: TorchTensor, shape: Sequence[int]) -> TorchTensor:
    return grad.reshape(()).expand(shape) if grad.numel() == 1 else grad


SPELLINGS = [
    Spellings(
        "nll_loss",
        TorchFunction(
            "torch.nn.functional.nll_loss",
            aten=["nll_loss", "nll_loss_forward", "nll_loss2d_forward"],
            rows=False,
            respell=_nll_loss,
            respell_as={
                name: partial(_aten_nll_loss, name) for name in ("nll_loss", "nll_loss2d_forward")
            },
        ),
        not_in=[Vendor.ACLNN],
    ),
    Spellings(
        "nll_loss_grad",
        TorchFunction("aten.nll_loss_backward.default", respell=_nll_loss_grad),
        not_in=[Vendor.ACLNN],
    ),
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
    Spellings("cross_entropy_with_log_prob", not_in=NEITHER),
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

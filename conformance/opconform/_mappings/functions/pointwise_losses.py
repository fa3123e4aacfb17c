"""Losses with a value for each element, and their gradients."""

from collections.abc import Callable
from functools import partial
from typing import Any

from opconform._mappings import py_params as py
from opconform._mappings.conversions import need, numbered
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction
from opconform._mappings.records import Param
from opconform._mappings.spellings import NEITHER, Spellings, Vendor

_REDUCTIONS = ("none", "mean", "sum")
_PAIR = py.tensor("predict"), py.tensor("label")


def _with_logits(
    torch: Torch, x: Any, y: Any, weight: Any, pos_weight: Any, *, reduction: str
) -> Prepared:
    function = torch.binary_cross_entropy_with_logits
    return partial(function, x, y, weight, pos_weight, _REDUCTIONS.index(reduction))


def _kl_div(torch: Torch, x: Any, target: Any, *, reduction: str, log_target: bool) -> Prepared:
    if reduction == "batchmean":  # which only Python's function has
        function = torch.nn.functional.kl_div
        return partial(function, x, target, reduction=reduction, log_target=log_target)
    return partial(torch.kl_div, x, target, _REDUCTIONS.index(reduction), log_target=log_target)


def _backward(name: str, attr: str) -> Callable[..., Prepared]:
    def respell(torch: Torch, x: Any, label: Any, dout: Any, **attrs: Any) -> Prepared:
        need(dout is not None, "needs an incoming gradient")
        need(attrs[attr], "turns to the gradient of l1_loss where the parabola has no width")
        function, mode = getattr(torch.ops.aten, name), _REDUCTIONS.index(attrs["reduction"])
        return partial(function, dout, x, label, mode, attrs[attr])

    return respell


def _binary_backward(
    torch: Torch, x: Any, y: Any, grad: Any, weight: Any, *, reduction: str
) -> Prepared:
    function = torch.ops.aten.binary_cross_entropy_backward
    # It squeezes each tensor, so one that it is to broadcast must have been expanded.
    return partial(function, grad.expand_as(x), x, y, weight, _REDUCTIONS.index(reduction))


def _loss(op: str, **fields: Any) -> Spellings:
    function = TorchFunction(f"torch.nn.functional.{op}", out=None, **fields)
    return Spellings(op, function, not_in=[Vendor.ACLNN])


def _in_both(op: str, *params: Param) -> Spellings:
    """The reduction is a number in ATen, and a word in Python's function."""
    reduction = py.keyword("reduction", conversion=numbered(*_REDUCTIONS))
    in_aten = TorchFunction(f"aten.{op}.default", [*params, reduction], out=None)
    in_python = TorchFunction(f"torch.nn.functional.{op}", out=None)
    return Spellings(op, in_aten, in_python, not_in=[Vendor.ACLNN])


def _gradient(op: str, respell: Callable[..., Prepared]) -> Spellings:
    function = TorchFunction(f"aten.{op}_backward.default", respell=respell)
    return Spellings(f"{op}_grad", function, not_in=[Vendor.ACLNN])


SPELLINGS = [
    _in_both("l1_loss", *_PAIR),
    _in_both("smooth_l1_loss", *_PAIR, py.keyword("beta")),
    _in_both("huber_loss", *_PAIR, py.keyword("delta")),
    _in_both(
        "binary_cross_entropy", py.tensor("x"), py.tensor("y"), py.tensor("weight", optional=True)
    ),
    _loss("binary_cross_entropy_with_logits", rows=False, respell=_with_logits),
    _loss("kl_div", rows=False, respell=_kl_div),
    _gradient("smooth_l1_loss", _backward("smooth_l1_loss_backward", "beta")),
    _gradient("huber_loss", _backward("huber_loss_backward", "delta")),
    _gradient("binary_cross_entropy", _binary_backward),
    *(
        Spellings(f"{op}_grad", not_in=NEITHER)
        for op in ("l1_loss", "binary_cross_entropy_with_logits", "kl_div")
    ),
]

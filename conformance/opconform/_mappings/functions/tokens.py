"""Sorting and choosing, the tables of tokens, dropout, and the routing to experts."""

from collections.abc import Callable
from functools import partial
from typing import Any

from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import NEITHER, Spellings, Vendor


def _sort(
    torch: Torch, x: TorchTensor, *, out: Any, axis: int, descending: bool, stable: bool
) -> Prepared:
    return partial(torch.sort, x, dim=axis, descending=descending, stable=stable, out=tuple(out))


def _top_k(
    torch: Torch, x: TorchTensor, *, out: Any, k: int, axis: int, largest: bool, sorted: bool
) -> Prepared:
    return partial(torch.topk, x, k, axis, largest, sorted, out=tuple(out))


def _embedding(torch: Torch, table: TorchTensor, ids: TorchTensor) -> Prepared:
    return partial(torch.embedding, table, ids)


def _embedding_grad(
    torch: Torch,
    grad: TorchTensor,
    ids: TorchTensor,
    *,
    num_weights: int,
    padding_idx: int,
    scale_grad_by_freq: bool,
) -> Prepared:
    function = torch.ops.aten.embedding_dense_backward
    return partial(function, grad, ids, num_weights, padding_idx, scale_grad_by_freq)


def _dropout(torch: Torch, x: TorchTensor, *, p: float, training: bool) -> Prepared:
    return partial(torch.native_dropout, x, p, training)


def _aten_dropout(torch: Torch, x: TorchTensor, *, p: float, training: bool) -> Prepared:
    return partial(torch.dropout, x, p, training)


def _spellings(op: str, name: str, respell: Callable[..., Prepared], **fields: Any) -> Spellings:
    function = TorchFunction(name, rows=False, respell=respell, **fields)
    return Spellings(op, function, not_in=[Vendor.ACLNN])


def _elsewhere(op: str, *names: str) -> Spellings:
    return Spellings(op, not_in=NEITHER, other_names=names)


SPELLINGS = [
    _spellings("sort", "torch.sort", _sort),
    _spellings("top_k", "torch.topk", _top_k),
    _spellings("embedding", "torch.nn.functional.embedding", _embedding),
    _spellings("embedding_grad", "aten.embedding_dense_backward.default", _embedding_grad),
    _spellings(
        "dropout",
        "torch.nn.functional.dropout",
        _dropout,
        aten=["dropout", "native_dropout"],
        respell_as={"dropout": _aten_dropout},
    ),
    _elsewhere("unique"),  # PyTorch's gives no first occurrences
    _elsewhere("top_k_top_p_filter", "apply_top_k_top_p"),
    _elsewhere("moe_gate", "moe_gating_top_k", "topk_softmax", "grouped_topk"),
    _elsewhere("moe_permute", "moe_token_permute", "moe_init_routing_v2"),
    _elsewhere("moe_unpermute", "moe_token_unpermute"),
]

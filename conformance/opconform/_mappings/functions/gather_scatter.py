"""Operators that read or write at the places that indices or conditions name."""

from functools import partial
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import Spellings, Vendor

_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def _spellings(op: str, name: str, **fields: Any) -> Spellings:
    return Spellings(op, TorchFunction(name, rows=False, **fields), not_in=[Vendor.ACLNN])


def _index(
    torch: Torch, x: TorchTensor, indices: TorchTensor, *, negative_index_support: bool
) -> Prepared:
    return partial(torch.ops.aten.index, x, list(indices.unbind(-1)))


def _compress(
    torch: Torch, x: TorchTensor, condition: TorchTensor, *, axis: int | None
) -> Prepared:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis % x.ndim)
    return partial(
        torch.ops.aten.index, x.narrow(axis, 0, len(condition)), [*[None] * axis, condition]
    )


def _scatter(
    torch: Torch,
    data: TorchTensor,
    indices: TorchTensor,
    updates: TorchTensor,
    *,
    out: TorchTensor,
    axis: int,
    reduction: str,
) -> Prepared:
    arguments = data, axis, indices, updates
    if reduction == "none":
        return partial(torch.scatter, *arguments, out=out)
    if reduction == "add":
        return partial(torch.scatter_add, *arguments, out=out)
    return partial(torch.scatter_reduce, *arguments, _REDUCTIONS[reduction], out=out)


def _index_put(
    torch: Torch,
    var: TorchTensor,
    indices: TorchTensor,
    updates: TorchTensor,
    *,
    reduction: str,
    negative_index_support: bool,
) -> Prepared:
    need(reduction in ("none", "add"), "can only write or add at lists of coordinates")
    return partial(torch.index_put, var, list(indices.unbind(-1)), updates, reduction == "add")


def _into_zeros(
    torch: Torch, indices: TorchTensor, x: TorchTensor, _: TorchTensor, *, out: TorchTensor
) -> Prepared:
    return lambda: out.zero_().index_put_(indices.unbind(-1), x, accumulate=True)


SPELLINGS = [
    _spellings(
        "gather_elements",
        "torch.gather",
        respell=lambda torch, x, index, *, out, dim: partial(torch.gather, x, dim, index, out=out),
    ),
    _spellings("gather_nd", "aten.index.Tensor", borrowed=True, respell=_index),
    _spellings("non_zero", "torch.nonzero", respell=lambda torch, x: partial(torch.nonzero, x)),
    _spellings("compress", "aten.index.Tensor", borrowed=True, respell=_compress),
    _spellings(
        "scatter_elements",
        "torch.scatter",
        aliases=["torch.scatter_add", "torch.scatter_reduce"],
        respell=_scatter,
    ),
    _spellings("scatter_nd_update", "torch.index_put", respell=_index_put),
    _spellings("scatter_nd", "torch.index_put", borrowed=True, respell=_into_zeros),
    _spellings(
        "index_add",
        "torch.index_add",
        respell=lambda torch, x, index, source, *, out, dim, alpha: partial(
            torch.index_add, x, dim, index, source, alpha=alpha, out=out
        ),
    ),
]

"""Variances, norms, and running results other than sums."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.respelling import integers, reduced
from opconform._mappings.spellings import NEITHER, Spellings, Vendor


def _spread(name: str) -> Callable[..., Prepared]:
    def respell(
        torch: Torch, x: TorchTensor, axes: Any, *, out: Any, keep_dims: bool, correction: int
    ) -> Prepared:
        listed = reduced(x, axes, False)
        # It would warn, and write NaN.
        enough = math.prod(x.shape[i] for i in listed if x.ndim) > correction
        need(x.numel() and enough, "needs more elements")
        function = getattr(torch, name)
        return partial(function, x, listed, correction=correction, keepdim=keep_dims, out=out)

    return respell


def _vector_norm(
    torch: Torch,
    x: TorchTensor,
    axes: TorchTensor,
    *,
    out: TorchTensor,
    keep_dims: bool,
    noop_with_empty_axes: bool,
    ord: float,
) -> Prepared:
    need(x.numel() or math.isfinite(ord), "takes no extreme of an empty tensor")
    listed = reduced(x, axes, noop_with_empty_axes)
    return partial(torch.linalg.vector_norm, x, ord, listed, keep_dims, out=out)


def _scan(name: str) -> Callable[..., Prepared]:
    return lambda torch, x, axis, *, out: partial(getattr(torch, name), x, *integers(axis), out=out)


def _extreme(name: str) -> Callable[..., Prepared]:
    return lambda torch, x, *, out, axis: partial(getattr(torch, name), x, axis, out=tuple(out))


def _spellings(op: str, name: str, respell: Callable[..., Prepared], **fields: Any) -> Spellings:
    function = TorchFunction(name, method=Method.NONE, rows=False, respell=respell, **fields)
    return Spellings(op, function, not_in=[Vendor.ACLNN])


SPELLINGS = [
    _spellings("variance", "torch.var", _spread("var")),
    _spellings("std", "torch.std", _spread("std")),
    _spellings(
        "vector_norm", "torch.linalg.vector_norm", _vector_norm, aten=["linalg_vector_norm"]
    ),
    *(_spellings(op, f"torch.{op}", _scan(op)) for op in ("cumprod", "logcumsumexp")),
    *(_spellings(op, f"torch.{op}", _extreme(op)) for op in ("cummax", "cummin")),
    Spellings("reduce_sum_square", not_in=NEITHER),
    Spellings("reduce_log_sum", not_in=NEITHER),
]

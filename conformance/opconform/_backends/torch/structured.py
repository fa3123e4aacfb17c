"""PyTorch's reductions, normalisations, losses, matrix products and indexing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opconform._backends.spelling import integers, need, reduced, single
from opconform._backends.torch.forms import Entry, Prepared, aten, backward, number, one_dtype

_REDUCTIONS = {"none": 0, "mean": 1, "sum": 2}


def _reduction(function: Callable[..., Any], *, typed: bool = False) -> Entry:
    """A `typed` function is told the output's dtype, or it would widen integers."""

    def entry(
        x: Tensor, axes: Tensor, *, out: Tensor, keep_dims: bool, noop_with_empty_axes: bool = False
    ) -> Prepared:
        dtype = {"dtype": out.dtype} if typed else {}
        dims = reduced(x, axes, noop_with_empty_axes)
        return partial(function, x, dims, keep_dims, out=out, **dtype)

    return entry


def _prod(
    x: Tensor, axes: Tensor, *, out: Tensor, keep_dims: bool, noop_with_empty_axes: bool
) -> Prepared:
    dims = reduced(x, axes, noop_with_empty_axes)
    if len(dims) != 1 and not out.ndim:
        return partial(aten.prod.out, x, dtype=out.dtype, out=out)
    return partial(torch.prod, x, single(dims), keep_dims, dtype=out.dtype, out=out)


def _position(function: Callable[..., Any]) -> Entry:
    def entry(x: Tensor, dimension: Tensor, *, out: Tensor, dtype: str) -> Prepared:
        need(dtype == "int64", "gives int64 indices only")
        return partial(function, x, number(dimension), out=out)

    return entry


def _layer_norm(
    x: Tensor, first: int, gamma: Tensor | None, beta: Tensor | None, epsilon: float
) -> Prepared:
    return partial(torch.native_layer_norm, x, x.shape[first:], gamma, beta, epsilon)


def _layer_norm_v3(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    begin_norm_axis: int,
    begin_params_axis: int,
    epsilon: float,
) -> Prepared:
    same = (begin_norm_axis - begin_params_axis) % x.ndim == 0
    need(same, "scales the very axes that it normalises")
    return _layer_norm(x, begin_norm_axis, gamma, beta, epsilon)


def _rms(suffix: str) -> Any:
    """The function behind `rms_norm`, which alone returns rstd."""
    need(hasattr(aten, "_fused_rms_norm_backward"), "is too old to return rstd")
    return getattr(aten, f"_fused_rms_norm{suffix}").default


def _product(
    a: Tensor, b: Tensor, bias: Tensor | None, offset_w: Tensor | None, out: Tensor
) -> Prepared:
    need(offset_w is None, "takes no offset_w")
    one_dtype(a, b, bias, out)
    if bias is None:
        return partial(torch.matmul, a, b, out=out)
    if out.ndim == 2:
        return partial(torch.addmm, bias, a, b, out=out)
    stacks = a.ndim == b.ndim == 3 and len(a) == len(b)
    need(stacks, "adds a bias only to matrices, or to two stacks of one length")
    return partial(torch.baddbmm, bias, a, b, out=out)


def _turned(matrices: Tensor, transposed: bool) -> Tensor:
    return matrices.mT if transposed else matrices


def _gather(x: Tensor, indices: Tensor, axis: Tensor, *, out: Tensor) -> Prepared:
    dim = number(axis) % x.ndim
    if indices.ndim != 1:
        dense = indices.is_contiguous() and out.is_contiguous()
        need(dense, "takes a vector of indices")
        indices = indices.view(-1)
        out = out.view(*x.shape[:dim], len(indices), *x.shape[dim + 1 :])
    return partial(torch.index_select, x, dim, indices, out=out)


TABLE: dict[str, Entry] = {
    "arg_max_v2": _position(torch.argmax),
    "arg_min": _position(torch.argmin),
    "cumsum": lambda x, axis, *, out: partial(
        torch.cumsum, x, number(axis), dtype=out.dtype, out=out
    ),
    "reduce_all": _reduction(torch.all),
    "reduce_any": _reduction(torch.any),
    "reduce_log_sum_exp": _reduction(torch.logsumexp),
    "reduce_max": _reduction(torch.amax),
    "reduce_mean": _reduction(torch.mean),
    "reduce_min": _reduction(torch.amin),
    "reduce_prod": _prod,
    "reduce_sum": _reduction(torch.sum, typed=True),
    # Softmax, normalisations and losses.
    "softmax_v2": lambda x, *, out, axes, half_to_float: partial(
        torch.softmax, x, single(axes), dtype=out.dtype if half_to_float else None, out=out
    ),
    "log_softmax_v2": lambda x, *, out, axes: partial(torch.log_softmax, x, single(axes), out=out),
    "softmax_grad": lambda y, g, *, out, axes: partial(
        aten._softmax_backward_data.out, g, y, single(axes), y.dtype, grad_input=out
    ),
    "log_softmax_grad": lambda g, y, *, out, axis: partial(
        aten._log_softmax_backward_data.out, g, y, single(axis), y.dtype, out=out
    ),
    "layer_norm_v3": _layer_norm_v3,
    "layer_norm_v4": lambda x, normalized_shape, gamma, beta, *, epsilon: _layer_norm(
        x, -normalized_shape.numel(), gamma, beta, epsilon
    ),
    "rms_norm": lambda x, gamma, *, epsilon: partial(_rms(""), x, gamma.shape, gamma, epsilon),
    "rms_norm_grad": lambda g, x, rstd, gamma: partial(
        _rms("_backward"), g, x, gamma.shape, rstd, gamma, (True, True)
    ),
    "mse_loss": lambda x, label, *, out, reduction: partial(
        aten.mse_loss.out, x, label, _REDUCTIONS[reduction], out=out
    ),
    "mse_loss_grad": lambda x, label, g, *, out, reduction: backward(
        "mse_loss", out, g, x, label, _REDUCTIONS[reduction]
    ),
    # Matrix products. offset_x applies to int8 alone.
    "mat_mul_v3": lambda a, b, bias, offset_w, *, out, transpose_x1, transpose_x2, offset_x: (
        _product(_turned(a, transpose_x1), _turned(b, transpose_x2), bias, offset_w, out)
    ),
    "batch_mat_mul_v3": lambda a, b, bias, offset_w, *, out, adj_x1, adj_x2, offset_x: _product(
        _turned(a, adj_x1), _turned(b, adj_x2), bias, offset_w, out
    ),
    # Indexing. PyTorch's diagonal and permute are views, so the kernel at work is the copy.
    "concat_d": lambda x, *, out, concat_dim, N: partial(torch.cat, x, concat_dim, out=out),
    "diagonal": lambda x, *, out, offset, axis1, axis2: partial(
        out.copy_, x.diagonal(offset, axis1, axis2)
    ),
    "gather_v2": _gather,
    "transpose": lambda x, perm, *, out: partial(out.copy_, x.permute(integers(perm))),
}

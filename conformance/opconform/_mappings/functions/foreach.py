"""Operators on every tensor of a list."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.pytorch import (
    Method,
    Prepared,
    Torch,
    TorchFunction,
    TorchTensor,
    same_views,
)
from opconform._mappings.respelling import number
from opconform._mappings.spellings import Spellings


def _torch(name: str, respell: Callable[..., Prepared], *, borrowed: bool = False) -> TorchFunction:
    return TorchFunction(
        f"torch.{name}", method=Method.NONE, rows=False, borrowed=borrowed, respell=respell
    )


def _with_number(name: str) -> TorchFunction:
    def respell(torch: Torch, *inputs: Any, out: Any) -> Prepared:
        return partial(getattr(torch, name), *inputs[:-1], number(inputs[-1]))

    return _torch(name, respell)


def _with_numbers(name: str) -> TorchFunction:
    def respell(torch: Torch, x: list[TorchTensor], scalars: TorchTensor, *, out: Any) -> Prepared:
        need(scalars.ndim == 1, "takes the scalars as a list")
        return partial(getattr(torch, name), x, scalars.tolist())

    return _torch(name, respell, borrowed=True)


def _sqrt(torch: Torch, x: list[TorchTensor], *, out: Any) -> Prepared:
    return partial(torch._foreach_sqrt, x)


def _norm(torch: Torch, x: list[TorchTensor], scalar: TorchTensor, *, out: Any) -> Prepared:
    order = number(scalar)
    need(order in (1, 2, inf), "does not read every other order as 2")
    need(order != inf or all(each.numel() for each in x), "has no largest of no elements")
    return lambda: tuple(norm.view(1) for norm in torch._foreach_norm(x, order))


def _unscale(
    torch: Torch, grads: list[TorchTensor], flag: TorchTensor, scale: TorchTensor, *, out: Any
) -> Prepared:
    updated = (*grads, flag)
    need(same_views(updated, (*out[0], out[1])), "updates the gradients and the flag in place")
    need(scale.numel() == 1, "takes a scale of one element")

    def call() -> Any:
        torch._amp_foreach_non_finite_check_and_unscale_(grads, flag, scale)
        return updated

    return call


SPELLINGS = [
    Spellings("foreach_add_scalar", _with_number("_foreach_add")),
    Spellings("foreach_mul_scalar", _with_number("_foreach_mul")),
    Spellings("foreach_div_scalar", _with_number("_foreach_div")),
    Spellings("foreach_add_scalar_list", _with_numbers("_foreach_add")),
    Spellings("foreach_mul_scalar_list", _with_numbers("_foreach_mul")),
    Spellings("foreach_div_scalar_list", _with_numbers("_foreach_div")),
    Spellings("foreach_addcmul_scalar", _with_number("_foreach_addcmul")),
    Spellings("foreach_lerp_scalar", _with_number("_foreach_lerp")),
    Spellings("foreach_sqrt", _torch("_foreach_sqrt", _sqrt)),
    Spellings("foreach_norm", _torch("_foreach_norm", _norm)),
    Spellings(
        "foreach_non_finite_check_and_unscale",
        _torch("_amp_foreach_non_finite_check_and_unscale_", _unscale),
    ),
]

"""Operators on every tensor of a list."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CParam, CType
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


def _aclnn(name: str, *lists: str, last: CParam | None = None) -> AclnnFunction:
    params = [c.value(CType.TENSOR_LIST, each, each) for each in lists]
    params += [*filter(None, [last]), c.output_list("out")]
    return AclnnFunction(f"aclnnForeach{name}", params, library=OpApi.NN)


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


_SCALAR = c.tensor("scalar", "scalar")
_SCALARS = c.value(CType.SCALAR_LIST, "scalars", "scalars")

SPELLINGS = [
    Spellings(
        "foreach_add_scalar", _aclnn("AddScalar", "x", last=_SCALAR), _with_number("_foreach_add")
    ),
    Spellings(
        "foreach_mul_scalar", _aclnn("MulScalar", "x", last=_SCALAR), _with_number("_foreach_mul")
    ),
    Spellings(
        "foreach_div_scalar", _aclnn("DivScalar", "x", last=_SCALAR), _with_number("_foreach_div")
    ),
    Spellings(
        "foreach_add_scalar_list",
        _aclnn("AddScalarList", "x", last=_SCALARS),
        _with_numbers("_foreach_add"),
    ),
    Spellings(
        "foreach_mul_scalar_list",
        _aclnn("MulScalarList", "x", last=_SCALARS),
        _with_numbers("_foreach_mul"),
    ),
    Spellings(
        "foreach_div_scalar_list",
        _aclnn("DivScalarList", "x", last=_SCALARS),
        _with_numbers("_foreach_div"),
    ),
    Spellings(
        "foreach_addcmul_scalar",
        _aclnn("AddcmulScalar", "x1", "x2", "x3", last=_SCALAR),
        _with_number("_foreach_addcmul"),
    ),
    Spellings(
        "foreach_lerp_scalar",
        _aclnn("LerpScalar", "x1", "x2", last=c.scalar("weight", "weight")),
        _with_number("_foreach_lerp"),
    ),
    Spellings("foreach_sqrt", _aclnn("Sqrt", "x"), _torch("_foreach_sqrt", _sqrt)),
    Spellings(
        "foreach_norm",
        _aclnn("Norm", "x", last=c.scalar("scalar", "scalar")),
        _torch("_foreach_norm", _norm),
    ),
    Spellings(
        "foreach_non_finite_check_and_unscale",
        AclnnFunction(
            "aclnnForeachNonFiniteCheckAndUnscale",
            [
                c.updated("scaledGrads", "scaled_grads", 0, const=True, type=CType.TENSOR_LIST),
                c.updated("foundInf", "found_inf", 1, const=True),
                c.tensor("invScale", "inv_scale"),
            ],
            library=OpApi.NN,
        ),
        _torch("_amp_foreach_non_finite_check_and_unscale_", _unscale),
    ),
]

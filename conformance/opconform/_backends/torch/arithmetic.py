"""PyTorch's elementwise mathematics."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opconform._backends.spelling import need
from opconform._backends.torch.forms import Entry, Prepared, into, number, one_dtype, returning

_SAME_NAME = """
abs acos add asin atan atanh bitwise_and bitwise_or bitwise_xor ceil cos erf erfc expm1 floor gcd
greater greater_equal less less_equal log1p logical_and logical_not logical_or maximum minimum mul
neg not_equal pow rsqrt sign signbit sin sqrt square sub trunc
"""


def _by_base(functions: Mapping[float, Callable[..., Any]]) -> Entry:
    def entry(x: Tensor, *, out: Tensor, base: float) -> Prepared:
        need(base in functions, "has no function for this base")
        return partial(functions[base], x, out=out)

    return entry


def _with_scalar(function: Callable[..., Any]) -> Entry:
    def entry(x: Tensor, *, out: Tensor, value: float) -> Prepared:
        need(x.is_floating_point(), "gives floats for an integer tensor and a float")
        return partial(function, x, value, out=out)

    return entry


def _division(integer_rounding: str) -> Entry:
    return lambda x1, x2, *, out: partial(
        torch.div,
        x1,
        x2,
        rounding_mode=None if out.is_floating_point() else integer_rounding,
        out=out,
    )


def _scaled(function: Callable[..., Any]) -> Entry:
    return lambda x, x1, x2, value, *, out: partial(
        function, x, x1, x2, value=number(value), out=out
    )


def _lerp(start: Tensor, end: Tensor, weight: Tensor, *, out: Tensor) -> Prepared:
    one_dtype(start, weight)
    return partial(torch.lerp, start, end, weight, out=out)


def _round(x: Tensor, *, out: Tensor, decimals: int) -> Prepared:
    return partial(torch.round, x, out=out, **({"decimals": decimals} if decimals else {}))


def _appended(tensor: Tensor, rank: int) -> Tensor:
    """A view with trailing axes of length 1, up to `rank`."""
    return tensor[(..., *[None] * (rank - tensor.ndim))]


def _bias_add(x: Tensor, bias: Tensor, *, out: Tensor, data_format: str) -> Prepared:
    rank = x.ndim - 1 if data_format.startswith("NC") else 1
    return partial(torch.add, x, _appended(bias, rank), out=out)


TABLE: dict[str, Entry] = {
    **{name: into(getattr(torch, name)) for name in _SAME_NAME.split()},
    "addcdiv": _scaled(torch.addcdiv),
    "addcmul": _scaled(torch.addcmul),
    "adds": _with_scalar(torch.add),
    "apply_gradient_descent": lambda var, alpha, delta, *, out: partial(
        torch.sub, var, delta, alpha=number(alpha), out=out
    ),
    "bias_add": _bias_add,
    "cast": lambda x, *, out, dst_type: partial(out.copy_, x),
    "clip_by_value_v2": into(torch.clamp),
    "div": _division("floor"),
    "equal": into(torch.eq),
    "exp": _by_base({-1: torch.exp, 2: torch.exp2}),
    "floor_div": into(torch.floor_divide),
    "floor_mod": into(torch.remainder),
    "invert": into(torch.bitwise_not),
    "is_finite": returning(torch.isfinite),
    "is_inf": returning(torch.isinf),
    "is_nan": returning(torch.isnan),
    "is_neg_inf": into(torch.isneginf),
    "is_pos_inf": into(torch.isposinf),
    "lerp": _lerp,
    "log": _by_base({-1: torch.log, 2: torch.log2, 10: torch.log10}),
    "mod": into(torch.fmod),
    "muls": _with_scalar(torch.mul),
    "nan_to_num": lambda x, *, out, nan, posinf, neginf: partial(
        torch.nan_to_num, x, nan, posinf, neginf, out=out
    ),
    "real_div": _division("trunc"),
    "round": _round,
    "select": lambda condition, x1, x2, *, out: partial(
        torch.where, _appended(condition, x1.ndim), x1, x2, out=out
    ),
    "select_v2": into(torch.where),
    "uniform_like": lambda _, *, out, low, high, seed: partial(
        out.uniform_, low, high, generator=torch.Generator(out.device).manual_seed(seed)
    ),
}

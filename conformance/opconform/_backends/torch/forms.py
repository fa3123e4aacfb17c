"""Building blocks of the PyTorch tables."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch

from opconform._backends.spelling import need

Prepared: TypeAlias = Callable[[], Any]
Entry: TypeAlias = Callable[..., Prepared]

aten = torch.ops.aten


def into(function: Callable[..., Any], **keywords: Any) -> Entry:
    """For a function that takes the contract's inputs in order, and `out`."""
    return lambda *inputs, out: partial(function, *inputs, out=out, **keywords)


def returning(function: Callable[..., Any]) -> Entry:
    """For a function whose `out=` form, if it has one, only copies a fresh result."""
    return lambda *inputs: partial(function, *inputs)


def backward(name: str, out: torch.Tensor, *arguments: Any, **keywords: Any) -> Prepared:
    function = getattr(aten, f"{name}_backward").grad_input
    return partial(function, *arguments, grad_input=out, **keywords)


def number(scalar: torch.Tensor | None) -> Any:
    """The value of an input of which only the first element counts; 0 for an absent one."""
    return 0 if scalar is None else scalar[(0,) * scalar.ndim].item()


def one_dtype(*tensors: torch.Tensor | None) -> None:
    dtypes = {tensor.dtype for tensor in tensors if tensor is not None}
    need(len(dtypes) == 1, "has no kernel for this mix of dtypes")

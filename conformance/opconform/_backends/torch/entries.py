"""Turns the records of PyTorch's functions into calls."""

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opconform._backends.base import Unsupported
from opconform._backends.spelling import ByParams
from opconform._mappings.pytorch import Prepared, TorchFunction
from opconform._mappings.registry import Registry


def entries(known: Registry) -> dict[str, Callable[..., Prepared]]:
    """By each operator's first record. An assumed function that PyTorch lacks gets no entry."""
    table: dict[str, Callable[..., Prepared]] = {}
    for record in known.pytorch:
        if record.op in table or record.is_npu:
            continue
        if record.assumed and not _is_operator(record.op):
            continue
        if record.respell:
            table[record.op] = partial(record.respell, torch)
        else:
            make = partial(_assumed_call if record.assumed else _call, record)
            table[record.op] = ByParams(record, known.operators[record.op], make)
    return table


def _is_operator(name: str) -> bool:
    """The module `torch` also has submodules, classes, and functions such as `save`."""
    return callable(getattr(torch, name, None)) and hasattr(torch.ops.aten, name)


@functools.cache
def _function(name: str) -> Any:
    root, *path = name.split(".")
    return functools.reduce(getattr, path, torch.ops.aten if root == "aten" else torch)


def _call(
    record: TorchFunction, tensors: list[Any], keywords: dict[str, Any], out: Any
) -> Prepared:
    if record.out:
        keywords = {**keywords, record.out: tuple(out) if isinstance(out, list) else out}
    return partial(_function(record.calls or record.name), *tensors, **keywords)


def _assumed_call(
    record: TorchFunction, tensors: list[Any], keywords: dict[str, Any], out: Any
) -> Prepared:
    """Nobody has seen that the function takes these arguments, or `out`.

    If it does not, PyTorch raises TypeError before it runs anything.
    """
    writing = _call(record, tensors, keywords, out)

    def call() -> Any:
        try:
            return writing()
        except TypeError:
            pass
        try:
            return _function(record.name)(*tensors, **keywords)
        except TypeError:
            cause = f"{record.name} does not take the inputs and attributes of {record.op}"
            raise Unsupported(cause) from None

    return call

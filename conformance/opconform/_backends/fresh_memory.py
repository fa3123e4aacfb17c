"""Fills the memory that a kernel allocates for itself, so that what it never writes shows."""

import contextlib
import ctypes
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_M_PERTURB = -6  # glibc then fills what malloc returns with the complement of a byte
_libc = ctypes.CDLL(None)


@contextlib.contextmanager
def filled_with(byte: int) -> Iterator[None]:
    """numpy and PyTorch keep blocks for reuse without asking malloc, so they are filled here."""

    def fill_array(array: Any) -> None:
        if not array.dtype.hasobject and array.size:
            ctypes.memset(array.ctypes.data, byte, array.nbytes)

    def fill_tensor(tensor: Any) -> None:
        if not tensor.is_meta:
            tensor.untyped_storage().fill_(byte)

    makers: list[tuple[Any, str, Callable[[Any], None]]]
    makers = [(np, name, fill_array) for name in ("empty", "empty_like")]
    if torch := sys.modules.get("torch"):
        makers += [(torch, name, fill_tensor) for name in ("empty", "empty_like", "empty_strided")]
    with contextlib.ExitStack() as stack:
        for module, name, fill in makers:
            stack.callback(setattr, module, name, usual := getattr(module, name))
            setattr(module, name, _then(usual, fill))
        if mallopt := getattr(_libc, "mallopt", None):
            mallopt(_M_PERTURB, byte ^ 0xFF)
            stack.callback(mallopt, _M_PERTURB, 0)
        yield


def _then(make: Callable[..., Any], fill: Callable[[Any], None]) -> Callable[..., Any]:
    def made_and_filled(*arguments: Any, **keywords: Any) -> Any:
        made = make(*arguments, **keywords)
        fill(made)
        return made

    return made_and_filled
